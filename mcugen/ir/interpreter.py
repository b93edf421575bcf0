"""Runs a Graph in NumPy. This defines what a model means: the C is checked against it.

Arrays here have the batch as their FIRST axis, as users' data does. Several inputs or outputs travel as one row for
each call (see `tensor.join_rows`). For a graph with states, the rows are calls in a row, from a reset.
"""

from collections.abc import Collection, Iterator

import numpy as np

from mcugen.ir.graph import Graph, Input, Output
from mcugen.ir.numerics import Array
from mcugen.ir.tensor import join_rows, split_rows

BATCH_ELEMENTS = 1 << 18  # of the largest tensor: small enough to stay in cache
Memory = dict[str, Array]  # what each state holds, as a batch of one; empty after a reset


def quantize_input(graph: Graph, values: Array) -> Array:
    """Rows in natural units as `nerve_calc` takes them."""
    return join_rows(list(map(quantize, graph.inputs, split_rows(values, graph.inputs))))


def quantize(source: Input, values: Array) -> Array:
    """The twin of `nerve_quantize_input`."""
    if source.quant is None:
        return values.astype(np.float32, copy=False)
    if source.ranking:
        return source.ranking.ranks(values, source.quant)
    if scaling := source.scaling:
        with np.errstate(over="ignore", invalid="ignore"):
            values = (values.astype(np.float32) - scaling.mean.astype(np.float32)) * scaling.gain.astype(np.float32)
    elif values.dtype == source.quant.dtype and (source.quant.scale, source.quant.zero_point) == (1, 0):
        return values
    return source.quant.quantize(values)


def dequantize(graph: Graph, name: str, stored: Array) -> Array:
    """A tensor in real units; for an output, the twin of `nerve_dequantize_output`."""
    for scaling in (output.scaling for output in graph.outputs if output.tensor == name and output.scaling):
        steps = stored.reshape(-1, len(scaling.scales)) - scaling.zero_points.astype(np.float32)
        return np.asarray(steps * scaling.scales.astype(np.float32)).reshape(stored.shape)
    return graph.quants[name].dequantize(stored) if name in graph.quants else stored


def dequantize_output(graph: Graph, rows: Array) -> Array:
    """Rows of stored outputs in natural units."""
    parts = zip(graph.outputs, split_rows(rows, graph.output_tensors), strict=True)
    return join_rows([dequantize(graph, output.tensor, stored) for output, stored in parts])


def walk(graph: Graph, batch: Array, memory: Memory | None = None) -> Iterator[tuple[str, Array]]:
    """Every tensor for one batch of stored rows, in running order. `memory` carries the states on to the next batch."""
    if not graph.states:
        yield from _walk(graph, batch, {})
        return
    memory, calls = {} if memory is None else memory, []
    for row in batch:
        calls.append(dict(_walk(graph, row[None], memory)))
        memory |= {state.name: calls[-1][state.update] for state in graph.states}
    for name in graph.tensors:
        yield name, np.concatenate([call[name] for call in calls])


def _walk(graph: Graph, batch: Array, memory: Memory) -> Iterator[tuple[str, Array]]:
    given = {
        source.name: part.astype(source.dtype) if len(graph.inputs) > 1 else part
        for source, part in zip(graph.inputs, split_rows(batch, graph.inputs), strict=True)
    } | {state.name: memory.get(state.name, state.initial[None]) for state in graph.states}
    yield from given.items()
    live = {name: np.ascontiguousarray(np.moveaxis(values, 0, -1)) for name, values in given.items()}
    for node in graph.nodes:
        inputs, quants = [live[name] for name in node.inputs], [graph.quants.get(name) for name in node.inputs]
        results = node.op.run(inputs, quants, [result.quant for result in node.outputs])
        for (name, _), result in zip(node.outputs, results, strict=True):
            live[name] = result if inputs else np.broadcast_to(result, (*result.shape[:-1], len(batch)))
            yield name, np.moveaxis(live[name], -1, 0)
        for name in set(node.inputs):
            if graph.readers[name][-1] is node:
                del live[name]


def batches(graph: Graph, inputs: Array) -> Iterator[Array]:
    """The rows in runs of a size that `walk` handles well."""
    size = max(4, BATCH_ELEMENTS // max(map(graph.size, graph.shapes)))
    for start in range(0, len(inputs), size):
        yield inputs[start : start + size]


def tensors(graph: Graph, inputs: Array, names: Collection[str]) -> dict[str, Array]:
    """The named tensors for one or more stored rows."""
    parts: dict[str, list[Array]] = {name: [] for name in names}
    memory: Memory = {}
    for batch in batches(graph, inputs):
        for name, tensor in walk(graph, batch, memory):
            if name in parts:
                parts[name].append(tensor)
    return {name: np.ascontiguousarray(np.concatenate(found)) for name, found in parts.items()}


def run(graph: Graph, inputs: Array) -> tuple[Array, Array]:
    """The twins of `nerve_calc` and `nerve_classify`: rows of stored outputs, and the first output's class indices."""
    scores = graph.scores_of(graph.outputs[0].tensor)
    found = tensors(graph, inputs, {scores, *(output.tensor for output in graph.outputs)})
    return join_rows([found[output.tensor] for output in graph.outputs]), classes(graph, found[scores])


def classes(graph: Graph, scores: Array, output: Output | None = None) -> Array:
    """Where an output's stored scores are largest; by default the first's. With a scale each, in real units.

    A lone score stands for two classes: 1 above a real 0, where its sigmoid passes 0.5.
    """
    output = output or graph.outputs[0]
    name = graph.scores_of(output.tensor)
    if graph.size(name) == 1:
        return np.asarray(dequantize(graph, name, scores).ravel() > 0, np.int64)
    scores = dequantize(graph, name, scores) if output.scaling else scores
    return np.asarray(scores.reshape(len(scores), -1).argmax(axis=1))
