"""Functions of one int16 value, computed as TFLite Micro does. A table with a knot every 128 inputs would differ."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array, Quant, Rescale
from mcugen.ir.op import Op
from mcugen.ir.ops import fixed_point, logistic
from mcugen.ir.ops.activation import Activation
from mcugen.ir.tensor import Axes, Tensor
from mcugen.ir.window import ONE_TAP, Window

STRAIGHT, CURVED = ("identity", "leaky_relu"), ("tanh", "sigmoid")
NEAR_POWER = 1e-3  # octaves; a scale so near a power of two counts as that
ROOT_BITS = 20  # of the fraction, in a reciprocal root


def root_rescale(source: Quant, result: Quant) -> Rescale:
    return Rescale.of(2.0**-ROOT_BITS / (source.scale**0.5 * result.scale), "twice")


def reciprocal_roots(steps: Array, source: Quant, result: Quant) -> Array:
    """In the result's steps, of a row of the input's. From 0 down, they are past any result."""
    root, right = fixed_point.reciprocal_root(np.maximum(steps, 1))
    roots = fixed_point.multiply(root, 1 << (ROOT_BITS - right))
    return np.where(steps > 0, root_rescale(source, result).apply(roots[None])[0], 1 << 16)


@dataclass(frozen=True, eq=False)
class ShortActivation(Activation):
    kind = "short_activation"
    pointwise = False  # no epilogue can hold it

    def rescales(self, source: Quant, result: Quant) -> tuple[Rescale, Rescale]:
        """Of a straight function: for the inputs from zero up, and for the size of those below."""
        slope = abs(self.slope) if self.function == "leaky_relu" else 1
        above, below = (Rescale.of(source.scale * each / result.scale, "twice") for each in (1, slope))
        return above, below

    def to_thirds(self, source: Quant) -> tuple[int, int]:
        """Of a curve: the factor and the right shift that give its input in steps of 1 / (3 * 4096)."""
        octaves = math.log2(source.scale) + logistic.INPUT_BITS
        if abs(octaves - round(octaves)) < NEAR_POWER and round(octaves) in (0, int(self.function == "tanh")):
            return 3 << round(octaves), 0
        factor, shift = source.scale * (3 << logistic.INPUT_BITS), 0
        while factor <= 32767 / 2 and shift <= 30:
            factor, shift = 2 * factor, shift + 1
        return int(factor), shift

    def integer(self, inputs: Sequence[Array], quants: Sequence[Quant], result: Quant) -> Array:
        steps = quants[0].center(inputs[0]).reshape(1, -1)
        if self.function in STRAIGHT:
            above, below = self.rescales(quants[0], result)
            lower = below.apply(-steps if self.function == "leaky_relu" and self.slope < 0 else steps)
            found = np.where(steps < 0, lower, above.apply(steps)) + result.zero_point
        elif self.function == "rsqrt":
            found = reciprocal_roots(steps[0], quants[0], result) + result.zero_point
        else:
            factor, shift = self.to_thirds(quants[0])
            thirds = (steps * factor + (1 << shift >> 1)) >> shift
            found = logistic.tanh_of_thirds(thirds) if self.function == "tanh" else logistic.sigmoid_of_thirds(thirds)
        return result.saturate(found).reshape(inputs[0].shape)

    def check_numbers(self, quants: Sequence[Quant], result: Quant | None) -> None:
        if not (result and quants[0].dtype == "int16" and np.isfinite(self.slope)):
            raise McugenError("it takes int16, and a finite slope")
        if self.function in STRAIGHT:
            self.rescales(quants[0], result)
            return
        if self.function == "rsqrt":
            root_rescale(quants[0], result)
            return
        if self.function not in CURVED:
            raise McugenError(f"{self.function} has no form for int16")
        is_unit = result.dtype == "int16" and abs(math.log2(result.scale) + logistic.RESULT_BITS) < NEAR_POWER
        if not is_unit or quants[0].zero_point or result.zero_point:
            raise McugenError("its result must be int16 with scale 1/32768, and both zero points 0")
        if self.to_thirds(quants[0])[0] > 32767:
            raise McugenError(f"its input's scale {quants[0].scale} is too coarse")

    def quantized(self, inputs: Sequence[Tensor], results: Sequence[Tensor]) -> Op:
        return self

    def permuted(self, axes: Axes) -> Op:
        return self

    @property
    def reach(self) -> Window:
        return ONE_TAP

    @property
    def passes_gains(self) -> bool:
        return False
