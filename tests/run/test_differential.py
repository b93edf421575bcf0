"""Random graphs: the C equals the reference. benchmarks/differential.py runs thousands."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given, seed, settings
from hypothesis import strategies as st

from mcugen.ir.model import Model
from mcugen.runners.runner import Build
from tests.graphs import PRECISIONS, Builder
from tests.random_graphs import assert_case_exact, random_case
from tests.support import CPU_NAMES, check, generate


@pytest.mark.parametrize("cpu", CPU_NAMES)
@pytest.mark.parametrize("precision", PRECISIONS)
def test_random_graphs(precision, cpu):
    @seed(f"{precision} {cpu}")
    @settings(max_examples=3 if precision == "int8" else 2)
    @given(st.randoms(use_true_random=False))
    def run(choose):
        case = random_case(choose, precision, cpu)
        assume(case.graph.macs() > 100)  # Hypothesis starts with the emptiest graphs
        assert_case_exact(case)

    run()


def other_rounding(op):
    return replace(op, rescale=replace(op.rescale, rounding="once"))


def other_padding(op):
    return replace(op, window=replace(op.window, padding=(1, 1, 2, 0)))


def other_packing(op):
    """The last two inputs of one filter's last tap change places."""
    weight = op.weight.copy()
    weight[-1, -1, -1, -2:] = np.flip(weight[-1, -1, -1, -2:])
    return replace(op, weight=weight)


@pytest.mark.parametrize("rule", [other_rounding, other_padding, other_packing])
def test_c_that_breaks_a_rule_is_caught(rule):
    graph = Builder((8, 8, 4)).conv(6, (1, 1)).conv(8, padding="same", rounding="twice").dense(3).graph()
    broken = graph.with_nodes(replace(node, op=rule(node.op)) if node.name == "conv1" else node for node in graph.nodes)
    code = replace(generate(broken, "cortex-m4"), model=Model(graph))
    (result,) = check(code, ["host"], Build("-O0"))
    assert result.failure.layer == "conv1"
