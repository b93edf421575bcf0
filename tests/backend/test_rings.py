"""A state that drops its oldest values and gains new ones."""

import random

import pytest

from mcugen.verify.probes import probe_inputs
from tests.graphs import Builder
from tests.random_graphs import assert_case_exact, random_case
from tests.support import assert_exact, generate, measure


def delayed(history, axis=0, precision="int8", fill=None):
    """A filter with two taps, `history` calls apart. A state filled with -128 needs no reset in the first call."""

    def turned(pair):
        return pair[::-1] if axis else pair

    builder = Builder((1, 1, 8), precision).conv(16, (1, 1))
    new = builder.last
    state = builder.state((*turned((history, 1)), 16), builder.quant(new), zeros=False).last
    joined = builder.concat([state, new], axis).last
    builder.slice([*turned((range(1, history + 1), range(1))), range(16)]).update(state)
    if fill:
        builder.states[0].initial.fill(fill)
    builder.last = joined
    return builder.conv(4, turned((2, 1)), dilation=turned((history, 1))).graph()


@pytest.mark.parametrize("axis", [0, 1])
def test_a_long_history_takes_no_more_time_and_no_workspace(axis):
    short, long = (measure(delayed(history, axis, fill=-128), "cortex-m4") for history in (4, 400))
    assert long.cycles < 1.1 * short.cycles
    assert [layer.kernel for layer in long.code.plan.layers if not layer.macs] == []
    assert long.code.plan.state_bytes == 401 * 16 + 4 and long.code.plan.workspace_bytes < 200


@pytest.mark.parametrize(("cpu", "precision"), [("avr", "int8"), ("cortex-m0", "int16"), ("cortex-m4", "float32")])
def test_a_ring_is_exact_as_it_wraps_round(cpu, precision):
    graph = delayed(5, precision=precision)
    assert_exact(graph, cpu, on=["emulator"], inputs=probe_inputs(generate(graph).model, 20), trace=False)


@pytest.mark.parametrize("seed", (1, 2))
def test_random_graphs_with_state_and_several_edges(seed):
    assert_case_exact(random_case(random.Random(seed), "int8", edges=1))


@pytest.mark.parametrize(("taps", "rows", "reads_input"), [((7, 1), 7, False), ((4, 3), 6, True)])
def test_four_channels_at_a_time_down_a_column(taps, rows, reads_input):
    net = Builder((rows, taps[1], 64), seed=rows)
    net = net if reads_input else net.conv(60, (1, 1))
    net.depthwise(taps, weights="extreme", rounding="twice")
    graph = (net.activation("tanh").dense(3) if reads_input else net).graph()
    code = assert_exact(graph, "cortex-m4", flash_limit=100_000)
    assert "column" in [layer.kernel for layer in code.plan.layers]
