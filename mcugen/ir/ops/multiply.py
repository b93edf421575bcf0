"""Multiplication, element by element."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcugen.ir.numerics import Array, Quant, Rescale
from mcugen.ir.ops.binary import Binary


@dataclass(frozen=True, eq=False)
class Multiply(Binary):
    kind = "multiply"

    def forward(self, inputs: Sequence[Array]) -> Array:
        return np.asarray(inputs[0] * inputs[1])

    @staticmethod
    def rescale(quants: Sequence[Quant], result: Quant) -> Rescale:
        return Rescale.of(quants[0].scale * quants[1].scale / result.scale, "twice")

    def integer(self, inputs: Sequence[Array], quants: Sequence[Quant], result: Quant) -> Array:
        products = quants[0].center(inputs[0]) * quants[1].center(inputs[1])
        return result.saturate(self.rescale(quants, result).apply(products) + result.zero_point)
