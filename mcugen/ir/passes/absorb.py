"""Passes that remove a transpose by reordering the weights next to it."""

import math

import numpy as np

from mcugen.ir.numerics import Array
from mcugen.ir.ops import Affine, Concat, Dense, Linear, Reshape, Transpose
from mcugen.ir.passes.elementwise import per_channel
from mcugen.ir.passes.layout import moved, reshaped
from mcugen.ir.passes.rewrite import Value
from mcugen.ir.tensor import Shape


def _positions(shape: Shape) -> Array:
    return np.arange(math.prod(shape)).reshape(shape)


def _channel_order(positions: Array) -> Array | None:
    """The order of the last axis, if positions move along that axis only, and alike in every row."""
    order = per_channel(positions % positions.shape[-1])
    in_own_row = np.array_equal(positions // positions.shape[-1], _positions(positions.shape) // positions.shape[-1])
    return order if in_own_row else None


def into_next_weights(value: Value) -> Value | None:
    """Reorder a layer's weights in place of its inputs: a flattened channels-first map, or shuffled channels."""
    op = value.op
    if not (isinstance(op, Linear) and op.mixes_channels):
        return None
    source, affines = value.source.trace(lambda op: isinstance(op, Affine))
    joined = isinstance(op, Dense) and isinstance(source.op, Concat) and source.uses == 1
    parts = source.inputs if joined else (source,)
    runs = [_layout_run(part) for part in parts]
    if (order := _joined_order(runs)) is None:
        return None
    plain = [reshaped(start, part.shape, part.name) for (start, _), part in zip(runs, parts, strict=True)]
    source, undo = source.redone(*plain) if joined else plain[0], np.argsort(order)
    for affine in affines:
        assert isinstance(affine.op, Affine)
        source = affine.redone(source, op=Affine(affine.op.gain[undo], affine.op.offset[undo]))
    return value.redone(source, op=op.for_inputs(undo))


def _joined_order(runs: list[tuple[Value, list[Value]]]) -> Array | None:
    """The channel order that the runs leave, one after another; None unless one has a transpose."""
    if not any(isinstance(step.op, Transpose) for _, steps in runs for step in steps):
        return None
    positions, first = [], 0
    for start, steps in runs:
        positions.append(first + moved(_positions(start.shape), steps))
        first += positions[-1].size
    return _channel_order(np.concatenate(positions))


def _layout_run(value: Value) -> tuple[Value, list[Value]]:
    """As `trace`, but the steps may have other readers, which can each absorb them in turn."""
    steps: list[Value] = []
    for kind in (Reshape, Transpose, Reshape):
        if isinstance(value.op, kind):
            steps.insert(0, value)
            value = value.source
    return value, steps


def into_last_weights(value: Value) -> Value | None:
    """Reorder a layer's output channels in place of its results."""
    if not isinstance(value.op, Transpose):
        return None
    layer, steps = value.source.trace(lambda op: op.pointwise or isinstance(op, Reshape))
    op = layer.op
    if layer.uses > 1 or not (isinstance(op, Linear) and op.mixes_channels):
        return None
    positions = _positions(value.source.shape).transpose(value.op.axes)
    if (order := _channel_order(positions.reshape(layer.shape))) is None:
        return None
    reordered = layer.redone(layer.source, op=op.for_channels(order))
    return reshaped(reordered.through(steps), value.shape, value.name)
