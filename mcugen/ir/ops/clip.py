"""Clamping: ReLU, ReLU6 and the like."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.op import Bounds, Op, Range, Trace
from mcugen.ir.tensor import Shape, Tensor


@dataclass(frozen=True, eq=False)
class Clip(Op):
    """The bounds are real values, in an integer graph too. The defaults make a ReLU."""

    kind = "clip"
    keeps_quant = True
    pointwise = True

    low: float | None = 0.0
    high: float | None = None

    @property
    def bounds(self) -> tuple[float, float]:
        return -np.inf if self.low is None else self.low, np.inf if self.high is None else self.high

    def integer_bounds(self, quant: Quant) -> tuple[int, int]:
        low, high = quant.quantize(self.bounds)
        return int(low), int(high)

    def shape(self, *inputs: Shape) -> Shape:
        if not self.bounds[0] <= self.bounds[1]:
            raise McugenError("its lower bound is above its upper bound")
        return inputs[0]

    def is_identity(self, source: Tensor, result: Tensor) -> bool:
        quant = result.quant
        return self.integer_bounds(quant) == (quant.low, quant.high) if quant else self.bounds == (-np.inf, np.inf)

    def forward(self, inputs: Sequence[Array]) -> Array:
        return np.asarray(inputs[0].clip(*self.bounds))  # NumPy is four times as fast with both bounds

    def trace(self, inputs: Sequence[Array], random: np.random.Generator) -> Trace:
        result = self.forward(inputs)
        return Trace(result, lambda gradient: [gradient * (result == inputs[0])])

    def integer(self, inputs: Sequence[Array], quants: Sequence[Quant], result: Quant) -> Array:
        return np.asarray(np.clip(inputs[0], *self.integer_bounds(result)))

    @property
    def never_falls(self) -> bool:
        return True

    @property
    def passes_gains(self) -> bool:
        """As long as the gain takes no value past a bound other than 0."""
        return self.bounds[0] <= 0 <= self.bounds[1]

    @property
    def result_range(self) -> Range:
        return self.bounds

    def bounds_of(self, source: Bounds, inputs: Sequence[Quant], result: Quant) -> Bounds:
        return np.clip(source[0], *self.integer_bounds(result)), np.clip(source[1], *self.integer_bounds(result))
