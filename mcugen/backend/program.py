"""The backend's passes in order: trim, prune, fuse, offer kernels, select, schedule, allocate."""

import heapq
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from mcugen.backend.kernels import abilities
from mcugen.backend.lower.fuse import Stage
from mcugen.backend.lower.prune import prune
from mcugen.backend.lower.rings import lower_with_rings
from mcugen.backend.lower.stages import Lowered, lower
from mcugen.backend.lower.time_as_rows import with_time_as_columns, with_time_as_rows
from mcugen.backend.lower.trim import trim
from mcugen.backend.lower.zeros import live_shares
from mcugen.backend.manifest import Buffer, Layer, Plan
from mcugen.backend.options import Options
from mcugen.backend.plan.bounds import PublicFunctions, bounds
from mcugen.backend.plan.memory import ALIGNMENT, allocate
from mcugen.backend.plan.offers import Part, offers, sharing_weights
from mcugen.backend.plan.schedule import Pipeline
from mcugen.backend.plan.select import Goal, Selector, least_cycles
from mcugen.backend.step import Job, Step
from mcugen.backend.storage import Storage
from mcugen.backend.stream.segments import Chain
from mcugen.errors import McugenError
from mcugen.ir.graph import Graph
from mcugen.ir.numerics import Array
from mcugen.ir.signal import Signal

STACK_DOUBT = 64  # bytes by which two programs' stack estimates may rank them wrongly


LARGEST_SHARED = 32760  # bytes; an AVR has larger constants in parts


@dataclass(frozen=True, eq=False)
class Stream:
    """How `push` runs the model."""

    signal: Signal
    segments: Chain
    programs: "tuple[Program, ...]"  # one for each segment; none where `calc`'s serves
    shares_workspace: bool  # with `calc`


@dataclass(frozen=True, eq=False)
class Program:
    options: Options
    schedule: tuple[Pipeline, ...]
    placements: Mapping[Storage, Buffer]  # of all that lies in the workspace
    lowered: Lowered  # has the inputs, outputs and states, and the scores that decide the class
    constants: tuple[Storage, ...]  # the graph's own constant tensors
    plan: Plan
    stream: Stream | None = None
    decision: Pipeline | None = None  # what `decide` runs once the scores are made
    fallback: "Program | None" = None  # in the same file, for an `int` of 16 bits

    @property
    def steps(self) -> list[Step]:
        return [step for pipeline in self.schedule for step in pipeline.steps]

    @property
    def whole_schedule(self) -> list[Pipeline]:
        """With the decision."""
        return [*self.schedule, *filter(None, [self.decision])]

    @property
    def all_steps(self) -> list[Step]:
        return [step for pipeline in self.whole_schedule for step in pipeline.steps]

    @property
    def constant_bytes(self) -> int:
        """Of its layers, its schedule and its decision."""
        return _constant_bytes(self.whole_schedule, self.constants)

    @property
    def rings(self) -> dict[Storage, int]:
        """The rows kept of each tensor that is not kept whole."""
        rings = (ring for pipeline in self.schedule for ring in pipeline.rings.items())
        return {storage: rows for storage, rows in rings if rows * storage.row_size < storage.size}

    @property
    def state_rings(self) -> dict[Storage, int]:
        """The rows of the ring, for each tensor that is read from one."""
        views = (view for step in self.steps for view in step.stage.inputs)
        return {view.storage: place.ring.storage.size // view.row_size for view in views if (place := view.wraps)}

    @property
    def pipelines_to_scores(self) -> int:
        """How much of the schedule must run to find the class."""
        for count, pipeline in enumerate(self.schedule, 1):
            if any(view.storage is self.lowered.scores.storage for view in pipeline.steps[-1].stage.outputs):
                return count
        return 0


def _constant_bytes(pipelines: Sequence[Pipeline], tensors: Sequence[Storage]) -> int:
    tables = [table for pipeline in pipelines if (table := pipeline.table)]
    layers = sum(step.constant_bytes for pipeline in pipelines for step in pipeline.steps)
    return layers + sum(each.bytes for each in (*tensors, *tables))


def repeated_constants(programs: Sequence[Program]) -> dict[Storage, Storage]:
    """The constants of `push` that an earlier layer has too, each with that one."""
    firsts, repeated = dict[object, Storage](), {}
    for step in (step for program in programs for step in program.all_steps):
        for constant in (each for each in step.constants if each.bytes <= LARGEST_SHARED):
            if (first := firsts.setdefault(constant.content, constant)) is not constant and step.job.prefix:
                repeated[constant] = first
    return repeated


class _Form(NamedTuple):
    """One way to cut the graph into stages, with the steps on offer for each."""

    offers: list[list[Step]]
    lowered: Lowered


def compile_graph(
    graph: Graph, options: Options, inputs: Array | None = None, classes: Sequence[str] = (), part: Part | None = None
) -> Program:
    """The best plan for `options.optimize` within the limits. Typical stored `inputs` guide the choice of kernels."""
    options = replace(options, cpu=options.target.name)
    pruned, channels = (graph, {}) if part else prune(trim(graph))
    forms = _forms(pruned, options, inputs, part)
    functions = PublicFunctions.of(graph, forms[0].lowered, classes)
    for_calc = _left_for_calc(options, functions)

    def best(optimize: Literal["speed", "memory"]) -> Program:
        """The first that is within the limits, or else the nearest."""
        misses = []
        for pipelines, lowered in _ranked(graph, replace(for_calc, optimize=optimize), forms):
            program = _program(graph, options, pipelines, lowered, channels, functions)
            if not _miss(program):
                return program
            misses.append(program)
        return min(misses, key=lambda program: _miss(program) or ())

    program = best(options.optimize)
    if options.optimize == "memory":
        fast = best("speed")
        if not _miss(fast) and (_miss(program) or not _saves_ram(program.plan, fast.plan)):
            program = fast
    if miss := _miss(program):
        raise McugenError(miss[1])
    return program


def _left_for_calc(options: Options, functions: PublicFunctions) -> Options:
    added, ram, flash = functions.on(options.target), options.ram_limit, options.flash_limit
    return replace(
        options,
        ram_limit=ram and max(ram - functions.state_bytes - added.static - added.stack, 1),
        flash_limit=flash and max(flash - added.code - added.constants, 1),
    )


def _saves_ram(plan: Plan, other: Plan) -> bool:
    """Whether it surely takes less, although stacks are only estimated."""
    return plan.workspace_bytes <= other.workspace_bytes and plan.ram + STACK_DOUBT <= other.ram


def _forms(pruned: Graph, options: Options, inputs: Array | None, part: Part | None) -> list[_Form]:
    tries_rows = options.optimize == "memory" or options.ram_limit or not pruned.states

    def cycles(stage: Stage) -> float:
        return min((step.cycles for step in offers(Job(0, stage, options))), default=math.inf)

    columns = with_time_as_columns(pruned)
    rows = pruned if columns else with_time_as_rows(pruned)
    graphs = filter(None, (columns or pruned, rows if tries_rows else None))
    lowered = [lower_with_rings(graph, lambda rest: lower(rest, abilities), cycles) for graph in graphs]
    shares = live_shares(pruned, lowered[0].stages, inputs)
    live = {stage.nodes[0].name: share for stage, share in zip(lowered[0].stages, shares, strict=True)}

    def offered(form: Lowered) -> list[list[Step]]:
        jobs = [Job(at, stage, options, live.get(stage.nodes[0].name, 1)) for at, stage in enumerate(form.stages)]
        if not part:
            return list(map(offers, jobs))
        for storage in {view.storage for stage in form.stages for view in stage.inputs}:
            storage.name = part.prefix * (storage.home == "flash") + storage.name
        jobs = [replace(job, prefix=part.prefix, live=part.live(job)) for job in jobs]
        return sharing_weights(list(map(offers, jobs)), part)

    return [_Form(offered(form), form) for form in lowered]


def _ranked(graph: Graph, options: Options, forms: list[_Form]) -> Iterator[tuple[list[Pipeline], Lowered]]:
    """Schedules with their forms, the best first."""
    goal = Goal.of(graph, options, least_cycles(forms[0].offers))
    rankings = (
        zip(Selector(steps, lowered.scores.storage, goal, options).schedules(), itertools.repeat(lowered))
        for steps, lowered in forms
    )
    for (_, pipelines), lowered in heapq.merge(*rankings, key=lambda ranked: ranked[0][0]):
        yield pipelines, lowered


def _program(
    graph: Graph,
    options: Options,
    pipelines: list[Pipeline],
    lowered: Lowered,
    channels: dict[str, Array],
    functions: PublicFunctions,
) -> Program:
    steps, placements = [step for pipeline in pipelines for step in pipeline.steps], allocate(pipelines)
    read = dict.fromkeys(view.storage for step in steps for view in step.stage.inputs)
    constants = [storage for storage in read if storage.home == "flash"]
    workspace_bytes = max((buffer.offset + buffer.size for buffer in placements.values()), default=ALIGNMENT)
    constant_bytes = _constant_bytes(pipelines, constants)
    most = bounds(pipelines, functions)
    plan = Plan(
        cpu=options.cpu,
        layers=tuple(_layer(graph, step, channels) for step in steps),
        buffers=tuple(placements.values()),
        workspace_bytes=workspace_bytes,
        constant_bytes=constant_bytes + most.constants,
        stack_estimate=most.stack,
        code_estimate=most.code,
        state_bytes=functions.state_bytes,
        static_bytes=most.static,
        skips=any(step.skips for step in steps),
    )
    return Program(options, tuple(pipelines), placements, lowered, tuple(constants), plan)


def _layer(graph: Graph, step: Step, channels: dict[str, Array]) -> Layer:
    nodes = step.stage.nodes
    kept, whole = channels.get(nodes[-1].name), graph.by_name.get(nodes[0].name)  # a copy has its source's name
    return Layer(
        name=nodes[0].name,
        function=step.job.symbol,
        nodes=tuple(node.name for node in nodes),
        kernel=step.kernel,
        macs=whole.op.macs(graph.shapes[whole.name]) if whole and whole.op.kind == step.stage.op.kind else 0,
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
        fullest = max(program.schedule, key=lambda pipeline: pipeline.bytes)
        step = max(fullest.steps, key=lambda step: fullest.bytes_of(step.stage.output.storage) + step.scratch_bytes)
        return over, (
            f"the model needs about {plan.ram:,} B of RAM, {over:,} B over the limit of {options.ram_limit:,} B; "
            f"the peak is at layer {plan.layers[step.job.index].name!r}: give it fewer channels or a smaller input"
        )
    return None
