"""Runs the cross-compiled C in Unicorn: Cortex-M and RISC-V."""

import random
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from mcugen.ir.numerics import Array
from mcugen.runners import machine
from mcugen.runners.code import Code, Function
from mcugen.runners.cores import core_of
from mcugen.runners.machine import Machine
from mcugen.runners.runner import (
    HANG,
    RECORD,
    Build,
    CodeFaultError,
    Emulator,
    Footprint,
    Profile,
    Trace,
    misalignments,
    once,
    read_trace,
)
from mcugen.runners.watch import SLOWDOWN, PartialWatch, Watch
from mcugen.targets.target import Target
from mcugen.toolchain import compilers
from mcugen.toolchain.elf import Image, read_image

WATCH_SECONDS = 0.6  # for the first samples of a check, of which one to four (every misalignment) are watched
WHOLE_WATCH_SECONDS = 10  # a call that would take longer to watch is watched in part:
PARTIAL_WATCH_CYCLES = 1_500_000  # for so many cycles, which its layers share equally
PAINTED = 1 << 16  # bytes of stack, beyond what the plan expects


class Caller:
    """Calls one public function on a machine of its own."""

    def __init__(
        self, runner: "UnicornRunner", image: Image, function: Function, *, watched: bool = False, partly: bool = False
    ) -> None:
        code = runner.code
        self.function, self.symbol = function, f"{code.name}_{function}"
        self.takes, self.gives = code.signature(function)
        self.seconds = runner.seconds_allowed(SLOWDOWN if watched and not partly else 1)
        self.abandoned = runner.abandoned
        self.machine = Machine(runner.core, image, code.plan.layers, static_ram=function in ("calc", "classify"))
        self.watch: Watch | None = None
        if watched:
            share = PARTIAL_WATCH_CYCLES // max(len(code.plan.layers), 1)
            self.watch = PartialWatch(self.machine, share) if partly else Watch(self.machine)
        self.workspace_bytes = code.plan.workspace_bytes if function == "calc_r" else 0
        self.garbage = random.Random(0)
        spare = 3  # bytes, for misalignment
        self.argument_pages = self.machine.map(machine.ARGUMENT, self.takes.size + spare, machine.READ)
        self.result_pages = self.machine.map(machine.RESULT, self.gives.size + spare)
        self.workspace_pages = self.machine.map(machine.WORKSPACE, self.workspace_bytes + spare)

    def run(self, arguments: Array, first: int | None, rows: Sequence[int] | None = None) -> Iterator[bytes]:
        """The result of each row of arguments, or of the given rows. Buffers are aligned if `first` is None."""
        packed = self.takes.pack(arguments)
        with self.machine.watchdog(self.abandoned):
            for row in range(len(packed)) if rows is None else rows:
                try:
                    yield self._call(packed[row], (0, 0) if first is None else misalignments(first + row))
                except CodeFaultError as fault:
                    fault.sample = row
                    raise

    def _call(self, argument: Array, offsets: tuple[int, int]) -> bytes:
        chip, garbage = self.machine, self.garbage.randbytes
        source = chip.fill(self.argument_pages, argument.tobytes(), offsets[0] * self.takes.dtype.itemsize)
        result = chip.fill(self.result_pages, garbage(self.gives.size), offsets[1] * self.gives.dtype.itemsize)
        workspace = chip.fill(self.workspace_pages, garbage(self.workspace_bytes), 0)
        if self.watch:
            self.watch.begin(source.span, result.span)
        returned = chip.call(self.symbol, [buffer.span.start for buffer in (source, result, workspace)], self.seconds)
        chip.take(workspace)
        return returned.to_bytes(4, "little") if self.function == "classify" else chip.take(result)


class UnicornRunner(Emulator):
    plain: Callable[[], Image]
    traced: Callable[[], Image]

    def __init__(self, code: Code, folder: Path, build: Build, cpu: Target) -> None:
        super().__init__(code, folder, build)
        self.place, self.core = f"emulated {cpu.name}", core_of(cpu)
        self.compiler = build.compiler or compilers.compiler_for(cpu)
        slow_floats = code.graph.precision == "float32" and not cpu.has("fpu")
        self.macs_per_second = 3e6 if slow_floats else 2e8 if code.graph.precision == "int8" else 5e7
        watch_seconds = SLOWDOWN * code.work / self.macs_per_second
        self.watched = int(np.clip(WATCH_SECONDS / watch_seconds, 1, 4))
        self.watched_partly = watch_seconds > WHOLE_WATCH_SECONDS
        self._script = self.render("memory.ld", flash=machine.FLASH, ram=machine.RAM)
        self.plain = once(lambda: self._link("plain", self.source, code.symbols))
        self.traced = once(lambda: self._link("traced", self.traced_source(machine.LOG), code.symbols[:1]))

    def _link(self, name: str, source: Path, symbols: Sequence[str]) -> Image:
        kept = [f"-Wl,-e,{symbols[0]}", *(f"-Wl,-u,{symbol},--require-defined={symbol}" for symbol in symbols)]
        hosted = compilers.has_c_library(self.compiler) and "-ffreestanding" not in (*self.compiler, *self.build.flags)
        flags = [*compilers.DROP_UNUSED, *self.build.flags, "-nostdlib", f"-T{self._script.name}", *kept]
        libraries = ["-lc", "-lgcc"] if hosted else ["-ffreestanding", "-lgcc"]
        return read_image(compilers.build(self.compiler, [source], self.folder / f"{name}.elf", flags, libraries))

    def call(self, function: Function, arguments: Array, first: int = 0) -> Array:
        rows = range(min(len(arguments), self.watched - first) if function == "calc" else 0)
        # A whole watch needs a run of its own, as it would take too long to find a hang.
        caller = Caller(self, self.plain(), function, watched=bool(rows) and self.watched_partly, partly=True)
        try:
            results = b"".join(caller.run(arguments, first))
        except CodeFaultError as fault:
            if function == "calc" and str(fault) != HANG:  # a watched run can say more
                self._watch(arguments, first, [fault.sample])
            raise
        if rows and not caller.watch:
            self._watch(arguments, first, rows)
        return caller.gives.unpack(results)

    def _watch(self, inputs: Array, first: int, rows: Sequence[int]) -> None:
        for _ in Caller(self, self.plain(), "calc", watched=True, partly=self.watched_partly).run(inputs, first, rows):
            pass

    def class_names(self) -> list[bytes]:
        chip, symbol = Machine(self.core, self.plain(), ()), f"{self.code.name}_class_name"
        with chip.watchdog(self.abandoned):
            found = [
                chip.call(symbol, [index], self.seconds_allowed(0)) for index in range(len(self.code.model.classes))
            ]
        return list(map(chip.image.string_at, found))

    def trace(self, inputs: Array, first: int = 0) -> list[Trace]:
        caller = Caller(self, self.traced(), "calc")
        chip, graph = caller.machine, self.code.graph
        elements = sum(graph.size(layer.nodes[-1]) for layer in self.code.plan.layers)
        log, traces = chip.map(machine.LOG, 4 + elements * (RECORD.size + 4)), []

        def empty_log() -> Trace:
            used = int.from_bytes(chip.read(log.start, 4), "little")
            chip.emulator.mem_write(log.start, bytes(4))
            return read_trace(chip.read(log.start + 4, min(used, len(log) - 4)))[0]

        try:
            for _ in caller.run(inputs, first):
                traces.append(empty_log())
        except CodeFaultError:
            traces.append(empty_log())
        return traces

    def profile(self, inputs: Array) -> Profile:
        image = self._link("calc", self.source, self.code.symbols[:1])
        outputs = b"".join(Caller(self, image, "calc").run(inputs, None))  # finds a hang far sooner than a watch
        caller = Caller(self, image, "calc", watched=True)
        assert caller.watch
        cycles = np.zeros((len(inputs), max(len(self.code.plan.layers), 1)), np.int64)
        for row, _ in enumerate(caller.run(inputs, None)):
            for layer, count in caller.watch.cycles.items():
                cycles[row, layer or 0] += count
        sizes = image.flash, image.static_ram, caller.watch.stack
        return Profile(caller.gives.unpack(outputs), cycles, *sizes, image.functions, self.core.name)

    def footprint(self, sample: Array) -> Footprint:
        image, depths = self.plain(), []
        painted = range(machine.STACK_TOP)[-min(self.code.plan.stack_estimate + PAINTED, machine.STACK_BYTES) :]
        measured: tuple[Function, ...] = ("calc", "classify", "quantize_input", "dequantize_output")
        for function in measured:
            caller = Caller(self, image, function)
            arguments = sample[None] if function in measured[:2] else np.full((1, caller.takes.count), 1.3)
            caller.machine.fill(painted, b"", 0)
            list(caller.run(arguments, None))
            depths.append(len(caller.machine.read(painted.start, len(painted)).lstrip(machine.PAINT)))
        return Footprint(image.flash, image.static_ram, max(depths), depths[0])
