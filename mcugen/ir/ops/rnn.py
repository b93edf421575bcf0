"""A simple recurrent layer: hidden = activation(input's sums + hidden state's sums)."""

from dataclasses import dataclass

from mcugen.ir.numerics import Array, Quant
from mcugen.ir.ops.recurrent import Recurrent, States


@dataclass(frozen=True, eq=False, kw_only=True)
class Rnn(Recurrent):
    kind = "rnn"
    gates = 1

    def step(self, from_input: Array, states: States) -> States:
        return [self.activation.forward(self.limited(from_input + self.hidden_sums(states[0]))[0])]

    def integer_step(self, from_input: Array, states: States, result: Quant) -> States:
        sums = self.limited(from_input + self.integer_sums(self.layers[1], states[0]))
        return [self.as_hidden(self.activation.integer(sums[0]))]
