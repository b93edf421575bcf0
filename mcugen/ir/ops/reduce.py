"""The sum or the least along one axis, which keeps a size of 1. The mean and the largest are pools."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array, Quant, Rescale
from mcugen.ir.op import Op
from mcugen.ir.tensor import Axes, Shape, shape_text


@dataclass(frozen=True, eq=False)
class Reduction(Op):
    axis: int = 1

    def shape(self, *inputs: Shape) -> Shape:
        if not 0 <= self.axis < len(inputs[0]):
            raise McugenError(f"its {shape_text(inputs[0])} input has no axis {self.axis}")
        return *inputs[0][: self.axis], 1, *inputs[0][self.axis + 1 :]

    def permuted(self, axes: Axes) -> Op:
        return replace(self, axis=axes.index(self.axis))

    def keeps_channels(self, source: Shape) -> bool:
        return self.axis < len(source) - 1


@dataclass(frozen=True, eq=False)
class Sum(Reduction):
    kind = "sum"

    def forward(self, inputs: Sequence[Array]) -> Array:
        return np.asarray(inputs[0].sum(axis=self.axis, keepdims=True))

    @staticmethod
    def rescale(source: Quant, result: Quant) -> Rescale:
        return Rescale.of(source.scale / result.scale, "twice")

    def integer(self, inputs: Sequence[Array], quants: Sequence[Quant], result: Quant) -> Array:
        sums = self.forward([quants[0].center(inputs[0])])
        return result.saturate(self.rescale(quants[0], result).apply(sums) + result.zero_point)


@dataclass(frozen=True, eq=False)
class Least(Reduction):
    kind = "least"
    keeps_quant = True

    def forward(self, inputs: Sequence[Array]) -> Array:
        return np.asarray(inputs[0].min(axis=self.axis, keepdims=True))
