"""Filters that each read one channel: a few neighbouring pixels of one channel at a time, sharing their loads.

Tiles at the left and right borders are routines of their own, without the taps that fall outside.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from mcugen.backend.finish import finish
from mcugen.backend.kernels.channel_numbers import Ending, can_end, ending_cycles, ending_of
from mcugen.backend.kernels.filters import Filters
from mcugen.backend.kernels.registers import Operand, Product, load_cycles, schedule
from mcugen.backend.step import Job, Routine, Step

REGISTERS = ("r4", "r5", "r6", "r7", "r8", "r9", "r10", "r11", "r12", "lr", "r3")  # sums first, then operands
WIDTHS = {"thumb1": (1, 2, 3), "thumb2": (2, 3, 4, 5, 6), "riscv": (2, 4, 5, 8)}
MOST_TAPS = 64
LARGEST_OFFSET = 4095  # bytes, of a Thumb-2 load


class Stretch(NamedTuple):
    """Neighbouring tiles that run the same routine."""

    routine: Routine
    x: int  # the first result's column
    column: int  # the first input column that it reads
    width: int  # results in a tile
    tiles: int


def offer(job: Job) -> Iterator[Step]:
    filters = Filters.of(job.stage)
    window = filters.window
    if not (filters.depth == filters.pool.area == 1 and can_end(filters)):
        return
    for width in {min(width, filters.result.width) for width in WIDTHS[job.target.isa]}:
        farthest = (width * window.stride[1] + window.span[1]) * filters.count
        if window.area <= MOST_TAPS and farthest <= LARGEST_OFFSET and max(window.padding[2:]) < window.span[1]:
            yield _step(job, filters, width)


def _step(job: Job, filters: Filters, width: int) -> Step:
    step = Step(
        job,
        "depthwise",
        f"depthwise {width}",
        0,
        90,
        100 + 16 * filters.window.size[0] + 100 * (job.target.isa != "thumb2"),
        reach=filters.reach,
    )
    last = finish(step)
    ending, numbers = ending_of(step, filters, last, filters.bias)
    step.cycles += ending_cycles(job.target, filters, last, ending)
    stretches = []
    for _, alike in itertools.groupby(range(0, filters.result.width, width), key=lambda x: _cut(filters, x, width)):
        x, *others = alike
        column, results, products = _products(filters, x, width)
        routine, cycles = _tile(step, filters, ending, results, products)
        step.cycles += cycles * (1 + len(others)) * filters.result.rows
        step.code_bytes += 30
        stretches.append(Stretch(routine, x, column, results, 1 + len(others)))
    step.parameters = {"filters": filters, "finish": last, "stretches": stretches}
    step.parameters |= {
        "weights": step.constant("weights", filters.weight),
        "numbers": step.constant("numbers", numbers),
    }
    return step


def _missing_rows(filters: Filters) -> tuple[bool, ...]:
    """For each row of taps, whether it ever falls outside the map."""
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
    step: Step, filters: Filters, ending: Ending, results: int, products: tuple[Product, ...]
) -> tuple[Routine, float]:
    target, (rows, _) = step.job.target, filters.window.size
    runs = schedule(products, REGISTERS[results:])
    loads = sum(len(run.loads) for run in runs)
    per_row = (
        len(products) * (4.5 if target.isa == "thumb1" else target.timings.mac)
        + 4
        + (3 * loads if target.isa == "thumb1" else load_cycles(runs))
    )
    per_row += loads * (filters.source.zero != 0)
    routine = step.routine(
        "depthwise_tile",
        70 + rows * (4 * (len(products) + loads) + 10) + results * (26 if target.isa == "thumb2" else 130),
        window=filters.window.size,
        missing=_missing_rows(filters),
        channels=filters.groups,
        multiplier=filters.group_size,
        dtype=filters.source.dtype,
        zero=filters.source.zero,
        sums=REGISTERS[:results],
        runs=runs,
        ending=ending,
    )
    return routine, 50 + filters.count * (rows * per_row + 20 + 8 * (filters.group_size > 1))
