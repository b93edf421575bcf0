"""Tensors whose integers calibration does not choose: raw bytes, and results that an operator dictates."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from mcugen.ir.graph import Graph, Node
from mcugen.ir.names import Names
from mcugen.ir.numerics import IntegerType, Quant
from mcugen.ir.op import Range
from mcugen.ir.ops import Activation

BYTES = Quant("uint8", 1.0, 0)


@dataclass(frozen=True)
class _Fixed:
    dtype: IntegerType
    holds: Range  # values that its integers are known to reach
    maker: str | None = None  # the kind of the operator that dictates them


def dictated(graph: Graph, node: Node, quants: Mapping[str, Quant]) -> dict[str, Quant]:
    """By name, the float results whose integers the operator sets, where the tensors would have `quants`."""
    inputs, results = (
        [replace(graph.tensors[name], quant=quants[name]) for name in names]
        for names in (node.inputs, [name for name, _ in node.outputs])
    )
    pairs = zip(node.outputs, node.op.fixed_results(inputs, results), strict=True)
    return {result.name: quant for result, quant in pairs if quant and not result.quant}


def free_fixed_scales(graph: Graph, takes_bytes: Collection[str], dtype: IntegerType) -> Graph:
    """Convert each such tensor for the readers that need another scale or type."""
    fixed = _fixed_tensors(graph, takes_bytes, dtype)
    names, nodes, converted = Names(graph.tensors), [], dict[str, str]()
    for node in graph.nodes:
        sources = [name for name in node.inputs if name in fixed and not _takes(graph, node, fixed[name], dtype)]
        for source in sources:
            if source not in converted:
                converted[source] = names.fresh(f"{source}_rescaled")
                nodes.append(Node.of(converted[source], Activation("identity"), (source,)))
        nodes.append(replace(node, inputs=tuple(converted[name] if name in sources else name for name in node.inputs)))
    return graph.with_nodes(nodes)


def _fixed_tensors(graph: Graph, takes_bytes: Collection[str], dtype: IntegerType) -> dict[str, _Fixed]:
    quants = dict.fromkeys(graph.tensors, Quant(dtype, 1 / 128, 0)) | graph.quants
    fixed = dict.fromkeys(takes_bytes, _Fixed(BYTES.dtype, (BYTES.low, BYTES.high)))
    for node in graph.nodes:
        fixed |= {name: _Fixed(q.dtype, (0, 0), node.op.kind) for name, q in dictated(graph, node, quants).items()}
    pending = list(fixed)
    while pending:
        source = pending.pop()
        heirs = [name for node in graph.readers[source] if _carries(node, fixed[source]) for name, _ in node.outputs]
        for name in (*heirs, *(state.name for state in graph.states if state.update == source)):
            if name not in fixed:
                fixed[name] = fixed[source]
                pending.append(name)
    return fixed


def _carries(node: Node, source: _Fixed) -> bool:
    fills = node.op.fills if node.op.keeps_quant else None
    return fills is not None and all(source.holds[0] <= value <= source.holds[1] for value in fills)


def _takes(graph: Graph, node: Node, source: _Fixed, dtype: IntegerType) -> bool:
    if node.op.changes_type or _carries(node, source):
        return True
    if source.dtype != dtype:
        return node.op.kind == source.maker  # as a recurrent layer reads its own wider cell
    return node.op.macs(graph.shapes[node.name]) > 0  # a sum of products is rescaled anyway
