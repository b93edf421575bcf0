"""Cross-layer equalisation: layers scale their channels to like ranges, and the next layers undo it."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mcugen.ir.graph import Graph, Node
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Linear
from mcugen.ir.passes.affines import by_weight, with_scaled_inputs
from mcugen.quantize.observe import Seen
from mcugen.quantize.regions import regions

RARELY_ACTIVE = 0.25  # a channel is taken to reach at least this share of its peak before the ReLU


def equalize(graph: Graph, seen: dict[str, Seen]) -> Graph:
    """A graph with the same results on the observed ranges; the same object if nothing can be equalised."""
    layers = {node.name: node.op for node in graph.nodes if isinstance(node.op, Linear) and not node.quant}
    changed = False
    for names in regions(graph, _passes_gains):
        region = _Region(graph, names)
        gains = region.gains(layers, seen)
        if np.all(gains == 1):
            continue
        changed = True
        for name in filter(layers.__contains__, region.makers):
            layers[name] = layers[name].scaled(gains[region.channels[name]])
        for name, source in region.takers.items():
            if name in layers:
                undo = 1 / gains[region.channels[source]]
                layers[name] = with_scaled_inputs(layers[name], undo, np.zeros_like(undo))
    nodes = (replace(node, op=layers.get(node.name, node.op)) for node in graph.nodes)
    return graph.with_nodes(nodes) if changed else graph


def _passes_gains(node: Node) -> bool:
    return node.op.passes_gains and len(node.outputs) == 1 and not node.quant


class _Region:
    """Tensors joined by operators that pass gains. Entries of their last axes that share a gain share a channel."""

    def __init__(self, graph: Graph, names: list[str]) -> None:
        self.graph, self.names = graph, names
        self.makers = [name for name in names if name not in graph.by_name or not _passes_gains(graph.by_name[name])]
        self.exits = [(reader, name) for name in names for reader in graph.readers[name] if not _passes_gains(reader)]
        self.takers = {reader.name: name for reader, name in self.exits}
        self.channels: dict[str, Array] = {}
        self.merged: list[int] = []  # for each channel, itself or an earlier one that it shares a gain with
        for name in self.makers:
            self.channels[name] = len(self.merged) + np.arange(graph.shapes[name][-1])
            self.merged += self.channels[name].tolist()
        for name in names:
            if name not in self.channels:
                self.channels[name] = self._follow(graph.by_name[name])
        roots = np.array([self._root(channel) for channel in range(len(self.merged))])
        self.channels = {name: roots[channels] for name, channels in self.channels.items()}

    def _follow(self, node: Node) -> Array:
        sources, shape = [self.channels[name] for name in node.inputs], self.graph.shapes[node.name]
        if sum(map(len, sources)) == shape[-1]:  # side by side
            return np.concatenate(sources)
        period = math.gcd(shape[-1], *map(len, sources))
        first, *others = np.concatenate(sources).reshape(-1, period)
        for row in others:
            for pair in zip(first.tolist(), row.tolist(), strict=True):
                low, high = sorted(map(self._root, pair))
                self.merged[high] = low
        return np.resize(first, shape[-1])

    def _root(self, channel: int) -> int:
        while (parent := self.merged[channel]) != channel:
            self.merged[channel], channel = self.merged[parent], parent
        return channel

    def _largest(self, values: Sequence[tuple[str, Array | float]]) -> Array:
        """By channel, from values along the last axes of some tensors."""
        largest = np.zeros(len(self.merged))
        for name, entries in values:
            np.maximum.at(largest, self.channels[name], entries)
        return largest

    def gains(self, layers: dict[str, Linear], seen: dict[str, Seen]) -> Array:
        """Share the imbalance evenly between the activations and the next weights, unless those bear it for free."""
        held = [name for name in self.makers if name not in layers]
        held += [
            name for reader, name in self.exits if reader.name not in layers or layers[reader.name].step is not None
        ]
        held += [name for name in self.graph.kept if name in self.channels]
        fixed = self._largest([(name, 1.0) for name in held]) > 0
        peaks = self._largest(
            [(name, seen[name].peaks * RARELY_ACTIVE) for name in self.makers]
            + [(name, seen[name].peaks) for _, name in self.exits]
        )
        takers = [(layers[name], source) for name, source in self.takers.items() if name in layers]
        weights = self._largest([(source, _column_sizes(op, len(self.channels[source]))) for op, source in takers])
        free = ~fixed & (peaks > 0) & (weights > 0)
        gains = np.ones(len(peaks))
        if free.any():
            depthwise = all(op.weight.shape[-1] == 1 for op, _ in takers)
            wanted = 1 / peaks[free] if depthwise else np.sqrt(weights[free] / peaks[free])
            gains[free] = wanted * (peaks[fixed].max(initial=0) or peaks.max()) / (wanted * peaks[free]).max()
        return self._within_clips(gains, seen)

    def _within_clips(self, gains: Array, seen: dict[str, Seen]) -> Array:
        """ReLU6 keeps its bound: a channel may only grow, and no further than to the bound."""
        for node in (self.graph.by_name[name] for name in self.names if name not in self.makers):
            if bounds := [abs(end) for end in node.op.result_range if 0 < abs(end) < np.inf]:
                clipped = np.unique(self.channels[node.name])
                peaks = self._largest([(node.name, seen[node.name].peaks)])[clipped]
                room = min(bounds) / np.maximum(peaks, min(bounds) / gains.max())
                gains[clipped] = np.maximum(np.minimum(gains[clipped], room), 1)
        return gains


def _column_sizes(op: Linear, width: int) -> Array:
    """For each input channel, its largest weight as a share of that filter's largest."""
    sizes = np.abs(op.weight).reshape(len(op.weight), -1, op.weight.shape[-1]).max(axis=1)
    tops = sizes.max(axis=1, keepdims=True)
    columns = np.zeros(width)
    np.maximum.at(columns, by_weight(op, np.arange(width)).ravel(), (sizes / np.where(tops > 0, tops, 1)).ravel())
    return columns
