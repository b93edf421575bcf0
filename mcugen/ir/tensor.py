"""Tensors and their types.

Shapes leave out the batch. Maps are (height, width, channels); a 1-D signal is (1, length, channels).
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np

from mcugen.ir.numerics import Array, Quant

Shape = tuple[int, ...]
Axes = tuple[int, ...]  # an order of axes, as NumPy's transpose takes it
_Item = TypeVar("_Item")


def shape_text(shape: Shape) -> str:
    return "×".join(map(str, shape))


def pick(items: Sequence[_Item], axes: Iterable[int]) -> tuple[_Item, ...]:
    return tuple(items[axis] for axis in axes)


def inverse(axes: Axes) -> Axes:
    return tuple(axes.index(axis) for axis in range(len(axes)))


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str  # unique in its graph; any text, as it may come from a user's file
    shape: Shape
    quant: Quant | None = None  # None: float32

    @property
    def dtype(self) -> str:
        return self.quant.dtype if self.quant else "float32"

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def bytes(self) -> int:
        return self.size * np.dtype(self.dtype).itemsize


@dataclass(frozen=True)
class Layout:
    """Where a tensor's elements lie in a run of memory. Strides count elements, and may be 0 or negative."""

    shape: Shape
    strides: tuple[int, ...]
    start: int = 0

    @classmethod
    def packed(cls, shape: Shape, start: int = 0) -> Self:
        """In order and with no gaps: the last index changes fastest."""
        return cls(shape, tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))), start)

    @property
    def is_packed(self) -> bool:
        by_axis = zip(self.shape, self.strides, self.packed(self.shape).strides, strict=True)
        return all(size == 1 or stride == packed for size, stride, packed in by_axis)

    def positions(self) -> Array:
        """Each element's place in the memory."""
        return np.asarray(self.start + np.tensordot(self.strides, np.indices(self.shape), 1))


def row_shape(tensors: Sequence[Tensor]) -> Shape:
    """Several tensors of one call travel as one row, flattened and joined. A lone tensor keeps its shape."""
    return tensors[0].shape if len(tensors) == 1 else (sum(tensor.size for tensor in tensors),)


def join_rows(parts: Sequence[Array]) -> Array:
    """A row for each call, in a type that holds every part exactly."""
    return parts[0] if len(parts) == 1 else np.hstack([part.reshape(len(part), -1) for part in parts])


def split_rows(rows: Array, tensors: Sequence[Tensor]) -> list[Array]:
    """The inverse of `join_rows`. The parts keep the rows' type."""
    ends = list(itertools.accumulate(tensor.size for tensor in tensors))
    parts = np.split(rows.reshape(len(rows), ends[-1]), ends[:-1], axis=1)
    return [part.reshape(len(rows), *tensor.shape) for part, tensor in zip(parts, tensors, strict=True)]
