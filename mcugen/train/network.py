"""A graph in training: its parameters in one vector, backpropagation, and its finished form."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from mcugen.ir import ops
from mcugen.ir.graph import INPUT, Graph, Node
from mcugen.ir.numerics import Array
from mcugen.ir.op import Op, Trace
from mcugen.ir.ops.batch_norm import BatchNorm
from mcugen.ir.ops.dropout import Dropout
from mcugen.train.low_bits import round_weights
from mcugen.train.pools_first import pools_first

Loss = Callable[[Array], Array]  # from the tensor that is trained on, to its gradient


class Network:
    """The operators' arrays are views of `values`, so that an optimiser works on one vector.

    Where weights are rounded, `values` has them exact and the operator has the rounded copy, whose
    gradient stands in for theirs.
    """

    def __init__(self, graph: Graph, output: str) -> None:
        arrays = [(field, getattr(node.op, field)) for node in graph.nodes for field in node.op.trained]
        self.weight_count = sum(array.size for field, array in arrays if field.endswith("weight"))  # these come first
        self.values = np.zeros(sum(array.size for _, array in arrays), np.result_type(*(array for _, array in arrays)))
        self.gradient = np.zeros_like(self.values)
        self._free = [0, self.weight_count]  # where the next weights go, and the next of the other parameters
        self._gradients: dict[int, Array] = {}  # views of `gradient`, by the id of the operator's array
        self.matrices: list[tuple[slice, int]] = []  # where each layer's weights lie in `values`, and its outputs
        self._rounded: list[tuple[Array, ops.Linear]] = []
        self.graph = replace(graph, nodes=tuple(replace(node, op=self._adopt(node.op)) for node in graph.nodes))
        self.output = output
        self._nodes = pools_first(self.graph.ending_with(self.graph.nodes[: list(graph.by_name).index(output) + 1]))
        self._learning: set[str] = set()  # the tensors that depend on a parameter
        for node in self._nodes:
            if node.op.trained or self._learning.intersection(node.inputs):
                self._learning.add(node.name)
        self.refresh()

    def _adopt(self, original: Op) -> Op:
        op: Any = copy.deepcopy(original)
        arrays = {}
        for field in op.trained:
            array, part = getattr(op, field), not field.endswith("weight")
            place = slice(self._free[part], self._free[part] + array.size)
            self._free[part], self.values[place] = place.stop, array.ravel()
            arrays[field] = self.values[place].reshape(array.shape)
            if field.endswith("weight"):
                self.matrices.append((place, len(array)))
            if field == "weight" and op.step is not None:
                self._rounded.append((arrays[field], op))
                arrays[field] = array
            self._gradients[id(arrays[field])] = self.gradient[place].reshape(array.shape)
        adopted: Op = replace(op, **arrays)
        return adopted

    def state(self) -> dict[str, Array]:
        """The arrays that training changes. After writing to them, call `refresh`."""
        norms = [node.op for node in self.graph.nodes if isinstance(node.op, BatchNorm)]
        return {"values": self.values} | {f"running{index}": op.running for index, op in enumerate(norms)}

    def refresh(self) -> None:
        """Round the weights again after `values` has changed."""
        for exact, layer in self._rounded:
            round_weights(exact, layer)

    def backpropagate(self, batch: Array, loss: Loss, random: np.random.Generator) -> None:
        """Fill `gradient` for one batch, which is the last axis."""
        results = {INPUT: batch}
        traces: list[tuple[Node, Trace]] = []
        for node in self._nodes:
            trace = node.op.trace([results[name] for name in node.inputs], random)
            results[node.name] = trace.result
            if node.name in self._learning:
                traces.append((node, trace))
        gradients = {self.output: loss(results[self.output])}
        results.clear()
        while traces:  # each result is freed once it is passed, so that its memory is reused while in cache
            node, trace = traces.pop()
            gradient = gradients.pop(node.name)
            for field, found in zip(node.op.trained, trace.to_parameters(gradient), strict=True):
                self._gradients[id(getattr(node.op, field))][...] = found
            if self._learning.intersection(node.inputs):
                for name, found in zip(node.inputs, trace.to_inputs(gradient), strict=True):
                    gradients[name] = gradients[name] + found if name in gradients else found


def frozen(graph: Graph) -> Graph:
    """A copy for inference: no dropout, and each batch norm as a gain and an offset."""
    nodes: list[Node] = []
    aliases: dict[str, str] = {}
    for node in graph.nodes:
        inputs = tuple(aliases.get(name, name) for name in node.inputs)
        if isinstance(node.op, Dropout):
            aliases[node.name] = inputs[0]
        else:
            op = node.op.frozen() if isinstance(node.op, BatchNorm) else copy.deepcopy(node.op)
            nodes.append(Node.of(node.name, op, inputs))
    return graph.ending_with(nodes)
