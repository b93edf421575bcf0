"""Choosing the emulator for a CPU."""

from pathlib import Path

from mcugen.errors import UsageError, require
from mcugen.runners import simavr
from mcugen.runners.avr_runner import AvrRunner
from mcugen.runners.code import Code
from mcugen.runners.runner import Build, Emulator
from mcugen.targets.cpus import Cpu, find_cpu
from mcugen.toolchain.process import find_tool

STAND_IN = "cortex-m4"  # runs portable code where no CPU is named


def emulated_cpu(code: Code, name: str | None) -> Cpu:
    cpu = find_cpu(name or (STAND_IN if code.plan.cpu == "portable" else code.plan.cpu))
    if cpu.compiler is None:
        raise UsageError(f"{cpu.name} cannot be emulated: name a CPU, such as {STAND_IN}")
    if cpu.name == "avr" and code.plan.cpu not in ("avr", "portable"):
        raise UsageError(f"an export for {code.plan.cpu} cannot run on an AVR: export with --target avr")
    return cpu


def open_emulator(code: Code, folder: Path, build: Build, cpu: Cpu) -> Emulator:
    """Raises McugenError if the CPU's compiler or emulator is not installed."""
    assert cpu.compiler
    find_tool(build.compiler[0] if build.compiler else cpu.compiler)
    if cpu.name == "avr":
        simavr.host_program("meter")
        return AvrRunner(code, folder, build)
    require("unicorn", "emulate")
    require("capstone", "emulate")
    from mcugen.runners.emulator import UnicornRunner

    return UnicornRunner(code, folder, build, cpu)
