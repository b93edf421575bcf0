"""Setting an input's gains and offsets apart from its graph, to run in floats before it is quantised."""

from dataclasses import replace

import numpy as np

from mcugen.ir.graph import Graph, Input, InputScaling
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Affine, Reshape


def split_input_scaling(graph: Graph, source: Input) -> tuple[Graph, InputScaling | None]:
    """The graph without the Affines that this input meets first, and what they come to."""
    scaling, nodes, name = None, {node.name: node for node in graph.nodes}, source.name
    positions = np.arange(source.size).reshape(*source.shape, 1)
    while len(graph.readers[name]) == 1 and name not in graph.kept and (scaling is None or scaling.gain.all()):
        node = graph.readers[name][0]
        if node.op.rearranges:
            positions = node.op.forward([positions])
        elif isinstance(node.op, Affine) and not node.op.offset[node.op.gain == 0].any():
            channels = (np.argsort(positions, axis=None) % len(node.op.gain)).reshape(source.shape)
            gain = node.op.gain.astype(np.float64)
            scaling = scaled_again(scaling, _divide(-node.op.offset, gain)[channels], gain[channels])
            nodes[node.name] = replace(node, op=Reshape(graph.shapes[node.name]))
        else:
            break
        name = node.name
    return graph.with_nodes(nodes.values()), scaling


def scaled_again(first: InputScaling | None, mean: Array, gain: Array) -> InputScaling:
    """Two scalings as one, without the leading axes along which it does not change."""
    if first:
        mean, gain = first.mean + _divide(mean, first.gain), first.gain * gain
    while mean.ndim > 1 and np.all(mean == mean[0]) and np.all(gain == gain[0]):
        mean, gain = mean[0], gain[0]
    return InputScaling(mean.astype(np.float32), gain.astype(np.float32))


def _divide(top: Array, bottom: Array) -> Array:
    return np.asarray(np.where(bottom == 0, 0, top) / np.where(bottom == 0, 1, bottom))
