"""Removes the channels of integer tensors that never change or that nothing reads. Every result stays the same."""

from dataclasses import replace

import numpy as np

from mcugen.ir.graph import Graph, Node
from mcugen.ir.numerics import Array
from mcugen.ir.op import Bounds
from mcugen.ir.ops import Linear


def prune(graph: Graph) -> tuple[Graph, dict[str, Array]]:
    """The smaller graph, and the channels that remain of each tensor that lost some."""
    bounds = channel_bounds(graph)
    whole = {*graph.kept, *(graph.scores_of(output.tensor) for output in graph.outputs)}
    needed = {name: np.full(shape[-1], name in whole) for name, shape in graph.shapes.items()}
    for node in reversed(graph.nodes):
        wanted = needed[node.name]
        wanted[0] |= not wanted.any()
        for name in node.inputs:
            if layer := _mixing_layer(node):
                low, high = layer.as_read(bounds[name], graph.quants[name])
                needed[name] |= layer.by_input_channel()[wanted].any(axis=(0, 1)) & (low != high)
            else:
                needed[name] |= wanted if _keeps_channels(graph, node) else True
    kept: dict[str, Array] = {}
    nodes = []
    for node in graph.nodes:
        op, source = node.op, next(iter(node.inputs), "")
        if layer := _mixing_layer(node):
            if source in kept:
                op = _without_inputs(layer, kept[source], layer.as_read(bounds[source], graph.quants[source])[0])
            if not needed[node.name].all():
                kept[node.name] = np.flatnonzero(needed[node.name])
        elif source in kept:
            kept[node.name] = kept[source]
        nodes.append(replace(node, op=op.for_channels(kept[node.name]) if node.name in kept else op))
    return replace(graph, nodes=tuple(nodes)), kept


def channel_bounds(graph: Graph) -> dict[str, Bounds]:
    """For each integer tensor, what any input can bring about."""
    bounds = {
        name: (np.full(graph.shapes[name][-1], quant.low), np.full(graph.shapes[name][-1], quant.high))
        for name, quant in graph.quants.items()
    }
    for node in graph.nodes:
        if node.quant and len(node.inputs) == 1 and (source := node.inputs[0]) in bounds:
            found = node.op.bounds_of(bounds[source], [graph.quants[source]], node.quant)
            bounds[node.name] = found or bounds[node.name]
    return bounds


def _mixing_layer(node: Node) -> Linear | None:
    return node.op if node.quant and isinstance(node.op, Linear) and node.op.mixes_channels else None


def _keeps_channels(graph: Graph, node: Node) -> bool:
    return node.op.keeps_channels(graph.shapes[node.inputs[0]])


def _without_inputs(layer: Linear, kept: Array, lows: Array) -> Linear:
    """A dropped input is constant, and joins the bias; or it has no weight in any filter that is needed."""
    constants = lows.copy()
    constants[kept] = 0
    return replace(layer.for_inputs(kept), bias=layer.bias + layer.by_input_channel().sum(axis=1) @ constants)
