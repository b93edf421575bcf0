"""Filters that each read one channel: a few neighbouring pixels of one channel at a time, sharing their loads.

Tiles at the left and right borders are routines of their own, without the taps that fall outside.
On a narrow map a tile takes a few channels, which share the finding of their rows.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from mcugen.backend.epilogue import LOOK_UP, Epilogue
from mcugen.backend.kernels.depthwise_tile import TileFamily, tile_at
from mcugen.backend.kernels.filters import Filters
from mcugen.backend.step import Job, Kernel, Parameters, Routine, Step
from mcugen.backend.storage import Storage
from mcugen.ir.ops import Linear
from mcugen.targets.cost import Cost

MOST_SUMS = 6  # of a tile in assembly
WIDTHS = {"thumb1": (1, 2, 3, 4, 5, 6), "thumb2": (2, 3, 4, 5, 6)}  # pixels in a tile
OTHER_WIDTHS = (2, 4, 5, 8)  # where the compiler has registers to spare
MOST_THUMB1_C_WIDTH = 3
# What Thumb-1's assembly allows: of a sum, of the weights in a row, and the bytes that a branch goes back.
THUMB1_SUM_LIMIT, THUMB1_COLUMNS, THUMB1_LOOP_BYTES = 1 << 29, 32, 2000
MOST_TAPS, MOST_PAIRED_COLUMNS = 64, 5
LARGEST_OFFSET = 4095  # bytes, of a Thumb-2 load


@dataclass(frozen=True)
class Stretch(Parameters):
    """Neighbouring tiles that run the same routine."""

    routine: Routine
    x: int  # the first result's column
    column: int  # the first input column that it reads
    width: int  # results in a tile
    tiles: int


@dataclass(frozen=True)
class Depthwise(Parameters):
    filters: Filters
    stretches: tuple[Stretch, ...]
    table: Storage | None
    weights: Storage
    records: Storage | None  # None: they are among the weights


def offer(job: Job) -> Iterator[Step]:
    filters = Filters.of(job.stage)
    window = filters.window
    if not (filters.depth == filters.pool.area == 1 and filters.rescale and window.area <= MOST_TAPS):
        return
    if not filters.on_bytes and (job.target.isa == "thumb2" or filters.source.storage.itemsize > 2):
        return
    if not (epilogue := filters.epilogue(job)).fits_compiled_tile or max(window.padding[2:]) >= window.span[1]:
        return
    for width in sorted({min(width, filters.result.width) for width in WIDTHS.get(job.target.isa, OTHER_WIDTHS)}):
        if (width * window.stride[1] + window.span[1]) * filters.count <= LARGEST_OFFSET:
            yield from _steps(job, filters, epilogue, width)


def _steps(job: Job, filters: Filters, epilogue: Epilogue, width: int) -> Iterator[Step]:
    window, isa = filters.window, job.target.isa
    if isa == "thumb2":
        yield _step(job, epilogue, TileFamily(filters, isa, width))
        slides = window.stride[1] == window.dilation[1] == 1 and 1 < window.size[1] <= MOST_PAIRED_COLUMNS
        if slides and job.target.has("dsp"):
            yield _step(job, epilogue, TileFamily(filters, isa, width, paired=True))
        counts = [count for count in range(2, MOST_SUMS // width + 1) if filters.count % count == 0]
        if counts and filters.group_size == 1 and width == filters.result.width:
            yield _step(job, epilogue, TileFamily(filters, isa, width, counts[-1]))
        return
    suits = filters.group_size < 256 and filters.largest_sum < THUMB1_SUM_LIMIT and window.size[1] <= THUMB1_COLUMNS
    step = (
        _step(job, epilogue, TileFamily(filters, isa, width))
        if isa == "thumb1" and filters.on_bytes and suits
        else None
    )
    if step and step.cost.loop_bytes <= THUMB1_LOOP_BYTES:
        yield step
    elif isa != "thumb1" or width <= MOST_THUMB1_C_WIDTH:
        yield _step(job, epilogue, TileFamily(filters, "c", width))


def _step(job: Job, epilogue: Epilogue, form: TileFamily) -> Step:
    filters, result, width, stretches = form.filters, form.filters.result, form.width, []
    work = result.size * bool(epilogue.table) * LOOK_UP
    for (pixels, before, after), alike in itertools.groupby(range(0, result.width, width), lambda x: _cut(form, x)):
        x, *others = alike
        routine, per_call = tile_at(form, x, job.target, epilogue, "_left" * bool(before) + "_right" * bool(after))
        stretches.append(Stretch(routine, x, form.placed(x)[0], pixels, 1 + len(others)))
        work += per_call * stretches[-1].tiles * result.rows
    records, merged = epilogue.records(filters.bias), form.language == "thumb2"
    weights = job.constant("weights", form.stream(records) if merged else filters.weight)
    calls, read = (
        sum(stretch.tiles for stretch in stretches) * result.rows,
        weights.bytes + records.nbytes * (not merged),
    )
    loop_bytes = max(stretch.routine.code_bytes for stretch in stretches)
    return Step(
        job,
        "depthwise",
        f"depthwise {width}" + f"x{form.together}" * (form.together > 1) + ", paired" * form.paired,
        Depthwise(
            filters, tuple(stretches), epilogue.table, weights, None if merged else job.constant("records", records)
        ),
        Cost(work, loop_bytes, calls * read, read, read / (filters.count * (filters.window.area + 3))),
        code_bytes=90 + 30 * len(stretches),
        stack=100 + 16 * filters.window.size[0] + 100 * (form.language == "c"),
        reach=filters.reach,
    )


def _cut(form: TileFamily, x: int) -> tuple[int, int, int]:
    """What sets a tile apart: its pixels, and its columns before and after the map."""
    window, pixels = form.filters.window, min(form.width, form.filters.result.width - x)
    left = x * window.stride[1] - window.padding[2]
    right = left + (pixels - 1) * window.stride[1] + window.span[1]
    return pixels, max(-left, 0), max(right - form.filters.source.width, 0)


KERNEL = Kernel("depthwise", (Linear,), offer, needs=("words",))
