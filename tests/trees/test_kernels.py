"""Both kernels give the reference's bytes, within the flash and stack that the plan states."""

import tempfile
from pathlib import Path

import numpy as np
import pytest

from mcugen.ir import interpreter
from mcugen.ir.graph import INPUT, Graph, Node
from mcugen.ir.model import Model
from mcugen.ir.ops import Softmax
from mcugen.quantize.precision import convert_model
from mcugen.runners.runner import Build
from mcugen.verify.probes import probe_inputs
from tests.random_trees import random_trees
from tests.support import assert_code_exact, generate, open_runner

SHAPES = {  # the columns, and the trees
    "votes": (3, {"trees": 7, "splits": 900, "votes": True, "results": 5}),  # wide ranks, and far branches
    "many votes": (24, {"trees": 40, "splits": 30, "votes": True, "results": 11, "shared": 0.1}),
    "softmax": (5, {"trees": 40, "splits": 40, "width": 1, "shared": 0.1}),
    "rows": (40, {"trees": 12, "splits": 80, "aggregate": "min"}),
}
PLACES = [("cortex-m0", "speed"), ("cortex-m4", "speed"), ("cortex-m0", "memory"), ("avr", "speed")]


def models(name):
    (columns, shape), random = SHAPES[name], np.random.default_rng(1)
    rows = random.normal(0, 1, (3000, columns)).astype(np.float32)
    nodes = [Node.of("trees", random_trees(random, rows, **shape), [INPUT])]
    nodes += [Node.of("softmax", Softmax(), ["trees"])] * (name == "softmax")
    model = Model(Graph.chain((columns,), nodes))
    rows[random.random(rows.shape) < 0.02] = np.nan
    return model.graph, convert_model(model, None, None, None).graph, rows


@pytest.mark.parametrize("name", SHAPES)
def test_the_integers_give_the_floats_classes_without_any_samples(name):
    *graphs, rows = models(name)
    (exact, classes), (found, same) = (interpreter.run(g, interpreter.quantize_input(g, rows)) for g in graphs)
    assert graphs[1].inputs[0].ranking
    assert np.array_equal(same, classes)
    assert np.abs(interpreter.dequantize_output(graphs[1], found) - exact).max() < 2 * graphs[1].nodes[0].quant.scale


@pytest.mark.parametrize(("cpu", "optimize"), PLACES)
@pytest.mark.parametrize("name", SHAPES)
def test_the_c_is_exact_and_within_its_bounds(name, cpu, optimize):
    _, graph, rows = models(name)
    code = generate(graph, cpu, optimize, flash_limit=200_000)
    inputs = np.concatenate([interpreter.quantize_input(graph, rows[:24]), probe_inputs(code.model, 8)])
    is_code = optimize == "speed" and cpu != "avr" and name != "softmax"  # whose leaves need over 16 bits
    assert (code.plan.layers[0].kernel == "trees as code") == is_code
    assert_code_exact(code, ["emulator", *["host"] * (cpu == "cortex-m4")], inputs=inputs, trace=False)
    with tempfile.TemporaryDirectory() as folder:
        profile = open_runner(code, "emulator", Path(folder), Build()).profile(inputs[:2])
    assert profile.flash <= code.plan.flash and profile.stack <= code.plan.stack_estimate
