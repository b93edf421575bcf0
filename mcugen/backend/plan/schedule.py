"""Runs neighbouring steps a few rows at a time, so that the tensors between them need only a ring of rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from mcugen.backend.plan.turns import Laps, Player, in_laps, play
from mcugen.backend.step import EACH_ROW, Step
from mcugen.backend.storage import Storage

LONGEST_GROUP = 16  # steps
MOST_ROWS = 4096  # of a step in a group: planning walks through them
TURN_CYCLES = 70
RAM_SLACK = 1.25  # times the least RAM, spent on fewer turns
WORTH_STREAMING = 64  # bytes of RAM that pay for a group's code


@dataclass(frozen=True, eq=False)
class Group:
    """Steps that take turns. A step on its own has no turns and runs at once."""

    steps: tuple[Step, ...]
    granules: tuple[int, ...]  # rows in a turn of each step
    turns: bytes  # the steps' places in the group
    rings: dict[Storage, int]  # rows kept of the tensors that never leave the group
    bytes: int  # of all tensors and scratch in use meanwhile

    @property
    def cycles(self) -> float:
        """An estimate. A step that would rather make two rows at a time wastes a pixel on each single row."""
        short = (
            step for step, rows in zip(self.steps, self.granules, strict=True) if rows < min(step.granule, step.rows)
        )
        wasted = sum(step.cycles / step.stage.output.width for step in short)
        return sum(step.cycles for step in self.steps) + wasted + TURN_CYCLES * len(self.turns)

    def bytes_of(self, storage: Storage) -> int:
        """The RAM of a tensor that the group makes."""
        return self.rings[storage] * storage.row_size * storage.itemsize if storage in self.rings else storage.ram

    @cached_property
    def laps(self) -> Laps:
        return in_laps(self.turns)

    @property
    def table(self) -> Storage:
        return Storage.constant(f"turns{self.steps[0].job.index}", self.laps.order)


class Scheduler:
    def __init__(self, steps: list[Step], scores: Storage, frugal: bool) -> None:
        """`frugal`: take the least RAM, with the shortest turns."""
        self.steps, self.scores, self.frugal = steps, scores, frugal
        self.last_reader = {view.storage: at for at, step in enumerate(steps) for view in step.stage.inputs}
        self.held = [0]  # bytes of the tensors that are alive on entry to each step
        for at, step in enumerate(steps):
            done = {view.storage for view in step.stage.inputs if self.last_reader[view.storage] == at}
            self.held.append(self.held[-1] + step.stage.output.storage.ram - sum(storage.ram for storage in done))

    def groups(self) -> list[Group]:
        """The fewest turns that come close to the least peak of RAM."""
        ending_at = [list(self._candidates(end)) for end in range(1, len(self.steps) + 1)]
        peaks = [0]
        for end, candidates in enumerate(ending_at, 1):
            peaks.append(min(max(peaks[end - len(group.steps)], group.bytes) for group in candidates))
        allowed = peaks[-1] * (1 if self.frugal else RAM_SLACK) + WORTH_STREAMING
        best: list[tuple[float, Group | None]] = [(0, None)]
        for end, candidates in enumerate(ending_at, 1):
            fitting = [(best[end - len(g.steps)][0] + len(g.turns), g) for g in candidates if g.bytes <= allowed]
            best.append(min(fitting, key=lambda pair: pair[0], default=(float("inf"), None)))
        chosen: list[Group] = []
        end = len(self.steps)
        while group := best[end][1]:
            chosen.append(group)
            end -= len(group.steps)
        return chosen[::-1]

    def _candidates(self, end: int) -> Iterator[Group]:
        last = self.steps[end - 1]
        alone = self.held[end - 1] + last.stage.output.storage.ram + last.scratch_bytes
        yield Group((last,), (last.rows,), b"", {}, alone)
        if not _streams(last):
            return
        for start in range(end - 2, max(end - LONGEST_GROUP, 0) - 1, -1):
            step = self.steps[start]
            made = step.stage.output.storage
            if not _streams(step) or step.reduces or made is self.scores or not made.row_size:
                return
            if group := self._interleaved(start, end):
                yield group

    def _interleaved(self, start: int, end: int) -> Group | None:
        steps = self.steps[start:end]
        inner = {step.stage.output.storage: at for at, step in enumerate(steps[:-1])}
        if any(self.last_reader[storage] >= end for storage in inner):
            return None
        granules = tuple(1 if self.frugal else step.granule for step in steps)
        sources = [tuple(inner[view.storage] for view in step.stage.inputs if view.storage in inner) for step in steps]
        turns, kept = play(
            tuple(Player(step.rows, granules[at], step.reach or EACH_ROW, sources[at]) for at, step in enumerate(steps))
        )
        rings = {s: min(-(-kept[at] // granules[at]) * granules[at], steps[at].rows) for s, at in inner.items()}
        tensors = sum(rows * storage.row_size * storage.itemsize for storage, rows in rings.items())
        scratch = max(step.scratch_bytes for step in steps if not step.reduces)
        scratch += steps[-1].scratch_bytes * steps[-1].reduces
        total = self.held[start] + tensors + steps[-1].stage.output.storage.ram + scratch
        return Group(tuple(steps), granules, turns, rings, total)


def _streams(step: Step) -> bool:
    return step.reach is not None and step.rows <= MOST_ROWS and step.stage.inputs[0].rows > 1
