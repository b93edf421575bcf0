"""Finds the norms and activations that converters spell out in floats, and makes each one operator again.

Every converter has its own spelling, so none is matched by form. A run of smooth arithmetic on one tensor is tried on
random values, in float64: two such formulas that agree there agree everywhere.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mcugen.ir.graph import Graph, Node
from mcugen.ir.names import Names
from mcugen.ir.numerics import Array
from mcugen.ir.op import Op
from mcugen.ir.ops import (
    Activation,
    Add,
    Affine,
    AveragePool,
    Clip,
    Constant,
    Divide,
    LayerNorm,
    Multiply,
    Reshape,
    SquaredDifference,
    Sum,
    Transpose,
)
from mcugen.ir.tensor import inverse

MOST_NODES = 48  # of one formula
TOLERANCE = 2e-6  # relative; a file's constants are float32
SMOOTH = Add | Affine | AveragePool | Divide | Multiply | Reshape | SquaredDifference | Sum | Transpose
ROOTS, GATES = {"sqrt", "rsqrt"}, {"abs", "erf", "tanh", "sigmoid"}
POWERS = {"identity", "negate", "square", "power", "reciprocal"}
GATED = Activation("gelu"), Activation("gelu_tanh"), Activation("softsign"), Activation("swish")


def fuse_spelled_out(graph: Graph) -> Graph:
    if not any(_function(node) in ROOTS | GATES and not node.quant for node in graph.nodes):
        return graph
    found: dict[str, tuple[str, list[Op]]] = {}  # by the tensor that they make: a source, and the steps from it
    places = {name: place for place, name in enumerate(graph.tensors)}
    for source, readers in graph.readers.items():
        if len(readers) > 1 and source not in graph.quants:
            with np.errstate(all="ignore"):
                for end, steps in _Formula(graph, source, _smooth_from(graph, source, places)).matches():
                    found.setdefault(end, (source, steps))
    names, nodes = Names(graph.tensors), list[Node]()
    for node in graph.nodes:
        if node.name not in found:
            nodes.append(node)
            continue
        source, steps = found[node.name]
        for op in steps:
            nodes.append(Node.of(node.name if op is steps[-1] else names.fresh(node.name), op, [source]))
            source = nodes[-1].name
    return graph.with_nodes(nodes)


def _function(node: Node) -> str:
    return node.op.function if isinstance(node.op, Activation) else ""


def _guards_variance(graph: Graph, node: Node) -> bool:
    """Keras keeps a difference of two means from falling below 0, as only rounding can make it."""
    if not (isinstance(node.op, Clip) and node.op.bounds == (0, np.inf)):
        return False
    before = graph.by_name.get(node.inputs[0])
    return bool(before and isinstance(before.op, Add) and before.op.subtract)


def _smooth_from(graph: Graph, source: str, places: dict[str, int]) -> list[Node]:
    """In running order, the first nodes that depend on this tensor and on constants alone."""
    known, nodes, waiting = {source}, list[Node](), set(graph.readers[source][:MOST_NODES])
    while waiting and len(nodes) < MOST_NODES:
        waiting.remove(node := min(waiting, key=lambda node: places[node.name]))
        others = [graph.by_name.get(name) for name in node.inputs if name not in known]
        constants = [other for other in others if other and isinstance(other.op, Constant)]
        is_smooth = (
            isinstance(node.op, SMOOTH) or _function(node) in ROOTS | GATES | POWERS or _guards_variance(graph, node)
        )
        if is_smooth and len(constants) == len(others) and graph.size(node.name) <= graph.size(source):
            nodes += [*constants, node]
            known.add(node.name)
            waiting.update(graph.readers[node.name][:MOST_NODES])
    return nodes


@dataclass(frozen=True)
class _Formula:
    graph: Graph
    source: str
    nodes: list[Node]

    def matches(self) -> Iterator[tuple[str, list[Op]]]:
        """Each tensor that one operator gives too, and the steps to it."""
        functions, shape = {_function(node) for node in self.nodes}, self.graph.shapes[self.source]
        if functions & GATES:
            values = self._noise() * [0.3, -1, 4]
            for end, made in self._ends(values):
                for op in GATED:
                    if made.shape == values.shape and _agree(op.forward([values]), made):
                        yield end, [op]
        for root in (node for node in self.nodes if _function(node) in ROOTS):
            width = self.graph.size(self.source) // self.graph.size(root.name)
            if width > 2 and not self.graph.size(self.source) % width:
                layouts: list[Reshape | Transpose] = [
                    Reshape(shape if shape[-1] == width else (math.prod(shape) // width, width))
                ]
                for axis in (axis for axis, size in enumerate(shape[:-1]) if size == width):
                    layouts.append(Transpose((*range(axis), *range(axis + 1, len(shape)), axis)))
                for layout in layouts:
                    yield from self._norms(root, layout, width)
            break

    def _noise(self) -> Array:
        return np.random.default_rng(0).normal(0.5, 1, (*self.graph.shapes[self.source], 3))

    def _run(self, values: Array) -> dict[str, Array]:
        made = {self.source: values}
        for node in self.nodes:
            made[node.name] = node.op.forward([made[name] for name in node.inputs]).astype(np.float64)
        return made

    def _ends(self, values: Array) -> Iterator[tuple[str, Array]]:
        made = self._run(values)
        return ((node.name, made[node.name]) for node in self.nodes if made[node.name].size == values.size)

    def _norms(self, root: Node, layout: Reshape | Transpose, width: int) -> Iterator[tuple[str, list[Op]]]:
        """Zeros show a norm's epsilon and offsets. Its gains are fitted."""
        at_zero, shape = self._run(0 * self._noise()), self.graph.shapes[self.source]
        if not 0 < (epsilon := float(at_zero[root.inputs[0]].flat[0])) < np.inf:
            return
        values = self._noise() * [math.sqrt(epsilon), -1, 30]
        rows, back = (
            layout.forward([values]),
            [Transpose(inverse(layout.axes))] if isinstance(layout, Transpose) else [],
        )
        scores = {c: LayerNorm(np.ones(width), np.zeros(width), epsilon, c).forward([rows]) for c in (True, False)}
        for end, made in self._ends(values):
            results, offsets = (
                layout.forward([t.reshape(*shape, -1)]).reshape(-1, width, 3) for t in (made, at_zero[end])
            )
            for centers, each in scores.items():
                each, offset = each.reshape(results.shape), offsets[0, :, :1]
                gain = ((results - offset) * each).sum(axis=(0, 2)) / np.square(each).sum(axis=(0, 2))
                if _agree(each * gain[:, None] + offset, results):
                    norm = LayerNorm(gain.astype(np.float32), offset.ravel().astype(np.float32), epsilon, centers)
                    yield end, [layout, norm, *back, Reshape(self.graph.shapes[end])]


def _agree(found: Array, expected: Array) -> bool:
    return bool(np.all(np.abs(found - expected) <= TOLERANCE * (np.abs(expected) + np.abs(expected).mean())))
