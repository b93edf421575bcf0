"""Passes keep the meaning of random graphs: floats up to rounding, integers to the byte."""

import numpy as np
import pytest

from mcugen.ir import interpreter
from mcugen.ir.passes import FOR_FLOATS, FOR_QUANTIZING, affines, run_passes, simplify
from mcugen.ir.passes.rewrite import Draft
from mcugen.quantize.convert import convert
from mcugen.quantize.fixed_scales import free_fixed_scales
from mcugen.quantize.observe import observe
from mcugen.quantize.ranges import ROOM, choose_quants
from tests.passes.float_graphs import kinds, random_graph, real_outputs


def assert_close(graph, simpler, inputs, seed):
    expected = real_outputs(graph, inputs)
    tolerance = 1e-4 * max(1, np.abs(expected).max())
    np.testing.assert_allclose(real_outputs(simpler, inputs), expected, atol=tolerance, rtol=0, err_msg=f"seed {seed}")


def unsimplified_integers(graph, inputs, dtype):
    graph = free_fixed_scales(run_passes(graph, [affines.lower]), (), dtype)
    return convert(
        graph, choose_quants(graph, observe(graph, inputs), dtype, (), [graph.outputs[0].name], ROOM), {}, {}, {}
    )


@pytest.fixture(scope="module")
def graphs():
    return {seed: random_graph(seed) for seed in range(500)}


@pytest.mark.parametrize("passes", [FOR_FLOATS, FOR_QUANTIZING], ids=["floats", "quantizing"])
def test_float_graphs_keep_their_results_and_lose_their_affines(graphs, passes):
    for seed, (graph, inputs) in graphs.items():
        simpler = simplify(graph, passes)
        assert_close(graph, simpler, inputs, seed)
        assert "affine" not in kinds(simpler)


@pytest.mark.parametrize("rewrite", [*FOR_FLOATS, affines.lower], ids=lambda rewrite: rewrite.__name__)
def test_each_pass_is_right_by_itself(graphs, rewrite):
    changed = 0
    for seed, (graph, inputs) in graphs.items():
        draft = Draft(graph)
        if draft.sweep(rewrite):
            assert_close(graph, draft.finish(), inputs, seed)
            changed += 1
    assert changed >= 3


def test_integer_graphs_keep_every_byte(graphs):
    for seed, (graph, inputs) in graphs.items():
        integers = unsimplified_integers(graph, inputs, "int16" if seed % 3 == 0 else "int8")
        simpler, stored = simplify(integers), interpreter.quantize_input(integers, inputs * 1.5)
        assert simpler.quants[simpler.output] == integers.quants[integers.output]
        expected = interpreter.run(integers, stored)[0]
        np.testing.assert_array_equal(interpreter.run(simpler, stored)[0], expected, f"seed {seed}", strict=True)
