"""Nested loops that step through several arrays at once."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from mcugen.ir.tensor import Shape


class Loop(NamedTuple):
    size: int
    strides: tuple[int, ...]  # elements, in each array


def strides_of(shape: Shape) -> list[int]:
    """0 along an axis of size 1, which repeats it where it is broadcast."""
    return [math.prod(shape[axis + 1 :]) * (size > 1) for axis, size in enumerate(shape)]


def loop_nest(shape: Shape, *strides: Sequence[int]) -> list[Loop]:
    """The fewest loops, outermost first, that visit the shape in order."""
    loops: list[Loop] = []
    for size, *steps in zip(shape, *strides, strict=True):
        if size == 1:
            continue
        if loops and loops[-1].strides == tuple(size * step for step in steps):
            size *= loops.pop().size
        loops.append(Loop(size, tuple(steps)))
    return loops
