"""The integer form of a float graph, once its tensors' scales are chosen."""

from dataclasses import replace

from mcugen.ir.graph import INPUT, Graph, InputScaling, Node, Op
from mcugen.ir.numerics import Array, Quant, Rescale
from mcugen.ir.ops import Activation, AveragePool, Constant, Linear
from mcugen.quantize.weights import quantize_layer


def convert(
    graph: Graph,
    quants: dict[str, Quant],
    scaling: InputScaling | None,
    means: dict[str, Array],
    spreads: dict[str, Array],
) -> Graph:
    """`means` (by tensor) correct the biases and `spreads` (by layer) steer the rounding. Either may be empty."""
    nodes = []
    for node in graph.nodes:
        result = quants[node.name]
        if isinstance(node.op, Linear):
            source = node.inputs[0]
            op: Op = quantize_layer(node.op, quants[source], result, means.get(source), spreads.get(node.name))
        else:
            op = _integer_op(node, graph, quants)
        nodes.append(replace(node, op=op, quant=result))
    return Graph(graph.input_shape, tuple(nodes), quants[INPUT], scaling)


def _integer_op(node: Node, graph: Graph, quants: dict[str, Quant]) -> Op:
    op, result = node.op, quants[node.name]
    if isinstance(op, Constant):
        return Constant(result.quantize(op.values))
    source = node.inputs[0]
    if isinstance(op, Activation):
        return op.tabulated(quants[source], result)
    if isinstance(op, AveragePool):
        factors = quants[source].scale / result.scale / op.distinct_divisors(graph.shapes[source])
        return replace(op, rescale=Rescale.of(factors, "once"))
    return op
