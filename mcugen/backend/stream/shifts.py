"""Which tensors merely shift in time when the window moves on, and by how much."""

import math
from dataclasses import dataclass

from mcugen.ir.graph import Graph, Node
from mcugen.ir.op import Windowed


@dataclass(frozen=True)
class Shift:
    """A tensor's steps in time. Those from `first` to `end` see no padding, so they return `by` places earlier."""

    axis: int
    steps: int
    by: int
    first: int
    end: int

    @property
    def fresh(self) -> int:
        """The first of the last steps, which the window before did not have."""
        return self.end - self.by


@dataclass(frozen=True)
class Reach:
    """The steps of its inputs that a node's step reads."""

    span: int = 1
    stride: int = 1
    before: int = 0  # steps of padding

    def reads(self, steps: range) -> range:
        """It may begin below 0, and end past the input."""
        return range(steps.start * self.stride - self.before, steps[-1] * self.stride - self.before + self.span)


def reach_of(graph: Graph, node: Node, axis: int) -> tuple[Reach, int] | None:
    """Along an axis of its inputs; with the result's axis for it."""
    shape = max((graph.shapes[name] for name in node.inputs), key=lambda shape: shape[axis])
    if (result_axis := node.op.step_axis(axis, shape)) is not None:
        return Reach(), result_axis
    window = node.op.reach
    if not window or len(shape) != 3 or axis == 2 or len(graph.shapes[node.name]) != 3:
        return None
    if any(window.padding[2 * axis : 2 * axis + 2]) and not isinstance(node.op, Windowed):
        return None
    return Reach(window.span[axis], window.stride[axis], window.padding[2 * axis]), axis


def shifts(graph: Graph, source: Shift, floats: bool = False) -> dict[str, Shift]:
    """Of the one input, and in running order of each tensor of which something can be kept for the next window.

    Float sums depend on their order, which may change with a tensor's length, so only integers count unless `floats`.
    """
    found, fixed, after_scores = {graph.inputs[0].name: source}, fixed_tensors(graph), set[str]()
    for output in graph.outputs:
        name = output.tensor
        while name != graph.scores_of(output.tensor):
            after_scores.add(name)
            name = graph.by_name[name].inputs[0]
    for node in graph.nodes:
        exact = floats or node.op.keeps_quant or node.quant
        may_shift = exact and len(node.outputs) == 1 and node.name not in after_scores
        if may_shift and (shift := _shift(graph, node, found, fixed)):
            found[node.name] = shift
    return found


def fixed_tensors(graph: Graph) -> set[str]:
    """Those that depend on no input."""
    fixed = set[str]()
    for node in graph.nodes:
        if fixed.issuperset(node.inputs):
            fixed.update(result.name for result in node.outputs)
    return fixed


def _shift(graph: Graph, node: Node, found: dict[str, Shift], fixed: set[str]) -> Shift | None:
    moving = [found[name] for name in node.inputs if name in found]
    if len({(each.axis, each.steps, each.by) for each in moving}) != 1:
        return None
    source, others = moving[0], [name for name in node.inputs if name not in found]
    if not all(name in fixed and graph.shapes[name][source.axis : source.axis + 1] == (1,) for name in others):
        return None
    if not (along := reach_of(graph, node, source.axis)):
        return None
    (reach, axis), shape = along, graph.shapes[node.name]
    if source.by % reach.stride or math.prod(shape[:axis]) > 1:
        return None
    first = -(-(max(each.first for each in moving) + reach.before) // reach.stride)
    end = (min(each.end for each in moving) + reach.before - reach.span) // reach.stride + 1
    shift = Shift(axis, shape[axis], source.by // reach.stride, first, min(end, shape[axis]))
    return shift if shift.first < shift.fresh else None
