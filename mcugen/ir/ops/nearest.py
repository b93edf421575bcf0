"""The distance from a row of 16-bit integers to the nearest of some centers, as a score of anomaly."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.op import Op
from mcugen.ir.ops import fixed_point
from mcugen.ir.tensor import Shape

MOST_GAP, MOST_SQUARE = 32767, (1 << 30) - 1  # so that sums fit 31 bits, and their roots 15


@dataclass(frozen=True, eq=False, kw_only=True)
class Nearest(Op):
    """The root of the least `penalty + |input - center|²`, in the input's own integers, and saturated."""

    kind = "nearest"

    centers: Array  # int16, a row each
    penalties: Array  # int32

    def shape(self, *inputs: Shape) -> Shape:
        centers, penalties = self.centers, self.penalties
        fits = penalties.ndim == 1 and centers.size and centers.shape == (len(penalties), math.prod(inputs[0]))
        if not (fits and (centers.dtype.name, penalties.dtype.name) == ("int16", "int32")):
            raise McugenError("its centers do not fit its input")
        if not 0 <= penalties.min() <= penalties.max() <= MOST_SQUARE:
            raise McugenError("a penalty is out of range")
        return (1,)

    def check_types(self, inputs: Sequence[Quant | None], results: Sequence[Quant | None]) -> None:
        if not all(quant and quant.dtype == "int16" for quant in (*inputs, *results)):
            raise McugenError("it takes and gives 16-bit integers")

    def macs(self, result: Shape) -> int:
        return self.centers.size

    def forward(self, inputs: Sequence[Array]) -> Array:
        values = inputs[0].reshape(-1, inputs[0].shape[-1]).astype(np.int64)
        least = np.full(values.shape[1], MOST_SQUARE)
        for center, penalty in zip(self.centers, self.penalties.tolist(), strict=True):
            gaps = np.minimum(np.abs(values - center[:, None]), MOST_GAP)
            least = np.minimum(least, penalty + np.square(gaps).sum(axis=0))
        return np.asarray(fixed_point.square_root(least)[None], np.int16)

    def integer(self, inputs: Sequence[Array], quants: Sequence[Quant], result: Quant) -> Array:
        return self.forward(inputs)
