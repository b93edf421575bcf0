"""Keeps a state that only drops its oldest values and gains new ones as a ring, so that no old value ever moves.

The new values are computed straight into the ring. A window reads its rows where they lie; for any other reader they
are first put in order.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mcugen.backend.lower.fuse import Stage
from mcugen.backend.lower.stages import Lowered
from mcugen.backend.storage import UNSIGNED_OFFSET, InRing, Ring, Storage, View
from mcugen.errors import McugenError
from mcugen.ir.graph import Graph, Node, State
from mcugen.ir.numerics import Array
from mcugen.ir.op import Op, Windowed
from mcugen.ir.ops import Concat, Reshape
from mcugen.ir.tensor import Layout, Shape, pick
from mcugen.ir.window import SWAP_ROWS_AND_COLUMNS


@dataclass(frozen=True, eq=False)
class RingRead(Op):
    """Some of a ring's values, in order. Its input is the newest, and stands for the time from which it may run."""

    kind = "ring_read"
    keeps_quant = takes_int32 = True

    ring: Ring
    to: Shape
    ages: Array  # of each value: its offset from the first of the newest, so negative for the older ones
    newest: str  # the tensor that the ring gains

    def shape(self, *inputs: Shape) -> Shape:
        return self.to

    def forward(self, inputs: Sequence[Array]) -> Array:
        raise McugenError("a ring exists only in the C")


class _Queue(NamedTuple):
    """A state that is joined with new values, and that keeps the end of the result."""

    state: State
    joined: Node
    old: int  # values of the state that are joined


def lower_with_rings(graph: Graph, lower: Callable[[Graph], Lowered], cycles: Callable[[Stage], float]) -> Lowered:
    """`cycles` gives the least that a stage takes, and infinity where no kernel runs it."""
    queues = [queue for state in graph.states if (queue := _queue(graph, state))]
    if not queues:
        return lower(graph)
    reads = {node.name: node for queue in queues for node in _reads(graph, queue)}
    queued = {queue.state for queue in queues}
    rest = replace(graph, states=tuple(replace(s, update=s.name) if s in queued else s for s in graph.states))
    lowered = lower(rest.with_nodes(reads.get(node.name, node) for node in graph.nodes))
    stages, rings = list(lowered.stages), list[Ring]()
    for read in lowered.stages:
        if isinstance(read.op, RingRead) and read.op.ring not in rings:
            rings.append(read.op.ring)
            _write_newest(stages, read, lowered.scores.storage)
    for read in [stage for stage in stages if isinstance(stage.op, RingRead)]:
        _read_oldest(stages, read, lowered.scores.storage, cycles)
    memory = [storage for ring in rings for storage in (ring.storage, ring.position)]
    return replace(lowered, stages=stages, states=[*lowered.states, *memory], rings=tuple(rings))


def _looked_at(graph: Graph, name: str, source: str | None = None) -> tuple[str, Layout]:
    """The tensor of which this one is a view, going back no further than `source`, and where it lies in that."""
    ops = []
    while name != source and (node := graph.by_name.get(name)) and _is_view(graph, node):
        name = node.inputs[0]
        ops.append(node.op)
    layout = Layout.packed(graph.shapes[name])
    for op in reversed(ops):
        if not (seen := op.view(layout)):
            return "", layout
        layout = seen
    return name, layout


def _is_view(graph: Graph, node: Node) -> bool:
    return len(node.inputs) == 1 and bool(node.op.view(Layout.packed(graph.shapes[node.inputs[0]])))


def _is_end(layout: Layout, size: int) -> bool:
    return layout.is_packed and layout.start + math.prod(layout.shape) == size


def _queue(graph: Graph, state: State) -> _Queue | None:
    name = state.name
    while len(readers := graph.readers[name]) == 1 and name not in graph.kept and _is_view(graph, readers[0]):
        name = readers[0].name
    if len(readers) != 1 or name in graph.kept or not isinstance((joined := readers[0]).op, Concat):
        return None
    appends = len(joined.inputs) == 2 and joined.inputs[0] == name
    if not appends or math.prod(graph.shapes[name][: joined.op.axis]) > 1:
        return None
    (source, old), (whole, kept) = _looked_at(graph, name), _looked_at(graph, state.update)
    if (source, whole) == (state.name, joined.name) and _is_end(old, state.size) and _is_end(kept, graph.size(whole)):
        return _Queue(state, joined, graph.size(name))
    return None


def _reads(graph: Graph, queue: _Queue) -> Iterator[Node]:
    """A node for the joined tensor, and one for each of its views that is made of even runs."""
    state, joined, old = queue
    source = newest = joined.inputs[1]
    while (node := graph.by_name.get(newest)) and isinstance(node.op, Reshape):
        newest = node.inputs[0]
    ring, layouts = _ring(state, old, graph.size(source)), {joined.name: Layout.packed(graph.shapes[joined.name])}
    for node in graph.nodes:
        if node is not joined:
            if not (_is_view(graph, node) and node.inputs[0] in layouts):
                continue
            if not (layout := node.op.view(layouts[node.inputs[0]])):
                continue
            layouts[node.name] = layout
        ages = layouts[node.name].positions().ravel() - old
        if not isinstance(node.op, Reshape) and _in_ring(ring, ages, _longest_run(ring, ages)):
            yield replace(node, op=RingRead(ring, graph.shapes[node.name], ages, newest), inputs=(source,))


def _ring(state: State, old: int, step: int) -> Ring:
    """It holds whole steps, so that the new values never wrap round. The first call writes the second step."""
    size, shifted = (-(-old // step) + 1) * step, state.dtype == "int8"
    history = state.initial.ravel()[-old:]
    history = (history.astype(np.int16) + UNSIGNED_OFFSET).astype(np.uint8) if shifted else history
    values = np.roll(np.pad(history, (0, size - old), "edge"), step - old)
    position = Storage("that ring's position", "int32", 1, "state", values=np.zeros(1, np.int32))
    return Ring(Storage(state.name, values.dtype.name, size, "state", values=values), step, position)


def _longest_run(ring: Ring, ages: Array) -> int:
    starts = np.flatnonzero((np.diff(ages) != 1) | (ages[1:] % ring.step == 0)) + 1
    return math.gcd(len(ages), *starts.tolist())


def _in_ring(ring: Ring, ages: Array, run: int) -> InRing | None:
    """As rows of this length, if they are evenly spaced and none can wrap round."""
    rows = ages.reshape(-1, run)
    pitch = int(rows[1, 0] - rows[0, 0]) if len(rows) > 1 else run
    even = np.array_equal(rows, rows[0, 0] + pitch * np.arange(len(rows))[:, None] + np.arange(run))
    if even and pitch > 0 and np.all(rows[:, 0] // ring.step == rows[:, -1] // ring.step):
        return InRing(ring, int(rows[0, 0]) % ring.storage.size, pitch)
    return None


def _view(place: InRing, like: View, shape: Shape) -> View:
    storage = Storage(place.ring.storage.name, place.ring.storage.dtype, math.prod(shape), "state", in_ring=place)
    view = View(storage, shape, like.quant, UNSIGNED_OFFSET * bool(like.quant and like.quant.dtype == "int8"))
    storage.row_size = view.row_size
    return view


def _write_newest(stages: list[Stage], first_read: Stage, scores: Storage) -> None:
    op, (source,) = first_read.op, first_read.inputs
    assert isinstance(op, RingRead)
    place, storage = InRing(op.ring), source.storage
    if storage.home == "workspace" and source.is_whole and storage is not scores:
        storage.home, storage.in_ring = "state", place
        return
    copy = Node.of(op.newest, Reshape(source.shape), [op.newest], source.quant)
    stages.insert(stages.index(first_read), Stage((copy,), (source,), (_view(place, source, source.shape),)))


def _read_oldest(stages: list[Stage], read: Stage, scores: Storage, cycles: Callable[[Stage], float]) -> None:
    """Has the readers look into the ring, or else has this stage put its values in order: whichever is quicker."""
    op, result = read.op, read.output.storage
    assert isinstance(op, RingRead)
    run = _longest_run(op.ring, op.ages)
    place = _in_ring(op.ring, op.ages, run)
    assert place
    ordering = stages[stages.index(read)] = replace(
        read, inputs=(_view(place, read.output, (len(op.ages) // run, 1, run)),)
    )
    users = [stage for stage in stages if any(view.storage is result for view in (*stage.inputs, *stage.outputs))]
    readers = [stage for stage in users if stage is not ordering]
    direct = [found for reader in readers if (found := _in_place(reader, op))]
    if result.home != "workspace" or result is scores or not read.output.is_whole or len(direct) < len(readers):
        return
    if sum(map(cycles, direct)) <= sum(map(cycles, users)):
        for reader, changed in zip(readers, direct, strict=True):
            stages[stages.index(reader)] = changed
        stages.remove(ordering)


def _in_place(stage: Stage, read: RingRead) -> Stage | None:
    source, *others = stage.inputs
    if (
        others
        or stage.outputs[1:]
        or not (isinstance(stage.op, Windowed) and source.is_whole and len(source.shape) == 3)
    ):
        return None
    if source.rows == 1 < source.width and stage.output.rows == 1:  # time runs along the columns
        ops = [node.op.permuted(SWAP_ROWS_AND_COLUMNS) for node in stage.nodes]
        nodes = tuple(replace(node, op=op) for node, op in zip(stage.nodes, ops, strict=True) if op)
        if len(nodes) < len(ops):
            return None
        source, output = (
            replace(view, shape=pick(view.shape, SWAP_ROWS_AND_COLUMNS), strides=None)
            for view in (source, stage.output)
        )
        if not stage.output.layout.is_packed:
            return None
        output.storage.row_size = 0  # its readers see other rows
        stage = Stage(nodes, (source,), (output,))
    place = _in_ring(read.ring, read.ages, source.row_size)
    return replace(stage, inputs=(_view(place, source, source.shape),)) if place else None
