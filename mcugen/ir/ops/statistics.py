"""Statistics of each channel over a frame. In integers each is kept times the frame's length, so nothing is divided."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array
from mcugen.ir.ops import fixed_point
from mcugen.ir.ops.features import Features

# `change` adds up the distances between neighbours, and `crossings` counts passages through the mean; both by the step.
Statistic = Literal["mean", "deviation", "rms", "min", "max", "range", "change", "crossings"]
STATISTICS: tuple[Statistic, ...] = get_args(Statistic)
CROSSING = 256  # what one adds to its tally, so that the center can be a fraction


@dataclass(frozen=True, eq=False, kw_only=True)
class Statistics(Features):
    kind = "statistics"

    measures: tuple[Statistic, ...] = STATISTICS

    @property
    def count(self) -> int:
        if not self.measures or len(set(self.measures) & set(STATISTICS)) < len(self.measures):
            raise McugenError(f"its measures must be some of {', '.join(STATISTICS)}, each named once")
        return len(self.measures)

    def measure(self, frames: Array) -> Array:
        exact = frames.astype(np.float64)
        roots = exact.std(axis=1), np.sqrt(np.square(exact).mean(axis=1))
        totals = self._totals(exact, *(root * self.frame for root in roots), crossing=1)
        return np.asarray(totals / self.frame, frames.dtype)

    def tally(self, frames: Array, step: float) -> Array:
        wide = frames.astype(np.int64)
        squares = self.frame * np.square(wide).sum(axis=1)
        roots = map(fixed_point.square_root, (squares - np.square(wide.sum(axis=1)), squares))
        return self._totals(wide, *roots, crossing=CROSSING)

    def _totals(self, frames: Array, *roots: Array, crossing: int) -> Array:
        total, least, most = frames.sum(axis=1), frames.min(axis=1) * self.frame, frames.max(axis=1) * self.frame
        change = np.abs(np.diff(frames)).sum(axis=1)
        crossings = np.diff(frames * self.frame > total[:, None]).sum(axis=1) * crossing
        found = dict(zip(STATISTICS, (total, *roots, least, most, most - least, change, crossings), strict=True))
        return np.stack([found[name] for name in self.measures], axis=1)

    def units(self, step: float) -> tuple[Array, Array]:
        units = np.array([1 / CROSSING if name == "crossings" else step for name in self.measures]) / self.frame
        return units, np.zeros(self.count)
