"""Gives each tensor and scratch buffer its place in the workspace."""

import collections
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType

from mcugen.backend.manifest import Buffer
from mcugen.backend.plan.schedule import Pipeline
from mcugen.backend.storage import Storage

ALIGNMENT = 4


@dataclass(eq=False)
class _Block:
    """Bytes in use from one pipeline to another."""

    storage: Storage
    size: int
    times: range
    owner: int | None = None  # scratch of this step, which other steps of the pipeline may overwrite
    start: int = 0

    def clashes(self, other: "_Block") -> bool:
        return self.owner is None or other.owner is None or self.owner == other.owner


def allocate(pipelines: list[Pipeline]) -> Mapping[Storage, Buffer]:
    """The place of each storage in the workspace, in the tightest of a few orders."""
    blocks = _blocks(pipelines)
    orders: list[Callable[[_Block], tuple[int, ...]]] = [
        lambda block: (-block.size,),
        lambda block: (-len(block.times), -block.size),
        lambda block: (block.times.start, -len(block.times)),
    ]
    floor = max(pipeline.bytes for pipeline in pipelines)
    tries = [(sorted(blocks, key=order), top) for order in orders for top in (0, -(-floor // ALIGNMENT) * ALIGNMENT)]
    _place(*min(tries, key=lambda attempt: _place(*attempt)))
    first_layer = [0, *itertools.accumulate(len(pipeline.steps) for pipeline in pipelines)]
    buffers = {}
    for block in blocks:
        first, last = first_layer[block.times.start], first_layer[block.times.stop] - 1
        first, last = (first, last) if block.owner is None else (block.owner, block.owner)
        buffers[block.storage] = Buffer(block.storage.name, block.start, block.size, first, last)
    return MappingProxyType(buffers)


def state_offsets(states: Sequence[Storage]) -> list[int]:
    """Where each state starts, and last their total bytes."""
    return [0, *itertools.accumulate(-(-state.bytes // ALIGNMENT) * ALIGNMENT for state in states)]


def _blocks(pipelines: list[Pipeline]) -> list[_Block]:
    last_use = {
        v.storage: time for time, pipeline in enumerate(pipelines) for step in pipeline.steps for v in step.stage.inputs
    }
    blocks = []
    for time, pipeline in enumerate(pipelines):
        for step in pipeline.steps:
            for made in (view.storage for view in step.stage.outputs if view.storage.home == "workspace"):
                blocks.append(_Block(made, pipeline.bytes_of(made), range(time, last_use.get(made, time) + 1)))
            owner = None if step.reduces else step.job.index
            blocks += [_Block(part, part.bytes, range(time, time + 1), owner) for part in step.scratch]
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
