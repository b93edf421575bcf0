"""Turns a graph into stages, each of which becomes one C function, and gives their tensors storage.

Reshapes, slices and transposes are only other views of a storage. A copy is made where a reader needs its input packed,
and where an output or a state cannot be written by the stage that computes it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mcugen.backend.lower.fuse import Stage, fused_chain
from mcugen.backend.storage import UNSIGNED_OFFSET, Home, Ring, Storage, View
from mcugen.ir.graph import Graph, Node
from mcugen.ir.op import Op
from mcugen.ir.ops import Constant, Reshape
from mcugen.ir.tensor import Layout, Tensor


class Abilities(NamedTuple):
    """What the kernels of an operator can do."""

    epilogue: bool = False  # apply the activations that follow
    strides: bool = False  # read any view, not only a packed one


@dataclass(frozen=True, eq=False)
class Lowered:
    stages: list[Stage]  # in running order; those that update the states come last
    inputs: list[Storage]  # these three follow the graph's order
    outputs: list[Storage]
    states: list[Storage]  # `values` holds what a reset writes
    scores: View  # decides the first output's class
    rings: tuple[Ring, ...] = ()  # their memory is among the states


def lower(graph: Graph, abilities: Callable[[Op], Abilities]) -> Lowered:
    return _Lowering(graph, abilities).run()


class _Lowering:
    def __init__(self, graph: Graph, abilities: Callable[[Op], Abilities]) -> None:
        self.graph, self.abilities, self.stages = graph, abilities, list[Stage]()
        self.views = {tensor.name: _new_view(tensor, "input") for tensor in graph.inputs}
        for state in graph.states:
            view = self.views[state.name] = _new_view(state, "state")
            view.storage.values = (state.initial.astype(np.float64) + view.offset).astype(view.dtype)
        self.outputs = [_new_view(tensor, "output") for tensor in graph.output_tensors]
        self.destinations = {self._origin(view.storage.name): view for view in reversed(self.outputs)}
        self.scores = self._origin(graph.scores_of(graph.outputs[0].tensor))
        self.unfused = {self.scores, *graph.kept}

    def run(self) -> Lowered:
        graph = self.graph
        edges = [[self.views[tensor.name] for tensor in edge] for edge in (graph.inputs, graph.states)]
        if self.scores in self.views:
            self.views[self.scores] = self._apart_from_states(self.scores)
        for node in graph.nodes:
            if node.name not in self.views:
                self._add(node)
        for output, view in zip(graph.outputs, self.outputs, strict=True):
            self._store(output.tensor, self.views[output.tensor], view)
        updates = [self._apart_from_states(state.update) for state in graph.states]
        for state, update, view in zip(graph.states, updates, edges[1], strict=True):
            self._store(state.update, update, view)
        for view, count in ((view, len(stage.inputs)) for stage in self.stages for view in stage.inputs):
            is_flattened = len(view.shape) == count == 1  # its reader may still take it by the storage's rows
            if not view.is_whole or not (is_flattened or view.row_size == view.storage.row_size):
                view.storage.row_size = 0
        inputs, states, outputs = ([view.storage for view in views] for views in (*edges, self.outputs))
        return Lowered(self.stages, inputs, outputs, states, self.views[self.scores])

    def _origin(self, name: str) -> str:
        """The tensor before any reshapes."""
        while (node := self.graph.by_name.get(name)) and isinstance(node.op, Reshape):
            name = node.inputs[0]
        return name

    def _add(self, node: Node) -> None:
        if isinstance(node.op, Constant) or self._looks_at_constant(node):
            self._add_constant(node)
        elif node.inputs and node.op.view(Layout.packed(self.graph.shapes[node.inputs[0]])):
            self._add_view(node)
        else:
            able = self.abilities(node.op)
            inputs = tuple(self.views[name] if able.strides else self._packed(name) for name in node.inputs)
            chain = fused_chain(self.graph, node, self.unfused) if able.epilogue else (node,)
            self.views |= {result.name: self._room_for(result.name) for result in chain[-1].outputs}
            self.views |= dict.fromkeys((link.name for link in chain), self.views[chain[-1].name])
            self.stages.append(Stage(chain, inputs, tuple(self.views[result.name] for result in chain[-1].outputs)))

    def _looks_at_constant(self, node: Node) -> bool:
        source = self.views[node.inputs[0]]
        return source.storage.home == "flash" and bool(node.op.view(source.layout))

    def _add_constant(self, node: Node) -> None:
        sources = [np.asarray(self.views[name].storage.values)[..., None] for name in node.inputs]
        values = np.ascontiguousarray(node.op.forward(sources)[..., 0], self.graph.tensors[node.name].dtype)
        self.views[node.name] = View(Storage.constant(f"constant{len(self.views)}", values), values.shape, node.quant)

    def _add_view(self, node: Node) -> None:
        source = self.views[node.inputs[0]]
        if not node.op.view(source.layout):
            source = self._packed(node.inputs[0])
        layout = node.op.view(source.layout)
        assert layout
        view = self.views[node.name] = replace(source, shape=layout.shape, strides=layout.strides, start=layout.start)
        if node.name in self.destinations or (node.name == self.scores and not view.is_whole):
            self.views[node.name] = self._copy(node.name, view, self._room_for(node.name))

    def _room_for(self, name: str) -> View:
        tensor = self.graph.tensors[name]
        if view := self.destinations.get(name):
            view = replace(view, shape=tensor.shape)
            view.storage.row_size = view.row_size
        return view or _new_view(tensor, "workspace")

    def _packed(self, name: str) -> View:
        if not self.views[name].layout.is_packed:
            self.views[name] = self._copy(name, self.views[name], _new_view(self.graph.tensors[name], "workspace"))
        return self.views[name]

    def _apart_from_states(self, name: str) -> View:
        """The tensor where the states' updates cannot overwrite it."""
        view = self.views[name]
        in_state = view.storage.home == "state"
        return self._copy(name, view, _new_view(self.graph.tensors[name], "workspace")) if in_state else view

    def _store(self, name: str, source: View, destination: View) -> None:
        if source.storage is not destination.storage:
            self._copy(name, source, replace(destination, shape=source.shape))

    def _copy(self, name: str, source: View, destination: View) -> View:
        node = Node.of(name, Reshape(source.shape), [name], source.quant)
        self.stages.append(Stage((node,), (source,), (destination,)))
        return destination


def _new_view(tensor: Tensor, home: Home) -> View:
    shifted = tensor.dtype == "int8" and home not in ("input", "output")
    storage = Storage(tensor.name, "uint8" if shifted else tensor.dtype, tensor.size, home)
    view = View(storage, tensor.shape, tensor.quant, UNSIGNED_OFFSET * shifted)
    storage.row_size = view.row_size
    return view
