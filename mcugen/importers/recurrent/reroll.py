"""Makes a loop again of a float layer whose steps a file writes out one by one.

Such steps use the same weights, each on what the one before gave. One step is recognised as a cell. The layer then
stands for each tensor that it reproduces on random values, and is kept only if that leaves nothing of the steps.
"""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcugen import limits
from mcugen.importers.recurrent.cell import Cell, are_close, evaluate
from mcugen.importers.recurrent.layer import with_all_results
from mcugen.importers.recurrent.projections import with_projections_by_step
from mcugen.importers.recurrent.tidy import is_view
from mcugen.ir.graph import Graph, Node, Result
from mcugen.ir.names import Names
from mcugen.ir.op import Op
from mcugen.ir.ops import Affine, Concat, Linear, Reshape, Slice
from mcugen.ir.ops.recurrent import Recurrent

FEWEST_STEPS = 3
MOST_TRIES = 64  # sets of equal weights
PROBE_SIZES = np.array([0.1, 1, 3, 100])
TOLERANCE = 1e-5  # the layer's weights are rounded to float32, and each step may magnify that


class TimeStep(NamedTuple):
    nodes: list[Node]
    projections: list[Node]  # of its input
    others: list[str]  # what else it reads, beside the hidden state


def reroll(graph: Graph) -> Graph:
    graph = _with_loops(graph)
    if _uses_of_weights(graph) and len(graph.nodes) <= limits.GRAPH_NODES // 4:  # each may become four
        by_step = with_projections_by_step(graph)
        looped = _with_loops(by_step)
        return graph if looped is by_step else looped
    return graph


def _with_loops(graph: Graph) -> Graph:
    for names in list(_uses_of_weights(graph).values())[:MOST_TRIES]:
        if len(names) >= FEWEST_STEPS - 1 and all(name in graph.by_name for name in names):
            with np.errstate(all="ignore"):
                graph = _rerolled(graph, [graph.by_name[name] for name in names]) or graph
    return graph


def _key(op: Op) -> object:
    assert isinstance(op, Linear)
    return op.weight.shape, op.weight.tobytes()


def _uses_of_weights(graph: Graph) -> dict[object, list[str]]:
    uses = defaultdict(list)
    for node in graph.nodes:
        if isinstance(node.op, Linear) and not node.quant:
            uses[_key(node.op)].append(node.name)
    return {key: names for key, names in uses.items() if len(names) > 1}


def _unshaped(graph: Graph, name: str) -> str:
    while (node := graph.by_name.get(name)) and isinstance(node.op, Reshape):
        name = node.inputs[0]
    return name


def _descendants(graph: Graph, *names: str) -> set[str]:
    found = set(names)
    for node in graph.nodes:
        if found.intersection(node.inputs):
            found.update(name for name, _ in node.outputs)
    return found


def _step(graph: Graph, before: str, after: str) -> TimeStep:
    """What makes one hidden state from the one before."""
    inside, pending = _descendants(graph, before), [after]
    nodes, projections, others = set[Node](), list[Node](), dict[str, None]()
    while pending:
        if (name := pending.pop()) == before or (node := graph.by_name.get(name)) in nodes:
            continue
        if node and isinstance(node.op, Linear) and name not in inside:
            projections.append(node)
            while node and (node is projections[-1] or isinstance(node.op, Reshape)):
                nodes.add(node)
                node = graph.by_name.get(node.inputs[0])
        elif node and (name in inside or not node.inputs or _leads_to_projection(graph, node)):
            pending += node.inputs
            nodes.add(node)
        else:
            others[name] = None
    return TimeStep([node for node in graph.nodes if node in nodes], projections, list(others))


def _leads_to_projection(graph: Graph, node: Node | None) -> bool:
    while node and (isinstance(node.op, Affine) or is_view(graph, node)):
        node = graph.by_name.get(node.inputs[0])
    return node is not None and isinstance(node.op, Linear)


def _rerolled(graph: Graph, recurrences: list[Node]) -> Graph | None:
    """`recurrences` may be the products of each hidden state with the same weights."""
    hidden = [_unshaped(graph, node.inputs[0]) for node in recurrences]
    step = _step(graph, *hidden[:2])
    sources = {_unshaped(graph, node.inputs[0]) for node in step.projections}
    if recurrences[0] not in step.nodes or len(sources) != 1 or len(step.others) > 1:
        return None
    weights = recurrences[0].op
    assert isinstance(weights, Linear)
    sequences = graph.size(hidden[0]) // weights.weight.shape[-1]
    inputs = _in_order(graph, _uses_of_weights(graph).get(_key(step.projections[0].op), []), hidden)
    cell = Cell(graph, step.nodes, sources.pop(), [hidden[0], *step.others], hidden[1:2], sequences)
    if len(inputs) - len(hidden) not in (0, 1) or not (op := cell.layer(len(inputs))):
        return None
    if len({graph.size(name) for name in inputs}) > 1 or len(set(inputs)) < len(inputs):
        return None
    replaced = _replaced(graph, with_all_results(op), inputs, cell.states if len(inputs) == len(hidden) else ())
    gone = replaced and not any(replaced.by_name.get(node.name) is node for node in recurrences)
    return replaced if gone else None


def _in_order(graph: Graph, projections: Sequence[str], hidden: Sequence[str]) -> list[str]:
    """Their inputs, by the first hidden state that depends on each."""
    reached = {name: at for at, name in enumerate(hidden)}
    for node in reversed(graph.nodes):
        first = min(reached.get(name, len(hidden)) for name, _ in node.outputs)
        reached |= {name: min(first, reached.get(name, first)) for name in node.inputs}
    ordered = sorted(projections, key=lambda name: reached.get(name, len(hidden)))
    return [_unshaped(graph, graph.by_name[name].inputs[0]) for name in ordered]


def _follows(node: Node, matches: dict[str, Node]) -> bool:
    """A clip of a hidden state is no hidden state, even if no probe reaches its bounds."""
    return len(node.inputs) == 1 and node.inputs[0] in matches


def _replaced(graph: Graph, op: Recurrent, inputs: list[str], starts: Sequence[str]) -> Graph | None:
    random, batch = np.random.default_rng(0), len(PROBE_SIZES)
    given = {name: random.normal(0, PROBE_SIZES, (graph.size(name), batch)) for name in (*inputs, *starts)}
    shape = (graph.size(inputs[0]) // op.input_weight.shape[1], 1, op.input_weight.shape[1])
    arrays = [np.concatenate([given[name].reshape(*shape, batch) for name in inputs], 1), *map(given.get, starts)]
    steps, *cell = op.run([each for each in arrays if each is not None], [None], [None])
    wanted = np.stack([*steps.swapaxes(0, 1).reshape(op.steps, -1, batch), *cell])
    names, nodes = Names(graph.tensors), list[Node]()

    def added(op: Op, *sources: str, results: int = 1) -> list[str]:
        made = [names.fresh(f"{inputs[-1]}/{op.kind}") for _ in range(results)]
        nodes.append(Node(op, sources, tuple(map(Result, made))))
        return made

    joined = added(Concat(1), *(added(Reshape(shape), name)[0] for name in inputs))
    result, *last_cell = added(op, *joined, *starts, results=op.state_count)
    matches: dict[str, Node] = {}
    for name, values in evaluate(graph, graph.nodes, given).items():
        if name not in given and values.shape == wanted.shape[1:] and not _follows(graph.by_name[name], matches):
            at = int(np.abs(wanted - values).sum(axis=(1, 2)).argmin())
            if are_close(values, wanted[at], TOLERANCE) and len(graph.by_name[name].outputs) == 1:
                one = Slice.of([range(shape[0]), range(at, at + 1), range(op.units)])
                sources = last_cell if at == op.steps else added(one, result)
                matches[name] = Node.of(name, Reshape(graph.shapes[name]), sources)
    others = [matches.get(node.name, node) for node in graph.nodes]
    later = _descendants(graph, *matches)
    if later.intersection(itertools.chain(inputs, starts)):
        return None
    return graph.with_nodes(
        [*(n for n in others if n.name not in later), *nodes, *(n for n in others if n.name in later)]
    )
