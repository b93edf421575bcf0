"""Convolutions and dense layers as dot products: VMLADAV adds 16 products of signed bytes to a scalar register.

A tile has the eight registers that it can add to: 4 filters by 2 pixels, or 8 by 1. Where patches are not runs of the
input, a strip is laid out column by column, so that neighbouring patches are overlapping runs of that.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mcugen.backend.kernels.filters import Filters, overlapped, padded
from mcugen.backend.kernels.helium import lanes
from mcugen.backend.kernels.helium.lanes import BYTES, INSTRUCTION_BYTES, SUMS, Finish, LaneEpilogue, Pieces, vectors_in
from mcugen.backend.step import Job, Kernel, Parameters, Routine, Step
from mcugen.backend.storage import UNSIGNED_OFFSET, Storage
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Linear
from mcugen.targets.cost import Work

UNROLLS = (2, 8)  # vectors in the inner loop
CHUNKS = (16, 4)  # pixels that a strip serves, beside a whole row
LOOP, TILE, CALL = Work(alu=1, branch=1), Work(load=5, store=1, alu=8, branch=1), Work(call=1, alu=16)


@dataclass(frozen=True)
class Dots(Parameters):
    """A routine that runs all of a group's filters over some patches."""

    filters: int  # in a tile
    count: int  # in the group
    length: int  # bytes of a patch
    unroll: int
    widths: tuple[int, ...]  # pixels at a time: pairs, then any last one alone
    pitch: int  # bytes from one patch to the next
    apart: int  # and from one pixel's results to the next
    dtype: str  # of the patches; uint8 has its top bit flipped
    pools: bool  # a result is stored only if it beats the one that is there
    shared: bool  # the filters have one multiplier and shift
    epilogue: LaneEpilogue

    @property
    def whole(self) -> int:
        """Vectors of a patch. A predicate cuts any last one short."""
        return self.length // BYTES

    @property
    def turns(self) -> int:
        """Of the inner loop, which follows the first vector."""
        return turns if (turns := (self.whole - 1) // self.unroll) > 1 else 0

    @property
    def weight_words(self) -> int:
        """Of a tile. Its records follow them."""
        return self.filters * vectors_in(self.length, 4)

    @property
    def record_words(self) -> int:
        """For four filters."""
        return SUMS if self.shared else 3 * SUMS

    @property
    def tile_words(self) -> int:
        return self.weight_words + vectors_in(self.filters, SUMS) * self.record_words

    def _vector(self, width: int) -> Work:
        return Work(vector=width * (1 + (self.dtype == "uint8")) + self.filters * (1 + width))

    def _ends(self, width: int) -> Work:
        per_vector = self.epilogue.work(width) + Work(vector=1 + width * (3 + 2 * self.pools))
        return vectors_in(self.filters, SUMS) * per_vector + Work(alu=3 + 2 * width + 5 * bool(self.filters % SUMS))

    def work(self, pixels: int) -> Work:
        """Of one call."""
        work = TILE
        for width, times in [(2, pixels // 2), (1, pixels % 2)]:
            products = vectors_in(self.length) * self._vector(width) + self.turns * LOOP
            work += times * (products + self._ends(width) + LOOP)
        return CALL + -(-self.count // self.filters) * work

    @property
    def routine(self) -> Routine:
        written = vectors_in(self.length) - max(self.turns - 1, 0) * self.unroll
        code = sum((written * self._vector(width) + self._ends(width)).instructions + 4 for width in self.widths)
        symbol = f"dots_{self.filters}x{self.widths[0]}_k{self.length}"
        return Routine("helium_dots", self, 60 + INSTRUCTION_BYTES * int(code), ("assembly",), symbol)


@dataclass(frozen=True)
class Strip(Parameters):
    """The input of some pixels: for each column, the channels of each of its rows."""

    overlaps: bool  # patches share columns; otherwise a column is a whole patch
    chunk: int  # pixels
    hop: int  # columns from one placement to the next
    reach: int  # columns of a patch
    column_bytes: int
    zero: int
    copy: Routine


@dataclass(frozen=True)
class Convolution(Parameters):
    filters: Filters
    dots: Routine
    weights: Storage
    table: Storage | None
    fill: Routine | None
    look_up: Routine | None
    layout: Strip | None


def offer(job: Job) -> Iterator[Step]:
    filters = Filters.of(job.stage)
    if not (finish := lanes.finish_of(job, filters)):
        return
    window, width = filters.window, filters.result.width
    in_place = filters.runs == 1 and not any(window.padding)
    if in_place or (filters.reads_whole_input and not filters.source.wraps):
        for step in _steps(job, filters, finish, None):
            yield step if in_place and not _is_flattened(filters) else replace(step, reach=None)
    if not in_place or (filters.source.dtype == "uint8" and width > 1):
        for chunk in {min(chunk, width) for chunk in (width, *CHUNKS)}:
            yield from _steps(job, filters, finish, _strip(filters, chunk))


def _is_flattened(filters: Filters) -> bool:
    return filters.reads_whole_input and filters.source.rows > 1


def _strip(filters: Filters, chunk: int) -> Strip:
    source, window = filters.source, filters.window
    overlaps = window.stride[1] < window.size[1] == window.span[1]
    hop, reach = (window.stride[1], window.size[1]) if overlaps else (1, 1)
    column_bytes, pitch = filters.length // reach, source.channels * window.stride[1] // hop
    copy = Pieces("copy", source.dtype, filters.depth, pitch, column_bytes).routine
    return Strip(overlaps, chunk, hop, reach, column_bytes, _signed_zero(filters), copy)


def _signed_zero(filters: Filters) -> int:
    return filters.source.zero - UNSIGNED_OFFSET * (filters.source.dtype == "uint8")


def _steps(job: Job, filters: Filters, finish: Finish, strip: Strip | None) -> Iterator[Step]:
    width = filters.result.width
    pitch = strip.hop * strip.column_bytes if strip else filters.window.stride[1] * filters.source.channels
    tile = Dots(
        filters=0,
        count=filters.group_size,
        length=filters.length,
        unroll=UNROLLS[-1],
        widths=(2,) * (width > 1) + (1,) * (width % 2),
        pitch=pitch * filters.pool.stride[1] * (width > 1),
        apart=filters.count * (width > 1),
        dtype="int8" if strip else filters.source.dtype,
        pools=filters.pool.area > 1,
        shared=not np.ptp(finish.factors, axis=0).any(),
        epilogue=finish.epilogue,
    )
    sizes = range(min(SUMS if width > 1 else 2 * SUMS, filters.group_size), 0, -1)
    tile = min((replace(tile, filters=size) for size in sizes), key=lambda each: job.target.cycles(each.work(width)))
    weights = job.constant("weights", _stream(filters, finish, tile, by_columns=bool(strip)))
    for each in {_with_unroll(tile, unroll) for unroll in UNROLLS}:
        yield _step(job, filters, finish, each, weights, strip)


def _with_unroll(tile: Dots, unroll: int) -> Dots:
    """Tiles without a loop are alike."""
    return looped if (looped := replace(tile, unroll=unroll)).turns else tile


def _stream(filters: Filters, finish: Finish, tile: Dots, by_columns: bool) -> Array:
    """For each group: any shared multiplier and shift, and its tiles. A tile has each vector of each filter's weights,
    and then for every four filters their biases, multipliers and shifts."""

    def tiles(values: Array) -> Array:
        return overlapped(values, tile.filters, filters.groups).reshape(-1, tile.filters, values.shape[1])

    weight = filters.weight.swapaxes(1, 2) if by_columns else filters.weight
    words, whole = tiles(lanes.in_words(padded(weight.reshape(filters.count, -1), 4, axis=1))), 4 * tile.whole
    vectors = words[..., :whole].reshape(len(words), tile.filters, tile.whole, 4).swapaxes(1, 2)
    columns = [filters.bias_for(_signed_zero(filters)), *([] if tile.shared else finish.factors.T)]
    records = padded(tiles(np.stack(columns, axis=1)), SUMS, axis=1).reshape(len(words), -1, SUMS, len(columns))
    stream = np.hstack([part.reshape(len(words), -1) for part in (vectors, words[..., whole:], records.swapaxes(2, 3))])
    heads = np.tile(finish.factors[0, : 2 * tile.shared], (filters.groups, 1))
    return np.hstack([heads, stream.reshape(filters.groups, -1)]).astype(np.int32)  # sums wrap, and so may a bias


def _step(job: Job, filters: Filters, finish: Finish, tile: Dots, weights: Storage, strip: Strip | None) -> Step:
    result, pool, padded_map = filters.result, filters.pool, any(filters.window.padding)
    chunk = strip.chunk if strip else result.width
    per_row, scratch = Work(), []
    for pixels, times in [(chunk, result.width // chunk), (result.width % chunk, bool(result.width % chunk))]:
        work = pool.size[1] * tile.work(pixels) + (_strip_work(filters, strip, pixels) if strip else Work())
        work = filters.groups * pool.size[0] * work + tile.pools * lanes.fill_work(pixels * filters.count)
        per_row += times * (work + bool(finish.table) * lanes.look_up_work(pixels * filters.count))
    if strip:
        scratch.append(Storage("strip", "int8", _columns(filters, strip, chunk) * strip.column_bytes))
    fill, look_up = lanes.FILL if tile.pools or padded_map else None, lanes.LOOK_UP if finish.table else None
    passes, routine = result.rows * vectors_in(result.width, chunk) * pool.area, tile.routine
    return Step(
        job,
        "helium_convolution",
        f"helium {tile.filters}x{tile.widths[0]}" + ", strips" * bool(strip),
        Convolution(filters, routine, weights, finish.table, fill, look_up, strip),
        filters.cost(result.rows * per_row, routine.code_bytes, np.asarray(weights.values), passes),
        code_bytes=60 + (140 + 80 * padded_map) * bool(strip) + 60 * tile.pools + 20 * bool(finish.table),
        stack=96 + 64 * bool(strip) + 16 * tile.pools,
        scratch=tuple(scratch),
        reach=filters.reach,
    )


def _columns(filters: Filters, strip: Strip, pixels: int) -> int:
    return ((pixels - 1) * filters.pool.stride[1] + filters.pool.size[1] - 1) * strip.hop + strip.reach


def _strip_work(filters: Filters, strip: Strip, pixels: int) -> Work:
    columns, copy = _columns(filters, strip, pixels), strip.copy.parameters
    assert isinstance(copy, Pieces)
    work = filters.window.area // strip.reach * (lanes.LINE + copy.work(columns))
    return work + any(filters.window.padding) * lanes.fill_work(columns * strip.column_bytes)


KERNEL = Kernel("helium", (Linear,), offer, needs=("mve",))
