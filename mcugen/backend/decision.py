"""A Decision as one more step beside those of `calc`, which stay as they are. It runs once the scores are made."""

from collections.abc import Sequence
from dataclasses import replace

from mcugen.backend.kernels import candidates
from mcugen.backend.lower.fuse import Stage
from mcugen.backend.manifest import is_within
from mcugen.backend.plan.bounds import PublicFunctions, bounds
from mcugen.backend.plan.footprint import CALL_BYTES, PIPELINE_BYTES
from mcugen.backend.plan.schedule import Pipeline
from mcugen.backend.program import Program
from mcugen.backend.step import Job
from mcugen.backend.storage import Storage, View
from mcugen.errors import McugenError
from mcugen.ir.graph import Graph, Node
from mcugen.ir.model import Model
from mcugen.ir.tensor import Tensor


def with_decision(program: Program, graph: Graph, node: Node) -> Program:
    """`graph` is the pruned one that the program runs. The plan does not count the step yet."""
    lowered, source = program.lowered, graph.inputs[0]
    views = {source.name: View(lowered.inputs[0], source.shape, source.quant), graph.scores: lowered.scores}
    inputs = tuple(views.get(name) or _last_input(program, graph.tensors[name]) for name in node.inputs)
    verdict = View(Storage("verdict", "int32", 2, "output"), (2,), node.quant)
    step = candidates(Job(len(program.steps), Stage((node,), inputs, (verdict,)), program.options))[0]
    return replace(program, decision=Pipeline((step,), (1,), None, {}, 0))


def _last_input(program: Program, tensor: Tensor) -> View:
    """Only the step that makes the scores can have left its input whole."""
    pipeline = program.schedule[program.pipelines_to_scores - 1]
    stage = pipeline.steps[-1].stage
    if pipeline.order or stage.inputs[0].size != tensor.size or not stage.inputs[0].layout.is_packed:
        raise McugenError(f"{tensor.name!r} is not kept until the scores are made")
    return stage.inputs[0]


def decide_choices(model: Model) -> tuple[bool, ...]:
    """Whether the C has `decide`, in the order to try. Where it only hands on the outputs, it gives way to limits."""
    if model.decision or model.alarm:
        return (True,)
    return (False,) if model.classifies and len(model.heads) == 1 else (True, False)


def counting_decide(model: Model, calc: Program) -> Program:
    """With `decide` in its plan."""
    for decides in decide_choices(model):
        functions = public_functions(model, calc, decides)
        most = bounds(list(calc.schedule), functions, calc.decision)
        plan = replace(calc.plan, constant_bytes=calc.constant_bytes + most.constants, decides=decides)
        if is_within(plan := replace(plan, code_estimate=most.code, stack_estimate=most.stack), calc.options):
            return replace(calc, plan=plan)
    raise McugenError(f"the model needs about {plan.flash:,} B of flash and {plan.ram:,} B of RAM, over the limits")


def public_functions(model: Model, calc: Program, decides: bool) -> PublicFunctions:
    functions, decision = PublicFunctions.of(model.graph, calc.lowered, model.classes), model.decision
    repeated = call_bytes(calc.schedule[calc.pipelines_to_scores :]) * decides
    return replace(functions, decides=decides, events=bool(decision and decision.events), repeated=repeated)


def call_bytes(pipelines: Sequence[Pipeline]) -> int:
    return sum(CALL_BYTES * len(each.steps) + PIPELINE_BYTES * bool(each.order) for each in pipelines)
