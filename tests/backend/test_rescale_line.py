"""A line must give the reference's byte for every sum in reach."""

import numpy as np
import pytest

from mcugen.backend.rescale_line import NARROW_SUMS, find_line
from mcugen.ir.numerics import Rescale


def assert_equal_everywhere(rescale, reach, zero, low, high):
    line = find_line(rescale, reach, zero, low, high)
    assert line and line.move.min() >= 0 and line.move.max() + reach.max() < NARROW_SUMS
    for channel, bound in enumerate(reach):
        sums = np.arange(-bound, bound + 1)
        ours = ((sums + line.move[channel]) * line.slope[channel] >> 32) + line.offset[channel] >> line.shift
        wanted = rescale.take([channel]).apply(sums[None])[0] + zero
        assert np.array_equal(np.clip(ours, low, high), np.clip(wanted, low, high))


@pytest.mark.parametrize(
    ("rounding", "zero", "low", "high"),
    [("twice", 0, 0, 255), ("twice", -128, -128, -30), ("once", 117, 0, 255), ("once", -5, -128, 127)],
)
def test_a_line_steps_where_the_rescale_does(rounding, zero, low, high):
    random = np.random.default_rng(zero + 128)
    factors = np.append(2.0 ** random.uniform(-9, -5, 12), [2.0**-7, 2.0**-16, 2.0**-25])
    assert_equal_everywhere(Rescale.of(factors, rounding), random.integers(1, 1 << 17, 15), zero, low, high)


def test_a_channel_that_never_changes_costs_the_others_no_precision():
    assert_equal_everywhere(Rescale.of([0.25, 0.0013]), np.array([0, 1 << 18]), 3, 0, 255)


def test_no_line_rounds_negative_halves_away_from_zero():
    assert find_line(Rescale.of([0.0123], "twice"), np.array([1 << 16]), 128, 0, 255) is None
