"""ONNX's convolutions, pools, matrix products and batch norm."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mcugen.errors import McugenError
from mcugen.importers import layers, products
from mcugen.importers.builder import Computed, Fixed, framed
from mcugen.importers.onnx.call import Call, Handler
from mcugen.ir.numerics import Array
from mcugen.ir.op import Op
from mcugen.ir.ops import AveragePool, Conv, Dense, MaxPool, Window
from mcugen.ir.tensor import shape_text
from mcugen.ir.window import Pair


def _window(call: Call, size: list[int]) -> Window:
    """A 1-D window is one row high."""
    count = len(call.value.shape) - 2
    if count not in (1, 2):
        raise McugenError(f"{max(count, 0)}-D windows are not supported")
    stride, dilation = call.get("strides", [1] * count), call.get("dilations", [1] * count)
    pads = call.get("pads", [0] * 2 * count)
    if not len(size) == len(stride) == len(dilation) == len(pads) / 2 == count:
        raise McugenError(f"its window does not fit a {shape_text(call.value.shape)} input")
    mode = call.choice("auto_pad", "NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER")
    window = Window(pair(size), pair(stride), dilation=pair(dilation))
    if mode.startswith("SAME"):
        window = window.padded_same(pair(call.value.shape[2:]))
        top, bottom, left, right = window.padding
        return replace(window, padding=(bottom, top, right, left)) if mode == "SAME_LOWER" else window
    (top, left), (bottom, right) = pair(pads[:count], 0), pair(pads[count:], 0)
    return window if mode == "VALID" else replace(window, padding=(top, bottom, left, right))


def pair(sizes: Sequence[int], rows: int = 1) -> Pair:
    """Rows and columns, where a 1-D operator gives only the columns."""
    return rows if len(sizes) == 1 else sizes[0], sizes[-1]


def _slide(call: Call, op: Op) -> Computed:
    return layers.windowed(call.builder, op, call.value, (2, 3, 1) if len(call.value.shape) == 4 else (None, 2, 1))


def channel_steps(step: Array | None, gain: float = 1.0) -> Array | None:
    """The step of each output channel, if the file holds the weights as integers that have one."""
    if step is None:
        return None
    rows = step.reshape(len(step), -1)
    return rows[:, 0] * gain if np.all(rows == rows[:, :1]) else None


def _convolution(call: Call) -> Computed:
    weights = call.fixed(1)
    size = list(weights.shape[2:])
    if call.get("kernel_shape", size) != size:
        raise McugenError("its kernel_shape differs from its weights")
    window = _window(call, size)
    weight = np.moveaxis(weights.values, 1, -1).reshape(weights.shape[0], *window.size, -1)
    op = Conv(
        weight=np.ascontiguousarray(weight, np.float32),
        bias=(call.constant(2) if call.has(2) else np.zeros(len(weight))).astype(np.float32),
        step=channel_steps(weights.step),
        window=window,
        groups=call.get("group", 1),
    )
    return _slide(call, op)


def _pool(largest: bool, call: Call) -> Computed:
    window = _window(call, call.get("kernel_shape"))
    counted = window.padding if not largest and call.choice("count_include_pad", 0, 1) else (0, 0, 0, 0)
    call.ignore("storage_order")
    if call.choice("ceil_mode", 0, 1):
        top, bottom, left, right = window.padding
        height, width = pair(call.value.shape[2:])
        bottom += _ceiling_padding(height + top, bottom, window.span[0], window.stride[0])
        right += _ceiling_padding(width + left, right, window.span[1], window.stride[1])
        window = replace(window, padding=(top, bottom, left, right))
    return _slide(call, MaxPool(window) if largest else AveragePool(window, counted))


def _ceiling_padding(size: int, after: int, span: int, stride: int) -> int:
    """What a last, partial window needs; it is left out if it would start past the input's `size`."""
    extra = -(size + after - span) % stride
    return extra if size + after + extra - span < size else 0


def _global_pool(largest: bool, call: Call) -> Computed:
    return layers.reduce(call.builder, call.value, range(2, len(call.value.shape)), keep=True, largest=largest)


def _transposed(fixed: Fixed) -> Fixed:
    return Fixed(fixed.values.T, None if fixed.step is None else fixed.step.T)


def _dense(call: Call, value: Computed, weights: Fixed, gain: float = 1.0, bias: Array | float = 0.0) -> Computed:
    """`weights` is [outputs, inputs]."""
    op = Dense(
        weight=np.ascontiguousarray(weights.values * gain, np.float32),
        bias=np.broadcast_to(bias, weights.shape[:1]).astype(np.float32),
        step=channel_steps(weights.step, gain),
    )
    return layers.dense(call.builder, op, value)


def _gemm(call: Call) -> Computed:
    call.ignore("broadcast")
    if not _has_weights(call):
        return _gemm_of_tensors(call)
    value = call.value
    if call.get("transA") and len(value.shape) > 1:
        value = call.builder.transpose(value, (*range(len(value.shape) - 2), -1, -2))
    weights = call.fixed(1) if call.get("transB") else _transposed(call.fixed(1))
    gain, addend = call.get("alpha", 1.0), call.tensor(2) if call.has(2) else Fixed(np.zeros(1))
    if (beta := call.get("beta", 1.0)) != 1:
        addend = Fixed(call.constant(2) * beta if beta and call.has(2) else np.zeros(1))
    if isinstance(addend, Fixed) and math.prod(addend.shape[:-1]) == 1:
        return _dense(call, value, weights, gain, addend.values.ravel())
    return layers.arithmetic(call.builder, "add", _dense(call, value, weights, gain), addend)


def _has_weights(call: Call) -> bool:
    return isinstance(call.tensor(0), Computed) and isinstance(call.tensor(1), Fixed)


def _gemm_of_tensors(call: Call) -> Computed:
    builder = call.builder
    sides = (
        products.flipped(builder, t) if call.get(f"trans{side}") else t
        for side, t in zip("AB", call.tensors, strict=False)
    )
    result, beta = products.matmul(builder, *sides), call.get("beta", 1.0)
    result = layers.affine(builder, result, alpha, 0.0) if (alpha := call.get("alpha", 1.0)) != 1 else result
    if not (call.has(2) and beta):
        return result
    addend = call.tensor(2)
    if beta != 1:
        addend = Fixed(addend.values * beta) if isinstance(addend, Fixed) else layers.affine(builder, addend, beta, 0.0)
    return layers.arithmetic(builder, "add", result, addend)


def _matmul(call: Call) -> Computed:
    if not _has_weights(call):
        return products.matmul(call.builder, *call.tensors)
    builder, value, weights = call.builder, call.value, call.fixed(1)
    if len(weights.shape) == 2:
        return _dense(call, value, _transposed(weights))
    if len(weights.shape) == 1:
        row = Fixed(weights.values[None], None if weights.step is None else weights.step[None])
        return builder.reshape(_dense(call, value, row), builder.batch_shape(value)[:-1])
    result = _stacked_products(call, builder.with_rank(value, len(weights.shape)), weights.values)
    return builder.reshape(result, (*result.shape[:-2], result.shape[-1])) if len(value.shape) == 1 else result


def _stacked_products(call: Call, value: Computed, matrices: Array) -> Computed:
    """A product with a stack of matrices, as a 1×1 convolution with a group for each that has its own rows."""
    *stack, row, column = range(len(value.shape))
    matrices = matrices.reshape((1,) * (len(value.shape) - matrices.ndim) + matrices.shape)
    shape = (*np.broadcast_shapes(value.shape[:row], matrices.shape[:row]), value.shape[row], matrices.shape[column])
    shared = [axis for axis in stack if matrices.shape[axis] == 1]
    paired = [axis for axis in stack if axis not in shared and value.shape[axis] > 1]
    spread = [axis for axis in stack if axis not in shared and axis not in paired]
    call.builder.works_along(paired + spread)
    weight = matrices.transpose(*shared, *paired, *spread, column, row).reshape(-1, 1, 1, matrices.shape[row])
    groups, frame = math.prod(framed(shape, paired)), [*shared, row, *paired, *spread, column]
    bias = np.zeros(len(weight), np.float32)
    op = Conv(weight=weight.astype(np.float32), bias=bias, window=Window((1, 1)), groups=groups)
    channels = groups * value.shape[column]
    source = call.builder.stored(value, frame, (1, value.size // channels, channels))
    return Computed.of(call.builder.emit(op, source), shape, frame)


def _batch_norm(call: Call) -> Computed:
    call.ignore("momentum", "is_test")
    call.choice("training_mode", 0)
    call.choice("spatial", 1)
    scale, bias, mean, variance = (call.constant(index).astype(np.float64) for index in range(1, 5))
    gain = scale / np.sqrt(variance + call.get("epsilon", 1e-5))
    return layers.affine(call.builder, call.value, gain, bias - mean * gain, call.value.axis(1))


HANDLERS: dict[str, Handler] = {
    "AveragePool": partial(_pool, False),
    "BatchNormalization": _batch_norm,
    "Conv": _convolution,
    "Einsum": lambda call: products.einsum(call.builder, call.get("equation"), call.tensors),
    "Gemm": _gemm,
    "GlobalAveragePool": partial(_global_pool, False),
    "GlobalMaxPool": partial(_global_pool, True),
    "MatMul": _matmul,
    "MaxPool": partial(_pool, True),
}
