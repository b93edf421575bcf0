"""Another shape for the same values in the same order."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.op import Bounds, Op, Trace
from mcugen.ir.tensor import Layout, Shape, shape_text


@dataclass(frozen=True, eq=False)
class Reshape(Op):
    kind = "reshape"
    keeps_quant = takes_int32 = True
    rearranges = True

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

    def view(self, source: Layout) -> Layout | None:
        """Each new axis must lie within a run of old ones that has no gaps."""
        runs: list[tuple[int, int]] = []  # sizes and strides, the fastest first
        for size, stride in zip(source.shape[::-1], source.strides[::-1], strict=True):
            if runs and stride == math.prod(runs[-1]):
                runs[-1] = runs[-1][0] * size, runs[-1][1]
            elif size > 1:
                runs.append((size, stride))
        strides, (left, stride) = list[int](), runs.pop(0) if runs else (1, 1)
        for size in self.to[::-1]:
            if left == 1 and runs:
                left, stride = runs.pop(0)
            if left % size:
                return None
            strides.insert(0, stride)
            left, stride = left // size, stride * size
        return Layout(self.to, tuple(strides), source.start)

    def step_axis(self, axis: int, source: Shape) -> int | None:
        place = math.prod(source[:axis]), source[axis]
        return next((at for at, size in enumerate(self.to) if (math.prod(self.to[:at]), size) == place), None)

    def for_steps(self, axis: int, count: int) -> Op:
        return Reshape((*self.to[:axis], count, *self.to[axis + 1 :]))

    def keeps_channels(self, source: Shape) -> bool:
        return source[-1] == self.to[-1]

    def for_channels(self, kept: Array) -> Op:
        return Reshape((*self.to[:-1], len(kept)))

    @property
    def passes_gains(self) -> bool:
        return True

    def bounds_of(self, source: Bounds, inputs: Sequence[Quant], result: Quant) -> Bounds | None:
        return source if len(source[0]) == self.to[-1] else None
