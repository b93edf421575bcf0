"""Average pooling. A global pool or spatial mean is a window as large as the map."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array, Quant, Rescale
from mcugen.ir.op import Bounds, Op, Trace, Windowed
from mcugen.ir.ops.channels import sum_first_axis
from mcugen.ir.tensor import Shape, Tensor
from mcugen.ir.window import Border, Window, widened


@dataclass(frozen=True, eq=False)
class AveragePool(Windowed):
    """Padding is the real value 0, and only the `counted` part of it adds to the divisor.

    With `rescale`, which has a factor for each of `distinct_divisors`, the sum less its zero points is
    rescaled. Without, the stored integers are divided, halves away from zero, as TFLite Micro's pool does;
    or, where the scale comes from ONNX, the sum less its zero points is, halves to even.
    """

    kind = "average_pool"

    window: Window
    counted: Border = (0, 0, 0, 0)
    rescale: Rescale | None = None

    def divisors(self, source: Shape) -> Array:
        return self.window.taps_inside(source, self.counted)

    def distinct_divisors(self, source: Shape) -> Array:
        return np.unique(self.divisors(source))

    def shape(self, *inputs: Shape) -> Shape:
        if not self.divisors(inputs[0]).all():
            raise McugenError("one of its windows holds only padding")
        if self.rescale and len(self.rescale.shift) != len(self.distinct_divisors(inputs[0])):
            raise McugenError("it needs one rescaling factor for each divisor")
        return (*self.window.placements(inputs[0]), inputs[0][2])

    def _sums(self, values: Array) -> Array:
        if self.window.size == values.shape[:2] == self.window.span and not any(self.window.padding):
            return np.asarray(values.sum(axis=(0, 1), keepdims=True))
        return functools.reduce(np.add, self.window.taps(self.window.pad(values, 0)))

    def forward(self, inputs: Sequence[Array]) -> Array:
        divisors = self.divisors(inputs[0].shape[:3]).astype(inputs[0].dtype)
        return np.asarray(self._sums(inputs[0]) / divisors[:, :, None, None])

    def trace(self, inputs: Sequence[Array], random: np.random.Generator) -> Trace:
        values, window = inputs[0], self.window
        if window.size == values.shape[:2] and not any(window.padding):
            mean = sum_first_axis(values.reshape(-1, *values.shape[2:])) / window.area
            return Trace(mean[None, None], lambda gradient: [np.broadcast_to(gradient / window.area, values.shape)])

        def to_inputs(gradient: Array) -> list[Array]:
            shares = gradient / self.divisors(values.shape[:3]).astype(gradient.dtype)[:, :, None, None]
            padded = np.zeros(window.padded_shape(values.shape), gradient.dtype)
            for tap in window.taps(padded):
                tap += shares
            return [window.unpad(padded)]

        return Trace(self.forward(inputs), to_inputs)

    def integer(self, inputs: Sequence[Array], quants: Sequence[Quant], result: Quant) -> Array:
        sums, divisors = self._sums(quants[0].center(inputs[0])), self.divisors(inputs[0].shape[:3])
        if self.rescale:
            rescale = self.rescale.take(np.searchsorted(np.unique(divisors), divisors.ravel()))
            scaled = rescale.apply(sums.reshape(divisors.size, -1)).reshape(sums.shape)
            return result.saturate(scaled + result.zero_point)
        counts = divisors[:, :, None, None]
        if result.to_even:
            return result.saturate(np.rint(sums / counts) + result.zero_point)
        sums = sums + counts * quants[0].zero_point
        return result.saturate(np.sign(sums) * ((np.abs(sums) + counts // 2) // counts))

    def check_numbers(self, quants: Sequence[Quant], result: Quant | None) -> None:
        if result and not self.rescale and quants[0] != result:
            raise McugenError("it needs rescaling factors, as its input and result differ in scale")

    def transposed(self) -> Self:
        return replace(super().transposed(), counted=self.counted[2:] + self.counted[:2])

    def padded(self, more: Border) -> Self:
        return replace(super().padded(more), counted=widened(self.counted, more))

    def cropped(self, window: Window, rows: range, columns: range) -> Self:
        return self if any(self.counted) else self.with_window(window)

    def for_part(self, window: Window, whole: Shape, part: Shape) -> Self:
        top, bottom, left, right = map(min, self.counted, window.padding)
        op = replace(self, window=window, counted=(top, bottom, left, right))
        kinds = np.searchsorted(self.distinct_divisors(whole), op.distinct_divisors(part))
        return replace(op, rescale=self.rescale and self.rescale.take(kinds))

    def keeps_channels(self, source: Shape) -> bool:
        return True

    @property
    def passes_gains(self) -> bool:
        return True

    def commutes_with(self, gain: Array, offset: Array) -> bool:
        return not (offset.any() and any(map(min, self.counted, self.window.padding)))

    def bounds_of(self, source: Bounds, inputs: Sequence[Quant], result: Quant) -> Bounds | None:
        return None if self.rescale or any(self.counted) else source

    def quantized(self, inputs: Sequence[Tensor], results: Sequence[Tensor]) -> Op:
        assert inputs[0].quant and results[0].quant
        factors = inputs[0].quant.scale / results[0].quant.scale / self.distinct_divisors(inputs[0].shape)
        return replace(self, rescale=Rescale.of(factors, "once"))
