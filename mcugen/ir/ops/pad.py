"""A constant border."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.op import Op, Trace
from mcugen.ir.tensor import Axes, Shape, Tensor, pick
from mcugen.ir.window import Widths, bordered, inside


@dataclass(frozen=True, eq=False)
class Pad(Op):
    kind = "pad"
    keeps_quant = True

    widths: Widths
    value: float = 0.0  # a real value, in an integer graph too

    def shape(self, *inputs: Shape) -> Shape:
        if len(self.widths) != len(inputs[0]) or min(map(min, self.widths)) < 0 or not np.isfinite(self.value):
            raise McugenError("it needs two widths of 0 or more for each axis, and a finite value")
        return tuple(size + sum(width) for size, width in zip(inputs[0], self.widths, strict=True))

    def is_identity(self, source: Tensor, result: Tensor) -> bool:
        return source.shape == result.shape

    def forward(self, inputs: Sequence[Array]) -> Array:
        return bordered(inputs[0], self.widths, self.value)

    def trace(self, inputs: Sequence[Array], random: np.random.Generator) -> Trace:
        return Trace(self.forward(inputs), lambda gradient: [inside(gradient, self.widths)])

    def integer(self, inputs: Sequence[Array], quants: Sequence[Quant], result: Quant) -> Array:
        return bordered(inputs[0], self.widths, int(result.quantize(self.value)))

    def permuted(self, axes: Axes) -> Op:
        return replace(self, widths=pick(self.widths, axes))

    @property
    def fills(self) -> tuple[float, ...]:
        return (self.value,)

    @property
    def passes_gains(self) -> bool:
        return self.value == 0 and not any(self.widths[-1])
