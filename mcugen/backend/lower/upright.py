"""Stands a 1-D model on end. Values keep their order, but each step in time becomes a row, which a ring can hold."""

from dataclasses import replace
from typing import Any

from mcugen.ir.graph import Graph, Node, Op
from mcugen.ir.ops import AveragePool, Concat, Constant, Conv, MaxPool, Pad, Reshape, Transpose, Window

SWAP = (1, 0, 2)


def upright(graph: Graph) -> Graph | None:
    """The graph with the first two axes of every map swapped, if all its maps are one row high."""
    maps = [shape for shape in graph.shapes.values() if len(shape) == 3]
    if not any(shape[1] > 1 for shape in maps) or any(shape[0] > 1 for shape in maps):
        return None
    nodes = tuple(replace(node, op=_swapped_op(graph, node)) for node in graph.nodes)
    return Graph(_swapped(graph.input_shape), nodes, graph.input_quant)


def _swapped(by_axis: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(by_axis[axis] for axis in SWAP) if len(by_axis) == 3 else by_axis


def _swapped_op(graph: Graph, node: Node) -> Op:
    op = node.op
    if len(graph.shapes[node.name]) != 3:
        return op
    match op:
        case Conv():
            return replace(op, weight=op.weight.swapaxes(1, 2), window=_swapped_window(op.window))
        case MaxPool():
            return MaxPool(_swapped_window(op.window))
        case AveragePool():
            return replace(op, window=_swapped_window(op.window), counted=op.counted[2:] + op.counted[:2])
        case Concat():
            return Concat(SWAP[op.axis])
        case Constant():
            return Constant(op.values.transpose(SWAP))
        case Pad():
            return replace(op, widths=_swapped(op.widths))
        case Reshape():
            return Reshape(_swapped(op.to))
        case Transpose():
            return Transpose(tuple(SWAP[axis] for axis in _swapped(op.axes)))
    return op


def _swapped_window(window: Window) -> Window:
    return Window(
        window.size[::-1], window.stride[::-1], window.padding[2:] + window.padding[:2], window.dilation[::-1]
    )
