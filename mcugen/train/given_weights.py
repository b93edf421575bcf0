"""Weights from elsewhere, put into a freshly built graph."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcugen.errors import UsageError
from mcugen.ir import ops
from mcugen.ir.graph import Graph, Node
from mcugen.ir.tensor import shape_text
from mcugen.train.network import frozen


def with_weights(graph: Graph, weights: Mapping[str, ArrayLike]) -> Graph:
    graph = frozen(graph)
    needed = [f"{node.name}.{field}" for node in graph.nodes for field in node.op.trained]
    if odd := sorted(set(needed) ^ set(weights)):
        raise UsageError(f"{odd[0]!r} is {'missing' if odd[0] in needed else 'unknown'}; give {', '.join(needed)}")
    return graph.with_nodes(_filled(node, weights) for node in graph.nodes)


def _filled(node: Node, weights: Mapping[str, ArrayLike]) -> Node:
    op: Any = node.op
    fields: dict[str, Any] = {}
    for field in op.trained:
        fields[field], shape = np.array(weights[f"{node.name}.{field}"], np.float32), getattr(op, field).shape
        if fields[field].shape != shape:
            raise UsageError(f"{node.name}.{field} must be {shape_text(shape)}, not {shape_text(fields[field].shape)}")
    if isinstance(op, ops.Conv) and op.connected is not None:
        fields["weight"] = np.where(op.connected[:, None, None, :], fields["weight"], 0)
    if isinstance(op, ops.Linear):
        fields |= {"bits": 8, "step": None}  # these weights were not trained to lie on steps
    return replace(node, op=replace(op, **fields))
