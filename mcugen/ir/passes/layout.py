"""Passes that remove reshapes and transposes: merge them, and sink them until they cancel."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from mcugen.ir.graph import Op, Shape
from mcugen.ir.numerics import Array
from mcugen.ir.ops import (
    Activation,
    Affine,
    AveragePool,
    Clip,
    Concat,
    Constant,
    Conv,
    MaxPool,
    Pad,
    Reshape,
    Softmax,
    Transpose,
    Window,
)
from mcugen.ir.ops.binary import Binary
from mcugen.ir.passes.rewrite import Value

Axes = tuple[int, ...]
_Item = TypeVar("_Item")
_SWAP_ROWS_AND_COLUMNS = (1, 0, 2)


def pick(items: Sequence[_Item], axes: Iterable[int]) -> tuple[_Item, ...]:
    return tuple(items[axis] for axis in axes)


def long_axes(shape: Shape) -> Axes:
    return tuple(axis for axis, size in enumerate(shape) if size > 1)


def only_squeezes(before: Shape, after: Shape) -> bool:
    """Whether a reshape only adds or removes axes of size 1."""
    return pick(before, long_axes(before)) == pick(after, long_axes(after))


def moved(values: Array, steps: Iterable[Value]) -> Array:
    """An array of one sample's shape, after reshapes and transposes."""
    for step in steps:
        values = values.transpose(step.op.axes) if isinstance(step.op, Transpose) else values.reshape(step.shape)
    return values


def moved_back(values: Array, steps: Sequence[Value]) -> Array:
    """The inverse of `moved`."""
    for step in reversed(steps):
        op = step.op
        values = values.transpose(_inverse(op.axes)) if isinstance(op, Transpose) else values.reshape(step.source.shape)
    return values


def _axes(value: Value) -> Axes:
    assert isinstance(value.op, Transpose)
    return value.op.axes


def _inverse(axes: Axes) -> Axes:
    return tuple(axes.index(axis) for axis in range(len(axes)))


def _moves_data(shape: Shape, axes: Axes) -> bool:
    return tuple(axis for axis in axes if shape[axis] > 1) != long_axes(shape)


def reshaped(value: Value, shape: Shape, name: str) -> Value:
    """The simplest value for a reshape. One that only squeezes goes before a transpose, which can then sink on."""
    if isinstance(value.op, Reshape):
        value = value.source
    if value.shape == shape:
        return value
    if isinstance(value.op, Constant):
        return value.redone(op=Constant(value.op.values.reshape(shape)))
    if isinstance(value.op, Transpose) and only_squeezes(value.shape, shape):
        origins = [axis for axis in _axes(value) if value.source.shape[axis] > 1]
        places = dict(zip(sorted(origins), long_axes(shape), strict=True))
        renamed = dict(zip(long_axes(shape), (places[origin] for origin in origins), strict=True))
        axes = tuple(renamed.get(axis, axis) for axis in range(len(shape)))
        source = value.source.source if isinstance(value.source.op, Reshape) else value.source
        return source.then(Reshape(pick(shape, _inverse(axes))), name).then(Transpose(axes), value.name)
    return value.then(Reshape(shape), name)


def transposed(value: Value, axes: Axes, name: str) -> Value:
    """The simplest value for a transpose."""
    if isinstance(value.op, Transpose):
        value, axes = value.source, pick(_axes(value), axes)
    if not _moves_data(value.shape, axes):
        return reshaped(value, pick(value.shape, axes), name)
    if isinstance(value.op, Constant):
        return value.redone(op=Constant(np.ascontiguousarray(value.op.values.transpose(axes))))
    return value.then(Transpose(axes), name)


def merge_layouts(value: Value) -> Value | None:
    """Join reshapes, cancel transposes, and make a reshape of a transpose that moves only axes of size 1."""
    if isinstance(value.op, Transpose):
        source = value.source
        if isinstance(source.op, Transpose | Constant) or not _moves_data(source.shape, value.op.axes):
            return transposed(source, value.op.axes, value.name)
    elif isinstance(value.op, Reshape):
        source = value.source
        squeezes = isinstance(source.op, Transpose) and only_squeezes(source.shape, value.shape)
        if squeezes or isinstance(source.op, Reshape | Constant) or source.shape == value.shape:
            return reshaped(source, value.shape, value.name)
    return None


def sink_layouts(value: Value) -> Value | None:
    """Move a transpose or reshape past its reader, towards one that cancels it."""
    if value.after_scores or not value.op:
        return None
    if isinstance(value.op, Activation | Clip):
        start, steps = value.source.trace(Reshape, Transpose)
        if steps:
            return _requantized(value.redone(start), steps)
    layout = next((source for source in value.inputs if isinstance(source.op, Transpose)), None)
    if not layout or not (op := _before_transpose(value.op, _axes(layout))):
        return None
    axes = _axes(layout)
    if not all(_undoes_freely(source, axes) for source in value.inputs):
        return None
    inputs = [transposed(source, _inverse(axes), layout.name) for source in value.inputs]
    return transposed(value.redone(*inputs, op=op), axes, layout.name)


def _requantized(value: Value, steps: list[Value]) -> Value:
    for step in steps:
        assert step.op
        value = value.then(step.op, step.name)
    return value


def _undoes_freely(value: Value, axes: Axes) -> bool:
    if isinstance(value.op, Transpose):
        return not _moves_data(value.source.shape, pick(value.op.axes, _inverse(axes)))
    return isinstance(value.op, Constant) or not _moves_data(value.shape, _inverse(axes))


def _before_transpose(op: Op, axes: Axes) -> Op | None:
    """The operator that does the same work on a tensor that is not yet transposed."""
    keeps_channels = axes[-1] == len(axes) - 1
    if isinstance(op, Activation | Clip | Binary) or (keeps_channels and isinstance(op, Affine | Softmax)):
        return op
    if isinstance(op, Concat):
        return Concat(axes[op.axis])
    if isinstance(op, Pad):
        return replace(op, widths=pick(op.widths, _inverse(axes)))
    if axes != _SWAP_ROWS_AND_COLUMNS or not isinstance(op, MaxPool | AveragePool | Conv):
        return None
    old = op.window
    window = Window(old.size[::-1], old.stride[::-1], old.padding[2:] + old.padding[:2], old.dilation[::-1])
    if isinstance(op, Conv):
        return replace(op, window=window, weight=np.ascontiguousarray(op.weight.swapaxes(1, 2)))
    if isinstance(op, AveragePool):
        return replace(op, window=window, counted=op.counted[2:] + op.counted[:2])
    return replace(op, window=window)
