"""Estimates of the flash and stack that steps take. They lean high, as limits are judged by them."""

from collections.abc import Sequence

from mcugen.backend.plan import avr_footprint
from mcugen.backend.plan.schedule import Group
from mcugen.backend.step import Step

DRIVER_STACK, TURNS_STACK = 48, 32  # bytes
DRIVER_BYTES, CALL_BYTES, TURNS_BYTES = 200, 28, 200  # turns may call memset
SOFT_FLOAT_BYTES = {"cortex-m0": 3000, "cortex-m3": 1800, "rv32imc": 4800}  # from libgcc
CODE_SIZE = {"cortex-m0": 1.2, "rv32imc": 1.2}  # against Thumb-2, in which kernels estimate


def code_bytes(steps: list[Step], groups: Sequence[Group] = ()) -> int:
    cpu = steps[0].job.options.cpu
    if cpu == "avr":
        return avr_footprint.code_bytes(steps, groups)
    routines = {routine for step in steps for routine in step.routines}
    code = sum(step.code_bytes + CALL_BYTES for step in steps) + sum(routine.code_bytes for routine in routines)
    library = 0 if steps[0].stage.output.quant else SOFT_FLOAT_BYTES.get(cpu, 0)
    code += TURNS_BYTES * sum(bool(group.turns) for group in groups)
    return round((DRIVER_BYTES + code) * CODE_SIZE.get(cpu, 1)) + library


def flash_bytes(steps: list[Step]) -> int:
    return sum(step.constant_bytes for step in steps) + code_bytes(steps)


def stack_bytes(groups: list[Group]) -> int:
    steps = [step for group in groups for step in group.steps]
    if steps[0].job.options.cpu == "avr":
        return avr_footprint.stack_bytes(groups)
    return (
        DRIVER_STACK
        + max(TURNS_STACK + 2 * len(group.steps) if group.turns else 0 for group in groups)
        + max(step.stack for step in steps)
    )
