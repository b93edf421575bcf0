"""Works out TFLite operators whose results are known before the model runs: shape arithmetic, and weights' moves."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from mcugen import limits
from mcugen.errors import McugenError
from mcugen.importers.builder import Fixed, Operand
from mcugen.importers.tflite import lists, moves
from mcugen.importers.tflite.operators import Call
from mcugen.ir.numerics import Array

OF_SHAPE_ALONE = ("RANK", "SHAPE", "ZEROS_LIKE")


def _checked(shape: tuple[int, ...]) -> tuple[int, ...]:
    limits.check("its result", math.prod(shape), limits.TENSOR_ELEMENTS, "elements")
    return shape


def _each(function: Callable[..., Array], call: Call) -> Array:
    _checked(np.broadcast_shapes(*(tensor.shape for tensor in call.tensors)))
    return function(*map(call.constant, range(len(call.inputs))))


def _joined(function: Callable[[list[Array], int], Array], call: Call) -> Array:
    return function([call.constant(at) for at in range(len(call.inputs))], call.option("Axis"))


def _reduced(function: Callable[..., Array], call: Call) -> Array:
    return function(call.constant(0), tuple(call.integers(1)), keepdims=bool(call.option("KeepDims")))


def _range(call: Call) -> Array:
    start, limit, delta = (call.constant(at).item() for at in range(3))
    return np.asarray(start + delta * np.arange(*_checked((math.ceil((limit - start) / delta),))))


# fmt: off
ELEMENTWISE: dict[str, Callable[..., Array]] = {
    "ADD": np.add, "CAST": np.asarray, "CEIL": np.ceil, "DIV": np.divide, "EQUAL": np.equal, "FLOOR": np.floor,
    "FLOOR_DIV": np.floor_divide, "FLOOR_MOD": np.mod, "GREATER": np.greater, "GREATER_EQUAL": np.greater_equal,
    "LESS": np.less, "LESS_EQUAL": np.less_equal, "LOGICAL_AND": np.logical_and, "LOGICAL_NOT": np.logical_not,
    "LOGICAL_OR": np.logical_or, "MAXIMUM": np.maximum, "MINIMUM": np.minimum, "MUL": np.multiply, "NEG": np.negative,
    "NOT_EQUAL": np.not_equal, "SELECT_V2": np.where, "SQRT": np.sqrt, "SUB": np.subtract,
}
# fmt: on
ARITHMETIC: dict[str, Callable[[Call], Array]] = {
    "BROADCAST_ARGS": lambda call: np.array(np.broadcast_shapes(call.integers(0), call.integers(1))),
    "CONCATENATION": partial(_joined, np.concatenate),
    "EXPAND_DIMS": lambda call: np.expand_dims(call.constant(0), call.integers(1)),
    "FILL": lambda call: np.full(_checked(tuple(call.integers(0))), call.constant(1).item()),
    "PACK": partial(_joined, np.stack),
    "RANGE": _range,
    "RANK": lambda call: np.array(len(call.tensor(0).shape)),
    "REDUCE_MAX": partial(_reduced, np.max),
    "REDUCE_PROD": partial(_reduced, np.prod),
    "RESHAPE": lambda call: call.constant(0).reshape(call.integers(1) if call.has(1) else call.output.shape),
    "SHAPE": lambda call: np.array(call.builder.batch_shape(call.tensor(0))),
    "SQUEEZE": lambda call: call.constant(0).reshape(call.output.shape),
    "SUM": partial(_reduced, np.sum),
    "TRANSPOSE": lambda call: call.constant(0).transpose(call.integers(1)),
    "ZEROS_LIKE": lambda call: np.zeros(call.builder.batch_shape(call.tensor(0))),
    **{kind: partial(_each, function) for kind, function in ELEMENTWISE.items()},
}


def fold(kind: str, call: Call) -> list[Operand] | None:
    """None unless the results are known before the model runs."""
    if kind not in OF_SHAPE_ALONE and not all(isinstance(tensor, Fixed | None) for tensor in call.inputs):
        return None
    if kind in ("DEQUANTIZE", "QUANTIZE"):
        for info in filter(None, call.infos):
            info.check_scaled()
        return [_as_result(call, call.constant(0)) if kind == "QUANTIZE" else replace(call.fixed(0), quant=None)]
    if call.option("FusedActivationFunction"):
        raise McugenError("a fused activation is not supported on constants")
    if kind in lists.ARITHMETIC:
        return [Fixed(lists.ARITHMETIC[kind](call), quant=call.output.quant)]
    if kind in ARITHMETIC:
        return [_as_result(call, np.asarray(ARITHMETIC[kind](call)))]
    if kind not in moves.HANDLERS:
        raise McugenError("this operator is not supported on constants")
    return found if isinstance(found := moves.HANDLERS[kind](call), list) else [found]


def _as_result(call: Call, values: Array) -> Fixed:
    """Real values, rounded as the result's type rounds them."""
    if quant := call.output.quant:
        return Fixed(quant.dequantize(quant.quantize(values)), quant=quant)
    if len(call.output.scales) or call.output.dtype not in ("bool", "float32", "int32", "int64"):
        raise McugenError(f"this operator is not supported on {call.output.dtype} constants")
    return Fixed(values.astype(call.output.dtype))
