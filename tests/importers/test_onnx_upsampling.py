"""ONNX's resizes and transposed convolutions, against ONNX Runtime."""

import random

import numpy as np
import pytest

from mcugen.importers.onnx.upsampling import NEAREST
from mcugen.ir import interpreter
from mcugen.ir.model import Model
from mcugen.ir.passes import simplify
from mcugen.quantize.search import quantize
from tests.importers.onnx_files import Net
from tests.importers.oracles import run_model, run_runtime
from tests.importers.test_tflite_operators import ROUNDS


def _start(choose, channels, opset=21):
    """A map or a signal, as the input lies or after a layer that has made it channels-last."""
    lengths = [choose.randint(1, 7) for _ in range(choose.randint(1, 2))]
    net = Net(1, channels, *lengths, opset=opset)
    if choose.random() < 0.5:
        net.then("Conv", net.weights(channels, channels, *[1] * len(lengths)))
    return net, lengths


def resize(choose):
    opset = choose.choice([9, 10, 13, 19, 19, 19])
    net, lengths = _start(choose, 3, opset)
    options = {"mode": choose.choice(["nearest", "linear"])}
    scales = np.float32(
        [1, 1, *(choose.choice([1, 2, 2, 3, 1.5, 2.3, 0.6 if n > 1 and opset > 9 else 4]) for n in lengths)]
    )
    if opset < 11:
        net.then("Upsample" if opset < 10 else "Resize", scales, **options)
        return net
    modes = [
        "half_pixel",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
        *["half_pixel_symmetric"] * (opset > 18),
    ]
    options |= {"coordinate_transformation_mode": choose.choice(modes), "nearest_mode": choose.choice(list(NEAREST))}
    sizes = np.int64([1, 3, *(choose.randint(1, 15) for _ in lengths)])
    net.then("Resize", "", *choose.choice([[scales], ["", sizes]]), **options)
    return net


def transposed_convolution(choose):
    groups, (depth, filters) = choose.choice([1, 1, 2]), choose.choice([(1, 1), (2, 3), (24, 20)])
    net, lengths = _start(choose, groups * depth)
    size, strides, dilations = ([choose.randint(1, most) for _ in lengths] for most in (5, 3, choose.choice([1, 2])))
    options = {"strides": strides, "dilations": dilations, "group": groups}
    whole = (np.array(lengths) - 1) * strides + (np.array(size) - 1) * dilations + 1
    match choose.randrange(4):
        case 0 if np.all(np.greater_equal(size, strides)):
            options["auto_pad"] = choose.choice(["SAME_UPPER", "SAME_LOWER"])
        case 1:
            options["output_shape"] = [
                int(n - choose.randrange(min(n, step))) for n, step in zip(whole, strides, strict=True)
            ]
        case _:
            options["pads"] = [choose.randint(0, min((n - 1) // 2, 3)) for n in (*whole, *whole)]
            options["output_padding"] = [choose.randrange(step) for step in strides]
    bias = [net.weights(groups * filters)] * choose.randint(0, 1)
    net.then("ConvTranspose", net.weights(groups * depth, filters, *size), *bias, **options)
    if choose.random() < 0.5:
        net.then("BatchNormalization", *np.abs(net.weights(4, groups * filters)) + np.float32(0.2))
        net.then(choose.choice(["Relu", "LeakyRelu"]))
    return net


@pytest.mark.parametrize("make", [resize, transposed_convolution])
def test_floats_agree_with_onnx_runtime(make, tmp_path):
    for seed in range(2 * ROUNDS):
        net = make(random.Random(seed))
        graph, inputs = net.load(tmp_path).graph, net.random.normal(size=(2, *net.shape("x"))).astype(np.float32)
        expected = run_runtime(tmp_path / "net.onnx", inputs)[:, 0]
        for each in (graph, simplify(graph)):
            found = interpreter.run(each, inputs[:, 0])[0]
            np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4, err_msg=f"seed {seed}")


def decoder(channels):
    net = Net(1, channels, 5, 4)
    net.then(
        "ConvTranspose", net.weights(channels, channels, 3, 3), strides=[2, 2], pads=[1] * 4, output_padding=[1, 1]
    )
    net.then("BatchNormalization", *np.abs(net.weights(4, channels)) + np.float32(0.2))
    net.then("Relu")
    return net


@pytest.mark.parametrize(("channels", "layers", "taps"), [(4, 1, 16), (24, 4, 9)])
def test_a_batch_norm_and_a_relu_join_the_phases(channels, layers, taps, tmp_path):
    graph = simplify(decoder(channels).load(tmp_path).graph)
    kinds = [node.op.kind for node in graph.nodes if not node.op.rearranges]
    assert sorted(kinds[:-1]) == ["clip"] * layers + ["conv"] * layers
    assert kinds[-1] == "interleave"
    assert graph.macs() == 5 * 4 * taps * channels**2


@pytest.mark.parametrize("precision", ["int8", "int16"])
def test_a_decoder_quantises(precision, tmp_path):
    net = decoder(24)
    net.then("Resize", "", np.float32([1, 1, 2, 1.5]), mode="linear")
    model, samples = net.load(tmp_path), net.random.normal(size=(64, 24, 5, 4)).astype(np.float32)
    expected, found = (run_model(m, samples) for m in (model, Model(quantize(model, samples, precision).graph)))
    assert np.linalg.norm(found - expected) < 0.04 * np.linalg.norm(expected)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_quantised_decoder_stays_in_integers(mode, tmp_path):
    net = Net(1, 24, 3, 4)
    source = net.rounded(0.03, np.int8(4))
    weights, steps = net.random.integers(-127, 128, (24, 20, 3, 3), np.int8), np.abs(net.weights(20)) / 900
    net.node("ConvTranspose", source, net.node("DequantizeLinear", weights, steps, axis=1), strides=[2, 2])
    net.rounded(0.02, np.int8(-20))
    net.then("Resize", "", np.float32([1, 1, 2, 2]), mode=mode)
    net.rounded(0.02, np.int8(-20))
    model, inputs = net.load(tmp_path), net.random.normal(size=(4, 1, 24, 3, 4)).astype(np.float32)
    assert model.graph.precision == "int8"
    expected = run_runtime(tmp_path / "net.onnx", inputs)[:, 0]
    np.testing.assert_allclose(run_model(model, inputs[:, 0]), expected, atol=0.0201)
