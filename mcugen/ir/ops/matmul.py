"""The matrix product of two tensors, as in attention."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.numerics import SUM_LIMIT, Array, Quant, Rescale
from mcugen.ir.op import Op
from mcugen.ir.tensor import Shape, shape_text


@dataclass(frozen=True, eq=False)
class MatMul(Op):
    """[..., rows, depth] times [..., depth, columns]. A leading axis of size 1 is repeated to fit the other's."""

    kind = "matmul"
    arity = 2

    depth: int
    gain: float = 1.0  # multiplies the result; above 0
    factor: Rescale | None = None  # in integers, where a file rounds the one that follows from the scales

    def shape(self, *inputs: Shape) -> Shape:
        first, second = inputs
        fits = len(first) == len(second) >= 2 and first[-1] == second[-2] == self.depth
        if not fits or any(a != b and 1 not in (a, b) for a, b in zip(first[:-2], second[:-2], strict=True)):
            raise McugenError(f"its inputs {shape_text(first)} and {shape_text(second)} do not fit each other")
        return *np.broadcast_shapes(first[:-2], second[:-2]), first[-2], second[-1]

    @staticmethod
    def sums(first: Array, second: Array) -> Array:
        matrices = (np.ascontiguousarray(np.moveaxis(values, -1, 0)) for values in (first, second))
        return np.ascontiguousarray(np.moveaxis(np.matmul(*matrices), 0, -1))

    def forward(self, inputs: Sequence[Array]) -> Array:
        return self.sums(*inputs) * self.gain

    def rescale(self, quants: Sequence[Quant], result: Quant) -> Rescale:
        return self.factor or Rescale.of(quants[0].scale * quants[1].scale * self.gain / result.scale, "twice")

    def integer(self, inputs: Sequence[Array], quants: Sequence[Quant], result: Quant) -> Array:
        sums = self.sums(*(quants[side].center(inputs[side]).astype(np.float64) for side in (0, 1)))  # exact
        return result.saturate(self.rescale(quants, result).apply(sums.astype(np.int64)) + result.zero_point)

    def largest_sum(self, quants: Sequence[Quant]) -> int:
        return self.depth * math.prod(max(q.high - q.zero_point, q.zero_point - q.low) for q in quants)

    def check_numbers(self, quants: Sequence[Quant], result: Quant | None) -> None:
        if not 0 < self.gain < np.inf:
            raise McugenError(f"its gain must be above 0, not {self.gain}")
        if self.factor and len(self.factor.shift) != 1:
            raise McugenError("it needs one rescaling factor")
        if result and self.largest_sum(quants) >= SUM_LIMIT:
            raise McugenError("its sums could pass 2^46")

    def macs(self, result: Shape) -> int:
        return math.prod(result) * self.depth
