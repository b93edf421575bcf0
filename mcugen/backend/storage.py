"""Where tensors and constants are kept."""

import builtins
import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mcugen.ir.numerics import Array, Quant
from mcugen.ir.tensor import Layout, Shape

UNSIGNED_OFFSET = 128  # between layers int8 is kept as uint8, so that a ReLU's zero is 0 and byte loads suffice
Home = Literal["workspace", "input", "output", "state", "flash"]


@dataclass(eq=False)
class Storage:
    """A run of elements. A Program says where those in the workspace lie."""

    name: str
    dtype: str
    size: int  # elements
    home: Home = "workspace"
    row_size: int = 0  # elements; 0 where it cannot be kept as a ring of rows
    values: Array | None = None  # in flash; or of a state, after a reset
    in_ring: "InRing | None" = None  # where it is only a moving part of a state

    @property
    def itemsize(self) -> int:
        return np.dtype(self.dtype).itemsize

    @property
    def bytes(self) -> int:
        return self.size * self.itemsize

    @property
    def ram(self) -> int:
        """Bytes of the workspace, if it is kept whole."""
        return self.bytes if self.home == "workspace" else 0

    @property
    def fill(self) -> float | None:
        """The value that all its `values` have, if they are alike."""
        values = np.asarray(self.values)
        return values.flat[0].item() if np.all(values == values.flat[0]) else None

    @property
    def content(self) -> "tuple[str, builtins.bytes]":
        """Equal for constants that can stand for each other."""
        return self.dtype, np.asarray(self.values).tobytes()

    @classmethod
    def constant(cls, name: str, values: Array) -> "Storage":
        return cls(name, values.dtype.name, values.size, "flash", values=values)


@dataclass(frozen=True, eq=False)
class Ring:
    """A state in which each call overwrites the oldest `step` elements."""

    storage: Storage
    step: int
    position: Storage  # of those elements; it moves on by `step` as a call begins


@dataclass(frozen=True)
class InRing:
    """A ring's newest elements; or, with a `pitch`, rows of it that may wrap round."""

    ring: Ring
    start: int = 0  # elements after the ring's position
    pitch: int = 0  # elements from one row to the next


@dataclass(frozen=True, eq=False)
class View:
    """A tensor as a kernel sees it. Reshapes, slices and transposes are other views of one storage."""

    storage: Storage
    shape: Shape
    quant: Quant | None
    offset: int = 0  # stored = the graph's integer + offset
    strides: tuple[int, ...] | None = None  # None: packed. Only a kernel that asks for it gets a view that is not
    start: int = 0  # elements from the storage's start to where the kernel's pointer points

    @property
    def layout(self) -> Layout:
        return Layout(self.shape, self.strides or Layout.packed(self.shape).strides, self.start)

    @property
    def wraps(self) -> InRing | None:
        """Its place, if its rows lie round a ring. A kernel then gets the ring, and the first row's offset."""
        place = self.storage.in_ring
        return place if place and place.pitch else None

    @property
    def is_whole(self) -> bool:
        """Whether it is all of its storage, in order."""
        return self.size == self.storage.size and self.layout.is_packed

    @property
    def dtype(self) -> str:
        return self.storage.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def rows(self) -> int:
        return self.shape[0] if len(self.shape) == 3 else 1

    @property
    def row_size(self) -> int:
        return self.size // self.rows

    @property
    def channels(self) -> int:
        return self.shape[-1]

    @property
    def width(self) -> int:
        return self.row_size // self.channels

    @property
    def zero(self) -> int:
        """The stored value that means 0."""
        return self.quant.zero_point + self.offset if self.quant else 0

    @property
    def centered_range(self) -> tuple[int, int]:
        """The least and greatest integer, less the zero point."""
        assert self.quant
        return self.quant.low - self.quant.zero_point, self.quant.high - self.quant.zero_point


def narrowest(values: Array) -> Array:
    """The integers in the smallest type that holds them."""
    types = (np.iinfo(dtype) for dtype in ("int8", "uint8", "int16", "int32", "int64"))
    return values.astype(next(info.dtype for info in types if info.min <= values.min() and values.max() <= info.max))
