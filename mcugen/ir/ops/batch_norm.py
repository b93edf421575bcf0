"""Batch normalisation. It exists in training only: a finished model has its `frozen` form."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcugen.ir.numerics import Array
from mcugen.ir.op import Op, Trace
from mcugen.ir.ops.affine import Affine
from mcugen.ir.ops.channels import channel_sums, spread
from mcugen.ir.tensor import Shape

EPSILON = 1e-5  # added to the variance
MOMENTUM = 0.05  # the newest batch's share of the running statistics


@dataclass(frozen=True, eq=False)
class BatchNorm(Op):
    kind = "batch_norm"
    trained = ("gain", "offset")

    gain: Array
    offset: Array
    running: Array  # [3, channels], from 0: running averages of the mean, the variance and 1. `trace` updates it.

    def shape(self, *inputs: Shape) -> Shape:
        return inputs[0]

    def frozen(self) -> Affine:
        mean, variance = self.running[:2] / self.running[2] if self.running[2].all() else (0, 1)
        gain = self.gain / np.sqrt(variance + EPSILON).astype(self.gain.dtype)
        return Affine(gain, self.offset - mean * gain)

    def forward(self, inputs: Sequence[Array]) -> Array:
        return self.frozen().forward(inputs)

    def trace(self, inputs: Sequence[Array], random: np.random.Generator) -> Trace:
        values, count = inputs[0], inputs[0].size // len(self.gain)
        mean = channel_sums(values) / count
        centered = values - spread(mean, values)
        variance = channel_sums(np.square(centered)) / count
        for average, newest in zip(self.running, (mean, variance, 1), strict=True):
            average += MOMENTUM * (newest - average)
        inverse = 1 / np.sqrt(variance + EPSILON)
        gain = spread(self.gain * inverse, values)
        result = centered * gain
        result += spread(self.offset, values)
        known: dict[int, list[Array]] = {}  # both ways back need these sums of a gradient

        def to_parameters(gradient: Array) -> list[Array]:
            if id(gradient) not in known:
                known[id(gradient)] = [channel_sums(gradient * centered) * inverse, channel_sums(gradient), gradient]
            return known[id(gradient)][:2]

        def to_inputs(gradient: Array) -> list[Array]:
            to_gain, to_offset = to_parameters(gradient)
            result = Affine(to_gain * inverse / -count, to_offset / -count).forward([centered])
            result += gradient
            result *= gain
            return [result]

        return Trace(result, to_inputs, to_parameters)
