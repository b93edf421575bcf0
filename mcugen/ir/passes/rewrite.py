"""A graph as linked values, which a pass rewrites one at a time, in time linear in their number."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from mcugen.ir.graph import Graph, Node, Result
from mcugen.ir.names import Names
from mcugen.ir.numerics import Quant
from mcugen.ir.op import Op
from mcugen.ir.ops import Reshape
from mcugen.ir.tensor import Shape

LOOK_BACK = 8  # values; it bounds the work of one rewrite


@dataclass(eq=False, repr=False)
class Value:
    """A tensor and how it is made. It counts as a use of its inputs from its creation on."""

    name: str  # need not be unique until the draft is finished
    op: Op | None  # None: an input, a state, or a further result of its `source`
    inputs: tuple["Value", ...]
    quant: Quant | None
    shape: Shape
    after_scores: bool = False  # it stays after the tensor that decides the class
    uses: int = 0
    further: tuple["Value", ...] = ()  # its operator's other results

    def __post_init__(self) -> None:
        for value in self.inputs:
            value.uses += 1

    @property
    def source(self) -> "Value":
        return self.inputs[0]

    def redone(self, *inputs: "Value", op: Op | None = None) -> "Value":
        """This step under its own name, on other inputs or with another operator."""
        op = op or self.op
        assert op
        return replace(self, op=op, inputs=inputs, shape=op.shape(*(value.shape for value in inputs)), uses=0)

    def then(self, op: Op, name: str) -> "Value":
        """A new step that keeps this value's scale."""
        return Value(name, op, (self,), self.quant, op.shape(self.shape))

    def through(self, steps: Iterable["Value"]) -> "Value":
        """The steps done again, starting from this value."""
        value = self
        for step in steps:
            value = step.redone(value)
        return value

    def trace(self, passes: Callable[[Op], bool]) -> tuple["Value", list["Value"]]:
        """Where the run of single-use steps that pass this test starts, and those steps, in running order."""
        start, steps = self, list[Value]()
        while start.op and passes(start.op) and start.uses == 1 and len(steps) < LOOK_BACK:
            steps.insert(0, start)
            start = start.source
        return start, steps


Pass = Callable[[Value], Value | None]  # an equal value that is simpler, or None


class Draft:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph = graph.with_nodes(graph.nodes)
        self.given = [Value(edge.name, None, (), edge.quant, edge.shape) for edge in (*graph.inputs, *graph.states)]
        values = {value.name: value for value in self.given}
        for node in graph.nodes:
            inputs = tuple(values[name] for name in node.inputs)
            first = values[node.name] = Value(node.name, node.op, inputs, node.quant, graph.shapes[node.name])
            first.further = tuple(Value(n, None, (first,), quant, graph.shapes[n]) for n, quant in node.outputs[1:])
            values |= {value.name: value for value in first.further}
        self.order = list(values.values())
        self.kept = [values[name] for name in graph.kept]
        for value in self.kept:
            value.uses += 1
        for value in self.kept[: len(graph.outputs)]:
            scores = values[graph.scores_of(value.name)]
            while value is not scores:
                value.after_scores, value = True, value.source

    def sweep(self, rewrite: Pass) -> int:
        """Offer each value to the pass in running order, and count the rewrites."""
        placed: dict[Value, None] = {}
        replaced: dict[Value, Value] = {}
        for value in self.order:
            value.inputs = tuple(replaced.get(source, source) for source in value.inputs)
            if better := rewrite(value):
                better.uses += value.uses
                _release(value)
                replaced[value] = better
            _place(better or value, placed)
        self.kept = [replaced.get(value, value) for value in self.kept]
        self.order = [value for value in placed if value.uses]
        return len(replaced)

    def finish(self) -> Graph:
        """An output that is an input goes through a reshape, so that every graph has a layer."""
        kept = [
            value.then(Reshape(value.shape), name) if value in self.given and at < len(self.graph.outputs) else value
            for at, (value, name) in enumerate(zip(self.kept, self.graph.kept, strict=True))
        ]
        live = set(kept)
        for value in reversed([*self.order, *kept]):
            if value in live:
                live.update(value.inputs)
        steps = [value for value in dict.fromkeys([*self.order, *kept]) if value in live and value.op]
        names = _unique_names([*self.given, *(result for value in steps for result in (value, *value.further))])
        nodes = (
            Node(
                value.op,
                tuple(names[source] for source in value.inputs),
                tuple(Result(names[result], result.quant) for result in (value, *value.further)),
            )
            for value in steps
            if value.op
        )
        ends = (names[value] for value in kept)
        outputs = tuple(replace(output, tensor=next(ends)) for output in self.graph.outputs)
        states = tuple(replace(state, update=next(ends)) for state in self.graph.states)
        return Graph(self.graph.inputs, tuple(nodes), outputs, states)


def rearranges(op: Op) -> bool:
    return op.rearranges


def _place(value: Value, placed: dict[Value, None]) -> None:
    if value not in placed:
        for source in value.inputs:
            _place(source, placed)
        placed[value] = None


def _release(value: Value) -> None:
    value.uses = 0
    unused = [value]
    while unused:
        for source in unused.pop().inputs:
            source.uses -= 1
            if not source.uses:
                unused.append(source)


def _unique_names(values: list[Value]) -> dict[Value, str]:
    """Of several values with one name, the first keeps it and the others get a number."""
    firsts = {value.name: value for value in reversed(values)}
    names = Names(firsts)
    return {value: value.name if firsts[value.name] is value else names.fresh(value.name) for value in values}
