"""C for any CPU is two programs, of which the preprocessor keeps one: tiles need an `int` of 32 bits."""

from dataclasses import replace

from mcugen.backend.options import Options
from mcugen.backend.program import Program
from mcugen.backend.stream import compile as for_one_cpu
from mcugen.ir.model import Model

LARGEST_FLASH = 384 << 10  # bytes, of any AVR


def compile_model(model: Model, options: Options) -> Program:
    """With the target's fallback, unless no chip that needs it could hold the weights. The plan bounds both."""
    program = for_one_cpu.compile_model(model, options)
    if not (cpu := options.target.fallback) or program.plan.constant_bytes > LARGEST_FLASH:
        return program
    fallback = for_one_cpu.compile_model(model, replace(options, cpu=cpu))
    decides = program.plan.decides and fallback.plan.decides
    program, fallback = (replace(each, plan=replace(each.plan, decides=decides)) for each in (program, fallback))
    return replace(program, plan=program.plan.covering(fallback.plan), fallback=fallback)
