"""How far a tensor lies from what is usual for a class, in integers."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array

MOST_LEVEL = 32767
DEVIATION, MOST_DEVIATION = 16, 1023  # what one standard deviation counts, and the most that one value does
MOST_VALUES, MOST_STEPS = 1024, 1 << 15  # with so many, sums fit 31 bits
SUMMARY = 3  # values for each channel


def levels(values: Array, step: float | None) -> Array:
    """Integers as they are; floats in whole steps towards 0, saturated. NaN gives the lowest."""
    if not step:
        return values.astype(np.int64)
    with np.errstate(all="ignore"):
        return np.fmin(np.fmax(values * np.float32(1 / step), -MOST_LEVEL), MOST_LEVEL).astype(np.int64)


def octaves(values: Array) -> Array:
    """log2(value + 1) in sixteenths, along straight lines between the powers of two."""
    fraction, exponent = np.frexp(values + 1)
    return np.asarray(16 * exponent + (32 * fraction).astype(np.int64) - 32, np.int64)


@dataclass(frozen=True)
class ChannelSummary:
    """For each channel of a window or an image: its mean, and the logarithms of its range and of its changes."""

    channels: int
    planar: bool  # each channel's values lie together
    shift: int  # a channel's sum, so shifted, fits 16 bits and stands for its mean

    def by_channel(self, rows: Array) -> Array:
        """As (samples, channels, steps)."""
        shape = (self.channels, -1) if self.planar else (-1, self.channels)
        return np.moveaxis(rows.reshape(len(rows), *shape), 1 + self.planar, -1)

    def of(self, steps: Array) -> Array:
        changes = np.abs(np.diff(steps)).sum(axis=-1)
        parts = steps.sum(axis=-1) >> self.shift, octaves(np.ptp(steps, axis=-1)), octaves(changes)
        return np.stack(parts, axis=-1).reshape(len(steps), -1)


def measured(rows: Array, scaling: Array | None, summary: ChannelSummary | None) -> Array:
    """What a probe compares with its centers."""
    steps = summary.by_channel(rows) if summary else rows[..., None]
    with np.errstate(all="ignore"):
        found = (
            levels(steps, None) if scaling is None else levels((steps - scaling[0, :, None]) * scaling[1, :, None], 1)
        )
    return summary.of(found) if summary else found[..., 0]


@dataclass(frozen=True, eq=False, kw_only=True)
class Probe:
    """The distance is the sum of the squares of |value - center| * gain >> shift."""

    centers: Array  # a row for each class, or one for all
    gains: Array  # likewise
    shift: int
    limit: int  # the greatest distance of a known input
    scaling: Array | None = None  # two rows, for a float tensor: a channel's level is (value - first) * second
    summary: ChannelSummary | None = None  # measure this in place of the values
    bounds: Array | None = None  # two rows: the least and the most of each value, or each mean, of a known input

    def check(self, size: int, classes: int) -> None:
        summary = self.summary or ChannelSummary(size, False, 0)
        count = summary.channels * (SUMMARY if self.summary else 1)
        tables = [(self.centers, (1, classes), count, "iu"), (self.gains, (1, classes), count, "u")]
        tables += [] if self.bounds is None else [(self.bounds, (2, 2), summary.channels, "iu")]
        fits = all(
            table.shape in [(each, width) for each in rows] and table.dtype.kind in kinds and table.itemsize <= 2
            for table, rows, width, kinds in tables
        )
        if (scaling := self.scaling) is not None:
            fits &= scaling.shape == (2, summary.channels) and scaling.dtype == np.float32
            fits &= fits and bool(np.isfinite(scaling).all())
        fits &= 0 < count <= MOST_VALUES and size % summary.channels == 0 and size // summary.channels <= MOST_STEPS
        if not (fits and 0 <= self.limit < 1 << 31 and all(0 <= bits < 31 for bits in (self.shift, summary.shift))):
            raise McugenError("a probe does not fit its tensor")

    def for_channels(self, kept: Array) -> Self:
        """Without values that add nothing to the distance."""
        return replace(self, centers=self.centers[:, kept], gains=self.gains[:, kept])

    # These take a row for each sample, and its class.

    def distances(self, values: Array, classes: Array) -> Array:
        centers, gains = (table[classes % len(table)].astype(np.int64) for table in (self.centers, self.gains))
        deviations = np.minimum(np.abs(values - centers) * gains >> self.shift, MOST_DEVIATION)
        return np.asarray(np.square(deviations).sum(axis=1))

    def admits(self, rows: Array, classes: Array) -> Array:
        values = measured(rows, self.scaling, self.summary)
        means = values[:, ::SUMMARY] if self.summary else values
        inside = self.bounds is None or np.all((self.bounds[0] <= means) & (means <= self.bounds[1]), axis=1)
        return np.asarray(inside & (self.distances(values, classes) <= self.limit))
