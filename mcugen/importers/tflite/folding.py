"""Works out TFLite operators whose inputs are all constants: shape arithmetic, and weights' conversions."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mcugen.errors import McugenError
from mcugen.importers.builder import Fixed
from mcugen.importers.tflite.operators import Call
from mcugen.ir.numerics import Array

LARGEST_SHAPE_DATA = 64  # elements


def _strided_slice(call: Call) -> Array:
    options = call.options
    if options.EllipsisMask() or options.NewAxisMask() or options.Offset():
        raise McugenError("its masks are not supported")
    index = [
        start
        if options.ShrinkAxisMask() >> axis & 1
        else slice(
            None if options.BeginMask() >> axis & 1 else start, None if options.EndMask() >> axis & 1 else end, by
        )
        for axis, (start, end, by) in enumerate(zip(call.integers(1), call.integers(2), call.integers(3), strict=True))
    ]
    return np.asarray(call.constant(0)[tuple(index)])


def _both(function: Callable[[Array, Array], Array], call: Call) -> Array:
    return function(call.constant(0), call.constant(1))


def _joined(function: Callable[[list[Array], int], Array], call: Call) -> Array:
    return function([call.constant(at) for at in range(len(call.inputs))], call.options.Axis() if call.options else 0)


ARITHMETIC: dict[str, Callable[[Call], Array]] = {
    "ADD": functools.partial(_both, np.add),
    "CAST": lambda call: call.constant(0),
    "CONCATENATION": functools.partial(_joined, np.concatenate),
    "EXPAND_DIMS": lambda call: np.expand_dims(call.constant(0), call.integers(1)),
    "FLOOR_DIV": functools.partial(_both, np.floor_divide),
    "FLOOR_MOD": functools.partial(_both, np.mod),
    "GATHER": lambda call: call.constant(0).take(call.constant(1), call.options.Axis() if call.options else 0),
    "MUL": functools.partial(_both, np.multiply),
    "PACK": functools.partial(_joined, np.stack),
    "REDUCE_PROD": lambda call: call.constant(0).prod(tuple(call.integers(1)), keepdims=call.options.KeepDims()),
    "RESHAPE": lambda call: call.constant(0).reshape(call.output.shape),
    "STRIDED_SLICE": _strided_slice,
    "SUB": functools.partial(_both, np.subtract),
}


def fold(kind: str, call: Call) -> Fixed | None:
    """None unless the result is known before the model runs."""
    if kind == "SHAPE":
        return Fixed(np.array(call.builder.batch_shape(call.tensor(0))))
    if not all(isinstance(tensor, Fixed | None) for tensor in call.inputs):
        return None
    if kind == "DEQUANTIZE":
        for info in filter(None, call.infos):
            info.check_scaled()
        return replace(call.fixed(0), quant=None)
    for option, name in (("FusedActivationFunction", "a fused activation"), ("BatchDims", "batch_dims")):
        if getattr(call.options, option, int)():
            raise McugenError(f"{name} is not supported on constants")
    is_small = all(math.prod(tensor.shape) <= LARGEST_SHAPE_DATA for tensor in call.tensors)
    if kind not in ARITHMETIC or call.output.dtype not in ("int32", "int64") or not is_small:
        raise McugenError("this operator is not supported on constants")
    return Fixed(np.asarray(ARITHMETIC[kind](call), np.int64))
