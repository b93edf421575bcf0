"""Passes that remove reshapes and transposes: merge them, and sink them until they cancel."""

from collections.abc import Iterable, Sequence

import numpy as np

from mcugen.ir.numerics import Array
from mcugen.ir.ops import (
    Constant,
    Reshape,
    Transpose,
)
from mcugen.ir.passes.rewrite import Value, rearranges
from mcugen.ir.tensor import Axes, Shape, inverse, pick


def long_axes(shape: Shape) -> Axes:
    return tuple(axis for axis, size in enumerate(shape) if size > 1)


def only_squeezes(before: Shape, after: Shape) -> bool:
    """Whether a reshape only adds or removes axes of size 1."""
    return pick(before, long_axes(before)) == pick(after, long_axes(after))


def moved(values: Array, steps: Iterable[Value]) -> Array:
    """An array of one sample's shape, after steps that rearrange it."""
    for step in steps:
        assert step.op
        values = step.op.forward([values[..., None]])[..., 0]
    return values


def moved_back(values: Array, steps: Sequence[Value]) -> Array:
    """The inverse of `moved`."""
    for step in reversed(steps):
        origins = moved(np.arange(values.size).reshape(step.source.shape), [step])
        values = values.ravel()[np.argsort(origins, axis=None)].reshape(step.source.shape)
    return values


def _axes(value: Value) -> Axes:
    assert isinstance(value.op, Transpose)
    return value.op.axes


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
        return source.then(Reshape(pick(shape, inverse(axes))), name).then(Transpose(axes), value.name)
    return value.then(Reshape(shape), name)


def transposed(value: Value, axes: Axes, name: str) -> Value:
    """The simplest value for a transpose."""
    if isinstance(value.op, Transpose):
        value, axes = value.source, pick(_axes(value), axes)
    if not _moves_data(value.shape, axes):
        return reshaped(value, pick(value.shape, axes), name)
    if isinstance(value.op, Constant):
        return value.redone(op=value.op.permuted(axes))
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
    if value.op.pointwise:
        start, steps = value.source.trace(rearranges)
        if steps:
            return _requantized(value.redone(start), steps)
    layout = next((source for source in value.inputs if isinstance(source.op, Transpose)), None)
    if not layout or value.op.rearranges or not (op := value.op.permuted(inverse(axes := _axes(layout)))):
        return None
    if not all(_undoes_freely(source, axes) for source in value.inputs):
        return None
    inputs = [transposed(source, inverse(axes), layout.name) for source in value.inputs]
    return transposed(value.redone(*inputs, op=op), axes, layout.name)


def _requantized(value: Value, steps: list[Value]) -> Value:
    for step in steps:
        assert step.op
        value = value.then(step.op, step.name)
    return value


def _undoes_freely(value: Value, axes: Axes) -> bool:
    if isinstance(value.op, Transpose):
        return not _moves_data(value.source.shape, pick(value.op.axes, inverse(axes)))
    return isinstance(value.op, Constant) or not _moves_data(value.shape, inverse(axes))
