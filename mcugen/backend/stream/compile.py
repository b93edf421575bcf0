"""A model's `calc`, `decide` and `push`, together within the limits."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import product

from mcugen.backend.decision import call_bytes, counting_decide, decide_choices, public_functions, with_decision
from mcugen.backend.lower.prune import prune
from mcugen.backend.lower.trim import trim
from mcugen.backend.manifest import StreamPlan, is_within
from mcugen.backend.options import Options
from mcugen.backend.plan.bounds import EVENT_RAM, PublicFunctions, bounds
from mcugen.backend.plan.memory import ALIGNMENT
from mcugen.backend.plan.offers import Part
from mcugen.backend.program import Program, Stream, compile_graph, repeated_constants
from mcugen.backend.readings import Readings
from mcugen.backend.stream.segments import Chain, chains
from mcugen.errors import McugenError
from mcugen.ir.interpreter import quantize_input
from mcugen.ir.model import Model
from mcugen.ir.signal import Signal

MOST_CHAINS = 3  # that are compiled in vain, before the leanest
COUNTER_BYTES = 4


def compile_model(model: Model, options: Options) -> Program:
    """With `options.stride`, the program has a stream, and its plan counts that too.

    Hardly any firmware holds a large window for `calc` beside `push`, so there it is enough if each fits the limits.
    """
    graph, decision = model.graph, model.decision
    pruned, kept = prune(trim(graph))
    samples = quantize_input(graph, model.calibration.x) if model.calibration else None

    @functools.cache
    def calc(limited: Options) -> Program:
        program = compile_graph(graph, limited, samples, model.classes)
        return with_decision(program, pruned, decision.node(pruned, kept)) if decision else program

    if not (readings := Readings.of(model, options.stride)):
        return counting_decide(model, calc(options))
    ranked = chains(
        decision.added_to(pruned, kept) if decision else pruned, readings.signal, options.stride, options.optimize
    )
    leanest, each_fits = min(ranked, key=_held_bytes), None
    for chain in dict.fromkeys([*ranked[:MOST_CHAINS], leanest, *(chain for chain in ranked if chain[0].is_calc)]):
        if each_fits and chain[0].is_calc:  # which would keep the whole window
            continue
        for program in _attempts(model, chain, options, calc):
            plan, program = program.plan, replace(program, options=replace(options, cpu=program.options.cpu))
            if is_within(plan, options):
                return program
            if not readings.window_travels and plan.stream and is_within(plan.stream, options):
                each_fits = each_fits or program
    if each_fits:
        return each_fits
    calc(options)  # says what is wrong, if the model does not fit even alone
    raise McugenError(
        f"the model fits its limits only without push, which needs code and {_held_bytes(leanest):,} B more RAM "
        "to keep the window: raise the limits, or pass --stride 0"
    )


def _attempts(model: Model, chain: Chain, options: Options, calc: Callable[[Options], Program]) -> Iterator[Program]:
    """Ever leaner: with one workspace for both, with the weights of `calc`, and with a smaller `calc`."""
    signal, flash_over = Signal.of(model), 0
    for frugal, shrinks in ((False, False), (True, False), (True, True)):
        try:
            whole = calc(_leaving_room(options, chain, flash_over * shrinks))
            programs = _compiled(chain, whole, options, frugal)
        except McugenError:
            return
        for shares_workspace, decides in product(dict.fromkeys([chain[0].is_calc, True]), decide_choices(model)):
            yield (program := _joined(model, whole, Stream(signal, chain, programs, shares_workspace), decides))
        if (flash_over := program.plan.flash - (options.flash_limit or program.plan.flash)) <= 0:
            return


def _held_bytes(chain: Chain) -> int:
    return sum(segment.held_bytes for segment in chain)


def _leaving_room(options: Options, chain: Chain, flash: int) -> Options:
    added = PublicFunctions.for_push(len(chain), options.target)
    return replace(
        options,
        ram_limit=options.ram_limit and max(options.ram_limit - _held_bytes(chain) - added.stack, 1),
        flash_limit=options.flash_limit and max(options.flash_limit - added.code - flash, 1),
    )


def _compiled(chain: Chain, calc: Program, options: Options, frugal: bool) -> tuple[Program, ...]:
    programs, layers = [], {step.stage.nodes[0].name: step for step in calc.steps}
    for at, segment in enumerate(chain):
        if not segment.is_calc:
            ram = calc.options.ram_limit and calc.options.ram_limit + segment.ring_bytes  # it counts those itself
            origins = {node.name: segment.origins.get(node.name, node.name) for node in segment.graph.nodes}
            part = Part(f"push{at}_", origins, layers, frugal)
            programs.append(compile_graph(segment.graph, replace(options, ram_limit=ram, flash_limit=None), part=part))
    return tuple(programs)


def _joined(model: Model, calc: Program, stream: Stream, decides: bool) -> Program:
    """`calc`, with the bounds for a program that calls every function, and for one that only pushes."""
    own, plan = stream.programs, calc.plan
    buffers = sum(-(-segment.graph.inputs[0].bytes // ALIGNMENT) * ALIGNMENT for segment in stream.segments)
    last = stream.segments[-1]
    counters = len(stream.segments) + bool(last.warm_up) + (last.phases > 1)
    held = buffers + COUNTER_BYTES * counters + (last.phases * own[-1].plan.state_bytes if own else 0)
    workspace = max(program.plan.workspace_bytes for program in own or [calc])
    if stream.shares_workspace:
        workspace = max(workspace, plan.workspace_bytes)
    functions = public_functions(model, calc, decides)
    held += EVENT_RAM * functions.events
    repeated = functions.repeated + (0 if own else call_bytes(calc.whole_schedule))
    functions = replace(functions, segments=len(stream.segments), repeated=repeated)

    def bounded(programs: Sequence[Program]) -> tuple[int, int, int]:
        """Constants, code and stack."""
        constants = sum(program.constant_bytes for program in programs)
        constants -= sum(each.bytes for each in repeated_constants(programs))
        pipelines = [pipeline for program in programs for pipeline in program.schedule]
        most = bounds(pipelines, functions, programs[0].decision)
        return constants + most.constants, most.code, most.stack

    constants, code, stack = bounded([calc, *own])
    *flash, push_stack = bounded(own or [calc])
    runs = [last.stride if segment is not last else 1 for segment in stream.segments]
    facts = StreamPlan(
        stride=calc.options.stride,
        static_bytes=held + (0 if stream.shares_workspace else workspace),
        workspace_bytes=workspace,
        flash=sum(flash),
        ram=held + workspace + plan.state_bytes + plan.static_bytes + push_stack,
        macs=sum(count * segment.graph.macs() for count, segment in zip(runs, stream.segments, strict=True)),
    )
    plan = replace(
        plan,
        workspace_bytes=workspace if stream.shares_workspace else plan.workspace_bytes,
        constant_bytes=constants,
        code_estimate=code,
        stack_estimate=stack,
        skips=any(program.plan.skips for program in (calc, *own)),
        stream=facts,
        decides=decides,
    )
    return replace(calc, plan=plan, stream=stream)
