"""Copies as nested loops: made of words where their addresses allow, unrolled, and priced."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from mcugen.backend.kernels.lookup import Lookup, RowReach
from mcugen.backend.step import Job, Parameters, Routine, Step
from mcugen.backend.storage import View
from mcugen.targets.cost import Cost, Work

WORD_BYTES = 4
UNROLLED, MOST_UNROLLED = 4, 8  # copies in a loop's body; where that ends the loop
LOOP, LOOKUP, ROW = Work(alu=3, branch=1), Work(load=1, load_run=1, alu=3), Work(alu=6, spill=1, branch=1)


@dataclass(frozen=True)
class Axis(Parameters):
    """A loop. Strides count elements."""

    size: int
    source: int
    result: int
    lookup: Lookup | None = None  # of the source's index


@dataclass(frozen=True)
class Move(Parameters):
    source: int  # elements to the first that it reads
    result: int
    axes: tuple[Axis, ...]
    copies: tuple[tuple[int, int], ...] = ((0, 0),)  # in the body, from the source to the result
    words: bool = False  # each copy is of a word, not of one element


@dataclass(frozen=True)
class Phases(Parameters):
    """Row r of an input serves `count` rows of the result, from `r * period + first` on."""

    first: int
    period: int
    count: int
    stride: int  # elements, in the input's row
    has_gaps: bool  # other inputs' rows lie between this one's


@dataclass(frozen=True)
class InputMoves(Parameters):
    """What comes from one input. With `rows`, its moves make one of those rows of the result."""

    input: int | None  # None: the fill
    moves: tuple[Move, ...]
    rows: range | None = None
    row: Lookup | None = None  # the input's
    phases: Phases | None = None


@dataclass(frozen=True)
class Copies(Parameters):
    parts: tuple[InputMoves, ...]
    fill: float | None  # as it is stored
    fill_word: int | None
    flips: tuple[bool, ...]  # for each input, whether its bytes' top bits differ from the result's


@dataclass(frozen=True)
class Words(Parameters):
    aligned: bool


def word_routine(job: Job) -> Routine:
    return Routine("words", Words(not job.target.has("unaligned")))


def takes_words(job: Job, view: View, distances: Iterable[int]) -> bool:
    """Whether a word may be moved at any sum of multiples of these distances, in elements, from the view's start."""
    storage = view.storage
    if not job.target.has("words") or storage.home == "flash" or storage.itemsize >= WORD_BYTES:
        return False
    aligned = storage.home in ("workspace", "state") and not storage.in_ring
    aligned = aligned and math.gcd(*distances) * storage.itemsize % WORD_BYTES == 0
    return job.target.has("unaligned") or (aligned and view.start * storage.itemsize % WORD_BYTES == 0)


def move(source: int, result: int, axes: Iterable[Axis]) -> Move:
    """With the fewest loops."""
    merged: list[Axis] = []
    for axis in (axis for axis in axes if axis.size > 1):
        if (
            merged
            and not axis.lookup
            and merged[-1] == Axis(merged[-1].size, axis.size * axis.source, axis.size * axis.result)
        ):
            axis = replace(axis, size=merged.pop().size * axis.size)
        merged.append(axis)
    return Move(source, result, tuple(merged))


def steps(
    job: Job, name: str, parts: list[InputMoves], reach: RowReach | None, fill: float | None = None
) -> Iterator[Step]:
    """A small form, and an unrolled one."""
    result = job.stage.output
    flips = tuple(view.offset != result.offset for view in job.stage.inputs)
    word = None if fill is None else int(np.full(WORD_BYTES, fill, result.dtype).view(np.uint32)[0])
    small = tuple(replace(p, moves=tuple(each for m in p.moves for each in _in_words(job, p, m))) for p in parts)
    fast = tuple(replace(part, moves=tuple(each for m in part.moves for each in _unrolled(m))) for part in small)
    for form in dict.fromkeys([small, fast] if job.target.has("words") else [small]):
        moves = [each for part in form for each in part.moves]
        code = 10 + sum((part.row.code_bytes if part.row else 0) + 20 * bool(part.phases) for part in form)
        code += sum(_code_bytes(each, result.storage.itemsize) for each in moves)
        has_words = any(each.words for each in moves)
        yield Step(
            job,
            "moves",
            name + ", words" * has_words,
            Copies(form, fill, word, flips),
            Cost(sum((_work(part, flips) for part in form), Work())),
            code_bytes=code,
            stack=32 + 12 * max(len(each.axes) + bool(reach) for each in moves),
            helpers=(word_routine(job),) * has_words,
            reach=reach.window if reach else None,
            upsampling=reach.upsampling if reach else 1,
        )


def _in_words(job: Job, part: InputMoves, whole: Move) -> list[Move]:
    result, (*outer, inner) = job.stage.output, whole.axes or (Axis(1, 0, 0),)
    count = WORD_BYTES // result.storage.itemsize
    fits = inner == Axis(inner.size, int(part.input is not None), 1) and inner.size >= count
    row = result.row_size if part.rows and result.rows > 1 else 0
    fits = fits and takes_words(job, result, [whole.result, row, *(axis.result for axis in outer)])
    if fits and part.input is not None:
        source = job.stage.inputs[part.input]
        row = source.layout.strides[0] if part.rows and source.rows > 1 else 0
        phase = part.phases.stride if part.phases and part.phases.count > 1 else 0
        fits = takes_words(job, source, [whole.source, row, phase, *(axis.source for axis in outer)])
    if not fits:
        return [whole]
    bulk, *rest = _grouped(whole, count)
    return [replace(bulk, copies=((0, 0),), words=True), *rest]


def _unrolled(whole: Move) -> list[Move]:
    if not whole.axes or whole.axes[-1].lookup or 2 * len(whole.copies) > UNROLLED:
        return [whole]
    size = whole.axes[-1].size
    bulk, *rest = _grouped(whole, size if size * len(whole.copies) <= MOST_UNROLLED else UNROLLED // len(whole.copies))
    return [*_unrolled(bulk), *rest]


def _grouped(whole: Move, count: int) -> list[Move]:
    """With `count` iterations of the innermost loop in each body; and a move for the iterations that are left."""
    *outer, inner = whole.axes
    groups, left = divmod(inner.size, count)
    copies = tuple((at * inner.source + a, at * inner.result + b) for at in range(count) for a, b in whole.copies)
    loop = [Axis(groups, inner.source * count, inner.result * count)] * (groups > 1)
    rest = replace(
        whole,
        source=whole.source + groups * count * inner.source,
        result=whole.result + groups * count * inner.result,
        axes=(*outer, *[replace(inner, size=left)] * (left > 1)),
    )
    return [replace(whole, axes=(*outer, *loop), copies=copies), *[rest] * (left > 0)]


def _code_bytes(each: Move, itemsize: int) -> int:
    return len(each.copies) * (8 if each.words else 6 + itemsize) + sum(
        14 + (a.lookup.code_bytes if a.lookup else 0) for a in each.axes
    )


def _work(part: InputMoves, flips: tuple[bool, ...]) -> Work:
    copy = Work(store=1) if part.input is None else Work(load=1, load_run=1, store=1, alu=flips[part.input])
    total = ROW if part.rows else Work()
    for each in part.moves:
        iterations = 1
        for axis in each.axes:
            iterations *= axis.size
            total += iterations * (LOOP + LOOKUP if axis.lookup else LOOP)
        total += iterations * len(each.copies) * copy
    return total * len(part.rows or range(1)) * (part.phases.count / part.phases.period if part.phases else 1)
