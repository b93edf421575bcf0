"""ONNX's arithmetic, activations, reductions and softmax."""

import functools
import math
from dataclasses import replace
from functools import partial

import numpy as np

from mcugen.errors import McugenError
from mcugen.importers import layers
from mcugen.importers.builder import Computed, Fixed, Operand
from mcugen.importers.onnx.call import Call, Handler
from mcugen.ir.op import Op
from mcugen.ir.ops import Activation, Softmax


def _arithmetic(kind: layers.Arithmetic, call: Call) -> Operand:
    call.ignore("broadcast")
    return functools.reduce(partial(layers.arithmetic, call.builder, kind), call.tensors)


def _apply(op: Op, call: Call) -> Computed:
    return call.builder.apply(op, call.value)


def _clip(call: Call) -> Computed:
    return layers.clip(call.builder, call.value, call.number("min", 1, -np.inf), call.number("max", 2, np.inf))


def _hard_sigmoid(call: Call) -> Computed:
    line = layers.affine(call.builder, call.value, call.get("alpha", 0.2), call.get("beta", 0.5))
    return layers.clip(call.builder, line, 0.0, 1.0)


def _swish(call: Call) -> Computed:
    call.choice("alpha", 1.0)
    return layers.arithmetic(call.builder, "multiply", call.value, _apply(Activation("sigmoid"), call))


def _softmax(log: bool, call: Call) -> Computed:
    builder, value = call.builder, call.value
    axis = value.axis(call.get("axis", -1 if call.opset >= 13 else 1))
    if call.opset >= 13 or math.prod(value.shape[axis + 1 :]) == 1:
        return layers.softmax(builder, Softmax(log), value, axis)
    shape = builder.batch_shape(value)  # before opset 13, the later axes count too
    return builder.reshape(
        layers.softmax(builder, Softmax(log), builder.reshape(value, (*shape[:axis], -1)), -1), shape
    )


def _log(call: Call) -> Computed:
    node = call.builder.nodes.get(call.value.name)
    if not (node and isinstance(node.op, Softmax) and not node.op.log):
        raise McugenError("it is supported straight after a softmax only")
    return replace(call.value, name=call.builder.emit(replace(node.op, log=True), *node.inputs))


def _reduce(kind: str, call: Call) -> Computed:
    value, keep, may_do_nothing = call.value, bool(call.get("keepdims", 1)), call.get("noop_with_empty_axes")
    if not (axes := call.listed("axes", 1)) and may_do_nothing:
        return value
    result = layers.reduce(call.builder, value, axes or range(len(value.shape)), keep=keep, largest=kind == "max")
    if kind != "sum":
        return result
    return layers.arithmetic(call.builder, "multiply", result, Fixed(np.array(value.size / result.size)))


def _dropout(call: Call) -> Computed:
    call.ignore("seed", "is_test")
    if call.number("ratio", 1, 0.5) and call.has(2) and call.constant(2).any():
        raise McugenError("training_mode is not supported: export the model in evaluation mode")
    return call.value


HANDLERS: dict[str, Handler] = {
    "Add": partial(_arithmetic, "add"),
    "Clip": _clip,
    "Div": lambda call: layers.arithmetic(call.builder, "multiply", call.value, Fixed(1 / call.constant(1))),
    "Dropout": _dropout,
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": partial(_apply, Activation("hard_swish")),
    "LeakyRelu": lambda call: _apply(Activation("leaky_relu", float(call.get("alpha", 0.01))), call),
    "Log": _log,
    "LogSoftmax": partial(_softmax, True),
    "Max": lambda call: layers.clip(call.builder, *call.value_and_number(), np.inf),
    "Min": lambda call: layers.ceiling(call.builder, *call.value_and_number()),
    "Mul": partial(_arithmetic, "multiply"),
    "Neg": lambda call: layers.affine(call.builder, call.value, -1.0, 0.0),
    "PRelu": lambda call: layers.prelu(call.builder, call.value, call.constant(1)),
    "ReduceMax": partial(_reduce, "max"),
    "ReduceMean": partial(_reduce, "mean"),
    "ReduceSum": partial(_reduce, "sum"),
    "Relu": lambda call: layers.clip(call.builder, call.value, 0.0),
    "Sigmoid": partial(_apply, Activation("sigmoid")),
    "Softmax": partial(_softmax, False),
    "Sub": partial(_arithmetic, "subtract"),
    "Sum": partial(_arithmetic, "add"),
    "Swish": _swish,
    "Tanh": partial(_apply, Activation("tanh")),
}
