"""Makes each step in time of a 1-D model a row, which a ring can hold. Values keep their order."""

from dataclasses import replace

from mcugen.ir.graph import Graph, Node
from mcugen.ir.names import Names
from mcugen.ir.ops import Reshape
from mcugen.ir.tensor import Shape, pick
from mcugen.ir.window import SWAP_ROWS_AND_COLUMNS


def with_time_as_rows(graph: Graph) -> Graph | None:
    """The graph with the first two axes of its maps swapped, if all of them are one row high.

    An operator that cannot say what it becomes gets its maps as they were, through reshapes, which cost nothing.
    """
    maps = [shape for shape in graph.shapes.values() if len(shape) == 3]
    if not any(shape[1] > 1 for shape in maps) or any(shape[0] > 1 for shape in maps):
        return None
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
    inputs = tuple(replace(source, shape=shapes[source.name], scaling=None) for source in graph.inputs)
    states = tuple(
        replace(state, shape=shape, initial=state.initial.reshape(shape), update=shaped(state.update, shape))
        for state in graph.states
        for shape in [shapes[state.name]]
    )
    return Graph(inputs, tuple(nodes), tuple(replace(output, scaling=None) for output in graph.outputs), states)


def _swapped(shape: Shape) -> Shape:
    return pick(shape, SWAP_ROWS_AND_COLUMNS) if len(shape) == 3 else shape
