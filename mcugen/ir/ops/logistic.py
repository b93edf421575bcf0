"""TFLite Micro's sigmoid and tanh of 16 bits, from one table. They take 12 fraction bits, tripled, and give 15."""

import numpy as np

from mcugen.ir.numerics import Array

INPUT_BITS, RESULT_BITS = 12, 15


def _logistic_knots() -> Array:
    """sigmoid(k / 24) - 1/2 in 16 fraction bits, for k from -255 to 256.

    Each knot is raised by half of what the line to the next one falls short.
    """
    exact = 32768 * np.tanh(np.arange(2 * 255 + 1) / 96)
    upper = np.rint(exact[:-1:2] + (exact[1::2] - (exact[:-1:2] + exact[2::2]) / 2) / 2)
    return np.concatenate([[-32767], -upper[:0:-1], upper, [32767, 32767]]).astype(np.int16)


LOGISTIC_KNOTS, MIDDLE_KNOT = _logistic_knots(), 255


def _between_knots(thirds: Array, bits: int) -> Array:
    """Less 1 for a negative input, so that halves round away from the middle."""
    thirds = np.clip(thirds, -MIDDLE_KNOT << bits, MIDDLE_KNOT << bits)
    knots, at = LOGISTIC_KNOTS.astype(np.int64), (thirds >> bits) + MIDDLE_KNOT
    return np.asarray((knots[at] << bits) + (knots[at + 1] - knots[at]) * (thirds & (1 << bits) - 1) - (thirds < 0))


def tanh_of_thirds(thirds: Array) -> Array:
    return np.asarray((_between_knots(thirds, 8) + (1 << 7)) >> 8)


def sigmoid_of_thirds(thirds: Array) -> Array:
    return np.asarray(np.clip((_between_knots(thirds, 9) + (1 << 24) + (1 << 9)) >> 10, 1, 32767))
