"""Operators on integers, written out as what defines them: dequantise, compute in floats, and quantise."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from onnx import NodeProto, helper, numpy_helper

from mcugen.errors import McugenError
from mcugen.importers.onnx.flatten import node_label
from mcugen.ir.numerics import Array, Quant

NEW_SOFTMAX = 13  # the opset from which a softmax works along one axis, and no longer on all from that one on


class _Body:
    """The nodes that take one node's place. An operand's scale and zero point are the two inputs after it."""

    def __init__(self, node: NodeProto, scope: str, held: Quant | str | None, opset: int) -> None:
        self.node, self.scope, self.held, self.opset = node, scope, held, opset
        self.nodes: list[NodeProto] = []
        self.attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}

    def given(self, index: int) -> str:
        return self.node.input[index] if index < len(self.node.input) else ""

    def add(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"{self.scope}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], node_label(self.node), **attributes))
        return name

    def constant(self, values: Array) -> str:
        return self.add("Constant", value=numpy_helper.from_array(values))

    def real(self, index: int, axis: int = 0) -> str:
        return self.add("DequantizeLinear", *map(self.given, range(index, index + 3)), axis=axis)

    def bias(self, index: int) -> list[str]:
        """It counts the products of the input's step and the weights'."""
        if not self.given(index):
            return []
        return [self.add("DequantizeLinear", self.given(index), self.add("Mul", self.given(1), self.given(4)), axis=-1)]

    def rounded(self, value: str, scale: int) -> str:
        """Without a zero point, the result has its input's type."""
        dtype = self.held.dtype if isinstance(self.held, Quant) else self.held or "uint8"
        zero_point = self.given(scale + 1) or self.constant(np.zeros((), dtype))
        return self.add("QuantizeLinear", value, self.given(scale), zero_point)


def _convolution(body: _Body) -> None:
    body.rounded(body.add("Conv", body.real(0), body.real(3), *body.bias(8), **body.attributes), 6)


def _binary(kind: str, body: _Body) -> None:
    body.rounded(body.add(kind, body.real(0), body.real(3, axis=-1), **body.attributes), 6)


def _gemm(body: _Body) -> None:
    """Unlike in a Gemm, alpha applies to the bias too. Without a scale, the result is float."""
    weights = body.real(3, axis=0 if body.attributes.get("transB") else 1)
    beta = body.attributes.get("alpha", 1.0)
    result = body.add("Gemm", body.real(0), weights, *body.bias(6), beta=beta, **body.attributes)
    if body.given(7):
        body.rounded(result, 7)


def _unary(kind: str, body: _Body) -> None:
    body.rounded(body.add(kind, body.real(0), **body.attributes), 3)


def _pool(kind: str, body: _Body) -> None:
    if not body.attributes.pop("channels_last", 0):
        return _unary(kind, body)
    order = [0, 2, 1] if len(body.attributes.get("kernel_shape", ())) == 1 else [0, 3, 1, 2]
    pooled = body.add(kind, body.add("Transpose", body.real(0), perm=order), **body.attributes)
    body.add("Transpose", body.rounded(pooled, 3), perm=np.argsort(order).tolist())
    return None


def _softmax(body: _Body) -> None:
    if (body.attributes.pop("opset", body.opset) < NEW_SOFTMAX) != (body.opset < NEW_SOFTMAX):
        raise McugenError("its opset must be the file's")
    body.attributes.setdefault("axis", -1)
    _unary("Softmax", body)


def _concat(body: _Body) -> None:
    parts = [body.real(index) for index in range(2, len(body.node.input), 3)]
    body.rounded(body.add("Concat", *parts, **body.attributes), 0)


def _in_same_steps(body: _Body) -> None:
    """A plain Pad or Resize between integer operators. A pad's value is one of those integers."""
    quant, inputs = body.held, list(body.node.input)
    assert isinstance(quant, Quant)
    steps = body.constant(np.array(quant.scale, np.float32)), body.constant(np.array(quant.zero_point, quant.dtype))
    inputs[0] = body.add("DequantizeLinear", inputs[0], *steps)
    if body.node.op_type == "Pad":
        inputs[2:3] = [body.add("DequantizeLinear", body.given(2) or body.constant(np.zeros((), quant.dtype)), *steps)]
    body.add("QuantizeLinear", body.add(body.node.op_type, *inputs, **body.attributes), *steps)


EXPANSIONS: dict[str, Callable[[_Body], None]] = {
    "QLinearConv": _convolution,
    "QLinearMatMul": partial(_binary, "MatMul"),
    "com.microsoft.QGemm": _gemm,
    "com.microsoft.QLinearAdd": partial(_binary, "Add"),
    "com.microsoft.QLinearAveragePool": partial(_pool, "AveragePool"),
    "com.microsoft.QLinearConcat": _concat,
    "com.microsoft.QLinearGlobalAveragePool": partial(_pool, "GlobalAveragePool"),
    "com.microsoft.QLinearLeakyRelu": partial(_unary, "LeakyRelu"),
    "com.microsoft.QLinearMul": partial(_binary, "Mul"),
    "com.microsoft.QLinearSigmoid": partial(_unary, "Sigmoid"),
    "com.microsoft.QLinearSoftmax": _softmax,
}


def qlinear_body(node: NodeProto, kind: str, scope: str, held: Quant | str | None, opset: int) -> list[NodeProto]:
    """Empty for any other operator. `held` is the integers of a computed input, and `scope` makes names unique."""
    between = _in_same_steps if kind in ("Pad", "Resize") and isinstance(held, Quant) else None
    if not (expand := EXPANSIONS.get(kind, between)):
        return []
    body = _Body(node, scope, held, opset)
    expand(body)
    body.nodes[-1].output[0] = node.output[0]
    return body.nodes
