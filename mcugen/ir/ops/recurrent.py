"""What LSTM, GRU and simple recurrent layers share: the loop over time, and the two weighted sums of each gate.

The input is (sequences, steps, features), and each sequence runs by itself. Any further inputs are the states to start
from, which are otherwise zeros. A layer that keeps its state between calls reads and updates a graph's States.

In integers, the sums are rescaled to 12 fraction bits, and the hidden state is an int16 whatever the tensors' type.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array, Quant, Rescale
from mcugen.ir.op import InnerLayer, Op
from mcugen.ir.ops.dense import Dense
from mcugen.ir.ops.gate_curve import LARGEST_RESULT, SIGMOID, TANH, Curve
from mcugen.ir.ops.logistic import INPUT_BITS, RESULT_BITS
from mcugen.ir.tensor import Shape, Tensor, shape_text

SUMS = Quant("int32", 2.0**-INPUT_BITS, 0)
LARGEST_SUM = 1 << 26  # each of a gate's two rescaled sums is clamped to this
HEADROOM_BITS = 3  # of a hidden state that nothing bounds, over what calibration saw of it
States = list[Array]  # the hidden state, and any other; each is [units, batch]


def rescaled(values: Array, rescale: Rescale) -> Array:
    """By one factor."""
    return rescale.apply(values.reshape(1, -1)).reshape(values.shape)


def change_of_scale(source: Quant, result: Quant) -> Rescale:
    return Rescale.of(source.scale / result.scale)


@dataclass(frozen=True, eq=False, kw_only=True)
class Recurrent(Op):
    """The weights' rows are those of the first gate for every unit, then of the next gate, and so on."""

    arity = None
    changes_type = True
    trained: ClassVar[tuple[str, ...]] = ("input_weight", "hidden_weight", "bias")
    gates: ClassVar[int]
    state_count: ClassVar[int] = 1

    steps: int
    input_weight: Array  # [gates * units, features]
    hidden_weight: Array  # [gates * units, units]
    bias: Array  # [gates * units]
    hidden_bias: Array | None = None  # likewise; it differs from more `bias` only under a GRU's reset gate
    every_step: bool = False  # the result is (sequences, steps, units); otherwise the last states, as a vector
    backwards: bool = False  # it takes the last step first; each result keeps its input's place
    activation: Curve = TANH  # of the new values
    gate_activation: Curve = SIGMOID
    limit: float | None = None  # on the size of what goes into those two
    # Integers only, where weights are int8 and biases int64:
    input_rescale: Rescale | None = None
    hidden_rescale: Rescale | None = None
    hidden_bits: int = RESULT_BITS  # the hidden state's fraction bits

    @abstractmethod
    def step(self, from_input: Array, states: States) -> States:
        """The next states, from the input's sums: [gates, units, batch]."""

    @abstractmethod
    def integer_step(self, from_input: Array, states: States, result: Quant) -> States:
        """Likewise, on int64 arrays in the scales of `state_quants`, less any zero point."""

    @property
    def units(self) -> int:
        return int(self.hidden_weight.shape[1])

    @property
    def layers(self) -> tuple[Dense, Dense]:
        """On a step's input, and on the hidden state."""
        hidden_bias = np.zeros_like(self.bias) if self.hidden_bias is None else self.hidden_bias
        return (
            Dense(weight=self.input_weight, bias=self.bias, rescale=self.input_rescale),
            Dense(weight=self.hidden_weight, bias=hidden_bias, rescale=self.hidden_rescale),
        )

    @property
    def curves(self) -> tuple[Curve, ...]:
        return self.activation, self.gate_activation

    def shape(self, *inputs: Shape) -> Shape:
        source, *states = inputs
        rows = self.gates * self.units if self.hidden_weight.ndim == 2 else 0
        if not rows or len(self.hidden_weight) != rows or len(source) != 3:
            raise McugenError("it needs a sequence, and square hidden weights for each gate")
        if self.input_weight.shape != (rows, source[2]) or source[1] != self.steps:
            raise McugenError(f"its {shape_text(self.input_weight.shape)} weights do not fit {shape_text(source)}")
        size = source[0] * self.units
        if len(states) not in (0, self.state_count) or any(math.prod(state) != size for state in states):
            raise McugenError(f"it starts from zeros, or from {self.state_count} states of {size} values")
        return (*source[:2], self.units) if self.every_step else (size,)

    def macs(self, result: Shape) -> int:
        steps = math.prod(result) // self.units * (1 if self.every_step else self.steps)
        return steps * (self.input_weight.size + self.hidden_weight.size)

    def state_quants(self, result: Quant) -> list[Quant]:
        """Of the states from step to step."""
        return [Quant("int16", 2.0**-self.hidden_bits, 0)]

    def forward(self, inputs: Sequence[Array]) -> Array:
        return self.run(inputs, [None] * len(inputs), [None])[0]

    def run(
        self, values: Sequence[Array], inputs: Sequence[Quant | None], results: Sequence[Quant | None]
    ) -> list[Array]:
        if not (result := results[0]):
            weight, bias = self.input_weight, self.bias[:, None]
            return self._loop(values, lambda x, states: self.step(self.by_gate(weight @ x + bias), states))
        source, *given = (quant for quant in inputs if quant)
        inner, layer = self.state_quants(result), self.layers[0]
        starts = [
            np.clip(rescaled(quant.center(state), change_of_scale(quant, own)), *self.state_bounds(own))
            for state, quant, own in zip(values[1:], given, inner, strict=False)
        ]
        found = self._loop(
            [source.center(values[0]), *starts],
            lambda x, states: self.integer_step(self.integer_sums(layer, x), states, result),
        )
        return [
            quant.saturate(rescaled(state, change_of_scale(own, quant)) + quant.zero_point)
            for state, own, quant in zip(found, inner, results, strict=False)
            if quant
        ]

    def _loop(self, values: Sequence[Array], step: Callable[[Array, States], States]) -> list[Array]:
        """Sequences join the batch. It gives the first result, then the last of any other state."""
        sequences, steps, features, batch = values[0].shape
        source = values[0].transpose(1, 2, 0, 3).reshape(steps, features, -1)
        states = [np.hstack(list(state.reshape(sequences, self.units, batch))) for state in values[1:]]
        states = states or [np.zeros((self.units, sequences * batch), source.dtype)] * self.state_count
        hidden = [states[0]] * steps
        for at in reversed(range(steps)) if self.backwards else range(steps):
            states = step(source[at], states)
            hidden[at] = states[0]
        found = [np.vstack(np.hsplit(state, sequences)) for state in states]
        if self.every_step:
            found[0] = np.stack(np.split(np.stack(hidden), sequences, axis=2))
        return found[: len(self.shapes(*(each.shape[:-1] for each in values)))]

    def is_plain(self, inputs: Sequence[Array]) -> bool:
        """Whether it runs one sequence from zeros with the usual activations, as the trainer's layers do."""
        has_extras = self.limit or self.hidden_bias is not None or self.curves[:2] != (TANH, SIGMOID)
        return len(inputs) == len(inputs[0]) == 1 and not has_extras

    def by_gate(self, sums: Array) -> Array:
        return sums.reshape(self.gates, self.units, -1)

    def hidden_sums(self, hidden: Array) -> Array:
        sums = self.hidden_weight @ hidden
        return self.by_gate(sums if self.hidden_bias is None else sums + self.hidden_bias[:, None])

    def limited(self, sums: Array) -> Array:
        if self.limit is None:
            return sums
        limit = self.integer_limit if self.input_rescale else self.limit
        return np.asarray(np.clip(sums, -limit, limit))

    @property
    def integer_limit(self) -> int:
        return min(round((self.limit or 0) / SUMS.scale), 2 * LARGEST_SUM)

    @property
    def sum_bounds(self) -> tuple[int, int]:
        return -LARGEST_SUM, LARGEST_SUM - 1

    @staticmethod
    def state_bounds(quant: Quant) -> tuple[int, int]:
        return max(quant.low - quant.zero_point, -LARGEST_RESULT), min(quant.high - quant.zero_point, LARGEST_RESULT)

    def integer_sums(self, layer: Dense, values: Array) -> Array:
        assert layer.rescale
        sums = (layer.weight @ values.astype(np.float64)).astype(np.int64) + layer.bias[:, None]
        return self.by_gate(np.clip(layer.rescale.apply(sums), *self.sum_bounds))

    def as_hidden(self, values: Array) -> Array:
        """From 15 fraction bits."""
        dropped = RESULT_BITS - self.hidden_bits
        return np.asarray(np.clip((values + (1 << dropped >> 1)) >> dropped, -32768, 32767))

    def check_numbers(self, quants: Sequence[Quant], result: Quant | None) -> None:
        if not (0 <= self.hidden_bits <= RESULT_BITS and (self.limit is None or 0 < self.limit < 1e38)):
            raise McugenError("its hidden_bits or its limit is out of range")
        for curve in self.curves:
            curve.check()
        if not result:
            if self.input_rescale or self.hidden_rescale:
                raise McugenError("a float layer has no rescaling factors")
            for layer in self.layers:
                layer.check_numbers([], None)
            return
        if any(quant.dtype == "int16" and quant.zero_point for quant in (*quants, result)):
            raise McugenError("its int16 tensors must have a zero point of 0")
        for layer, source in zip(self.layers, (quants[0], self.state_quants(result)[0]), strict=True):
            layer.check_numbers([source], SUMS)
        self.check_curves()

    def check_curves(self) -> None:
        """Raise McugenError unless they have integer forms."""
        if not self.gate_activation.is_bounded:
            raise McugenError("its gates can pass 1, which has no integer form: use --precision float32")
        for curve in self.curves:
            curve.check_integer()

    @property
    def is_bounded(self) -> bool:
        """Whether a hidden state within 1 of zero stays so."""
        return self.activation.is_bounded

    def quantized(self, inputs: Sequence[Tensor], results: Sequence[Tensor]) -> Self:
        """Its inner layers are still to do."""
        self.check_curves()
        reaches = [
            quant.scale * max(quant.high - quant.zero_point, quant.zero_point - quant.low)
            for tensor in (results[0], *inputs[1:2])
            if (quant := tensor.quant)
        ]
        reach = max(1.0 if self.is_bounded else reaches[0] * 2**HEADROOM_BITS, *reaches[1:], 1.0)
        if reach > 2**RESULT_BITS:
            raise McugenError("its hidden state grows too large for integers: use --precision float32")
        return replace(self, hidden_bits=RESULT_BITS - math.ceil(math.log2(reach)))

    def inner_layers(self, inputs: Sequence[Tensor], results: Sequence[Tensor]) -> list[InnerLayer]:
        assert inputs[0].quant and results[0].quant
        sources = inputs[0].quant, self.state_quants(results[0].quant)[0]
        return [InnerLayer(layer, source, SUMS) for layer, source in zip(self.layers, sources, strict=True)]

    def with_inner_layers(self, layers: Sequence[Op]) -> Self:
        first, second = (layer for layer in layers if isinstance(layer, Dense))
        return replace(
            self,
            input_weight=first.weight,
            bias=first.bias,
            input_rescale=first.rescale,
            hidden_weight=second.weight,
            hidden_bias=None if self.hidden_bias is None else second.bias,
            hidden_rescale=second.rescale,
        )
