"""Convolutions in which two products give the sums of three pixels. See `triples_tile`.

Each of the three lanes is a strip of neighbouring results, whose windows share one band of packed inputs.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from mcugen.backend.epilogue import Epilogue
from mcugen.backend.kernels.filters import Filters
from mcugen.backend.kernels.triples_tile import LANES, TILE, CompiledTriplesTile, TriplesTile, sums_fit
from mcugen.backend.step import Job, Kernel, Parameters, Routine, Step
from mcugen.backend.storage import Storage
from mcugen.ir.ops import Linear
from mcugen.targets.cost import Work

LARGEST_SUM = 1 << 29  # with its bias
UNROLLS, MOST_UNROLLED = (4, 8, 16), 24  # inputs; more would outgrow a Thumb-1 branch
STRIPS_IN_A_ROW = (1, 2, 3, 6, 9, 12, 18, 24)
MOST_BAND_BYTES, MOST_POOL_ROWS, MOST_PIECES = 8192, 8, 8

CALL = Work(call=1, alu=14, load=3, store=6)
PACKING = Work(load=3, load_run=1, store=2, alu=2, spill=0.25)  # of three inputs
BORDER = Work(alu=14, branch=2, spill=3)  # more, where any of them may be padding
LANE, BAND_ROW = Work(alu=9, store=3, spill=1), Work(alu=6, load=3, spill=2)
BORDERED_ROW = Work(alu=36, load=6, store=6, spill=4)


@dataclass(frozen=True)
class PackTriples(Parameters):
    dtype: str
    count: int  # triples in a row of the band
    unroll: int
    row_size: int | None  # of the map, if the band may pass its borders
    zero: int
    middle: int  # taken off each input, so that the sums fit
    words: int  # for each triple


@dataclass(frozen=True)
class Band:
    """The inputs of `strip` neighbouring results in each lane. A row's last strip moves back, to end at its end."""

    filters: Filters
    strip: int

    @property
    def words(self) -> int:
        """For each triple. Values of 16 bits are too wide to share any."""
        return 2 if self.filters.on_bytes else LANES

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
    if not (filters.rescale and filters.groups == 1 and filters.pixels > 1):
        return
    if not filters.on_bytes and (job.target.isa == "thumb2" or filters.source.storage.itemsize > 2):
        return
    in_reach = filters.rows_are_runs or filters.window.size[0] == 1
    in_reach &= filters.pool.size[0] <= MOST_POOL_ROWS
    if not (in_reach and (pieces := _pieces(filters))):
        return
    if not (epilogue := filters.epilogue(job)).fits_compiled_tile:
        return
    middle = 128 * (filters.source.dtype == "uint8" and not sums_fit(filters.weight, pieces, 0, 255))
    middle = middle if filters.on_bytes else filters.source.zero
    records = epilogue.records(filters.bias_for(filters.source.zero - middle))
    width = filters.result.width
    streams: dict[int, Storage] = {}  # by the length of a run
    overlaps = filters.reach.size[1] > filters.reach.stride[1]
    strips = {1, min(2, width), *(-(-width // count) for count in STRIPS_IN_A_ROW)} if overlaps else {1}
    for band in (Band(filters, strip) for strip in sorted(strips)):
        if 4 * band.words * band.rows * band.row_size > MOST_BAND_BYTES:
            return
        tiles = {tile.unrolled: tile for unroll in UNROLLS if (tile := _tile(job, band, epilogue, pieces, unroll))}
        granules = {band.count(rows): rows for rows in (min(LANES, filters.result.rows), 1)}
        for tile, granule in itertools.product(tiles.values(), granules.values()):
            if tile.run not in streams:
                streams[tile.run] = job.constant("weights", tile.stream(filters.weight, records))
            yield _step(job, band, granule, tile, _packing(band, middle), streams[tile.run], epilogue)


def _pieces(filters: Filters) -> int | None:
    """The fewest equal pieces of a window whose sums fit. They are whole runs, or parts of the only one."""
    if filters.largest_sum >= LARGEST_SUM or not filters.on_bytes:
        return None if filters.on_bytes or filters.is_wide else 1
    most = MOST_PIECES if filters.pool.area == 1 else 1
    whole = filters.runs if filters.runs > 1 else filters.length
    counts = (count for count in range(1, most + 1) if whole % count == 0)
    return next((count for count in counts if sums_fit(filters.weight, count, -128, 127)), None)


def _tile(job: Job, band: Band, epilogue: Epilogue, pieces: int, unroll: int) -> TriplesTile | None:
    filters, window, pool = band.filters, band.filters.window, band.filters.pool
    pitch = window.dilation[0] * band.row_size if filters.rows_are_runs else window.dilation[1] * filters.depth
    runs, run = filters.runs, filters.length // filters.runs
    runs, run, pitch = (1, runs * run // pieces, 0) if runs == 1 or pitch == run else (runs // pieces, run, pitch)
    steps = window.stride[0] * band.row_size * (pool.size[0] > 1), window.stride[1] * filters.depth * (pool.area > 1)
    places, steps = (pool.size, steps) if pieces == 1 else ((1, pieces), (0, runs * pitch or run))
    shape = runs, run, pitch, unroll, places, steps, pieces > 1, filters.count, epilogue.in_tile
    in_assembly = job.target.assembly_guard and filters.on_bytes
    tile = TriplesTile(*shape) if in_assembly else CompiledTriplesTile(*shape, job.target.registers, band.words)
    return tile if tile.unrolled <= MOST_UNROLLED else None


def _packing(band: Band, middle: int) -> PackTriples:
    source, padded = band.filters.source, any(band.filters.window.padding)
    unroll = next(each for each in (4, 3, 2, 1) if (source.channels if padded else band.row_size) % each == 0)
    row_size = source.row_size if padded else None
    return PackTriples(source.dtype, band.row_size, unroll, row_size, source.zero, middle, band.words)


def _step(
    job: Job, band: Band, granule: int, tile: TriplesTile, packing: PackTriples, weights: Storage, epilogue: Epilogue
) -> Step:
    filters, target, bands, padded = band.filters, job.target, band.count(granule), packing.row_size is not None
    passes, tiles = bands * band.strip, -(-filters.count // TILE)
    sums = passes * tiles * LANES * tile.stored
    work = passes * (tiles * tile.work(target) + CALL) + epilogue.tile_work(target, sums, filters.result.size)
    triple = PACKING + Work(alu=2 * bool(packing.middle)) + Work(alu=5, branch=1) * (1 / packing.unroll)
    triple += min(LANES * (1 - filters.share_on_map), 1) * BORDER
    per_row = BAND_ROW + Work(call=0.7, alu=4) * (padded or packing.count > packing.unroll) + BORDERED_ROW * padded
    work += bands * (LANES * LANE + band.rows * (band.row_size * triple + per_row))

    pack = Routine("pack_triples", packing, 30 + 26 * packing.unroll + 230 * padded, symbol=f"pack_{packing.count}")
    symbol = f"multiply_{TILE}x{LANES}_k{filters.length}"
    multiply = Routine("multiply_triples", tile, tile.code_bytes, ("assembly",), symbol)
    if isinstance(tile, CompiledTriplesTile):
        multiply = Routine("compiled_triples", tile, tile.code_bytes, ("settle", Routine("byte_of")), symbol)
    assert weights.values is not None
    return Step(
        job,
        "triples",
        f"triples {TILE}x{LANES}, strips of {band.strip}",
        Triples(filters, band, pack, multiply, weights, epilogue.table),
        filters.cost(work, tile.code_bytes, weights.values, passes),
        code_bytes=110 + 80 * (filters.result.rows > 1) + 130 * padded,
        stack=116
        + 24 * (filters.result.rows > 1)
        + 48 * padded
        + (52 * (tile.places > 1) if target.isa == "thumb2" else 64),
        scratch=(Storage("band", "int32", band.words * band.rows * band.row_size),),
        reach=filters.reach,
        granule=granule,
        pixels=LANES * band.strip,
    )


KERNEL = Kernel("triples", (Linear,), offer, needs=("words",))
