"""A fixed tensor, as an input of an addition, multiplication or concatenation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.graph import Op, Shape
from mcugen.ir.numerics import Array, Quant


@dataclass(frozen=True, eq=False)
class Constant(Op):
    """Its result is a batch of one, which the interpreter repeats."""

    kind = "constant"
    arity = 0

    values: Array  # float, or of the result's integer type

    def shape(self, *inputs: Shape) -> Shape:
        return self.values.shape

    def forward(self, inputs: Sequence[Array]) -> Array:
        return self.values[..., None]

    def integer(self, inputs: Sequence[Array], quants: Sequence[Quant], result: Quant) -> Array:
        return self.forward(inputs)

    def check_numbers(self, quants: Sequence[Quant], result: Quant | None) -> None:
        if not (self.values.dtype == result.dtype if result else self.values.dtype.kind == "f"):
            raise McugenError(f"its values cannot be {self.values.dtype}")
        if not np.isfinite(self.values).all():
            raise McugenError("its values must be finite")
