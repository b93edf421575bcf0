"""What the C that calls the layers is made of: the named buffers, and the calls in order."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from mcugen.backend import Program
from mcugen.backend.plan.memory import state_offsets
from mcugen.backend.plan.row_order import ScheduleTable
from mcugen.backend.plan.schedule import Pipeline
from mcugen.backend.step import Step
from mcugen.backend.storage import Ring, Storage, View

INT16_MAX = 32767
VERDICT = "verdict"  # the array of a decision's class and confidence


@dataclass(frozen=True)
class NamedBuffer:
    name: str  # of a macro for its address
    dtype: str
    start: int  # elements
    remark: str
    by_rows: View | None  # its tensor, if that is made a few rows at a time; NAME_ROW(row) is then a row's address


@dataclass(frozen=True)
class StateBuffer:
    name: str  # of a macro for its address
    storage: Storage
    offset: int  # bytes

    @property
    def image(self) -> Storage | None:
        """What a reset copies, unless one value fills it."""
        values = self.storage.values if self.storage.fill is None else None
        return None if values is None else Storage.constant(f"{self.name.lower()}_initial", values)


@dataclass(frozen=True)
class NamedRing:
    name: str  # of a macro for its address; NAME_AT is its position, and NAME_NEWEST the address there
    position: str  # the macro for the address of that
    ring: Ring


@dataclass(frozen=True)
class LayerCall:
    step: Step
    granule: int  # rows that it makes; 0: all at once
    arguments: tuple[str, ...]
    result: str  # where its new values are
    count: str  # how many they are


@dataclass(frozen=True)
class Block:
    """One call, or the calls of a pipeline."""

    calls: tuple[LayerCall, ...]
    parameters: frozenset[str]  # of `calc_r`, which it uses
    constant: Storage | None = None  # the schedule's entries
    table: ScheduleTable | None = None
    advanced: tuple[NamedRing, ...] = ()  # the rings that move on ahead of it

    @property
    def row_type(self) -> str:
        most = max(call.step.rows + call.granule for call in self.calls)
        return "uint8_t" if most < 1 << 8 else "uint16_t" if most < 1 << 16 else "int32_t"

    @property
    def entry_type(self) -> str:
        return "int32_t" if self.constant and self.constant.size > INT16_MAX else "int"


@dataclass(frozen=True)
class Driver:
    buffers: tuple[NamedBuffer, ...]
    states: tuple[StateBuffer, ...]
    rings: tuple[NamedRing, ...]
    to_scores: tuple[Block, ...]
    after_scores: tuple[Block, ...]
    scores: str | None  # their address; None where they are constants
    outputs_by_rows: dict[str, View]  # those that are made a few rows at a time, each at NAME_ROW(row)
    decision: LayerCall | None = None  # it fills in `verdict`
    decision_parameters: frozenset[str] = frozenset()  # of `calc_r`, which that uses
    gives_verdict: bool = False  # as the last output of its own layers

    @classmethod
    def of(cls, program: Program, edges: Sequence[str]) -> Self:
        """`edges` are the C names of the inputs and then of the outputs."""
        buffers, lowered, prefix = _buffers(program), program.lowered, program.steps[0].job.prefix.upper()
        placed = zip(lowered.states, state_offsets(lowered.states), strict=False)
        states = tuple(StateBuffer(f"{prefix}STATE{at}", *each) for at, each in enumerate(placed))
        names = {storage: buffer.name for storage, buffer in buffers.items()} | {s.storage: s.name for s in states}
        names |= zip((*lowered.inputs, *lowered.outputs), edges, strict=True)
        rings = tuple(NamedRing(names[ring.storage], names[ring.position], ring) for ring in lowered.rings)
        for view in (view for step in program.steps for view in (*step.stage.inputs, *step.stage.outputs)):
            if place := view.storage.in_ring:
                names[view.storage] = names[place.ring.storage] + "_NEWEST" * (not view.wraps)
        first, *others = (_block(pipeline, names) for pipeline in program.schedule)
        blocks = (replace(first, advanced=rings, parameters=first.parameters | {"state" for _ in rings}), *others)
        split, scores = program.pipelines_to_scores, lowered.scores
        address = None if scores.storage.home == "flash" else _address(scores, names)
        calls = (call for block in blocks for call in block.calls if call.granule and not call.step.reduces)
        made = (call.step.stage.output for call in calls)
        outputs = {names[view.storage]: view for view in made if view.storage.home == "output"}
        driver = cls(tuple(buffers.values()), states, rings, blocks[:split], blocks[split:], address, outputs)
        if not (decision := program.decision):
            return replace(driver, gives_verdict=VERDICT in edges)
        block = _block(decision, names | {decision.steps[0].stage.output.storage: VERDICT})
        return replace(driver, decision=block.calls[0], decision_parameters=block.parameters)

    @property
    def starts_as_zeros(self) -> bool:
        """Whether C's static memory needs no reset."""
        return all(state.storage.fill == 0 for state in self.states)

    @property
    def blocks(self) -> tuple[Block, ...]:
        return self.to_scores + self.after_scores

    @property
    def blocks_to_states(self) -> int:
        """How many blocks must run for the states to advance."""
        written = ({view.storage.home for call in b.calls for view in call.step.stage.outputs} for b in self.blocks)
        return max((count for count, homes in enumerate(written, 1) if "state" in homes), default=0)

    @staticmethod
    def unused(blocks: tuple[Block, ...], parameters: Iterable[str]) -> list[str]:
        return [name for name in parameters if not any(name in block.parameters for block in blocks)]


def _buffers(program: Program) -> dict[Storage, NamedBuffer]:
    buffers, rings = {}, program.rings
    for pipeline in program.schedule:
        for step in pipeline.steps:
            result = step.stage.output
            results = ((view.storage, f"result{at or ''}") for at, view in enumerate(step.stage.outputs))
            for storage, role in [*((part, part.name) for part in step.scratch), *results]:
                if not (place := program.placements.get(storage)):
                    continue
                layers = f"layers {place.first}-{place.last}" if place.first < place.last else f"layer {place.first}"
                remark = f"bytes {place.offset}-{place.offset + place.size - 1}, {layers}"
                remark += f", {rings[storage]} of {result.rows} rows" if storage in rings else ""
                by_rows = result if storage is result.storage and pipeline.order and not step.reduces else None
                name, start = f"{step.job.symbol}_{role}".upper(), place.offset // storage.itemsize
                buffers[storage] = NamedBuffer(name, storage.dtype, start, remark, by_rows)
    return buffers


def _block(pipeline: Pipeline, names: dict[Storage, str]) -> Block:
    granules = pipeline.granules if pipeline.order else (0,)
    calls = tuple(_call(step, granule, names) for step, granule in zip(pipeline.steps, granules, strict=True))
    views = [view for step in pipeline.steps for view in (*step.stage.inputs, *step.stage.outputs)]
    used = [*(view.storage for view in views), *(part for step in pipeline.steps for part in step.scratch)]
    parameters = frozenset(names[each] if each.home in ("input", "output") else each.home for each in used)
    return Block(calls, parameters, pipeline.table, pipeline.order.table if pipeline.order else None)


def _address(view: View, names: dict[Storage, str]) -> str:
    return names[view.storage] + (f" + {view.start}" if view.start else "")


def _call(step: Step, granule: int, names: dict[Storage, str]) -> LayerCall:
    made = step.stage.output
    result, count = names[made.storage], str(made.size)
    if granule and not step.reduces:
        result, count = f"{result.upper()}_ROW(row)", str(granule * made.row_size)
        if rest := step.rows % granule:
            count = f"(row + {granule} < {step.rows} ? {count} : {rest * made.row_size})"
    sources = [_address(view, names) for view in step.stage.inputs if view.storage.home != "flash"]
    further = (names[view.storage] for view in step.stage.outputs[1:])
    arguments = [*sources, result, *further, *(names[part] for part in step.scratch)]
    if place := step.stage.inputs[0].wraps:
        position = f"{names[place.ring.storage]}_AT"
        arguments.append(f"wrapped({position} + {place.start}, {place.ring.storage.size})" if place.start else position)
    return LayerCall(step, granule, (*arguments, *["row"] * bool(granule)), result, count)
