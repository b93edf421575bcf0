"""What the C must give, and how near it must come: exactly for integers, within a tolerance for floats."""

import functools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mcugen.ir import interpreter
from mcugen.ir.graph import Graph
from mcugen.ir.numerics import Array
from mcugen.ir.op import Op
from mcugen.ir.ops import Activation, Linear, Softmax
from mcugen.ir.tensor import Shape

TOLERANCE = 1e-4  # of the largest magnitude in one sample's tensor
EPSILON = 2.0**-23  # of float32
SHAKE, SHAKES = 2e-6, 8  # a relative disturbance, about 16 float32 roundings; and how many runs try it


@dataclass(frozen=True, eq=False)
class _Shaken(Op):
    """An operator that errs about as much as float32 arithmetic in another order may."""

    kind = "shaken"
    arity = None

    op: Op
    random: np.random.Generator

    def shape(self, *inputs: Shape) -> Shape:
        return self.op.shape(*inputs)

    def forward(self, inputs: Sequence[Array]) -> Array:
        result = self.op.forward([values + values * self._noise(values) for values in inputs])
        if isinstance(self.op, Linear):  # each addition rounds too, and on a flat input all round the same way
            terms, count = self.op.sums(np.abs(inputs[0]), np.abs(self.op.weight)), self.op.weight[0].size
            result += terms * self._noise(result) * (max(math.sqrt(count), count / 16) * EPSILON / SHAKE)
        curved = isinstance(self.op, Softmax) or (
            isinstance(self.op, Activation) and self.op.function in ("tanh", "sigmoid")
        )
        return result + self._noise(result) if curved else result  # approximations err absolutely

    def _noise(self, like: Array) -> Array:
        return self.random.uniform(-SHAKE, SHAKE, like.shape).astype(like.dtype)


class Reference:
    """Some tensors of the graph, for some stored inputs."""

    def __init__(self, graph: Graph, inputs: Array, names: Collection[str] = ()) -> None:
        self.graph, self.inputs = graph, inputs.reshape(len(inputs), *graph.input_shape)
        self.tensors = self._run(graph, {graph.output, graph.scores, *names})

    def _run(self, graph: Graph, names: Collection[str]) -> dict[str, Array]:
        with np.errstate(all="ignore"):
            return interpreter.tensors(graph, self.inputs, names)

    def rows(self, name: str) -> Array:
        return self.tensors[name].reshape(len(self.inputs), -1)

    @functools.cached_property
    def _spreads(self) -> dict[str, Array]:
        """How far each tensor moves under rounding errors: far, where large terms cancel. One value for each sample."""
        random = np.random.default_rng(0)
        nodes = tuple(replace(node, op=_Shaken(node.op, random)) if node.inputs else node for node in self.graph.nodes)
        spreads = {name: np.zeros(len(self.inputs)) for name in self.tensors}
        for _ in range(SHAKES):
            for name, tensor in self._run(replace(self.graph, nodes=nodes), self.tensors).items():
                moved = _distance(tensor.reshape(len(tensor), -1), self.rows(name))
                spreads[name] = np.fmax(spreads[name], moved.max(axis=1))
        return spreads

    def _least_allowance(self, name: str) -> Array:
        magnitudes = np.abs(self.rows(name))
        return np.asarray(TOLERANCE * magnitudes.max(axis=1, keepdims=True, where=np.isfinite(magnitudes), initial=0))

    def allowance(self, name: str) -> Array:
        """How far the tensor's values may be off: a column, with a row for each sample."""
        if self.graph.quants:
            return np.zeros((len(self.inputs), 1), np.int64)
        return np.asarray(self._least_allowance(name) + self._spreads[name][:, None])

    def differs(self, name: str, found: Array, expected: Array) -> Array:
        """Which values are too far from those expected. Both arrays have a row for each sample."""
        if self.graph.quants:
            return np.asarray(found != expected)
        distance = _distance(found, expected)
        beyond = np.asarray(distance > self._least_allowance(name))  # usually none, which saves the shaken runs
        return distance > self.allowance(name) if beyond.any() else beyond

    def wrong_classes(self, found: Array) -> Array:
        """Which samples' classes are wrong. In floats, any score within the tolerance of the best may win."""
        scores = self.rows(self.graph.scores)
        if self.graph.quants:
            return np.asarray(found != interpreter.classes(self.graph, scores))
        if scores.shape[1] == 1:  # class 0 has the score 0
            scores = np.hstack([np.zeros_like(scores), scores])
        valid = (found >= 0) & (found < scores.shape[1])
        chosen = np.take_along_axis(scores, np.where(valid, found, 0)[:, None], axis=1)
        best = scores.max(axis=1, keepdims=True)
        halfway = chosen / 2 + best / 2  # both scores may be off
        return np.asarray(~valid | self.differs(self.graph.scores, halfway, best)[:, 0])


def _distance(found: Array, expected: Array) -> Array:
    """Infinite where only one of the two is a number."""
    with np.errstate(invalid="ignore"):
        distance = np.abs(found.astype(np.float64) - expected)
    same = (found == expected) | (np.isnan(found) & np.isnan(expected))
    return np.where(same, 0, np.where(np.isnan(distance), np.inf, distance))
