"""What operators of two tensors share."""

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.op import Op
from mcugen.ir.tensor import Axes, Shape, shape_text


class Binary(Op):
    """Both inputs have the same number of axes; an axis of size 1 is repeated to fit the other."""

    arity = 2

    def shape(self, *inputs: Shape) -> Shape:
        first, second = inputs
        if len(first) != len(second) or any(a != b and 1 not in (a, b) for a, b in zip(first, second, strict=True)):
            raise McugenError(f"its inputs {shape_text(first)} and {shape_text(second)} do not fit each other")
        return np.broadcast_shapes(first, second)

    def step_axis(self, axis: int, source: Shape) -> int | None:
        return axis

    def permuted(self, axes: Axes) -> Op:
        return self
