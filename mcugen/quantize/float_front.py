"""Leaving a model's first layers in floats, as where a spectrum's squares span more than 16 bits before their root."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from mcugen.ir import interpreter
from mcugen.ir.graph import Graph, Input, Node, Output
from mcugen.ir.model import Model, Source
from mcugen.ir.names import Names
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Affine, Quantize, Reshape
from mcugen.ir.passes import simplify
from mcugen.ir.tensor import join_rows
from mcugen.quantize.layer_errors import LayerError
from mcugen.quantize.ranges import Activations
from mcugen.quantize.search import Quantized, quantize


@dataclass(frozen=True, eq=False)
class FloatFront:
    """A graph's layers up to one with gaps, such as a root or a logarithm."""

    last: str
    nodes: tuple[Node, ...]

    def quantize(self, model: Model, natural: Array, dtype: Activations, labels: Array | None = None) -> Quantized:
        """The rest is quantised as a model of its own, whose inputs are the tensors that it reads from before."""
        graph, names = model.graph, Names(model.graph.tensors)
        rest = [node for node in graph.nodes if node not in self.nodes]
        floats = {name for node in self.nodes for name in (*node.inputs, *(name for name, _ in node.outputs))}
        crossing = {name: names.fresh(f"{name}_rounded") for name in sorted(floats & _read(rest))}
        direct = {
            each: source for each, source in zip(graph.inputs, model.sources, strict=True) if each.name not in floats
        }
        inputs = (*direct, *(Input(new, graph.shapes[old]) for old, new in crossing.items()))
        nodes = tuple(replace(node, inputs=tuple(crossing.get(name, name) for name in node.inputs)) for node in rest)
        sources = (*direct.values(), *[Source()] * len(crossing))
        back = Model(replace(graph, inputs=inputs, nodes=nodes), sources, model.heads, training=model.training)

        front = Graph(graph.inputs, self.nodes, tuple(Output(name, name) for name in crossing))
        given = [*(each.name for each in direct), *crossing]
        values = interpreter.tensors(front, interpreter.quantize_input(front, natural), given)
        rows = join_rows([interpreter.dequantize(front, name, values[name]) for name in given])
        found = quantize(back, rows, dtype, labels)

        typed = {each.name: each for each in found.graph.inputs}
        joints = [node for old, new in crossing.items() for node in _rounding(old, typed[new], names)]
        inputs = tuple(typed.get(each.name, each) for each in graph.inputs)
        whole = replace(found.graph, inputs=inputs, nodes=(*self.nodes, *joints, *found.graph.nodes))
        return Quantized(simplify(whole), (f"floats kept up to {self.last!r}", *found.remedies), found.layer_errors)


def float_front(graph: Graph, errors: Sequence[LayerError]) -> FloatFront | None:
    """Up to the layer with gaps that adds most error, if that needs no state and leaves integers most of the work."""
    suspects = [each for each in errors if each.name in graph.by_name and graph.by_name[each.name].op.has_gaps]
    if not suspects:
        return None
    last = max(suspects, key=lambda each: each.added).name
    front = graph.with_nodes(graph.nodes, [Output(last, last)])
    touched = _read(front.nodes) | front.by_name.keys()
    if front.states or 2 * front.macs() >= graph.macs() or touched & {*graph.kept, *graph.quants}:
        return None
    return FloatFront(last, front.nodes)


def _read(nodes: Sequence[Node]) -> set[str]:
    return {name for node in nodes for name in node.inputs}


def _rounding(source: str, result: Input, names: Names) -> list[Node]:
    """What `nerve_quantize_input` would do for this input, as nodes."""
    nodes = []
    if scaling := result.scaling:
        gain, mean = scaling.gain.ravel(), scaling.mean.ravel()
        for op in Reshape((result.size // gain.size, gain.size)), Affine(gain, -mean * gain), Reshape(result.shape):
            nodes.append(Node.of(names.fresh(f"{result.name}/{op.kind}"), op, [source]))
            source = nodes[-1].name
    return [*nodes, Node.of(result.name, Quantize(), [source], result.quant)]
