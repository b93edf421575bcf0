"""Layer norm and RMS norm along the last axis.

In integers, a row's sum and its sum of squares are exact. They give a line that takes each value to its standard score.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array, Quant, round_away
from mcugen.ir.op import Op
from mcugen.ir.ops import fixed_point
from mcugen.ir.tensor import Axes, Shape
from mcugen.ir.window import ONE_TAP, Window

SHORT_SCORE, SHORT_GAIN = 15, 16  # the bits that each loses for an 8-bit result, whose product then fits 32


class NormTerms(NamedTuple):
    """A result is (score * gain / 2^31 + offset) >> shift steps above its zero point."""

    epsilon: int  # added to width^2 times the variance
    score_bits: int  # of a score's fraction
    gains: Array
    offsets: Array
    shift: int
    short: bool


@dataclass(frozen=True, eq=False)
class LayerNorm(Op):
    """(value - mean) / sqrt(variance + epsilon) * gain + offset."""

    kind = "layer_norm"

    gain: Array
    offset: Array
    epsilon: float = 1e-5
    centers: bool = True  # otherwise the mean counts as 0

    def shape(self, *inputs: Shape) -> Shape:
        if not self.gain.shape == self.offset.shape == inputs[0][-1:]:
            raise McugenError(f"it needs a gain and an offset for each of {inputs[0][-1]} channels")
        return inputs[0]

    def forward(self, inputs: Sequence[Array]) -> Array:
        values = inputs[0].astype(np.float64)
        values = values - values.mean(axis=-2, keepdims=True) if self.centers else values
        with np.errstate(all="ignore"):
            scores = values / np.sqrt(np.square(values).mean(axis=-2, keepdims=True) + self.epsilon)
        return np.asarray(scores * self.gain[:, None] + self.offset[:, None], inputs[0].dtype)

    def terms(self, source: Quant, result: Quant) -> NormTerms:
        width = len(self.gain)
        score_bits = 30 - (width.bit_length() + 1) // 2  # no score passes the root of the width
        gains, offsets = (part.astype(np.float64) / result.scale for part in (self.gain, self.offset))
        gains = gains * 2.0 ** (31 - score_bits)
        shift = min(30 - math.frexp(max(np.abs(gains).max(), 2 * np.abs(offsets).max()))[1], 24)
        epsilon = self.epsilon * (width / source.scale) ** 2
        if shift < 1 or epsilon >= 2.0**61 or width * (source.high - source.low) >= 1 << 30:
            raise McugenError(f"rows of {width} values with these scales are out of reach of {source.dtype}")
        short = result.dtype != "int16"
        gains = round_away(gains * 2.0 ** (shift - SHORT_GAIN * short)).astype(np.int16 if short else np.int32)
        offsets = round_away((offsets + 0.5) * 2.0**shift).astype(np.int32)
        return NormTerms(max(round(epsilon), 1), score_bits, gains, offsets, shift, short)

    def integer(self, inputs: Sequence[Array], quants: Sequence[Quant], result: Quant) -> Array:
        values, width, terms = quants[0].center(inputs[0]), len(self.gain), self.terms(quants[0], result)
        total = values.sum(axis=-2, keepdims=True) * self.centers
        spread = width * np.square(values).sum(axis=-2, keepdims=True) - total * total + terms.epsilon
        root, right = fixed_point.reciprocal_root(spread)
        right = right + 31 - terms.score_bits
        scores = values * (width * root >> right) - (total * root >> right)
        gains = terms.gains.astype(np.int64)[:, None]
        products = (scores >> SHORT_SCORE) * gains if terms.short else fixed_point.multiply(scores, gains)
        return result.saturate(((products + terms.offsets[:, None]) >> terms.shift) + result.zero_point)

    def check_numbers(self, quants: Sequence[Quant], result: Quant | None) -> None:
        if not (0 <= self.epsilon < np.inf and np.isfinite(self.gain).all() and np.isfinite(self.offset).all()):
            raise McugenError("its gains and offsets must be finite, and its epsilon 0 or more")
        if result:
            self.terms(quants[0], result)

    def permuted(self, axes: Axes) -> Op | None:
        return self if axes[-1] == len(axes) - 1 else None

    @property
    def reach(self) -> Window:
        return ONE_TAP
