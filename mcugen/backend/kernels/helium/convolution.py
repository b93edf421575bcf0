"""Convolutions and dense layers as dot products.

Where patches are not runs of the input, a strip is laid out column by column, so that neighbouring patches are
overlapping runs of that.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mcugen.backend.kernels.filters import Filters
from mcugen.backend.kernels.helium import lanes
from mcugen.backend.kernels.helium.dots import Dots, signed_zero, weight_stream
from mcugen.backend.kernels.helium.lanes import SUMS, LaneRescale, Pieces, vectors_in
from mcugen.backend.step import Job, Kernel, Parameters, Routine, Step
from mcugen.backend.storage import Storage
from mcugen.ir.ops import Linear
from mcugen.targets.cost import Work

UNROLLS = (1, 3, 8)  # vectors in the inner loop
CHUNKS = (16, 4)  # pixels that a strip serves, beside a whole row
PAIRED_SUM_LIMIT = 1 << 30  # sums are compared before they get their bias


@dataclass(frozen=True)
class Strip(Parameters):
    """The input of some pixels: for each column, the channels of each of its rows."""

    overlaps: bool  # patches share columns; otherwise a column is a whole patch
    chunk: int  # pixels
    hop: int  # columns from one placement to the next
    reach: int  # columns of a patch
    column_bytes: int
    zero: int
    copy: Routine


@dataclass(frozen=True)
class Convolution(Parameters):
    filters: Filters
    dots: Routine
    weights: Storage
    table: Storage | None
    fill: Routine | None
    look_up: Routine | None
    layout: Strip | None


def offer(job: Job) -> Iterator[Step]:
    filters = Filters.of(job.stage)
    if not (rescale := lanes.rescale_of(job, filters)):
        return
    window, width = filters.window, filters.result.width
    in_place = filters.runs == 1 and not any(window.padding)
    if in_place or (filters.reads_whole_input and not filters.source.wraps):
        for step in _steps(job, filters, rescale, None):
            yield step if in_place and not _is_flattened(filters) else replace(step, reach=None)
    if not in_place or (filters.source.dtype == "uint8" and width > 1):
        for chunk in sorted({min(chunk, width) for chunk in (width, *CHUNKS)}):
            yield from _steps(job, filters, rescale, _strip(filters, chunk))


def _is_flattened(filters: Filters) -> bool:
    return filters.reads_whole_input and filters.source.rows > 1


def _strip(filters: Filters, chunk: int) -> Strip:
    source, window = filters.source, filters.window
    overlaps = window.stride[1] < window.size[1] == window.span[1]
    hop, reach = (window.stride[1], window.size[1]) if overlaps else (1, 1)
    column_bytes, pitch = filters.length // reach, source.channels * window.stride[1] // hop
    copy = Pieces("copy", source.dtype, filters.depth, pitch, column_bytes).routine
    return Strip(overlaps, chunk, hop, reach, column_bytes, signed_zero(filters), copy)


def _steps(job: Job, filters: Filters, rescale: LaneRescale, strip: Strip | None) -> Iterator[Step]:
    width, pool = filters.result.width, filters.pool
    pitch = strip.hop * strip.column_bytes if strip else filters.window.stride[1] * filters.source.channels
    pairs = pool.size[1] % 2 == 0 and filters.largest_sum < PAIRED_SUM_LIMIT
    several = width > 1 or pairs
    tile = Dots(
        filters=0,
        count=filters.group_size,
        length=filters.length,
        bits=8,
        unroll=UNROLLS[-1],
        widths=(2,) * several + (1,) * (width % 2 and not pairs),
        pitch=pitch * pool.stride[1] * several,
        apart=filters.count * several,
        rival=pitch * pairs,
        dtype="int8" if strip else filters.source.dtype,
        pools=pool.area > 1 + pairs,
        shared=not (rescale.epilogue.shifts_both_ways or np.ptp(rescale.factors, axis=0).any()),
        epilogue=rescale.epilogue,
    )
    most = min(SUMS if several else 2 * SUMS, filters.group_size)
    for bits in sorted({filters.bits, 8}):
        sizes = (size for size in range(most, 0, -1) if size == most or size * bits % 8 == 0)
        tiles = (replace(tile, filters=size, bits=bits) for size in sizes)
        best = min(tiles, key=lambda each: job.target.cycles(each.work(width)))
        weights = job.constant("weights", weight_stream(filters, rescale, best, by_columns=bool(strip)))
        for each in dict.fromkeys(_with_unroll(best, unroll) for unroll in UNROLLS):
            yield _step(job, filters, rescale, each, weights, strip)


def _with_unroll(tile: Dots, unroll: int) -> Dots:
    """Tiles without a loop are alike."""
    return looped if (looped := replace(tile, unroll=unroll)).iterations else tile


def _step(job: Job, filters: Filters, rescale: LaneRescale, tile: Dots, weights: Storage, strip: Strip | None) -> Step:
    result, pool, padded_map = filters.result, filters.pool, any(filters.window.padding)
    chunk = strip.chunk if strip else result.width
    per_row, scratch, calls = Work(), [], pool.size[1] // (2 if tile.rival else 1)
    for pixels, times in [(chunk, result.width // chunk), (result.width % chunk, bool(result.width % chunk))]:
        work = calls * tile.work(pixels) + (_strip_work(filters, strip, pixels) if strip else Work())
        work = filters.groups * pool.size[0] * work + tile.pools * lanes.fill_work(pixels * filters.count)
        per_row += times * (work + bool(rescale.table) * lanes.look_up_work(pixels * filters.count))
    if strip:
        scratch.append(Storage("strip", "int8", _columns(filters, strip, chunk) * strip.column_bytes))
    fill, look_up = lanes.FILL if tile.pools or padded_map else None, lanes.LOOK_UP if rescale.table else None
    passes, routine = result.rows * vectors_in(result.width, chunk) * pool.size[0] * calls, tile.routine
    return Step(
        job,
        "helium_convolution",
        f"helium {tile.filters}x{tile.widths[0]}" + ", strips" * bool(strip) + f", {tile.bits}-bit" * (tile.bits < 8),
        Convolution(filters, routine, weights, rescale.table, fill, look_up, strip),
        filters.cost(result.rows * per_row, routine.code_bytes, np.asarray(weights.values), passes),
        code_bytes=60 + (140 + 80 * padded_map) * bool(strip) + 60 * tile.pools + 20 * bool(rescale.table),
        stack=96 + 64 * bool(strip) + 16 * tile.pools,
        scratch=tuple(scratch),
        reach=filters.reach,
    )


def _columns(filters: Filters, strip: Strip, pixels: int) -> int:
    return ((pixels - 1) * filters.pool.stride[1] + filters.pool.size[1] - 1) * strip.hop + strip.reach


def _strip_work(filters: Filters, strip: Strip, pixels: int) -> Work:
    columns, copy = _columns(filters, strip, pixels), strip.copy.parameters
    assert isinstance(copy, Pieces)
    work = filters.window.area // strip.reach * (lanes.LINE + copy.work(columns))
    return work + any(filters.window.padding) * lanes.fill_work(columns * strip.column_bytes)


KERNEL = Kernel("helium", (Linear,), offer, needs=("mve",))
