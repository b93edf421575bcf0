"""TFLite's operators, as Graph nodes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import tflite

from mcugen.errors import McugenError
from mcugen.importers import layers
from mcugen.importers.builder import Computed
from mcugen.importers.call import Operands
from mcugen.importers.tflite import micro
from mcugen.importers.tflite.file import MAX_RANK, TYPES, TensorInfo, names_of
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.ops import Activation, AveragePool, Clip, Conv, Dense, Dequantize, MaxPool, Quantize, Softmax, Window
from mcugen.ir.window import Pair

HEIGHT_WIDTH_CHANNELS = (1, 2, 3)
CLIPS = {"RELU": Clip(0.0), "RELU6": Clip(0.0, 6.0), "RELU_N1_TO_1": Clip(-1.0, 1.0), "RELU_0_TO_1": Clip(0.0, 1.0)}
FUSED = names_of(tflite.ActivationFunctionType)


@dataclass(frozen=True)
class Call(Operands):
    """One operator with its inputs. Where it gives integers, `builder.result` is set."""

    infos: list[TensorInfo | None]
    outputs: list[TensorInfo]
    options: Any
    window: Window | None

    @property
    def output(self) -> TensorInfo:
        return self.outputs[0]

    @property
    def quants(self) -> tuple[Quant, Quant] | None:
        """The first input's and the result's, where both are integers."""
        source, result = self.builder.quants[self.value.name], self.builder.result
        return (source, result) if source and result else None

    def option(self, name: str) -> int:
        """0 where the file gives no options."""
        return int(getattr(self.options, name, int)())

    def fused(self, value: Computed) -> Computed:
        function = FUSED.get(self.options.FusedActivationFunction() if self.options else 0)
        if function != "NONE" and function not in CLIPS:
            raise McugenError(f"the fused activation {function} is not supported")
        return self.builder.apply(CLIPS[function], value) if function in CLIPS else value


def _window(call: Call, size: Pair, dilation: Pair = (1, 1)) -> Window:
    window = Window(size, (call.options.StrideH(), call.options.StrideW()), dilation=dilation)
    _, height, width, _ = call.value.shape
    if call.options.Padding() not in (tflite.Padding.SAME, tflite.Padding.VALID):
        raise McugenError("its padding must be SAME or VALID")
    return window if call.options.Padding() == tflite.Padding.VALID else window.padded_same((height, width))


def weight_fields(call: Call, axis: int) -> dict[str, Any]:
    """A Linear's fields, from weights whose output channels lie along `axis`."""
    weight = call.constant(1).astype(np.float32).swapaxes(0, axis)
    info, bias_info = call.infos[1], call.infos[2] if call.has(2) else None
    sums = getattr(call.options, "QuantizedBiasType", int)()  # 0 where it is not set
    is_short = bool(call.quants and call.quants[0].dtype == "int16")
    if sums not in (0, tflite.TensorType.INT32, *[tflite.TensorType.INT64] * is_short):
        raise McugenError(f"its quantized_bias_type must be int32, not {TYPES.get(sums, str(sums)).lower()}")
    if info and info.dtype == "uint8":  # which early converters also wrote for signed bytes
        raise McugenError("uint8 weights are not supported: convert the model to float32 or int8")
    if not call.quants:
        bias = _real_bias(call, bias_info) if bias_info else np.zeros(len(weight))
        return {"weight": weight, "bias": bias.astype(np.float32)}
    if not info or info.dtype != "int8" or info.zero_points.any() or not np.all(info.scales >= 0):
        raise McugenError("its weights must be int8 with a zero point of 0")
    if len(info.scales) > 1 and info.scaled_axis != axis:
        raise McugenError("its weights must have one scale, or one for each output channel")
    if bias_info and bias_info.dtype not in ("int32", *["int64"] * is_short):
        raise McugenError(f"its bias must be int32, not {bias_info.dtype}")
    if is_short and any(quant.zero_point for quant in call.quants):
        raise McugenError("its int16 tensors must have a zero point of 0")
    rescale = micro.linear_rescale(call.quants[0], info.scales, call.quants[1], len(weight))
    has_wide_sums = is_short and (not bias_info or bias_info.dtype == "int64")
    return {
        "weight": np.ascontiguousarray(info.stored().swapaxes(0, axis)),
        "bias": (bias_info.stored().ravel() if bias_info else np.zeros(len(weight))).astype(np.int64),
        "rescale": micro.for_wide_sums(rescale) if has_wide_sums else rescale,
    }


def _real_bias(call: Call, bias: TensorInfo) -> Array:
    """An integer layer adds its bias to its sums as it is stored, whatever scale the file states for it."""
    source, weights = call.infos[:2]
    if bias.dtype == "int32" and source and source.quant and weights and weights.dtype == "int8":
        return np.asarray(bias.stored().ravel() * (source.quant.scale * weights.scales.astype(np.float64)))
    bias.check_scaled()
    return call.constant(2).ravel()


def _convolution(channel_axis: int, call: Call) -> Computed:
    fields = weight_fields(call, channel_axis)
    _, rows, columns, depth = fields["weight"].shape
    dilation = call.options.DilationHFactor(), call.options.DilationWFactor()
    window = replace(call.window, size=(rows, columns)) if call.window else _window(call, (rows, columns), dilation)
    op = Conv(**fields, window=window, groups=max(call.value.shape[-1] // depth, 1))
    frame = (None, 1, 2) if len(call.value.shape) == 3 else HEIGHT_WIDTH_CHANNELS
    return call.fused(layers.windowed(call.builder, op, call.value, frame))


def _fully_connected(call: Call) -> Computed:
    if call.options and call.options.WeightsFormat():
        raise McugenError("shuffled weights are not supported")
    op, value = Dense(**weight_fields(call, 0)), call.value
    _, width = op.weight.shape
    if value.shape[-1] != width:
        value = call.builder.reshape(value, (-1, width))
    result = call.fused(layers.dense(call.builder, op, value))
    keeps_axes = call.options and call.options.KeepNumDims()
    return result if keeps_axes else call.builder.reshape(result, (-1, len(op.weight)))


def _pool(kind: type[MaxPool | AveragePool], call: Call) -> Computed:
    _same_quant(call)
    op = kind(_window(call, (call.options.FilterHeight(), call.options.FilterWidth())))
    return call.fused(layers.windowed(call.builder, op, call.value, HEIGHT_WIDTH_CHANNELS))


def _same_quant(call: Call, inputs: int = 1) -> None:
    quants = {info.quant for info in (*call.infos[:inputs], call.output) if info}
    if call.builder.result and len(quants) > 1:
        raise McugenError("its input and result must have the same scale and zero point")


def _reduce(largest: bool, call: Call) -> Computed:
    axes, rescale = {call.value.axis(axis) for axis in call.integers(1)}, None
    if largest:
        _same_quant(call)
    elif call.quants:
        rescale = micro.mean_rescale(*call.quants, math.prod(call.value.shape[axis] for axis in axes))
    keep = bool(call.options and call.options.KeepDims())
    return layers.reduce(call.builder, call.value, axes, keep=keep, largest=largest, rescale=rescale)


def _arithmetic(kind: layers.Arithmetic, call: Call) -> Computed:
    return call.fused(layers.arithmetic(call.builder, kind, call.tensor(0), call.tensor(1)))


def _activation(op: Activation, call: Call) -> Computed:
    return call.builder.apply(micro.tabulated(op, *call.quants) if call.quants else op, call.value)


def _clip(op: Clip, call: Call) -> Computed:
    rescales = call.quants and call.quants[0] != call.quants[1]
    return call.builder.apply(op, _activation(Activation("identity"), call) if rescales else call.value)


def _softmax(log: bool, call: Call) -> Computed:
    op = Softmax(log, 1.0 if log else call.options.Beta(), micro=bool(call.quants))
    return layers.softmax(call.builder, op, call.value, -1)


def _concatenation(call: Call) -> Computed:
    _same_quant(call, len(call.infos))
    return call.fused(layers.concatenate(call.builder, call.tensors, call.options.Axis() if call.options else 0))


def _pad(call: Call) -> Computed:
    _same_quant(call)
    widths = call.integers(1)
    fill = float(call.constant(2).item()) if call.has(2) else 0.0
    return layers.pad(call.builder, call.value, list(zip(widths[::2], widths[1::2], strict=True)), fill)


def _reshape(call: Call) -> Computed:
    _same_quant(call)
    return call.builder.reshape(call.value, call.integers(1) if call.has(1) else call.output.shape)


def _squeeze(call: Call) -> Computed:
    _same_quant(call)
    axes = (
        call.options.SqueezeDimsAsNumpy()[:MAX_RANK].tolist()
        if call.options and call.options.SqueezeDimsLength()
        else []
    )
    return layers.squeeze(call.builder, call.value, axes)


def _expand_dims(call: Call) -> Computed:
    _same_quant(call)
    return layers.unsqueeze(call.builder, call.value, call.integers(1))


def _transpose(call: Call) -> Computed:
    _same_quant(call)
    return call.builder.transpose(call.value, call.integers(1))


def _quantize(call: Call) -> Computed:
    if not call.quants:
        return call.builder.apply(Quantize(), call.value)
    same = call.quants[0] == call.quants[1]
    return call.value if same else call.builder.apply(micro.requantizer(*call.quants), call.value)


def _cast(call: Call) -> Computed:
    if call.output.dtype != "float32" or not call.infos[0] or call.infos[0].quant:
        raise McugenError("only a cast of plain numbers to float32 is supported")
    return call.value


HANDLERS: dict[str, Callable[[Call], Computed | list[Computed]]] = {
    "ADD": partial(_arithmetic, "add"),
    "AVERAGE_POOL_2D": partial(_pool, AveragePool),
    "CAST": _cast,
    "CONCATENATION": _concatenation,
    "CONV_2D": partial(_convolution, 0),
    "DEPTHWISE_CONV_2D": partial(_convolution, 3),
    "DEQUANTIZE": lambda call: call.builder.apply(Dequantize(), call.value),
    "EXPAND_DIMS": _expand_dims,
    "FULLY_CONNECTED": _fully_connected,
    "HARD_SWISH": partial(_activation, Activation("hard_swish")),
    "LEAKY_RELU": lambda call: _activation(Activation("leaky_relu", call.options.Alpha()), call),
    "LOGISTIC": partial(_activation, Activation("sigmoid")),
    "LOG_SOFTMAX": partial(_softmax, True),
    "MAX_POOL_2D": partial(_pool, MaxPool),
    "MEAN": partial(_reduce, False),
    "MUL": partial(_arithmetic, "multiply"),
    "PAD": _pad,
    "PADV2": _pad,
    "QUANTIZE": _quantize,
    "REDUCE_MAX": partial(_reduce, True),
    "RESHAPE": _reshape,
    "SOFTMAX": partial(_softmax, False),
    "SQUEEZE": _squeeze,
    "SUB": partial(_arithmetic, "subtract"),
    "TANH": partial(_activation, Activation("tanh")),
    "TRANSPOSE": _transpose,
    **{name: partial(_clip, op) for name, op in CLIPS.items()},
}
