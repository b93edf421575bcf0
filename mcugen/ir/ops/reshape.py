"""Another shape for the same values in the same order."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.graph import Op, Shape, Trace, shape_text
from mcugen.ir.numerics import Array


@dataclass(frozen=True, eq=False)
class Reshape(Op):
    kind = "reshape"
    keeps_quant = True

    to: Shape

    def shape(self, *inputs: Shape) -> Shape:
        if math.prod(self.to) != math.prod(inputs[0]):
            raise McugenError(f"{shape_text(inputs[0])} values cannot become {shape_text(self.to)}")
        return self.to

    def forward(self, inputs: Sequence[Array]) -> Array:
        return inputs[0].reshape(*self.to, inputs[0].shape[-1])

    def trace(self, inputs: Sequence[Array], random: np.random.Generator) -> Trace:
        return Trace(self.forward(inputs), lambda gradient: [gradient.reshape(inputs[0].shape)])

    @property
    def keeps_order(self) -> bool:
        return True
