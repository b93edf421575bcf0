"""ONNX's operators that move elements or tell a shape."""

import math

import numpy as np
from onnx import TensorProto

from mcugen.errors import McugenError
from mcugen.importers import layers
from mcugen.importers.builder import Computed, Fixed
from mcugen.importers.onnx.call import Call, Handler
from mcugen.importers.onnx.file import type_name
from mcugen.ir.ops import Dequantize
from mcugen.ir.ops.arg_max import INDEX

FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE)


def _shape(call: Call) -> Fixed:
    sizes = call.builder.batch_shape(call.tensor(0))
    return Fixed(np.array(sizes[call.get("start") : call.get("end")], np.int64))


def _reshape(call: Call) -> Computed:
    shape, zero_copies = call.builder.batch_shape(call.value), not call.get("allowzero")
    sizes = call.listed("shape", 1) or []
    return call.builder.reshape(call.value, (shape[at] if zero_copies and not n else n for at, n in enumerate(sizes)))


def _flatten(call: Call) -> Computed:
    return call.builder.reshape(
        call.value, (math.prod(call.builder.batch_shape(call.value)[: call.get("axis", 1)]), -1)
    )


def _transpose(call: Call) -> Computed:
    return call.builder.transpose(call.value, call.get("perm", range(len(call.value.shape))[::-1]))


def _cast(call: Call) -> Computed:
    call.ignore("saturate", "round_mode")
    if call.has(1) and isinstance(like := call.tensor(1), Fixed) and like.values.dtype not in (np.float32, np.float64):
        raise McugenError(f"a cast to {like.values.dtype} is not supported")
    target, is_index = call.get("to", TensorProto.FLOAT), call.builder.quants[call.value.name] == INDEX
    if is_index and target in (*FLOATS, TensorProto.INT32, TensorProto.INT64):
        return call.builder.apply(Dequantize(), call.value) if target in FLOATS else call.value
    if target not in FLOATS:
        raise McugenError(f"a cast to {type_name(target)} is not supported")
    return call.value


HANDLERS: dict[str, Handler] = {
    "Cast": _cast,
    "CastLike": _cast,
    "Concat": lambda call: layers.concatenate(call.builder, call.tensors, call.get("axis", 1)),
    "Flatten": _flatten,
    "Identity": lambda call: call.value,
    "Reshape": _reshape,
    "Shape": _shape,
    "Size": lambda call: Fixed(np.array(math.prod(call.builder.batch_shape(call.tensor(0))), np.int64)),
    "Squeeze": lambda call: layers.squeeze(call.builder, call.value, call.listed("axes", 1) or []),
    "Transpose": _transpose,
    "Unsqueeze": lambda call: layers.unsqueeze(call.builder, call.value, call.listed("axes", 1) or []),
}
