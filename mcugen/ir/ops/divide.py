"""Division, element by element."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array, Quant, Rescale, shift_round_away
from mcugen.ir.ops import fixed_point
from mcugen.ir.ops.binary import Binary


@dataclass(frozen=True, eq=False)
class Divide(Binary):
    """In integers it is TFLite Micro's: a product with the divisor's reciprocal. A divisor of 0 counts as one step."""

    kind = "divide"

    def forward(self, inputs: Sequence[Array]) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(inputs[0] / inputs[1])

    @staticmethod
    def rescale(quants: Sequence[Quant], result: Quant) -> tuple[int, int]:
        """A multiplier and a shift, as in Rescale."""
        rescale = Rescale.of(quants[0].scale / (quants[1].scale * result.scale))
        return int(rescale.multiplier[0]), int(rescale.shift[0])

    @staticmethod
    def reciprocals(divisors: Array) -> Array:
        """In Q0, of each positive integer once it is scaled to lie from 1 to 2."""
        return fixed_point.reciprocal((divisors << (32 - fixed_point.bit_length(divisors))) - (1 << 31))

    def integer(self, inputs: Sequence[Array], quants: Sequence[Quant], result: Quant) -> Array:
        above, below = (quant.center(values) for quant, values in zip(quants, inputs, strict=True))
        above, below = np.where(below < 0, -above, above), np.maximum(np.abs(below), 1)
        headroom = 31 - fixed_point.bit_length(np.where(above < 0, ~above, above))
        multiplier, shift = self.rescale(quants, result)
        quotients = fixed_point.multiply(fixed_point.multiply(above << headroom, self.reciprocals(below)), multiplier)
        right = fixed_point.bit_length(below) - 1 + headroom - shift
        return result.saturate(shift_round_away(quotients, np.clip(right, 1, 32)) + result.zero_point)

    @property
    def has_gaps(self) -> bool:
        return True

    def check_numbers(self, quants: Sequence[Quant], result: Quant | None) -> None:
        if result and not quants[0].scale / (quants[1].scale * result.scale) < 2.0**29:
            raise McugenError(f"its result's scale {result.scale} is out of reach")
