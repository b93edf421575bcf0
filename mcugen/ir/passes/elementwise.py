"""Passes over operators that work on each value by itself."""

from dataclasses import replace

import numpy as np

from mcugen.ir.numerics import Array
from mcugen.ir.ops import (
    Add,
    Affine,
    Clip,
    Constant,
    MatMul,
    MaxPool,
    Multiply,
    Softmax,
)
from mcugen.ir.passes.rewrite import Value, rearranges
from mcugen.ir.tensor import Tensor

MASKING = -1e4  # added to a score, this or less leaves it no share of a softmax


def per_channel(values: Array) -> Array | None:
    """The entries along the last axis, if they are the same all along the other axes."""
    rows = values.reshape(-1, values.shape[-1])
    return np.array(rows[0]) if np.all(rows == rows[0]) else None


def drop_identities(value: Value) -> Value | None:
    """Remove a step that changes nothing."""
    if not (value.op and value.inputs):
        return None
    source, result = (Tensor("", each.shape, each.quant) for each in (value.source, value))
    return value.source if value.op.is_identity(source, result) else None


def merge_clips(value: Value) -> Value | None:
    """Two clips in a row are one."""
    if not (isinstance(value.op, Clip) and isinstance(value.source.op, Clip)):
        return None
    low, high = (float(bound) for bound in np.clip(value.source.op.bounds, *value.op.bounds))
    merged = Clip(None if low == -np.inf else low, None if high == np.inf else high)
    return value.redone(value.source.source, op=merged)


def constants_to_affines(value: Value) -> Value | None:
    """Adding or multiplying by a float for each channel is an Affine, which can be folded."""
    if value.quant or not isinstance(value.op, Add | Multiply):
        return None
    for side in (1, 0):
        constant, other = value.inputs[side].op, value.inputs[1 - side]
        if not isinstance(constant, Constant) or other.shape != value.shape:
            continue
        if (numbers := per_channel(np.broadcast_to(constant.values, value.shape))) is None:
            continue
        if isinstance(value.op, Multiply):
            return value.redone(other, op=Affine(numbers, np.zeros_like(numbers)))
        signs = (1, -1 if value.op.subtract else 1)
        return value.redone(other, op=Affine(np.full_like(numbers, signs[1 - side]), numbers * signs[side]))
    return None


def pool_before_activation(value: Value) -> Value | None:
    """A function that never falls gives the same maximum after the pool, on fewer values. Float graphs only."""
    if value.quant or not isinstance(value.op, MaxPool):
        return None
    start, steps = value.source.trace(lambda op: op.never_falls)
    return value.redone(start).through(steps) if steps else None


def gain_into_product(value: Value) -> Value | None:
    """Attention's scaling, before or after a product of two tensors, becomes that product's gain."""
    if gain := _plain_gain(value):
        start, steps = value.source.trace(rearranges)
        if isinstance(start.op, MatMul) and start.uses == 1:
            return start.redone(*start.inputs, op=replace(start.op, gain=start.op.gain * gain)).through(steps)
    if isinstance(value.op, MatMul):
        for side, source in enumerate(value.inputs):
            start, steps = source.trace(rearranges)
            if gain := _plain_gain(start):
                inputs = (start.source.through(steps) if at == side else each for at, each in enumerate(value.inputs))
                return value.redone(*inputs, op=replace(value.op, gain=value.op.gain * gain))
    return None


def _plain_gain(value: Value) -> float | None:
    op = value.op
    is_plain = isinstance(op, Affine) and not op.offset.any() and not np.ptp(op.gain) and op.gain[0] > 0
    return float(op.gain[0]) if isinstance(op, Affine) and is_plain else None


def mask_into_softmax(value: Value) -> Value | None:
    """An attention mask's huge constants would take up all of an integer's range."""
    op = value.op
    if value.quant or not isinstance(op, Softmax) or op.log or op.mask is not None:
        return None
    source = value.source
    if isinstance(line := source.op, Affine):
        added = line.offset
    elif isinstance(source.op, Add) and not source.op.subtract:
        added = next((each.op.values for each in source.inputs if isinstance(each.op, Constant)), np.zeros(1))
    else:
        return None
    kept = added * op.beta > MASKING
    if kept.all() or not kept.any(axis=-1).all():
        return None
    others = [each for each in source.inputs if not isinstance(each.op, Constant)]
    if isinstance(line, Affine):
        scores = source.redone(source.source, op=Affine(line.gain, added * kept))
    elif [each.shape for each in others] == [source.shape] and not added[kept].any():
        scores = others[0]
    else:
        terms = (e.redone(op=Constant(added * kept)) if e not in others else e for e in source.inputs)
        scores = source.redone(*terms) if len(others) == 1 else source
    return value.redone(scores, op=replace(op, mask=np.broadcast_to(kept, value.shape).copy()))
