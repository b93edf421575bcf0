"""Passes that leave no Affine: fold it into the layer before or after, or make it a depthwise convolution."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mcugen.ir.numerics import Array
from mcugen.ir.op import Op
from mcugen.ir.ops import Affine, AveragePool, Conv, Linear, Pad, Window
from mcugen.ir.passes.elementwise import per_channel
from mcugen.ir.passes.layout import moved, moved_back, reshaped
from mcugen.ir.passes.rewrite import Value

LARGEST_OFFSET = 64.0  # a larger one cancels against the data, and a float32 sum of such terms loses its digits
WIDEST_GAINS = 8.0  # largest over smallest; more would leave some inputs' weights too few of their 8 bits
LARGEST_POOL = 16  # taps; up to here, a weight for each costs less than a second rescale
_ROUNDING = 1e-6  # relative; float32 constants that were meant to be equal agree this well


@dataclass(frozen=True)
class _Line:
    """An Affine on its way through other steps, with a gain and an offset for each element."""

    gain: Array
    offset: Array

    @classmethod
    def of(cls, gain: Array, offset: Array, shape: tuple[int, ...]) -> Self:
        return cls(*(np.broadcast_to(array.astype(np.float64), shape) for array in (gain, offset)))

    def channels(self) -> tuple[Array, Array] | None:
        gain, offset = per_channel(self.gain), per_channel(self.offset)
        return None if gain is None or offset is None else (gain, offset)

    def past(self, step: Value, shape: tuple[int, ...]) -> Self | None:
        """The same line on the step's other side, which has this shape."""
        found = self.channels()
        return self.of(*found, shape) if found and step.op and step.op.commutes_with(*found) else None

    def source_of(self, result: float) -> float | None:
        """The one input that gives this result everywhere."""
        if np.allclose(self.offset, result, rtol=_ROUNDING, atol=0):
            return 0.0
        if not self.gain.all():
            return None
        sources = (result - self.offset) / self.gain
        first = float(sources.flat[0])
        return first if np.allclose(sources, first, rtol=_ROUNDING, atol=0) else None


def _lets_lines_by(op: Op) -> bool:
    return op.rearranges or op.commutes_with(np.ones(1), np.zeros(1))


def fold_backward(value: Value) -> Value | None:
    """An Affine after a layer or another Affine becomes part of it: a batch norm, or an output's scaling."""
    if not isinstance(value.op, Affine):
        return None
    layer, steps = value.source.trace(_lets_lines_by)
    if layer.uses > 1 or not isinstance(layer.op, Linear | Affine):
        return None
    line: _Line | None = _Line.of(value.op.gain, value.op.offset, value.shape)
    for step in reversed(steps):
        if line and step.op and step.op.rearranges:
            line = _Line(moved_back(line.gain, [step]), moved_back(line.offset, [step]))
        elif line:
            line = line.past(step, step.source.shape)
    if not line or not (found := line.channels()):
        return None
    gain, offset = found
    if isinstance(layer.op, Linear):
        folded = layer.op.scaled(gain, offset)
        return None if _flips_low_bits(layer.op, gain) else layer.redone(layer.source, op=folded).through(steps)
    if np.abs(layer.op.offset * gain).max() > LARGEST_OFFSET:
        return None
    merged = Affine(layer.op.gain * gain, layer.op.offset * gain + offset)
    return layer.redone(layer.source, op=merged).through(steps)


def _flips_low_bits(op: Linear, gain: Array) -> bool:
    """Few bits reach one step further below 0 than above, so such weights cannot change their sign."""
    return op.bits < 8 and bool(np.any(gain < 0))


def fold_forward(value: Value, widest_gains: float = np.inf, largest_offset: float = LARGEST_OFFSET) -> Value | None:
    """An Affine before a layer becomes part of it, through any border: an input's scaling."""
    op = value.op
    if not isinstance(op, Linear):
        return None
    affine, steps = value.source.trace(lambda op: _lets_lines_by(op) or isinstance(op, Pad))
    if not isinstance(affine.op, Affine) or np.abs(affine.op.offset).max() > largest_offset:
        return None
    if not (carried := _carry(_Line.of(affine.op.gain, affine.op.offset, affine.shape), steps)):
        return None
    line, borders = carried
    if not (found := line.channels()) or not _can_take(op, found[0], widest_gains):
        return None
    border = line.source_of(0) if isinstance(op, Conv) and any(op.window.padding) else 0.0
    if border is None:
        return None
    source = affine.source
    for step in steps:
        source = step.redone(source, op=borders.get(step))
    if border and isinstance(op, Conv):
        widths = op.window.padding[:2], op.window.padding[2:], (0, 0)
        source = source.then(Pad(widths, border), f"{value.name}_border")
        op = replace(op, window=replace(op.window, padding=(0, 0, 0, 0)))
    return value.redone(source, op=with_scaled_inputs(op, *found))


def fold_alike_forward(value: Value) -> Value | None:
    """As `fold_forward`, for weights that will be rounded to 8 bits."""
    return fold_forward(value, WIDEST_GAINS)


def _carry(line: _Line, steps: list[Value]) -> tuple[_Line, dict[Value, Pad]] | None:
    """The line after the steps, and what each Pad among them becomes when it runs before the line."""
    borders = {}
    for step in steps:
        if step.op and step.op.rearranges:
            line = _Line(moved(line.gain, [step]), moved(line.offset, [step]))
        elif isinstance(step.op, Pad):
            if (border := line.source_of(step.op.value)) is None:
                return None
            borders[step] = replace(step.op, value=border)
            line = _Line(np.pad(line.gain, step.op.widths, "edge"), np.pad(line.offset, step.op.widths, "edge"))
        elif passed := line.past(step, step.shape):
            line = passed
        else:
            return None
    return line, borders


def by_weight(op: Linear, per_input: Array) -> Array:
    """A number for each input channel, arranged so that it lines up with the layer's weights."""
    if isinstance(op, Conv):
        return np.repeat(per_input.reshape(op.groups, 1, 1, -1), len(op.weight) // op.groups, axis=0)
    return np.broadcast_to(per_input, op.weight.shape)


def _can_take(op: Linear, gain: Array, widest_gains: float) -> bool:
    gains = by_weight(op, gain).reshape(len(op.weight), -1)
    if op.step is not None:  # the weights must stay on their grid
        return bool(np.all(gains == gains[:, :1])) and not _flips_low_bits(op, gain)
    sizes = np.abs(gains)
    return bool(np.all(sizes.max(axis=1) / widest_gains <= sizes.min(axis=1, where=sizes > 0, initial=np.inf)))


def with_scaled_inputs(op: Linear, gain: Array, offset: Array) -> Linear:
    """The float layer that gives `op(input * gain + offset)`, padding aside."""
    gains, shifts = by_weight(op, gain), op.weight * by_weight(op, offset)
    return replace(
        op,
        weight=(op.weight * gains).astype(op.weight.dtype),
        bias=(op.bias + shifts.reshape(len(shifts), -1).sum(axis=1)).astype(op.bias.dtype),
        step=None if op.step is None else op.step * gains.reshape(len(gains), -1)[:, 0],
    )


def lower(value: Value) -> Value | None:
    """An Affine as a depthwise convolution, which takes in a small average pool before it."""
    if not isinstance(value.op, Affine):
        return None
    gain, offset, source, window = value.op.gain, value.op.offset, value.source, Window((1, 1))
    pool = source.op
    if isinstance(pool, AveragePool) and source.uses == 1 and pool.window.area <= LARGEST_POOL:
        divisors = pool.distinct_divisors(source.source.shape)
        if len(divisors) == 1:
            gain, source, window = gain / divisors[0], source.source, pool.window
    elif len(source.shape) != 3:
        if np.all(gain == gain[0]) and np.all(offset == offset[0]):
            gain, offset = gain[:1], offset[:1]
        source = reshaped(source, (1, math.prod(source.shape) // len(gain), len(gain)), f"{value.name}_map")
    weight = np.repeat(gain.astype(np.float32), window.area).reshape(len(gain), *window.size, 1)
    conv = Conv(weight=weight, bias=offset.astype(np.float32), window=window, groups=len(gain))
    return reshaped(value.redone(source, op=conv), value.shape, f"{value.name}_result")
