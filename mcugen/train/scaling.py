"""Input and target scaling: learnt on the training part, and then made part of the model."""

from dataclasses import dataclass, replace

import numpy as np

from mcugen.ir.graph import INPUT, Graph, Node
from mcugen.ir.numerics import Array
from mcugen.ir.op import Op
from mcugen.ir.ops import Affine
from mcugen.train.architecture import Scaling

CHUNK_ROWS = 1 << 16  # keeps the float64 temporaries small
STEADY = 1e-7  # a spread under this share of the values is only float32's rounding


@dataclass(frozen=True, eq=False)
class Scaler:
    """(value - center) / spread, for each channel."""

    center: Array
    spread: Array

    def apply(self) -> Affine:
        return Affine((1 / self.spread).astype(np.float32), (-self.center / self.spread).astype(np.float32))

    def undo(self) -> Affine:
        return Affine(self.spread.astype(np.float32), self.center.astype(np.float32))


def learn_scaler(values: Array, scaling: Scaling | None) -> Scaler:
    """Bytes are taken to span 0 to 255, whatever the samples reach."""
    rows, is_bytes = values.reshape(-1, values.shape[-1]), values.dtype == np.uint8
    scaling = scaling or ("unit" if is_bytes else "standard")
    zeros = np.zeros(rows.shape[1])
    if scaling == "none":
        return Scaler(zeros, zeros + 1)
    if scaling == "standard":
        center = rows.mean(axis=0, dtype=np.float64)
        chunks = (rows[start : start + CHUNK_ROWS] for start in range(0, len(rows), CHUNK_ROWS))
        spread = np.sqrt(sum(np.square(chunk - center).sum(axis=0) for chunk in chunks) / len(rows))
    else:
        low, high = (zeros, zeros + 255) if is_bytes else (zeros + rows.min(axis=0), zeros + rows.max(axis=0))
        center, spread = (low, high - low) if scaling == "unit" else ((low + high) / 2, (high - low) / 2)
    varies = spread > np.maximum(STEADY * np.abs(center), np.finfo(np.float32).tiny)
    return Scaler(center, np.where(varies, spread, np.maximum(np.abs(center), 1)))


def in_natural_units(graph: Graph, inputs: Scaler | None, targets: Scaler | None) -> Graph:
    """The graph between its input scaling and, for a regression, the way back to the targets' units."""
    nodes = [_node(graph, "scaling", inputs.apply(), INPUT)] if inputs else []
    scaled = nodes[0].name if nodes else INPUT
    for node in graph.nodes:
        nodes.append(replace(node, inputs=tuple(scaled if name == INPUT else name for name in node.inputs)))
    if targets:
        nodes.append(_node(graph, "target_scaling", targets.undo(), graph.output))
    return graph.ending_with(nodes)


def _node(graph: Graph, name: str, op: Op, source: str) -> Node:
    while name in graph.by_name:
        name += "_"
    return Node.of(name, op, (source,))
