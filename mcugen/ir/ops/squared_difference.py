"""The square of a difference, element by element."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcugen.ir.numerics import Array, Quant, Rescale
from mcugen.ir.ops.binary import Binary


@dataclass(frozen=True, eq=False)
class SquaredDifference(Binary):
    """In integers it is TFLite Micro's: as a subtraction, but with only the headroom that a square leaves."""

    kind = "squared_difference"

    def forward(self, inputs: Sequence[Array]) -> Array:
        return np.asarray(np.square(inputs[0] - inputs[1]))

    @staticmethod
    def rescales(quants: Sequence[Quant], result: Quant) -> tuple[int, Rescale, Rescale, Rescale]:
        """The bits that both inputs are shifted up by, their two rescales, and the square's."""
        headroom = 0 if any(quant.dtype == "int16" for quant in quants) else 7
        common = 2 * max(quant.scale for quant in quants)
        first, second = (Rescale.of(quant.scale / common, "twice") for quant in quants)
        return headroom, first, second, Rescale.of(common * common / (4**headroom * result.scale), "twice")

    def integer(self, inputs: Sequence[Array], quants: Sequence[Quant], result: Quant) -> Array:
        headroom, *to_common, to_result = self.rescales(quants, result)
        terms = [to_common[side].apply(quants[side].center(inputs[side]) << headroom) for side in (0, 1)]
        return result.saturate(to_result.apply(self.forward(terms)) + result.zero_point)
