"""Gives each tensor and scratch buffer its place in the workspace."""

import collections
import itertools
from collections.abc import Callable
from dataclasses import dataclass

from mcugen.backend.manifest import Buffer
from mcugen.backend.plan.schedule import Group
from mcugen.backend.storage import Storage

ALIGNMENT = 4


@dataclass(eq=False)
class _Block:
    """Bytes in use from one group to another."""

    storage: Storage
    size: int
    times: range
    turn: int | None = None  # scratch of this step, which other steps of the group may overwrite
    start: int = 0

    def clashes(self, other: "_Block") -> bool:
        return self.turn is None or other.turn is None or self.turn == other.turn


def allocate(groups: list[Group]) -> list[Buffer]:
    """Set every workspace storage's `start` and `ring`, in the tightest of a few orders."""
    blocks = _blocks(groups)
    orders: list[Callable[[_Block], tuple[int, ...]]] = [
        lambda block: (-block.size,),
        lambda block: (-len(block.times), -block.size),
        lambda block: (block.times.start, -len(block.times)),
    ]
    floor = max(group.bytes for group in groups)
    tries = [(sorted(blocks, key=order), top) for order in orders for top in (0, -(-floor // ALIGNMENT) * ALIGNMENT)]
    _place(*min(tries, key=lambda attempt: _place(*attempt)))
    first_layer = [0, *itertools.accumulate(len(group.steps) for group in groups)]
    buffers = []
    for block in blocks:
        block.storage.start = block.start
        first, last = first_layer[block.times.start], first_layer[block.times.stop] - 1
        first, last = (first, last) if block.turn is None else (block.turn, block.turn)
        buffers.append(Buffer(block.storage.name, block.start, block.size, first, last))
    return buffers


def _blocks(groups: list[Group]) -> list[_Block]:
    last_use = {v.storage: time for time, group in enumerate(groups) for step in group.steps for v in step.stage.inputs}
    blocks = []
    for time, group in enumerate(groups):
        for step in group.steps:
            made = step.stage.output.storage
            if made.home == "workspace":
                rows = group.rings.get(made)
                made.ring = rows if rows != step.rows else None
                blocks.append(_Block(made, group.bytes_of(made), range(time, last_use[made] + 1)))
            turn = None if step.reduces else step.job.index
            blocks += [_Block(part, part.bytes, range(time, time + 1), turn) for part in step.scratch]
    for block in blocks:
        block.size = -(-block.size // ALIGNMENT) * ALIGNMENT
    return blocks


def _place(blocks: list[_Block], top: int) -> int:
    """First fit, but against `top` where the bottom is taken: a chain then swaps ends and leaves no gap."""
    placed: dict[int, list[_Block]] = collections.defaultdict(list)
    for block in blocks:
        others = {other for time in block.times for other in placed[time] if block.clashes(other)}
        block.start = 0
        for other in sorted(others, key=lambda other: other.start):
            if other.start < block.start + block.size:
                block.start = max(block.start, other.start + other.size)
        if 0 < block.start < top - block.size and all(other.start + other.size <= top - block.size for other in others):
            block.start = top - block.size
        for time in block.times:
            placed[time].append(block)
    return max((block.start + block.size for block in blocks), default=0)
