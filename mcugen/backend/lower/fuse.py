"""Which activations and max pool are done together with the node before them."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from mcugen.backend.storage import View
from mcugen.ir.graph import Graph, Node
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.op import Op
from mcugen.ir.ops import Activation, Conv, MaxPool, Window


@dataclass(frozen=True, eq=False)
class Stage:
    """A node, then the activations and the max pool that are fused into it."""

    nodes: tuple[Node, ...]
    inputs: tuple[View, ...]
    outputs: tuple[View, ...]

    @property
    def output(self) -> View:
        return self.outputs[0]

    @property
    def op(self) -> Op:
        return self.nodes[0].op

    @property
    def quant(self) -> Quant | None:
        """Of the values that go into the activations."""
        return self.inputs[0].quant if self.op.pointwise else self.nodes[0].quant

    @property
    def activations(self) -> list[Node]:
        """In their order. They never decrease ahead of a fused pool, so the pool may run first."""
        return [node for node in self.nodes if node.op.pointwise]

    @property
    def pool(self) -> Window | None:
        return next((node.op.window for node in self.nodes[1:] if isinstance(node.op, MaxPool)), None)


def fused_chain(graph: Graph, first: Node, unfused: Collection[str]) -> tuple[Node, ...]:
    """The node, and those after it that its epilogue can do. `unfused` tensors must be stored as they are."""
    chain = [first]
    while chain[-1].name not in unfused and len(readers := graph.readers[chain[-1].name]) == 1:
        if len(first.outputs) > 1 or not _joins(graph, chain, readers[0]):
            break
        chain.append(readers[0])
    return tuple(chain)


def _joins(graph: Graph, chain: list[Node], node: Node) -> bool:
    first, quants = chain[0].op, [link.quant for link in (*chain, node) if link.quant]
    if isinstance(node.op, MaxPool):
        pool = node.op.window
        apart = pool.stride[0] >= pool.span[0] and pool.stride[1] >= pool.span[1] and pool.span == pool.size
        alone = all(link.op.pointwise for link in chain[1:])
        fits = isinstance(first, Conv) and first.groups == 1 and apart and alone and not any(pool.padding)
        return fits and _never_decreases(chain[0].quant, chain[1:])
    if isinstance(first, Activation) and graph.tensors[chain[0].inputs[0]].dtype == "int16":
        return False
    if isinstance(node.op, Activation) and any(quant.dtype == "int16" for quant in quants):
        return False  # interpolated tables do not compose
    return node.op.pointwise


def _never_decreases(source: Quant | None, activations: list[Node]) -> bool:
    if source is None:
        return all(node.op.never_falls for node in activations)
    return bool(np.all(np.diff(results_of(source, activations)) >= 0))


def results_of(source: Quant, activations: list[Node]) -> Array:
    """What the activations make of each integer, from the lowest up."""
    values = np.arange(source.low, source.high + 1).astype(source.dtype)
    for node in activations:
        assert node.quant
        values, source = node.op.integer([values], [source], node.quant), node.quant
    return values.astype(np.int64)
