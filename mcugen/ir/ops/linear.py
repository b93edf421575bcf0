"""What dense layers and convolutions share: weighted sums, a bias and a rescale for each output channel."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.numerics import SUM_LIMIT, Array, Quant, Rescale
from mcugen.ir.op import Bounds, Op, Trace
from mcugen.ir.ops.channels import channel_sums, spread

EXACT_IN_FLOAT32 = 1 << 24


@dataclass(frozen=True, eq=False, kw_only=True)
class Linear(Op):
    """Float: weight and bias are float. Integer: weight is int8, bias is int64, and rescale is set."""

    trained: ClassVar[tuple[str, ...]] = ("weight", "bias")
    changes_type: ClassVar[bool] = True

    weight: Array  # output channels first
    bias: Array
    rescale: Rescale | None = None
    # Quantisation-aware training leaves each channel's float weights on `bits`-bit multiples of its `step`.
    bits: int = 8
    step: Array | None = None

    @abstractmethod
    def sums(self, values: Array, weight: Array) -> Array:
        """The weighted sums without the bias, as a new array."""

    @abstractmethod
    def trace_sums(self, values: Array) -> Trace:
        """`sums` in training."""

    def forward(self, inputs: Sequence[Array]) -> Array:
        sums = self.sums(inputs[0], self.weight.astype(inputs[0].dtype, copy=False))
        sums += spread(self.bias, sums)
        return sums

    def trace(self, inputs: Sequence[Array], random: np.random.Generator) -> Trace:
        return trace_bias(self.trace_sums(inputs[0]), self.bias)

    def integer(self, inputs: Sequence[Array], quants: Sequence[Quant], result: Quant) -> Array:
        assert self.rescale
        # BLAS is far faster than integer products, and exact while every partial sum fits the mantissa.
        exact = np.float32 if self.largest_sum(quants[0]) < EXACT_IN_FLOAT32 else np.float64
        centered = np.subtract(inputs[0], quants[0].zero_point, dtype=exact)
        sums = self.sums(centered, self.weight.astype(exact)).astype(np.int64)
        sums += self.bias[:, None]
        steps = self.rescale.apply(sums)
        steps += result.zero_point
        return result.saturate(steps)

    def largest_sum(self, source: Quant) -> int:
        """A bound on every partial sum without the bias, for any input."""
        magnitudes = np.abs(self.weight.reshape(len(self.weight), -1).astype(np.int16)).sum(axis=1, dtype=np.int64)
        return int(magnitudes.max()) * max(source.high - source.zero_point, source.zero_point - source.low)

    def check_numbers(self, quants: Sequence[Quant], result: Quant | None) -> None:
        channels = self.weight.shape[:1]
        if self.bias.shape != channels or (self.step is not None and self.step.shape != channels):
            raise McugenError(f"it needs one bias for each of its {channels[0]} channels")
        if self.bits not in (2, 4, 8):
            raise McugenError(f"weights have 2, 4 or 8 bits, not {self.bits}")
        if result is None:
            if not all(array.dtype.kind == "f" and np.isfinite(array).all() for array in (self.weight, self.bias)):
                raise McugenError("its weights must be finite floats")
            return
        if not (self.weight.dtype == np.int8 and self.bias.dtype == np.int64):
            raise McugenError("it needs int8 weights and an int64 bias")
        if self.rescale is None or self.rescale.shift.shape != channels:
            raise McugenError("it needs one rescaling factor for each channel")
        if self.largest_sum(quants[0]) + np.abs(self.bias.astype(np.float64)).max() >= SUM_LIMIT:
            raise McugenError("its sums could pass 2^46")

    @property
    def mixes_channels(self) -> bool:
        """Whether every filter reads every input channel."""
        return True

    def for_channels(self, kept: Array) -> Self:
        """Only these filters, in this order."""
        return replace(
            self,
            weight=self.weight[kept],
            bias=self.bias[kept],
            rescale=self.rescale.take(kept) if self.rescale else None,
            step=None if self.step is None else self.step[kept],
        )

    def for_inputs(self, kept: Array) -> Self:
        """Where it `mixes_channels`: the layer that is given only these input channels, in this order."""
        return replace(self, weight=self.weight.take(kept, axis=-1))

    def by_input_channel(self) -> Array:
        """Integer weights as int64 [outputs, taps, inputs of the group]."""
        return self.weight.reshape(len(self.weight), -1, self.weight.shape[-1]).astype(np.int64)

    def as_read(self, source: Bounds, quant: Quant) -> Bounds:
        """The input's bounds less its zero point, with the zeros of any padding."""
        return source[0] - quant.zero_point, source[1] - quant.zero_point

    def bounds_of(self, source: Bounds, inputs: Sequence[Quant], result: Quant) -> Bounds:
        assert self.rescale
        weight = self.by_input_channel()
        by_group = (len(source[0]) // weight.shape[2], -1, weight.shape[2])
        rising, falling = (part(weight, 0).sum(axis=1).reshape(by_group) for part in (np.maximum, np.minimum))
        low, high = (end.reshape(by_group) for end in self.as_read(source, inputs[0]))
        sums = np.stack([rising * low + falling * high, rising * high + falling * low], axis=-1).sum(axis=2)
        ends = result.saturate(self.rescale.apply(sums.reshape(-1, 2) + self.bias[:, None]) + result.zero_point)
        return ends[:, 0].astype(np.int64), ends[:, 1].astype(np.int64)

    def scaled(self, gain: Array, offset: Array | float = 0.0) -> Self:
        """The float layer whose channels give `result * gain + offset`."""
        by_channel = gain.reshape(-1, *[1] * (self.weight.ndim - 1))
        return replace(
            self,
            weight=(self.weight * by_channel).astype(self.weight.dtype),
            bias=(self.bias * gain + offset).astype(self.bias.dtype),
            step=None if self.step is None else self.step * gain,
        )


def trace_bias(sums: Trace, bias: Array) -> Trace:
    """`sums` with a bias added in place, as its last parameter."""
    np.add(sums.result, spread(bias, sums.result), out=sums.result)
    return replace(sums, to_parameters=lambda gradient: [*sums.to_parameters(gradient), channel_sums(gradient)])
