"""Runs a Graph in NumPy. This defines what a model means: the C is checked against it.

Arrays here have the batch as their FIRST axis, as users' data does.
"""

from collections.abc import Collection, Iterator

import numpy as np

from mcugen.ir.graph import INPUT, Graph
from mcugen.ir.numerics import Array

BATCH_ELEMENTS = 1 << 18  # of the largest tensor: small enough to stay in cache


def quantize_input(graph: Graph, values: Array) -> Array:
    """Samples in natural units as `nerve_calc` takes them; the twin of `nerve_quantize_input`."""
    values = values.reshape(len(values), *graph.input_shape)
    if graph.input_quant is None:
        return values.astype(np.float32, copy=False)
    if scaling := graph.input_scaling:
        with np.errstate(over="ignore", invalid="ignore"):
            values = (values.astype(np.float32) - scaling.mean.astype(np.float32)) * scaling.gain.astype(np.float32)
    elif values.dtype == graph.input_quant.dtype and (graph.input_quant.scale, graph.input_quant.zero_point) == (1, 0):
        return values
    return graph.input_quant.quantize(values)


def dequantize(graph: Graph, name: str, stored: Array) -> Array:
    """A tensor in real units; for the output, the twin of `nerve_dequantize_output`."""
    if name == graph.output and (scaling := graph.output_scaling):
        steps = stored.reshape(-1, len(scaling.scales)) - scaling.zero_points.astype(np.float32)
        return np.asarray(steps * scaling.scales.astype(np.float32)).reshape(stored.shape)
    return graph.quants[name].dequantize(stored) if graph.quants else stored


def walk(graph: Graph, batch: Array) -> Iterator[tuple[str, Array]]:
    """Every tensor of one batch of stored inputs, in running order, the input first."""
    live = {INPUT: np.ascontiguousarray(np.moveaxis(batch, 0, -1))}
    yield INPUT, batch
    for node in graph.nodes:
        inputs = [live[name] for name in node.inputs]
        if node.quant:
            result = node.op.integer(inputs, [graph.quants[name] for name in node.inputs], node.quant)
        else:
            result = node.op.forward(inputs)
        live[node.name] = result if inputs else np.broadcast_to(result, (*result.shape[:-1], len(batch)))
        yield node.name, np.moveaxis(live[node.name], -1, 0)
        for name in set(node.inputs):
            if graph.readers[name][-1] is node:
                del live[name]


def batches(graph: Graph, inputs: Array) -> Iterator[Array]:
    """The samples in runs of a size that `walk` handles well."""
    size = max(4, BATCH_ELEMENTS // max(map(graph.size, graph.shapes)))
    for start in range(0, len(inputs), size):
        yield inputs[start : start + size]


def tensors(graph: Graph, inputs: Array, names: Collection[str]) -> dict[str, Array]:
    """The named tensors for one or more stored inputs."""
    parts: dict[str, list[Array]] = {name: [] for name in names}
    for batch in batches(graph, inputs):
        for name, tensor in walk(graph, batch):
            if name in parts:
                parts[name].append(tensor)
    return {name: np.ascontiguousarray(np.concatenate(found)) for name, found in parts.items()}


def run(graph: Graph, inputs: Array) -> tuple[Array, Array]:
    """The twins of `nerve_calc` and `nerve_classify`: stored outputs, and class indices."""
    found = tensors(graph, inputs, {graph.output, graph.scores})
    return found[graph.output], classes(graph, found[graph.scores])


def classes(graph: Graph, scores: Array) -> Array:
    """Where each sample's stored scores are largest. Those with a scale each are compared in real units.

    A lone score stands for two classes: 1 above a real 0, where its sigmoid passes 0.5.
    """
    if graph.size(graph.scores) == 1:
        return np.asarray(dequantize(graph, graph.scores, scores).ravel() > 0, np.int64)
    scores = dequantize(graph, graph.scores, scores) if graph.output_scaling else scores
    return np.asarray(scores.reshape(len(scores), -1).argmax(axis=1))
