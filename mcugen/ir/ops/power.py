"""One tensor to the power of another. One fixed exponent makes an Activation, which has an integer form too."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.op import Op
from mcugen.ir.ops.binary import Binary
from mcugen.ir.tensor import Tensor

ONLY_FLOATS = "a power with several exponents works on floats only: use --precision float32"


@dataclass(frozen=True, eq=False)
class Power(Binary):
    kind = "power"

    def forward(self, inputs: Sequence[Array]) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(inputs[0] ** inputs[1])

    @property
    def has_gaps(self) -> bool:
        return True

    def check_numbers(self, quants: Sequence[Quant], result: Quant | None) -> None:
        if result:
            raise McugenError(ONLY_FLOATS)

    def quantized(self, inputs: Sequence[Tensor], results: Sequence[Tensor]) -> Op:
        raise McugenError(ONLY_FLOATS)
