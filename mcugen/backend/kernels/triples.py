"""Convolutions for CPUs without SMLAD: two products give the sums of three pixels.

The inputs a, b and c of three pixels are laid out as two words, a + 2^11 b and b + 2^11 c. Each word's products add up
modulo 2^32, and the two totals hold all three sums, as long as each fits 21 bits. A band of such words covers a strip
of results at each of three places in a row, so neighbouring windows share them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mcugen.backend.epilogue import Epilogue
from mcugen.backend.kernels.filters import Filters, overlapped, tiled
from mcugen.backend.step import Job, Kernel, Parameters, Routine, Step
from mcugen.backend.storage import Storage, narrowest
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Linear
from mcugen.targets.cost import Work

LANES, LANE_BITS, SUM_BITS = 3, 11, 21
LARGEST_SUM = 1 << 29  # with its bias
TILE = 4  # filters: a word of weights
UNROLLS = (4, 8, 16)  # inputs
BANDS_IN_A_ROW = (1, 2, 3, 4, 6, 8, 12)
MOST_BAND_BYTES, MOST_PLACES = 8192, 4
LARGEST_OFFSET = 4095  # bytes, of a Thumb-2 store
INPUT_BYTES = 54  # of code, for one input of a tile

INPUT = Work(load=3, load_run=1, alu=4, mac=8)  # in a tile
NARROW_INPUT = Work(load=3, alu=24)  # where a product overwrites an operand
LOOP = Work(load=1, load_run=1, alu=3, branch=1)
TILE_ENDS, CALL = Work(load=3, load_run=2, store=2, alu=10, branch=1, spill=6), Work(call=1, alu=12)
UNPACKING, POOLING = Work(alu=2.3, spill=1.2), Work(load=1, load_run=1, alu=2)  # of one sum
PACKING = Work(load=3, load_run=1, store=2, alu=3, branch=0.5, spill=0.25)  # of three inputs
BORDER = Work(alu=9, branch=2, spill=1)  # more, where any of them may be padding


@dataclass(frozen=True)
class PackTriples(Parameters):
    dtype: str
    count: int  # triples in a row of the band
    lanes: tuple[int, ...]  # elements from the first lane's input to each lane's
    row_size: int | None  # of the map, if the band may pass its sides
    zero: int
    middle: int  # taken off each input

    @property
    def unroll(self) -> int:
        return next(each for each in (4, 3, 2, 1) if self.count % each == 0) if self.row_size is None else 1


@dataclass(frozen=True)
class TriplesTile(Parameters):
    runs: int  # of a window, each unbroken in the band
    run: int  # inputs in one
    pitch: int  # triples from one to the next
    unroll: int
    epilogue: Epilogue | None = None  # None: it runs one tile, and gives its words
    count: int = TILE  # filters
    lanes: tuple[int, ...] = ()  # bytes from the first lane's results to each lane's
    pools: bool = False  # it keeps the greater of each result and what is stored

    @property
    def iterations(self) -> int:
        return self.run // self.unroll if self.run >= 2 * self.unroll else 0

    @property
    def rest(self) -> int:
        return self.run - self.iterations * self.unroll

    @property
    def code_bytes(self) -> int:
        results = LANES * min(TILE, self.count) * (22 + 10 * self.pools) if self.epilogue else 0
        return 100 + INPUT_BYTES * (self.rest + self.unroll * bool(self.iterations)) + results


@dataclass(frozen=True)
class Band:
    """The inputs of `strip` neighbouring results in each lane."""

    filters: Filters
    strip: int

    @property
    def middle(self) -> int:
        """What is taken off each input, so that the sums fit."""
        is_unsigned = self.filters.source.dtype == "uint8"
        return 128 if is_unsigned and not self.filters.sums_fit(SUM_BITS, 0, 255) else 0

    @property
    def lanes(self) -> tuple[int, ...]:
        """Each one's first result. They overlap in a row that is shorter than three strips."""
        return tuple(min(lane * self.strip, self.filters.result.width - self.strip) for lane in range(LANES))

    @property
    def span(self) -> int:
        return self.lanes[-1] + self.strip

    @property
    def in_a_row(self) -> int:
        return -(-self.filters.result.width // self.span)

    @property
    def rows(self) -> int:
        return self.filters.reach.size[0]

    @property
    def row_size(self) -> int:
        """In triples."""
        reach = self.filters.reach
        return ((self.strip - 1) * reach.stride[1] + reach.size[1]) * self.filters.depth


@dataclass(frozen=True)
class Triples(Parameters):
    filters: Filters
    strips: Band
    pack: Routine
    multiply: Routine
    weights: Storage
    bias: Storage | None  # None: among the weights
    epilogue: Epilogue


def offer(job: Job) -> Iterator[Step]:
    filters = Filters.of(job.stage)
    if not (filters.rescale and filters.on_bytes and filters.groups == 1):
        return
    width, window = filters.result.width, filters.window
    in_runs = filters.rows_are_runs or window.size[0] == 1
    exact = filters.sums_fit(SUM_BITS, -128, 127) and filters.largest_sum < LARGEST_SUM
    if not (exact and in_runs and width > 1 and filters.pool.area <= MOST_PLACES):
        return
    epilogue = filters.epilogue(job)
    strips = {1} if filters.reach.size[1] <= filters.reach.stride[1] else {1, 2}
    strips |= {-(-width // (LANES * bands)) for bands in BANDS_IN_A_ROW if len(strips) > 1}
    for band in (Band(filters, strip) for strip in sorted(strips) if LANES * strip < width + LANES):
        if 8 * band.rows * band.row_size <= MOST_BAND_BYTES:
            tiles = (_tile(job, band, epilogue, unroll) for unroll in UNROLLS)
            yield from (_step(job, band, epilogue, tile) for tile in {tile.code_bytes: tile for tile in tiles}.values())


def _tile(job: Job, band: Band, epilogue: Epilogue, unroll: int) -> TriplesTile:
    filters, window = band.filters, band.filters.window
    pitch = window.dilation[0] * band.row_size if filters.rows_are_runs else window.dilation[1] * filters.depth
    runs, run = filters.runs, filters.length // filters.runs
    tile = TriplesTile(1, runs * run, 0, unroll) if runs == 1 or pitch == run else TriplesTile(runs, run, pitch, unroll)
    lanes = tuple(lane * filters.count for lane in band.lanes)
    if job.target.assembly_guard and epilogue.fits_tile and lanes[-1] + TILE <= LARGEST_OFFSET:
        return replace(tile, epilogue=epilogue.in_tile, count=filters.count, lanes=lanes, pools=filters.pool.area > 1)
    return tile


def _stream(weight: Array, records: Array | None) -> Array:
    """For each tile: a word of weights for each input, then any records."""
    in_tiles = tiled(weight if records is None else overlapped(weight, TILE), TILE)
    words = np.ascontiguousarray(in_tiles, np.int8).view("<i4")[..., 0]
    return words if records is None else np.hstack([words, overlapped(records, TILE).reshape(len(words), -1)])


def _step(job: Job, band: Band, epilogue: Epilogue, tile: TriplesTile) -> Step:
    filters, source, target = band.filters, band.filters.source, job.target
    bias, sides = filters.bias_for(source.zero - band.middle), sum(filters.window.padding[2:])
    stream = _stream(filters.weight, epilogue.records(bias) if tile.epilogue else None)
    biases = None if tile.epilogue else job.constant("bias", narrowest(bias))
    bands, area = filters.result.rows * band.in_a_row, filters.pool.area
    passes = bands * band.strip * area
    sums = passes * LANES * filters.count
    each = NARROW_INPUT if target.isa == "thumb1" else INPUT + Work(alu=3 * (not target.assembly_guard))
    per_tile = filters.length * each + tile.runs * (tile.iterations + (tile.runs > 1)) * LOOP + TILE_ENDS
    work = passes * len(stream) * per_tile + sums * (UNPACKING + POOLING * (area > 1))
    if tile.epilogue:
        work += passes * CALL + epilogue.tile_work(target, sums, filters.result.size) + sums * Work(load=-0.7)
    else:
        work += passes * len(stream) * (CALL + Work(spill=4)) + sums * Work(spill=1) + sums // area * epilogue.work
    work += bands * band.rows * (band.row_size * (PACKING + Work(alu=2 * bool(band.middle))) + CALL)
    work += filters.result.rows * band.rows * sides * filters.depth * BORDER

    lanes = tuple(lane * filters.reach.stride[1] * filters.depth for lane in band.lanes)
    packing = PackTriples(
        source.dtype, band.row_size, lanes, source.row_size if sides else None, source.zero, band.middle
    )
    pack = Routine(
        "pack_triples", packing, 30 + 26 * packing.unroll + 110 * bool(sides), symbol=f"pack_{band.row_size}"
    )
    symbol = f"multiply_{TILE}x{LANES}_k{filters.length}"
    multiply = Routine("multiply_triples", tile, tile.code_bytes, ("assembly", Routine("unpack_triple")), symbol)
    applied = replace(epilogue, rescaler=None) if tile.epilogue else epilogue
    return Step(
        job,
        "triples",
        f"triples {TILE}x{LANES}, strips of {band.strip}",
        Triples(filters, band, pack, multiply, job.constant("weights", stream), biases, applied),
        filters.cost(work, tile.code_bytes, stream, passes),
        code_bytes=90 + 60 * (filters.window.size[0] > 1) + 60 * (area > 1) + 260 * (not tile.epilogue),
        stack=(112 if target.isa == "thumb2" else 160) if tile.epilogue else 170 + 32 * area,
        scratch=(Storage("band", "int32", 2 * band.rows * band.row_size),),
        reach=filters.reach,
    )


KERNEL = Kernel("triples", (Linear,), offer, needs=("words",))
