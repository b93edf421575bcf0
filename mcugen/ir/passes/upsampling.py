"""Passes for layers that enlarge a map."""

import math

import numpy as np

from mcugen.ir.op import Op
from mcugen.ir.ops import Affine, Broadcast, Gather, Interleave
from mcugen.ir.passes.layout import moved
from mcugen.ir.passes.rewrite import Value


def repeats_to_gathers(value: Value) -> Value | None:
    """Keras upsamples with reshapes and tiles. As one Gather they take one copy, which can run by rows."""
    if not (value.op and value.op.rearranges and len(value.shape) == 3):
        return None
    start, steps = value.source.trace(_only_repeats)
    while steps and len(start.shape) != 3:
        start = steps.pop(0)
    if not any(isinstance(step.op, Broadcast) for step in steps):
        return None
    origins = moved(np.arange(math.prod(start.shape), dtype=np.int32).reshape(start.shape), [*steps, value])
    edges = origins[:, 0, 0], origins[0, :, 0], origins[0, 0]
    indices = [np.unravel_index(edge, start.shape)[axis] for axis, edge in enumerate(edges)]
    if not np.array_equal(np.ravel_multi_index(np.ix_(*indices), start.shape), origins):
        return None
    by_axis = zip(indices, start.shape, strict=True)
    return value.redone(start, op=Gather(*(None if np.array_equal(i, np.arange(size)) else i for i, size in by_axis)))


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
