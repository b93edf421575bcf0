"""Runs the C's public functions on a simulated AVR."""

from collections.abc import Sequence
from pathlib import Path

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array
from mcugen.runners import avr
from mcugen.runners.calls import Call
from mcugen.runners.code import Code
from mcugen.runners.piped import PipedRunner
from mcugen.runners.runner import HANG, Build, Emulator, Footprint, Profile, PushProfile
from mcugen.targets.cost import Flash
from mcugen.toolchain import compilers
from mcugen.toolchain.process import MissingToolError, ToolTimeoutError


class AvrRunner(PipedRunner, Emulator):
    has_words = False

    def __init__(self, code: Code, folder: Path, build: Build) -> None:
        super().__init__(code, folder, build, "avr_pipe.c")
        self.chip = avr.choose_chip(code.plan.flash, code.plan.ram + self.interface.port_bytes)
        self.compiler = build.compiler or avr.avr_compiler(self.chip)
        self.platform = f"simulated {self.chip}"
        self.macs_per_second = 3e5 if code.graph.precision == "float32" else 2e6

    def link(self, name: str, sources: Sequence[Path]) -> Path:
        return compilers.build(self.compiler, sources, self.folder / f"{name}.elf", self.build.flags)

    def exchange(self, program: Path, requests: bytes, samples: int) -> tuple[bytes, str | None]:
        try:
            return avr.run_piped(program, self.chip, requests, self.seconds_allowed(samples)), None
        except ToolTimeoutError as error:
            return error.output, HANG
        except MissingToolError:
            raise
        except McugenError as error:
            return b"", f"crashes {error}"

    def profile(self, inputs: Array) -> Profile:
        run = avr.run_avr(self.code, inputs, self.build.flags)
        cycles = run.layer_cycles.copy() if self.code.plan.layers else 0 * run.cycles[:, None]
        cycles[:, 0] += run.cycles - cycles.sum(axis=1)  # the calls between the layers
        return Profile(run.outputs, cycles, run.flash, run.static_ram, run.stack, run.image.functions, run.chip)

    def profile_push(self, calls: Sequence[Call], first: int) -> PushProfile:
        return avr.measure_push(self.code, calls, first, self.build.flags, self.chip)

    def time_decide(self, inputs: Array, flash: Flash | None) -> Array:
        return avr.run_avr(self.code, inputs, self.build.flags, function="decide").cycles

    def footprint(self, sample: Array) -> Footprint:
        return avr.measure_footprint(self.code, sample, self.build.flags)
