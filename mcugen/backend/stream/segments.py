"""The ways to run a model on a stream. Each is a chain of one or two graphs, with a buffer of steps ahead of each."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from mcugen.backend.stream.incremental import incremental, part_of, resized
from mcugen.backend.stream.shifts import Shift, reach_of, shifts
from mcugen.errors import McugenError
from mcugen.ir.graph import Graph, Input, Node, Output
from mcugen.ir.signal import Signal

LEAST_HOP = 8  # steps between frames, from which on a first layer is run for each frame as it comes
MOST_CUTS = 12  # depths of reuse that are compared
MOST_PHASES = 8
COUNTERS_BYTES = 16
WORK_PER_ELEMENT = 8  # in multiply-accumulates
FREE_RAM, RAM_EXPONENTS = 2048, {"speed": 1.5, "memory": 4}
OWN_CODE = 1.25  # what layers of its own must gain over those of `calc`


@dataclass(frozen=True, eq=False)
class Segment:
    """A graph that runs on the last `steps` steps that came to it: first after `lead`, and then after each `stride`."""

    graph: Graph
    steps: int
    stride: int
    lead: int
    warm_up: int = 0  # runs that only fill its rings
    phases: int = 1  # sets of rings, which take turns: each sees the window move on by `phases` strides
    origins: dict[str, str] = field(default_factory=dict)  # the layer that a node is a part of, if not itself
    is_calc: bool = False  # it is the whole model on the whole window, which needs no code of its own

    @property
    def held_bytes(self) -> int:
        """A bound on its buffer, its counters and its rings."""
        return self.graph.inputs[0].bytes + COUNTERS_BYTES + self.phases * self.ring_bytes

    @property
    def ring_bytes(self) -> int:
        """A bound for one phase. A ring is rounded up to whole strides, and has a position."""
        graph = self.graph
        joined = (graph.readers[state.name][0] for state in graph.states if not self.is_calc)
        return sum(graph.tensors[node.name].bytes + graph.tensors[node.inputs[1]].bytes + 8 for node in joined)

    @property
    def work(self) -> int:
        nodes = (node for node in self.graph.nodes if not node.op.pointwise)
        sizes = (self.graph.size(node.name) * (1 if node.op.keeps_quant else WORK_PER_ELEMENT) for node in nodes)
        return self.graph.macs() + sum(sizes) + self.graph.inputs[0].size

    @property
    def peak_bytes(self) -> int:
        """Roughly, of its workspace. The parts of a joined tensor are there beside it."""
        nodes = (node for node in self.graph.nodes if node.inputs)
        return max(self.graph.tensors[node.name].bytes * (2 if self._joins_parts(node) else 1) for node in nodes)

    def _joins_parts(self, node: Node) -> bool:
        return bool(self.origins) and len(node.inputs) > 1 and node.inputs[0] in self.graph.by_name


Chain = tuple[Segment, ...]


def chains(graph: Graph, signal: Signal, stride: int, optimize: str) -> list[Chain]:
    """The best first. The plainest, which only keeps the window, is always among them."""
    plain = (Segment(graph, signal.window, stride, signal.window, is_calc=True),)
    if graph.states or not (timed := _with_time_axis(graph, signal)):
        return [plain]
    graph, shift = timed[0], Shift(timed[1], signal.window, stride, 0, signal.window)

    def badness(chain: Chain) -> float:
        last = chain[-1]
        ram = FREE_RAM + sum(segment.held_bytes for segment in chain) + last.peak_bytes
        return math.log(last.work * (1 if last.is_calc else OWN_CODE)) + RAM_EXPONENTS[optimize] * math.log(ram)

    if not (framed := _framed(graph, shift)):
        return sorted([plain, *((segment,) for segment in _reusing(graph, shift))], key=badness)
    front, rest, shift = framed
    whole = Segment(rest, shift.steps, shift.by, shift.steps)
    return [*sorted(((front, segment) for segment in (whole, *_reusing(rest, shift))), key=badness), plain]


def _with_time_axis(graph: Graph, signal: Signal) -> tuple[Graph, int] | None:
    """The graph with an input that is stored as it comes, and that input's axis of time."""
    source = graph.inputs[0]
    shape, readers = source.shape, graph.readers[source.name]
    if len(shape) == 1 and all(node.op.rearranges for node in readers) and len(readers) == 1 and signal.row > 1:
        shape = signal.window, signal.row
    axes = (at for at, size in enumerate(shape) if (math.prod(shape[:at]), size) == (signal.planes, signal.window))
    try:
        return next((replace(graph, inputs=(Input(source.name, shape, source.quant),)), axis) for axis in axes)
    except (StopIteration, McugenError):
        return None


def _reusing(graph: Graph, source: Shift) -> Iterator[Segment]:
    """For several depths: the layers up to there reuse their results, and the others get the whole window.

    Where a layer's stride does not divide the window's, it can reuse only the results of every so many windows.
    """
    lead, known = (source.steps - 1) % source.by + 1, set[str]()
    for phases in range(1, MOST_PHASES + 1):
        found = list(shifts(graph, replace(source, by=source.by * phases)).items())
        ends = [end for end in _depths(graph, [name for name, _ in found]) if found[end - 1][0] not in known]
        known.update(name for name, _ in found)
        for end in ends[:: -max(-(-len(ends) // MOST_CUTS), 1)]:
            try:
                made, origins = incremental(graph, dict(found[:end]))
            except McugenError:  # a part would see nothing but padding, or the graph would be too large
                continue
            steps, warm_up = made.inputs[0].shape[source.axis], (source.steps - lead) // source.by
            yield Segment(made, steps, source.by, lead, warm_up, phases, origins)


def _depths(graph: Graph, names: list[str]) -> Iterator[int]:
    """How many of the input and the tensors after it may be taken, without parting a layer from its activation."""
    ops = [graph.by_name[name].op for name in names[1:]]
    for depth, (op, following) in enumerate(itertools.zip_longest(ops, ops[1:]), 2):
        if not (op.rearranges or (following and following.pointwise)):
            yield depth


def _framed(graph: Graph, source: Shift) -> tuple[Segment, Graph, Shift] | None:
    """Where the first layer cuts long frames: it alone, for one frame; the other layers; and the frames' shift.

    So sound is never kept for more than a frame.
    """
    signal, found = graph.inputs[0], shifts(graph, source, floats=True)
    nodes, name = list[Node](), signal.name
    while len(readers := graph.readers[name]) == 1 and readers[0].name in found and readers[0].name not in graph.kept:
        if len(readers[0].inputs) > 1 or (nodes and not readers[0].op.pointwise):
            break
        nodes.append(readers[0])
        name = readers[0].name
    along = reach_of(graph, nodes[0], source.axis) if nodes else None
    shift, tensor = found[name], graph.tensors[name]
    if not along or along[0].stride < LEAST_HOP or (shift.first, shift.end) != (0, shift.steps):
        return None
    if not (signal.quant or nodes[0].op.keeps_quant):  # one frame's floats might be added in another order
        return None
    hop = along[0].stride
    steps = source.steps - (shift.steps - 1) * hop  # a frame, and what the window has after its last frame
    first = replace(nodes[0], op=part_of(graph, nodes[0], source.axis, range(1))[0])
    one_frame = replace(signal, shape=resized(signal.shape, source.axis, steps))
    front = Graph((one_frame,), (first, *nodes[1:]), (Output(name, name),))
    rest = tuple(node for node in graph.nodes if node not in nodes)
    after = Graph((Input(name, tensor.shape, tensor.quant),), rest, graph.outputs)
    return Segment(front, steps, hop, steps), after, shift
