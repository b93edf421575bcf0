"""Runs neighbouring steps a few rows at a time, so that the tensors between them need only a ring of rows."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from mcugen.backend.plan.row_order import Producer, RowOrder, order_rows
from mcugen.backend.step import EACH_ROW, Step
from mcugen.backend.storage import Storage

LONGEST_PIPELINE = 16  # steps
CALL_CYCLES = 70
RAM_SLACK = 1.25  # times the least RAM, spent on fewer calls
WORTH_STREAMING = 64  # bytes of RAM that pay for a pipeline's code


@dataclass(frozen=True, eq=False)
class Pipeline:
    """Steps that are called alternately, a few rows at a time. A step on its own has no order, and runs at once."""

    steps: tuple[Step, ...]
    granules: tuple[int, ...]  # rows that one call of each step makes
    order: RowOrder | None
    rings: Mapping[Storage, int]  # rows kept of the tensors that never leave the pipeline
    bytes: int  # of all tensors and scratch in use meanwhile

    @property
    def cycles(self) -> float:
        """An estimate. A step that would rather make more rows at a time wastes part of a tile on each single row."""
        short = (
            step for step, rows in zip(self.steps, self.granules, strict=True) if rows < min(step.granule, step.rows)
        )
        wasted = sum(step.cycles * (-step.stage.output.width % step.pixels) / step.stage.output.width for step in short)
        return sum(step.cycles for step in self.steps) + wasted + CALL_CYCLES * self.calls

    def bytes_of(self, storage: Storage) -> int:
        """The RAM of a tensor that the pipeline makes."""
        return self.rings[storage] * storage.row_size * storage.itemsize if storage in self.rings else storage.ram

    @property
    def calls(self) -> int:
        return self.order.calls if self.order else 0

    @property
    def table(self) -> Storage | None:
        name = f"{self.steps[0].job.prefix}schedule{self.steps[0].job.index}"
        return Storage.constant(name, self.order.table.entries) if self.order else None


class Scheduler:
    def __init__(self, steps: list[Step], scores: Storage, frugal: bool, room: float = math.inf) -> None:
        """`frugal`: take the least RAM, with the shortest granules. Fewer calls are not bought with over `room`."""
        self.steps, self.scores, self.frugal, self.room = steps, scores, frugal, room
        self.last_reader = {view.storage: at for at, step in enumerate(steps) for view in step.stage.inputs}
        self.held = [0]  # bytes of the tensors that are alive on entry to each step
        for at, step in enumerate(steps):
            done = {view.storage for view in step.stage.inputs if self.last_reader[view.storage] == at}
            kept = [view.storage for view in step.stage.outputs if view.storage in self.last_reader]
            self.held.append(self.held[-1] + sum(each.ram for each in kept) - sum(each.ram for each in done))

    def pipelines(self) -> list[Pipeline]:
        """The fewest calls that come close to the least peak of RAM."""
        ending_at = [list(self._candidates(end)) for end in range(1, len(self.steps) + 1)]
        peaks = [0]
        for end, candidates in enumerate(ending_at, 1):
            peaks.append(min(max(peaks[end - len(pipeline.steps)], pipeline.bytes) for pipeline in candidates))
        allowed = min(peaks[-1] * (1 if self.frugal else RAM_SLACK), max(self.room, peaks[-1])) + WORTH_STREAMING
        best: list[tuple[float, Pipeline | None]] = [(0, None)]
        for end, candidates in enumerate(ending_at, 1):
            fitting = [(best[end - len(g.steps)][0] + g.calls, g) for g in candidates if g.bytes <= allowed]
            best.append(min(fitting, key=lambda pair: pair[0], default=(float("inf"), None)))
        chosen: list[Pipeline] = []
        end = len(self.steps)
        while pipeline := best[end][1]:
            chosen.append(pipeline)
            end -= len(pipeline.steps)
        return chosen[::-1]

    def _candidates(self, end: int) -> Iterator[Pipeline]:
        last = self.steps[end - 1]
        alone = self.held[end - 1] + sum(view.storage.ram for view in last.stage.outputs) + last.scratch_bytes
        yield Pipeline((last,), (last.rows,), None, {}, alone)
        if not _streams(last) or last.stage.output.storage.home == "state":  # earlier steps may still read it
            return
        for start in range(end - 2, max(end - LONGEST_PIPELINE, 0) - 1, -1):
            step = self.steps[start]
            made = step.stage.output.storage
            if not _streams(step) or step.reduces or made is self.scores or not made.row_size:
                return
            if made.home != "workspace":  # an output must be kept whole
                return
            if pipeline := self._interleaved(start, end):
                yield pipeline

    def _interleaved(self, start: int, end: int) -> Pipeline | None:
        steps = self.steps[start:end]
        inner = {step.stage.output.storage: at for at, step in enumerate(steps[:-1])}
        if any(self.last_reader[storage] >= end for storage in inner):
            return None
        granules = tuple(1 if self.frugal else step.granule for step in steps)
        sources = [tuple(inner[view.storage] for view in step.stage.inputs if view.storage in inner) for step in steps]
        order = order_rows(
            tuple(
                Producer(s.rows, granules[at], s.reach or EACH_ROW, sources[at], s.upsampling)
                for at, s in enumerate(steps)
            )
        )
        rings = {s: min(-(-order.kept[at] // granules[at]) * granules[at], steps[at].rows) for s, at in inner.items()}
        tensors = sum(rows * storage.row_size * storage.itemsize for storage, rows in rings.items())
        scratch = max(step.scratch_bytes for step in steps if not step.reduces)
        scratch += steps[-1].scratch_bytes * steps[-1].reduces
        total = self.held[start] + tensors + steps[-1].stage.output.storage.ram + scratch
        return Pipeline(tuple(steps), granules, order, rings, total)


def _streams(step: Step) -> bool:
    return step.reach is not None and len(step.stage.outputs) == 1 and step.stage.inputs[0].rows > 1
