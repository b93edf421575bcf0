"""Reordering axes."""

from collections.abc import Sequence
from dataclasses import dataclass

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array
from mcugen.ir.op import Op
from mcugen.ir.tensor import Axes, Layout, Shape, inverse, pick, shape_text


@dataclass(frozen=True, eq=False)
class Transpose(Op):
    kind = "transpose"
    keeps_quant = takes_int32 = True
    rearranges = True

    axes: Axes

    def shape(self, *inputs: Shape) -> Shape:
        if sorted(self.axes) != list(range(len(inputs[0]))):
            raise McugenError(f"{self.axes} is no order for the axes of {shape_text(inputs[0])}")
        return tuple(inputs[0][axis] for axis in self.axes)

    def forward(self, inputs: Sequence[Array]) -> Array:
        return inputs[0].transpose(*self.axes, len(self.axes))

    def step_axis(self, axis: int, source: Shape) -> int | None:
        return self.axes.index(axis)

    def permuted(self, axes: Axes) -> Op:
        return Transpose(pick(inverse(axes), pick(self.axes, axes)))

    def view(self, source: Layout) -> Layout:
        return Layout(pick(source.shape, self.axes), pick(source.strides, self.axes), source.start)
