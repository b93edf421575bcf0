"""Sets of tensors that must be scaled together."""

from collections.abc import Callable

from mcugen.ir.graph import Graph, Node


def regions(graph: Graph, joins: Callable[[Node], bool]) -> list[list[str]]:
    """Part the float tensors so that a joining node's results are with its inputs, and a state is with its update.

    Each part is in running order.
    """
    groups = [[*node.inputs, *(name for name, _ in node.outputs)] for node in graph.nodes if joins(node)]
    links: dict[str, list[str]] = {name: [] for name in graph.tensors if name not in graph.quants}
    for group in (*groups, *([state.name, state.update] for state in graph.states)):
        floats = [name for name in group if name in links]
        for name in floats[1:]:
            links[name].append(floats[0])
            links[floats[0]].append(name)
    labels: dict[str, str] = {}
    for first in links:
        pending = [first]
        while pending:
            if (name := pending.pop()) not in labels:
                labels[name] = first
                pending += links[name]
    parts: dict[str, list[str]] = {}
    for name in links:
        parts.setdefault(labels[name], []).append(name)
    return list(parts.values())
