"""Slice, Gather and Pad. A run of indices is cut out by convolutions with two taps, one of them 0."""

import math
from dataclasses import replace

import numpy as np

from mcugen import limits
from mcugen.errors import McugenError
from mcugen.importers import layers, rounding
from mcugen.importers.builder import Builder, Value, framed
from mcugen.importers.onnx.call import Call, Handler
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Conv, Window

MAX_RUNS = 32


def _take(builder: Builder, value: Value, axis: int, indices: Array) -> Value:
    if np.array_equal(indices, np.arange(builder.batch_shape(value)[axis])):
        return value
    builder.works_along([axis])
    runs = np.split(indices, np.flatnonzero(np.diff(indices) != 1)[:MAX_RUNS] + 1)
    if not len(indices):
        raise McugenError("it leaves nothing of its input")
    if len(runs) > MAX_RUNS:
        raise McugenError(f"taking more than {MAX_RUNS} separate runs of elements is not supported")
    ends = [(int(run[0]), value.shape[axis] - 1 - int(run[-1])) for run in runs]
    parts = [_drop(builder, _drop(builder, value, axis, last, 0), axis, first, 1) for first, last in ends]
    return layers.concatenate(builder, parts, axis)


def _drop(builder: Builder, value: Value, axis: int, count: int, tap: int) -> Value:
    """Without `count` elements at the end (tap 0) or at the start (tap 1)."""
    if not count:
        return value
    frame = builder.frame(value)
    inner = math.prod(framed(value.shape, frame[frame.index(axis) + 1 :]))
    weight, window = np.eye(2, dtype=np.float32)[tap], Window((1, 2), dilation=(1, count * inner))
    op = Conv(weight=weight.reshape(1, 1, 2, 1), bias=np.zeros(1, np.float32), step=np.ones(1), window=window)
    line = value.shape[axis] * inner
    name = builder.emit(op, builder.stored(value, frame, (value.size // line, line, 1)))
    result = Value.of(name, (size - count * (at == axis) for at, size in enumerate(value.shape)), frame)
    result = replace(result, name=builder.stored(result, frame))
    quant = rounding.last_rounding(builder, value)
    return rounding.snapped(builder, result, quant) if quant else result


def _slice(call: Call) -> Value:
    value, starts, ends = call.value, call.listed("starts", 1) or [], call.listed("ends", 2) or []
    axes, steps = call.listed("axes", 3) or range(len(starts)), call.listed("steps", 4) or [1] * len(starts)
    for axis, start, end, step in zip(map(value.axis, axes), starts, ends, steps, strict=True):
        size = call.builder.batch_shape(value)[axis]
        value = _take(call.builder, value, axis, np.arange(size)[max(start, -size) : end : step])
    return value


def _gather(call: Call) -> Value:
    axis, indices = call.value.axis(call.get("axis", 0)), call.constant(1)
    shape = call.builder.batch_shape(call.value)
    taken = _take(call.builder, call.value, axis, np.arange(shape[axis])[indices.ravel()])
    return call.builder.reshape(taken, (*shape[:axis], *indices.shape, *shape[axis + 1 :]))


def _pad(call: Call) -> Value:
    """A negative width crops."""
    value, pads = call.value, call.listed("pads", 1) or []
    mode, fill = call.choice("mode", "constant", "edge", "reflect", "wrap"), call.number("value", 2, 0.0)
    limits.check("its padding", max(pads, default=0), limits.TENSOR_ELEMENTS, "elements")
    axes = [value.axis(axis) for axis in call.integers(3)] if call.has(3) else range(len(value.shape))
    widths = [(0, 0)] * len(value.shape)
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        kept = np.arange(call.builder.batch_shape(value)[axis])[max(-before, 0) : after if after < 0 else None]
        widths[axis] = max(before, 0), max(after, 0)
        value = _take(call.builder, value, axis, kept if mode == "constant" else np.pad(kept, widths[axis], mode))
    return layers.pad(call.builder, value, widths, fill) if mode == "constant" else value


HANDLERS: dict[str, Handler] = {"Gather": _gather, "Pad": _pad, "Slice": _slice}
