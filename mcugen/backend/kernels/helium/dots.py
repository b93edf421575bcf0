"""The tile of dot products. VMLADAV adds 16 products of signed bytes to one of eight scalar registers, so a tile has
4 filters by 2 patches, or 8 by 1."""

from dataclasses import dataclass

import numpy as np

from mcugen.backend.kernels.filters import Filters, overlapped, packed, padded
from mcugen.backend.kernels.helium import lanes
from mcugen.backend.kernels.helium.lanes import BYTES, INSTRUCTION_BYTES, SUMS, LaneEpilogue, LaneRescale, vectors_in
from mcugen.backend.step import Parameters, Routine
from mcugen.backend.storage import UNSIGNED_OFFSET
from mcugen.ir.numerics import Array
from mcugen.targets.cost import Work

LOOP, TILE, CALL = Work(alu=1, branch=1), Work(load=5, store=1, alu=8, branch=1), Work(call=1, alu=16)


@dataclass(frozen=True)
class Dots(Parameters):
    """A routine that runs all of a group's filters over some patches."""

    filters: int  # in a tile
    count: int  # in the group
    length: int  # bytes of a patch
    bits: int  # of a weight. Neighbouring filters share a byte, which is loaded for each and shifted
    unroll: int
    widths: tuple[int, ...]  # patches at a time: pairs, then any last one alone
    pitch: int  # bytes from one pixel's patch to the next
    apart: int  # and from its results to the next; 0 where there is only one
    rival: int  # if not 0, a pair is one pixel's patches in a max pool, so many bytes apart
    dtype: str  # of the patches; uint8 has its top bit flipped
    pools: bool  # a result is stored only if it beats the one that is there
    shared: bool  # the filters have one multiplier and shift
    epilogue: LaneEpilogue

    @property
    def whole(self) -> int:
        """Vectors of a patch. A predicate cuts any last one short."""
        return self.length // BYTES

    @property
    def iterations(self) -> int:
        """Of the inner loop, which follows the first vector."""
        return iterations if (iterations := (self.whole - 1) // self.unroll) > 1 else 0

    @property
    def packs(self) -> int:
        """Of the filters that share their bytes."""
        return vectors_in(self.filters, 8 // self.bits)

    @property
    def weight_words(self) -> int:
        """Of a tile. Its records follow them."""
        return self.packs * vectors_in(self.length, 4)

    @property
    def record_words(self) -> int:
        """For four filters."""
        return SUMS if self.shared else 3 * SUMS

    @property
    def tile_words(self) -> int:
        return self.weight_words + vectors_in(self.filters, SUMS) * self.record_words

    def _vector(self, width: int) -> Work:
        shifts = (2 * self.filters - self.filters * self.bits // 8) * (self.bits < 8)
        return Work(vector=width * (1 + (self.dtype == "uint8")) + self.filters * (1 + width) + shifts)

    def _ends(self, width: int) -> Work:
        results = 1 if self.rival else width
        per_vector = self.epilogue.work(results) + Work(vector=1 + 3 * width + 2 * results * self.pools)
        return vectors_in(self.filters, SUMS) * per_vector + Work(alu=3 + 2 * width + 5 * bool(self.filters % SUMS))

    def work(self, pixels: int) -> Work:
        """Of one call."""
        work = TILE
        for width, times in [(2, pixels)] if self.rival else [(2, pixels // 2), (1, pixels % 2)]:
            products = vectors_in(self.length) * self._vector(width) + self.iterations * LOOP
            work += times * (products + self._ends(width) + LOOP)
        return CALL + -(-self.count // self.filters) * work

    @property
    def routine(self) -> Routine:
        written = vectors_in(self.length) - max(self.iterations - 1, 0) * self.unroll
        code = sum((written * self._vector(width) + self._ends(width)).instructions + 4 for width in self.widths)
        symbol = f"dots_{self.filters}x{self.widths[0]}_k{self.length}"
        return Routine("helium_dots", self, 60 + INSTRUCTION_BYTES * int(code), ("assembly",), symbol)


def signed_zero(filters: Filters) -> int:
    return filters.source.zero - UNSIGNED_OFFSET * (filters.source.dtype == "uint8")


def weight_stream(filters: Filters, rescale: LaneRescale, tile: Dots, by_columns: bool) -> Array:
    """For each group: any shared multiplier and shift, and its tiles. A tile has each vector of each filter's weights,
    and then for every four filters their biases, multipliers and shifts."""

    def tiles(values: Array) -> Array:
        return overlapped(values, tile.filters, filters.groups).reshape(-1, tile.filters, values.shape[1])

    weight = filters.weight.swapaxes(1, 2) if by_columns else filters.weight
    fields = padded(tiles(padded(weight.reshape(filters.count, -1), 4, axis=1)), 8 // tile.bits, axis=1)
    fields = fields.reshape(len(fields), tile.packs, 8 // tile.bits, -1).swapaxes(2, 3).astype(np.uint8)
    words, whole = lanes.in_words(packed(fields & (1 << tile.bits) - 1, tile.bits, np.uint8)), 4 * tile.whole
    vectors = words[..., :whole].reshape(len(words), tile.packs, tile.whole, 4).swapaxes(1, 2)
    columns = [filters.bias_for(signed_zero(filters)), *([] if tile.shared else rescale.factors.T)]
    records = padded(tiles(np.stack(columns, axis=1)), SUMS, axis=1).reshape(len(words), -1, SUMS, len(columns))
    stream = np.hstack([part.reshape(len(words), -1) for part in (vectors, words[..., whole:], records.swapaxes(2, 3))])
    heads = np.tile(rescale.factors[0, : 2 * tile.shared], (filters.groups, 1))
    return np.hstack([heads, stream.reshape(filters.groups, -1)]).astype(np.int32)  # sums wrap, and so may a bias
