"""Quantised ONNX models, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto

from mcugen import McugenError, load_model
from mcugen.ir import interpreter
from tests.importers.onnx_files import Net
from tests.importers.oracles import run_model, run_runtime
from tests.support import assert_exact


def weights(net, *shape, dtype=np.int8, zero_point=0, axis=None):
    last, bounds = net.last, np.iinfo(dtype)
    scale = np.float32(0.0031) if axis is None else np.linspace(0.001, 0.005, shape[axis], dtype=np.float32)
    stored = net.random.integers(bounds.min, bounds.max + 1, shape).astype(dtype)
    name = net.node("DequantizeLinear", stored, scale, np.full(scale.shape, zero_point, dtype), axis=axis or 0)
    net.last = last
    return name


def compare(net, folder, step, x=None):
    """No result is further than a step from ONNX Runtime's, and nearly all are the same. Gives the graph."""
    path = net.save(folder)
    model = load_model(path)
    x = net.random.normal(size=(50, 1, *model.graph.input_shape)).astype(np.float32) if x is None else x
    steps = np.abs(run_model(model, x) - run_runtime(path, x)[:, 0]) / step
    assert steps.max() < 1.001 and steps.mean() < 0.02
    assert_exact(model.graph, on=("host",), trace=False)
    return model.graph


def convolution(net, **options):
    net.then("Conv", weights(net, 6, 2, 3, 3, **options), net.weights(6), group=2, pads=[1] * 4)


@pytest.mark.parametrize(
    ("dtype", "options"),
    [(np.int8, {"axis": 0}), (np.uint8, {"dtype": np.uint8, "zero_point": 0}), (np.uint8, {"zero_point": 20})],
)
def test_scales_and_clamps_are_kept(dtype, options, tmp_path):
    net, lowest = Net(1, 4, 6, 5), np.iinfo(dtype).min
    net.rounded(0.023, dtype(lowest + 120))
    convolution(net, **options)
    net.rounded(0.011, dtype(lowest))  # a ReLU that stops at 2.8
    net.then("Flatten")
    net.then("Gemm", weights(net, 9, 180, **options), transB=1)
    net.rounded(0.21, dtype(lowest + 100))
    graph = compare(net, tmp_path, 0.21)
    assert graph.precision == "int8"
    assert (graph.inputs[0].quant.scale, graph.inputs[0].quant.zero_point) == (np.float32(0.023), -8)
    assert (graph.quants[graph.output].scale, graph.quants[graph.output].zero_point) == (np.float32(0.21), -28)


def test_halves_round_to_even(tmp_path):
    net = Net(1, 256)
    net.then("Clip", np.float32(-0.6), np.float32(0.6))
    net.rounded(2 / 255, np.int8(0))
    compare(net, tmp_path, 2 / 255, np.arange(256, dtype=np.float32).reshape(1, 1, -1) / np.float32(127.5) - 1)


@pytest.mark.parametrize(
    "window",
    [
        {"kernel_shape": [2, 2], "strides": [2, 2]},
        {"kernel_shape": [3, 2], "pads": [1, 1, 1, 0]},
        {"kernel_shape": [2, 2], "pads": [1] * 4, "count_include_pad": 1},
        {"kernel_shape": [2, 4]},
    ],
)
def test_an_average_pool_rounds_halves_to_even(window, tmp_path):
    """With a power of two as the scale, ONNX Runtime's float32 holds each half exactly."""
    net = Net(1, 3, 2, 4)
    net.rounded(1 / 64, np.int8(-7))
    net.then("AveragePool", **window)
    net.rounded(1 / 64, np.int8(-7))
    compare(net, tmp_path, 1 / 64)


def test_float_steps_between_roundings_are_folded(tmp_path):
    net = Net(1, 4, 6, 5)
    net.then("Sub", net.weights(4, 1, 1))
    net.then("Div", np.float32(1.7))
    net.rounded(0.023, np.int8(3))
    convolution(net)
    net.then("BatchNormalization", net.weights(6), net.weights(6), net.weights(6), np.ones(6, np.float32))
    net.then("Relu")
    net.then("MaxPool", kernel_shape=[2, 2])
    net.rounded(0.013, np.int8(-90))
    net.then("HardSigmoid")
    net.rounded(0.0041, np.int8(-128))
    assert compare(net, tmp_path, 0.0041).precision == "int8"


@pytest.mark.parametrize("kind", ["Add", "Sub", "Mul"])
def test_a_scalar_constant_behind_a_dequantizer(kind, tmp_path):
    net = Net(1, 4, 6, 5)
    scalar = net.node("DequantizeLinear", np.array(201, np.uint8), np.float32(0.0071), np.uint8(30))
    net.last = "x"
    net.rounded(0.023, np.int8(3))
    net.then(kind, scalar)
    net.rounded(0.031, np.int8(-9))
    assert compare(net, tmp_path, 0.031).precision == "int8"


def test_a_half_quantised_model_rounds_in_floats(tmp_path):
    net = Net(1, 4, 6, 5)
    net.rounded(2 / 255, np.int8(3))
    convolution(net)
    net.rounded(0.05, np.int8(-128))
    net.then("Conv", net.weights(3, 6, 1, 1))
    x = (net.random.integers(0, 256, (50, 1, 4, 6, 5)).astype(np.float32) / np.float32(127.5)) - 1
    assert compare(net, tmp_path, 0.05, x).precision == "float32"


def test_quantised_weights_alone_give_a_float_model(tmp_path):
    net = Net(1, 4, 6, 5)
    convolution(net, axis=0)
    assert compare(net, tmp_path, 1e-4).precision == "float32"


def test_integer_edges_keep_their_type(tmp_path):
    net = Net(1, 256, dtype=TensorProto.UINT8)
    net.then("DequantizeLinear", np.float32(0.03), np.uint8(100))
    net.then("Tanh")
    net.then("QuantizeLinear", np.float32(0.008), np.uint8(130))
    path, x = net.save(tmp_path), np.arange(256, dtype=np.uint8)[None]
    found = interpreter.run(load_model(path).graph, x)[0]
    np.testing.assert_array_equal(found, run_runtime(path, x[None])[0], strict=True)


def test_a_pair_that_changes_the_scale_is_refused(tmp_path):
    net = Net(1, 4)
    net.then("QuantizeLinear", np.float32(0.1), np.int8(0))
    net.then("DequantizeLinear", np.float32(0.2), np.int8(0), name="back")
    with pytest.raises(McugenError, match=r"quantised with \(node 'back'\)"):
        net.load(tmp_path)
