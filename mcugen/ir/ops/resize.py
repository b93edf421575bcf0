"""Bilinear resizing. Nearest resizing is a Gather."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcugen import limits
from mcugen.errors import McugenError
from mcugen.ir.numerics import Array, Quant, shift_round_away
from mcugen.ir.op import Bounds, Op
from mcugen.ir.tensor import Axes, Shape, shape_text
from mcugen.ir.window import SWAP_ROWS_AND_COLUMNS

FRACTION_BITS = 10  # of a position, in the integer form; TFLite Micro's


def fixed_positions(positions: Array) -> Array:
    return np.asarray(np.rint(positions.astype(np.float64) * (1 << FRACTION_BITS)), np.int64)


@dataclass(frozen=True, eq=False)
class Resize(Op):
    """Each row and column of the result lies at a position in the input, from 0 to its last index.

    Integers are mixed as they are, with their zero point, and halves round away from 0.
    """

    kind = "resize"
    keeps_quant = True

    rows: Array
    columns: Array

    def shape(self, *inputs: Shape) -> Shape:
        if len(inputs[0]) != 3 or not all(map(_fits, (self.rows, self.columns), inputs[0])):
            raise McugenError(f"it needs lists of positions within a map, but gets {shape_text(inputs[0])}")
        limits.check(
            "its resized rows", len(self.rows) * inputs[0][1] * inputs[0][2], limits.TENSOR_ELEMENTS, "elements"
        )
        return len(self.rows), len(self.columns), inputs[0][2]

    def forward(self, inputs: Sequence[Array]) -> Array:
        values = inputs[0]
        for axis, positions in enumerate((self.rows, self.columns)):
            fraction, before = np.modf(positions.astype(np.float32))
            values = _mixed(values, axis, before.astype(np.intp), fraction.astype(values.dtype), 1)
        return values

    def integer(self, inputs: Sequence[Array], quants: Sequence[Quant], result: Quant) -> Array:
        values, one = inputs[0].astype(np.int64), 1 << FRACTION_BITS
        for axis, positions in enumerate((self.rows, self.columns)):
            values = _mixed(values, axis, *np.divmod(fixed_positions(positions), one), one)
        return shift_round_away(values, 2 * FRACTION_BITS).astype(result.dtype)

    def permuted(self, axes: Axes) -> Op | None:
        return Resize(self.columns, self.rows) if axes == SWAP_ROWS_AND_COLUMNS else None

    def keeps_channels(self, source: Shape) -> bool:
        return True

    @property
    def passes_gains(self) -> bool:
        return True

    def commutes_with(self, gain: Array, offset: Array) -> bool:
        return True

    def bounds_of(self, source: Bounds, inputs: Sequence[Quant], result: Quant) -> Bounds:
        return source


def _fits(positions: Array, size: int) -> bool:
    return positions.ndim == 1 and len(positions) > 0 and 0 <= positions.min() <= positions.max() <= size - 1


def _mixed(values: Array, axis: int, before: Array, fraction: Array, one: int) -> Array:
    share = fraction.reshape(-1, *[1] * (values.ndim - axis - 1))
    return np.asarray(values.take(before, axis) * (one - share) + values.take(before + (fraction > 0), axis) * share)
