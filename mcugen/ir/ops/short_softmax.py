"""TFLite Micro's softmax of int16: two tables of 513 knots, for e^-10 to 1 and for 1 / (1 + x) up to x = 1."""

from collections.abc import Callable

import numpy as np

from mcugen.ir.numerics import Array, Rescale, round_away
from mcugen.ir.ops import fixed_point
from mcugen.ir.ops.activation import KNOT_BITS, between_knots

LAST_PLACE, DEPTH = 65535, 10  # the table of powers has so many places, from -DEPTH to 0
PIECES = 1 << 16 - KNOT_BITS


def _knots(function: Callable[[Array], Array], span: float, start: float) -> Array:
    """With 15 fraction bits, each moved by half of the error in the middle of its piece. The sums are in float32."""
    width = np.float32(span) / np.float32(LAST_PLACE) * np.float32(LAST_PLACE)
    step = width / np.float32(PIECES)
    inputs = np.float32(start) * width + np.arange(PIECES + 1, dtype=np.float32) * step
    ends, middles = (function(each).astype(np.float32) * np.float32(32768) for each in (inputs, inputs[:-1] + step / 2))
    knots = round_away(ends)
    knots[:-1] -= round_away((round_away((ends[1:] + knots[:-1].astype(np.float32)) / 2) - round_away(middles)) / 2)
    return np.minimum(knots, 32767).astype(np.int16)


POWERS = _knots(lambda x: np.exp(x.astype(np.float64)), DEPTH, -1)
RECIPROCALS = _knots(lambda x: 1 / (1 + x), 1, 0)


def to_places(step: float) -> Rescale:
    """From input steps of this size to places in POWERS."""
    return Rescale.of(step / (DEPTH / LAST_PLACE), "twice")


def shares(distances: Array, step: float) -> Array:
    """With 15 fraction bits, from each value's distance below the largest along the last axis but one."""
    below = to_places(step).apply(-distances.reshape(1, -1)).reshape(distances.shape)
    powers = between_knots(POWERS, np.maximum(LAST_PLACE + below, 0)).astype(np.int64)
    total = powers.sum(axis=-2, keepdims=True)
    bits = fixed_point.bit_length(total)
    fraction = (((total << (31 - bits)) + (1 << 13)) >> 14) - (1 << 16)
    reciprocal = between_knots(RECIPROCALS, np.minimum(fraction, LAST_PLACE))
    return np.asarray((powers * reciprocal + (1 << (bits - 2))) >> (bits - 1))
