"""Passes that take floats out of a graph that has both floats and integers."""

from dataclasses import replace

import numpy as np

from mcugen.ir.graph import Graph, Node
from mcugen.ir.numerics import Quant
from mcugen.ir.op import Op
from mcugen.ir.ops import Activation, Affine, Dequantize, Quantize, Reshape
from mcugen.ir.ops.activation import table_inputs
from mcugen.ir.passes import run_passes
from mcugen.ir.passes.layout import merge_layouts
from mcugen.ir.passes.rewrite import Value


def tabulate_floats(value: Value) -> Value | None:
    """Bytes that go through a function of one value in floats, and back to integers, need only a table."""
    if not isinstance(value.op, Quantize):
        return None
    start, steps = value.source.trace(lambda op: op.pointwise or op.rearranges or _is_uniform(op))
    if not isinstance(start.op, Dequantize):
        return None
    source, result = start.source, value.quant
    assert source.quant and result
    if source.quant.dtype not in ("int8", "uint8"):
        return None
    reals, functions = source.quant.dequantize(table_inputs(source.quant))[None], []
    for step in steps:
        assert step.op
        if step.op.rearranges:
            source = source.then(step.op, step.name)
        else:
            reals = step.op.forward([reals])[:1]
            functions.append(step.op)
    lone = next(iter(functions), Activation("identity")) if len(functions) < 2 else None
    op = lone if isinstance(lone, Activation) else Activation("table")
    return value.redone(source, op=replace(op, table=result.quantize(reals[0])))


def _is_uniform(op: Op) -> bool:
    return isinstance(op, Affine) and not np.ptp(op.gain) and not np.ptp(op.offset)


def with_integer_edges(graph: Graph) -> Graph:
    """Where floats only go in and come out, the graph on integers alone: the C has functions that convert them."""
    if len(graph.quants) == len(graph.tensors):
        return graph
    quants: dict[str, Quant | None] = dict(graph.quants)
    for name in reversed([name for name in graph.tensors if name not in quants]):
        met = {_wanted(node, quants) for node in graph.readers[name]}
        quants[name] = met.pop() if len(met) == 1 else None
    nodes = []
    for node in graph.nodes:
        if isinstance(node.op, Quantize | Dequantize) or (node.op.rearranges and not node.quant):
            quant = quants[node.name] = quants[node.inputs[0]]
            if quant is None or node.quant not in (None, quant):
                return graph
            op = node.op if node.op.rearranges else Reshape(graph.shapes[node.name])
            node = Node.of(node.name, op, node.inputs, quant)
        elif not all(name in graph.quants for name in (node.name, *node.inputs)):
            return graph
        nodes.append(node)
    inputs = tuple(replace(source, quant=quants[source.name]) for source in graph.inputs)
    return run_passes(replace(graph, inputs=inputs, nodes=tuple(nodes)), [merge_layouts])


def _wanted(node: Node, quants: dict[str, Quant | None]) -> Quant | None:
    return quants[node.name] if isinstance(node.op, Quantize) or node.op.rearranges else None
