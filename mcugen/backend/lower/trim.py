"""Cuts from each window the taps that only ever fall on padding, and the padding that no tap reaches."""

from dataclasses import replace

from mcugen.ir.graph import Graph, Node
from mcugen.ir.op import Windowed
from mcugen.ir.ops import Window
from mcugen.ir.tensor import Shape


def trim(graph: Graph) -> Graph:
    return replace(graph, nodes=tuple(_trimmed(graph, node) for node in graph.nodes))


def _trimmed(graph: Graph, node: Node) -> Node:
    op = node.op
    if not isinstance(op, Windowed):
        return node
    source = graph.shapes[node.inputs[0]]
    (rows, above), (columns, beside) = (_along(op.window, source, axis) for axis in (0, 1))
    if not rows or not columns:
        return node
    window = replace(op.window, size=(len(rows), len(columns)), padding=(*above, *beside))
    if window == op.window or window.placements(source) != op.window.placements(source):
        return node
    return replace(node, op=op.cropped(window, rows, columns))


def _along(window: Window, source: Shape, axis: int) -> tuple[range, tuple[int, int]]:
    """The taps to keep, and the padding before and after."""
    apart, before = window.dilation[axis], window.padding[2 * axis]
    travel = (window.placements(source)[axis] - 1) * window.stride[axis]
    first = min(max(-((travel - before) // apart), 0), before // apart)
    end = min((source[axis] - 1 + before) // apart + 1, window.size[axis])
    after = max(travel + (end - 1) * apart + 1 - before - source[axis], 0)
    return range(first, end), (before - first * apart, after)
