"""Sets of tensors that must be scaled together."""

from collections.abc import Callable

from mcugen.ir.graph import INPUT, Graph, Node


def regions(graph: Graph, joins: Callable[[Node], bool]) -> list[list[str]]:
    """Part the tensors so that each joining node's result is with its inputs. Each part is in running order."""
    labels: dict[str, str] = {}
    for first in graph.shapes:
        pending = [first]
        while pending:
            if (name := pending.pop()) in labels:
                continue
            labels[name] = first
            pending.extend(reader.name for reader in graph.readers[name] if joins(reader))
            if name != INPUT and joins(graph.by_name[name]):
                pending.extend(graph.by_name[name].inputs)
    parts: dict[str, list[str]] = {}
    for name in graph.shapes:
        parts.setdefault(labels[name], []).append(name)
    return list(parts.values())
