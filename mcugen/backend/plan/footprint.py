"""Estimates of the flash and stack that steps take. They lean high, as limits are judged by them."""

from collections.abc import Sequence

from mcugen.backend.plan import avr_footprint
from mcugen.backend.plan.schedule import Group
from mcugen.backend.step import Step

DRIVER_STACK, TURNS_STACK = 48, 32  # bytes
DRIVER_BYTES, CALL_BYTES, TURNS_BYTES = 200, 28, 200  # turns may call memset


def code_bytes(steps: list[Step], groups: Sequence[Group] = ()) -> int:
    target = steps[0].job.target
    if target.isa == "avr":
        return avr_footprint.code_bytes(steps, groups)
    routines = {routine for step in steps for routine in step.routines}
    code = sum(step.code_bytes + CALL_BYTES for step in steps) + sum(routine.code_bytes for routine in routines)
    library = 0 if steps[0].stage.output.quant else target.code.soft_float_bytes
    code += TURNS_BYTES * sum(bool(group.turns) for group in groups)
    return round((DRIVER_BYTES + code) * target.code.density) + library


def flash_bytes(steps: list[Step]) -> int:
    return sum(step.constant_bytes for step in steps) + code_bytes(steps)


def stack_bytes(groups: list[Group]) -> int:
    steps = [step for group in groups for step in group.steps]
    if steps[0].job.target.isa == "avr":
        return avr_footprint.stack_bytes(groups)
    return (
        DRIVER_STACK
        + max(TURNS_STACK + 2 * len(group.steps) if group.turns else 0 for group in groups)
        + max(step.stack for step in steps)
    )
