"""The code and stack that steps take on an AVR, where a board's limits leave no room for a low guess.

The figures bound what avr-gcc makes at -O2 and -Os; benchmarks/footprints.py compares them with it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from mcugen.backend.options import Options
from mcugen.backend.plan.schedule import Pipeline
from mcugen.backend.step import Step


class Rates(NamedTuple):
    """For one kernel template."""

    growth: float  # times its own estimate of code
    loop_bytes: int  # of code, for each of its loops and borders
    stack: int  # bytes, without what its loops add


RATES = {
    "avr": Rates(1, 55, 90),
    "direct": Rates(2.3, 60, 88),
    "binary": Rates(1.4, 70, 50),
    "decide": Rates(3, 0, 100),
    "elementwise": Rates(3, 10, 40),
    "global_pool": Rates(1.7, 10, 50),
    "micro_frontend": Rates(3.4, 20, 140),
    "moves": Rates(2.2, 30, 30),
    "pool": Rates(1, 70, 40),
    "resize": Rates(2.8, 30, 85),
    "ring_read": Rates(1.3, 30, 30),
    "softmax": Rates(3.7, 20, 70),
    "spectrogram": Rates(3.2, 20, 140),
    "statistics": Rates(3, 20, 150),
}
OTHER_RATES = Rates(4, 60, 100)
# Bytes for each use of a routine, which the compiler may copy into the layer, and for the helpers that it links once.
ROUTINE_BYTES = {
    "rescale_short": (40, 120),
    "rescale": (400, 130),
    "rescale_wide": (1100, 1400),
    "fixed_multiply": (0, 360),
    "fixed_reciprocal": (0, 0),
    "fixed_log": (550, 0),
}
ASSEMBLY = ("avr_types", "avr_sums", "avr_rescale", "knots")  # their sizes are counted, not guessed
ROUTINE_GROWTH, ROUTINE_CALL_BYTES = 4, 100  # of all other routines
LIBRARY_BYTES = {"float32": 1000, "int16": 250}
ENTRY_BYTES, CALL_BYTES, PIPELINE_BYTES = 200, 24, 60
FAR_GROWTH = 1.3  # on a chip with over 64 KB of flash, each read of a constant works out a longer address
SMALL_FLASH, SMALL_RAM = 1 << 16, 2560  # limits that point to a smaller chip
ROUTINE_STACK = {"rescale": 36, "rescale_wide": 132}  # where they stay functions of their own
ENTRY_STACK, LOOP_STACK, ARGUMENT_STACK = 4, 5, 4
CALL_STACK, SAVED_REGISTERS = 3, 22  # the driver keeps the layers' addresses in registers, which it first saves


def code_bytes(steps: list[Step], pipelines: Sequence[Pipeline] = ()) -> int:
    routines = {routine for step in steps for routine in step.routines}
    compiled = (
        ENTRY_BYTES + sum(map(_own_bytes, steps)) + PIPELINE_BYTES * sum(len(g.steps) + 1 for g in pipelines if g.order)
    )
    compiled *= 1 if _is_small_chip(steps[0].job.options) else FAR_GROWTH
    helpers = sum(ROUTINE_BYTES[name][1] for name in {routine.name for routine in routines} & ROUTINE_BYTES.keys())
    library = max(LIBRARY_BYTES.get(step.stage.output.dtype, 0) for step in steps)
    return round(compiled) + helpers + library + sum(each.code_bytes for each in routines if each.name in ASSEMBLY)


def stack_bytes(pipelines: list[Pipeline]) -> int:
    driver = min(sum(SAVED_REGISTERS if pipeline.order else CALL_STACK for pipeline in pipelines), SAVED_REGISTERS)
    driver += sum(2 * len(pipeline.steps) for pipeline in pipelines if pipeline.order)  # their next rows
    driver += ARGUMENT_STACK * max(step.further_inputs for pipeline in pipelines for step in pipeline.steps)
    return ENTRY_STACK + driver + max(_own_stack(step) for pipeline in pipelines for step in pipeline.steps)


def _is_small_chip(options: Options) -> bool:
    return (options.flash_limit or math.inf) <= SMALL_FLASH and (options.ram_limit or math.inf) <= SMALL_RAM


def _own_bytes(step: Step) -> float:
    rates = RATES.get(step.template, OTHER_RATES)
    copies = sum(
        ROUTINE_BYTES[each.name][0]
        if each.name in ROUTINE_BYTES
        else ROUTINE_CALL_BYTES + ROUTINE_GROWTH * each.code_bytes
        for each in step.routines
        if each.name not in ASSEMBLY
    )
    return CALL_BYTES + rates.growth * step.code_bytes + rates.loop_bytes * _loops(step) + copies


def _own_stack(step: Step) -> int:
    called = max((ROUTINE_STACK.get(routine.name, 0) for routine in step.routines), default=0)
    return RATES.get(step.template, OTHER_RATES).stack + LOOP_STACK * _loops(step) + called


def _loops(step: Step) -> int:
    """Along each axis: over the result, over the window, and a test for the border."""
    result, reach = step.stage.output, step.reach
    window = [*(span > 1 for span in reach.span), any(reach.padding[:2]), any(reach.padding[2:])] if reach else []
    return sum([result.rows > 1, result.width > 1, *window])
