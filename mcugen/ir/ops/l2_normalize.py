"""Scales each row of the last axis to a length of 1."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array, Quant, shift_round_away
from mcugen.ir.op import Op, Range
from mcugen.ir.ops import fixed_point
from mcugen.ir.tensor import Axes, Shape
from mcugen.ir.window import ONE_TAP, Window


@dataclass(frozen=True, eq=False)
class L2Normalize(Op):
    """In integers it is TFLite Micro's, for a result of any scale."""

    kind = "l2_normalize"

    shortest: float = 1e-6  # in floats, a shorter row counts as this long

    def shape(self, *inputs: Shape) -> Shape:
        return inputs[0]

    def forward(self, inputs: Sequence[Array]) -> Array:
        lengths = np.sqrt(np.square(inputs[0]).sum(axis=-2, keepdims=True))
        return np.asarray(inputs[0] / np.maximum(lengths, self.shortest))

    def integer(self, inputs: Sequence[Array], quants: Sequence[Quant], result: Quant) -> Array:
        values, (factor, power) = quants[0].center(inputs[0]), fixed_point.steps_in_one(result)
        root, right = fixed_point.reciprocal_root(np.square(values).sum(axis=-2, keepdims=True))
        root = root if factor is None else fixed_point.multiply(root, factor)
        products = fixed_point.multiply(values << np.maximum(power - right, 0), root)
        return result.saturate(shift_round_away(products, np.maximum(right - power, 0)) + result.zero_point)

    def check_numbers(self, quants: Sequence[Quant], result: Quant | None) -> None:
        if not 0 < self.shortest < np.inf:
            raise McugenError("its shortest length must be above 0")
        if result and not 2.0**-23 <= result.scale <= 2:
            raise McugenError(f"its result's scale {result.scale} is out of reach")

    def permuted(self, axes: Axes) -> Op | None:
        return self if axes[-1] == len(axes) - 1 else None

    @property
    def reach(self) -> Window:
        return ONE_TAP

    @property
    def result_range(self) -> Range:
        return -1.0, 1.0
