"""The layers that both file formats have, on tensors in any layout."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np

from mcugen.errors import McugenError
from mcugen.importers.builder import Builder, Computed, Fixed, Frame, Operand, framed
from mcugen.importers.rounding import Snap, signed
from mcugen.ir.numerics import Array, Rescale
from mcugen.ir.op import Op
from mcugen.ir.ops import (
    Add,
    Affine,
    AveragePool,
    Clip,
    Concat,
    Constant,
    Conv,
    Dense,
    MaxPool,
    Multiply,
    Pad,
    Softmax,
    Window,
)
from mcugen.ir.tensor import Shape, shape_text

Arithmetic = Literal["add", "subtract", "multiply"]


def windowed(builder: Builder, op: Op, value: Computed, frame: Frame) -> Computed:
    """A convolution or pool over the axes that `frame` gives as height, width and channels."""
    if value.size != math.prod(framed(value.shape, frame)):
        raise McugenError(f"it works on {value.shape[0]} maps at once: export the model with a batch of 1")
    builder.note_channels(value, frame)
    name = builder.emit(op, builder.stored(value, frame))
    sizes = dict(zip(frame, builder.shapes[name], strict=True))
    return Computed.of(name, (sizes.get(axis, 1) for axis in range(len(value.shape))), frame)


def dense(builder: Builder, op: Dense, value: Computed) -> Computed:
    """A dense layer along the last axis; with several rows, a 1×1 convolution."""
    last = value.axis(-1)
    builder.works_along([last])
    frame, width = _with_last(builder, value, last), value.shape[last]
    if value.size == width:
        name = builder.emit(op, builder.stored(value, [last]))
    else:
        shape = framed(value.shape, frame) if len(frame) == 3 else (1, value.size // width, width)
        weight = op.weight[:, None, None]
        conv = Conv(weight=weight, bias=op.bias, rescale=op.rescale, step=op.step, window=Window((1, 1)))
        name = builder.emit(conv, builder.stored(value, frame, shape))
    return Computed.of(name, (*value.shape[:-1], len(op.weight)), frame)


def _with_last(builder: Builder, value: Computed, axis: int) -> Frame:
    frame = builder.frame(value, [axis])
    return frame if frame[-1] == axis else [*(held for held in frame if held != axis), axis]


def softmax(builder: Builder, op: Softmax, value: Computed, axis: int) -> Computed:
    return along(builder, op, value, axis)


def along(builder: Builder, op: Op, value: Computed, axis: int) -> Computed:
    """An operator that works along its input's last axis, along any."""
    axis = value.axis(axis)
    builder.works_along([axis])
    frame = _with_last(builder, value, axis)
    name = builder.emit(op, builder.stored(value, frame))
    return Computed.of(name, (*value.shape[:axis], builder.shapes[name][-1], *value.shape[axis + 1 :]), frame)


def reduce(
    builder: Builder,
    value: Computed,
    axes: Iterable[int],
    *,
    keep: bool,
    largest: bool = False,
    rescale: Rescale | None = None,
    op: Op | None = None,
) -> Computed:
    """The mean or the largest along some axes, as a pool; or `op`, which works along the second of three."""
    reduced = {value.axis(axis) for axis in axes}
    builder.works_along(reduced)
    inside = [axis for axis in value.order if axis in reduced]
    start = value.order.index(inside[0]) if inside else 0
    before = list(value.order[:start])
    after = [axis for axis in value.order[start:] if axis not in reduced]
    rows, width, channels = (math.prod(framed(value.shape, part)) for part in (before, inside, after))
    shape, size = (rows, width, channels), (1, width)
    if not op and rows == 1 and (held := builder.shapes[value.name])[2:] == (channels,):
        shape, size = (held[0], held[1], channels), (held[0], held[1])
    op = op or (MaxPool(Window(size)) if largest else AveragePool(Window(size), rescale=rescale))
    name = builder.emit(op, builder.stored(value, before + inside + after, shape))
    sizes = [1 if axis in reduced else size for axis, size in enumerate(value.shape)]
    result = Computed.of(name, sizes, before + after)
    return squeeze(builder, result, list(reduced)) if reduced and not keep else result


def squeeze(builder: Builder, value: Computed, axes: Sequence[int]) -> Computed:
    """Without axes, all of size 1."""
    shape = builder.batch_shape(value)
    gone = {value.axis(axis) for axis in axes} or {axis for axis, size in enumerate(shape) if size == 1}
    return builder.reshape(value, (size for axis, size in enumerate(shape) if axis not in gone))


def unsqueeze(builder: Builder, value: Computed, axes: Sequence[int]) -> Computed:
    return builder.reshape(value, np.expand_dims(np.broadcast_to(0, builder.batch_shape(value)), axes).shape)


def pad(builder: Builder, value: Computed, widths: Sequence[tuple[int, int]], fill: float) -> Computed:
    if len(widths) != len(value.shape):
        raise McugenError(f"it needs two widths for each axis of {shape_text(value.shape)}")
    padded = [axis for axis, width in enumerate(widths) if any(width)]
    if not padded:
        return value
    builder.works_along(padded)
    frame = builder.frame(value, padded)
    op = Pad(tuple((0, 0) if axis is None else widths[axis] for axis in frame), fill)
    sizes = (size + sum(width) for size, width in zip(value.shape, widths, strict=True))
    return Computed.of(builder.emit(op, builder.stored(value, frame)), sizes, frame)


def concatenate(builder: Builder, parts: Sequence[Operand], axis: int) -> Computed:
    parts = [part for part in parts if math.prod(part.shape)]
    first = max((part for part in parts if isinstance(part, Computed)), key=lambda part: len(part.order))
    axis = first.axis(axis)
    if len(parts) == 1:
        return first
    builder.works_along([axis] if all(isinstance(part, Computed) for part in parts) else [0])
    shape = Concat(axis).shape(*(part.shape for part in parts))
    frame = builder.frame(first, [axis])
    names = [operand(builder, part, frame) for part in parts]
    return Computed.of(builder.emit(Concat(frame.index(axis)), *names), shape, frame)


def operand(builder: Builder, tensor: Operand, frame: Frame) -> str:
    if isinstance(tensor, Computed):
        return builder.stored(tensor, frame)
    held = [axis for axis in frame if axis is not None]
    values = np.moveaxis(tensor.values, held, range(len(held))).reshape(framed(tensor.shape, frame))
    if builder.result is None:
        name = builder.emit(Constant(values.astype(np.float32)))
        return builder.emit(Snap(signed(tensor.quant)), name) if tensor.quant else name
    if tensor.quant is None:
        raise McugenError("its constant input must be int8 with one scale")
    result, builder.result = builder.result, tensor.quant
    name = builder.emit(Constant(tensor.quant.quantize(values)))
    builder.result = result
    return name


def affine(
    builder: Builder, value: Computed, gain: Array | float, offset: Array | float, axis: int | None = None
) -> Computed:
    """value * gain + offset, with one of each for all elements or for each index of `axis`."""
    if axis is not None:
        builder.works_along([axis])
        frame = _with_last(builder, value, axis)
        value = Computed.of(builder.stored(value, frame), value.shape, frame)
    channels = builder.shapes[value.name][-1]
    gains, offsets = (np.broadcast_to(np.ravel(part), channels).astype(np.float32) for part in (gain, offset))
    return builder.apply(Affine(gains, offsets), value)


def arithmetic(builder: Builder, kind: Arithmetic, first: Operand, second: Operand) -> Computed:
    """Element by element, with NumPy's broadcasting."""
    rank = max(len(first.shape), len(second.shape), 1)
    first, second = (_with_rank(builder, tensor, rank) for tensor in (first, second))
    op = Multiply() if kind == "multiply" else Add(kind == "subtract", short_headroom=15)
    shape = op.shape(first.shape, second.shape)
    builder.works_along([0] if shape[0] > 1 else [])
    value = max((tensor for tensor in (first, second) if isinstance(tensor, Computed)), key=lambda tensor: tensor.size)
    other = second if value is first else first
    if isinstance(other, Fixed) and builder.result is None and value.shape == shape:
        axes = _long_axes(other.shape)
        if len(axes) <= 1:
            return affine(builder, value, *_as_affine(kind, other.values, other is first), *axes)
    return combined(builder, op, first, second)


def combined(builder: Builder, op: Op, *tensors: Operand) -> Computed:
    """Any operator of two tensors that works element by element, with NumPy's broadcasting."""
    first, second = (_with_rank(builder, tensor, max(1, *(len(t.shape) for t in tensors))) for tensor in tensors)
    shape = op.shape(first.shape, second.shape)
    builder.works_along([0] if shape[0] > 1 else [])
    value = max((tensor for tensor in (first, second) if isinstance(tensor, Computed)), key=lambda tensor: tensor.size)
    frame = builder.frame(value, _long_axes(shape))
    return Computed.of(builder.emit(op, operand(builder, first, frame), operand(builder, second, frame)), shape, frame)


def _long_axes(shape: Shape) -> list[int]:
    return [axis for axis, size in enumerate(shape) if size > 1]


def _as_affine(kind: Arithmetic, constant: Array, comes_first: bool) -> tuple[Array | float, Array | float]:
    if kind == "multiply":
        return constant, 0.0
    if kind == "add":
        return 1.0, constant
    return (-1.0, constant) if comes_first else (1.0, -constant)


def _with_rank(builder: Builder, tensor: Operand, rank: int) -> Operand:
    if isinstance(tensor, Computed):
        return builder.with_rank(tensor, rank)
    return Fixed(tensor.values.reshape((1,) * (rank - len(tensor.shape)) + tensor.shape), quant=tensor.quant)


def clip(builder: Builder, value: Computed, low: float, high: float = math.inf) -> Computed:
    """Where the bounds cross, the upper one wins."""
    lower, upper = (None if abs(bound) >= np.finfo(np.float32).max else bound for bound in (min(low, high), high))
    return builder.apply(Clip(lower, upper), value)


def ceiling(builder: Builder, value: Computed, high: float) -> Computed:
    return clip(builder, value, -math.inf, high)
