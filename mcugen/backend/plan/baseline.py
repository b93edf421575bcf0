"""About the memory that a kernel library needs for a graph. Speed is not bought with more than this."""

import numpy as np

from mcugen.ir.graph import Graph, Node
from mcugen.ir.ops import Activation, Clip, Conv, Linear, Reshape, Trees
from mcugen.ir.ops.recurrent import Recurrent

# Bytes of code for each kind of operator that a graph uses, and for each call.
CODE_BYTES = {"conv": 2000, "dense": 1200, "softmax": 1000, "add": 1000, "average_pool": 500, "max_pool": 300}
CONV_BYTES = 300  # more for each convolution, as a fast build specialises its kernel
UNROLLED_BYTES, UNROLLED_MACS = 2600, 2_000_000  # and up to this much more, in step with a model's size
CALL_BYTES, STACK_BYTES = 100, 176
SPLIT_BYTES, TREES_BYTES = 8, 1000
RECURRENT_BYTES = 5000  # of code and tables


def plain_ram(graph: Graph) -> int:
    """The most that a layer's inputs, result and patches take, and the stack. The caller's buffers do not count, and
    activations are done in place."""
    layers = (node for node in graph.nodes if not isinstance(node.op, Activation | Clip | Reshape))
    callers = {tensor.name for tensor in (*graph.inputs, *graph.output_tensors)}
    for node in graph.nodes:
        if isinstance(node.op, Reshape) and node.inputs[0] in callers:
            callers.add(node.name)
    itemsize = np.dtype(graph.precision).itemsize
    sizes = (sum(map(graph.size, {node.name, *node.inputs} - callers)) * itemsize + _patches(node) for node in layers)
    return max(sizes, default=0) + STACK_BYTES


def _patches(node: Node) -> int:
    """Widened to 16 bits: two windows of a convolution, or one of a depthwise one that has no kernel of its own."""
    op = node.op
    if not isinstance(op, Conv) or op.window.area == 1:
        return 0
    return 4 * op.weight[0].size if op.groups == 1 else 2 * op.weight.size * (op.window.size != (3, 3))


def plain_flash(graph: Graph, density: float) -> int:
    """Weights, a word for each bias, two for each rescale that differs, tables, and code of this density."""
    total, code = 0, sum(CODE_BYTES.get(kind, 0) for kind in {node.op.kind for node in graph.nodes})
    for op in (node.op for node in graph.nodes):
        if isinstance(op, Linear):
            total += op.weight.size * (op.bits if op.rescale else 32) // 8 + 4 * len(op.bias)
            total += 8 * len(op.bias) if op.rescale and np.ptp(op.rescale.factors) else 0
        elif isinstance(op, Recurrent):
            total += op.input_weight.nbytes + op.hidden_weight.nbytes + 4 * len(op.bias) + RECURRENT_BYTES
        elif isinstance(op, Trees):
            total += SPLIT_BYTES * len(op.splits.features) + max(2 * op.width, 4) * len(op.leaves) + TREES_BYTES
        elif isinstance(op, Activation) and op.table is not None:
            total += op.table.nbytes
    macs = [node.op.macs(graph.shapes[node.name]) for node in graph.nodes if isinstance(node.op, Conv)]
    code += CONV_BYTES * len(macs) + UNROLLED_BYTES * min(sum(macs), UNROLLED_MACS) // UNROLLED_MACS
    return total + round(density * (code + CALL_BYTES * len(graph.nodes)))
