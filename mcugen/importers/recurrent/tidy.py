"""Removes the moves that files put round a recurrent layer, and the results that nothing reads."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mcugen.ir.graph import Graph, Node, Result
from mcugen.ir.names import Names
from mcugen.ir.numerics import Array
from mcugen.ir.op import Op
from mcugen.ir.ops import Concat, Constant, Lstm, Reshape, Slice
from mcugen.ir.ops.recurrent import Recurrent
from mcugen.ir.tensor import Layout, Shape

MOST_STACKED = 3  # layers through which a reversal is followed


class Origin(NamedTuple):
    """A tensor that only picks among the elements of another."""

    root: str
    positions: Array  # in the root, in the tensor's own shape


def is_view(graph: Graph, node: Node) -> bool:
    return len(node.inputs) == 1 and bool(node.op.view(Layout.packed(graph.shapes[node.inputs[0]])))


class Origins(dict[str, Origin]):
    """For each tensor that is asked for."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.roots = graph, {name: name for name in graph.tensors}
        for node in graph.nodes:
            roots = {self.roots[name] for name in node.inputs}
            if len(roots) == 1 and (isinstance(node.op, Concat) or is_view(graph, node)):
                self.roots[node.name] = roots.pop()

    def __missing__(self, wanted: str) -> Origin:
        pending = [wanted]
        while pending:
            root = self.roots[name := pending.pop()]
            if root == name:
                self[name] = Origin(name, _positions(self.graph.shapes[name]))
            elif unknown := [source for source in self.graph.by_name[name].inputs if source not in self]:
                pending += [name, *unknown]
            else:
                node = self.graph.by_name[name]
                self[name] = Origin(root, node.op.forward([self[n].positions[..., None] for n in node.inputs])[..., 0])
        return self[wanted]


def _positions(shape: Shape) -> Array:
    return Layout.packed(shape).positions()


def _steps(shape: Shape, steps: range) -> Slice:
    return Slice.of([range(shape[0]), steps, range(shape[2])])


def _reversed(shape: Shape) -> Slice:
    return _steps(shape, range(shape[1] - 1, -1, -1))


def _taken_steps(positions: Array, shape: Shape) -> range | None:
    """Which steps of a root of this shape they are, if all of them in either order, or only one."""
    step = int(positions.flat[0]) // shape[2] % shape[1]
    for steps in (range(step, step + 1), range(shape[1]), range(shape[1] - 1, -1, -1)):
        if positions.size == len(steps) * shape[0] * shape[2]:
            wanted = np.add.outer(np.add.outer(np.arange(shape[0]) * shape[1], steps) * shape[2], range(shape[2]))
            if np.array_equal(positions.ravel(), wanted.ravel()):
                return steps
    return None


def tidy(graph: Graph) -> Graph:
    if not any(isinstance(node.op, Recurrent) for node in graph.nodes):
        return graph
    for _ in range(MOST_STACKED):
        graph = _with_plain_inputs(graph)
    return _with_plain_results(graph)


def with_constants_folded(graph: Graph) -> Graph:
    """A written-out loop's first turn computes with its constant states."""
    known, nodes = dict[str, Array](), list[Node]()
    for node in graph.nodes:
        if len(node.outputs) == 1 and node.name not in graph.kept and all(name in known for name in node.inputs):
            quants = [graph.quants.get(name) for name in node.inputs]
            (known[node.name],) = node.op.run([known[name] for name in node.inputs], quants, [node.quant])
            node = Node.of(node.name, Constant(known[node.name][..., 0]), (), node.quant)
        nodes.append(node)
    return graph.with_nodes(nodes)


def _with_plain_inputs(graph: Graph) -> Graph:
    """A sequence that was taken apart is read whole, and one that was reversed is read backwards."""
    origins, names, nodes = Origins(graph), Names(graph.tensors), list[Node]()

    def added(op: Op, source: str, name: str) -> str:
        nodes.append(Node.of(names.fresh(f"{name}/{op.kind}"), op, [source], graph.quants.get(source)))
        return nodes[-1].name

    for node in graph.nodes:
        op, taken = node.op, None
        if isinstance(op, Recurrent) and op.every_step and op.steps > 1:
            (root, positions), shape = origins[node.inputs[0]], graph.shapes[node.inputs[0]]
            taken = _taken_steps(positions, shape) if graph.size(root) == positions.size else None
        if not (taken and isinstance(op, Recurrent)):
            nodes.append(node)
            continue
        inputs = (root if graph.shapes[root] == shape else added(Reshape(shape), root, node.name), *node.inputs[1:])
        if taken.step > 0:
            nodes.append(replace(node, inputs=inputs))
        else:
            turned = Result(names.fresh(f"{node.name}/backwards"), node.quant)
            nodes.append(Node(replace(op, backwards=not op.backwards), inputs, (turned, *node.outputs[1:])))
            nodes.append(Node.of(node.name, _reversed(graph.shapes[node.name]), [turned.name], node.quant))
    return graph.with_nodes(nodes)


def _with_plain_results(graph: Graph) -> Graph:
    """Each tensor of steps that is computed with becomes one view of the layer's result."""
    origins, names, kept = Origins(graph), Names(graph.tensors), set(graph.kept)
    layers = {node.name: node.op for node in graph.nodes if isinstance(node.op, Recurrent) and node.op.every_step}
    taken: dict[str, dict[str, range | None]] = {name: {} for name in layers}
    for name, root in origins.roots.items():
        if root in layers and (name in kept or any(origins.roots[each.name] != root for each in graph.readers[name])):
            taken[root][name] = _taken_steps(origins[name].positions, graph.shapes[root])
    last = {root: 0 if op.backwards else op.steps - 1 for root, op in layers.items()}
    short = {
        root
        for root, ends in taken.items()
        if root not in ends and all(steps == range(last[root], last[root] + 1) for steps in ends.values())
    }
    nodes = []
    for node in graph.nodes:
        root, op = origins.roots[node.name], node.op
        if node.name in layers:
            has_cell = any(name in kept or graph.readers[name] for name, _ in node.outputs[1:])
            op = replace(layers[root], every_step=root not in short)
            op = replace(op, gives_cell=has_cell) if isinstance(op, Lstm) else op
            nodes.append(Node(op, node.inputs, node.outputs[: 1 + has_cell]))
        elif steps := taken.get(root, {}).get(node.name):
            if root not in short and steps != range(layers[root].steps):
                nodes.append(
                    Node.of(names.fresh(f"{root}/steps"), _steps(graph.shapes[root], steps), [root], node.quant)
                )
                root = nodes[-1].name
            nodes.append(Node.of(node.name, Reshape(graph.shapes[node.name]), [root], node.quant))
        else:
            nodes.append(node)
    return graph.with_nodes(nodes)
