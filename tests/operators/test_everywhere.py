"""Every operator, under every goal, precision and CPU: the C equals Python, and Python stays near the float model."""

import functools
from typing import get_args

import numpy as np
import pytest

from mcugen.api.export import Optimize
from mcugen.backend.lower.time_as_rows import with_time_as_rows
from mcugen.ir import interpreter
from mcugen.ir.model import Model
from mcugen.ir.ops import OPERATORS
from mcugen.ir.passes import simplify
from mcugen.quantize.search import quantize
from mcugen.runners.runner import Build
from mcugen.targets.cpus import CPUS
from tests.graphs import PRECISIONS
from tests.operators.examples import EXAMPLES, MAPS, ONLY_FLOATS, start
from tests.support import assert_code_exact, generate

TOGETHER = 7  # operators in one program, each with outputs of its own; more would not fit an AVR
GROUPS = [tuple(OPERATORS)[at : at + TOGETHER] for at in range(0, len(OPERATORS), TOGETHER)]
ERRORS = {"int8": 0.1, "int16": 0.03, "float32": 1e-5}  # RMS, as a share of the result's; weights have 8 bits


@functools.cache
def converted(kinds, form, precision):
    """The float graph of these operators' examples, and what export makes of it."""
    if not (kinds := [kind for kind in kinds if precision == "float32" or kind not in ONLY_FLOATS]):
        pytest.skip("it has no integer form")
    builder = start(MAPS[form])
    stem, outputs = builder.last, []
    for example in (example for kind in kinds for example in EXAMPLES[kind]):
        builder.last = stem
        outputs.append(example(builder).last)
    graph = builder.graph(outputs)
    assert set(kinds) <= {node.op.kind for node in graph.nodes}
    return graph, simplify(graph) if precision == "float32" else quantize(Model(graph), samples(graph), precision).graph


def samples(graph):
    return np.random.default_rng(0).normal(0, 1, (64, *graph.input_shape)).astype(np.float32)


def real_outputs(graph, rows):
    return interpreter.dequantize_output(graph, interpreter.run(graph, interpreter.quantize_input(graph, rows))[0])


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("kind", OPERATORS)
def test_export_keeps_the_meaning(kind, precision):
    for form in MAPS:
        graph, exported = converted((kind,), form, precision)
        expected, found = (real_outputs(each, samples(graph)) for each in (graph, exported))
        assert np.linalg.norm(found - expected) <= ERRORS[precision] * np.linalg.norm(expected)


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("kinds", GROUPS, ids=lambda kinds: f"{kinds[0]}..{kinds[-1]}")
def test_the_c_equals_python(kinds, precision, cpu):
    """The memory goal turns a signal's steps into rows, so each goal gets the form that tries it harder."""
    for optimize, form in zip(get_args(Optimize), ("picture", "signal"), strict=True):
        code = generate(converted(kinds, form, precision)[1], cpu, optimize)
        assert_code_exact(code, ["emulator" if CPUS[cpu].compiler else "host"], Build("-O1"), trace=False)


@pytest.mark.parametrize("kind", OPERATORS)
def test_turning_time_into_rows_keeps_every_byte(kind):
    graph = converted((kind,), "signal", "int8")[1]
    rows = interpreter.quantize_input(graph, samples(graph))
    turned = with_time_as_rows(graph) or graph
    assert np.array_equal(interpreter.run(turned, rows)[0].ravel(), interpreter.run(graph, rows)[0].ravel())
