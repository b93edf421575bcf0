"""Passes for layers that enlarge a map."""

import math

import numpy as np

from mcugen.ir.numerics import Array
from mcugen.ir.op import Op
from mcugen.ir.ops import Affine, Broadcast, Concat, Gather, Interleave, Reshape, Slice
from mcugen.ir.ops.gather import axis_by_axis
from mcugen.ir.passes.layout import moved, reshaped
from mcugen.ir.passes.rewrite import LOOK_BACK, Value
from mcugen.ir.tensor import Shape

MANY_PARTS = 4


def repeats_to_gathers(value: Value) -> Value | None:
    """Keras upsamples with reshapes and tiles. As one Gather they take one copy, which can run by rows."""
    if not (value.op and value.op.rearranges and len(value.shape) == 3):
        return None
    start, steps = value.source.trace(_only_repeats)
    while steps and len(start.shape) != 3:
        start = steps.pop(0)
    if not any(isinstance(step.op, Broadcast) for step in steps):
        return None
    gather = _gather_of(moved(_positions(start), [*steps, value]), start.shape)
    return value.redone(start, op=gather) if gather else None


def joins_to_gathers(value: Value) -> Value | None:
    """Keras 2 upsamples a signal by splitting it into its steps, and joining each to itself."""
    if not isinstance(value.op, Concat) or len(value.inputs) < MANY_PARTS or len(value.shape) > 3:
        return None
    starts, steps = zip(*map(_cut_from, value.inputs), strict=True)
    if len(set(starts)) > 1 or len(starts[0].shape) > 3:
        return None
    start, positions = starts[0], _positions(starts[0])
    origins = np.concatenate([moved(positions, each) for each in steps], value.op.axis)
    source, result = ((1, 1, *shape)[-3:] for shape in (start.shape, value.shape))
    if not (gather := _gather_of(origins.reshape(result), source)):
        return None
    return reshaped(value.redone(reshaped(start, source, value.name), op=gather), value.shape, value.name)


def _cut_from(value: Value) -> tuple[Value, list[Value]]:
    steps = list[Value]()
    while isinstance(value.op, Reshape | Slice) and len(steps) < LOOK_BACK:
        value, steps = value.source, [value, *steps]
    return value, steps


def _positions(value: Value) -> Array:
    return np.arange(math.prod(value.shape), dtype=np.int32).reshape(value.shape)


def _gather_of(origins: Array, source: Shape) -> Gather | None:
    if not (indices := axis_by_axis(origins, source)):
        return None
    return Gather(*(None if np.array_equal(i, np.arange(size)) else i for i, size in zip(indices, source, strict=True)))


def _only_repeats(op: Op) -> bool:
    return op.rearranges or isinstance(op, Broadcast | Gather)


def before_upsampling(value: Value) -> Value | None:
    """An activation or an Affine goes ahead of a layer that spreads values out, where it can join the one before."""
    op = value.op
    if not op or not (op.pointwise or isinstance(op, Affine)) or value.after_scores:
        return None
    layer = value.source
    if not layer.op or layer.uses > 1 or (layer.quant is None) != (value.quant is None):
        return None
    if isinstance(spread := layer.op, Interleave):
        parts = [
            Affine(spread.by_input_channel(at, op.gain), spread.by_input_channel(at, op.offset))
            if isinstance(op, Affine)
            else op
            for at in range(len(layer.inputs))
        ]
    elif op.pointwise and spread.fills == () and math.prod(layer.shape) > math.prod(layer.source.shape):
        parts = [op]
    else:
        return None
    return value.redone(
        *(value.redone(each, op=part) for each, part in zip(layer.inputs, parts, strict=True)), op=spread
    )
