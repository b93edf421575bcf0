"""ONNX's reductions and normalisations."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from mcugen.errors import McugenError
from mcugen.importers import arithmetic, layers
from mcugen.importers.builder import Builder, Computed, Fixed, Operand
from mcugen.importers.onnx.call import Call, Handler
from mcugen.ir.ops import Activation, ArgMax, L2Normalize, LayerNorm, Least, SquaredDifference, Sum
from mcugen.ir.ops.activation import Function

Reducer = Callable[[Builder, Computed, Sequence[int]], Computed]  # it keeps the axes
EPSILON = 1e-5
TINY = 1e-30  # a length below this is that of zeros, which stay zeros


def _sum(builder: Builder, value: Computed, axes: Sequence[int]) -> Computed:
    return layers.reduce(builder, value, axes, keep=True, op=Sum()) if axes else value


def _log_sum_exp(builder: Builder, value: Computed, axes: Sequence[int]) -> Computed:
    top = layers.reduce(builder, value, axes, keep=True, largest=True)
    powers = builder.apply(Activation("exp"), layers.arithmetic(builder, "subtract", value, top))
    return layers.arithmetic(builder, "add", builder.apply(Activation("log"), _sum(builder, powers, axes)), top)


def _reduce(reducer: Reducer, before: Function | None, after: Function | None, call: Call) -> Computed:
    builder, value, keep = call.builder, call.value, call.get("keepdims", 1)
    default = [] if call.get("noop_with_empty_axes") else range(len(value.shape))
    axes = call.listed("axes", 1) or default
    value = builder.apply(Activation(before), value) if before else value
    value = reducer(builder, value, axes) if axes else value
    value = builder.apply(Activation(after), value) if after else value
    return value if keep or not axes else layers.squeeze(builder, value, axes)


def index_of_best(largest: bool, call: Call) -> Computed:
    op, keep = ArgMax(largest, bool(call.get("select_last_index"))), bool(call.get("keepdims", 1))
    return arithmetic.arg_max(call.builder, op, call.value, call.get("axis", 0), keep=keep)


def _normalized(call: Call, shape: Sequence[int], gain: Fixed | None, offset: Fixed | None, centers: bool) -> Computed:
    """Over the last axis, once the input has this shape."""
    call.ignore("stash_type")
    rows = call.builder.reshape(call.value, shape)
    gains, offsets = (
        np.full(rows.shape[-1], idle, np.float32) if part is None else part.values.astype(np.float32).ravel()
        for part, idle in ((gain, 1), (offset, 0))
    )
    result = layers.along(
        call.builder, LayerNorm(gains, offsets, float(call.get("epsilon", EPSILON)), centers), rows, -1
    )
    return call.builder.reshape(result, call.builder.batch_shape(call.value))


def _scaled(builder: Builder, value: Computed, gain: Operand | None, offset: Operand | None) -> Computed:
    value = layers.arithmetic(builder, "multiply", value, gain) if gain else value
    return layers.arithmetic(builder, "add", value, offset) if offset else value


def _layer_norm(centers: bool, call: Call) -> list[Operand]:
    builder, value, epsilon = call.builder, call.value, call.attributes.get("epsilon", EPSILON)
    shape, axis = builder.batch_shape(value), value.axis(call.get("axis", -1))
    gain, offset = call.tensor(1), call.tensor(2) if call.has(2) else None
    fitting = [part if isinstance(part, Fixed) and part.shape == shape[axis:] else None for part in (gain, offset)]
    if fitting[0] and (fitting[1] or not offset):
        result = _normalized(call, (*shape[:axis], -1), fitting[0], fitting[1], centers)
    else:
        result = _scaled(builder, _normalized(call, (*shape[:axis], -1), None, None, centers), gain, offset)
    if call.results == 1:
        return [result]
    mean_of = partial(layers.reduce, builder, axes=range(axis, len(shape)), keep=True)
    variance = mean_of(layers.combined(builder, SquaredDifference(), value, mean := mean_of(value)))
    return [result, mean, builder.apply(Activation("rsqrt"), layers.affine(builder, variance, 1.0, epsilon))]


def _group_norm(call: Call) -> Computed:
    """Without `num_groups`, an instance norm. Before opset 21, a group has one gain and offset."""
    batch, channels, *pixels = call.builder.batch_shape(call.value)
    if channels % (groups := call.get("num_groups", channels)):
        raise McugenError(f"{channels} channels do not make {groups} groups")
    result = _normalized(call, (batch, groups, channels // groups * math.prod(pixels)), None, None, True)
    gain, offset = (np.repeat(call.constant(at), channels // call.constant(at).size) for at in (1, 2))
    return layers.affine(call.builder, result, gain, offset, 1)


def _lp_norm(call: Call) -> Computed:
    builder, value, axis = call.builder, call.value, call.get("axis", -1)
    if call.choice("p", 2, 1) == 2:
        return layers.along(builder, L2Normalize(TINY), value, axis)
    lengths = layers.clip(builder, _sum(builder, builder.apply(Activation("abs"), value), [axis]), TINY)
    return arithmetic.divide(builder, value, lengths)


HANDLERS: dict[str, Handler] = {
    "ArgMin": partial(index_of_best, False),
    "GroupNormalization": _group_norm,
    "InstanceNormalization": _group_norm,
    "LayerNormalization": partial(_layer_norm, True),
    "LpNormalization": _lp_norm,
    "RMSNormalization": partial(_layer_norm, False),
    "ReduceL1": partial(_reduce, _sum, "abs", None),
    "ReduceL2": partial(_reduce, _sum, "square", "sqrt"),
    "ReduceLogSum": partial(_reduce, _sum, None, "log"),
    "ReduceLogSumExp": partial(_reduce, _log_sum_exp, None, None),
    "ReduceMax": partial(_reduce, partial(layers.reduce, keep=True, largest=True), None, None),
    "ReduceMean": partial(_reduce, partial(layers.reduce, keep=True), None, None),
    "ReduceMin": partial(_reduce, partial(layers.reduce, keep=True, op=Least()), None, None),
    "ReduceSum": partial(_reduce, _sum, None, None),
    "ReduceSumSquare": partial(_reduce, _sum, "square", None),
}
