"""Removes the channels of an integer graph that never change or that nothing reads. Every result stays the same."""

from dataclasses import dataclass, replace

import numpy as np

from mcugen.ir.graph import INPUT, Graph, Node
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Activation, AveragePool, Clip, Conv, Linear, MaxPool, Reshape


@dataclass(frozen=True)
class Range:
    """For each channel, the least and greatest integer that any input can bring about."""

    low: Array
    high: Array


def prune(graph: Graph) -> tuple[Graph, dict[str, Array]]:
    """The smaller graph, and the channels that remain of each tensor that lost some."""
    if not graph.quants:
        return graph, {}
    ranges = {INPUT: _whole_range(graph, INPUT)}
    for node in graph.nodes:
        ranges[node.name] = _result_range(graph, node, ranges)
    needed = {name: np.full(shape[-1], name in (graph.output, graph.scores)) for name, shape in graph.shapes.items()}
    for node in reversed(graph.nodes):
        needed[node.name][0] |= not needed[node.name].any()
        for name in node.inputs:
            needed[name] |= _channels_read(graph, node, needed[node.name], ranges[name])
    kept: dict[str, Array] = {}
    nodes = []
    for node in graph.nodes:
        if _mixes_channels(node) and not needed[node.name].all():
            kept[node.name] = np.flatnonzero(needed[node.name])
        elif _keeps_channels(graph, node) and node.inputs[0] in kept:
            kept[node.name] = kept[node.inputs[0]]
        nodes.append(_narrowed(graph, node, kept, ranges))
    return replace(graph, nodes=tuple(nodes)), kept


def _mixes_channels(node: Node) -> bool:
    return isinstance(node.op, Linear) and not (isinstance(node.op, Conv) and node.op.groups > 1)


def _keeps_channels(graph: Graph, node: Node) -> bool:
    """Whether each channel of the result depends on the same channel of the input alone."""
    if isinstance(node.op, Conv):
        return node.op.groups == len(node.op.weight) > 1 and node.op.weight.shape[3] == 1
    if isinstance(node.op, Reshape):
        return graph.shapes[node.inputs[0]][-1] == node.op.to[-1]
    return isinstance(node.op, Activation | AveragePool | Clip | MaxPool)


def _whole_range(graph: Graph, name: str) -> Range:
    quant, channels = graph.quants[name], graph.shapes[name][-1]
    return Range(np.full(channels, quant.low), np.full(channels, quant.high))


def _as_read(graph: Graph, node: Node, source: Range) -> Range:
    """The input's range less its zero point, with the zeros of any padding."""
    zero = graph.quants[node.inputs[0]].zero_point
    if isinstance(node.op, Conv) and any(node.op.window.padding):
        return Range(np.minimum(source.low - zero, 0), np.maximum(source.high - zero, 0))
    return Range(source.low - zero, source.high - zero)


def _by_input_channel(op: Linear) -> Array:
    """Weights as int64 [outputs, taps, inputs of the group]."""
    return op.weight.reshape(len(op.weight), -1, op.weight.shape[-1]).astype(np.int64)


def _result_range(graph: Graph, node: Node, ranges: dict[str, Range]) -> Range:
    op, result = node.op, graph.quants[node.name]
    if isinstance(op, Linear) and op.rescale:
        read, weight = _as_read(graph, node, ranges[node.inputs[0]]), _by_input_channel(op)
        by_group = (len(read.low) // weight.shape[2], -1, weight.shape[2])
        rising, falling = (part(weight, 0).sum(axis=1).reshape(by_group) for part in (np.maximum, np.minimum))
        low, high = read.low.reshape(by_group), read.high.reshape(by_group)
        sums = np.stack([rising * low + falling * high, rising * high + falling * low], axis=-1).sum(axis=2)
        ends = result.saturate(op.rescale.apply(sums.reshape(-1, 2) + op.bias[:, None]) + result.zero_point)
        return Range(*ends.T.astype(np.int64))
    if isinstance(op, Clip):
        source, bounds = ranges[node.inputs[0]], op.integer_bounds(result)
        return Range(np.clip(source.low, *bounds), np.clip(source.high, *bounds))
    plain_average = isinstance(op, AveragePool) and not op.rescale and not any(op.counted)
    if _keeps_channels(graph, node) and (op.keeps_quant or plain_average):
        return ranges[node.inputs[0]]
    return _whole_range(graph, node.name)


def _channels_read(graph: Graph, node: Node, needed: Array, source: Range) -> Array | bool:
    if isinstance(node.op, Linear) and _mixes_channels(node):
        read = _as_read(graph, node, source)
        return np.asarray(_by_input_channel(node.op)[needed].any(axis=(0, 1)) & (read.low != read.high))
    return needed if _keeps_channels(graph, node) else True


def _narrowed(graph: Graph, node: Node, kept: dict[str, Array], ranges: dict[str, Range]) -> Node:
    op = node.op
    if isinstance(op, Reshape) and node.name in kept:
        op = Reshape((*op.to[:-1], len(kept[node.name])))
    if not isinstance(op, Linear) or not op.rescale:
        return replace(node, op=op)
    if isinstance(op, Conv):
        groups = len(kept[node.name]) if node.name in kept and op.groups > 1 else op.groups
        op = replace(op, connected=None, groups=groups)
    if _mixes_channels(node) and node.inputs[0] in kept:
        # A dropped input is constant, or has no weight in any filter that is needed.
        constants = _as_read(graph, node, ranges[node.inputs[0]]).low.copy()
        constants[kept[node.inputs[0]]] = 0
        bias = op.bias + _by_input_channel(op).sum(axis=1) @ constants
        op = replace(op, weight=op.weight[..., kept[node.inputs[0]]], bias=bias)
    if node.name in kept and op.rescale:
        channels = kept[node.name]
        op = replace(
            op, weight=op.weight[channels], bias=op.bias[channels], rescale=op.rescale.take(channels), step=None
        )
    return replace(node, op=op)
