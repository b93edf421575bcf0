"""The integer form of a float graph, once its tensors' scales are chosen."""

from dataclasses import replace

from mcugen.ir.graph import INPUT, Graph, InputScaling, Node
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.op import Op
from mcugen.ir.ops import Linear
from mcugen.quantize.weights import quantize_layer


def convert(
    graph: Graph,
    quants: dict[str, Quant],
    scaling: InputScaling | None,
    means: dict[str, Array],
    spreads: dict[str, Array],
) -> Graph:
    """`means` (by tensor) correct the biases and `spreads` (by layer) steer the rounding. Either may be empty."""
    nodes, typed = [], {name: replace(tensor, quant=quants[name]) for name, tensor in graph.tensors.items()}
    for node in graph.nodes:
        result = quants[node.name]
        if isinstance(node.op, Linear):
            source = node.inputs[0]
            op: Op = quantize_layer(node.op, quants[source], result, means.get(source), spreads.get(node.name))
        else:
            op = node.op.quantized([typed[name] for name in node.inputs], [typed[node.name]])
        nodes.append(Node.of(node.name, op, node.inputs, result))
    return Graph.chain(graph.input_shape, tuple(nodes), quants[INPUT], scaling)
