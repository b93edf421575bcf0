"""Dropout. It exists in training only: a finished model leaves it out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcugen.ir.numerics import Array
from mcugen.ir.op import Op, Trace
from mcugen.ir.tensor import Shape


@dataclass(frozen=True, eq=False)
class Dropout(Op):
    kind = "dropout"

    rate: float  # the share of values that become 0; under 1

    def shape(self, *inputs: Shape) -> Shape:
        return inputs[0]

    def forward(self, inputs: Sequence[Array]) -> Array:
        return inputs[0]

    def trace(self, inputs: Sequence[Array], random: np.random.Generator) -> Trace:
        kept = random.random(inputs[0].shape, np.float32) >= self.rate
        gains = np.multiply(kept, 1 / (1 - self.rate), dtype=inputs[0].dtype)
        return Trace(inputs[0] * gains, lambda gradient: [gradient * gains])
