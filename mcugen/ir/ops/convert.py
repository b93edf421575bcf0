"""From floats to integers and back, inside a graph that has both."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.op import Op, Trace
from mcugen.ir.ops.activation import Activation
from mcugen.ir.ops.reshape import Reshape
from mcugen.ir.ops.short_activation import ShortActivation
from mcugen.ir.tensor import Axes, Shape, Tensor
from mcugen.ir.window import ONE_TAP, Window


class Conversion(Op):
    """The real values stay, up to rounding; the integer side's `Quant` says how."""

    changes_type = True

    def shape(self, *inputs: Shape) -> Shape:
        return inputs[0]

    def forward(self, inputs: Sequence[Array]) -> Array:
        return inputs[0]

    def trace(self, inputs: Sequence[Array], random: np.random.Generator) -> Trace:
        return Trace(inputs[0], lambda gradient: (gradient,))

    def step_axis(self, axis: int, source: Shape) -> int | None:
        return axis

    def permuted(self, axes: Axes) -> Op:
        return self

    @property
    def reach(self) -> Window:
        return ONE_TAP

    def quantized(self, inputs: Sequence[Tensor], results: Sequence[Tensor]) -> Op:
        source, result = inputs[0].quant, results[0].quant
        assert source and result
        if source.dtype == "int32":
            raise McugenError("it computes with an int32, which needs --precision float32")
        if source == result:
            return Reshape(results[0].shape)
        return (
            ShortActivation("identity") if source.dtype == "int16" else Activation("identity").tabulated(source, result)
        )


@dataclass(frozen=True, eq=False)
class Quantize(Conversion):
    kind = "quantize"

    def check_types(self, inputs: Sequence[Quant | None], results: Sequence[Quant | None]) -> None:
        if inputs[0] or not results[0] or results[0].dtype == "int32":
            raise McugenError("it takes floats and gives integers of 8 or 16 bits")

    def run(
        self, values: Sequence[Array], inputs: Sequence[Quant | None], results: Sequence[Quant | None]
    ) -> list[Array]:
        assert results[0]
        return [results[0].quantize(values[0])]


@dataclass(frozen=True, eq=False)
class Dequantize(Conversion):
    kind = "dequantize"

    def check_types(self, inputs: Sequence[Quant | None], results: Sequence[Quant | None]) -> None:
        if not inputs[0] or results[0]:
            raise McugenError("it takes integers and gives floats")

    def run(
        self, values: Sequence[Array], inputs: Sequence[Quant | None], results: Sequence[Quant | None]
    ) -> list[Array]:
        assert inputs[0]
        return [inputs[0].dequantize(values[0])]

    def fixed_results(self, inputs: Sequence[Tensor], results: Sequence[Tensor]) -> list[Quant | None]:
        """The same steps, which lose nothing."""
        source = inputs[0].quant
        if source and source.dtype == "uint8":
            source = replace(source, dtype="int8", zero_point=source.zero_point - 128)
        return [source if source and source.dtype == results[0].dtype else None]
