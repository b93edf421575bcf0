"""Lays a 1-D model's time along rows, which a ring can hold, or along columns, which tiles take several at a time."""

from dataclasses import replace

from mcugen.ir.graph import Graph, Node
from mcugen.ir.names import Names
from mcugen.ir.ops import Reshape
from mcugen.ir.tensor import Shape, pick
from mcugen.ir.window import SWAP_ROWS_AND_COLUMNS


def with_time_as_rows(graph: Graph) -> Graph | None:
    return _with_axes_swapped(graph) if _long_axes(graph) == {1} else None


def with_time_as_columns(graph: Graph) -> Graph | None:
    """None for a model with states, whose rings hold rows."""
    return _with_axes_swapped(graph) if _long_axes(graph) == {0} and not graph.states else None


def _long_axes(graph: Graph) -> set[int]:
    return {axis for shape in graph.shapes.values() if len(shape) == 3 for axis in (0, 1) if shape[axis] > 1}


def _with_axes_swapped(graph: Graph) -> Graph:
    """The first two axes of each map, one of which has size 1, so values keep their order.

    An operator that cannot say what it becomes gets its maps as they were, through reshapes, which cost nothing.
    """
    names, nodes = Names(graph.tensors), list[Node]()
    shapes = {name: _swapped(shape) for name, shape in graph.shapes.items()}

    def shaped(name: str, shape: Shape) -> str:
        if shapes[name] == shape:
            return name
        nodes.append(Node.of(names.fresh(name), Reshape(shape), [name], graph.quants.get(name)))
        return nodes[-1].name

    for node in graph.nodes:
        results = [result.name for result in node.outputs]
        all_maps = all(len(shapes[name]) == 3 for name in (*node.inputs, *results))
        if isinstance(node.op, Reshape):
            node = replace(node, op=Reshape(shapes[node.name]))
        elif all_maps and (op := node.op.permuted(SWAP_ROWS_AND_COLUMNS)):
            node = replace(node, op=op, inputs=tuple(shaped(n, _swapped(graph.shapes[n])) for n in node.inputs))
        else:
            node = replace(node, inputs=tuple(shaped(name, graph.shapes[name]) for name in node.inputs))
            shapes |= {name: graph.shapes[name] for name in results}
        nodes.append(node)
    inputs = tuple(replace(source, shape=shapes[source.name], scaling=None, ranking=None) for source in graph.inputs)
    states = tuple(
        replace(state, shape=shape, initial=state.initial.reshape(shape), update=shaped(state.update, shape))
        for state in graph.states
        for shape in [shapes[state.name]]
    )
    return Graph(inputs, tuple(nodes), tuple(replace(output, scaling=None) for output in graph.outputs), states)


def _swapped(shape: Shape) -> Shape:
    return pick(shape, SWAP_ROWS_AND_COLUMNS) if len(shape) == 3 else shape
