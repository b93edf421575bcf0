"""Rounding and rescaling: the arithmetic that Python and the generated C share."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mcugen.errors import McugenError

Array = NDArray[Any]
IntegerType = Literal["uint8", "int8", "int16", "int32"]
Rounding = Literal["once", "twice"]

MAX_RIGHT_SHIFT, MAX_LEFT_SHIFT = 31, 30
SCALES = 1e-45, 3.5e38  # what a float32 holds
SUM_LIMIT = 1 << 46  # Rescale.apply is exact below this


def round_away(values: ArrayLike) -> Array:
    """Round to the nearest integer, halves away from zero, as C's round() does."""
    exact = np.asarray(values, np.float64)
    return np.asarray(np.trunc(exact + np.copysign(0.5, exact)))


def shift_round_away(values: Array, bits: ArrayLike) -> Array:
    """Divide int64 values by 2**bits, halves away from zero."""
    bits = np.asarray(bits, np.int64)
    return np.asarray((values + ((1 << bits) >> 1) - ((values < 0) & (bits > 0))) >> bits)


@dataclass(frozen=True)
class Quant:
    """How a tensor's integers stand for real numbers: real = (integer - zero_point) * scale."""

    dtype: IntegerType
    scale: float
    zero_point: int
    to_even: bool = False  # real values halfway between two integers, as ONNX rounds them

    def __post_init__(self) -> None:
        if not SCALES[0] <= self.scale <= SCALES[1] or not self.low <= self.zero_point <= self.high:
            raise McugenError(f"scale {self.scale} with zero point {self.zero_point} is not valid for {self.dtype}")

    @property
    def low(self) -> int:
        return int(np.iinfo(self.dtype).min)

    @property
    def high(self) -> int:
        return int(np.iinfo(self.dtype).max)

    def saturate(self, values: Array) -> Array:
        return np.asarray(np.clip(values, self.low, self.high).astype(self.dtype))

    def quantize(self, values: ArrayLike) -> Array:
        """Divide in float32, round (halves away from zero, or to even) and saturate. NaN gives the lowest integer."""
        with np.errstate(over="ignore"):
            steps = np.asarray(values, np.float32) / np.float32(self.scale)
        return self.saturate(
            np.fmax((np.rint(steps) if self.to_even else round_away(steps)) + self.zero_point, self.low)
        )

    def dequantize(self, integers: Array) -> Array:
        return (integers.astype(np.float32) - np.float32(self.zero_point)) * np.float32(self.scale)

    def center(self, integers: Array) -> Array:
        """The integers less the zero point, as int64."""
        return integers.astype(np.int64) - self.zero_point


@dataclass(frozen=True, eq=False)
class Rescale:
    """Multiplication by real factors, in integers: factor = multiplier * 2**(shift - 31).

    `once` rounds the exact product, halves up. `twice` is TFLite Micro's way: it rounds the product's
    top 32 bits, halves up, and then the right shift, halves away from zero.
    """

    multiplier: Array  # int64, 0 to 2**31 - 1, one for each channel
    shift: Array  # int64, -31 to 30
    rounding: Rounding = "once"

    def __post_init__(self) -> None:
        if not (
            self.multiplier.dtype == self.shift.dtype == np.int64
            and self.multiplier.ndim == 1
            and self.multiplier.shape == self.shift.shape
            and np.all((self.multiplier >= 0) & (self.multiplier < 1 << 31))
            and np.all((self.shift >= -MAX_RIGHT_SHIFT) & (self.shift <= MAX_LEFT_SHIFT))
        ):
            raise McugenError("a rescaling factor is outside 0 to 2^30")

    @classmethod
    def of(cls, factors: ArrayLike, rounding: Rounding = "once") -> Self:
        """The nearest fixed-point form, as TFLite's QuantizeMultiplier picks it."""
        real = np.atleast_1d(np.asarray(factors, np.float64))
        if not np.all(np.isfinite(real)):
            raise McugenError("a rescaling factor is not finite")
        fraction, shift = np.frexp(real)
        multiplier = round_away(fraction * 2.0**31).astype(np.int64)
        carried = multiplier >> 31
        multiplier, shift = multiplier >> (carried > 0), shift.astype(np.int64) + (carried > 0)
        vanishes = shift < -MAX_RIGHT_SHIFT
        return cls(np.where(vanishes, 0, multiplier), np.where(vanishes, 0, shift), rounding)

    @property
    def factors(self) -> Array:
        return np.asarray(self.multiplier * 2.0 ** (self.shift - 31))

    def take(self, channels: ArrayLike) -> Self:
        index = np.asarray(channels, np.intp)
        return type(self)(self.multiplier[index], self.shift[index], self.rounding)

    def apply(self, sums: Array) -> Array:
        """Rescale int64 sums whose channels are the last axis but one. Results past 2**30 may be clipped."""
        multiplier, shift = self.multiplier[:, None], self.shift[:, None]
        right = np.maximum(-shift, 0)
        if np.any(shift > 0):
            reach = SUM_LIMIT >> np.maximum(shift, 0)
            sums = np.clip(sums, -reach, reach) << np.maximum(shift, 0)
        nudge = 1 << 30 if self.rounding == "twice" else np.where(right == 0, 1 << 30, 0)
        if max(sums.max(initial=0), -sums.min(initial=0)) >= 1 << 31:
            top = ((sums >> 16) * multiplier + (((sums & 0xFFFF) * multiplier + nudge) >> 16)) >> 15
        elif self.rounding == "twice":
            top = (sums * multiplier + nudge) >> 31
        else:  # the usual case, so in one step and in place
            product = sums * multiplier
            product += 1 << (30 + right)
            product >>= 31 + right
            return np.asarray(product)
        if self.rounding == "twice":
            return shift_round_away(top, right)
        return np.asarray((top + ((1 << right) >> 1)) >> right)
