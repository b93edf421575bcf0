"""From floats to integers and back, inside a graph that has both."""

from collections.abc import Sequence
from dataclasses import dataclass

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.op import Op
from mcugen.ir.tensor import Axes, Shape
from mcugen.ir.window import ONE_TAP, Window


class Conversion(Op):
    """The real values stay, up to rounding; the integer side's `Quant` says how."""

    def shape(self, *inputs: Shape) -> Shape:
        return inputs[0]

    def forward(self, inputs: Sequence[Array]) -> Array:
        return inputs[0]

    def permuted(self, axes: Axes) -> Op:
        return self

    @property
    def reach(self) -> Window:
        return ONE_TAP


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
