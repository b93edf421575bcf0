"""A gain and an offset for each channel: input scaling, a frozen batch norm, or a pool's trained weights."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.op import Op, Trace
from mcugen.ir.ops.channels import channel_sums, spread
from mcugen.ir.tensor import Axes, Shape, Tensor


@dataclass(frozen=True, eq=False)
class Affine(Op):
    """value * gain + offset along the last axis. Float only: passes fold it away or make it a convolution."""

    kind = "affine"
    trained = ("gain", "offset")

    gain: Array
    offset: Array

    def shape(self, *inputs: Shape) -> Shape:
        if not self.gain.shape == self.offset.shape == inputs[0][-1:]:
            raise McugenError(f"it needs a gain and an offset for each of {inputs[0][-1]} channels")
        return inputs[0]

    def is_identity(self, source: Tensor, result: Tensor) -> bool:
        return bool(np.all(self.gain == 1) and np.all(self.offset == 0))

    def forward(self, inputs: Sequence[Array]) -> Array:
        result: Array = inputs[0] * spread(self.gain, inputs[0])
        if self.offset.any():
            result += spread(self.offset, result)
        return result

    def trace(self, inputs: Sequence[Array], random: np.random.Generator) -> Trace:
        return Trace(
            self.forward(inputs),
            lambda gradient: [gradient * spread(self.gain, gradient)],
            lambda gradient: [channel_sums(gradient * inputs[0]), channel_sums(gradient)],
        )

    def check_numbers(self, quants: Sequence[Quant], result: Quant | None) -> None:
        if result or not (np.isfinite(self.gain).all() and np.isfinite(self.offset).all()):
            raise McugenError("it works on finite floats only")

    def permuted(self, axes: Axes) -> Op | None:
        return self if axes[-1] == len(axes) - 1 else None
