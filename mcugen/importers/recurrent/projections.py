"""PyTorch weighs all of a sequence's inputs at once, ahead of the steps that it writes out. This undoes that."""

import numpy as np

from mcugen.importers.recurrent.tidy import Origins
from mcugen.ir.graph import Graph, Node
from mcugen.ir.names import Names
from mcugen.ir.op import Op
from mcugen.ir.ops import Affine, Conv, Dense, Reshape, Slice, Window


def with_projections_by_step(graph: Graph) -> Graph:
    """Each tensor that is one row of a 1×1 convolution's result gets a dense layer of its own."""
    origins, names, nodes = Origins(graph), Names(graph.tensors), list[Node]()

    def added(op: Op, source: str) -> str:
        nodes.append(Node.of(names.fresh(f"{source}/{op.kind}"), op, [source]))
        return nodes[-1].name

    found = {root: _projection(graph, root) for root in set(origins.roots.values())}
    for node in graph.nodes:
        if projection := found[origins.roots[node.name]]:
            (dense, source), positions = projection, origins[node.name].positions.ravel()
            width, features = dense.weight.shape
            row = int(positions[0]) // width
            if np.array_equal(positions, np.arange(row * width, (row + 1) * width)):
                flat = added(Reshape((graph.size(source),)), source)
                step = added(Slice.of([range(row * features, (row + 1) * features)]), flat)
                node = Node.of(node.name, Reshape(graph.shapes[node.name]), [added(dense, step)])
        nodes.append(node)
    return graph.with_nodes(nodes)


def _projection(graph: Graph, name: str) -> tuple[Dense, str] | None:
    """The layer that makes each row of the tensor, and its input."""
    last = node = graph.by_name.get(name)
    if node and isinstance(node.op, Affine):
        node = graph.by_name.get(node.inputs[0])
    if not (last and node and isinstance(op := node.op, Conv)) or node.quant:
        return None
    if op.window != Window((1, 1)) or op.groups > 1:
        return None
    dense = Dense(weight=op.weight[:, 0, 0], bias=op.bias)
    return dense.scaled(last.op.gain, last.op.offset) if isinstance(last.op, Affine) else dense, node.inputs[0]
