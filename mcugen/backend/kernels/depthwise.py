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
WIDTHS = {"thumb1": (1, 2, 3), "thumb2": (2, 3, 4, 5, 6)}  # results in a tile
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
    for width in {min(width, filters.result.width) for width in WIDTHS.get(job.target.isa, OTHER_WIDTHS)}:
        if (width * window.stride[1] + window.span[1]) * filters.count <= LARGEST_OFFSET:
            yield _step(job, filters, epilogue, width)


def _step(job: Job, filters: Filters, epilogue: Epilogue, width: int) -> Step:
    result, stretches = filters.result, []
    work = epilogue.tile_work(job.target, result.size, result.size)
    for _, alike in itertools.groupby(range(0, result.width, width), key=lambda x: _cut(filters, x, width)):
        x, *others = alike
        column, results, products = _products(filters, x, width)
        routine, per_call = _tile(job, filters, epilogue, results, products, _border(filters, x, width))
        stretches.append(Stretch(routine, x, column, results, 1 + len(others)))
        work += per_call * stretches[-1].tiles * result.rows
    weights, records = job.constant("weights", filters.weight), job.constant("records", epilogue.records(filters.bias))
    calls, read = sum(stretch.tiles for stretch in stretches) * result.rows, weights.bytes + records.bytes
    return Step(
        job,
        "depthwise",
        f"depthwise {width}",
        Depthwise(filters, tuple(stretches), epilogue.table, weights, records),
        Cost(work, max(stretch.routine.code_bytes for stretch in stretches), calls * read, read),
        code_bytes=90 + 30 * len(stretches),
        stack=100 + 16 * filters.window.size[0] + 100 * (job.target.isa != "thumb2"),
        reach=filters.reach,
    )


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


def _products(filters: Filters, x: int, width: int) -> tuple[int, int, tuple[Product, ...]]:
    """For one row of taps: the tile's first input column, its results, and its products from left to right."""
    window, results = filters.window, min(width, filters.result.width - x)
    left = x * window.stride[1] - window.padding[2]
    places = itertools.product(range(results), range(window.size[1]))
    taps = [(left + result * window.stride[1] + tap * window.dilation[1], result, tap) for result, tap in places]
    taps = [each for each in taps if 0 <= each[0] < filters.source.width]
    first = min(taps)[0] if taps else 0
    at_once = len(REGISTERS) - results - 1  # weights in registers
    parts = -(-window.size[1] // at_once)
    taps.sort(key=lambda each: (each[2] * parts // window.size[1], each))
    products = (
        Product(result, Operand("x", (column - first) * filters.groups), Operand("w", tap))
        for column, result, tap in taps
    )
    return first, results, tuple(products)


def _tile(
    job: Job, filters: Filters, epilogue: Epilogue, results: int, products: tuple[Product, ...], border: str
) -> tuple[Routine, Work]:
    """The routine, and the work of one call."""
    source, (rows, columns), in_assembly = filters.source, filters.window.size, job.target.isa == "thumb2"
    runs = schedule(products, REGISTERS[results:])
    loads = load_work(runs)
    per_row = len(products) * Work(mac=1, spill=0.425) + loads + Work(spill=loads.load / 4, alu=4)
    per_row += Work(alu=loads.load * (source.zero != 0))
    per_filter = rows * per_row + Work(alu=17 + 8 * (filters.group_size > 1), branch=1)
    tile = DepthwiseTile(
        (rows, columns),
        _missing_rows(filters),
        filters.groups,
        filters.group_size,
        source.dtype,
        source.zero,
        REGISTERS[:results],
        runs,
        epilogue.in_tile,
    )
    code_bytes = 70 + rows * (4 * (len(products) + int(loads.load)) + 10) + results * (26 if in_assembly else 130)
    symbol = f"depthwise_{rows}x{columns}_{results}x{filters.count}{border}"
    routine = Routine("depthwise_tile", tile, code_bytes, ("assembly" if in_assembly else "settle",), symbol)
    return routine, Work(call=1, alu=24) + filters.count * per_filter


KERNEL = Kernel("depthwise", (Linear,), offer, needs=("words",))
