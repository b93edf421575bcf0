"""Convolution (cross-correlation): 1-D and 2-D, grouped and depthwise."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.op import Bounds, Trace, Windowed
from mcugen.ir.ops.channels import sum_first_axis
from mcugen.ir.ops.linear import Linear
from mcugen.ir.tensor import Shape, shape_text
from mcugen.ir.window import Window

PRODUCT_ELEMENTS = 1 << 16  # of the placements' weight gradients that are held at once: they stay in cache
SMALL_PRODUCT = 1200  # results; past this, OpenBLAS has no quick kernel for a transposed factor


@dataclass(frozen=True, eq=False, kw_only=True)
class Conv(Linear, Windowed):
    """Weight is [outputs, rows, columns, inputs / groups]. Padding is the real value 0.

    A depthwise layer has as many groups as input channels.
    """

    kind = "conv"

    window: Window
    groups: int = 1
    connected: Array | None = None  # bool [outputs, inputs / groups]; other pairs' weights are 0 and stay so

    def shape(self, *inputs: Shape) -> Shape:
        placements = self.window.placements(inputs[0])
        if not (
            self.weight.ndim == 4
            and self.weight.shape[1:3] == self.window.size
            and self.weight.shape[3] * self.groups == inputs[0][2]
            and len(self.weight) % self.groups == 0
        ):
            raise McugenError(
                f"its {shape_text(self.weight.shape)} weights in {self.groups} groups "
                f"do not fit a {shape_text(inputs[0])} input"
            )
        if self.connected is not None and self.connected.shape != self.weight.shape[::3]:
            raise McugenError("its connection table does not fit its weights")
        return (*placements, len(self.weight))

    def sums(self, values: Array, weight: Array) -> Array:
        return self._products(self._patches(values), weight)

    def _patches(self, values: Array) -> Array:
        """[height, width, groups, taps by column and row × depth, batch]: a matrix for each placement.

        Only the window's rows are copied side by side. Neighbouring patches are then overlapping views.
        """
        window, padded = self.window, self.window.pad(values, 0)
        split = padded.reshape(*padded.shape[:2], self.groups, -1, padded.shape[3]).swapaxes(1, 2)
        rows = list(window.taps_along(0, split))
        if len(rows) == 1:
            strips = np.ascontiguousarray(rows[0])
        else:
            stacked = np.empty((*rows[0].shape[:3], len(rows), *split.shape[3:]), values.dtype)
            for index, row in enumerate(rows):
                stacked[:, :, :, index] = row
            strips = stacked.reshape(*stacked.shape[:3], -1, stacked.shape[5])
        return _runs(strips, window.size[1], window.stride[1], window.dilation[1])

    def _products(self, patches: Array, weight: Array) -> Array:
        filters = weight.swapaxes(1, 2).reshape(self.groups, len(weight) // self.groups, -1)
        result = np.empty((*patches.shape[:3], filters.shape[1], patches.shape[4]), patches.dtype)
        return np.matmul(filters, patches, out=result).reshape(*patches.shape[:2], len(weight), -1)

    def trace_sums(self, values: Array) -> Trace:
        if self.window == Window(values.shape[:2]) and self.groups == 1 and self.connected is None:
            return self._trace_as_dense(values)
        patches = self._patches(values)
        return Trace(
            self._products(patches, self.weight),
            lambda gradient: [self._input_gradient(values.shape, gradient)],
            lambda gradient: [self._weight_gradient(patches, gradient)],
        )

    def _trace_as_dense(self, values: Array) -> Trace:
        """A window as large as its map needs no patches."""
        weight, vectors = self.weight.reshape(len(self.weight), -1), values.reshape(-1, values.shape[3])
        return Trace(
            (weight @ vectors)[None, None],
            lambda gradient: [(weight.T @ gradient[0, 0]).reshape(values.shape)],
            lambda gradient: [(gradient[0, 0] @ vectors.T).reshape(self.weight.shape)],
        )

    def _weight_gradient(self, patches: Array, gradient: Array) -> Array:
        grouped = gradient.reshape(*patches.shape[:3], -1, gradient.shape[3]).swapaxes(3, 4)
        if self.weight.size > SMALL_PRODUCT:
            grouped = np.ascontiguousarray(grouped)
        rows = max(1, PRODUCT_ELEMENTS // (self.weight.size * gradient.shape[1]))
        total = np.zeros(self.weight.size, gradient.dtype)
        for top in range(0, len(gradient), rows):
            products = patches[top : top + rows] @ grouped[top : top + rows]
            total += sum_first_axis(products.reshape(-1, total.size))
        by_group = total.reshape(self.groups, *self.window.size[::-1], self.weight.shape[3], -1)
        result = by_group.transpose(0, 4, 2, 1, 3).reshape(self.weight.shape)
        return result if self.connected is None else result * self.connected[:, None, None, :]

    def _input_gradient(self, shape: Shape, gradient: Array) -> Array:
        """A convolution with the mirrored filters along the width, and then a sum of the window's rows."""
        window, (height, width, _, batch) = self.window, gradient.shape
        padded = window.padded_shape(shape)
        split = self.weight.reshape(self.groups, -1, *self.weight.shape[1:])  # groups, outputs, rows, columns, depth
        margin = window.span[1] - 1
        spaced = np.zeros((height, self.groups, padded[1] + margin, split.shape[1], batch), gradient.dtype)
        grouped = gradient.reshape(height, width, self.groups, -1, batch).swapaxes(1, 2)
        spaced[:, :, margin : margin + width * window.stride[1] : window.stride[1]] = grouped
        mirrored = (
            split[:, :, :, ::-1].transpose(0, 2, 4, 3, 1).reshape(self.groups, -1, split.shape[1] * split.shape[3])
        )
        if window.size[0] == 1 == window.stride[0]:  # no rows to sum, so the padding's gradient is never needed
            runs = _runs(spaced, window.size[1], 1, window.dilation[1])[window.padding[0] :, window.padding[2] :]
            return np.asarray(mirrored @ runs[: shape[0], : shape[1]]).reshape(shape)
        result = np.zeros(padded, gradient.dtype)
        parts = mirrored @ _runs(spaced, window.size[1], 1, window.dilation[1])
        parts = parts.reshape(*parts.shape[:3], window.size[0], -1, batch)
        for index, rows in enumerate(window.taps_along(0, result.reshape(*result.shape[:2], self.groups, -1, batch))):
            rows += parts[:, :, :, index]
        return window.unpad(result)

    def macs(self, result: Shape) -> int:
        pairs = len(self.weight) * self.weight.shape[3] if self.connected is None else int(self.connected.sum())
        return result[0] * result[1] * self.window.area * pairs

    def transposed(self) -> Self:
        return replace(super().transposed(), weight=np.ascontiguousarray(self.weight.swapaxes(1, 2)))

    def cropped(self, window: Window, rows: range, columns: range) -> Self:
        return replace(self, window=window, weight=self.weight[:, rows.start : rows.stop, columns.start : columns.stop])

    @property
    def mixes_channels(self) -> bool:
        return self.groups == 1

    def keeps_channels(self, source: Shape) -> bool:
        return self.groups == len(self.weight) > 1 and self.weight.shape[3] == 1

    def for_channels(self, kept: Array) -> Self:
        connected = None if self.connected is None else self.connected[kept]
        return replace(super().for_channels(kept), connected=connected, groups=1 if self.groups == 1 else len(kept))

    def for_inputs(self, kept: Array) -> Self:
        return replace(super().for_inputs(kept), connected=None if self.connected is None else self.connected[:, kept])

    def as_read(self, source: Bounds, quant: Quant) -> Bounds:
        low, high = super().as_read(source, quant)
        return (np.minimum(low, 0), np.maximum(high, 0)) if any(self.window.padding) else (low, high)


def _runs(strips: Array, size: int, stride: int, dilation: int) -> Array:
    """[height, groups, width, depth, batch] as [height, placements, groups, size × depth, batch].

    Without dilation this is a view.
    """
    height, groups, width, depth, batch = strips.shape
    count = (width - (size - 1) * dilation - 1) // stride + 1
    by_row, by_group, by_column, *inner = strips.strides
    steps = by_row, by_column * stride, by_group, by_column * dilation, *inner
    view: Array = np.ndarray((height, count, groups, size, depth, batch), strips.dtype, strips, strides=steps)
    return view.reshape(height, count, groups, size * depth, batch)
