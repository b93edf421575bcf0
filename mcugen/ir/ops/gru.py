"""A gated recurrent unit. Its gates are update, reset and new, as in Keras and ONNX."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcugen.ir.numerics import Array, Quant
from mcugen.ir.op import Trace
from mcugen.ir.ops.gate_curve import gated
from mcugen.ir.ops.logistic import RESULT_BITS
from mcugen.ir.ops.recurrent import Recurrent, States
from mcugen.ir.ops.through_time import trace_gru


@dataclass(frozen=True, eq=False, kw_only=True)
class Gru(Recurrent):
    """hidden = update * hidden + (1 - update) * new"""

    kind = "gru"
    gates = 3

    reset_after: bool = True  # the reset gate scales the hidden state's sum; otherwise the state that goes into it

    def trace(self, inputs: Sequence[Array], random: np.random.Generator) -> Trace:
        is_usual = self.reset_after
        return trace_gru(self, inputs[0]) if is_usual and self.is_plain(inputs) else super().trace(inputs, random)

    def step(self, from_input: Array, states: States) -> States:
        hidden, sums = states[0], self.hidden_sums(states[0])
        update, reset = self.gate_activation.forward(self.limited(from_input[:2] + sums[:2]))
        recalled = reset * sums[2] if self.reset_after else self.hidden_sums(reset * hidden)[2]
        new = self.activation.forward(self.limited(from_input[2] + recalled))
        return [new + update * (hidden - new)]

    def integer_step(self, from_input: Array, states: States, result: Quant) -> States:
        hidden, layer = states[0], self.layers[1]
        sums = self.integer_sums(layer, hidden)
        update, reset = self.gate_activation.integer(self.limited(from_input[:2] + sums[:2]))
        if self.reset_after:
            recalled = gated(reset, sums[2])
        else:
            recalled = self.integer_sums(layer, np.minimum(gated(reset, hidden), 32767))[2]
        new = self.activation.integer(self.limited(from_input[2] + recalled))
        return [self.as_hidden(new + gated(update, (hidden << RESULT_BITS - self.hidden_bits) - new))]
