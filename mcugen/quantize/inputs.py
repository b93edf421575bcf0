"""Input scaling, which gives each column of a table its own range before it is quantised."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from mcugen.ir.graph import INPUT, Graph, InputScaling, Node
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Activation, Affine, Reshape, Transpose
from mcugen.ir.passes import FOR_QUANTIZING, TIDY, affines, run_passes, simplify
from mcugen.quantize.observe import are_unlike, column_ranges


@dataclass(frozen=True, eq=False)
class Scaled:
    """A float graph without an Affine, and the scaling that comes before it."""

    graph: Graph
    scaling: InputScaling | None = None

    def inputs(self, natural: Array) -> Array:
        values = natural.reshape(len(natural), *self.graph.input_shape).astype(np.float32)
        return (values - self.scaling.mean) * self.scaling.gain if self.scaling else values


def split_scaling(graph: Graph, takes_bytes: bool) -> Scaled:
    """Simplify the graph. Its leading Affine folds into the first layer for bytes, and is set apart otherwise."""
    graph = run_passes(graph, TIDY)
    scaling, taken = (None, set()) if takes_bytes else _leading_scaling(graph)
    nodes = (replace(node, op=Activation("identity")) if node.name in taken else node for node in graph.nodes)
    return Scaled(simplify(graph.with_nodes(nodes), FOR_QUANTIZING), scaling)


def _leading_scaling(graph: Graph) -> tuple[InputScaling | None, set[str]]:
    scaling, taken, name = None, set(), INPUT
    positions = np.arange(graph.size(INPUT)).reshape(*graph.input_shape, 1)
    while len(graph.readers[name]) == 1 and (scaling is None or scaling.gain.all()):
        node = graph.readers[name][0]
        if isinstance(node.op, Reshape | Transpose):
            positions = node.op.forward([positions])
        elif isinstance(node.op, Affine) and not node.op.offset[node.op.gain == 0].any():
            channels = (np.argsort(positions, axis=None) % len(node.op.gain)).reshape(graph.input_shape)
            gain = node.op.gain.astype(np.float64)
            scaling = _then(scaling, _divide(-node.op.offset, gain)[channels], gain[channels])
            taken.add(node.name)
        else:
            break
        name = node.name
    return scaling, taken


def _divide(top: Array, bottom: Array) -> Array:
    return np.asarray(np.where(bottom == 0, 0, top) / np.where(bottom == 0, 1, bottom))


def _then(first: InputScaling | None, mean: Array, gain: Array) -> InputScaling:
    """Two scalings as one, without the leading axes along which it does not change."""
    if first:
        mean, gain = first.mean + _divide(mean, first.gain), first.gain * gain
    while mean.ndim > 1 and np.all(mean == mean[0]) and np.all(gain == gain[0]):
        mean, gain = mean[0], gain[0]
    return InputScaling(mean.astype(np.float32), gain.astype(np.float32))


def scale_columns(scaled: Scaled, natural: Array) -> Scaled:
    """Bring input channels of unlike ranges to one range, where the first layers' weights can undo that."""
    graph, inputs = scaled.graph, scaled.inputs(natural)
    low, high = column_ranges(inputs)
    if not are_unlike(low, high):
        return scaled
    spans = high - low
    middle, radius = (low + high) / 2, np.where(spans > 0, spans / 2, np.maximum(np.abs(high), spans.max() / 2))
    undo = Node.of("_" * (1 + max(map(len, graph.shapes))), Affine(radius, middle), (INPUT,))
    nodes = [replace(node, inputs=tuple(undo.name if s == INPUT else s for s in node.inputs)) for node in graph.nodes]
    fold = functools.partial(affines.fold_forward, largest_offset=np.inf)
    folded = run_passes(graph.with_nodes([undo, *nodes]), (fold, *TIDY))
    if any(isinstance(node.op, Affine) for node in folded.nodes):
        return scaled
    return Scaled(folded, _then(scaled.scaling, middle, 1 / radius))
