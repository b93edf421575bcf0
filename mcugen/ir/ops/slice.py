"""A strided slice. The backend makes it a view, so it costs nothing where its reader can take one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.op import Bounds, Op, Trace
from mcugen.ir.tensor import Axes, Layout, Shape, Tensor, pick, shape_text


@dataclass(frozen=True, eq=False)
class Slice(Op):
    """Along each axis, `count` elements from `start`, each `step` after the last. A step may be negative."""

    kind = "slice"
    keeps_quant = takes_int32 = True

    starts: tuple[int, ...]
    counts: Shape
    steps: tuple[int, ...]

    @classmethod
    def of(cls, ranges: Sequence[range]) -> Self:
        """From the indices that are taken along each axis."""
        return cls(tuple(r.start for r in ranges), tuple(map(len, ranges)), tuple(r.step for r in ranges))

    @property
    def ranges(self) -> list[range]:
        by_axis = zip(self.starts, self.counts, self.steps, strict=True)
        return [range(start, start + count * step, step) for start, count, step in by_axis]

    def shape(self, *inputs: Shape) -> Shape:
        whole = len(self.starts) == len(self.counts) == len(self.steps) == len(inputs[0]) and all(self.steps)
        if not whole or not all(
            taken and 0 <= taken[0] < size and 0 <= taken[-1] < size
            for taken, size in zip(self.ranges, inputs[0], strict=True)
        ):
            raise McugenError(f"it must take one element or more from inside each axis of {shape_text(inputs[0])}")
        return self.counts

    @property
    def _index(self) -> tuple[slice, ...]:
        return tuple(slice(r.start, r.stop if r.stop >= 0 else None, r.step) for r in self.ranges)

    def is_identity(self, source: Tensor, result: Tensor) -> bool:
        return self.ranges == list(map(range, source.shape))

    def forward(self, inputs: Sequence[Array]) -> Array:
        return inputs[0][self._index]

    def trace(self, inputs: Sequence[Array], random: np.random.Generator) -> Trace:
        def to_inputs(gradient: Array) -> list[Array]:
            whole = np.zeros(inputs[0].shape, gradient.dtype)
            whole[self._index] = gradient
            return [whole]

        return Trace(self.forward(inputs), to_inputs)

    def permuted(self, axes: Axes) -> Op:
        return self.of(pick(self.ranges, axes))

    def view(self, source: Layout) -> Layout:
        skipped = sum(start * stride for start, stride in zip(self.starts, source.strides, strict=True))
        strides = tuple(step * stride for step, stride in zip(self.steps, source.strides, strict=True))
        return Layout(self.counts, strides, source.start + skipped)

    @property
    def fills(self) -> tuple[float, ...]:
        return ()

    def step_axis(self, axis: int, source: Shape) -> int | None:
        return axis if self.ranges[axis] == range(source[axis]) else None

    def for_steps(self, axis: int, count: int) -> Op:
        return self.of([range(count) if at == axis else taken for at, taken in enumerate(self.ranges)])

    def keeps_channels(self, source: Shape) -> bool:
        return self.ranges[-1] == range(source[-1])

    def for_channels(self, kept: Array) -> Op:
        return self.of([*self.ranges[:-1], range(len(kept))])

    def bounds_of(self, source: Bounds, inputs: Sequence[Quant], result: Quant) -> Bounds:
        return source[0][self._index[-1]], source[1][self._index[-1]]
