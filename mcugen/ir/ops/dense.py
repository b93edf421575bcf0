"""A fully connected layer."""

from dataclasses import dataclass

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array
from mcugen.ir.op import Trace
from mcugen.ir.ops.linear import Linear
from mcugen.ir.tensor import Shape, shape_text


@dataclass(frozen=True, eq=False, kw_only=True)
class Dense(Linear):
    """Takes a vector; weight is [outputs, inputs]."""

    kind = "dense"

    def shape(self, *inputs: Shape) -> Shape:
        if self.weight.ndim != 2 or inputs[0] != self.weight.shape[1:]:
            raise McugenError(f"its {shape_text(self.weight.shape)} weights do not fit {shape_text(inputs[0])} inputs")
        return self.weight.shape[:1]

    def sums(self, values: Array, weight: Array) -> Array:
        return weight @ values

    def trace_sums(self, values: Array) -> Trace:
        return Trace(
            self.weight @ values,
            lambda gradient: [self.weight.T @ gradient],
            lambda gradient: [gradient @ values.T],
        )

    def macs(self, result: Shape) -> int:
        return self.weight.size
