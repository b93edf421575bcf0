"""Where the largest or the least value lies along the last axis, which keeps a size of 1."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.op import Op
from mcugen.ir.tensor import Shape, Tensor

INDEX = Quant("int32", 1.0, 0)


@dataclass(frozen=True, eq=False)
class ArgMax(Op):
    """It takes any type, and gives int32."""

    kind = "arg_max"
    changes_type = True

    largest: bool = True
    last: bool = False  # which of several equal values wins

    def shape(self, *inputs: Shape) -> Shape:
        return *inputs[0][:-1], 1

    def forward(self, inputs: Sequence[Array]) -> Array:
        values = inputs[0][..., ::-1, :] if self.last else inputs[0]
        index = (np.argmax if self.largest else np.argmin)(values, axis=-2, keepdims=True)
        return np.asarray(values.shape[-2] - 1 - index if self.last else index, np.int32)

    def integer(self, inputs: Sequence[Array], quants: Sequence[Quant], result: Quant) -> Array:
        return self.forward(inputs)

    def check_types(self, inputs: Sequence[Quant | None], results: Sequence[Quant | None]) -> None:
        if results[0] != INDEX:
            raise McugenError("its result must be a plain int32")

    @property
    def keeps_order(self) -> bool:
        """Its input holds the scores, so a model that ends here has its result as its class."""
        return self.largest and not self.last

    def fixed_result(self, source: Quant, shape: Shape) -> Quant:
        return INDEX

    def fixed_results(self, inputs: Sequence[Tensor], results: Sequence[Tensor]) -> list[Quant | None]:
        return [INDEX]
