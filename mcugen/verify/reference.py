"""What the C must give, and how near it must come: exactly for integers, within a tolerance for floats.

Integers that are made from computed floats may move as far as those floats' tolerance can move them.
"""

import functools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mcugen.ir import interpreter
from mcugen.ir.graph import Graph, Node
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.op import Op
from mcugen.ir.ops import Activation, Linear, Softmax
from mcugen.ir.ops.convert import Conversion, Quantize
from mcugen.ir.tensor import Shape

TOLERANCE = 1e-4  # of the largest magnitude in one sample's tensor
EPSILON = 2.0**-23  # of float32
SHAKE = 2e-6  # a relative disturbance, about 16 float32 roundings
NUDGES = [sign * TOLERANCE / 10**power for power in range(4) for sign in (1, -1)]  # small ones turn few roundings


def inexact_tensors(graph: Graph) -> set[str]:
    """The results of float arithmetic, whose order the C is free to choose, and all that follows from them."""
    inexact, count = {result.name for node in graph.nodes if _rounds(node) for result in node.outputs}, 0
    while count < len(inexact):
        count = len(inexact)
        for node in graph.nodes:
            if not inexact.isdisjoint(node.inputs):
                inexact.update(result.name for result in node.outputs)
        inexact.update(state.name for state in graph.states if state.update in inexact)
    return inexact


def _rounds(node: Node) -> bool:
    moves = isinstance(node.op, Conversion) or node.op.keeps_quant
    return bool(node.inputs) and not moves and not all(result.quant for result in node.outputs)


@dataclass(frozen=True, eq=False)
class _Shaken(Op):
    """An operator that errs about as much as float32 arithmetic in another order may."""

    kind = "shaken"
    arity = None

    op: Op
    random: np.random.Generator
    nudge: float  # for a Quantize: what is added to its input, as a share of the largest magnitude

    def shape(self, *inputs: Shape) -> Shape:
        return self.op.shape(*inputs)

    def forward(self, inputs: Sequence[Array]) -> Array:
        return self.run(inputs, [None] * len(inputs), [None])[0]

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        return self.op.shapes(*inputs)

    def check_types(self, inputs: Sequence[Quant | None], results: Sequence[Quant | None]) -> None:
        self.op.check_types(inputs, results)

    def run(
        self, values: Sequence[Array], inputs: Sequence[Quant | None], results: Sequence[Quant | None]
    ) -> list[Array]:
        if isinstance(self.op, Quantize):
            largest = _largest(np.moveaxis(values[0], -1, 0).reshape(values[0].shape[-1], -1))[:, 0]
            return self.op.run([(values[0] + self.nudge * largest).astype(np.float32)], inputs, results)
        shaken = [v if quant else v + v * self._noise(v) for v, quant in zip(values, inputs, strict=True)]
        made = zip(self.op.run(shaken, inputs, results), results, strict=True)
        return [result if quant else self._erring(result, values) for result, quant in made]

    def _erring(self, result: Array, inputs: Sequence[Array]) -> Array:
        if isinstance(self.op, Linear):  # each addition rounds too, and on a flat input all round the same way
            terms, count = self.op.sums(np.abs(inputs[0]), np.abs(self.op.weight)), self.op.weight[0].size
            result += terms * self._noise(result) * (max(math.sqrt(count), count / 16) * EPSILON / SHAKE)
        curved = isinstance(self.op, Softmax) or (
            isinstance(self.op, Activation) and self.op.function in ("tanh", "sigmoid", "gelu")
        )
        return result + self._noise(result) if curved else result  # approximations err absolutely

    def _noise(self, like: Array) -> Array:
        return self.random.uniform(-SHAKE, SHAKE, like.shape).astype(like.dtype)


class Reference:
    """Some tensors of the graph, for some stored inputs."""

    def __init__(self, graph: Graph, inputs: Array, names: Collection[str] = ()) -> None:
        self.graph, self.inputs = graph, inputs.reshape(len(inputs), *graph.input_shape)
        self.inexact = inexact_tensors(graph)
        outputs = [output.tensor for output in graph.outputs]
        self.tensors = self._run(graph, {*outputs, graph.scores_of(outputs[0]), *names})

    def _run(self, graph: Graph, names: Collection[str]) -> dict[str, Array]:
        with np.errstate(all="ignore"):
            return interpreter.tensors(graph, self.inputs, names)

    def rows(self, name: str) -> Array:
        return self.tensors[name].reshape(len(self.inputs), -1)

    @functools.cached_property
    def _spreads(self) -> dict[str, Array]:
        """How far each tensor moves under rounding errors: far, where large terms cancel. One value for each sample."""
        random = np.random.default_rng(0)
        spreads = {name: np.zeros(len(self.inputs)) for name in self.tensors}
        for nudge in NUDGES:
            nodes = tuple(
                replace(node, op=_Shaken(node.op, random, nudge)) if self._is_shaken(node) else node
                for node in self.graph.nodes
            )
            for name, tensor in self._run(replace(self.graph, nodes=nodes), self.tensors).items():
                moved = _distance(tensor.reshape(len(tensor), -1), self.rows(name))
                spreads[name] = np.fmax(spreads[name], moved.max(axis=1))
        return spreads

    def _is_shaken(self, node: Node) -> bool:
        return node.name in self.inexact and not all(name in self.graph.quants for name in node.inputs)

    def _is_exact(self, name: str) -> bool:
        return name in self.graph.quants and name not in self.inexact

    def _least_allowance(self, name: str) -> Array:
        return np.zeros((len(self.inputs), 1)) if name in self.graph.quants else TOLERANCE * _largest(self.rows(name))

    def allowance(self, name: str) -> Array:
        """How far the tensor's values may be off: a column, with a row for each sample."""
        least = self._least_allowance(name)
        return np.asarray(least + self._spreads[name][:, None]) if name in self.inexact else least

    def differs(self, name: str, found: Array, expected: Array, rows: Array | slice = slice(None)) -> Array:
        """Which values are too far from those expected. Both arrays have a row for each of these samples."""
        if self._is_exact(name):
            return np.asarray(found != expected)
        distance = _distance(found, expected)
        if any(node.op.has_gaps for node in self.graph.nodes):  # the model has no result for such an input
            distance[np.isnan(expected)] = 0
        beyond = np.asarray(distance > self._least_allowance(name)[rows])  # usually none, which saves the shaken runs
        return distance > self.allowance(name)[rows] if beyond.any() else beyond

    def wrong_classes(self, found: Array) -> Array:
        """Which samples' classes are wrong. Of inexact scores, any within the tolerance of the best may win."""
        graph, name = self.graph, self.graph.scores
        if self._is_exact(name):
            return np.asarray(found != interpreter.classes(graph, self.rows(name)))
        scores = self.rows(name).astype(np.float64)
        if scaling := graph.outputs[0].scaling:
            scores = interpreter.dequantize(graph, name, self.rows(name)) / scaling.scales.max()
        elif quant := graph.quants.get(name):
            scores -= quant.zero_point
        if scores.shape[1] == 1:  # class 0 has the score 0
            scores = np.hstack([np.zeros_like(scores), scores])
        valid = (found >= 0) & (found < scores.shape[1])
        chosen = np.take_along_axis(scores, np.where(valid, found, 0)[:, None], axis=1)
        best = scores.max(axis=1, keepdims=True)
        halfway = chosen / 2 + best / 2  # both scores may be off
        return np.asarray(~valid | self.differs(name, halfway, best)[:, 0])


def _largest(rows: Array) -> Array:
    """Each row's largest finite magnitude, as a column."""
    magnitudes = np.abs(rows)
    return np.asarray(magnitudes.max(axis=1, keepdims=True, where=np.isfinite(magnitudes), initial=0))


def _distance(found: Array, expected: Array) -> Array:
    """Infinite where only one of the two is a number."""
    with np.errstate(invalid="ignore"):
        distance = np.abs(found.astype(np.float64) - expected)
    same = (found == expected) | (np.isnan(found) & np.isnan(expected))
    return np.where(same, 0, np.where(np.isnan(distance), np.inf, distance))
