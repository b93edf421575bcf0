"""A constant border."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.graph import Op, Shape, Trace
from mcugen.ir.numerics import Array, Quant

Widths = tuple[tuple[int, int], ...]  # before and after, for each axis from the first


def bordered(values: Array, widths: Widths, fill: float) -> Array:
    """As np.pad, whose set-up takes longer than a small layer's arithmetic."""
    grown = [size + sum(width) for size, width in zip(values.shape, widths, strict=False)]
    result = np.full((*grown, *values.shape[len(widths) :]), fill, values.dtype)
    inside(result, widths)[...] = values
    return result


def inside(padded: Array, widths: Widths) -> Array:
    """A view without the border."""
    sizes = zip(padded.shape, widths, strict=False)
    return padded[tuple(slice(before, size - after) for size, (before, after) in sizes)]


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

    def forward(self, inputs: Sequence[Array]) -> Array:
        return bordered(inputs[0], self.widths, self.value)

    def trace(self, inputs: Sequence[Array], random: np.random.Generator) -> Trace:
        return Trace(self.forward(inputs), lambda gradient: [inside(gradient, self.widths)])

    def integer(self, inputs: Sequence[Array], quants: Sequence[Quant], result: Quant) -> Array:
        return bordered(inputs[0], self.widths, int(result.quantize(self.value)))
