"""The larger or the smaller of two tensors, element by element."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcugen.ir.numerics import Array
from mcugen.ir.ops.binary import Binary


@dataclass(frozen=True, eq=False)
class Extremum(Binary):
    kind = "extremum"
    keeps_quant = True

    largest: bool = True

    def forward(self, inputs: Sequence[Array]) -> Array:
        return np.asarray((np.maximum if self.largest else np.minimum)(*inputs))
