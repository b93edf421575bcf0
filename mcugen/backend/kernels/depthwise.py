"""Filters that each read one channel: a few neighbouring pixels of one channel at a time, sharing their loads.

Tiles at the left and right borders are routines of their own, without the taps that fall outside.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from mcugen.backend.epilogue import Epilogue
from mcugen.backend.kernels.filters import Filters
from mcugen.backend.kernels.registers import Operand, Product, Run, load_work, schedule
from mcugen.backend.step import Job, Kernel, Parameters, Routine, Step
from mcugen.backend.storage import Storage
from mcugen.ir.ops import Linear
from mcugen.targets.cost import Cost, Work

REGISTERS = ("r4", "r5", "r6", "r7", "r8", "r9", "r10", "r11", "r12", "lr", "r3")  # sums first, then operands
THUMB1_SUMS, THUMB1_OPERANDS = ("r8", "r9", "r10", "r11", "r12", "lr"), ("r3", "r4", "r5", "r6")
WIDTHS = {"thumb1": (1, 2, 3, 4, 5, 6), "thumb2": (2, 3, 4, 5, 6)}  # results in a tile
MOST_THUMB1_C_WIDTH = 3
# What Thumb-1's assembly allows: of a sum, of the weights in a row, and the bytes that a branch goes back.
THUMB1_SUM_LIMIT, THUMB1_COLUMNS, THUMB1_LOOP_BYTES = 1 << 29, 32, 2000
OTHER_WIDTHS = (2, 4, 5, 8)  # where the compiler has registers to spare
MOST_TAPS = 64
LARGEST_OFFSET = 4095  # bytes, of a Thumb-2 load


@dataclass(frozen=True)
class DepthwiseTile(Parameters):
    window: tuple[int, int]
    missing: tuple[bool, ...]  # for each row of taps, whether it ever falls outside the map
    channels: int  # of the input
    multiplier: int  # filters for each
    dtype: str
    zero: int
    sums: tuple[str, ...]  # a register for each result
    runs: tuple[Run, ...]  # for one row of taps
    in_assembly: bool
    epilogue: Epilogue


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
    records: Storage


def offer(job: Job) -> Iterator[Step]:
    filters = Filters.of(job.stage)
    window = filters.window
    if not (filters.depth == filters.pool.area == 1 and filters.on_bytes and window.area <= MOST_TAPS):
        return
    if not (epilogue := filters.epilogue(job)).fits_tile or max(window.padding[2:]) >= window.span[1]:
        return
    isa = job.target.isa
    for width in sorted({min(width, filters.result.width) for width in WIDTHS.get(isa, OTHER_WIDTHS)}):
        if (width * window.stride[1] + window.span[1]) * filters.count > LARGEST_OFFSET:
            continue
        if isa != "thumb1":
            yield _step(job, filters, epilogue, width, isa == "thumb2")
            continue
        suits = filters.group_size == 1 and filters.largest_sum < THUMB1_SUM_LIMIT and window.size[1] <= THUMB1_COLUMNS
        if suits and (step := _step(job, filters, epilogue, width, True)).cost.loop_bytes <= THUMB1_LOOP_BYTES:
            yield step
        elif width <= MOST_THUMB1_C_WIDTH:
            yield _step(job, filters, epilogue, width, False)


def _step(job: Job, filters: Filters, epilogue: Epilogue, width: int, in_assembly: bool) -> Step:
    result, stretches = filters.result, []
    work = epilogue.tile_work(job.target, result.size, result.size)
    work += result.size * (Work(load=-2) if in_assembly else Work(spill=4))  # assembly loads a record once
    for _, alike in itertools.groupby(range(0, result.width, width), key=lambda x: _cut(filters, x, width)):
        x, *others = alike
        column, results, products = _products(filters, x, width, len(_registers(job, width, in_assembly)[1]))
        routine, per_call = _tile(job, filters, epilogue, results, products, _border(filters, x, width), in_assembly)
        stretches.append(Stretch(routine, x, column, results, 1 + len(others)))
        work += per_call * stretches[-1].tiles * result.rows
    weights, records = job.constant("weights", filters.weight), job.constant("records", epilogue.records(filters.bias))
    calls, read = sum(stretch.tiles for stretch in stretches) * result.rows, weights.bytes + records.bytes
    return Step(
        job,
        "depthwise",
        f"depthwise {width}",
        Depthwise(filters, tuple(stretches), epilogue.table, weights, records),
        Cost(work, max(stretch.routine.code_bytes for stretch in stretches), calls * read, read, 1.75),
        code_bytes=90 + 30 * len(stretches),
        stack=100 + 16 * filters.window.size[0] + 100 * (not in_assembly),
        reach=filters.reach,
    )


def _registers(job: Job, results: int, in_assembly: bool) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """For sums, and for operands."""
    if in_assembly and job.target.isa == "thumb1":
        return THUMB1_SUMS[:results], THUMB1_OPERANDS
    return REGISTERS[:results], REGISTERS[results:]


def _missing_rows(filters: Filters) -> tuple[bool, ...]:
    window = filters.window
    tops = (row * window.dilation[0] - window.padding[0] for row in range(window.size[0]))
    return tuple(top < 0 or top + (filters.result.rows - 1) * window.stride[0] >= filters.source.rows for top in tops)


def _cut(filters: Filters, x: int, width: int) -> tuple[int, int, int]:
    """What sets a tile apart: its results, and its columns before and after the map."""
    window, results = filters.window, min(width, filters.result.width - x)
    left = x * window.stride[1] - window.padding[2]
    return (
        results,
        max(-left, 0),
        max(left + (results - 1) * window.stride[1] + window.span[1] - filters.source.width, 0),
    )


def _border(filters: Filters, x: int, width: int) -> str:
    """The end of the routine's name."""
    _, before, after = _cut(filters, x, width)
    return "_left" * bool(before) + "_right" * bool(after)


def _products(filters: Filters, x: int, width: int, operands: int) -> tuple[int, int, tuple[Product, ...]]:
    """For one row of taps: the tile's first input column, its results, and its products from left to right."""
    window, results = filters.window, min(width, filters.result.width - x)
    left = x * window.stride[1] - window.padding[2]
    places = itertools.product(range(results), range(window.size[1]))
    taps = [(left + result * window.stride[1] + tap * window.dilation[1], result, tap) for result, tap in places]
    taps = [each for each in taps if 0 <= each[0] < filters.source.width]
    first = min(taps)[0] if taps else 0
    at_once = operands - 1  # weights in registers
    parts = -(-window.size[1] // at_once)
    taps.sort(key=lambda each: (each[2] * parts // window.size[1], each))
    products = (
        Product(result, Operand("x", (column - first) * filters.groups), Operand("w", tap))
        for column, result, tap in taps
    )
    return first, results, tuple(products)


def _thumb1_moves(offsets: list[int]) -> int:
    """The instructions that keep a pointer within 31 bytes before each of these in turn."""
    moves = at = 0
    for offset in offsets:
        if not 0 <= offset - at < 32:
            moves, at = moves + -(-abs(offset - at) // 255), offset
    return moves


def _tile(
    job: Job,
    filters: Filters,
    epilogue: Epilogue,
    results: int,
    products: tuple[Product, ...],
    border: str,
    in_assembly: bool,
) -> tuple[Routine, Work]:
    """The routine, and the work of one call."""
    source, (rows, columns) = filters.source, filters.window.size
    sums, operands = _registers(job, results, in_assembly)
    runs = schedule(products, operands)
    loads, inputs = load_work(runs), [operand.at for run in runs for operand, _ in run.loads if operand.array == "x"]
    per_row = loads + Work(alu=4 + len(inputs) * (source.zero != 0))
    if in_assembly and job.target.isa == "thumb1":
        copies = sum(not spent for run in runs for *_, spent in run.products)
        extensions = loads.load - len(inputs) * (source.dtype != "int8")
        per_row += Work(alu=2 * len(products) + copies + extensions + _thumb1_moves(inputs) + 1)
        ends = Work(
            alu=10 + 2 * results + _thumb1_moves(list(range(0, results * filters.count, filters.count))), load=10
        )
        code = rows * (per_row.instructions + 2) + ends.instructions + 30
        code_bytes = 2 * int(code + results * (epilogue.tile_arithmetic(job.target).instructions + 2))
    else:
        per_row += len(products) * Work(mac=1, spill=0.425) + Work(spill=loads.load / 4)
        ends = Work(alu=17 + 8 * (filters.group_size > 1))
        result_bytes = 4 * int(epilogue.tile_arithmetic(job.target).instructions) + 10 if in_assembly else 130
        code_bytes = 70 + rows * (4 * (len(products) + int(loads.load)) + 10) + results * result_bytes
    per_filter = rows * per_row + ends + Work(branch=1)
    tile = DepthwiseTile(
        (rows, columns),
        _missing_rows(filters),
        filters.groups,
        filters.group_size,
        source.dtype,
        source.zero,
        sums,
        runs,
        in_assembly,
        epilogue.in_tile,
    )
    symbol = f"depthwise_{rows}x{columns}_{results}x{filters.count}{border}"
    routine = Routine("depthwise_tile", tile, code_bytes, ("assembly" if in_assembly else "settle",), symbol)
    return routine, Work(call=1, alu=24) + filters.count * per_filter


KERNEL = Kernel("depthwise", (Linear,), offer, needs=("words",))
