"""Filters that each read one channel: four channels in the lanes of a vector, for a few neighbouring pixels that share
their loads, or for a few vectors of a row's only pixel. A routine makes a row, without the taps outside the map."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mcugen.backend.kernels.filters import Filters, overlapped
from mcugen.backend.kernels.helium import lanes
from mcugen.backend.kernels.helium.lanes import INSTRUCTION_BYTES, SUMS, LaneEpilogue, LaneRescale, vectors_in
from mcugen.backend.step import Job, Kernel, Parameters, Routine, Step
from mcugen.backend.storage import Storage
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Linear, Window
from mcugen.targets.cost import Work

VECTORS = 8  # registers: the sums, then the operands, and the last for a product
WIDTHS = (1, 2, 3, 4)  # pixels or vectors in a tile
MOST_COLUMNS, MOST_ROWS = 32, 32  # of taps
FARTHEST = 127  # bytes that a load or store can move its pointer on
ROW, TILE, GROUP, CALL = Work(load=1, alu=2), Work(alu=6, branch=1), Work(alu=9, branch=1), Work(call=1, alu=36)

Operand = tuple[bool, int]  # whether it is a weight, and its offset in bytes


class Load(NamedTuple):
    register: int
    is_weight: bool
    advance: int  # bytes to the next of its kind


class LaneProduct(NamedTuple):
    loads: tuple[Load, ...]  # that go ahead of it
    sum: int
    registers: tuple[int, int]


class TileStretch(NamedTuple):
    """Neighbouring tiles that have the same taps on the map."""

    tiles: int
    pixels: int  # in each
    start: int  # the offset in a row of the first tile's first load
    first_weight: int  # bytes into a row of taps
    products: tuple[LaneProduct, ...]  # for a row of taps


@dataclass(frozen=True)
class DepthwiseRow(Parameters):
    window: Window
    columns: int  # of the input
    width: int  # of the result
    channels: int  # of the input
    multiplier: int  # filters for each, whose results are then stored lane by lane
    vectors: int  # of channels in a tile
    dtype: str
    zero: int  # to take off each input; where there is no padding, the bias does that
    stretches: tuple[TileStretch, ...]
    epilogue: LaneEpilogue


@dataclass(frozen=True)
class LaneDepthwise(Parameters):
    filters: Filters
    row: Routine
    weights: Storage
    table: Storage | None
    look_up: Routine | None


def offer(job: Job) -> Iterator[Step]:
    filters = Filters.of(job.stage)
    rows, columns = filters.window.size
    suits = filters.depth == filters.pool.area == 1 and filters.groups >= SUMS
    if not (suits and rows <= MOST_ROWS and columns <= MOST_COLUMNS and (rescale := lanes.rescale_of(job, filters))):
        return
    source = filters.source
    zero = source.zero if any(filters.window.padding) else 0
    width, channels = filters.result.width, (filters.groups, filters.group_size)
    most_vectors = filters.groups // SUMS if width == filters.group_size == 1 else 1
    streams = functools.cache(lambda vectors: job.constant("weights", _stream(filters, rescale, zero, vectors)))
    for pixels, vectors in sorted({(min(size, width), min(size, most_vectors)) for size in WIDTHS}):
        stretches = tuple(_stretches(filters, pixels, vectors))
        row = DepthwiseRow(
            filters.window, source.width, width, *channels, vectors, source.dtype, zero, stretches, rescale.epilogue
        )
        yield _step(job, filters, rescale, row, streams(vectors))


def _stream(filters: Filters, rescale: LaneRescale, zero: int, vectors: int) -> Array:
    """For a filter of each channel in a tile: each vector's biases, multipliers and shifts, then the taps."""

    def in_tiles(values: Array) -> Array:
        """[tiles, columns of the values, vectors, lanes]."""
        by_channel = overlapped(values.reshape(filters.groups, -1), SUMS * vectors)
        by_tile = by_channel.reshape(-1, SUMS * vectors, by_channel.shape[1]).swapaxes(1, 2)
        return by_tile.reshape(-1, values.shape[1], vectors, SUMS)

    records = in_tiles(np.column_stack([filters.bias_for(filters.source.zero - zero), rescale.factors])).swapaxes(1, 2)
    taps = lanes.in_words(in_tiles(filters.weight.reshape(filters.count, -1)))
    return np.hstack([part.reshape(len(records), -1) for part in (records, taps)]).astype(np.int32)


def _stretches(filters: Filters, pixels: int, vectors: int) -> Iterator[TileStretch]:
    window, width, channels = filters.window, filters.result.width, filters.groups

    def on_map(x: int) -> tuple[int, int, int]:
        """A tile's pixels, and the part of its columns that is not padding."""
        count, left = min(pixels, width - x), x * window.stride[1] - window.padding[2]
        return count, max(-left, 0), min((count - 1) * window.stride[1] + window.span[1], filters.source.width - left)

    for (count, first, end), alike in itertools.groupby(range(0, width, pixels), key=on_map):
        x, *others = alike
        places = itertools.product(range(window.size[1]), range(count))
        taps = [(pixel * window.stride[1] + tap * window.dilation[1], tap, pixel) for tap, pixel in places]
        by_taps = [
            (pixel + vector, (False, at * channels + vector * SUMS), (True, (tap * vectors + vector) * SUMS))
            for at, tap, pixel in taps
            for vector in range(vectors)
            if first <= at < end
        ]
        orders = [by_taps, sorted(by_taps, key=lambda each: each[1:])]
        schedules = ((_schedule(order, count * vectors, window.size[1] * vectors * SUMS), order) for order in orders)
        products, order = min(schedules, key=lambda each: _loads(each[0]))
        start, first_weight = (order[0][1][1], order[0][2][1]) if order else (0, 0)
        left = (x * window.stride[1] - window.padding[2]) * channels
        yield TileStretch(1 + len(others), count, left + start, first_weight, products)


def _schedule(order: list[tuple[int, Operand, Operand]], sums: int, row_bytes: int) -> tuple[LaneProduct, ...]:
    """Loads each operand just before its use, over the one that is needed again latest."""
    held: dict[Operand, int] = {}
    loaded: list[tuple[int, Operand, int]] = []
    registers = []
    for at, (_, *operands) in enumerate(order):
        ahead = [operand for _, *pair in order[at:] for operand in pair]
        for operand in (each for each in operands if each not in held):
            if (register := sums + len(held)) == VECTORS - 1:
                register = held.pop(max(held, key=[*ahead, *held].index))
            held[operand] = register
            loaded.append((at, operand, register))
        registers.append((held[operands[0]], held[operands[1]]))
    loads: list[list[Load]] = [[] for _ in order]
    for index, (at, (is_weight, offset), register) in enumerate(loaded):
        later = (other for _, (kind, other), _ in loaded[index + 1 :] if kind == is_weight)
        next_row = order[0][2][1] + row_bytes if is_weight else offset
        loads[at].append(Load(register, is_weight, next(later, next_row) - offset))
    return tuple(LaneProduct(tuple(loads[at]), each[0], registers[at]) for at, each in enumerate(order))


def _loads(products: tuple[LaneProduct, ...]) -> int:
    return sum(len(product.loads) for product in products)


def _step(job: Job, filters: Filters, rescale: LaneRescale, row: DepthwiseRow, weights: Storage) -> Step:
    result, rows, per_group, code = filters.result, filters.window.size[0], GROUP, 32.0
    for stretch in row.stretches:
        inputs = [load for product in stretch.products for load in product.loads if not load.is_weight]
        far = sum(abs(load.advance) > FARTHEST for load in inputs)
        vector = _loads(stretch.products) + 2 * len(stretch.products) + len(inputs) * bool(row.zero)
        per_row = ROW + Work(vector=vector, alu=far)
        scatters = row.multiplier > 1
        store = Work(vector=1, alu=scatters or filters.count > FARTHEST, lane=SUMS * scatters)
        ends = row.vectors * (row.epilogue.work(stretch.pixels) + stretch.pixels * store)
        ends += TILE + scatters * Work(vector=2, alu=2)
        per_group += stretch.tiles * (rows * per_row + ends)
        code += (per_row + ends).instructions + 2
    work = CALL + rows * Work(alu=9, store=1, branch=1)
    work += vectors_in(row.channels, SUMS * row.vectors) * row.multiplier * per_group
    work += bool(rescale.table) * lanes.look_up_work(result.row_size)
    symbol = f"depthwise_{rows}x{filters.window.size[1]}_{row.width}x{row.channels}"
    routine = Routine("helium_depthwise", row, INSTRUCTION_BYTES * int(code), ("assembly",), symbol)
    return Step(
        job,
        "helium_depthwise",
        f"helium depthwise {SUMS * row.vectors}x{max(stretch.pixels for stretch in row.stretches)}",
        LaneDepthwise(filters, routine, weights, rescale.table, lanes.LOOK_UP if rescale.table else None),
        filters.cost(result.rows * work, routine.code_bytes, np.asarray(weights.values), result.rows),
        code_bytes=120 + 16 * min(rows, 5),
        stack=160 + 4 * rows,
        reach=filters.reach,
    )


KERNEL = Kernel("helium depthwise", (Linear,), offer, needs=("mve",))
