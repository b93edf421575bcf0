"""Convolutions in which two products give the sums of three pixels.

The inputs a, b and c of three pixels are laid out as two words, a + 2^11 b and b + 2^11 c. Each word's products add up
modulo 2^32, and the two totals hold all three sums, as long as each fits 21 bits. Each of the three lanes is a strip of
neighbouring results, whose windows share one band of such words.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mcugen.backend.epilogue import Epilogue
from mcugen.backend.kernels.filters import Filters, overlapped, tiled
from mcugen.backend.step import Job, Kernel, Parameters, Routine, Step
from mcugen.backend.storage import Storage
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Linear
from mcugen.targets.cost import Work
from mcugen.targets.target import Target

LANES, SUM_BITS = 3, 21
LARGEST_SUM = 1 << 29  # with its bias
TILE = 4  # filters: a word of weights
UNROLLS, MOST_UNROLLED = (4, 8, 16), 24  # inputs; more would outgrow a Thumb-1 branch
STRIPS_IN_A_ROW = (1, 2, 3, 6, 9, 12, 18, 24)
MOST_BAND_BYTES, MOST_POOL_ROWS = 8192, 8
INPUT_BYTES = 54  # of code, for one input of a tile

LOOP = Work(load=1, load_run=1, alu=3, branch=1)
START, TILE_ENDS = Work(alu=10, store=1), Work(load=5, load_run=3, store=1, alu=6, branch=1, spill=4)
CALL = Work(call=1, alu=14, load=3, store=6)
UNPACKING, POOLING = Work(alu=2, spill=0.7), Work(load=1, load_run=0.4, store=1, alu=1.7, spill=0.3)  # of one sum
PACKING = Work(load=3, load_run=1, store=2, alu=2, spill=0.25)  # of three inputs
BORDER = Work(alu=14, branch=2, spill=3)  # more, where any of them may be padding
LANE, BAND_ROW = Work(alu=9, store=3, spill=1), Work(call=0.7, alu=10, load=3, spill=2)


@dataclass(frozen=True)
class PackTriples(Parameters):
    dtype: str
    count: int  # triples in a row of the band
    unroll: int
    row_size: int | None  # of the map, if the band may pass its borders
    zero: int
    middle: int  # taken off each input, so that the sums fit


@dataclass(frozen=True)
class TriplesTile(Parameters):
    """Distances are triples of the band."""

    runs: int  # of a window, each unbroken
    run: int
    pitch: int  # from one to the next
    unroll: int
    pool: tuple[int, int]
    pool_steps: tuple[int, int]  # down and across
    count: int  # filters
    epilogue: Epilogue

    @property
    def iterations(self) -> int:
        return self.run // self.unroll if self.run >= 2 * self.unroll else 0

    @property
    def rest(self) -> int:
        return self.run - self.iterations * self.unroll

    @property
    def unrolled(self) -> int:
        return self.rest + self.unroll * bool(self.iterations)

    @property
    def stored(self) -> int:
        return min(TILE, self.count)

    @property
    def places(self) -> int:
        return self.pool[0] * self.pool[1]

    @property
    def row_ends(self) -> list[int]:
        """The last place in each row of the pool."""
        return [row * self.pool_steps[0] + (self.pool[1] - 1) * self.pool_steps[1] for row in range(self.pool[0])]

    @property
    def code_bytes(self) -> int:
        return 130 + 140 * (self.places > 1) + INPUT_BYTES * self.unrolled + 24 * LANES * self.stored

    def work(self, target: Target) -> Work:
        """Of one tile, without the epilogue. In Thumb-1 a product overwrites an operand."""
        each = Work(load=3, load_run=1, alu=self.stored * (1 if target.assembly_guard else 1.75), mac=2 * self.stored)
        if target.isa == "thumb1":
            each = Work(load=3, alu=7 * self.stored - 4)
        loops = self.runs * (self.iterations + (self.runs > 1)) + 2 * (self.places > 1)
        sums = LANES * self.stored * (UNPACKING + POOLING * (self.places > 1))
        return self.places * (START + self.runs * self.run * each + loops * LOOP + sums) + TILE_ENDS


@dataclass(frozen=True)
class Band:
    """The inputs of `strip` neighbouring results in each lane. A row's last strip moves back, to end at its end."""

    filters: Filters
    strip: int

    @property
    def in_a_row(self) -> int:
        """Strips."""
        return -(-self.filters.result.width // self.strip)

    @property
    def rows(self) -> int:
        return self.filters.reach.size[0]

    @property
    def row_size(self) -> int:
        """In triples."""
        reach = self.filters.reach
        return ((self.strip - 1) * reach.stride[1] + reach.size[1]) * self.filters.depth

    def count(self, granule: int) -> int:
        """Bands in the layer, if it is made so many rows at a time."""
        whole, rest = divmod(self.filters.result.rows, granule)
        return whole * -(-granule * self.in_a_row // LANES) + -(-rest * self.in_a_row // LANES)


@dataclass(frozen=True)
class Triples(Parameters):
    filters: Filters
    strips: Band
    pack: Routine
    multiply: Routine
    weights: Storage
    table: Storage | None


def offer(job: Job) -> Iterator[Step]:
    filters = Filters.of(job.stage)
    if not (filters.rescale and filters.on_bytes and filters.groups == 1 and filters.pixels > 1):
        return
    exact = filters.sums_fit(SUM_BITS, -128, 127) and filters.largest_sum < LARGEST_SUM
    in_reach = filters.rows_are_runs or filters.window.size[0] == 1
    in_reach &= filters.pool.size[0] <= MOST_POOL_ROWS
    if not (exact and in_reach and (epilogue := filters.epilogue(job)).fits_tile):
        return
    middle = 128 * (filters.source.dtype == "uint8" and not filters.sums_fit(SUM_BITS, 0, 255))
    records = epilogue.records(filters.bias_for(filters.source.zero - middle))
    weights, width = job.constant("weights", _stream(filters.weight, records)), filters.result.width
    overlaps = filters.reach.size[1] > filters.reach.stride[1]
    strips = {1, min(2, width), *(-(-width // count) for count in STRIPS_IN_A_ROW)} if overlaps else {1}
    for band in (Band(filters, strip) for strip in sorted(strips)):
        if 8 * band.rows * band.row_size > MOST_BAND_BYTES:
            return
        tiles = {tile.unrolled: tile for unroll in UNROLLS if (tile := _tile(band, epilogue, unroll))}
        granules = {band.count(rows): rows for rows in (min(LANES, filters.result.rows), 1)}
        for tile, granule in itertools.product(tiles.values(), granules.values()):
            yield _step(job, band, granule, tile, _packing(band, middle), weights, epilogue)


def _stream(weight: Array, records: Array) -> Array:
    """For each tile: a word of weights for each input, then the filters' records."""
    words = np.ascontiguousarray(tiled(overlapped(weight, TILE), TILE), np.int8).view("<i4")[..., 0]
    return np.hstack([words, overlapped(records, TILE).reshape(len(words), -1)])


def _tile(band: Band, epilogue: Epilogue, unroll: int) -> TriplesTile | None:
    filters, window, pool = band.filters, band.filters.window, band.filters.pool
    pitch = window.dilation[0] * band.row_size if filters.rows_are_runs else window.dilation[1] * filters.depth
    runs, run = filters.runs, filters.length // filters.runs
    walk = (1, runs * run, 0) if runs == 1 or pitch == run else (runs, run, pitch)
    steps = window.stride[0] * band.row_size * (pool.size[0] > 1), window.stride[1] * filters.depth * (pool.area > 1)
    tile = TriplesTile(*walk, unroll, pool.size, steps, filters.count, epilogue.in_tile)
    return tile if tile.unrolled <= MOST_UNROLLED else None


def _packing(band: Band, middle: int) -> PackTriples:
    source, padded = band.filters.source, any(band.filters.window.padding)
    unroll = next(each for each in (4, 3, 2, 1) if (source.channels if padded else band.row_size) % each == 0)
    return PackTriples(source.dtype, band.row_size, unroll, source.row_size if padded else None, source.zero, middle)


def _step(
    job: Job, band: Band, granule: int, tile: TriplesTile, packing: PackTriples, weights: Storage, epilogue: Epilogue
) -> Step:
    filters, target, bands, padded = band.filters, job.target, band.count(granule), packing.row_size is not None
    passes, tiles = bands * band.strip, -(-filters.count // TILE)
    sums = passes * tiles * LANES * tile.stored
    work = passes * (tiles * tile.work(target) + CALL) + epilogue.tile_work(target, sums, filters.result.size)
    triple = PACKING + Work(alu=2 * bool(packing.middle)) + Work(alu=5, branch=1) * (1 / packing.unroll)
    triple += min(LANES * (1 - filters.share_on_map), 1) * BORDER
    work += bands * (LANES * LANE + band.rows * (band.row_size * triple + BAND_ROW * (1 + 1.5 * padded)))

    pack = Routine("pack_triples", packing, 30 + 26 * packing.unroll + 230 * padded, symbol=f"pack_{packing.count}")
    symbol = f"multiply_{TILE}x{LANES}_k{filters.length}"
    multiply = Routine("multiply_triples", tile, tile.code_bytes, ("assembly",), symbol)
    assert weights.values is not None
    return Step(
        job,
        "triples",
        f"triples {TILE}x{LANES}, strips of {band.strip}",
        Triples(filters, band, pack, multiply, weights, epilogue.table),
        filters.cost(work, tile.code_bytes, weights.values, passes),
        code_bytes=110 + 80 * (filters.result.rows > 1) + 130 * padded,
        stack=124 + 24 * (filters.result.rows > 1) + 48 * padded + 56 * (tile.places > 1 or target.isa != "thumb2"),
        scratch=(Storage("band", "int32", 2 * band.rows * band.row_size),),
        reach=filters.reach,
        granule=granule,
        pixels=LANES * band.strip,
    )


KERNEL = Kernel("triples", (Linear,), offer, needs=("words",))
