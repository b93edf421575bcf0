"""Addition and subtraction."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array, Quant, Rescale
from mcugen.ir.op import Trace
from mcugen.ir.ops.binary import Binary


@dataclass(frozen=True, eq=False)
class Add(Binary):
    """In integers it is TFLite Micro's: shift both inputs up, bring them to one scale, add, and rescale."""

    kind = "add"

    subtract: bool = False
    short_headroom: int = 14  # bits, for int16; TFLite Micro takes 15

    def forward(self, inputs: Sequence[Array]) -> Array:
        return np.asarray(inputs[0] - inputs[1] if self.subtract else inputs[0] + inputs[1])

    def trace(self, inputs: Sequence[Array], random: np.random.Generator) -> Trace:
        def to_inputs(gradient: Array) -> list[Array]:
            first, second = (_summed_to(values.shape, gradient) for values in inputs)
            return [first, -second if self.subtract else second]

        return Trace(self.forward(inputs), to_inputs)

    def rescales(self, quants: Sequence[Quant], result: Quant) -> tuple[int, Rescale, Rescale, Rescale]:
        """The bits that both inputs are shifted up by, their two rescales, and the sum's."""
        headroom = self.short_headroom if any(quant.dtype == "int16" for quant in quants) else 20
        common = 2 * max(quant.scale for quant in quants)
        first, second = (Rescale.of(quant.scale / common, "twice") for quant in quants)
        return headroom, first, second, Rescale.of(common / ((1 << headroom) * result.scale), "twice")

    def integer(self, inputs: Sequence[Array], quants: Sequence[Quant], result: Quant) -> Array:
        headroom, *to_common, to_result = self.rescales(quants, result)
        terms = [to_common[side].apply(quants[side].center(inputs[side]) << headroom) for side in (0, 1)]
        return result.saturate(to_result.apply(self.forward(terms)) + result.zero_point)

    def check_numbers(self, quants: Sequence[Quant], result: Quant | None) -> None:
        if self.short_headroom not in (14, 15):
            raise McugenError("its headroom must be 14 or 15 bits")

    @property
    def passes_gains(self) -> bool:
        return True


def _summed_to(shape: tuple[int, ...], gradient: Array) -> Array:
    """The gradient of an input that was repeated along its axes of size 1."""
    repeated = tuple(axis for axis, size in enumerate(shape) if size != gradient.shape[axis])
    return gradient.sum(axis=repeated, keepdims=True) if repeated else gradient
