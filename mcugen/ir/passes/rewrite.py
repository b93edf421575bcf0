"""A graph as linked values, which a pass rewrites one at a time, in time linear in their number."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from mcugen.ir.graph import INPUT, Graph, Node, Op, Shape
from mcugen.ir.numerics import Quant
from mcugen.ir.ops import Reshape

LOOK_BACK = 8  # values; it bounds the work of one rewrite


@dataclass(eq=False, repr=False)
class Value:
    """A tensor and how it is made. It counts as a use of its inputs from its creation on."""

    name: str  # need not be unique until the draft is finished
    op: Op | None  # None: the graph's input
    inputs: tuple["Value", ...]
    quant: Quant | None
    shape: Shape
    after_scores: bool = False  # it stays after the tensor that decides the class
    uses: int = 0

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

    def trace(self, *kinds: type[Op]) -> tuple["Value", list["Value"]]:
        """The run of single-use steps of these kinds that ends here, in running order, after what it starts from."""
        start, steps = self, list[Value]()
        while isinstance(start.op, kinds) and start.uses == 1 and len(steps) < LOOK_BACK:
            steps.insert(0, start)
            start = start.source
        return start, steps


Pass = Callable[[Value], Value | None]  # an equal value that is simpler, or None


class Draft:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph = graph.with_nodes(graph.nodes)
        values = {INPUT: Value(INPUT, None, (), graph.input_quant, graph.input_shape)}
        for node in graph.nodes:
            inputs = tuple(values[name] for name in node.inputs)
            values[node.name] = Value(node.name, node.op, inputs, node.quant, graph.shapes[node.name])
        self.order = list(values.values())
        self.output = value = values[graph.output]
        self.output.uses = 1
        scores = values[graph.scores]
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
        self.output = replaced.get(self.output, self.output)
        self.order = [value for value in placed if value.uses]
        return len(replaced)

    def finish(self) -> Graph:
        output = self.output if self.output.op else self.output.then(Reshape(self.output.shape), self.graph.output)
        live = {output}
        for value in reversed([*self.order, output]):
            if value in live:
                live.update(value.inputs)
        order = [value for value in dict.fromkeys([*self.order, output]) if value in live]
        names = _unique_names(order)
        nodes = (
            Node(names[value], value.op, tuple(names[source] for source in value.inputs), value.quant)
            for value in order
            if value.op
        )
        return replace(self.graph, nodes=tuple(nodes))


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
    taken, seen, names = {value.name for value in values}, Counter[str](), {}
    for value in values:
        name = value.name
        while seen[value.name] and name in taken:
            seen[value.name] += 1
            name = f"{value.name}_{seen[value.name]}"
        seen[value.name] = seen[value.name] or 1
        taken.add(name)
        names[value] = name
    return names
