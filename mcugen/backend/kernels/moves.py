"""Operators that only move values: concatenation, padding, and packing a view."""

from collections.abc import Iterator
from typing import NamedTuple

from mcugen.backend.kernels.loops import Loop, loop_nest, strides_of
from mcugen.backend.step import Job, Step
from mcugen.ir.ops import Concat, Pad, Reshape


class Move(NamedTuple):
    """Copies one input. Each loop strides through the input, then the output."""

    start: int  # in the output
    loops: list[Loop]


def offer(job: Job) -> Iterator[Step]:
    op, inputs, result = job.stage.op, job.stage.inputs, job.stage.output
    into, fill, moves = strides_of(result.shape), None, []
    if isinstance(op, Reshape):
        moves.append(Move(0, loop_nest(result.shape, inputs[0].layout.strides, into)))
    elif isinstance(op, Pad):
        fill = int(result.quant.quantize(op.value)) + result.offset if result.quant else op.value
        start = sum(before * stride for (before, _), stride in zip(op.widths, into, strict=True))
        moves.append(Move(start, loop_nest(inputs[0].shape, inputs[0].layout.strides, into)))
    elif isinstance(op, Concat):
        start = 0
        for view in inputs:
            moves.append(Move(start, loop_nest(view.shape, view.layout.strides, into)))
            start += view.shape[op.axis] * into[op.axis]
    yield Step(job, "moves", "copy", result.size * 8, 30 + 50 * len(moves), parameters={"moves": moves, "fill": fill})
