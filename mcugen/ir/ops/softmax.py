"""Softmax and log-softmax along the last axis.

In integers, each input's distance below its row's largest picks a power from a table. The powers' sum
then gives a reciprocal to multiply them by, or a logarithm to add to the distances.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array, Quant, Rescale, round_away, shift_round_away
from mcugen.ir.op import Op
from mcugen.ir.ops import fixed_point, short_softmax
from mcugen.ir.tensor import Axes, Shape

DIGIT_BITS = 4  # an int16 distance has a table for each of its hexadecimal digits
LOG_FRACTION_BITS = 26
MICRO_SUM_SHIFT = 12
MICRO_RESULTS = {False: Quant("int8", 1 / 256, -128), True: Quant("int8", 1 / 16, 127)}  # by `log`
MICRO_WIDE_RESULT = Quant("int16", 1 / 65536, -32768)


class LogTerms(NamedTuple):
    """A log-softmax lies (distance * slope + logarithm * gain + nudge) >> shift steps below its zero point."""

    slope: int
    gain: int
    nudge: int
    shift: int
    reach: int  # larger distances give the lowest integer


@dataclass(frozen=True, eq=False)
class Softmax(Op):
    kind = "softmax"

    log: bool = False
    beta: float = 1.0  # multiplies the inputs; above 0
    micro: bool = False  # round as TFLite Micro does, rather than as well as can be
    mask: Array | None = None  # of attention, in the input's shape: False where a value takes no part, and gives 0

    def shape(self, *inputs: Shape) -> Shape:
        if self.mask is not None:
            fits = self.mask.shape == inputs[0] and self.mask.dtype == bool and self.mask.any(axis=-1).all()
            if not fits or self.log or self.micro:
                raise McugenError("its mask does not fit")
        return inputs[0]

    def _masked(self, values: Array, fill: float) -> Array:
        return values if self.mask is None else np.where(self.mask[..., None], values, fill)

    def forward(self, inputs: Sequence[Array]) -> Array:
        values = self._masked(inputs[0], -np.inf)
        below_top = (values - values.max(axis=-2, keepdims=True)) * self.beta
        powers = np.exp(below_top)
        total = powers.sum(axis=-2, keepdims=True)
        return np.asarray(below_top - np.log(total) if self.log else powers / total)

    def result_quant(self, source: Quant, width: int = 256) -> Quant:
        """Integers that hold every result for rows of up to `width` values."""
        if self.log:
            depth = (source.high - source.low) * source.scale * self.beta + math.log(width)
            return Quant("int16", depth / 32768, 0) if source.dtype == "int16" else Quant("int8", depth / 255, 127)
        return Quant("int16", 1 / 32768, 0) if source.dtype == "int16" else MICRO_RESULTS[False]

    def is_short(self, source: Quant) -> bool:
        """Whether it is TFLite Micro's softmax of int16, which has tables of its own."""
        return self.micro and source.dtype == "int16" and not self.log

    def powers(self, source: Quant) -> Array:
        """exp(-distance) in Q0. 8 bits: by distance, and 0 past the end. int16: by digit place, then digit."""
        if source.dtype == "int16":
            return self._best_powers(np.arange(1 << DIGIT_BITS) << np.arange(0, 16, DIGIT_BITS)[:, None], source)
        if not self.micro:
            return np.trim_zeros(self._best_powers(np.arange(256), source), "b")
        rescale, reach = self._micro_input(source)
        exponents = rescale.apply(-np.arange(min(reach, 255) + 1)[None])[0]
        return np.trim_zeros(fixed_point.exponential(exponents, 31 - LOG_FRACTION_BITS), "b")

    def _best_powers(self, distances: Array, source: Quant) -> Array:
        powers = round_away(np.exp(-distances * source.scale * self.beta) * 2.0**31)
        return np.asarray(np.minimum(powers, fixed_point.ALMOST_ONE), np.int64)

    def _micro_input(self, source: Quant) -> tuple[Rescale, int]:
        """From distances to Q5, and the largest distance that TFLite Micro trusts to fit."""
        rescale = Rescale.of(self.beta * source.scale * 2.0**LOG_FRACTION_BITS, "twice")
        return rescale, (31 << LOG_FRACTION_BITS) >> int(rescale.shift[0])

    def sum_shift(self, width: int) -> int:
        """The bits that each power is rounded down by, so that a row's sum stays below 2**31."""
        return max(width.bit_length(), MICRO_SUM_SHIFT if self.micro else 1)

    def log_terms(self, source: Quant, result: Quant) -> LogTerms:
        if self.micro:
            rescale, reach = self._micro_input(source)
            spare = 31 - int(rescale.shift[0])
            nudge = (1 << (21 + spare)) + (1 << (spare - 1)) - 1  # both of its roundings in one
            return LogTerms(int(rescale.multiplier[0]), 1 << spare, nudge, 22 + spare, reach)
        slope, gain = source.scale * self.beta / result.scale, 2.0**-LOG_FRACTION_BITS / result.scale
        shift = min(45 - math.frexp(slope)[1], 31 - math.frexp(gain)[1], 61)  # each product stays below 2**61
        whole_range = source.high - source.low
        return LogTerms(round(slope * 2**shift), round(gain * 2**shift), 1 << (shift - 1), shift, whole_range)

    def integer(self, inputs: Sequence[Array], quants: Sequence[Quant], result: Quant) -> Array:
        values = self._masked(inputs[0], quants[0].low)
        distances = values.max(axis=-2, keepdims=True).astype(np.int64) - values
        if self.is_short(quants[0]):
            return result.saturate(short_softmax.shares(distances, quants[0].scale * self.beta))
        powers, sum_shift = self._masked(self._look_up(distances, quants[0]), 0), self.sum_shift(distances.shape[-2])
        total = shift_round_away(powers, sum_shift).sum(axis=-2, keepdims=True)
        if self.log:
            slope, gain, nudge, shift, reach = self.log_terms(quants[0], result)
            depth = (distances * slope + fixed_point.logarithm(total, 31 - sum_shift) * gain + nudge) >> shift
            return result.saturate(np.where(distances > reach, result.low, result.zero_point - depth))
        bits, (factor, power) = fixed_point.bit_length(total), fixed_point.steps_in_one(result)
        share = fixed_point.reciprocal((total << (32 - bits)) - (1 << 31))
        share = share if factor is None else fixed_point.multiply(share, factor)
        scaled = shift_round_away(fixed_point.multiply(powers, share), np.minimum(bits + sum_shift - 1 - power, 32))
        return result.saturate(scaled + result.zero_point)

    def _look_up(self, distances: Array, source: Quant) -> Array:
        table = self.powers(source)
        if source.dtype != "int16":
            return np.asarray(np.append(table, 0).take(distances, mode="clip"))
        powers = table[0][distances % (1 << DIGIT_BITS)]
        for place in range(1, len(table)):
            powers = fixed_point.multiply(powers, table[place][(distances >> place * DIGIT_BITS) % (1 << DIGIT_BITS)])
        return np.asarray(powers)

    def check_numbers(self, quants: Sequence[Quant], result: Quant | None) -> None:
        if not 0 < self.beta < np.inf:
            raise McugenError(f"its beta must be above 0, not {self.beta}")
        if result is None:
            return
        step = quants[0].scale * self.beta
        if not (2.0**-28 <= result.scale <= 2.0**28 and step / result.scale < 2.0**28):
            raise McugenError(f"its result's scale {result.scale} is out of reach")
        if self.is_short(quants[0]):
            if (result.dtype, result.zero_point) != ("int16", 0) or abs(result.scale * 32768 - 1) > 1e-3 or step > 4:
                raise McugenError("its result must be int16 with scale 1/32768 and zero point 0, and its step below 4")
            return
        if self.micro and not (quants[0].dtype == "int8" and 2.0**-26 < step < 15.99):
            raise McugenError(f"TFLite Micro's rounding does not work on {quants[0].dtype} with a step of {step}")
        if self.micro and result != (needed := MICRO_RESULTS[self.log]) and (self.log or result != MICRO_WIDE_RESULT):
            raise McugenError(f"its result must be int8 with scale {needed.scale} and zero point {needed.zero_point}")

    @property
    def keeps_order(self) -> bool:
        return self.mask is None

    def step_axis(self, axis: int, source: Shape) -> int | None:
        return axis if axis < len(source) - 1 and self.mask is None else None

    def permuted(self, axes: Axes) -> Op | None:
        return self if axes[-1] == len(axes) - 1 and self.mask is None else None

    def fixed_result(self, source: Quant, shape: Shape) -> Quant:
        return self.result_quant(source, shape[-1])
