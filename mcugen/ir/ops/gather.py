"""Picks rows, columns and channels of a map by fixed indices: nearest resizing, a mirrored border, a shuffle."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.op import Bounds, Op
from mcugen.ir.tensor import Axes, Shape, pick, shape_text


@dataclass(frozen=True, eq=False)
class Gather(Op):
    """None takes an axis as it is."""

    kind = "gather"
    keeps_quant = takes_int32 = True

    rows: Array | None = None
    columns: Array | None = None
    channels: Array | None = None

    @property
    def indices(self) -> tuple[Array | None, ...]:
        return self.rows, self.columns, self.channels

    def shape(self, *inputs: Shape) -> Shape:
        by_axis = list(zip(self.indices, inputs[0], strict=False))
        if len(inputs[0]) != 3 or not all(taken is None or _fits(taken, size) for taken, size in by_axis):
            raise McugenError(f"it needs lists of indices into a map, but gets {shape_text(inputs[0])}")
        return tuple(size if taken is None else len(taken) for taken, size in by_axis)

    def forward(self, inputs: Sequence[Array]) -> Array:
        values = inputs[0]
        growing = [
            (len(taken) / values.shape[at], at, taken) for at, taken in enumerate(self.indices) if taken is not None
        ]
        for _, axis, taken in sorted(growing):  # so that nothing between is larger than both ends
            values = values.take(taken, axis)
        return values

    def permuted(self, axes: Axes) -> Op:
        return Gather(*pick(self.indices, axes))

    def keeps_channels(self, source: Shape) -> bool:
        return self.channels is None

    @property
    def passes_gains(self) -> bool:
        return self.channels is None

    @property
    def fills(self) -> tuple[float, ...]:
        return ()

    def commutes_with(self, gain: Array, offset: Array) -> bool:
        return self.channels is None

    def bounds_of(self, source: Bounds, inputs: Sequence[Quant], result: Quant) -> Bounds:
        return source if self.channels is None else (source[0][self.channels], source[1][self.channels])


def axis_by_axis(positions: Array, source: Shape) -> list[Array] | None:
    """The indices along each axis that pick these positions from a packed tensor, if there are such."""
    if positions.ndim != len(source):
        return None
    edges = (np.moveaxis(positions, axis, -1)[(0,) * (len(source) - 1)] for axis in range(len(source)))
    indices = [np.unravel_index(edge, source)[axis] for axis, edge in enumerate(edges)]
    return indices if np.array_equal(np.ravel_multi_index(np.ix_(*indices), source), positions) else None


def _fits(taken: Array, size: int) -> bool:
    return taken.ndim == 1 and taken.dtype.kind == "i" and len(taken) > 0 and 0 <= taken.min() <= taken.max() < size
