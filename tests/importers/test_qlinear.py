"""ONNX's operators on integers, as ONNX Runtime's quantiser writes them, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

from mcugen import load_model
from tests import needs
from tests.importers.onnx_files import Net
from tests.importers.oracles import run_model, run_runtime


def joined(kind):
    return lambda net: net.node(kind, "x", net.then("Conv", net.weights(4, 4, 1, 1)))


def gemm(net):
    net.then("Flatten")
    net.then("Gemm", net.weights(7, 120), net.weights(7), transB=1)


def padded(net):
    net.then("Conv", net.weights(4, 4, 1, 1))
    net.then("Pad", np.int64([0, 0, 1, 0, 0, 0, 2, 1]), np.float32(0.25))


CASES = {
    "QLinearConv": lambda net: net.then("Conv", net.weights(6, 2, 3, 3), net.weights(6), group=2, pads=[1] * 4),
    "QLinearMatMul": lambda net: net.then("MatMul", net.weights(5, 3)),
    "QGemm": gemm,
    "QLinearAdd": joined("Add"),
    "QLinearMul": joined("Mul"),
    "QLinearConcat": lambda net: net.node("Concat", "x", net.then("Sigmoid"), axis=1),
    "QLinearAveragePool": lambda net: net.then("AveragePool", kernel_shape=[3, 3], pads=[1] * 4),
    "QLinearGlobalAveragePool": lambda net: net.node("GlobalAveragePool", net.then("Sigmoid")),
    "QLinearLeakyRelu": lambda net: net.then("LeakyRelu", alpha=0.2),
    "QLinearSigmoid": lambda net: net.then("Sigmoid"),
    "QLinearSoftmax": lambda net: net.then("Softmax", axis=1),
    "Pad": padded,
}


@pytest.mark.parametrize(("signed", "per_channel"), [(True, True), (False, False)])
@pytest.mark.parametrize("kind", CASES)
def test_within_a_step_of_onnx_runtime(kind, signed, per_channel, tmp_path):
    needs.package("onnxruntime")
    from onnxruntime import quantization

    net, path = Net(1, 4, 6, 5, opset=17), tmp_path / "integers.onnx"
    CASES[kind](net)
    x = net.random.normal(size=(30, 1, 4, 6, 5)).astype(np.float32)
    feeds = iter([{"x": sample} for sample in x])
    reader = type("Reader", (), {"get_next": lambda _: next(feeds, None)})()
    dtype = quantization.QuantType.QInt8 if signed else quantization.QuantType.QUInt8
    options = {"per_channel": per_channel, "activation_type": dtype, "weight_type": dtype}
    quantization.quantize_static(net.save(tmp_path), path, reader, quantization.QuantFormat.QOperator, **options)
    assert kind in [node.op_type for node in onnx.load(path).graph.node]
    model = load_model(path)
    assert model.graph.precision == "int8"
    steps = np.abs(run_model(model, x) - run_runtime(path, x)[:, 0]) / model.graph.output_tensors[0].quant.scale
    assert steps.max() < 1.001 and steps.mean() < 0.02


STEP, ZERO = np.float32(0.02), np.uint8(120)
BY_HAND = {
    "QLinearAveragePool": ((1, 6, 5, 4), [STEP * 0.7, ZERO], {"kernel_shape": [3, 3], "channels_last": 1}),
    "QLinearGlobalAveragePool": ((1, 5, 3, 4), [STEP * 0.7, ZERO], {"channels_last": 1}),
    "QGemm": (
        (1, 6),
        [np.arange(18, dtype="u1").reshape(6, 3), STEP, np.uint8(9), np.int32([900, -50, 7]), STEP, ZERO],
        {"alpha": 0.7},
    ),
}


@pytest.mark.parametrize("kind", BY_HAND)
def test_attributes_that_the_quantiser_seldom_writes(kind, tmp_path):
    shape, constants, attributes = BY_HAND[kind]
    net, path = Net(*shape), tmp_path / "net.onnx"
    net.then("QuantizeLinear", STEP, ZERO)
    net.then(kind, STEP, ZERO, *constants, domain="com.microsoft", **attributes)
    net.then("DequantizeLinear", *constants[-2:])
    proto = net.proto()
    proto.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    onnx.save(proto, path)
    x = net.random.normal(size=(30, *shape)).astype(np.float32)
    steps = np.abs(run_model(load_model(path), x) - run_runtime(path, x)[:, 0]) / constants[-2]
    assert steps.max() < 1.001 and steps.mean() < 0.02
