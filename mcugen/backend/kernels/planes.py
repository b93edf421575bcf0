"""Convolutions of few channels, and any max pool: one filter at a time, over only the maps that it has weights for.

The inputs of a strip of results are first laid out map by map, as words that each serve more than one
product. With SMLAD a word is two taps' inputs. Otherwise two words hold the inputs of three strips, 11 bits
apart, and two multiplies give three sums, as long as each sum fits 21 bits.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mcugen.backend.epilogue import INT32_LIMIT, Epilogue
from mcugen.backend.kernels.filters import Filters, packed
from mcugen.backend.kernels.registers import Operand, Product, Run, load_work, schedule
from mcugen.backend.step import Helper, Job, Kernel, Parameters, Routine, Step
from mcugen.backend.storage import Storage, narrowest
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Linear
from mcugen.targets.cost import Work
from mcugen.targets.target import Target

LANES, LANE_SUM_BITS = 3, 21
PARTNER = 2  # columns from the tap in a word's low half to that in its high half
MOST_TAPS, MOST_SUMS, MOST_MAPS, MOST_ROWS, MOST_COLUMNS = 25, 4, 63, 16, 32
MOST_BAND_BYTES = 16384
MOST_THUMB1_WORDS = 189  # in a tile: farther loads move their pointer so often that the loop outgrows a 2 KB branch
STRIPS_IN_A_ROW = (1, 2, 3, 6, 9, 12)
# The registers that the assembly leaves for operands. In C, the compiler has the choice of about 20.
OPERANDS = {"thumb1": ("r2", "r3", "r4", "r5", "r6"), "thumb2": ("r2", "r3", "r8", "r9", "r10", "r11", "r12", "lr")}
ANY_OPERANDS = tuple(f"r{number}" for number in range(20))

LAY_OUT = Work(load=1, load_run=1, store=1, alu=2, spill=0.75)  # of one input
FILTER_ENDS = Work(alu=6, load=2, store=2, branch=2, spill=5)
UNPACK = Work(alu=3, load=1, load_run=1, spill=1.75)  # one sum from its lane


@dataclass(frozen=True, eq=False)
class ResultBlock:
    """A block of results for one filter. Each result has a sum for each position in its pool window."""

    filters: Filters
    target: Target
    rows: int
    columns: int

    @property
    def paired(self) -> bool:
        return self.target.has("dsp")

    @property
    def height(self) -> int:
        """The input rows that it reads."""
        return (self.rows - 1) * self.filters.reach.stride[0] + self.filters.reach.size[0]

    def width(self, tiles: int) -> int:
        """The input columns that a strip of tiles reads."""
        return (tiles * self.columns - 1) * self.filters.reach.stride[1] + self.filters.reach.size[1]

    @cached_property
    def corners(self) -> list[tuple[int, int]]:
        """For each sum, the row and column of its first input."""
        stride, apart = self.filters.window.stride, self.filters.reach.stride
        positions = np.ndindex(self.rows, self.columns, *self.filters.pool.size)
        return [(y * apart[0] + py * stride[0], x * apart[1] + px * stride[1]) for y, x, py, px in positions]

    @cached_property
    def words(self) -> list[tuple[int, ...]]:
        """The columns of the taps in each weight word of a row."""
        columns = self.filters.window.size[1]
        if not self.paired:
            return [(column,) for column in range(columns)]
        firsts = (column for column in range(columns) if column % (2 * PARTNER) < PARTNER)
        return [tuple(range(column, columns, PARTNER))[:2] for column in firsts]

    @cached_property
    def runs(self) -> tuple[Run, ...]:
        """The products of one map, in the best of a few orders, a band of weight columns at a time."""
        entries = []
        for index, ky, word in np.ndindex(len(self.corners), self.filters.window.size[0], len(self.words)):
            row, column = self.corners[index][0] + ky, self.corners[index][1] + self.words[word][0]
            form = "both" if len(self.words[word]) == 2 else "low" if self.paired else ""
            if form == "low" and column >= PARTNER:  # more likely in a word that is loaded anyway
                form, column = "high", column - PARTNER
            x, w = Operand("x", column * self.height + row), Operand("w", ky * len(self.words) + word)
            entries.append((word, row, ky, column, Product(index, x, w, form)))
        orders = (
            sorted(entries, key=lambda entry: (entry[0] // band, *(entry[at] for at in order)))
            for band in range(1, min(len(self.words), 5) + 1)
            for order in ((1, 2, 3), (1, 3, 2), (2, 0, 1))
        )
        registers = OPERANDS.get(self.target.isa, ANY_OPERANDS)
        schedules = (schedule([entry[-1] for entry in order], registers) for order in orders)
        return min(schedules, key=lambda runs: self.target.cycles(load_work(runs)))

    @cached_property
    def work(self) -> Work:
        """For one map. Thumb-1 extends each weight's sign apart from its load."""
        loads = load_work(self.runs)
        extensions = 0.3 * loads.load * (self.target.isa == "thumb1")
        return loads + Work(mac=sum(len(run.products) for run in self.runs), alu=10 + extensions)

    @cached_property
    def stream(self) -> Array:
        """For each map that a filter reads: a link (twice the map, plus 1 in a filter's last), then the weights."""
        by_map = self.filters.weight.transpose(0, 3, 1, 2)
        used: Array = np.count_nonzero(by_map, axis=(2, 3)) > 0
        used[:, 0] |= ~used.any(axis=1)
        owners, maps = np.nonzero(used)
        weights, links = by_map[used], 2 * maps + (np.diff(owners, append=self.filters.count) > 0)
        if self.paired:
            words = [packed(weights[..., taps].astype(np.uint16), 16, np.uint32) for taps in self.words]
            weights = np.ascontiguousarray(np.stack(words, axis=2)).view(np.int32)
        return np.column_stack([links, weights.reshape(len(links), -1)]).astype(weights.dtype)


@dataclass(frozen=True)
class PlanesTile(Parameters):
    runs: tuple[Run, ...]
    taps: tuple[int, int]
    starts: tuple[int, ...]
    height: int
    record: int
    one_map: bool
    epilogue: Epilogue | None
    looks_up: bool


@dataclass(frozen=True)
class Planes(Parameters):
    filters: Filters
    tile: ResultBlock
    lanes: int  # strips that are laid out together
    strip: int  # tiles side by side in one
    strips: tuple[int, int]  # down and across the result
    map_words: int
    middle: int  # taken off each input, so that it is signed
    bias: Storage | None  # None: among the weights
    epilogue: Epilogue
    weights: Storage
    multiply: Routine


def offer(job: Job) -> Iterator[Step]:
    filters, paired = Filters.of(job.stage), job.target.has("dsp")
    window, result, area = filters.window, filters.result, filters.pool.area
    if not (filters.rescale and filters.on_bytes and filters.groups == 1 and filters.largest_sum < INT32_LIMIT // 4):
        return
    small = 1 < window.area <= MOST_TAPS and filters.depth <= MOST_MAPS and window.span == window.size
    small &= area <= MOST_SUMS and (result.rows == 1 or filters.pixels * result.width < 1 << 16)  # see `locate`
    exact = filters.epilogue(job).fits_tile and area > 1 if paired else filters.sums_fit(LANE_SUM_BITS, -128, 127)
    if not (small and exact):
        return
    results = 1 if paired else MOST_SUMS // area
    rows = 2 if results == MOST_SUMS and window.size[0] > 1 and result.rows > 1 else 1
    tile = ResultBlock(filters, job.target, rows, min(results // rows, result.width))
    if tile.height > MOST_ROWS or tile.width(1) > MOST_COLUMNS:
        return
    if job.target.isa == "thumb1" and tile.height * tile.width(1) > MOST_THUMB1_WORDS:
        return
    across = result.width // tile.columns
    for strip in {min(-(-result.width // (parts * tile.columns)), across) for parts in (*STRIPS_IN_A_ROW, across)}:
        step = _step(job, tile, strip)
        if step.scratch_bytes <= MOST_BAND_BYTES:
            yield step


def _step(job: Job, tile: ResultBlock, strip: int) -> Step:
    filters, epilogue, stream, paired = tile.filters, tile.filters.epilogue(job), tile.stream, tile.paired
    lanes, words = (1, 1) if paired else (LANES, LANES - 1)
    map_words = (tile.width(strip) + PARTNER * tile.paired) * tile.height
    strips = -(-filters.result.rows // tile.rows), -(-filters.result.width // (strip * tile.columns))
    per_sum, per_result = (Work(alu=1), Work(alu=8)) if paired else (UNPACK, epilogue.work)
    results = len(tile.corners) * per_sum + tile.rows * tile.columns * per_result
    per_tile = words * (len(stream) * tile.work + Work(alu=40) + filters.count * FILTER_ENDS)
    per_band = filters.depth * map_words * (LAY_OUT + Work(alu=4 * any(filters.window.padding))) + Work(alu=40)
    per_band += (filters.depth > 1) * filters.depth * tile.width(strip) * Work(alu=4, branch=1)
    bands = -(-strips[0] * strips[1] // lanes)
    work = bands * (lanes * per_band + strip * (per_tile + filters.count * lanes * results))
    middle = 0 if paired or filters.source.dtype == "int8" else 128
    bias, record = filters.bias_for(filters.source.zero - middle), stream.shape[1]
    scratch = [Storage("band", "int16" if paired else "int32", 2 * filters.depth * map_words)]
    if paired:
        ends = (np.flatnonzero(stream[:, 0] & 1) + 1) * record
        stream = np.insert(stream.ravel(), np.repeat(ends, 3), epilogue.records(bias).ravel())
    else:
        scratch.append(Storage("sums", "int32", filters.count * (LANES - 1) * len(tile.corners)))
    products = PlanesTile(
        runs=tile.runs,
        taps=filters.window.size,
        starts=tuple(column * tile.height + row for row, column in tile.corners),
        height=tile.height,
        record=record,
        one_map=filters.depth == 1,
        epilogue=epilogue.in_tile if paired else None,
        looks_up=bool(paired and epilogue.table),
    )
    loop_bytes = 80 + 4 * round(tile.work.mac + tile.work.load)
    symbol = "multiply_planes_{}x{}_k{}x{}".format(tile.rows, tile.columns, *filters.window.size)
    helper: Helper = "assembly" if job.target.assembly_guard else "settle"
    multiply = Routine("multiply_planes", products, loop_bytes, (helper,), symbol)
    biases, weights = None if paired else job.constant("bias", narrowest(bias)), job.constant("weights", stream)
    epilogue = replace(epilogue, rescaler=None) if paired else epilogue
    parameters = Planes(filters, tile, lanes, strip, strips, map_words, middle, biases, epilogue, weights, multiply)
    cost = filters.cost(work, loop_bytes, stream, bands * strip * words)
    code_bytes, stack = (420, 140) if paired else (900, 290)
    return Step(job, "planes", f"planes {strip}x{lanes}", parameters, cost, code_bytes, stack, scratch=tuple(scratch))


KERNEL = Kernel("planes", (Linear,), offer, needs=("words",))
