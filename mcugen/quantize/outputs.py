"""Output scaling, which spends all of a regression's steps on each target's own range."""

from dataclasses import dataclass, replace

import numpy as np

from mcugen.ir import interpreter
from mcugen.ir.graph import INPUT, Graph, Node, OutputScaling
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Affine, Linear
from mcugen.quantize.observe import MOST_COLUMNS, are_unlike, column_ranges


@dataclass(frozen=True, eq=False)
class Centered:
    """A float graph whose outputs span about ±1: a real one is output * radius + middle."""

    graph: Graph
    middle: Array
    radius: Array

    def undone(self, integers: Graph) -> Graph:
        """The graph's integer form, with the way back to real units."""
        quant = integers.quants[integers.output]
        scales = quant.scale * self.radius
        zero_points = quant.zero_point - self.middle / scales
        scaling = OutputScaling(zero_points.astype(np.float32), scales.astype(np.float32))
        return replace(integers, outputs=(replace(integers.outputs[0], scaling=scaling),))


def center_outputs(graph: Graph, natural: Array) -> Centered | None:
    """None where one scale serves every output, or where no layer's weights could take the change."""
    last = graph.nodes[-1]
    while isinstance(last.op, Affine) and last.inputs[0] != INPUT:
        last = graph.by_name[last.inputs[0]]
    if not isinstance(last.op, Linear) or graph.output_shape[-1] > MOST_COLUMNS:
        return None
    with np.errstate(all="ignore"):
        outputs = interpreter.run(graph, interpreter.quantize_input(graph, natural))[0]
    if not np.isfinite(outputs).all():
        return None
    low, high = column_ranges(outputs)
    if not are_unlike(low, high):
        return None
    middle, radius = (low + high) / 2, np.where(high > low, high - low, (high - low).max()) / 2
    node = Node.of("_" * (1 + max(map(len, graph.shapes))), Affine(1 / radius, -middle / radius), (graph.output,))
    return Centered(graph.ending_with([*graph.nodes, node]), middle, radius)
