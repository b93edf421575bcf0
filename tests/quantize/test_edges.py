"""Graphs with several inputs and outputs, with states, and with integers among their floats."""

import numpy as np
import pytest

from mcugen import export_model, verify_export
from mcugen.ir import interpreter, ops
from mcugen.ir.graph import Graph, Input, Node, Output, State
from mcugen.ir.model import Head, Model
from mcugen.ir.numerics import Quant
from mcugen.ir.tensor import join_rows, split_rows
from mcugen.quantize.search import quantize
from tests.passes.float_graphs import dense, floats
from tests.support import assert_exact

LIMITS = {"int8": 0.015, "int16": 0.008}  # RMS error as a share of an output's range; the weights have 8 bits


def two_by_two(random):
    """Inputs and outputs whose units are a thousand times apart."""
    large = dense(random, 3, 8)
    last = dense(random, 16, 2)
    nodes = (
        Node.of("a", dense(random, 5, 8), ["small"]),
        Node.of("b", ops.Dense(weight=large.weight / 1000, bias=large.bias), ["large"]),
        Node.of("both", ops.Concat(0), ["a", "b"]),
        Node.of("relu", ops.Clip(), ["both"]),
        Node.of("scores", dense(random, 16, 4), ["relu"]),
        Node.of("shares", ops.Softmax(), ["scores"]),
        Node.of("amounts", ops.Dense(weight=last.weight * 1000, bias=last.bias + 9000), ["relu"]),
    )
    outputs = Output("kind", "shares"), Output("amount", "amounts")
    graph = Graph((Input("small", (5,)), Input("large", (3,))), nodes, outputs)
    x = join_rows([floats(random, 600, 5), floats(random, 600, 3, size=1000)])
    return Model(graph, heads=(Head(), Head("regression"))), x


def leaky_sum(random):
    """A state that takes some 20 calls to reach its range."""
    nodes = (
        Node.of("kept", ops.Dense(weight=np.eye(4, dtype="f") * 0.9, bias=np.zeros(4, "f")), ["sum"]),
        Node.of("next", ops.Add(), ["kept", "x"]),
        Node.of("y", dense(random, 4, 2), ["next"]),
    )
    state = State("sum", (4,), initial=np.full(4, -3, "f"), update="next")
    return Model(Graph((Input("x", (4,)),), nodes, (Output("y", "y"),), (state,))), floats(random, 300, 4) + 0.5


def sound_first(random):
    """Integer operators on raw 16-bit samples, and then floats."""
    raw = Quant("int16", 1.0, 0)
    first = dense(random, 12, 8)
    nodes = (
        Node.of("loud", ops.Clip(), ["sound"], raw),
        Node.of("real", ops.Dequantize(), ["loud"]),
        Node.of("hidden", ops.Dense(weight=first.weight / 5000, bias=first.bias), ["real"]),
        Node.of("relu", ops.Clip(), ["hidden"]),
        Node.of("y", dense(random, 8, 3), ["relu"]),
    )
    graph = Graph((Input("sound", (12,), raw),), nodes, (Output("y", "y"),))
    return Model(graph), np.rint(floats(random, 400, 12, size=5000))


def real_outputs(graph, x):
    rows = interpreter.dequantize_output(graph, interpreter.run(graph, interpreter.quantize_input(graph, x))[0])
    return split_rows(rows, graph.output_tensors)


@pytest.mark.parametrize("dtype", LIMITS)
@pytest.mark.parametrize("make", [two_by_two, leaky_sum, sound_first])
def test_every_output_stays_close_and_the_c_is_exact(make, dtype):
    model, x = make(np.random.default_rng(0))
    graph = quantize(model, x, dtype).graph
    assert graph.precision == dtype and len(graph.quants) == len(graph.tensors)
    assert all(new.quant == old.quant for new, old in zip(graph.inputs, model.graph.inputs, strict=True) if old.quant)
    for found, exact in zip(real_outputs(graph, x), real_outputs(model.graph, x), strict=True):
        assert np.sqrt(np.mean(np.square(found - exact))) < LIMITS[dtype] * np.ptp(exact)
    assert_exact(graph, on=("host",))


@pytest.mark.parametrize("make", [two_by_two, leaky_sum, sound_first])
def test_export_judges_each_output(make, tmp_path):
    model, x = make(np.random.default_rng(1))
    exported = export_model(model, tmp_path, calibrate=x)
    assert exported.precision != "float32" and len(exported.quality.by_output) == len(model.graph.outputs)


def test_a_logarithm_that_integers_cannot_feed_stays_in_floats(tmp_path):
    random = np.random.default_rng(2)
    nodes = (
        Node.of("power", ops.Activation("square"), ["x"]),
        Node.of("level", ops.Activation("log"), ["power"]),
        Node.of("joined", ops.Concat(0), ["level", "other"]),
        Node.of("y", dense(random, 10, 3), ["joined"]),
    )
    model = Model(Graph((Input("x", (8,)), Input("other", (2,))), nodes, (Output("y", "y"),)))
    data = {"x": np.exp(floats(random, 300, 8, size=3)), "other": floats(random, 300, 2)}
    exported = export_model(model, tmp_path, calibrate=data)
    assert (exported.precision, exported.remedies[0]) == ("int8", "floats kept up to 'level'")
    assert exported.quality.rms_error < 0.01 and exported.input_bytes == 8 * 4 + 2
    assert verify_export(tmp_path, data).passed
