"""The branches of decision trees: which leaf each tree gives an input."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from mcugen import limits
from mcugen.errors import McugenError
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.ranking import MISSING_KEY, from_ordered, ordered

WALKS = 1 << 16  # that are taken together, which stay in cache


def rounded_down(thresholds: Array) -> Array:
    """The float32 thresholds that the same float32 values pass."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)


@dataclass(frozen=True, eq=False)
class Splits:
    """A place is a split's index, or ~n for leaf n. A split comes before its children, which others may share.

    A missing value is a float's NaN, or an integer type's highest.
    """

    roots: Array  # a place for each tree
    features: Array  # into the flattened input
    thresholds: Array  # float32, in real units; a value above goes to the high child
    children: Array  # [splits, 2]: the low place, and the high one
    missing_low: Array  # bool: a missing value goes to the low child

    def __post_init__(self) -> None:
        count = self.features.size
        limits.check("it", count + self.roots.size, limits.TREE_SPLITS, "splits and trees")
        if not (
            self.features.shape == self.thresholds.shape == self.missing_low.shape == (count,)
            and self.children.shape == (count, 2)
            and self.roots.shape == (max(self.roots.size, 1),)
            and self.roots.dtype == self.features.dtype == self.children.dtype == np.int32
            and (self.thresholds.dtype.name, self.missing_low.dtype.name) == ("float32", "bool")
            and not np.isnan(self.thresholds).any()
            and self.features.min(initial=0) >= 0
            and max(self.roots.max(), self.children.max(initial=-1)) < count
            and np.all((self.children < 0) | (self.children > np.arange(count)[:, None]))
        ):
            raise McugenError("its splits do not form trees")

    @property
    def leaf_count(self) -> int:
        return -int(min(self.roots.min(), self.children.min(initial=0)))

    @cached_property
    def levels(self) -> list[tuple[Array, Array]]:
        """From the roots down: the trees and places that lie so deep."""
        found, total = [(np.arange(len(self.roots)), self.roots)], 0
        while (inner := found[-1][1] >= 0).any():
            trees, places = (each[inner] for each in found[-1])
            pairs = np.unique((trees[:, None] << 32) + self.children[places].view(np.uint32))
            found.append((pairs >> 32, pairs.astype(np.int32)))
            total += len(pairs)
            limits.check("a path through it", len(found) - 1, limits.TREE_DEPTH, "splits")
            limits.check("it, with its shared branches written out,", total, 4 * limits.TREE_SPLITS, "nodes")
        return found

    @cached_property
    def ends(self) -> tuple[Array, Array, Array]:
        """The tree, the leaf and the depth of each way to end, by tree and then by depth."""
        trees, places = map(np.concatenate, zip(*self.levels, strict=True))
        depths = np.repeat(np.arange(len(self.levels)), [len(level[0]) for level in self.levels])
        order = np.flatnonzero(places < 0)[np.argsort(trees[places < 0], kind="stable")]
        return trees[order], ~places[order], depths[order]

    @cached_property
    def sizes(self) -> Array:
        """For each split, how many there are from it down. A shared one counts each time, up to a bound."""
        sizes = np.zeros(len(self.features) + 1, np.int64)  # the last is a leaf's
        for _, places in reversed(self.levels):
            inner = places[places >= 0]
            sizes[inner] = np.minimum(1 + sizes[self.children[inner].clip(-1)].sum(axis=1), limits.TREE_SPLITS)
        return sizes[:-1]

    def by_tree(self, reduce: np.ufunc, of_ends: Array) -> Array:
        return reduce.reduceat(of_ends, np.searchsorted(self.ends[0], np.arange(len(self.roots))))

    def bounds(self, quant: Quant | None) -> Array:
        """The thresholds as the input's integers, or as keys of floats."""
        if not quant:
            return ordered(self.thresholds)
        steps = np.floor(self.thresholds.astype(np.float64) / quant.scale) + quant.zero_point
        return np.asarray(np.clip(steps, quant.low - 1, quant.high), np.int32)

    def walks(self, rows: Array, quant: Quant | None) -> Iterator[tuple[Array, int]]:
        """For runs of the stored rows: the leaves as [trees, rows], and how many splits lay on the ways."""
        bounds, children = self.bounds(quant), self.children.ravel().astype(np.intp)
        missing = (quant.high if quant else MISSING_KEY) if self.missing_low.any() else None
        for start in range(0, len(rows), run := max(WALKS // len(self.roots), 1)):
            part = rows[start : start + run]
            values = part.astype(np.int32).ravel() if quant else ordered(part).ravel()
            found, visits = np.repeat(self.roots.astype(np.intp), len(part)), 0
            going = np.flatnonzero(found >= 0)
            places, offsets = found[going], going % len(part) * part.shape[1]
            while len(going):
                seen = values.take(offsets + self.features.take(places))
                is_high = seen > bounds.take(places)
                if missing is not None:
                    is_high &= ~(self.missing_low.take(places) & (seen == missing))
                found[going] = places = children.take(2 * places + is_high)
                visits, inner = visits + len(going), np.flatnonzero(places >= 0)
                if len(inner) < len(going):
                    going, places, offsets = going.take(inner), places.take(inner), offsets.take(inner)
            yield ~found.reshape(len(self.roots), -1), visits

    def before(self, mean: Array, gain: Array, offset: Array) -> Self:
        """The same decisions ahead of (value - mean) * gain + offset in float32. Each has a number for each split."""
        with np.errstate(all="ignore"):
            ends = np.finfo(np.float32).max * np.ones_like(self.thresholds)
            falls = gain < 0
            low, high = ordered(-ends).astype(np.int64) - 1, ordered(ends).astype(np.int64) + 1
            while np.any(high - low > 1):
                middle = (low + high) // 2
                is_past = ((from_ordered(middle) - mean) * gain + offset > self.thresholds) != falls
                is_past &= middle > low
                low, high = np.where(is_past, low, middle), np.where(is_past, middle, high)
        children = np.where(falls[:, None], self.children[:, ::-1], self.children)
        return replace(self, thresholds=from_ordered(low), children=children, missing_low=self.missing_low != falls)
