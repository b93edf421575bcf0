"""The places where a file rounds a float tensor to integers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mcugen.importers.builder import Builder, Computed
from mcugen.ir.graph import Graph, Node
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.op import Op
from mcugen.ir.ops import Activation, Clip, Linear
from mcugen.ir.tensor import Shape


@dataclass(frozen=True, eq=False)
class Snap(Op):
    """Quantise and dequantise. It exists only during an import."""

    kind = "snap"

    quant: Quant

    def shape(self, *inputs: Shape) -> Shape:
        return inputs[0]

    def forward(self, inputs: Sequence[Array]) -> Array:
        return self.quant.dequantize(self.quant.quantize(inputs[0]))


def signed(quant: Quant) -> Quant:
    """The same real values as int8."""
    return replace(quant, dtype="int8", zero_point=quant.zero_point - 128) if quant.dtype == "uint8" else quant


def last_rounding(builder: Builder, value: Computed) -> Quant | None:
    """The integers that the value is known to lie on."""
    node = builder.nodes.get(value.name)
    while node and node.op.fills == ():
        node = builder.nodes.get(node.inputs[0])
    return node.op.quant if node and isinstance(node.op, Snap) else None


def snapped(builder: Builder, value: Computed, quant: Quant) -> Computed:
    return value if last_rounding(builder, value) == signed(quant) else builder.apply(Snap(signed(quant)), value)


def float_graph(graph: Graph) -> Graph:
    """A graph that is quantised only in part runs in floats, and rounds and clamps where the file does."""
    return graph.with_nodes(part for node in graph.nodes for part in _in_floats(node))


def _in_floats(node: Node) -> Iterator[Node]:
    if isinstance(node.op, Snap):
        quant = node.op.quant
        low, high = quant.dequantize(np.array([quant.low, quant.high]))
        yield Node.of(f"{node.name}/range", Clip(float(low), float(high)), node.inputs)
        yield Node.of(node.name, Activation("round", quant.scale), (f"{node.name}/range",))
    else:
        yield replace(node, op=replace(node.op, step=None)) if isinstance(node.op, Linear) else node
