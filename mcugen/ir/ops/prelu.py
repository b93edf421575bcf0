"""A leaky ReLU whose slopes are its second input."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcugen.ir.numerics import Array, Quant, Rescale
from mcugen.ir.ops.binary import Binary


@dataclass(frozen=True, eq=False)
class PRelu(Binary):
    kind = "prelu"

    def forward(self, inputs: Sequence[Array]) -> Array:
        return np.where(inputs[0] < 0, inputs[0] * inputs[1], inputs[0])

    @staticmethod
    def rescales(quants: Sequence[Quant], result: Quant) -> tuple[Rescale, Rescale]:
        """For values from 0 up, and for the products of the others with their slopes."""
        above, below = quants[0].scale / result.scale, quants[0].scale * quants[1].scale / result.scale
        return Rescale.of(above, "twice"), Rescale.of(below, "twice")

    def integer(self, inputs: Sequence[Array], quants: Sequence[Quant], result: Quant) -> Array:
        values, (above, below) = quants[0].center(inputs[0]), self.rescales(quants, result)
        steps = np.where(values < 0, below.apply(values * quants[1].center(inputs[1])), above.apply(values))
        return result.saturate(steps + result.zero_point)
