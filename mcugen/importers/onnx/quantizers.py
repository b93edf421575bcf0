"""QuantizeLinear and DequantizeLinear."""

import numpy as np
from onnx import helper

from mcugen.errors import McugenError
from mcugen.importers.builder import Fixed
from mcugen.importers.onnx.call import Call
from mcugen.ir.numerics import Array, Quant

WEIGHT_TYPES = {"int2", "uint2", "int4", "uint4", "int8", "uint8", "int16", "uint16", "int32"}


def _integer_type(call: Call) -> np.dtype[np.generic]:
    stated = call.get("output_dtype", 0)
    call.ignore("saturate", "precision")
    if call.has(2):
        return call.constant(2).dtype
    return helper.tensor_dtype_to_np_dtype(stated) if stated else np.dtype(np.uint8)


def activation_quant(call: Call, held: str | None = None) -> Quant:
    """`held` is the type of a DequantizeLinear's input."""
    dtype, scale = held or _integer_type(call).name, call.constant(1)
    call.ignore("axis")
    call.choice("block_size", 0)
    if scale.size != 1:
        raise McugenError("a scale for each channel is supported on weights only")
    zero_point = int(call.constant(2).item()) if call.has(2) else 0
    if dtype in ("int8", "uint8"):
        return Quant("int8" if dtype == "int8" else "uint8", float(scale.item()), zero_point, to_even=True)
    if dtype in ("int16", "uint16"):
        return Quant("int16", float(scale.item()), zero_point - 32768 * (dtype == "uint16"), to_even=True)
    raise McugenError(f"{dtype} activations are not supported")


def _grid(call: Call) -> tuple[Array, Array]:
    """The scale and the zero point of each of a constant's elements."""
    shape, axis, block = call.constant(0).shape, call.get("axis", 1), call.get("block_size", 0)

    def spread(part: Array) -> Array:
        if part.size == 1:
            return np.broadcast_to(part.ravel()[0], shape)
        if block:
            return np.asarray(part.take(np.arange(shape[axis]) // block, axis))
        return np.broadcast_to(part.reshape(-1, *[1] * (len(shape) - 1 - range(len(shape))[axis])), shape)

    return spread(call.constant(1).astype(np.float32)), spread(call.constant(2) if call.has(2) else np.zeros(1))


def quantize_constant(call: Call) -> Fixed:
    dtype, (scale, zero_point) = _integer_type(call), _grid(call)
    if dtype not in (np.int8, np.uint8, np.int16, np.uint16, np.int32):
        raise McugenError(f"{dtype} weights are not supported")
    bounds = np.iinfo(dtype.name)
    integers = np.rint(call.constant(0) / scale).astype(np.float64) + zero_point
    return Fixed(np.asarray(np.clip(integers, bounds.min, bounds.max)).astype(dtype))


def dequantize_constant(call: Call) -> Fixed:
    stored, (scale, zero_point) = call.constant(0), _grid(call)
    if stored.dtype.name not in WEIGHT_TYPES:
        raise McugenError(f"{stored.dtype} weights are not supported")
    values = np.asarray((stored.astype(np.int64) - zero_point.astype(np.int64)).astype(np.float32) * scale)
    if stored.itemsize > 1:
        return Fixed(values)
    has_one_scale = call.constant(1).size == 1 and stored.dtype in (np.int8, np.uint8) and call.constant(1).item() > 0
    return Fixed(values, scale, activation_quant(call, stored.dtype.name) if has_one_scale else None)
