"""Spreads maps' channels over space. After plain convolutions, it completes a transposed one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array
from mcugen.ir.op import Op
from mcugen.ir.tensor import Axes, Shape, shape_text
from mcugen.ir.window import SWAP_ROWS_AND_COLUMNS, Pair


@dataclass(frozen=True, eq=False)
class Interleave(Op):
    """Each pixel of an input holds a block of the result's pixels: [groups, rows, columns, channels / groups].

    An input's blocks lie `stride` apart from its corner on. Together the inputs give each pixel of the result once;
    what falls outside it is dropped.
    """

    kind = "interleave"
    arity = None
    keeps_quant = True

    size: Pair  # of the result
    stride: Pair
    corners: tuple[Pair, ...]  # for each input
    blocks: tuple[Pair, ...]
    groups: int = 1

    def shape(self, *inputs: Shape) -> Shape:
        if not (len(inputs) == len(self.corners) == len(self.blocks) and self._tile(inputs)):
            raise McugenError(f"{', '.join(map(shape_text, inputs))} do not interleave to {shape_text(self.size)}")
        return *self.size, inputs[0][2] // math.prod(self.blocks[0])

    def _tile(self, inputs: Sequence[Shape]) -> bool:
        sides = [(side, self.stride[axis]) for block in self.blocks for axis, side in enumerate(block)]
        if {len(shape) for shape in inputs} != {3} or self.groups < 1 or not all(0 < a <= b for a, b in sides):
            return False
        depths = {shape[2] / math.prod(block) / self.groups for shape, block in zip(inputs, self.blocks, strict=True)}
        given = sum(shape[0] * shape[1] * shape[2] for shape in inputs)
        if len(depths) > 1 or not depths.pop().is_integer() or min(self.size) < 1 or math.prod(self.size) > given:
            return False
        counts = np.zeros(self.size, np.int32)
        for at, shape in enumerate(inputs):
            counts[np.ix_(*(self.places(at, axis, shape[axis])[0] for axis in (0, 1)))] += 1
        return bool(np.all(counts == 1))

    def places(self, source: int, axis: int, length: int) -> tuple[Array, Array, Array]:
        """The result's rows or columns that an input gives; for each, the input's own and the place in its block."""
        own, phase = np.indices((length, self.blocks[source][axis])).reshape(2, -1)
        places = self.corners[source][axis] + own * self.stride[axis] + phase
        inside = (places >= 0) & (places < self.size[axis])
        return places[inside], own[inside], phase[inside]

    def forward(self, inputs: Sequence[Array]) -> Array:
        channels, batch = inputs[0].shape[2] // math.prod(self.blocks[0]), inputs[0].shape[3]
        result = np.empty((*self.size, self.groups, channels // self.groups, batch), inputs[0].dtype)
        for at, values in enumerate(inputs):
            split = values.reshape(*values.shape[:2], self.groups, *self.blocks[at], -1, batch)
            (rows, y, down), (columns, x, across) = (self.places(at, axis, values.shape[axis]) for axis in (0, 1))
            result[rows[:, None], columns] = split[y[:, None], x, :, down[:, None], across]
        return result.reshape(*self.size, channels, batch)

    def by_input_channel(self, source: int, values: Array) -> Array:
        """A value for each channel of the result, as one for each channel of an input."""
        return np.repeat(values.reshape(self.groups, 1, -1), math.prod(self.blocks[source]), axis=1).ravel()

    def permuted(self, axes: Axes) -> Op | None:
        if axes != SWAP_ROWS_AND_COLUMNS or any(min(block) > 1 for block in self.blocks):
            return None
        corners, blocks = (tuple(pair[::-1] for pair in pairs) for pairs in (self.corners, self.blocks))
        return replace(self, size=self.size[::-1], stride=self.stride[::-1], corners=corners, blocks=blocks)
