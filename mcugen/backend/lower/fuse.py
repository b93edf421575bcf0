"""Groups nodes into stages, each of which becomes one C function, and gives their tensors storage."""

from dataclasses import dataclass, replace

import numpy as np

from mcugen.backend.storage import UNSIGNED_OFFSET, Storage, View
from mcugen.ir.graph import INPUT, Graph, Node, Op
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.ops import Activation, Add, AveragePool, Clip, Constant, Conv, Linear, MaxPool, Multiply, Reshape, Window

TAKES_ACTIVATIONS = (Linear, Add, Multiply, AveragePool, MaxPool, Activation, Clip)


@dataclass(frozen=True, eq=False)
class Stage:
    """A node, then the activations and the max pool that are fused into it."""

    nodes: tuple[Node, ...]
    inputs: tuple[View, ...]
    output: View

    @property
    def op(self) -> Op:
        return self.nodes[0].op

    @property
    def quant(self) -> Quant | None:
        """Of the values that go into the activations."""
        return self.inputs[0].quant if isinstance(self.op, Activation | Clip) else self.nodes[0].quant

    @property
    def activations(self) -> list[Node]:
        """In their order. They never decrease ahead of a fused pool, so the pool may run first."""
        return [node for node in self.nodes if isinstance(node.op, Activation | Clip)]

    @property
    def pool(self) -> Window | None:
        return next((node.op.window for node in self.nodes[1:] if isinstance(node.op, MaxPool)), None)


def fuse(graph: Graph) -> tuple[list[Stage], View]:
    """The stages in running order, and the tensor that decides the class."""
    last = _before_reshapes(graph, graph.output)
    if last == INPUT or isinstance(graph.by_name[last].op, Constant):
        last = f"{graph.output} (copied)"
        graph = graph.with_nodes([*graph.nodes, Node(last, Clip(None), (graph.output,), graph.nodes[-1].quant)])
    scores = _before_reshapes(graph, graph.scores)
    views = {INPUT: _new_view(graph, INPUT, at_edge=True)}
    stages = []
    for node in graph.nodes:
        if isinstance(node.op, Constant):
            values = node.op.values if node.quant else node.op.values.astype(np.float32)
            views[node.name] = View(Storage.constant(f"constant{len(views)}", values), values.shape, node.quant)
        elif isinstance(node.op, Reshape):
            views[node.name] = replace(views[node.inputs[0]], shape=node.op.to)
        elif node.name not in views:
            chain = _chain(graph, node, scores)
            views |= dict.fromkeys(
                (link.name for link in chain), _new_view(graph, chain[-1].name, chain[-1].name == last)
            )
            stages.append(Stage(chain, tuple(views[name] for name in node.inputs), views[node.name]))
    for view in (view for stage in stages for view in stage.inputs):
        if view.row_size != view.storage.row_size:
            view.storage.row_size = 0
    return stages, views[scores]


def _before_reshapes(graph: Graph, name: str) -> str:
    while name != INPUT and isinstance(graph.by_name[name].op, Reshape):
        name = graph.by_name[name].inputs[0]
    return name


def _new_view(graph: Graph, name: str, at_edge: bool) -> View:
    quant = graph.quants.get(name)
    dtype, offset = quant.dtype if quant else "float32", 0
    if dtype == "int8" and not at_edge:
        dtype, offset = "uint8", UNSIGNED_OFFSET
    storage = Storage(name, dtype, graph.size(name))
    if at_edge:
        storage.home = "input" if name == INPUT else "output"
    view = View(storage, graph.shapes[name], quant, offset)
    storage.row_size = view.row_size
    return view


def _chain(graph: Graph, first: Node, scores: str) -> tuple[Node, ...]:
    chain = [first]
    while chain[-1].name != scores and len(readers := graph.readers[chain[-1].name]) == 1:
        if not _joins(graph, chain, readers[0]):
            break
        chain.append(readers[0])
    return tuple(chain)


def _joins(graph: Graph, chain: list[Node], node: Node) -> bool:
    first, quants = chain[0].op, [link.quant for link in (*chain, node) if link.quant]
    if isinstance(node.op, MaxPool):
        pool = node.op.window
        apart = pool.stride[0] >= pool.span[0] and pool.stride[1] >= pool.span[1] and pool.span == pool.size
        alone = not any(isinstance(link.op, MaxPool) for link in chain)
        fits = isinstance(first, Conv) and first.groups == 1 and apart and alone and not any(pool.padding)
        return fits and _never_decreases(chain[0].quant, chain[1:])
    if isinstance(first, Activation) and quants and graph.quants[chain[0].inputs[0]].dtype == "int16":
        return False
    if isinstance(node.op, Activation) and any(quant.dtype == "int16" for quant in quants):
        return False  # interpolated tables do not compose
    return isinstance(first, TAKES_ACTIVATIONS) and isinstance(node.op, Activation | Clip)


def _never_decreases(source: Quant | None, activations: list[Node]) -> bool:
    if source is None:
        return all(isinstance(node.op, Clip) or node.op.keeps_order for node in activations)
    return bool(np.all(np.diff(results_of(source, activations)) >= 0))


def results_of(source: Quant, activations: list[Node]) -> Array:
    """What the activations make of each integer, from the lowest up."""
    values = np.arange(source.low, source.high + 1).astype(source.dtype)
    for node in activations:
        assert node.quant
        values, source = node.op.integer([values], [source], node.quant), node.quant
    return values.astype(np.int64)
