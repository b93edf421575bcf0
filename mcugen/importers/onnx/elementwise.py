"""ONNX's arithmetic, activations and softmax."""

import functools
import math
from collections.abc import Callable
from functools import partial

import numpy as np

from mcugen.errors import McugenError
from mcugen.importers import arithmetic, layers
from mcugen.importers.builder import Builder, Computed, Fixed, Operand
from mcugen.importers.onnx.call import Call, Handler
from mcugen.ir.op import Op
from mcugen.ir.ops import Activation, Softmax
from mcugen.ir.ops.activation import Function

FUNCTIONS: dict[str, Function] = {
    "Abs": "abs", "Erf": "erf", "Exp": "exp", "Reciprocal": "reciprocal", "Softplus": "softplus", "Sqrt": "sqrt",
}  # fmt: skip
SELU_ALPHA, SELU_GAMMA = 1.67326319, 1.05070102
MASKED = -1e30  # stands for minus infinity in an attention mask, as constants are finite


def _arithmetic(kind: layers.Arithmetic, call: Call) -> Operand:
    call.ignore("broadcast")
    return layers.arithmetic(call.builder, kind, *(map(_finite, call.tensors) if kind == "add" else call.tensors))


def _finite(tensor: Operand) -> Operand:
    if isinstance(tensor, Fixed) and np.isneginf(tensor.values).any():
        return Fixed(np.maximum(tensor.values, MASKED))
    return tensor


def _where(call: Call) -> Operand:
    """With a constant condition, as in an attention mask: each side times 0 or 1."""
    builder, chosen, parts = call.builder, call.constant(0).astype(bool), list[Operand]()
    for tensor, mask in ((_finite(call.tensor(1)), chosen), (_finite(call.tensor(2)), ~chosen)):
        if isinstance(tensor, Fixed):
            parts.append(Fixed(np.where(mask, tensor.values, 0)))
        else:
            parts.append(layers.arithmetic(builder, "multiply", tensor, Fixed(mask.astype(np.float32))))
    return arithmetic.total(builder, parts)


def _mean(call: Call) -> Computed:
    total = arithmetic.total(call.builder, call.tensors)
    return layers.arithmetic(call.builder, "multiply", total, Fixed(np.array(1 / len(call.inputs))))


def _of_two(combine: Callable[[Builder, Operand, Operand], Computed], call: Call) -> Computed:
    call.ignore("broadcast")
    return combine(call.builder, call.tensor(0), call.tensor(1))


def _scaled(call: Call, op: Activation, inner: float, outer: float) -> Computed:
    """outer * op(inner * value)"""
    value = call.builder.apply(op, call.value if inner == 1 else layers.affine(call.builder, call.value, inner, 0.0))
    return value if outer == 1 else layers.affine(call.builder, value, outer, 0.0)


def _stretched(op: Activation, stretch: float, call: Call) -> Computed:
    return _scaled(call, op, 1 / stretch, stretch)


def _celu(call: Call) -> Computed:
    if (alpha := call.get("alpha", 1.0)) <= 0:
        raise McugenError(f"alpha={alpha!r} is not supported")
    return _stretched(Activation("elu", 1.0), alpha, call)


def _gelu(call: Call) -> Computed:
    return _apply(Activation("gelu" if call.choice("approximate", "none", "tanh") == "none" else "gelu_tanh"), call)


def _mish(call: Call) -> Computed:
    gate = call.builder.apply(Activation("tanh"), _apply(Activation("softplus"), call))
    return layers.arithmetic(call.builder, "multiply", call.value, gate)


def _apply(op: Op, call: Call) -> Computed:
    return call.builder.apply(op, call.value)


def _clip(call: Call) -> Computed:
    return layers.clip(call.builder, call.value, call.number("min", 1, -np.inf), call.number("max", 2, np.inf))


def _hard_sigmoid(call: Call) -> Computed:
    line = layers.affine(call.builder, call.value, call.get("alpha", 0.2), call.get("beta", 0.5))
    return layers.clip(call.builder, line, 0.0, 1.0)


def _softmax(log: bool, call: Call) -> Computed:
    builder, value = call.builder, call.value
    axis = value.axis(call.get("axis", -1 if call.opset >= 13 else 1))
    if call.opset >= 13 or math.prod(value.shape[axis + 1 :]) == 1:
        return layers.softmax(builder, Softmax(log), value, axis)
    shape = builder.batch_shape(value)  # before opset 13, the later axes count too
    return builder.reshape(
        layers.softmax(builder, Softmax(log), builder.reshape(value, (*shape[:axis], -1)), -1), shape
    )


def _dropout(call: Call) -> Computed:
    call.ignore("seed", "is_test")
    if call.number("ratio", 1, 0.5) and call.has(2) and call.constant(2).any():
        raise McugenError("training_mode is not supported: export the model in evaluation mode")
    return call.value


HANDLERS: dict[str, Handler] = {
    "Add": partial(_arithmetic, "add"),
    "Celu": _celu,
    "Clip": _clip,
    "Div": partial(_of_two, arithmetic.divide),
    "Dropout": _dropout,
    "Elu": lambda call: _apply(Activation("elu", float(call.get("alpha", 1.0))), call),
    "Gelu": _gelu,
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": partial(_apply, Activation("hard_swish")),
    "LeakyRelu": lambda call: _apply(Activation("leaky_relu", float(call.get("alpha", 0.01))), call),
    "Log": lambda call: arithmetic.logarithm(call.builder, call.value),
    "LogSoftmax": partial(_softmax, True),
    "Max": lambda call: functools.reduce(partial(arithmetic.extremum, call.builder, True), call.tensors),
    "Mean": _mean,
    "Min": lambda call: functools.reduce(partial(arithmetic.extremum, call.builder, False), call.tensors),
    "Mish": _mish,
    "Mul": partial(_arithmetic, "multiply"),
    "Neg": lambda call: layers.affine(call.builder, call.value, -1.0, 0.0),
    "PRelu": partial(_of_two, arithmetic.prelu),
    "Pow": partial(_of_two, arithmetic.power),
    "Relu": lambda call: layers.clip(call.builder, call.value, 0.0),
    "Selu": lambda call: _scaled(
        call, Activation("elu", call.get("alpha", SELU_ALPHA)), 1, call.get("gamma", SELU_GAMMA)
    ),
    "Sigmoid": partial(_apply, Activation("sigmoid")),
    "Softmax": partial(_softmax, False),
    "Softsign": partial(_apply, Activation("softsign")),
    "Sub": partial(_arithmetic, "subtract"),
    "Sum": lambda call: arithmetic.total(call.builder, call.tensors),
    "Swish": lambda call: _stretched(Activation("swish"), 1 / call.get("alpha", 1.0), call),
    "Tanh": partial(_apply, Activation("tanh")),
    "Where": _where,
    **{name: partial(_apply, Activation(function)) for name, function in FUNCTIONS.items()},
}
