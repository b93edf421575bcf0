"""Flash and RAM where ziglang builds the C. An export's own bounds hold for GCC, so these are measured."""

from dataclasses import replace
from pathlib import Path

from mcugen.errors import McugenError
from mcugen.files import scratch_folder
from mcugen.runners.calls import CodeFaultError
from mcugen.runners.code import Code
from mcugen.runners.emulators import open_emulator
from mcugen.runners.runner import Build, Emulator, Footprint
from mcugen.store.export_folder import Export
from mcugen.targets.target import Target
from mcugen.toolchain import ziglang
from mcugen.verify.probes import probe_inputs
from mcugen.verify.stream import last_stride

BOUNDED_LEVELS = ("-O2", "-Os")
UNSEEN_STACK = 64  # bytes: a frame's end may stay unwritten, and other inputs may take a deeper path in soft floats


def measure(runner: Emulator) -> Footprint:
    """Of every public function, on dense noise. Raises CodeFaultError."""
    sample = probe_inputs(runner.code.model, 1)
    footprint = runner.footprint(sample[0])
    pushed = runner.profile_push(*last_stride(runner.code, sample)[1:]).stack if runner.interface.stream else 0
    return replace(footprint, stack=max(footprint.stack, pushed))


def notes_on_bounds(runner: Emulator, flash: int | None = None, ram: int | None = None) -> list[str]:
    """What a user of ziglang must know of the export's figures. Sizes that are not given are measured."""
    plan = runner.code.plan
    if not ziglang.is_it(runner.compiler) or runner.build.level not in BOUNDED_LEVELS:
        return []
    if flash is None or ram is None:
        flash, ram = (footprint := measure(runner)).flash, footprint.ram
    return [
        f"built by {ziglang.NAME} it takes {real:,} B of {what}, more than the {stated:,} B that hold for GCC"
        for what, real, stated in (("flash", flash, plan.flash), ("RAM", ram, plan.ram))
        if real > stated
    ]


def with_measured_stack(export: Export, cpu: Target) -> Export:
    """With a stack bound that holds for this CPU's compiler, at either level that firmware is built at."""
    try:
        with scratch_folder() as scratch:
            folders = {level: Path(scratch, level.lstrip("-")) for level in BOUNDED_LEVELS}
            runners = [open_emulator(Code.of(export), folders[level], Build(level), cpu) for level in folders]
            stack = max(measure(runner).stack for runner in runners) + UNSEEN_STACK
    except CodeFaultError as fault:
        raise McugenError(f"the C {fault} on an emulated {cpu.name}: run `mcugen verify`") from fault
    except McugenError as error:
        raise McugenError(f"cannot measure the stack that {ziglang.NAME}'s build takes: {error}") from error
    return replace(export, plan=replace(export.plan, stack_estimate=max(export.plan.stack_estimate, stack)))
