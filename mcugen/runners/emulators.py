"""Choosing the emulator for a CPU."""

from pathlib import Path

from mcugen.errors import UsageError, require
from mcugen.runners import simavr
from mcugen.runners.avr_runner import AvrRunner
from mcugen.runners.code import Code
from mcugen.runners.qemu_runner import QemuRunner
from mcugen.runners.runner import Build, Emulator
from mcugen.targets.cpus import find_cpu
from mcugen.targets.target import Target
from mcugen.toolchain.compilers import Compiler, compiler_for
from mcugen.toolchain.process import find_tool


def emulated_cpu(code: Code, name: str | None) -> Target:
    own = code.plan.target
    cpu = find_cpu(name or own.stand_in or own.name)
    if cpu.stand_in:
        raise UsageError(f"{cpu.name} cannot be emulated: name a CPU, such as {cpu.stand_in}")
    if code.plan.on(cpu).target.has("words") and not cpu.has("words"):
        raise UsageError(f"this export for {own.name} cannot run on an AVR: export with --target {cpu.name}")
    return cpu


def require_tools(cpu: Target, compiler: Compiler | None = None) -> None:
    """Raises McugenError if the CPU's compiler or emulator is not installed."""
    find_tool((compiler or compiler_for(cpu))[0])
    if cpu.isa == "avr":
        simavr.host_program("meter")
    elif cpu.emulation.program:
        find_tool(cpu.emulation.program)
    else:
        require("unicorn", "emulate")
        require("capstone", "emulate")


def open_emulator(code: Code, folder: Path, build: Build, cpu: Target) -> Emulator:
    """Raises what `require_tools` does."""
    require_tools(cpu, build.compiler)
    if cpu.isa == "avr":
        return AvrRunner(code.on(cpu), folder, build)
    if cpu.emulation.program:
        return QemuRunner(code, folder, build, cpu)
    from mcugen.runners.unicorn_runner import UnicornRunner

    return UnicornRunner(code, folder, build, cpu)
