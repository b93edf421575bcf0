"""ONNX's fused Attention, as two products and a softmax."""

import math

import numpy as np
from onnx import TensorProto

from mcugen.errors import McugenError
from mcugen.importers import layers, products
from mcugen.importers.builder import Computed, Fixed, Operand
from mcugen.importers.onnx.call import Call
from mcugen.importers.onnx.elementwise import MASKED
from mcugen.ir.ops import Activation, Softmax


def _by_head(call: Call, index: int, heads: int | None) -> tuple[Operand, int]:
    """As [batch, heads, steps, size], and how many heads that is."""
    builder, tensor = call.builder, call.tensor(index)
    if len(shape := builder.batch_shape(tensor)) == 4:
        return tensor, shape[1]
    if not heads:
        raise McugenError("it needs the number of heads")
    return products.transposed(
        builder, products.reshaped(builder, tensor, (*shape[:2], heads, -1)), (0, 2, 1, 3)
    ), heads


def _bias(call: Call, steps: tuple[int, ...]) -> Fixed:
    """What the mask and `is_causal` add to the scores."""
    bias = np.zeros(steps, np.float32)
    if call.has(3):
        if (mask := call.constant(3)).shape[-1] != steps[-1]:
            raise McugenError("its mask must cover every key")
        bias = bias + (np.where(mask, 0, MASKED) if mask.dtype == bool else np.maximum(mask, MASKED))
    if call.get("is_causal"):
        bias = np.where(np.tri(steps[0], steps[1]) > 0, bias, MASKED)
    if not np.all(bias.max(axis=-1) > MASKED):
        raise McugenError("its mask leaves a query no key")
    return Fixed(bias)


def attention(call: Call) -> Computed:
    builder, key_heads = call.builder, call.get("kv_num_heads")
    call.choice("softmax_precision", None, TensorProto.FLOAT, TensorProto.DOUBLE)
    call.ignore("qk_matmul_output_mode")
    if any(map(call.has, range(4, len(call.inputs)))):
        raise McugenError("a cache of keys and values is not supported")
    query, heads = _by_head(call, 0, call.get("q_num_heads"))
    (key, groups), (value, _) = _by_head(call, 1, key_heads), _by_head(call, 2, key_heads)
    batch, _, steps, size = builder.batch_shape(query)
    grouped = products.reshaped(
        builder, query, (batch, groups, heads // groups * steps, size)
    )  # these share their keys
    scores = builder.reshape(
        products.matmul(builder, grouped, products.flipped(builder, key)), (batch, heads, steps, -1)
    )
    cap = call.get("softcap", 0.0)
    scores = layers.affine(builder, scores, call.get("scale", 1 / math.sqrt(size)) / (cap or 1), 0.0)
    scores = layers.affine(builder, builder.apply(Activation("tanh"), scores), cap, 0.0) if cap else scores
    if (bias := _bias(call, scores.shape[-2:])).values.any():
        scores = layers.arithmetic(builder, "add", scores, bias)
    shares = builder.reshape(layers.softmax(builder, Softmax(), scores, -1), (batch, groups, -1, scores.shape[-1]))
    result = builder.reshape(products.matmul(builder, shares, value), (batch, heads, steps, -1))
    if len(call.tensor(0).shape) == 4:
        return result
    return builder.reshape(builder.transpose(result, (0, 2, 1, 3)), (batch, steps, -1))
