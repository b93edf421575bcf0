"""Functions of one value. In integers each is a table; `identity` only changes the scale.

`table` has no float form: it stands for several functions in a row.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array, Quant, round_away
from mcugen.ir.op import EVERYTHING, Op, Range, Trace
from mcugen.ir.ops.curves import CURVES, sigmoid
from mcugen.ir.ops.fixed_point import bit_length
from mcugen.ir.tensor import Shape, Tensor

Function = Literal[
    "identity", "leaky_relu", "tanh", "sigmoid", "hard_swish", "round", "table",
    "abs", "elu", "erf", "exp", "gelu", "gelu_tanh", "log", "negate", "power", "reciprocal", "rsqrt", "softplus",
    "softsign", "sqrt", "square", "swish",
]  # fmt: skip
KNOT_BITS = 7  # an int16 table has a knot every 2**7 inputs, with straight lines between
OCTAVE_BITS = 5  # or, for a function that is steep near 0, 2**5 knots in each octave
STEEP = ("log", "power", "rsqrt", "sqrt")
TANH_REACH = {"int8": 3.1, "int16": 5.6}  # from here on, tanh is within half a step of 1


def table_inputs(source: Quant) -> Array:
    """The integers that a table has entries for, in its order."""
    if source.dtype == "int16":
        return np.arange(source.low, source.high + 2, 1 << KNOT_BITS)
    return np.arange(source.low, source.high + 1)


def octave_inputs() -> Array:
    """The knots from 0 to 32768: every integer at first, and then ever further apart."""
    octave = np.arange(1 << OCTAVE_BITS, 2 << OCTAVE_BITS)
    return np.concatenate([np.arange(octave[0]), *(octave << shift for shift in range(15 - OCTAVE_BITS)), [32768]])


def between_octave_knots(table: Array, values: Array) -> Array:
    """For int16 values, of which the negative ones count as 0."""
    values = np.maximum(values.astype(np.int64), 0)
    shift = np.maximum(bit_length(values) - OCTAVE_BITS - 1, 0)
    knots, knot = table.astype(np.int64), (shift << OCTAVE_BITS) + (values >> shift)
    rise = (knots[knot + 1] - knots[knot]) * (values & ((1 << shift) - 1))
    return np.asarray(knots[knot] + ((rise + (1 << shift >> 1)) >> shift))


def between_knots(table: Array, places: Array) -> Array:
    """For places from 0 to 65535."""
    knots, knot = table.astype(np.int32), places >> KNOT_BITS
    rise = (knots[knot + 1] - knots[knot]) * (places & ((1 << KNOT_BITS) - 1))
    return np.asarray(knots[knot] + ((rise + (1 << (KNOT_BITS - 1))) >> KNOT_BITS))


@dataclass(frozen=True, eq=False)
class Activation(Op):
    kind = "activation"
    pointwise = changes_type = True

    function: Function
    slope: float = 0.0  # of leaky_relu and elu just below zero; round's step; power's exponent
    table: Array | None = None  # the results for `table_inputs`, in the result's type
    by_octaves: bool = False  # the table is for `octave_inputs` instead

    def shape(self, *inputs: Shape) -> Shape:
        return inputs[0]

    def is_identity(self, source: Tensor, result: Tensor) -> bool:
        if result.quant is None or self.table is None:
            return self.function == "identity" and result.quant == source.quant
        return result.quant == source.quant and np.array_equal(self.table, table_inputs(result.quant))

    def forward(self, inputs: Sequence[Array]) -> Array:
        values = inputs[0]
        match self.function:
            case "identity":
                return values
            case "leaky_relu":
                return np.where(values < 0, values * self.slope, values)
            case "tanh":
                return np.asarray(np.tanh(values))
            case "sigmoid":
                return sigmoid(values)
            case "hard_swish":
                return np.asarray(values * np.clip(values / 6 + 0.5, 0, 1))
            case "round":
                return np.asarray(np.rint(values / self.slope) * self.slope)  # halves to even, as in ONNX
            case "table":
                raise McugenError("a table has no float form")
            case _:
                with np.errstate(all="ignore"):
                    return CURVES[self.function](values, float(self.slope))

    def trace(self, inputs: Sequence[Array], random: np.random.Generator) -> Trace:
        result = self.forward(inputs)

        def to_inputs(gradient: Array) -> list[Array]:
            slopes = self._slopes(inputs[0], result)
            slopes *= gradient
            return [slopes]

        return Trace(result, to_inputs)

    def _slopes(self, values: Array, result: Array) -> Array:
        match self.function:
            case "identity" | "round" | "table":
                return np.ones_like(values)
            case "leaky_relu":
                return np.where(values < 0, self.slope, np.ones_like(values))
            case "tanh":
                squares = np.square(result)
                return np.asarray(np.subtract(1, squares, out=squares))
            case "sigmoid":
                return np.asarray(result * (1 - result))
            case "hard_swish":
                return np.where(np.abs(values) < 3, values / 3 + 0.5, values > 0)
            case _:
                raise McugenError(f"{self.function} cannot be trained")

    def tabulated(self, source: Quant, result: Quant) -> Self:
        """This function with the table that rounds it best. Where it has no value, it has the one at 0."""
        is_steep = self.function in STEEP and (self.function != "power" or self.slope % 1 != 0)
        by_octaves = is_steep and (source.dtype, source.zero_point) == ("int16", 0)
        steps = octave_inputs() if by_octaves else table_inputs(source) - source.zero_point
        real = self.forward([steps * source.scale])
        real = np.where(np.isnan(real), self.forward([np.zeros(1)]), real)
        table = result.saturate(round_away(real / result.scale) + result.zero_point)
        return replace(self, table=table, by_octaves=by_octaves)

    def integer(self, inputs: Sequence[Array], quants: Sequence[Quant], result: Quant) -> Array:
        assert self.table is not None
        if self.by_octaves:
            return result.saturate(between_octave_knots(self.table, inputs[0]))
        index = inputs[0].astype(np.intp) - quants[0].low
        if quants[0].dtype != "int16":
            return np.asarray(self.table.take(index))
        return result.saturate(between_knots(self.table, index))

    def check_numbers(self, quants: Sequence[Quant], result: Quant | None) -> None:
        if not np.isfinite(self.slope):
            raise McugenError("its slope must be finite")
        if self.function == "table" and not result:
            raise McugenError("a table works on integers only")
        if self.function == "round" and self.slope <= 0:
            raise McugenError("its step must be above 0")
        if result is None:
            return
        entries = octave_inputs() if self.by_octaves else table_inputs(quants[0])
        fits = self.table is not None and self.table.shape == entries.shape and self.table.dtype == result.dtype
        if not fits or (self.by_octaves and quants[0].dtype != "int16"):
            raise McugenError("its table does not fit its input and result")

    @property
    def keeps_order(self) -> bool:
        if self.function in ("leaky_relu", "elu"):
            return self.slope > 0
        return self.function in ("identity", "tanh", "sigmoid", "erf", "exp", "softplus")

    @property
    def has_gaps(self) -> bool:
        return self.function in ("exp", "log", "power", "reciprocal", "rsqrt", "sqrt")

    @property
    def passes_gains(self) -> bool:
        return self.function == "leaky_relu"

    @property
    def result_range(self) -> Range:
        return {"tanh": (-1.0, 1.0), "softsign": (-1.0, 1.0), "sigmoid": (0.0, 1.0)}.get(self.function, EVERYTHING)

    def tells_apart(self, dtype: str) -> Range:
        reach = TANH_REACH[dtype]
        spans = {"tanh": (-reach, reach), "sigmoid": (-2 * reach, 2 * reach), "hard_swish": (-3.0, np.inf)}
        spans |= dict.fromkeys(("gelu", "gelu_tanh"), (-reach - 0.5, np.inf)) | {"erf": (-reach, reach)}
        spans |= dict.fromkeys(("elu", "softplus"), (-2 * reach, np.inf))
        return spans.get(self.function, EVERYTHING)

    def quantized(self, inputs: Sequence[Tensor], results: Sequence[Tensor]) -> Op:
        assert inputs[0].quant and results[0].quant
        return self.tabulated(inputs[0].quant, results[0].quant)
