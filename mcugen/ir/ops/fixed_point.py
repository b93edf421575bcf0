"""The fixed-point functions behind TFLite Micro's softmax, tanh, logistic, division and roots, to the bit.

Numbers are int64 arrays that hold 32-bit values. Qm has m integer bits and 31 - m fraction bits.
"""

import math
from typing import NamedTuple

import numpy as np

from mcugen.ir.numerics import Array, Quant, Rescale, shift_round_away

ALMOST_ONE = (1 << 31) - 1  # in Q0


def fixed(real: float, integer_bits: int = 0) -> int:
    return round(math.ldexp(real, 31 - integer_bits))


class LogConstants(NamedTuple):
    """In Q0. The last four are the rational function's coefficients."""

    log_two: int = fixed(math.log(2))
    root_half: int = fixed(0.5**0.5)
    middle: int = fixed(0.5**0.25)
    constant: int = 1057819769
    linear: int = 638450708
    quadratic: int = 127690142
    cubic: int = 117049297


LOG = LogConstants()
NEWTON_START = fixed(48 / 17, 2), fixed(-32 / 17, 2)  # the straight line nearest to 1 / x


def multiply(first: Array, second: Array | int) -> Array:
    """Qm times Qn is Q(m + n); halves round up."""
    return np.asarray((np.multiply(first, second) + (1 << 30)) >> 31)


def shift_up(values: Array, bits: Array | int) -> Array:
    return np.asarray(np.clip(values << bits, -ALMOST_ONE - 1, ALMOST_ONE))


def bit_length(values: Array) -> Array:
    return np.asarray(np.frexp(values)[1], np.int64)


def exponential(values: Array, integer_bits: int) -> Array:
    """exp(x) in Q0, for x <= 0: a series for the last quarter, times a factor for each higher bit."""
    quarter = 1 << (29 - integer_bits)
    rest = (values & (quarter - 1)) - quarter
    x = (rest << integer_bits) + fixed(1 / 8)
    square = multiply(x, x)
    higher = multiply(shift_round_away(multiply(square, square), 2) + multiply(square, x), fixed(1 / 3))
    middle = fixed(math.exp(-1 / 8))
    result = middle + multiply(x + shift_round_away(higher + square, 1), middle)
    for bit in range(integer_bits + 2):
        factor = fixed(math.exp(-(2.0 ** (bit - 2))))
        result = np.where((rest - values) & (quarter << bit), multiply(result, factor), result)
    return np.where(values == 0, ALMOST_ONE, result)


def twice_reciprocal(values: Array) -> Array:
    """2 / (1 + x) in Q2, for x from 0 to 1 in Q0, by three Newton steps."""
    half = (values + (1 << 31)) >> 1
    guess = NEWTON_START[0] + multiply(half, NEWTON_START[1])
    for _ in range(3):
        guess = guess + (multiply(guess, fixed(1, 2) - multiply(half, guess)) << 2)
    return np.asarray(guess)


def reciprocal(values: Array) -> Array:
    """1 / (1 + x), for x from 0 to 1; both in Q0."""
    return shift_up(twice_reciprocal(values), 1)


def logarithm(values: Array, fraction_bits: int) -> Array:
    """log(x) in Q5, for x >= 1: quarter octaves, and a rational function of what is left."""
    bits = bit_length(values)
    rest, is_low = values << (31 - bits), bit_length(multiply(values, LOG.root_half)) < bits
    rest = np.where(is_low, 2 * multiply(rest, LOG.root_half), rest)
    quarters = 4 * (bits - fraction_bits) - np.where(is_low, 3, 1)
    mean, distance = (rest + LOG.middle + 1) >> 1, 2 * (rest - LOG.middle)
    square = multiply(distance, distance)
    above = multiply(distance, rest) + multiply(multiply(distance, square), LOG.cubic)
    below = multiply(mean, LOG.constant + distance + multiply(square, LOG.quadratic)) + multiply(distance, LOG.linear)
    half = multiply(quarters << 23, LOG.log_two) + multiply(shift_round_away(above, 6), reciprocal(below))
    return np.asarray(2 * half)


def reciprocal_root(values: Array) -> tuple[Array, Array]:
    """1 / sqrt(x) for integers below 2**62, as a Q0 factor and a right shift, by five Newton steps. 0 counts as 1."""
    bits = bit_length(values)
    bits = bits - (values >> np.maximum(bits - 1, 0) == 0)  # a float64 may have rounded up
    pairs = (bits - 28) // 2
    scaled = np.where(pairs > 0, values >> np.maximum(2 * pairs, 0), values << np.maximum(-2 * pairs, 0))
    half, guess = ((scaled >> 1) + 1) >> 1, np.full_like(values, fixed(1, 3))
    for _ in range(5):
        cube = shift_up(multiply(multiply(guess, guess), guess), 6)
        guess = (multiply(guess, fixed(1.5, 3)) - multiply(half, cube)) << 3
    right = pairs + 11
    root = multiply(guess, LOG.root_half) << np.maximum(-right, 0)
    return np.where(values > 1, root, ALMOST_ONE), np.where(values > 1, np.maximum(right, 0), 0)


def steps_in_one(result: Quant) -> tuple[int | None, int]:
    """A Q0 factor (None for 1) and a power of two."""
    rescale = Rescale.of(1 / result.scale)
    factor, power = int(rescale.multiplier[0]), int(rescale.shift[0])
    return (None, power - 1) if factor == 1 << 30 else (factor, power)


def square_root(values: Array) -> Array:
    """Of int64 values from 0 to 2**62, rounded down."""
    root = np.sqrt(values).astype(np.int64)
    return np.asarray(root - (root * root > values) + ((root + 1) ** 2 <= values))
