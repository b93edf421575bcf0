"""Convolutions for SMLAD, four pixels at a time: three products give their four sums. See `chains_tile`.

The inputs are first linked into a band. Either the rows that a row of results reads are linked once, and the tile
slides along them; or the patches of any four pixels are gathered.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mcugen.backend.epilogue import Epilogue
from mcugen.backend.kernels.chains_tile import (
    LANES,
    LINKS,
    NOTHING,
    SUM_BITS,
    ChainsTile,
    Pair,
    paired,
    pairs_of,
    stream,
)
from mcugen.backend.kernels.filters import Filters
from mcugen.backend.kernels.pairs import MOST_UNROLLED_COPIES, Patches, border_work
from mcugen.backend.step import Job, Kernel, Parameters, Routine, Step
from mcugen.backend.storage import UNSIGNED_OFFSET, Storage
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Linear
from mcugen.targets.cost import Cost, Work

MOST_BAND_BYTES = 16384
LEAST_UNSTAGED_DEPTH = 16
MOST_UNROLLED_PAIRS, MOST_UNROLLED_ROWS = 32, 8  # of a column that is linked byte by byte
MOST_TAPS = 16  # in a row of the window
TILE_BYTES = (400, 960, 1900)  # bounds on a tile's code: for little flash, and for common instruction caches
UNROLLED_QUADS = 4
CALL = Work(call=1, alu=8)


@dataclass(frozen=True)
class LinkParameters(Parameters):
    dtype: str
    count: int  # bytes of a pixel
    pitch: int  # words from one column of the band to the next; 0: it gathers four pixels
    unroll: int = UNROLLED_QUADS


@dataclass(frozen=True)
class SlidingChains(Parameters):
    filters: Filters
    rows: tuple[int, ...]  # of the input that it links, from the window's top
    columns: int
    pairs: tuple[Pair, ...] | None  # of a column's inputs, channel by channel; None: each row's are paired alone
    link: Routine | None
    steps: int
    multiply: Routine
    weights: Storage
    table: Storage | None
    blank: Storage | None  # zeros: a pixel of them, or a row where there are `pairs`


@dataclass(frozen=True)
class Gathered(Parameters):
    filters: Filters
    patches: Patches | None  # None: each tap is linked straight from the input
    link: Routine
    multiply: Routine
    weights: Storage
    table: Storage | None
    blank: Storage | None


def offer(job: Job) -> Iterator[Step]:
    filters = Filters.of(job.stage)
    if not (filters.on_bytes and filters.groups == 1 and filters.count > 1 and filters.placements >= LANES):
        return
    for form in filter(None, (filters, filters.raised())):
        if form.largest_sum < 1 << SUM_BITS - 1 and (epilogue := form.epilogue(job)).fits_tile:
            suffix = f", {8 - form.spare_bits}-bit" * bool(form.spare_bits)
            steps = (*_sliding(job, form, epilogue), *_gathered(job, form, epilogue))
            yield from (replace(s, kernel=s.kernel + suffix) for s in steps if s.scratch_bytes <= MOST_BAND_BYTES)


def _blank(job: Job, filters: Filters, count: int) -> Storage:
    return job.constant("blank", np.full(count, filters.source.zero, filters.source.dtype))


def _link(filters: Filters, count: int, pitch: int = 0) -> tuple[Routine, Work]:
    """The routine, and its work for one column or four pixels."""
    quads, links = count // 4, 1 if pitch else LINKS
    pair = Work(load=(links + 1) / 2, load_run=(links + 1) / 8, alu=2.5 * links, store=links)
    iterations = quads // UNROLLED_QUADS if quads >= 2 * UNROLLED_QUADS else 0
    straight = len(pairs_of(count)) - 2 * UNROLLED_QUADS * max(iterations - 1, 0)
    code_bytes, symbol = 50 + round(3.8 * straight * pair.instructions), f"link_{'row' if pitch else 'four'}_{count}"
    routine = Routine("link", LinkParameters(filters.source.dtype, count, pitch), code_bytes, ("assembly",), symbol)
    return routine, len(pairs_of(count)) * pair + (iterations + bool(pitch)) * Work(alu=links + 3, branch=1)


def _tile(filters: Filters, epilogue: Epilogue, steps: int, pooled: int) -> ChainsTile:
    ending = filters.count, bool(epilogue.table), epilogue.in_tile
    return ChainsTile(steps, (0,), 1, LINKS, 1, pooled, False, False, *ending, bits=8 - filters.spare_bits)


def _unrolled(tile: ChainsTile) -> list[ChainsTile]:
    """Within each bound on the code, that with the fewest iterations."""
    longest = min(tile.steps, TILE_BYTES[-1] // (40 * len(tile.taps)))
    tiles = [each for unroll in range(1, longest + 1) if (each := replace(tile, unroll=unroll)).in_reach]
    sizes = {each: each.code_bytes for each in tiles if each.rest < max(each.unroll, 4) or each.unroll == tile.steps}
    fitting = ([each for each in sizes if sizes[each] <= bound] for bound in TILE_BYTES)
    return list(dict.fromkeys(min(some, key=lambda each: (each.iterations, sizes[each])) for some in fitting if some))


def _multiplying(
    job: Job, filters: Filters, epilogue: Epilogue, tile: ChainsTile, weight: Array, calls: int
) -> tuple[Routine, Storage, Cost]:
    zero = filters.source.zero + UNSIGNED_OFFSET * (filters.source.dtype == "int8")
    words = stream(tile, weight, epilogue.records(filters.bias_for(zero)))
    tiles = -(-filters.count // tile.filters)
    iterations = (
        (words.size - 5 * tiles) / (tile.unroll * len(tile.taps) + 1) if tile.skips else tiles * tile.iterations
    )
    work = calls * (tiles * (tile.ends + tile.rest * tile.step_work) + iterations * tile.iteration_work + CALL)
    again = calls * max(iterations - tiles, 0) * tile.iteration_work.instructions / work.instructions
    cost = Cost(work, tile.code_bytes, calls * words.nbytes, words.nbytes, 4, tile.loop_bytes, again)
    symbol = f"multiply_chains_k{2 * tile.steps * len(tile.taps)}"
    routine = Routine("multiply_chains", tile, tile.code_bytes + 24, ("assembly",), symbol)
    return routine, job.constant("weights", words), cost


def _sliding(job: Job, filters: Filters, epilogue: Epilogue) -> Iterator[Step]:
    window, pool = filters.window, filters.pool
    pools = pool.size[0] <= 2 and LANES % pool.size[1] == 0 and pool.stride[1] == pool.size[1]
    overlaps = window.stride[1] < window.span[1] and window.size[1] <= MOST_TAPS
    if not (pools and overlaps and filters.result.width * pool.size[1] >= LANES):
        return
    # Each row of a pool is a filter of its own, over all the rows that the pool reaches.
    tops = np.arange(pool.size[0])[:, None] * window.stride[0] + np.arange(window.size[0]) * window.dilation[0]
    rows = np.unique(tops)
    weight = np.zeros((filters.count, pool.size[0], len(rows), *filters.weight.shape[2:]), np.int8)
    for place, top in enumerate(tops):
        weight[:, place, np.searchsorted(rows, top)] = filters.weight
    weight = weight.reshape(-1, *weight.shape[2:])
    if filters.depth > 1:
        steps = paired(weight, pairs_of(filters.depth)).swapaxes(2, 3).reshape(len(weight), -1, window.size[1], 2)
        yield from _slides(job, filters, epilogue, steps, tuple(rows.tolist()), None)
    if (inputs := len(rows) * filters.depth) <= 2 * MOST_UNROLLED_PAIRS and len(rows) <= MOST_UNROLLED_ROWS:
        pairs = [(at, at + 1 if at + 1 < inputs else NOTHING) for at in range(0, inputs, 2)]
        steps = paired(weight.transpose(0, 2, 3, 1).reshape(len(weight), window.size[1], -1), pairs).swapaxes(1, 2)
        yield from _slides(job, filters, epilogue, steps, tuple(rows.tolist()), tuple(pairs))


def _slides(
    job: Job, filters: Filters, epilogue: Epilogue, weight: Array, rows: tuple[int, ...], pairs: tuple[Pair, ...] | None
) -> Iterator[Step]:
    window, pool, result, steps = filters.window, filters.pool, filters.result, weight.shape[1]
    across, stride = result.width * pool.size[1], window.stride[1]
    columns, link, blank = (across - 1) * stride + window.span[1], None, None
    taps = tuple(tap * window.dilation[1] * steps for tap in range(window.size[1]))
    plain = replace(_tile(filters, epilogue, steps, pool.size[1]), taps=taps, link=stride * steps, advance=1)
    tiles = _unrolled(plain := replace(plain, stacked=pool.size[0] == 2))
    if pairs:
        iteration = Work(alu=4 + 3 * any(window.padding[2:]), branch=1)
        per_row = columns * (steps * Work(load=2, load_run=0.5, alu=4, store=1) + -(-steps // 3) * iteration)
        last_top = (result.rows - 1) * filters.reach.stride[0] - window.padding[0]
        reads_padding = min(rows) < window.padding[0] or last_top + max(rows) >= filters.source.rows
        blank = _blank(job, filters, filters.source.row_size) if reads_padding else None
        if (
            plain.bits == 8 and len(rows) % 2 == 0 and not filters.weight.any(axis=(1, 2)).all()
        ):  # an iteration is then one map
            tiles += [each for each in [replace(plain, unroll=len(rows) // 2, skips=True)] if each.in_reach]
    else:
        link, column = _link(filters, filters.depth, steps)
        per_row = len(rows) * (columns * column + (1 + sum(window.padding[2:])) * Work(call=1, alu=20))
        blank = _blank(job, filters, filters.depth) if any(window.padding) else None
    for tile in tiles:
        multiply, weights, cost = _multiplying(job, filters, epilogue, tile, weight, result.rows * -(-across // LANES))
        yield Step(
            job,
            "chains_sliding",
            "chains, sliding",
            SlidingChains(filters, rows, columns, pairs, link, steps, multiply, weights, epilogue.table, blank),
            cost + result.rows * (per_row + len(rows) * Work(alu=12)),
            code_bytes=130 + 24 * len(rows) + 80 * any(window.padding) + 40 * len(pairs or ()),
            stack=120 + 4 * len(rows) + 8 * len(rows) * bool(pairs),
            scratch=(Storage("band", "uint32", (columns if pairs else columns - stride) * steps),),
            reach=filters.reach,
        )


def _gathered(job: Job, filters: Filters, epilogue: Epilogue) -> Iterator[Step]:
    if LANES % filters.pool.area == 0:
        yield from _gathers(job, filters, epilogue, None)
        if filters.window.area > 1 and filters.depth < LEAST_UNSTAGED_DEPTH:
            unrolls = filters.length // filters.runs <= MOST_UNROLLED_COPIES
            yield from _gathers(job, filters, epilogue, Patches(None, 0, unrolls, 0, None, None))


def _granules(filters: Filters, pixels: int) -> list[int]:
    """Rows that fill whole tiles, and fewer that nearly do. A map that is narrower than a tile is made at once."""
    result = filters.result
    whole = pixels // math.gcd(result.width, pixels)
    return (
        [result.rows]
        if result.width < pixels
        else [whole]
        if whole < LANES
        else [whole, 3 if result.width % LANES == 1 else 1]
    )


def _gathers(job: Job, filters: Filters, epilogue: Epilogue, patches: Patches | None) -> Iterator[Step]:
    window, result, pixels = filters.window, filters.result, LANES // filters.pool.area
    run = filters.length if patches else filters.depth
    weight = paired(filters.weight.reshape(filters.count, -1, run), pairs_of(run)).reshape(filters.count, -1, 1, 2)
    link, per_call = _link(filters, run)
    scratch = [Storage("band", "uint32", LINKS * weight.shape[1])]
    if patches:
        copy = Work(load=1, load_run=1, store=1) + (not patches.unrolls_copies) * Work(alu=2, branch=1)
        per_call += Work(call=1) + LANES * (run * copy + filters.runs * Work(alu=10, branch=2) + Work(alu=20))
        per_call += LANES * border_work(filters, None, stages=True)
        scratch.append(Storage("patches", filters.source.dtype, LANES * run))
    else:
        per_call = window.area * (per_call + Work(call=1) + LANES * Work(store=1, alu=2 + 10 * (window.area > 1)))
    per_call += LANES * Work(alu=8 if result.width % pixels else 2)
    blank = _blank(job, filters, run) if any(window.padding) and not patches else None
    tiles = _unrolled(_tile(filters, epilogue, weight.shape[1], filters.pool.area))
    for tile, granule in itertools.product(tiles, _granules(filters, pixels)):
        whole, rest = divmod(result.rows, granule)
        calls = whole * -(-granule * result.width // pixels) + -(-rest * result.width // pixels)
        multiply, weights, cost = _multiplying(job, filters, epilogue, tile, weight, calls)
        yield Step(
            job,
            "chains_gathered",
            "chains, gathered",
            Gathered(filters, patches, link, multiply, weights, epilogue.table, blank),
            cost + calls * per_call,
            code_bytes=150 + 130 * (window.area > 1) + 150 * bool(patches),
            stack=128 + 48 * (window.area > 1),
            scratch=tuple(scratch),
            reach=filters.reach if result.width >= pixels else None,
            granule=granule if result.width >= pixels else 1,
            pixels=pixels,
        )


KERNEL = Kernel("chains", (Linear,), offer, needs=("dsp",), isa="thumb2")
