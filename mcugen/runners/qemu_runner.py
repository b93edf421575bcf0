"""Runs the cross-compiled C in QEMU, for CPUs that Unicorn lacks, and counts its instructions.

Nothing here knows a CPU: its file names the QEMU and the machine, and firmware/qemu has the machine's start-up code.
"""

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mcugen.backend.interface import PUSHING, Function, unpack
from mcugen.files import bundled, scratch_folder
from mcugen.ir.numerics import Array
from mcugen.runners.calls import Call, calls_of, typical_call
from mcugen.runners.code import Code
from mcugen.runners.piped import PipedRunner
from mcugen.runners.runner import HANG, Build, Emulator, Footprint, Profile, PushProfile, once
from mcugen.targets.cost import Flash
from mcugen.targets.target import Target
from mcugen.toolchain import compilers, ziglang
from mcugen.toolchain.elf import Image, read_image
from mcugen.toolchain.frames import deepest_stacks
from mcugen.toolchain.process import ToolTimeoutError, complaint, run_tool

MACHINES = bundled("firmware") / "qemu"
OPTIONS = ("-nodefaults", "-display", "none", "-nic", "none", "-semihosting")
COUNTING = ("-icount", "shift=7")  # an instruction takes 2^7 ns, which is two ticks or more of the machine's timer
WRAPPED = 1 << 28  # instructions; a call that lacks so many of its layers' has outlasted the timer
FAULT_STATUS = 70  # machine.h's
PAINTED = 1 << 14  # bytes of stack, beyond what the plan expects
FLASH, RAM = 0x0800_0000, 0x2000_0000  # of programs that are linked only to be measured


class Measured(NamedTuple):
    replies: list[bytes]
    stack: int
    instructions: Array  # by call: up to each layer's marks, and after the last mark


class QemuRunner(PipedRunner, Emulator):
    """The model is compiled as the build says. The harness, and each link, go to the CPU's own compiler."""

    def __init__(self, code: Code, folder: Path, build: Build, cpu: Target) -> None:
        super().__init__(code, folder, build, "qemu_pipe.c")
        self.cpu, self.platform = cpu, f"emulated {cpu.name}"
        self.macs_per_second = 1e8 if code.graph.precision == "int8" else 2e7
        self.compiler = build.compiler or compilers.compiler_for(cpu)
        for_linker = (flag for flag in build.extra if flag.startswith(("-m", "-flto")))
        self._linker = (*compilers.compiler_for(cpu), *for_linker)
        self._model = once(functools.partial(self._compile, self.source))
        self._runtime = once(self._compile_runtime)
        self._stacks = once(self._real_stacks)
        self._measuring = once(lambda: self._link_measuring("measuring", self.source))

    def _compile(self, source: Path) -> Path:
        flags = [*compilers.APART, *self.build.flags, "-c"]
        return compilers.build(self.compiler, [source], source.with_suffix(".o"), flags)

    def _compile_runtime(self) -> list[Path]:
        if not (name := self.cpu.emulation.runtime):
            return []
        compiler, flags = compilers.compiler_for(self.cpu), [*compilers.APART, "-O2", "-c"]
        return [compilers.build(compiler, [MACHINES / name], self.folder / "runtime.o", flags)]

    def _real_stacks(self) -> dict[str, int]:
        if not (flags := self.cpu.emulation.frame_flags):
            return {}
        return deepest_stacks(compilers.compiler_for(self.cpu), self.source, [self.build.level, *flags])

    def link(self, name: str, sources: Sequence[Path], defines: Sequence[str] = ()) -> Path:
        harness, source = sources
        machine, model = self.cpu.emulation.machine, self._model() if source == self.source else self._compile(source)
        flags = ["-O1", *defines, f"-I{MACHINES}", "-nostartfiles", f"-T{MACHINES / f'{machine}.ld'}"]
        sources = [harness, MACHINES / f"{machine}.c", model, *self._runtime()]
        if ziglang.is_it(self._linker):
            sources, flags = [*sources, MACHINES / "libc" / "libc.c"], [*flags, f"-I{MACHINES / 'libc'}"]
        return compilers.build(self._linker, sources, self.folder / f"{name}.elf", [*flags, *compilers.DROP_UNUSED])

    def _link_measuring(self, name: str, source: Path) -> Path:
        plan = self.code.plan
        sizes = {"PAINTED": plan.stack_estimate + PAINTED, "LAYERS": len(plan.layers)}
        return self.link(name, [self.harness, source], [f"-DMCUGEN_{key}={value}" for key, value in sizes.items()])

    def _image(self, name: str, functions: Iterable[Function]) -> Image:
        """Of a program that holds these functions and nothing else."""
        script = self.render("memory.ld", flash=FLASH, ram=RAM)
        kept = compilers.keeping([function.symbol for function in functions])
        flags = [*compilers.DROP_UNUSED, "-nostdlib", f"-T{script.name}", *kept]
        objects, output = [self._model(), *self._runtime()], self.folder / f"{name}.elf"
        return read_image(compilers.build(self._linker, objects, output, flags, ["-lc", "-lgcc"]))

    def exchange(self, program: Path, requests: bytes, samples: int) -> tuple[bytes, str | None]:
        replies, _, failure = self._boot(program, requests, samples)
        return replies, failure

    def _boot(self, program: Path, requests: bytes, samples: int, *options: str) -> tuple[bytes, bytes, str | None]:
        """The replies, the measurements, and what went wrong."""
        emulation, failure = self.cpu.emulation, None
        command = [emulation.program, "-machine", emulation.machine, *OPTIONS, *emulation.options, *options]
        command += ["-kernel", f"../{program.name}"]
        with scratch_folder(self.folder) as name:
            for file, content in [("requests", requests), ("replies", b""), ("measures", b"")]:
                Path(name, file).write_bytes(content)
            try:
                result = run_tool(command, timeout=self.seconds_allowed(samples), cwd=Path(name), check=False)
                if result.returncode:
                    failure = f"crashes: {'a fault' if result.returncode == FAULT_STATUS else complaint(result)}"
            except ToolTimeoutError:
                failure = HANG
            return Path(name, "replies").read_bytes(), Path(name, "measures").read_bytes(), failure

    def _measure(self, program: Path, calls: Sequence[Call]) -> Measured:
        replies, counts, failure = self._boot(program, self.requests(calls), len(calls), *COUNTING)
        results = self.results(calls, replies, failure)
        rows = np.frombuffer(counts, "<i8").reshape(len(calls), -1)
        stack = max(int(rows[:, 0].max()), *(self._stacks().get(call.function.symbol, 0) for call in calls))
        return Measured(results, stack, rows[:, 1:])

    def profile(self, inputs: Array) -> Profile:
        calc = self.interface.calc
        calls, image = calls_of(calc, inputs, None), self._image("calc", [calc])
        whole = self._measure(self._measuring(), calls)
        marked = self._measure(self._link_measuring("marked", self.render("marked.c")), calls)
        counts = marked.instructions[:, : max(len(self.code.plan.layers), 1)].copy()
        # Marks change the code around them a little, so the largest layer takes up the difference.
        difference = whole.instructions[:, -1] - counts.sum(axis=1)
        counts[:, counts.sum(axis=0).argmax()] += np.where(difference < -WRAPPED, 0, difference)
        sizes = image.flash, image.static_ram, whole.stack
        return Profile(unpack(calc.results, whole.replies), counts, *sizes, image.functions, self.cpu.name)

    def profile_push(self, calls: Sequence[Call], first: int) -> PushProfile:
        image = self._image("push", [self.interface.functions[name] for name in PUSHING])
        replies, stack, instructions = self._measure(self._measuring(), calls)
        return PushProfile(replies, int(instructions[first:].sum()), image.flash, image.static_ram, stack)

    def time_decide(self, inputs: Array, flash: Flash | None) -> Array:
        calls = calls_of(self.interface.functions["decide"], inputs, None)
        return np.asarray(self._measure(self._measuring(), calls).instructions.sum(axis=1))

    def footprint(self, sample: Array) -> Footprint:
        image = self._image("all", self.interface.functions.values())
        calls = [typical_call(function, sample) for function in self.interface.stack_users]
        return Footprint(image.flash, image.static_ram, self._measure(self._measuring(), calls).stack)
