"""The sliding window that convolution and pooling share."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mcugen import limits
from mcugen.errors import McugenError
from mcugen.ir.numerics import Array
from mcugen.ir.tensor import Shape, shape_text

Pair = tuple[int, int]  # rows, columns
Border = tuple[int, int, int, int]  # top, bottom, left, right
Widths = tuple[tuple[int, int], ...]  # before and after, for each axis from the first
SWAP_ROWS_AND_COLUMNS = (1, 0, 2)


def bordered(values: Array, widths: Widths, fill: float) -> Array:
    """As np.pad, whose set-up takes longer than a small layer's arithmetic."""
    grown = [size + sum(width) for size, width in zip(values.shape, widths, strict=False)]
    result = np.full((*grown, *values.shape[len(widths) :]), fill, values.dtype)
    inside(result, widths)[...] = values
    return result


def inside(padded: Array, widths: Widths) -> Array:
    """A view without the border."""
    sizes = zip(padded.shape, widths, strict=False)
    return padded[tuple(slice(before, size - after) for size, (before, after) in sizes)]


def widened(border: Border, more: Border) -> Border:
    top, bottom, left, right = map(sum, zip(border, more, strict=True))
    return top, bottom, left, right


@dataclass(frozen=True)
class Window:
    size: Pair
    stride: Pair = (1, 1)
    padding: Border = (0, 0, 0, 0)
    dilation: Pair = (1, 1)

    @property
    def span(self) -> Pair:
        """The rows and columns that one placement reaches over."""
        return (self.size[0] - 1) * self.dilation[0] + 1, (self.size[1] - 1) * self.dilation[1] + 1

    @property
    def area(self) -> int:
        return math.prod(self.size)

    def placements(self, shape: Shape) -> Pair:
        """The result's height and width."""
        if len(shape) != 3:
            raise McugenError(f"it needs a height×width×channels map, but gets {shape_text(shape)}")
        if min(*self.size, *self.stride, *self.dilation) < 1 or min(self.padding) < 0:
            raise McugenError("size, stride and dilation must be at least 1, and padding at least 0")
        height, width, _ = self.padded_shape(shape)
        limits.check("its padded input", height * width * shape[2], limits.TENSOR_ELEMENTS, "elements")
        if height < self.span[0] or width < self.span[1]:
            raise McugenError(f"its {shape_text(self.span)} window is larger than its {height}×{width} input")
        return (height - self.span[0]) // self.stride[0] + 1, (width - self.span[1]) // self.stride[1] + 1

    def transposed(self) -> "Window":
        return Window(self.size[::-1], self.stride[::-1], self.padding[2:] + self.padding[:2], self.dilation[::-1])

    def padded(self, more: Border) -> "Window":
        return replace(self, padding=widened(self.padding, more))

    def padded_same(self, map_size: Shape) -> "Window":
        """With the padding that gives a result for each stride of the map. An odd row or column goes last."""
        rows, columns = (
            max(self.span[axis] - 1 - (map_size[axis] - 1) % max(self.stride[axis], 1), 0) for axis in (0, 1)
        )
        return replace(self, padding=(rows // 2, rows - rows // 2, columns // 2, columns - columns // 2))

    def pad(self, maps: Array, value: float) -> Array:
        if not any(self.padding):
            return maps
        return bordered(maps, (self.padding[:2], self.padding[2:]), value)

    def unpad(self, padded: Array) -> Array:
        return inside(padded, (self.padding[:2], self.padding[2:]))

    def padded_shape(self, shape: Shape) -> Shape:
        return (shape[0] + sum(self.padding[:2]), shape[1] + sum(self.padding[2:]), *shape[2:])

    def taps(self, padded: Array) -> Iterator[Array]:
        """For each tap in reading order, a view of what it reads at every placement."""
        for rows in self.taps_along(0, padded):
            yield from self.taps_along(1, rows)

    def taps_along(self, axis: int, padded: Array) -> Iterator[Array]:
        """As `taps`, for the window's rows (axis 0) or columns (axis 1) alone."""
        reach = padded.shape[axis] - self.span[axis] + 1
        for start in range(0, self.span[axis], self.dilation[axis]):
            places = slice(start, start + reach, self.stride[axis])
            yield padded[:, places] if axis else padded[places]

    def taps_inside(self, shape: Shape, margin: Border = (0, 0, 0, 0)) -> Array:
        """For each placement, how many taps fall on the map or within `margin` of it."""
        counts = []
        for axis, count in enumerate(self.placements(shape)):
            starts = np.arange(count) * self.stride[axis] - self.padding[2 * axis]
            first = np.maximum(0, -((starts + margin[2 * axis]) // self.dilation[axis]))
            end = np.minimum(self.size[axis], -((starts - shape[axis] - margin[2 * axis + 1]) // self.dilation[axis]))
            counts.append(np.maximum(end - first, 0))
        return np.outer(counts[0], counts[1])


ONE_TAP = Window((1, 1))
