"""A fixed tensor, as an input of an addition, multiplication or concatenation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.op import Op
from mcugen.ir.tensor import Axes, Shape, Tensor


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

    def permuted(self, axes: Axes) -> Op:
        return Constant(np.ascontiguousarray(self.values.transpose(axes)))

    def quantized(self, inputs: Sequence[Tensor], results: Sequence[Tensor]) -> Op:
        assert results[0].quant
        return Constant(results[0].quant.quantize(self.values))
