"""Filters that each read one channel: four channels in the lanes of a vector, for a few neighbouring pixels that share
their loads. A routine makes a row. It leaves out the taps that fall outside the map."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mcugen.backend.kernels.filters import Filters, overlapped
from mcugen.backend.kernels.helium import lanes
from mcugen.backend.kernels.helium.lanes import INSTRUCTION_BYTES, SUMS, Finish, LaneEpilogue, vectors_in
from mcugen.backend.step import Job, Kernel, Parameters, Routine, Step
from mcugen.backend.storage import Storage
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Linear, Window
from mcugen.targets.cost import Work

VECTORS = 8  # registers: the sums, then the operands, and the last for a product
WIDTHS = (1, 2, 3, 4)  # pixels in a tile
MOST_COLUMNS, MOST_ROWS = 32, 32  # of taps
FARTHEST = 127  # bytes that a load or store can move its pointer on
ROW, TILE, GROUP, CALL = Work(load=1, alu=2), Work(alu=6, branch=1), Work(alu=9, branch=1), Work(call=1, alu=36)

Operand = tuple[bool, int]  # whether it is a weight, and its offset in bytes


class Load(NamedTuple):
    register: int
    is_weight: bool
    advance: int  # bytes to the next of its kind


class Product(NamedTuple):
    loads: tuple[Load, ...]  # that go ahead of it
    pixel: int
    registers: tuple[int, int]


class Stretch(NamedTuple):
    """Neighbouring tiles that have the same taps on the map."""

    tiles: int
    pixels: int  # in each
    start: int  # the offset in a row of the first tile's first load
    first_weight: int  # bytes into a row of taps
    products: tuple[Product, ...]  # for a row of taps


@dataclass(frozen=True)
class DepthwiseRow(Parameters):
    window: Window
    columns: int  # of the input
    width: int  # of the result
    channels: int  # of the input
    multiplier: int  # filters for each, whose results are then stored lane by lane
    dtype: str
    zero: int  # to take off each input; where there is no padding, the bias does that
    stretches: tuple[Stretch, ...]
    epilogue: LaneEpilogue


@dataclass(frozen=True)
class Depthwise(Parameters):
    filters: Filters
    row: Routine
    weights: Storage
    table: Storage | None
    look_up: Routine | None


def offer(job: Job) -> Iterator[Step]:
    filters = Filters.of(job.stage)
    rows, columns = filters.window.size
    suits = filters.depth == filters.pool.area == 1 and filters.groups >= SUMS
    if not (suits and rows <= MOST_ROWS and columns <= MOST_COLUMNS and (finish := lanes.finish_of(job, filters))):
        return
    source = filters.source
    zero = source.zero if any(filters.window.padding) else 0
    weights, width = job.constant("weights", _stream(filters, finish, zero)), filters.result.width
    channels = filters.groups, filters.group_size
    for pixels in sorted({min(pixels, width) for pixels in WIDTHS}):
        stretches = tuple(_stretches(filters, pixels))
        row = DepthwiseRow(
            filters.window, source.width, width, *channels, source.dtype, zero, stretches, finish.epilogue
        )
        yield _step(job, filters, finish, row, weights)


def _stream(filters: Filters, finish: Finish, zero: int) -> Array:
    """For a filter of every four channels: the biases, multipliers and shifts, then a word for each tap."""

    def in_lanes(values: Array) -> Array:
        by_channel = overlapped(values.reshape(filters.groups, -1), SUMS)
        return by_channel.reshape(-1, SUMS, by_channel.shape[1]).swapaxes(1, 2).reshape(-1, values.shape[1], SUMS)

    records = in_lanes(np.column_stack([filters.bias_for(filters.source.zero - zero), finish.factors]))
    taps = lanes.in_words(in_lanes(filters.weight.reshape(filters.count, -1)))
    return np.hstack([part.reshape(len(records), -1) for part in (records, taps)]).astype(np.int32)


def _stretches(filters: Filters, pixels: int) -> Iterator[Stretch]:
    window, width, channels = filters.window, filters.result.width, filters.groups

    def on_map(x: int) -> tuple[int, int, int]:
        """A tile's pixels, and the part of its columns that is not padding."""
        count, left = min(pixels, width - x), x * window.stride[1] - window.padding[2]
        return count, max(-left, 0), min((count - 1) * window.stride[1] + window.span[1], filters.source.width - left)

    for (count, first, end), alike in itertools.groupby(range(0, width, pixels), key=on_map):
        x, *others = alike
        places = itertools.product(range(window.size[1]), range(count))
        taps = [(pixel * window.stride[1] + tap * window.dilation[1], tap, pixel) for tap, pixel in places]
        by_taps = [(pixel, (False, at * channels), (True, tap * SUMS)) for at, tap, pixel in taps if first <= at < end]
        orders = [by_taps, sorted(by_taps, key=lambda each: each[1:])]
        schedules = ((_schedule(order, count, window.size[1] * SUMS), order) for order in orders)
        products, order = min(schedules, key=lambda each: _loads(each[0]))
        start, first_weight = (order[0][1][1], order[0][2][1]) if order else (0, 0)
        left = (x * window.stride[1] - window.padding[2]) * channels
        yield Stretch(1 + len(others), count, left + start, first_weight, products)


def _schedule(order: list[tuple[int, Operand, Operand]], pixels: int, row_bytes: int) -> tuple[Product, ...]:
    """Loads each operand just before its use, over the one that is needed again latest."""
    held: dict[Operand, int] = {}
    loaded: list[tuple[int, Operand, int]] = []
    registers = []
    for at, (_, *operands) in enumerate(order):
        ahead = [operand for _, *pair in order[at:] for operand in pair]
        for operand in (each for each in operands if each not in held):
            if (register := pixels + len(held)) == VECTORS - 1:
                register = held.pop(max(held, key=[*ahead, *held].index))
            held[operand] = register
            loaded.append((at, operand, register))
        registers.append((held[operands[0]], held[operands[1]]))
    loads: list[list[Load]] = [[] for _ in order]
    for index, (at, (is_weight, offset), register) in enumerate(loaded):
        later = (other for _, (kind, other), _ in loaded[index + 1 :] if kind == is_weight)
        next_row = order[0][2][1] + row_bytes if is_weight else offset
        loads[at].append(Load(register, is_weight, next(later, next_row) - offset))
    return tuple(Product(tuple(loads[at]), pixel, registers[at]) for at, (pixel, *_) in enumerate(order))


def _loads(products: tuple[Product, ...]) -> int:
    return sum(len(product.loads) for product in products)


def _step(job: Job, filters: Filters, finish: Finish, row: DepthwiseRow, weights: Storage) -> Step:
    result, rows, per_group, code = filters.result, filters.window.size[0], GROUP, 32.0
    for stretch in row.stretches:
        inputs = [load for product in stretch.products for load in product.loads if not load.is_weight]
        far = sum(abs(load.advance) > FARTHEST for load in inputs)
        vector = _loads(stretch.products) + 2 * len(stretch.products) + len(inputs) * bool(row.zero)
        per_row = ROW + Work(vector=vector, alu=far)
        scatters = row.multiplier > 1
        store = Work(vector=1, alu=scatters or filters.count > FARTHEST, lane=SUMS * scatters)
        ends = TILE + row.epilogue.work(stretch.pixels) + stretch.pixels * store + scatters * Work(vector=2, alu=2)
        per_group += stretch.tiles * (rows * per_row + ends)
        code += (per_row + ends).instructions + 2
    work = CALL + rows * Work(alu=9, store=1, branch=1)
    work += vectors_in(row.channels, SUMS) * row.multiplier * per_group
    work += bool(finish.table) * lanes.look_up_work(result.row_size)
    symbol = f"depthwise_{rows}x{filters.window.size[1]}_{row.width}x{row.channels}"
    routine = Routine("helium_depthwise", row, INSTRUCTION_BYTES * int(code), ("assembly",), symbol)
    return Step(
        job,
        "helium_depthwise",
        f"helium depthwise {max(stretch.pixels for stretch in row.stretches)}",
        Depthwise(filters, routine, weights, finish.table, lanes.LOOK_UP if finish.table else None),
        filters.cost(result.rows * work, routine.code_bytes, np.asarray(weights.values), result.rows),
        code_bytes=120 + 16 * min(rows, 5),
        stack=160 + 4 * rows,
        reach=filters.reach,
    )


KERNEL = Kernel("helium depthwise", (Linear,), offer, needs=("mve",))
