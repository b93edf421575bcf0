"""The backend's passes in order: trim, prune, fuse, offer kernels, select, schedule, allocate."""

import heapq
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from mcugen.backend.kernels import abilities, candidates
from mcugen.backend.lower.prune import prune
from mcugen.backend.lower.stages import lower
from mcugen.backend.lower.time_as_rows import with_time_as_rows
from mcugen.backend.lower.trim import trim
from mcugen.backend.lower.zeros import live_shares
from mcugen.backend.manifest import Layer, Plan
from mcugen.backend.options import Options
from mcugen.backend.plan.footprint import code_bytes, stack_bytes
from mcugen.backend.plan.memory import ALIGNMENT, allocate
from mcugen.backend.plan.schedule import Group
from mcugen.backend.plan.select import Goal, Selector, least_cycles
from mcugen.backend.step import Job, Step
from mcugen.backend.storage import Storage, View
from mcugen.errors import McugenError
from mcugen.ir.graph import Graph
from mcugen.ir.numerics import Array


@dataclass(frozen=True, eq=False)
class Program:
    options: Options
    groups: list[Group]
    scores: View  # decides the class
    constants: list[Storage]  # the graph's own constant tensors
    plan: Plan

    @property
    def steps(self) -> list[Step]:
        return [step for group in self.groups for step in group.steps]

    @property
    def groups_to_scores(self) -> int:
        """How many of the groups must run to find the class."""
        made = [group.steps[-1].stage.output.storage for group in self.groups]
        return made.index(self.scores.storage) + 1 if self.scores.storage in made else 0


def compile_graph(graph: Graph, options: Options, inputs: Array | None = None) -> Program:
    """The best plan for `options.optimize` within the limits. Typical stored `inputs` guide the choice of kernels."""
    options = replace(options, cpu=options.target.name)
    misses: list[tuple[int, str]] = []
    for program in _programs(graph, options, inputs):
        if not (miss := _miss(program)):
            return program
        misses.append(miss)
    raise McugenError(min(misses)[1])


def _programs(graph: Graph, options: Options, inputs: Array | None) -> Iterator[Program]:
    """The best first. Each shares its tensors' storage with others, and so is valid until the next is made."""
    pruned, channels = prune(trim(graph))
    saves_ram = options.optimize == "memory" or options.ram_limit
    forms = [lower(form, abilities) for form in (pruned, saves_ram and with_time_as_rows(pruned)) if form]
    live = live_shares(pruned, forms[0].stages, inputs)
    offers = [[candidates(Job(at, stage, options, live[at])) for at, stage in enumerate(form.stages)] for form in forms]
    goal = Goal.of(graph, options, least_cycles(offers[0]))
    rankings = (
        zip(Selector(steps, form.scores.storage, goal, options).schedules(), itertools.repeat(form.scores))
        for steps, form in zip(offers, forms, strict=True)
    )
    for (_, groups), scores in heapq.merge(*rankings, key=lambda ranked: ranked[0][0]):
        yield _program(graph, options, groups, scores, channels)


def _program(graph: Graph, options: Options, groups: list[Group], scores: View, channels: dict[str, Array]) -> Program:
    steps, buffers = [step for group in groups for step in group.steps], allocate(groups)
    read = dict.fromkeys(view.storage for step in steps for view in step.stage.inputs)
    constants = [storage for storage in read if storage.home == "flash"]
    tables = [group.table for group in groups if group.turns]
    plan = Plan(
        cpu=options.cpu,
        layers=tuple(_layer(graph, step, channels) for step in steps),
        buffers=tuple(buffers),
        workspace_bytes=max((buffer.offset + buffer.size for buffer in buffers), default=ALIGNMENT),
        constant_bytes=sum(step.constant_bytes for step in steps) + sum(each.bytes for each in constants + tables),
        stack_estimate=stack_bytes(groups),
        code_estimate=code_bytes(steps, groups),
        skips=any(step.skips for step in steps),
    )
    return Program(options, groups, scores, constants, plan)


def _layer(graph: Graph, step: Step, channels: dict[str, Array]) -> Layer:
    nodes = step.stage.nodes
    kept = channels.get(nodes[-1].name)
    return Layer(
        name=nodes[0].name,
        function=step.job.symbol,
        nodes=tuple(node.name for node in nodes),
        kernel=step.kernel,
        macs=whole.op.macs(graph.shapes[whole.name]) if (whole := graph.by_name.get(nodes[0].name)) else 0,
        constant_bytes=step.constant_bytes,
        dtype=step.stage.output.dtype,
        offset=step.stage.output.offset,
        channels=None if kept is None else tuple(kept.tolist()),
    )


def _miss(program: Program) -> tuple[int, str] | None:
    """The bytes by which the program is over a limit, and the message that says so."""
    plan, options = program.plan, program.options
    if options.flash_limit is not None and (over := plan.flash - options.flash_limit) > 0:
        largest = max(plan.layers, key=lambda layer: layer.constant_bytes)
        return over, (
            f"the model needs about {plan.flash:,} B of flash, {over:,} B over the limit of {options.flash_limit:,} B; "
            f"layer {largest.name!r} takes {largest.constant_bytes:,} B: make it smaller, or train with --weight-bits 4"
        )
    if options.ram_limit is not None and (over := plan.ram - options.ram_limit) > 0:
        fullest = max(program.groups, key=lambda group: group.bytes)
        step = max(fullest.steps, key=lambda step: fullest.bytes_of(step.stage.output.storage) + step.scratch_bytes)
        return over, (
            f"the model needs about {plan.ram:,} B of RAM, {over:,} B over the limit of {options.ram_limit:,} B; "
            f"the peak is at layer {plan.layers[step.job.index].name!r}: give it fewer channels or a smaller input"
        )
    return None
