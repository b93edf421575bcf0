"""Reordering axes."""

from collections.abc import Sequence
from dataclasses import dataclass

from mcugen.errors import McugenError
from mcugen.ir.graph import Op, Shape, shape_text
from mcugen.ir.numerics import Array


@dataclass(frozen=True, eq=False)
class Transpose(Op):
    kind = "transpose"
    keeps_quant = True

    axes: tuple[int, ...]  # as NumPy's transpose takes them

    def shape(self, *inputs: Shape) -> Shape:
        if sorted(self.axes) != list(range(len(inputs[0]))):
            raise McugenError(f"{self.axes} is no order for the axes of {shape_text(inputs[0])}")
        return tuple(inputs[0][axis] for axis in self.axes)

    def forward(self, inputs: Sequence[Array]) -> Array:
        return inputs[0].transpose(*self.axes, len(self.axes))
