"""The integer form of a float graph, once its tensors' scales are chosen."""

from collections.abc import Mapping
from dataclasses import replace

from mcugen.errors import McugenError
from mcugen.ir.graph import Graph, InputScaling, Node, Result
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.op import Op
from mcugen.ir.ops import Linear
from mcugen.quantize.weights import quantize_layer, quantize_operator


def convert(
    graph: Graph,
    quants: dict[str, Quant],
    scalings: Mapping[str, InputScaling],
    means: dict[str, Array],
    spreads: dict[str, Array],
) -> Graph:
    """`means` (by tensor) correct the biases and `spreads` (by layer) steer the rounding. Either may be empty."""
    typed = {name: replace(tensor, quant=quants[name]) for name, tensor in graph.tensors.items()}

    def integer_form(node: Node) -> Op:
        results = [name for name, _ in node.outputs]
        if all(name in graph.quants for name in (*node.inputs, *results)):
            return node.op
        if isinstance(node.op, Linear):
            source = node.inputs[0]
            return quantize_layer(node.op, quants[source], quants[node.name], means.get(source), spreads.get(node.name))
        try:
            return quantize_operator(node.op, [typed[name] for name in node.inputs], [typed[name] for name in results])
        except McugenError as error:
            raise McugenError(f"cannot quantise layer {node.name!r} ({node.op.kind}): {error}") from error

    return Graph(
        tuple(replace(i, quant=quants[i.name], scaling=scalings.get(i.name, i.scaling)) for i in graph.inputs),
        tuple(
            Node(integer_form(node), node.inputs, tuple(Result(name, quants[name]) for name, _ in node.outputs))
            for node in graph.nodes
        ),
        graph.outputs,
        tuple(
            s if s.quant else replace(s, quant=quants[s.name], initial=quants[s.name].quantize(s.initial))
            for s in graph.states
        ),
    )
