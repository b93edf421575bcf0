"""Decision trees, whose leaves add up to a vector: a forest, or boosted trees."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from mcugen import limits
from mcugen.errors import McugenError
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.op import Op
from mcugen.ir.splits import Splits
from mcugen.ir.tensor import Shape, Tensor

Aggregate = Literal["sum", "min", "max"]
REDUCE: dict[Aggregate, np.ufunc] = {"sum": np.add, "min": np.minimum, "max": np.maximum}
LARGEST_SUM = (1 << 30) - 1  # so that the gap between two fits 32 bits
LEAF_STEPS = (1 << 15) - 2  # from the least leaf to the greatest, where nothing asks for more
LOG_BITS, FAINTEST = 24, 16  # fraction bits of a softmax's gaps, and the gap past which a class has no share
# Taking 2^-i of a number away lowers its logarithm by entry i - 1.
LOG_STEPS = np.rint(-np.log1p(-(0.5 ** np.arange(1, 19))) * 2**LOG_BITS).astype(np.int32)
SHARES = {"int8": Quant("int8", 2**-8, -128), "int16": Quant("int16", 2**-15, 0)}
SPLIT_WORK = 10  # multiply-accumulates that take as long as one split does


@dataclass(frozen=True, eq=False, kw_only=True)
class Trees(Op):
    """It reads any type. An integer result comes from integer leaves, which count 2^-shift of its step."""

    kind = "trees"
    changes_type = True

    splits: Splits
    leaves: Array  # [leaves, width]: what a tree adds to the results from its target on
    targets: Array  # one for each tree
    base: Array  # one for each result
    aggregate: Aggregate = "sum"
    probabilities: bool = False  # its results are the classes' shares, and no logits
    visits: float | None = None  # the splits that a typical input meets in all the trees

    shift: int = 0
    softmax: bool = False  # the integer result is that of the sums, which then count 2^-shift
    keeps_best: bool = False  # where rounding ties a result with a later and greater one, it goes down a step

    def __post_init__(self) -> None:
        leaves, targets = self.leaves, self.targets
        limits.check("its table of leaves", leaves.size, limits.TENSOR_ELEMENTS, "values")
        if not (
            (leaves.ndim, self.base.ndim, targets.dtype.name) == (2, 1, "int32")
            and leaves.size
            and len(leaves) >= self.splits.leaf_count
            and targets.shape == self.splits.roots.shape
            and 0 <= targets.min() <= targets.max() <= len(self.base) - self.width
            and leaves.dtype == self.base.dtype
            and np.isfinite(leaves).all()
            and np.isfinite(self.base).all()
            and 0 <= self.shift <= LOG_BITS
            and 0 <= (self.visits or 0) < math.inf
        ):
            raise McugenError("its leaves must be finite, and fit its trees and its results")
        if self.aggregate != "sum" and len(np.unique(self._columns)) < len(self.base):
            raise McugenError(f"each result needs a tree, to take their {self.aggregate}")

    @property
    def width(self) -> int:
        return int(self.leaves.shape[1])

    @property
    def _columns(self) -> Array:
        return np.asarray(self.targets[:, None] + np.arange(self.width))

    def shape(self, *inputs: Shape) -> Shape:
        if self.splits.features.max(initial=0) >= math.prod(inputs[0]):
            raise McugenError(f"it reads value {self.splits.features.max()} of an input of {math.prod(inputs[0])}")
        return self.base.shape

    def check_types(self, inputs: Sequence[Quant | None], results: Sequence[Quant | None]) -> None:
        source, result = inputs[0], results[0]
        if (source and source.dtype == "int32") or (result and result.dtype not in SHARES):
            raise McugenError("it works on floats, and on integers of 8 or 16 bits")
        if self.leaves.dtype != (np.int32 if result else np.float32):
            raise McugenError("its leaves must be int32 for an integer result, and otherwise float32")
        if self.reach_of_sums > (LARGEST_SUM if result else np.finfo(np.float32).max):
            raise McugenError("its sums could overflow")
        if self.softmax and result not in SHARES.values():
            raise McugenError("its softmax gives integer shares of 1")

    def macs(self, result: Shape) -> int:
        return len(self.targets) * self.width

    def other_work(self, result: Shape) -> int:
        return SPLIT_WORK * len(self.targets) * len(self.splits.levels)

    @property
    def gives_probabilities(self) -> bool:
        return self.probabilities

    @property
    def parameter_count(self) -> int:
        return self.splits.thresholds.size + self.leaves.size

    def _totals(self, by_tree: Array) -> Array:
        """From [trees, ..., width] to [..., results], in 64 bits."""
        reduce, wide = REDUCE[self.aggregate], np.float64 if by_tree.dtype.kind == "f" else np.int64
        start = {"sum": 0, "min": by_tree.max(), "max": by_tree.min()}[self.aggregate]
        totals = np.full((*by_tree.shape[1:-1], len(self.base)), start, wide)
        for target in np.unique(self.targets):
            part = totals[..., target : target + self.width]
            reduce(part, reduce.reduce(by_tree[self.targets == target], dtype=wide), out=part)
        return totals

    @cached_property
    def _extremes(self) -> Array:
        """Each tree's least and greatest leaf values: [trees, 2, width]."""
        values = self.leaves[self.splits.ends[1]]
        return np.stack([self.splits.by_tree(reduce, values) for reduce in (np.minimum, np.maximum)], axis=1)

    @property
    def sum_bounds(self) -> Array:
        """What no sum passes: [2, results]."""
        return np.asarray(self._totals(self._extremes) + self.base)

    @cached_property
    def reach_of_sums(self) -> float:
        """The size that no partial sum passes."""
        sizes = np.abs(self._extremes.astype(np.float64)).max(axis=1)
        most = self._totals(sizes) if self.aggregate == "sum" else sizes.max()
        return float(np.max(most + np.abs(self.base.astype(np.float64))))

    def sums(self, reached: Array) -> Array:
        """[rows, results], for leaves as [trees, rows]."""
        return np.asarray(self._totals(self.leaves.take(reached, axis=0)) + self.base)

    def forward(self, inputs: Sequence[Array]) -> Array:
        return self.run(inputs, [None], [None])[0]

    def run(
        self, values: Sequence[Array], inputs: Sequence[Quant | None], results: Sequence[Quant | None]
    ) -> list[Array]:
        rows, result = values[0].reshape(-1, values[0].shape[-1]).T, results[0]
        sums = np.concatenate([self.sums(reached) for reached, _ in self.splits.walks(rows, inputs[0])])
        if not result:
            return [sums.T.astype(np.float32)]
        steps = self._shares(sums, result) if self.softmax else (sums + (1 << self.shift >> 1)) >> self.shift
        stored = result.saturate(steps + result.zero_point)
        if self.keeps_best:
            is_earlier = np.arange(len(self.base)) < sums.argmax(axis=1)[:, None]
            stored -= is_earlier & (stored == stored.max(axis=1, keepdims=True)) & (stored > result.low)
        return [stored.T]

    @property
    def best_odds(self) -> int:
        """In a softmax: so large that the total of all classes' just fits."""
        return 1 << (30 - (len(self.base) - 1).bit_length())

    def _shares(self, sums: Array, result: Quant) -> Array:
        gaps = np.minimum(sums.max(axis=1, keepdims=True) - sums, FAINTEST << self.shift) << (LOG_BITS - self.shift)
        odds = np.full_like(gaps, self.best_odds)
        for bit, step in enumerate(LOG_STEPS.tolist(), 1):
            while (taken := gaps >= step).any():
                gaps, odds = gaps - taken * step, odds - taken * (odds >> bit)
        return np.asarray((odds * round(2 / result.scale) // odds.sum(axis=1, keepdims=True) + 1) >> 1)

    def _for_leaves(self, by_result: float | Array) -> Array:
        """A number for each leaf's value: that of the result to which it adds."""
        (trees, leaves, _), spread = self.splits.ends, np.ones(self.leaves.shape)
        spread[leaves] = wanted = np.broadcast_to(by_result, self.base.shape)[self._columns[trees]]
        if not np.array_equal(spread[leaves], wanted):
            raise McugenError("trees for different results share a leaf")
        return spread

    def scaled(self, gain: Array, offset: Array) -> Self:
        """Of a sum: with each result times its gain, plus its offset."""
        leaves, base = self.leaves * self._for_leaves(gain), self.base * gain + offset
        return replace(self, leaves=leaves.astype(np.float32), base=base.astype(np.float32), probabilities=False)

    def centered(self) -> Self:
        """In float64, with what all of a result's leaves have in common moved into the base."""
        counts = np.bincount(self._columns.ravel(), minlength=len(self.base))
        middles = np.bincount(self._columns.ravel(), self._extremes.mean(axis=1).ravel(), len(counts)) / counts.clip(1)
        moved = middles * counts if self.aggregate == "sum" else middles
        return replace(self, leaves=self.leaves - self._for_leaves(middles), base=self.base + moved)

    def counting(self, unit: float | Array, offset: float | Array = 0) -> Self:
        """With integer leaves: a real result is sum * unit + offset. Both may differ from result to result."""
        real = self.leaves / self._for_leaves(unit), (self.base.astype(np.float64) - offset) / unit
        values, base = (np.rint(each).clip(-LARGEST_SUM - 1, LARGEST_SUM + 1).astype(np.int32) for each in real)
        return replace(self, leaves=values, base=base)

    def quantized(self, inputs: Sequence[Tensor], results: Sequence[Tensor]) -> Op:
        result = results[0].quant
        assert result
        finest = max(
            float(np.ptp(self.leaves)) / LEAF_STEPS, 2 * self.reach_of_sums / LARGEST_SUM, result.scale / 2**16
        )
        shift = max(math.floor(math.log2(result.scale / finest)), 0)
        splits = replace(self.splits, missing_low=np.zeros_like(self.splits.missing_low))  # calibrated inputs have none
        return replace(self.counting(result.scale / 2**shift), splits=splits, shift=shift, keeps_best=True)
