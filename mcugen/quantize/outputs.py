"""Output scaling, which spends all of a regression's steps on each target's own range."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from mcugen.ir import interpreter
from mcugen.ir.graph import Graph, Node, Output, OutputScaling
from mcugen.ir.names import Names
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Affine, Linear
from mcugen.quantize.observe import MOST_COLUMNS, are_unlike, column_ranges
from mcugen.quantize.states import opened


@dataclass(frozen=True, eq=False)
class Centered:
    """A float graph in which some outputs span about ±1: a real one is output * radius + middle."""

    graph: Graph
    spans: dict[str, tuple[Array, Array]]  # by output: the middle and the radius

    def undone(self, integers: Graph) -> Graph:
        """The graph's integer form, with the way back to real units."""
        return replace(integers, outputs=tuple(self._scaled(integers, output) for output in integers.outputs))

    def _scaled(self, integers: Graph, output: Output) -> Output:
        if output.name not in self.spans:
            return output
        quant, (middle, radius) = integers.quants[output.tensor], self.spans[output.name]
        scales = quant.scale * radius
        zero_points = quant.zero_point - middle / scales
        return replace(output, scaling=OutputScaling(zero_points.astype(np.float32), scales.astype(np.float32)))


def center_outputs(graph: Graph, natural: Array, classifiers: Collection[str]) -> Centered:
    """An output stays where one scale serves all of it, or where no layer's weights could take the change."""
    free = [output for output in graph.outputs if output.name not in classifiers and _can_center(graph, output.tensor)]
    if not free:
        return Centered(graph, {})
    alone, names, spans = opened(graph), Names(graph.tensors), {}
    with np.errstate(all="ignore"):
        found = interpreter.tensors(alone, interpreter.quantize_input(alone, natural), [each.tensor for each in free])
    nodes, outputs = list(graph.nodes), {output.name: output for output in graph.outputs}
    for output in free:
        low, high = column_ranges(found[output.tensor])
        if np.isfinite([low, high]).all() and are_unlike(low, high):
            middle, radius = (low + high) / 2, np.where(high > low, high - low, (high - low).max()) / 2
            nodes.append(Node.of(names.fresh("centered"), Affine(1 / radius, -middle / radius), (output.tensor,)))
            outputs[output.name], spans[output.name] = replace(output, tensor=nodes[-1].name), (middle, radius)
    return Centered(graph.with_nodes(nodes, outputs.values()), spans)


def _can_center(graph: Graph, name: str) -> bool:
    if name in graph.quants or graph.shapes[name][-1] > MOST_COLUMNS:
        return False
    while (node := graph.by_name.get(name)) and len(graph.readers[name]) + graph.kept.count(name) == 1:
        if not isinstance(node.op, Affine):
            return isinstance(node.op, Linear)
        name = node.inputs[0]
    return False
