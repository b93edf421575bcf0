"""Estimates of the flash and stack that steps take. They choose among kernels; `bounds` builds on them."""

from collections.abc import Sequence

from mcugen.backend.plan import avr_footprint
from mcugen.backend.plan.schedule import Pipeline
from mcugen.backend.step import Step
from mcugen.targets.target import Target

DRIVER_STACK, PIPELINE_STACK = 48, 32  # bytes
ARGUMENT_STACK = 8  # bytes: an address that is passed, and one that is kept meanwhile
DRIVER_BYTES, CALL_BYTES, PIPELINE_BYTES = 200, 28, 200  # a pipeline may call memset


def code_bytes(steps: list[Step], pipelines: Sequence[Pipeline] = ()) -> int:
    target = steps[0].job.target
    if target.isa == "avr":
        return avr_footprint.code_bytes(steps, pipelines)
    return word_code_bytes(steps, pipelines, target)


def word_code_bytes(steps: list[Step], pipelines: Sequence[Pipeline], target: Target, margin: float = 1) -> int:
    """On a 32-bit CPU."""
    routines = {routine for step in steps for routine in step.routines}
    code = sum(step.code_bytes + CALL_BYTES for step in steps) + sum(routine.code_bytes for routine in routines)
    library = 0 if steps[0].stage.output.quant else target.code.soft_float_bytes
    code += PIPELINE_BYTES * sum(bool(pipeline.order) for pipeline in pipelines)
    return round((DRIVER_BYTES + code) * target.code.density * margin) + library + sum(r.exact_bytes for r in routines)


def flash_bytes(steps: list[Step]) -> int:
    return sum(step.constant_bytes for step in steps) + code_bytes(steps)


def stack_bytes(pipelines: list[Pipeline]) -> int:
    steps = [step for pipeline in pipelines for step in pipeline.steps]
    if steps[0].job.target.isa == "avr":
        return avr_footprint.stack_bytes(pipelines)
    return (
        DRIVER_STACK
        + max(PIPELINE_STACK + 2 * len(pipeline.steps) if pipeline.order else 0 for pipeline in pipelines)
        + max(step.stack for step in steps)
        + ARGUMENT_STACK * max(step.further_inputs for step in steps)
    )
