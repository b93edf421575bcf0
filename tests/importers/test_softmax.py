"""The integer softmax: how near it is to the real one, and that the C gives the same."""

import numpy as np
import pytest

from mcugen import McugenError
from mcugen.ir import interpreter
from mcugen.ir.graph import INPUT, Graph, Node
from mcugen.ir.numerics import Quant
from mcugen.ir.ops import Activation, Softmax
from mcugen.ir.ops.softmax import MICRO_RESULTS
from tests.support import assert_exact


def softmax_graph(shape, op, source=None, result=None):
    result = result or (source and (MICRO_RESULTS[op.log] if op.micro else op.result_quant(source, shape[-1])))
    return Graph.chain(shape, (Node.of("softmax", op, (INPUT,), result),), source)


def rows(source, shape, count=40):
    """From nearly equal values to the whole range."""
    random = np.random.default_rng(0)
    spread = np.geomspace(1, source.high - source.low, count).reshape(-1, *[1] * len(shape))
    return source.saturate(np.round(random.uniform(-0.5, 0.5, (count, *shape)) * spread + random.integers(-9, 9)))


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("width", [1, 2, 10, 1000, 5000])
@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_results_are_the_nearest_integers_or_nearly(dtype, width, log):
    for span in (1e-3, 0.5, 8, 40, 3000):
        source, op = Quant(dtype, span / np.iinfo(dtype).max, 0), Softmax(log, beta=0.75)
        inputs, own = rows(source, (width,)), op.result_quant(source, width)
        real = op.forward([inputs.T * source.scale]).T
        assert real.min() >= (own.low - own.zero_point - 0.5) * own.scale
        for result in (own, Quant(dtype, own.scale * 0.37, -5), Quant("int8", 0.011, 3)):
            stored = interpreter.run(softmax_graph((width,), op, source, result), inputs)[0]
            best = np.clip(real / result.scale + result.zero_point, result.low, result.high)
            assert np.abs(stored - best).max() < (0.52 if result.dtype == "int8" or width <= 10 else 2)


CASES = {
    "float": (Softmax(), None, None),
    "float log": (Softmax(log=True, beta=0.5), None, None),
    "micro": (Softmax(micro=True), Quant("int8", 0.14, 14), None),
    "micro log": (Softmax(log=True, micro=True), Quant("int8", 0.125, -3), None),
    "any scale": (Softmax(), Quant("uint8", 0.02, 0), Quant("int8", 0.0031, -100)),
    "log": (Softmax(log=True), Quant("int8", 0.03, 5), Quant("int8", 0.02, 100)),
    "int16": (Softmax(), Quant("int16", 3e-4, 0), None),
    "int16 log": (Softmax(log=True), Quant("int16", 3e-4, 0), None),
}


@pytest.mark.parametrize("case", CASES)
def test_the_c_gives_the_reference(case):
    op, source, result = CASES[case]
    graph = softmax_graph((30, 7), op, source, result)
    inputs = rows(source, (30, 7)) if source else rows(Quant("int8", 1, 0), (30, 7)).astype(np.float32) / 2
    assert_exact(graph, on=("host",), sanitize=True, inputs=inputs, trace=False)


@pytest.mark.parametrize("cpu", ["cortex-m0", "avr"])
@pytest.mark.parametrize("case", ["micro", "int16 log"])
def test_the_c_gives_the_reference_on_small_cpus(case, cpu):
    op, source, _ = CASES[case]
    assert_exact(softmax_graph((12,), op, source), cpu, on=("emulator",), inputs=rows(source, (12,), 8), trace=False)


def test_the_c_works_between_other_layers():
    source, inner = Quant("int8", 0.05, 0), MICRO_RESULTS[False]
    nodes = (
        Node.of("before", Activation("hard_swish").tabulated(source, source), (INPUT,), source),
        Node.of("softmax", Softmax(), ("before",), inner),
        Node.of("after", Activation("tanh").tabulated(inner, inner), ("softmax",), inner),
    )
    assert_exact(Graph.chain((3, 2, 600), nodes, source), on=("host",), sanitize=True, inputs=rows(source, (3, 2, 600)))


def test_micro_rounding_needs_micros_result():
    with pytest.raises(McugenError, match=r"scale 0\.00390625 and zero point -128"):
        softmax_graph((3,), Softmax(micro=True), Quant("int8", 0.1, 0), Quant("int8", 0.01, -128))
