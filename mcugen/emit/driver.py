"""What the C that calls the layers is made of: the workspace's named buffers, and the calls in order."""

from dataclasses import dataclass
from typing import Self

from mcugen.backend import Program
from mcugen.backend.plan.row_order import ScheduleTable
from mcugen.backend.plan.schedule import Pipeline
from mcugen.backend.step import Step
from mcugen.backend.storage import Storage, View

INT16_MAX = 32767


@dataclass(frozen=True)
class NamedBuffer:
    name: str  # of a macro for its address
    dtype: str
    start: int  # elements
    remark: str
    by_rows: View | None  # its tensor, if that is made a few rows at a time; NAME_ROW(row) is then a row's address


@dataclass(frozen=True)
class Call:
    step: Step
    granule: int  # rows that it makes; 0: all at once
    arguments: tuple[str, ...]
    result: str  # where its new values are
    count: str  # how many they are


@dataclass(frozen=True)
class Block:
    """One call, or the calls of a pipeline."""

    calls: tuple[Call, ...]
    homes: frozenset[str]  # of the storage that it uses
    constant: Storage | None = None  # the schedule's entries
    table: ScheduleTable | None = None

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
    to_scores: tuple[Block, ...]
    after_scores: tuple[Block, ...]
    scores: str | None  # their address; None where they are constants
    output_by_rows: View | None  # the output, if it is made a few rows at a time, at OUTPUT_ROW(row)

    @classmethod
    def of(cls, program: Program) -> Self:
        buffers = _buffers(program)
        names = {storage: buffer.name for storage, buffer in buffers.items()}
        blocks = tuple(_block(pipeline, names) for pipeline in program.schedule)
        split, scores = program.pipelines_to_scores, program.scores
        address = None if scores.storage.home == "flash" else _address(scores, names)
        calls = (call for block in blocks for call in block.calls)
        output = next((call.step.stage.output for call in calls if call.result == "OUTPUT_ROW(row)"), None)
        return cls(tuple(buffers.values()), blocks[:split], blocks[split:], address, output)

    @property
    def blocks(self) -> tuple[Block, ...]:
        return self.to_scores + self.after_scores

    @staticmethod
    def unused(blocks: tuple[Block, ...], *parameters: str) -> list[str]:
        return [name for name in parameters if not any(name in block.homes for block in blocks)]


def _buffers(program: Program) -> dict[Storage, NamedBuffer]:
    buffers, rings = {}, program.rings
    for pipeline in program.schedule:
        for step in pipeline.steps:
            result = step.stage.output
            for storage, role in [*((part, part.name) for part in step.scratch), (result.storage, "result")]:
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
    views = [view for step in pipeline.steps for view in (*step.stage.inputs, step.stage.output)]
    used = [*(view.storage for view in views), *(part for step in pipeline.steps for part in step.scratch)]
    homes = frozenset(storage.home for storage in used)
    return Block(calls, homes, pipeline.table, pipeline.order.table if pipeline.order else None)


def _address(view: View, names: dict[Storage, str]) -> str:
    return names.get(view.storage, view.storage.home) + (f" + {view.start}" if view.start else "")


def _call(step: Step, granule: int, names: dict[Storage, str]) -> Call:
    made = step.stage.output
    result, count = names.get(made.storage, made.storage.home), str(made.size)
    if granule and not step.reduces:
        result, count = f"{names.get(made.storage, 'OUTPUT')}_ROW(row)", str(granule * made.row_size)
        if rest := step.rows % granule:
            count = f"(row + {granule} < {step.rows} ? {count} : {rest * made.row_size})"
    sources = [_address(view, names) for view in step.stage.inputs if view.storage.home != "flash"]
    arguments = [*sources, result, *(names[part] for part in step.scratch)]
    return Call(step, granule, (*arguments, *["row"] * bool(granule)), result, count)
