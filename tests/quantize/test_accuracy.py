"""Models that naive quantisation ruins must keep their results."""

from dataclasses import replace

import numpy as np
import pytest

from mcugen.errors import McugenError
from mcugen.ir import interpreter, ops
from mcugen.ir.graph import INPUT, Graph, Node
from mcugen.ir.model import Model
from mcugen.ir.numerics import Quant
from mcugen.ir.ops import Window
from mcugen.quantize import ranges, search
from mcugen.quantize.search import quantize
from tests.passes.float_graphs import chain, conv, dense, floats, random_graph, real_outputs

SAME = Window((3, 3), padding=(1, 1, 1, 1))
UNLIKE = np.geomspace(1e-3, 1, 8)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def error(graph, integers, inputs):
    """RMS, over the float outputs' standard deviation."""
    expected = real_outputs(graph, inputs)
    return np.sqrt(np.mean((real_outputs(integers, inputs) - expected) ** 2)) / expected.std()


def error_on_new_inputs(graph, random, dtype="int8"):
    quantized = quantize(Model(graph), floats(random, 300, *graph.input_shape), dtype)
    return error(graph, quantized.graph, floats(random, 200, *graph.input_shape))


def undoing(layer, gains):
    return replace(layer, weight=(layer.weight / gains).astype(np.float32))


def mlp(random, inputs=6, outputs=3):
    return chain((inputs,), hidden=dense(random, inputs, 24), relu=ops.Clip(), out=dense(random, 24, outputs))


@pytest.mark.parametrize("clip", [ops.Clip(), ops.Clip(0, 6)], ids=["relu", "relu6"])
def test_depthwise_channels_a_thousand_times_apart(random, clip, monkeypatch):
    depthwise = conv(random, 8, 8, SAME, groups=8)
    graph = chain(
        (6, 6, 3),
        expand=conv(random, 3, 8, (1, 1)).scaled(UNLIKE),
        relu1=clip,
        depthwise=replace(depthwise, bias=(depthwise.bias * UNLIKE).astype(np.float32)),
        relu2=clip,
        project=undoing(conv(random, 8, 4, (1, 1)), UNLIKE),
    )
    assert error_on_new_inputs(graph, random) < 0.05
    monkeypatch.setattr(search, "equalize", lambda graph, seen: graph)
    assert error_on_new_inputs(graph, random) > 0.3


def branches(random, join, small, last):
    nodes = (
        Node.of("large", dense(random, 6, 8), (INPUT,)),
        Node.of("small", dense(random, 6, 8).scaled(np.full(8, small)), (INPUT,)),
        Node.of("join", join, ("large", "small")),
        Node.of("out", last, ("join",)),
    )
    return Graph.chain((6,), nodes)


@pytest.mark.parametrize("small", [1e-3, 0.05, 1e3])
def test_a_residual_sum_of_unlike_ranges(random, small):
    assert error_on_new_inputs(branches(random, ops.Add(), small, dense(random, 8, 3)), random) < 0.04


def test_unlike_channels_along_a_residual_path(random):
    nodes = (
        Node.of("stem", dense(random, 6, 8).scaled(UNLIKE), (INPUT,)),
        Node.of("block", undoing(dense(random, 8, 8), UNLIKE).scaled(UNLIKE), ("stem",)),
        Node.of("sum", ops.Add(), ("stem", "block")),
        Node.of("out", undoing(dense(random, 8, 3), UNLIKE), ("sum",)),
    )
    assert error_on_new_inputs(Graph.chain((6,), nodes), random) < 0.05


def test_joined_branches_of_unlike_ranges(random):
    last = undoing(dense(random, 16, 3), np.repeat([1, 1e-3], 8))
    assert error_on_new_inputs(branches(random, ops.Concat(0), 1e-3, last), random) < 0.05


@pytest.mark.parametrize("samples", [20, 300])
@pytest.mark.parametrize("glitch", [np.s_[7], np.s_[7, 2]], ids=["sample", "value"])
def test_one_outlier_in_the_calibration_data(random, samples, glitch):
    graph, inputs = mlp(random), floats(random, samples, 6)
    inputs[glitch] *= 1e4
    quantized = quantize(Model(graph), inputs, "int8")
    assert search.OUTLIERS in quantized.remedies
    assert error(graph, quantized.graph, floats(random, 200, 6)) < 0.06


def test_rare_large_inputs_are_not_outliers(random):
    graph, inputs = mlp(random), floats(random, 400, 6)
    inputs[:40] *= 10
    assert error(graph, quantize(Model(graph), inputs, "int8").graph, inputs[:40]) < 0.03


def test_a_few_samples_leave_room_for_new_ones(random, monkeypatch):
    cases = [(mlp(random, outputs=1), floats(random, 12, 6), floats(random, 500, 6)) for _ in range(10)]

    def mean_error():
        return np.mean([error(graph, quantize(Model(graph), few, "int8").graph, new) for graph, few, new in cases])

    assert mean_error() < 0.08
    monkeypatch.setattr(ranges, "FEW_SAMPLES", 0)
    assert mean_error() > 0.2


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("last", [ops.Activation("tanh"), ops.Activation("sigmoid"), ops.Softmax()])
def test_large_logits_keep_their_class(random, last, dtype):
    graph = chain((6,), scores=dense(random, 6, 5).scaled(np.full(5, 100.0), 300), last=last)
    inputs = floats(random, 500, 6)
    integers = quantize(Model(graph), inputs, dtype).graph
    found = interpreter.run(integers, interpreter.quantize_input(integers, inputs))[1]
    assert np.mean(found == interpreter.run(graph, inputs)[1]) > 0.97


def test_ranges_fit_what_the_next_operator_can_tell_apart(random):
    large = np.full(4, 50.0)
    graph = chain(
        (4, 4, 1),
        first=conv(random, 1, 4, SAME).scaled(large),
        tanh=ops.Activation("tanh"),
        second=conv(random, 4, 4, SAME).scaled(large),
        relu6=ops.Clip(0, 6),
        pool=ops.MaxPool(Window((2, 2))),
        third=conv(random, 4, 1),
    )
    quants = quantize(Model(graph), floats(random, 2000, 4, 4, 1), "int8").graph.quants
    assert quants["first"].scale * 255 == pytest.approx(6.2)
    assert (quants["second"].scale * 255, quants["second"].zero_point) == (pytest.approx(6), -128)


def test_pixels_go_in_as_they_are(random):
    scale = ops.Affine(np.array([2 / 255], np.float32), np.array([-1], np.float32))
    graph = chain((5, 5, 1), scale=scale, c=conv(random, 1, 3, SAME), relu=ops.Clip(), d=conv(random, 3, 2))
    pixels = random.integers(0, 256, (200, 5, 5, 1), np.uint8)
    integers = quantize(Model.of(graph, takes_bytes=True), pixels, "int8").graph
    assert (integers.inputs[0].quant, integers.inputs[0].scaling) == (Quant("uint8", 1, 0), None)
    assert {integers.quants[name].dtype for name in ("c", "relu", "d")} == {"int8"}
    assert error(graph, integers, pixels) < 0.03


@pytest.mark.parametrize("has_scaler", [True, False])
def test_a_table_goes_in_in_its_own_units(random, has_scaler):
    mean, spread = np.array([101_325, 0.002, -40, 7]), np.array([50, 0.001, 10, 3])
    scaler, layer = ops.Affine(1 / spread, -mean / spread), dense(random, 4, 3)
    merged = replace(undoing(layer, spread), bias=(layer.bias - layer.weight @ (mean / spread)).astype(np.float32))
    graph = chain((4,), scaler=scaler, layer=layer) if has_scaler else chain((4,), layer=merged)
    rows = (floats(random, 300, 4) * spread + mean).astype(np.float32)
    integers = quantize(Model(graph), rows, "int8").graph
    assert list(integers.by_name) == ["layer"]
    np.testing.assert_allclose((integers.inputs[0].scaling.mean - mean) / spread, 0, atol=1e-3 if has_scaler else 1)
    assert error(graph, integers, rows) < 0.02


def test_an_ignored_column_still_gets_its_later_offset(random):
    ignore, shift = ops.Affine(np.array([0.0, 1]), np.zeros(2)), ops.Affine(np.ones(2), np.array([3.0, 1]))
    assert error_on_new_inputs(chain((2,), ignore=ignore, shift=shift, layer=dense(random, 2, 4)), random) < 0.03


def test_int16_is_far_finer_than_int8(random):
    graph = chain((3,), a=dense(random, 3, 32), bend=ops.Activation("tanh"), b=dense(random, 32, 1))
    assert error_on_new_inputs(graph, random, "int16") < error_on_new_inputs(graph, random, "int8") / 5


def test_the_layer_that_loses_most_is_named(random):
    nodes = (
        Node.of("faint", dense(random, 6, 8), (INPUT,)),
        Node.of("loud", dense(random, 6, 8).scaled(np.full(8, 300.0)), (INPUT,)),
        Node.of("sum", ops.Add(), ("loud", "faint")),
        Node.of("difference", ops.Add(subtract=True), ("sum", "loud")),
        Node.of("relu", ops.Clip(), ("difference",)),
        Node.of("out", dense(random, 8, 3), ("relu",)),
    )
    errors = quantize(Model(Graph.chain((6,), nodes)), floats(random, 200, 6), "int8").layer_errors
    assert [layer.name for layer in errors] == [INPUT, "faint", "loud", "sum", "difference", "out"]
    assert max(errors, key=lambda layer: layer.added).name == "difference"


def test_an_overflow_names_its_layer(random):
    graph = chain((2,), huge=dense(random, 2, 2).scaled(np.full(2, 1e30)))
    with pytest.raises(McugenError, match="'huge' overflows"):
        quantize(Model(graph), floats(random, 9, 2, size=1e20), "int8")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_random_graphs_stay_close(dtype):
    errors = []
    for seed in range(120):
        graph, inputs = random_graph(seed)
        inputs = inputs if seed % 4 else np.abs(inputs * 2).astype(np.uint8)
        integers = quantize(Model.of(graph, takes_bytes=seed % 4 == 0), inputs, dtype).graph
        expected = real_outputs(graph, inputs)
        errors.append(np.abs(real_outputs(integers, inputs) - expected).mean() / max(np.abs(expected).max(), 0.01))
    assert np.median(errors) < {"int8": 0.003, "int16": 0.0002}[dtype]
    assert max(errors) < 0.1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "inputs", [np.ones((1, 6)), np.zeros((9, 6)), np.full((2, 6), 1e-35)], ids=["one", "zeros", "tiny"]
)
def test_calibration_data_that_never_varies(random, inputs):
    graph = mlp(random)
    assert error(graph, quantize(Model(graph), inputs, "int8").graph, inputs) < 0.05
