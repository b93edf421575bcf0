"""Turns a graph over a window into one with state, which is called once for each stride.

Each shifting tensor is made of three parts. The steps at its start, which see padding, are computed anew. Those in the
middle come from a ring. The fresh ones at its end are computed, and those of them that see no padding join the ring.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mcugen.backend.stream.shifts import Shift, fixed_tensors, reach_of
from mcugen.ir.graph import Graph, Node, State
from mcugen.ir.names import Names
from mcugen.ir.op import Op, Windowed
from mcugen.ir.ops import Concat, Slice
from mcugen.ir.tensor import Shape


class Incremental(NamedTuple):
    graph: Graph  # its input is the last steps of the window. Its outputs are right once it has seen a whole one
    origins: dict[str, str]  # the layer of which each of its nodes computes a part


class _Part(NamedTuple):
    tensor: str
    steps: range


def resized(shape: Shape, axis: int, steps: int) -> Shape:
    return (*shape[:axis], steps, *shape[axis + 1 :])


def part_of(graph: Graph, node: Node, axis: int, steps: range) -> tuple[Op, range]:
    """The operator that gives these steps of a node, and the steps of its inputs, along `axis`, that it takes."""
    along, shape = reach_of(graph, node, axis), max((graph.shapes[name] for name in node.inputs), key=lambda s: s[axis])
    assert along
    op, read = node.op.for_steps(along[1], len(steps)), along[0].reads(steps)
    taken = range(max(read.start, 0), min(read.stop, shape[axis]))
    if isinstance(op, Windowed):
        padding = list(op.window.padding)
        padding[2 * axis : 2 * axis + 2] = taken.start - read.start, read.stop - taken.stop
        window = replace(op.window, padding=(padding[0], padding[1], padding[2], padding[3]))
        op = op.for_part(window, shape, resized(shape, axis, len(taken)))
    return op, taken


def incremental(graph: Graph, shifts: dict[str, Shift]) -> Incremental:
    """`shifts` has the input, and the tensors to be reused. Other nodes get whole tensors, as before."""
    return _Builder(graph, shifts).build()


class _Builder:
    def __init__(self, graph: Graph, shifts: dict[str, Shift]) -> None:
        self.graph, self.shifts, self.names = graph, shifts, Names(graph.tensors)
        self.nodes, self.states, self.origins = list[Node](), list[State](), dict[str, str]()
        self.parts: dict[str, list[_Part]] = {}
        self.taken: dict[tuple[str, range], str] = {}

    def build(self) -> Incremental:
        graph, shifts, fixed = self.graph, self.shifts, fixed_tensors(self.graph)
        source = graph.inputs[0]
        shift = shifts[source.name]
        held = range(min(self._oldest(source.name), shift.fresh), shift.steps)
        self.parts[source.name] = [_Part(source.name, held)]
        self.nodes += [node for node in graph.nodes if node.name in fixed]
        for node in graph.nodes:
            if node.name in shifts:
                self._add_parts(node)
        for node in graph.nodes:
            if node.name not in shifts and node.name not in fixed:
                self.nodes.append(replace(node, inputs=tuple(map(self._whole, node.inputs))))
        outputs = tuple(replace(output, tensor=self._whole(output.tensor)) for output in graph.outputs)
        source = replace(source, shape=resized(source.shape, shift.axis, len(held)))
        built = Graph((source,), tuple(self.nodes), outputs, tuple(self.states))
        return Incremental(built.with_nodes(built.nodes), self.origins)

    def _computed(self, node: Node) -> list[tuple[range, Op, range]]:
        """For each part of a node that is computed: its steps, its operator, and the steps that it reads."""
        shift, axis = self.shifts[node.name], next(self.shifts[n].axis for n in node.inputs if n in self.shifts)
        parts = filter(None, (range(shift.first), range(shift.fresh, shift.steps)))
        return [(steps, *part_of(self.graph, node, axis, steps)) for steps in parts]

    def _oldest(self, name: str) -> int:
        """The first step in the middle that anything reads."""
        shift, readers = self.shifts[name], self.graph.readers[name]
        if name in self.graph.kept or any(reader.name not in self.shifts for reader in readers):
            return shift.first
        reads = (read for reader in readers for _, _, read in self._computed(reader) if read.stop > shift.first)
        return min((max(read.start, shift.first) for read in reads), default=shift.fresh)

    def _add_parts(self, node: Node) -> None:
        shift, parts = self.shifts[node.name], list[_Part]()
        for steps, op, read in self._computed(node):
            inputs = [self._steps(name, read) if name in self.shifts else name for name in node.inputs]
            parts.append(_Part(self._add(node.name, "end" if steps.start else "start", op, inputs), steps))
            self.origins[parts[-1].tensor] = node.name
        if (oldest := self._oldest(node.name)) < shift.fresh:
            parts.insert(-1, self._ring(node.name, range(oldest, shift.end), parts[-1]))
        self.parts[node.name] = parts

    def _ring(self, name: str, steps: range, fresh: _Part) -> _Part:
        shift, tensor = self.shifts[name], self.graph.tensors[name]
        shape, state = resized(tensor.shape, shift.axis, len(steps) - shift.by), self.names.fresh(f"{name}, kept")
        newest = self._cut(name, fresh, range(shift.fresh, shift.end))
        ring = _Part(self._add(name, "ring", Concat(shift.axis), [state, newest]), steps)
        zero_bytes = np.full(shape, -128 if tensor.dtype == "int8" else 0, tensor.dtype)  # no result depends on them
        update = self._cut(name, ring, steps[shift.by :])
        self.states.append(State(state, shape, tensor.quant, initial=zero_bytes, update=update))
        return ring

    def _whole(self, name: str) -> str:
        return self._steps(name, range(self.shifts[name].steps)) if name in self.shifts else name

    def _steps(self, name: str, wanted: range) -> str:
        """A tensor of just these steps."""
        if (name, wanted) not in self.taken:
            pieces, start = [], wanted.start
            while start < wanted.stop:
                part = max((part for part in self.parts[name] if start in part.steps), key=lambda p: p.steps.stop)
                pieces.append(self._cut(name, part, range(start, min(part.steps.stop, wanted.stop))))
                start = part.steps.stop
            joined = self._add(name, "joined", Concat(self.shifts[name].axis), pieces) if pieces[1:] else pieces[0]
            self.taken[name, wanted] = joined
        return self.taken[name, wanted]

    def _cut(self, name: str, part: _Part, steps: range) -> str:
        if steps == part.steps:
            return part.tensor
        ranges = [range(size) for size in self.graph.shapes[name]]
        ranges[self.shifts[name].axis] = range(steps.start - part.steps.start, steps.stop - part.steps.start)
        return self._add(name, f"steps {steps.start}-{steps[-1]}", Slice.of(ranges), [part.tensor])

    def _add(self, name: str, role: str, op: Op, inputs: list[str]) -> str:
        self.nodes.append(Node.of(self.names.fresh(f"{name}, {role}"), op, inputs, self.graph.quants.get(name)))
        return self.nodes[-1].name
