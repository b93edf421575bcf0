"""Choosing a few samples that stand for many: the extremes, every class, and the rest from all over."""

import numpy as np

from mcugen.ir import interpreter
from mcugen.ir.graph import Graph, Node
from mcugen.ir.model import Samples
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Affine
from mcugen.quantize.observe import MOST_COLUMNS, channel_ends

PER_CLASS = 20  # samples; enough to see a rare class collapse


def covering(graph: Graph, samples: Samples, most: int) -> Samples:
    """About so many samples, in their order, on which the graph's tensors have the ranges that they have on all.

    Calls in a row stay whole, as each depends on all before it.
    """
    if len(samples) <= most or graph.states:
        return samples
    order = np.random.RandomState(0).permutation(len(samples))
    extremes = extreme_samples(graph, samples.x, most // 4)
    wanted = np.concatenate([extremes, _of_each_class(samples.y, order)[: most // 4], order])
    firsts = np.sort(np.unique(wanted, return_index=True)[1])
    return samples.take(np.sort(wanted[firsts[: max(most, len(extremes))]]))


def extreme_samples(graph: Graph, natural: Array, spare: int) -> Array:
    """The indices of the samples that reach the ends of each tensor, and of each input and output column.

    Up to `spare` more reach the ends of the most inner channels, which set the ranges once they are equalised.
    """
    needed, others, edges = [], [], _edges(graph)
    for name, (reaches, holders) in _records(graph, natural).items():
        others.append(holders.ravel())
        has_columns = name in edges and reaches.shape[1] <= MOST_COLUMNS
        needed.append(holders.ravel() if has_columns else holders[(0, 1), reaches.argmax(axis=1)])
    kept = np.unique(np.concatenate(needed))
    indices, channels = np.unique(np.concatenate(others), return_counts=True)
    ranked = indices[np.argsort(-channels, kind="stable")]
    return np.concatenate([kept, ranked[~np.isin(ranked, kept)][:spare]])


def _records(graph: Graph, natural: Array) -> dict[str, tuple[Array, Array]]:
    """By tensor: how far each channel reaches down and up, and in which sample. Both are [2, channels]."""
    mixed = [name for node in graph.nodes if not _follows(graph, node) for name, _ in node.outputs]
    sizes = {name: (2, graph.shapes[name][-1]) for name in (*_edges(graph), *mixed)}
    records = {name: (np.full(size, -np.inf), np.zeros(size, np.intp)) for name, size in sizes.items()}
    start = 0
    with np.errstate(all="ignore"):
        for batch in interpreter.batches(graph, natural):
            for name, tensor in interpreter.walk(graph, interpreter.quantize_input(graph, batch)):
                if name in records:
                    (lows, highs), (reaches, holders) = channel_ends(tensor), records[name]
                    found = np.stack([-lows.astype(np.float32), highs.astype(np.float32)])
                    furthest = found.max(axis=2)
                    further = furthest > reaches
                    reaches[further], holders[further] = furthest[further], start + found[further].argmax(axis=1)
            start += len(batch)
    return records


def _edges(graph: Graph) -> list[str]:
    return [tensor.name for tensor in (*graph.inputs, *graph.output_tensors)]


def _follows(graph: Graph, node: Node) -> bool:
    """Whether its result has its extremes in the samples where its inputs have theirs. A part of them has not."""
    if node.op.keeps_quant:
        return bool(node.op.reach) or graph.size(node.name) >= graph.size(node.inputs[0])
    return node.op.pointwise or isinstance(node.op, Affine)


def _of_each_class(labels: Array | None, order: Array) -> Array:
    """Indices that take the classes in turn."""
    if labels is None or labels.dtype.kind not in "iu" or labels.size != len(order):
        return order[:0]
    grouped = order[np.argsort(labels.ravel()[order], kind="stable")]
    classes = labels.ravel()[grouped]
    ranks = np.arange(len(grouped)) - np.searchsorted(classes, classes)
    early = ranks < PER_CLASS
    return np.asarray(grouped[early][np.argsort(ranks[early], kind="stable")])
