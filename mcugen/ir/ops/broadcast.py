"""Repeating a tensor along its axes of size 1. The backend makes it a view with strides of 0."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.op import Bounds, Op
from mcugen.ir.tensor import Axes, Layout, Shape, pick, shape_text


@dataclass(frozen=True, eq=False)
class Broadcast(Op):
    kind = "broadcast"
    keeps_quant = takes_int32 = True

    to: Shape

    def shape(self, *inputs: Shape) -> Shape:
        sizes = zip(inputs[0], self.to, strict=False)
        if len(inputs[0]) != len(self.to) or any(size not in (1, wanted) for size, wanted in sizes):
            raise McugenError(f"{shape_text(inputs[0])} cannot be repeated to {shape_text(self.to)}")
        return self.to

    def forward(self, inputs: Sequence[Array]) -> Array:
        return np.broadcast_to(inputs[0], (*self.to, inputs[0].shape[-1])).copy()

    def permuted(self, axes: Axes) -> Op:
        return Broadcast(pick(self.to, axes))

    def view(self, source: Layout) -> Layout:
        by_axis = zip(source.shape, self.to, source.strides, strict=True)
        return Layout(self.to, tuple(stride * (size == wanted) for size, wanted, stride in by_axis), source.start)

    def keeps_channels(self, source: Shape) -> bool:
        return source[-1] == self.to[-1]

    def for_channels(self, kept: Array) -> Op:
        return Broadcast((*self.to[:-1], len(kept)))

    @property
    def fills(self) -> tuple[float, ...]:
        return ()

    def bounds_of(self, source: Bounds, inputs: Sequence[Quant], result: Quant) -> Bounds:
        return np.resize(source[0], self.to[-1]), np.resize(source[1], self.to[-1])
