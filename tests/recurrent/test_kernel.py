"""Recurrent layers in C, in the forms that the operators' examples leave out."""

import numpy as np
import pytest

from mcugen.ir.ops.gate_curve import RELU, Curve
from mcugen.runners.runner import Build
from tests.graphs import HARD_SIGMOID, Builder
from tests.support import assert_code_exact, generate


def with_states(precision):
    """States that are inputs, constants and the graph's own; and inputs that are mostly zeros."""
    net = Builder((2, 3, 13), precision, zero_point=-128 if precision == "int8" else None)
    source, given, fixed = net.last, net.input((2, 5)).last, net.constant((10,)).last
    extras = {"peepholes": np.float32(net.random.normal(0, 1, (3, 5)))} if precision == "float32" else {}
    lstm = net.recurrent("lstm", 5, (given, fixed), source, gives_cell=True, limit=2.5, cell_limit=1.0, **extras).last
    state = net.state((2, 3)).last
    gru = (
        net.recurrent("gru", 3, (state,), source, reset_after=False, gate_activation=HARD_SIGMOID).reshape((2, 3)).last
    )
    net.update(state)
    relu = net.recurrent("lstm", 2, source=source, activation=RELU, cell_activation=RELU, every_step=True).last
    plain = net.recurrent("gru", 6).last
    leaky = net.recurrent("rnn", 22, source=source, activation=Curve("leaky_relu", 0.1), backwards=True).last
    return net.graph([lstm, f"{lstm}:1", gru, relu, plain, leaky])


@pytest.mark.parametrize(
    ("cpu", "precision"),
    [("cortex-m4", "int8"), ("cortex-m0", "int8"), ("avr", "int8"), ("cortex-m3", "int16"), ("cortex-m4", "float32")],
)
def test_states_limits_and_other_activations(cpu, precision):
    places = ["emulator", "host"] if cpu == "cortex-m4" else ["emulator"]
    assert_code_exact(generate(with_states(precision), cpu), places, Build("-O1"), trace=False)
