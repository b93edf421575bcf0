"""The activations inside a recurrent layer. In integers they take 12 fraction bits, and give 15."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array, round_away
from mcugen.ir.op import Range
from mcugen.ir.ops.activation import Activation, Function
from mcugen.ir.ops.logistic import INPUT_BITS, RESULT_BITS, sigmoid_of_thirds, tanh_of_thirds

LARGEST_RESULT = 1 << 28  # so that a few results add up within 32 bits
KNOT_BITS, KNOT_REACH = 8, 8  # a table has a knot every 2**8 inputs, from -8 to 8, and goes straight on past its ends
FAR = 64
LARGEST_ERROR = 0.01  # of a table


def gated(gate: Array, values: Array) -> Array:
    """A gate's result times any values, halves rounded up."""
    return np.asarray((gate * values + (1 << RESULT_BITS - 1)) >> RESULT_BITS)


@dataclass(frozen=True)
class Curve:
    """clip(function(x) * gain + offset, low, high), which also gives ReLU and every hard sigmoid."""

    function: Function = "identity"
    slope: float = 0.0  # as Activation's
    gain: float = 1.0
    offset: float = 0.0
    low: float | None = None
    high: float | None = None

    @property
    def activation(self) -> Activation:
        return Activation(self.function, self.slope)

    @property
    def bounds(self) -> Range:
        """Of its results."""
        ends = np.clip(np.multiply(self.activation.result_range, self.gain) + self.offset, self.low, self.high)
        return float(ends.min()), float(ends.max())

    @property
    def is_bounded(self) -> bool:
        return max(map(abs, self.bounds)) <= 1 + 1e-6

    @property
    def is_clip(self) -> bool:
        return self == Curve(low=self.low, high=self.high)

    def forward(self, values: Array) -> Array:
        results = self.activation.forward([values])
        if (self.gain, self.offset) != (1, 0):
            results = results * self.gain + self.offset
        return results if self.low is self.high is None else np.clip(results, self.low, self.high)

    @property
    def integer_bounds(self) -> tuple[int, int]:
        low, high = round_away(np.clip(np.ldexp(self.bounds, RESULT_BITS), -LARGEST_RESULT, LARGEST_RESULT))
        return int(low), int(high)

    @property
    def has_table(self) -> bool:
        return self not in (SIGMOID, TANH, SOFTSIGN) and not self.is_clip

    @cached_property
    def knots(self) -> Array:
        inputs = np.linspace(-KNOT_REACH, KNOT_REACH, (2 * KNOT_REACH << INPUT_BITS - KNOT_BITS) + 1)
        inputs[[0, -1]] = -FAR, FAR
        results = np.ldexp(self.activation.forward([inputs]) * self.gain + self.offset, RESULT_BITS)
        share = (inputs[2] - inputs[1]) / (FAR - inputs[-2])  # the first and last lines aim at those far values
        results[[0, -1]] = results[[1, -2]] + (results[[0, -1]] - results[[1, -2]]) * share
        return round_away(np.clip(results, -LARGEST_RESULT, LARGEST_RESULT)).astype(np.int32)

    def integer(self, values: Array) -> Array:
        if self == SIGMOID:
            return sigmoid_of_thirds(3 * values)
        if self == TANH:
            return tanh_of_thirds(3 * values)
        if self == SOFTSIGN:  # it nears 1 too slowly for a table
            short_of_one = (1 << INPUT_BITS + RESULT_BITS) // ((1 << INPUT_BITS) + np.abs(values))
            return np.asarray(np.sign(values) * ((1 << RESULT_BITS) - short_of_one))
        if self.is_clip:
            return np.asarray(np.clip(values << RESULT_BITS - INPUT_BITS, *self.integer_bounds))
        knots, middle = self.knots.astype(np.int64), len(self.knots) // 2
        at = np.clip(values >> KNOT_BITS, -middle, middle - 1)
        rise = (knots[at + middle + 1] - knots[at + middle]) * (values - (at << KNOT_BITS))
        return np.asarray(np.clip(knots[at + middle] + (rise >> KNOT_BITS), *self.integer_bounds))

    def check(self) -> None:
        numbers = [self.slope, self.gain, self.offset, self.low or 0, self.high or 0]
        if not (np.all(np.abs(numbers) < np.finfo(np.float32).max) and self.gain):
            raise McugenError("its activations' numbers must be finite, and their gains not 0")
        if self.low is not None and self.high is not None and self.low > self.high:
            raise McugenError("an activation's lower bound is above its upper one")
        self.activation.check_numbers([], None)

    def check_integer(self) -> None:
        if not self.has_table:
            return
        inputs = np.arange(-32 << INPUT_BITS, 32 << INPUT_BITS, 97)
        with np.errstate(all="ignore"):
            exact = self.forward(np.ldexp(inputs, -INPUT_BITS))
            is_near = np.all(np.abs(exact) < 1 << 12) and np.allclose(
                np.ldexp(self.integer(inputs), -RESULT_BITS), exact, rtol=LARGEST_ERROR, atol=LARGEST_ERROR
            )
        if not is_near:
            raise McugenError(f"its activation {self.function} has no integer form: use --precision float32")


SIGMOID, TANH, SOFTSIGN, RELU = Curve("sigmoid"), Curve("tanh"), Curve("softsign"), Curve(low=0.0)
