"""About the memory that a kernel library needs for a graph. Speed is not bought with more than this."""

import numpy as np

from mcugen.ir.graph import Graph
from mcugen.ir.ops import Activation, Clip, Linear, Reshape

# Bytes of code for each kind of operator that a graph uses, and for each call.
CODE_BYTES = {"conv": 5500, "dense": 1200, "softmax": 1000, "add": 1000, "average_pool": 500, "max_pool": 300}
CALL_BYTES = 100


def plain_ram(graph: Graph) -> int:
    """The most that a layer's inputs and result take, but for the caller's buffers and activations done in place."""
    layers = (node for node in graph.nodes if not isinstance(node.op, Activation | Clip | Reshape))
    callers = {tensor.name for tensor in (*graph.inputs, *graph.output_tensors)}
    sizes = (sum(map(graph.size, {node.name, *node.inputs} - callers)) for node in layers)
    return max(sizes, default=0) * np.dtype(graph.precision).itemsize


def plain_flash(graph: Graph) -> int:
    """Weights, a word for each bias, two for each rescale that differs, tables and code."""
    total = sum(CODE_BYTES.get(kind, 0) for kind in {node.op.kind for node in graph.nodes})
    for op in (node.op for node in graph.nodes):
        if isinstance(op, Linear):
            total += op.weight.size * (op.bits if op.rescale else 32) // 8 + 4 * len(op.bias)
            total += 8 * len(op.bias) if op.rescale and np.ptp(op.rescale.factors) else 0
        elif isinstance(op, Activation) and op.table is not None:
            total += op.table.nbytes
    return total + CALL_BYTES * len(graph.nodes)
