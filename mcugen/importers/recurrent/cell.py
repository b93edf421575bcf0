"""Recognises a recurrent layer by what one of its steps computes.

Each factor of a product may be a gate: an activation of some sums. Running the step on unit vectors gives those sums'
weights, however the file spells them. The gates are tried in each role, and a guess must then compute the same as the
step on random values, from small ones to those that saturate everything.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mcugen.importers.recurrent.tidy import is_view
from mcugen.ir.graph import Graph, Node
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Activation, Add, Affine, Clip, Gru, Lstm, Multiply, Rnn
from mcugen.ir.ops.gate_curve import SIGMOID, Curve
from mcugen.ir.ops.recurrent import Recurrent

PROBE_SIZES = np.repeat([0.01, 0.3, 1, 3, 30, 1000], 2)
MOST_FACTORS, MOST_NODES = 10, 200  # in a step that is worth trying
MOST_PROBE_ELEMENTS = 1 << 20  # of one tensor at a time
TOLERANCE = 1e-6


def evaluate(graph: Graph, nodes: Sequence[Node], given: Mapping[str, Array]) -> dict[str, Array]:
    """Every tensor that follows from the given ones, which override. Each is [elements, batch]."""
    values, batch = dict(given), next(iter(given.values())).shape[1]
    for node in nodes:
        is_float = not any(name in graph.quants for name in (node.name, *node.inputs))
        if is_float and node.name not in values and all(name in values for name in node.inputs):
            inputs = [values[name].reshape(*graph.shapes[name], batch) for name in node.inputs]
            results = node.op.run(inputs, [None] * len(inputs), [None] * len(node.outputs))
            for (name, _), result in zip(node.outputs, results, strict=True):
                values[name] = np.broadcast_to(result.reshape(graph.size(name), -1), (graph.size(name), batch))
    return values


def are_close(found: Array, expected: Array, tolerance: float = TOLERANCE) -> bool:
    """For each column of a batch by itself."""
    return bool(np.all(np.abs(found - expected) <= tolerance * np.abs(expected).max(axis=0) + 1e-9))


@dataclass(frozen=True)
class Gate:
    """A tensor as `curve(gain * source + offset)`, where the source is seen through some views."""

    name: str
    curve: Curve
    source: str
    views: tuple[Node, ...]
    gain: float = 1.0
    offset: float = 0.0

    def plain(self) -> "Gate":
        """With as much as can be in the sums: a hard sigmoid is then a clip, and 1 - sigmoid(x) is sigmoid(-x)."""
        curve = self.curve
        if curve.function == "identity":
            return replace(self, curve=Curve(low=curve.low, high=curve.high), gain=curve.gain, offset=curve.offset)
        return replace(self, curve=SIGMOID, gain=-1.0) if curve == Curve("sigmoid", gain=-1, offset=1) else self


def gate_of(graph: Graph, name: str) -> Gate:
    """Follows a tensor back through the operators that treat each element alike."""
    curve, source, views = Curve(), name, list[Node]()
    while (node := graph.by_name.get(source)) and curve.function == "identity":
        op = node.op
        if is_view(graph, node):
            views.insert(0, node)
        elif isinstance(op, Affine) and not (np.ptp(op.gain) or np.ptp(op.offset)) and op.gain[0]:
            gain, offset = float(op.gain[0]), float(op.offset[0])
            curve = replace(curve, gain=curve.gain * gain, offset=curve.offset + curve.gain * offset)
        elif isinstance(op, Clip):
            ends = np.clip(sorted(np.multiply(op.bounds, curve.gain) + curve.offset), curve.low, curve.high)
            low, high = (float(np.float32(end)) if np.isfinite(end) else None for end in ends)
            curve = replace(curve, low=low, high=high)
        elif isinstance(op, Activation):
            curve = replace(curve, function=op.function, slope=op.slope)
        else:
            break
        source = node.inputs[0]
    return Gate(name, curve, source, tuple(views))


@dataclass(frozen=True, eq=False)
class Cell:
    """The nodes of one step, with its tensors' names. A tensor's elements are those of each sequence in turn."""

    graph: Graph
    nodes: Sequence[Node]
    source: str
    states: Sequence[str]  # the hidden state, and any cell
    updates: Sequence[str]  # of the hidden state, and of the cell if that is known
    sequences: int

    def layer(self, steps: int) -> Recurrent | None:
        sizes = {self.graph.size(name) for name in (*self.states, *self.updates)}
        if len(sizes) > 1 or len(self.nodes) > MOST_NODES or len(self._factors) > MOST_FACTORS:
            return None
        if any(self.graph.size(name) % self.sequences for name in (self.source, self.states[0])):
            return None
        with np.errstate(all="ignore"):
            if not all(name in self._probes for name in self.updates):
                return None
            guesses = self._lstms() if len(self.states) > 1 else itertools.chain(self._rnns(), self._grus())
            if not (op := next(filter(self._fits, guesses), None)):
                return None
        arrays: dict[str, Any] = {name: x.astype(np.float32) for name, x in vars(op).items() if hasattr(x, "astype")}
        return replace(op, steps=steps, **arrays)

    @cached_property
    def _sizes(self) -> tuple[int, int]:
        """Features and units."""
        return self.graph.size(self.source) // self.sequences, self.graph.size(self.states[0]) // self.sequences

    @cached_property
    def _probes(self) -> dict[str, Array]:
        random, names = np.random.default_rng(0), (self.source, *self.states)
        given = {name: random.normal(0, PROBE_SIZES, (self.graph.size(name), len(PROBE_SIZES))) for name in names}
        return evaluate(self.graph, self.nodes, given)

    def _fits(self, op: Recurrent) -> bool:
        source = self._probes[self.source].reshape(self.sequences, 1, -1, len(PROBE_SIZES))
        given = [source, *(self._probes[name] for name in self.states)]
        found = op.run(given, [None] * len(given), [None] * len(self.states))
        return all(map(are_close, found, (self._probes[name] for name in self.updates)))

    @cached_property
    def _factors(self) -> list[Gate]:
        """With the terms of a difference, as a GRU may be new + update * (hidden - new)."""
        nodes = (n for n in self.nodes if isinstance(n.op, Multiply) or (isinstance(n.op, Add) and n.op.subtract))
        names = dict.fromkeys(name for node in nodes for name in node.inputs)
        return [gate_of(self.graph, name) for name in names if self.graph.size(name) == self.graph.size(self.states[0])]

    def _sums(self, gate: Gate, values: Mapping[str, Array]) -> Array:
        """Of the first sequence."""
        seen = evaluate(self.graph, gate.views, {gate.source: values[gate.source]})
        return np.asarray(seen[gate.views[-1].name if gate.views else gate.source][: self._sizes[1]])

    def _weights(self, gates: Sequence[Gate], fixed: Mapping[str, float] | None = None) -> list[Array]:
        """For each gate, [units, features + units + 1]: its weights and its bias, with some tensors held `fixed`."""
        features, units = self._sizes
        count, found = features + units + 1, []
        batch = max(MOST_PROBE_ELEMENTS // (self.sequences * (features + 4 * units)), 1)
        for start in range(0, count, batch):
            basis = np.eye(count, min(batch, count - start), -start)
            parts = {self.source: basis[:features], self.states[0]: basis[features:-1]}
            parts |= {name: np.zeros((units, basis.shape[1])) for name in self.states[1:]}
            parts |= {name: np.full((units, basis.shape[1]), value) for name, value in (fixed or {}).items()}
            given = {name: np.tile(part, (self.sequences, 1)) for name, part in parts.items()}
            values = evaluate(self.graph, self.nodes, given)
            found.append([self._sums(gate, values) for gate in gates])
        sums: Array = np.concatenate(found, axis=2)
        return [
            np.hstack([(each[:, :-1] - each[:, -1:]) * gate.gain, each[:, -1:] * gate.gain + gate.offset])
            for gate, each in zip(gates, sums, strict=True)
        ]

    @cached_property
    def _gates(self) -> dict[Gate, Array]:
        """The factors whose sums are linear in the input and the hidden state, with their weights."""
        gates = [gate.plain() for gate in self._factors if gate.source in self._probes.keys() - self.states]
        features, units = self._sizes
        rows = self._probes[self.source][:features], self._probes[self.states[0]][:units], np.ones(len(PROBE_SIZES))
        return {
            gate: weights
            for gate, weights in zip(gates, self._weights(gates) if gates else (), strict=True)
            if are_close(weights @ np.vstack(rows), self._sums(gate, self._probes) * gate.gain + gate.offset)
        }

    def _fields(self, weights: Sequence[Array]) -> dict[str, Any]:
        features, joined = self._sizes[0], np.vstack(weights)
        parts = {"input_weight": joined[:, :features], "hidden_weight": joined[:, features:-1], "bias": joined[:, -1]}
        return {"steps": 1, **parts}

    def _rnns(self) -> Iterator[Recurrent]:
        if (gate := gate_of(self.graph, self.updates[0]).plain()).source in self._probes:
            yield Rnn(**self._fields(self._weights([gate])), activation=gate.curve)

    def _lstms(self) -> Iterator[Recurrent]:
        of_cell = dict.fromkeys(each.curve for each in self._factors if each.plain() not in self._gates)
        for admit, forget, new, show in itertools.permutations(self._gates, 4):
            for curve in of_cell if admit.curve == forget.curve == show.curve else ():
                fields = self._fields([self._gates[gate] for gate in (admit, forget, new, show)])
                yield Lstm(
                    **fields, activation=new.curve, gate_activation=admit.curve, cell_activation=curve, gives_cell=True
                )

    def _grus(self) -> Iterator[Recurrent]:
        others = [gate for each in self._factors if (gate := each.plain()) not in self._gates]
        for reset, new in itertools.product(self._gates, (gate for gate in others if gate.source in self._probes)):
            shut, whole = (self._weights([new], {reset.name: value})[0] for value in (0.0, 1.0))
            recalled_bias = np.concatenate([np.zeros(2 * len(shut)), whole[:, -1] - shut[:, -1]])
            whole[:, -1] = shut[:, -1]
            for update, reset_after in itertools.product(self._gates, (True, False)):
                if update is not reset and update.curve == reset.curve:
                    yield Gru(
                        **self._fields([self._gates[update], self._gates[reset], whole]),
                        hidden_bias=recalled_bias if recalled_bias.any() else None,
                        activation=new.curve,
                        gate_activation=reset.curve,
                        reset_after=reset_after,
                    )
