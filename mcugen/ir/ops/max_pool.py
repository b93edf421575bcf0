"""Maximum pooling."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.op import Bounds, Trace, Windowed
from mcugen.ir.tensor import Shape
from mcugen.ir.window import Window


@dataclass(frozen=True, eq=False)
class MaxPool(Windowed):
    """Padding never wins. Ceil mode is extra padding at the bottom and right."""

    kind = "max_pool"
    keeps_quant = True
    pads_with_zero = False

    window: Window

    def shape(self, *inputs: Shape) -> Shape:
        if not self.window.taps_inside(inputs[0]).all():
            raise McugenError("one of its windows holds only padding")
        return (*self.window.placements(inputs[0]), inputs[0][2])

    def forward(self, inputs: Sequence[Array]) -> Array:
        lowest = -np.inf if inputs[0].dtype.kind == "f" else np.iinfo(inputs[0].dtype).min
        return functools.reduce(np.maximum, self.window.taps(self.window.pad(inputs[0], lowest)))

    def trace(self, inputs: Sequence[Array], random: np.random.Generator) -> Trace:
        padded = self.window.pad(inputs[0], -np.inf)
        is_signal = self.window.size[0] == 1 == self.window.stride[0]
        rows = Trace(padded, lambda gradient: [gradient]) if is_signal else self._trace_along(0, padded)
        columns = self._trace_along(1, rows.result)
        return Trace(
            columns.result, lambda gradient: [self.window.unpad(rows.to_inputs(columns.to_inputs(gradient)[0])[0])]
        )

    def _trace_along(self, axis: int, padded: Array) -> Trace:
        """The maximum along one axis. Where values tie, the first takes the whole gradient."""
        window, shape = self.window, padded.shape
        best, *others = window.taps_along(axis, padded)
        wins = []
        for tap in others:
            wins.append(tap > best)
            best = np.maximum(best, tap)

        def to_inputs(gradient: Array) -> list[Array]:
            if window.size[axis] == 1 == window.stride[axis]:
                return [gradient]
            if window.size[axis] == 2 == window.stride[axis] and shape[axis] == 2 * best.shape[axis]:
                result = np.empty(shape, gradient.dtype)  # each cell is written once
                first, second = window.taps_along(axis, result)
                np.subtract(gradient, np.multiply(gradient, wins[0], out=second), out=first)
                return [result]
            result = np.zeros(shape, gradient.dtype)
            first, *later = window.taps_along(axis, result)
            for tap, won in zip(later[::-1], wins[::-1], strict=True):
                share = gradient * won
                tap += share
                gradient = gradient - share
            first += gradient
            return [result]

        return Trace(best, to_inputs)

    def keeps_channels(self, source: Shape) -> bool:
        return True

    @property
    def fills(self) -> tuple[float, ...]:
        return ()

    @property
    def passes_gains(self) -> bool:
        return True

    def commutes_with(self, gain: Array, offset: Array) -> bool:
        return bool(np.all(gain >= 0))

    def bounds_of(self, source: Bounds, inputs: Sequence[Quant], result: Quant) -> Bounds:
        return source
