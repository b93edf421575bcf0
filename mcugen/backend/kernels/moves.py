"""Operators that only move values, each as parts that are copied: all at once, or a row at a time."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mcugen.backend.kernels.copies import Axis, InputMoves, Move, Phases, move, steps
from mcugen.backend.kernels.lookup import Lookup, RowReach
from mcugen.backend.step import EACH_ROW, Job, Kernel, Step
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Concat, Gather, Interleave, Pad, Reshape, Window
from mcugen.ir.tensor import Layout, Shape

MOST_RUNS = 3  # of evenly spaced indices, each with loops of its own, as a mirrored border has


class _Box(NamedTuple):
    """A block of the result."""

    input: int | None  # None: the fill
    corner: Shape
    shape: Shape


class _Run(NamedTuple):
    """Loops along one axis, and the elements to where they start."""

    source: int
    result: int
    axes: list[Axis]


def offer(job: Job) -> Iterator[Step]:
    op, inputs, result = job.stage.op, job.stage.inputs, job.stage.output
    origin = (0,) * len(result.shape)
    if isinstance(op, Gather):
        yield from _gather(job, op)
    elif isinstance(op, Interleave):
        yield from _interleave(job, op)
    elif isinstance(op, Pad):
        fill = int(result.quant.quantize(op.value)) + result.offset if result.quant else op.value
        inside = _Box(0, tuple(before for before, _ in op.widths), inputs[0].shape)
        yield from _boxes(job, [_Box(None, origin, result.shape), inside], fill)
        yield from _boxes(job, [*_border(inside, result.shape), inside], fill)
    else:
        axis = op.axis if isinstance(op, Concat) else 0
        starts = itertools.accumulate((view.shape[axis] for view in inputs), initial=0)
        corners = ((*origin[:axis], start, *origin[axis + 1 :]) for start in starts)
        yield from _boxes(job, [_Box(at, next(corners), view.shape) for at, view in enumerate(inputs)])


def _border(inside: _Box, shape: Shape) -> Iterator[_Box]:
    for axis, size in enumerate(shape):
        for side in (range(inside.corner[axis]), range(inside.corner[axis] + inside.shape[axis], size)):
            corner = (*inside.corner[:axis], side.start, *[0] * len(shape[axis + 1 :]))
            if side:
                yield _Box(None, corner, (*inside.shape[:axis], len(side), *shape[axis + 1 :]))


def _boxes(job: Job, boxes: list[_Box], fill: float | None = None) -> Iterator[Step]:
    inputs, result = job.stage.inputs, job.stage.output
    into = Layout.packed(result.shape).strides

    def part(box: _Box, by_rows: bool) -> InputMoves:
        strides = [0] * len(into) if box.input is None else inputs[box.input].layout.strides
        start = int(np.dot(box.corner[by_rows:], into[by_rows:]))
        moves = (move(0, start, list(map(Axis, box.shape, strides, into))[by_rows:]),)
        top = box.corner[0]
        return (
            InputMoves(box.input, moves, range(top, top + box.shape[0]), Lookup(1, -top))
            if by_rows
            else InputMoves(box.input, moves)
        )

    yield from steps(job, "copy", [part(box, False) for box in boxes], None, fill)
    tops = {box.corner[0] for box in boxes if box.input is not None}
    if len(tops) == 1 and inputs[0].rows > 1:
        reach = RowReach(EACH_ROW.padded((tops.pop(), result.rows - inputs[0].rows - boxes[-1].corner[0], 0, 0)))
        yield from steps(job, "copy", [part(box, True) for box in boxes], reach, fill)


def _gather(job: Job, op: Gather) -> Iterator[Step]:
    source, result = job.stage.inputs[0], job.stage.output
    rows, columns, channels = (np.arange(n) if i is None else i for i, n in zip(op.indices, source.shape, strict=True))
    runs = itertools.product(
        _runs(job, "columns", columns, source.layout.strides[1], result.channels),
        _runs(job, "channels", channels, source.layout.strides[2], 1),
    )
    moves = tuple(move(a.source + b.source, a.result + b.result, a.axes + b.axes) for a, b in runs)
    part = InputMoves(0, moves, range(result.rows), Lookup.of(job, "rows", rows))
    return steps(job, "gather", [part], RowReach.of(rows, rows, source.rows))


def _runs(job: Job, role: str, indices: Array, source: int, result: int) -> list[_Run]:
    """`source` and `result` are the axis's strides."""
    indices = indices.astype(np.int64)
    repeats = int(np.append(indices != indices[0], True).argmax())
    if not np.array_equal(np.repeat(indices[::repeats], repeats), indices):
        repeats = 1
    distinct, done, runs = indices[::repeats], 0, list[_Run]()
    while done < len(distinct):
        if len(runs) == MOST_RUNS:
            return [_Run(0, 0, [Axis(len(indices), source, result, Lookup.of(job, role, indices))])]
        gaps = np.diff(distinct[done:])
        step = int(gaps[:1].sum())
        count = int(np.append(gaps != step, True).argmax()) + 1
        axes = [Axis(count, step * source, repeats * result), Axis(repeats, 0, result)]
        runs.append(_Run(int(distinct[done]) * source, done * repeats * result, axes))
        done += count
    return runs


def _interleave(job: Job, op: Interleave) -> Iterator[Step]:
    parts, period = [], op.stride[0]
    for at, view in enumerate(job.stage.inputs):
        made, top, height = op.places(at, 0, view.rows)[0], op.corners[at][0], op.blocks[at][0]
        if len(made) and (moves := tuple(_blocks(job, op, at))):
            rows = range(int(made[0]), int(made[-1]) + 1)
            row = Lookup.of(job, f"rows{at}", (np.array(rows) - top) // period, rows.start)
            has_gaps = height < period and (rows[0] - top) // period < (rows[-1] - top) // period
            stride = view.channels // op.groups // height * view.layout.strides[2]
            phases = Phases(top, period, height, stride, has_gaps)
            parts.append(InputMoves(at, moves, rows, row, phases if period > 1 else None))
    tops = [top for top, _ in op.corners]
    window = Window((max(tops) - min(tops) + 1, 1), padding=(max(tops), 0, 0, 0))
    return steps(job, "interleave", parts, RowReach(window, period))


def _blocks(job: Job, op: Interleave, at: int) -> Iterator[Move]:
    """Along a row, an input's whole blocks; and each that an edge cuts."""
    view, channels = job.stage.inputs[at], job.stage.output.channels
    depth, (_, pixel, channel) = channels // op.groups, view.layout.strides
    places, own, phases = op.places(at, 1, view.width)
    _, firsts, counts = np.unique(own, return_index=True, return_counts=True)
    for (count, _), alike in itertools.groupby(
        zip(firsts, counts.tolist(), phases[firsts], strict=True), lambda b: b[1:]
    ):
        first, *others = (block[0] for block in alike)
        axes = [
            Axis(len(others) + 1, pixel, op.stride[1] * channels),
            Axis(count, depth * channel, channels),
            Axis(op.groups, view.channels // op.groups * channel, depth),
            Axis(depth, channel, 1),
        ]
        yield move(int(own[first] * pixel + phases[first] * depth * channel), int(places[first]) * channels, axes)


KERNEL = Kernel(
    "moves", (Concat, Gather, Interleave, Pad, Reshape), offer, epilogue=False, strides=True, constant_inputs=True
)
