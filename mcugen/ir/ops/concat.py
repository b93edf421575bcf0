"""Joining tensors along an axis."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array
from mcugen.ir.op import Op, Trace
from mcugen.ir.tensor import Axes, Shape, Tensor, shape_text


@dataclass(frozen=True, eq=False)
class Concat(Op):
    kind = "concat"
    arity = None
    keeps_quant = takes_int32 = True

    axis: int  # from 0

    def shape(self, *inputs: Shape) -> Shape:
        others = {(shape[: self.axis], shape[self.axis + 1 :]) for shape in inputs}
        if len(others) > 1 or not 0 <= self.axis < min(map(len, inputs)):
            raise McugenError(f"{', '.join(map(shape_text, inputs))} cannot be joined along axis {self.axis}")
        before, after = others.pop()
        return (*before, sum(shape[self.axis] for shape in inputs), *after)

    def is_identity(self, source: Tensor, result: Tensor) -> bool:
        return source.shape == result.shape

    def forward(self, inputs: Sequence[Array]) -> Array:
        return np.concatenate(inputs, axis=self.axis)

    def trace(self, inputs: Sequence[Array], random: np.random.Generator) -> Trace:
        ends = np.cumsum([part.shape[self.axis] for part in inputs[:-1]], dtype=int)
        return Trace(self.forward(inputs), lambda gradient: np.split(gradient, ends, self.axis))

    def step_axis(self, axis: int, source: Shape) -> int | None:
        return None if axis == self.axis else axis

    def permuted(self, axes: Axes) -> Op:
        return Concat(axes.index(self.axis))

    @property
    def passes_gains(self) -> bool:
        return True
