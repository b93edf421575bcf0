"""The same function for less work: a max pool goes ahead of the bias and any rising activation before it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mcugen.ir import ops
from mcugen.ir.graph import Graph, Node
from mcugen.ir.numerics import Array
from mcugen.ir.op import Op, Trace
from mcugen.ir.ops.linear import trace_bias


@dataclass(frozen=True, eq=False)
class _PoolThenBias(ops.MaxPool):
    trained = ("bias",)

    bias: Array

    def trace(self, inputs: Sequence[Array], random: np.random.Generator) -> Trace:
        return trace_bias(super().trace(inputs, random), self.bias)


@dataclass(frozen=True, eq=False, kw_only=True)
class _ConvWithoutBias(ops.Conv):
    trained = ("weight",)

    def trace(self, inputs: Sequence[Array], random: np.random.Generator) -> Trace:
        return self.trace_sums(inputs[0])


def pools_first(graph: Graph) -> list[Node]:
    """The nodes to trace in training. They share the graph's arrays of parameters."""
    nodes = dict(graph.by_name)

    def only_source(node: Node) -> Node | None:
        return nodes.get(node.inputs[0]) if len(graph.readers[node.inputs[0]]) == 1 else None

    for node in graph.nodes:
        if not isinstance(pool := node.op, ops.MaxPool):
            continue
        while (before := only_source(node)) and _rises(before.op):
            nodes[node.name], nodes[before.name] = replace(node, op=before.op), replace(before, op=pool)
            node = nodes[before.name]
        if before and isinstance(conv := before.op, ops.Conv):
            nodes[before.name] = replace(before, op=_ConvWithoutBias(**vars(conv)))
            nodes[node.name] = replace(node, op=_PoolThenBias(pool.window, conv.bias))
    return list(nodes.values())


def _rises(op: Op) -> bool:
    return isinstance(op, ops.Clip) or (isinstance(op, ops.Activation) and op.keeps_order)
