"""Dense layers and convolutions of 16-bit values, in Thumb-2.

A tile reads the input in place if it can, and otherwise a band: a copy of the rows that it needs, with their padding.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from mcugen.backend.epilogue import Epilogue
from mcugen.backend.kernels.copies import word_routine
from mcugen.backend.kernels.filters import Filters
from mcugen.backend.kernels.shorts_tile import SUM_REGISTERS, ShortsTile
from mcugen.backend.kernels.vector import SKIPPING
from mcugen.backend.step import Helper, Job, Kernel, Parameters, Routine, Step
from mcugen.backend.storage import Storage, narrowest
from mcugen.ir.ops import Linear
from mcugen.targets.cost import Work

MOST_LANES, UNROLLS = 4, (2, 3, 4, 5, 6, 7, 8, 10)
NARROW_MAP = 16  # columns, below which lanes may go down instead of across
MOST_BAND_BYTES = 16384
COPYING, WIDENING = Work(load=0.5, load_run=0.2, store=0.5, alu=0.4, branch=0.125), Work(load=2, store=1, alu=1.5)
BAND_ROW = Work(call=1, alu=22, branch=3)
WIDE_RESULT = Work(call=1, alu=40, wide_multiply=3)


@dataclass(frozen=True)
class FillBand(Parameters):
    dtype: str
    zero: int
    count: int  # elements in a row of the band
    row_size: int  # of the map


@dataclass(frozen=True)
class ShortsStretch(Parameters):
    """Neighbouring tiles that run the same routine."""

    routine: Routine
    x: int  # the first result's column
    tiles: int


@dataclass(frozen=True)
class Shorts(Parameters):
    filters: Filters
    stretches: tuple[ShortsStretch, ...]
    fill: Routine | None  # of a row of the band
    band_per_tile: bool  # or else for a whole row of results
    down: bool  # the first stretch then makes four rows at once, and the second any that are left
    weights: Storage
    epilogue: Epilogue | None  # with the bias, where the tiles give sums
    bias: Storage | None


class Form(NamedTuple):
    filters: int  # in a tile
    pixels: int
    strip: int | None  # results that share a band; None: there is no band
    down: bool = False  # its pixels lie one below the other


def offer(job: Job) -> Iterator[Step]:
    filters = Filters.of(job.stage)
    source, window = filters.source, filters.window
    if not filters.rescale or filters.on_bytes or max(map(abs, source.centered_range)) > 1 << 15:
        return
    is_plain = filters.groups == 1 and (filters.rows_are_runs or window.size[0] == 1)
    if source.centered_range[1] >= 1 << 15 or not (is_plain or filters.groups == filters.count == source.channels > 1):
        return
    wide = not filters.sums_fit(32, *source.centered_range)
    epilogue = replace(filters.epilogue(job), line=None)
    in_tile = epilogue.dtype == "int16" and epilogue.fits_compiled_tile and not epilogue.zero
    if (wide and not job.target.has("dsp")) or (filters.groups > 1 and not in_tile):
        return
    records = epilogue.records(filters.bias) if in_tile else None
    may_skip = not job.options.constant_time and filters.groups == 1 and job.live < 1
    streams: dict[tuple[int, int], Storage] = {}
    for form in _forms(filters, wide, in_tile):
        if form.strip and 2 * _band_rows(filters, form) * _band_row(filters, form.strip) > MOST_BAND_BYTES:
            continue
        cuts, ending = _cuts(filters.result.width, form), epilogue if in_tile else None
        plain = [(_tile(filters, form, pixels, wide, ending), x, count) for pixels, x, count in cuts]
        first = plain[0][0]
        if (key := (first.filters, first.run)) not in streams:
            streams[key] = job.constant("weights", first.stream(filters.weight, records))
        for unroll, skips in itertools.product(_unrolls(job, first), {False, may_skip and len(first.lanes) == 1}):
            tiles = [(replace(tile, unroll=unroll, skips=skips), x, count) for tile, x, count in plain]
            tiles[1:] = [(replace(tile, unroll=min(unroll, 4)), x, count) for tile, x, count in tiles[1:]]
            if all(tile.is_in_reach for tile, *_ in tiles):
                yield _step(job, filters, form, tiles, streams[key], None if in_tile else epilogue)


def _unrolls(job: Job, tile: ShortsTile) -> Iterator[int]:
    """Those that are quicker than any with less code."""
    least = math.inf
    for each in sorted((replace(tile, unroll=unroll) for unroll in UNROLLS), key=lambda each: each.written_inputs):
        if (cycles := job.target.cycles(each.work(job.target, 1))) < least:
            least = cycles
            yield each.unroll


def _pooled_lanes(filters: Filters, in_tile: bool) -> int:
    return filters.pool.area if in_tile and filters.pool.area <= MOST_LANES else 1


def _forms(filters: Filters, wide: bool, in_tile: bool) -> Iterator[Form]:
    source, width, sums = filters.source, filters.result.width, SUM_REGISTERS // (1 + wide)
    most = min(sums // 2 // _pooled_lanes(filters, in_tile), width)
    shapes = {(2, most), (2, -(-width // -(-width // most)))}
    if width == _pooled_lanes(filters, in_tile) == filters.groups == 1:
        shapes |= {(size, 1) for size in range(2, min(sums, filters.count + 1) + 1, 2)}
    in_place = not source.zero and filters.reach.size[0] == 1 and not any(filters.window.padding)
    one_lane = width == filters.pool.area == filters.groups == 1
    is_narrow = in_tile and filters.pool.area == 1 and width % MOST_LANES and width < NARROW_MAP
    if is_narrow and filters.result.rows >= MOST_LANES:
        yield Form(2, MOST_LANES, width, down=True)
    for size, pixels in sorted(shapes):
        if in_place and (source.dtype == "int16" or (source.dtype == "uint8" and one_lane)):
            yield Form(size, pixels, None)
            continue
        yield from (Form(size, pixels, strip) for strip in sorted({pixels, width}))


def _cuts(width: int, form: Form) -> list[tuple[int, int, int]]:
    """Each stretch's pixels in a tile, first column and tiles."""
    if form.down:
        return [(form.pixels, 0, width), (1, 0, width)]
    whole, rest = divmod(width, form.pixels)
    return [(form.pixels, 0, whole)] + [(rest, width - rest, 1)] * bool(rest)


def _band_rows(filters: Filters, form: Form) -> int:
    return filters.reach.size[0] + (form.pixels - 1) * filters.reach.stride[0] * form.down


def _band_row(filters: Filters, strip: int) -> int:
    """Elements: whole words."""
    reach = filters.reach
    return -(-((strip - 1) * reach.stride[1] + reach.size[1]) * filters.source.channels // 2) * 2


def _tile(filters: Filters, form: Form, pixels: int, wide: bool, epilogue: Epilogue | None) -> ShortsTile:
    window, channels, own = filters.window, filters.source.channels, filters.groups > 1
    row, pooled = _band_row(filters, form.strip) if form.strip else 0, _pooled_lanes(filters, bool(epilogue))
    places = itertools.product(range(pixels), *map(range, filters.pool.size if pooled > 1 else (1, 1)))
    onward = window.stride[0] * row if form.down else filters.reach.stride[1] * channels
    lanes = tuple(at * onward + px * window.stride[1] * channels + py * window.stride[0] * row for at, py, px in places)
    down, across = window.dilation[0] * row, window.dilation[1] * channels
    if own:
        runs, run, pitch, spacing = (*window.size, down, across) if window.size[1] > 1 else (1, window.area, 0, down)
    else:
        runs, run, spacing = filters.runs, filters.length // filters.runs, 1
        pitch = down if filters.rows_are_runs else across
        runs, run, pitch = (1, runs * run, 0) if runs == 1 or pitch == run else (runs, run, pitch)
    apart = filters.result.row_size if form.down else filters.count
    walk, merges = (apart, runs, run, pitch, spacing), filters.pool.area > pooled
    ending = epilogue and epilogue.in_tile
    dtype = "int16" if form.strip else filters.source.dtype
    return ShortsTile(form.filters, filters.count, lanes, pooled, *walk, own, wide, merges, ending, dtype)


def _routine(job: Job, tile: ShortsTile) -> Routine:
    helpers: tuple[Helper | Routine, ...] = ("assembly", *[SKIPPING] * tile.skips)
    symbol = f"multiply_shorts_{tile.filters}x{len(tile.lanes)}_k{tile.runs * tile.run}"
    return Routine("multiply_shorts", tile, tile.code_bytes(job.target), helpers, symbol)


def _step(
    job: Job,
    filters: Filters,
    form: Form,
    tiles: list[tuple[ShortsTile, int, int]],
    weights: Storage,
    epilogue: Epilogue | None,
) -> Step:
    source, result, first = filters.source, filters.result, tiles[0][0]
    passes = divmod(result.rows, form.pixels) if form.down else [result.rows] * len(tiles)
    calls = {tile: rows * count for (tile, _, count), rows in zip(tiles, passes, strict=True)}
    places = filters.pool.area // first.pooled
    work = places * sum((count * tile.work(job.target, job.live) for tile, count in calls.items()), Work())
    work += result.size * first.merges * Work(store=1, alu=2, branch=1)
    scratch, fill, per_tile = [], None, bool(form.strip and form.strip < result.width)
    if form.strip:
        band = FillBand(source.dtype, source.zero, _band_row(filters, form.strip), source.row_size)
        copies = source.dtype == "int16" and not source.zero
        fill = Routine("fill_band", band, 210, ("settle", *[word_routine(job)] * copies), f"fill_{band.count}")
        scratch.append(Storage("band", "int16", _band_rows(filters, form) * band.count))
        rows = (sum(calls.values()) if per_tile else passes[0]) * _band_rows(filters, form)
        rows += passes[-1] * filters.reach.size[0] * form.down
        work += rows * (BAND_ROW + band.count * (COPYING if copies else WIDENING))
    if epilogue:
        scratch.append(Storage("sums", "int32", first.pixels * filters.count * (1 + first.wide)))
        work += result.size * filters.pool.area * (epilogue.work + WIDE_RESULT * filters.is_wide)
    stretches = tuple(ShortsStretch(_routine(job, tile), x, count) for tile, x, count in tiles)
    bias = job.constant("bias", narrowest(filters.bias)) if epilogue else None
    traits = ("down", form.down), ("wide", first.wide), ("skipping", first.skips)
    assert weights.values is not None
    return Step(
        job,
        "shorts",
        f"shorts {first.filters}x{len(first.lanes)}" + "".join(f", {name}" * is_so for name, is_so in traits),
        Shorts(filters, stretches, fill, per_tile, form.down, weights, epilogue, bias),
        filters.cost(work, stretches[0].routine.code_bytes, weights.values, places * sum(calls.values())),
        code_bytes=30 + len(tiles) * (50 + 70 * bool(fill) + 70 * first.merges + 150 * bool(epilogue)),
        stack=104 + 32 * first.merges + 72 * bool(epilogue),
        scratch=tuple(scratch),
        skips=first.skips,
        reach=filters.reach,
        granule=form.pixels if form.down else 1,
        pixels=form.pixels,
    )


KERNEL = Kernel("shorts", (Linear,), offer, needs=("unaligned",), isa="thumb2")
