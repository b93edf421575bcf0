"""Runs the cross-compiled C in Unicorn: Cortex-M and RISC-V."""

import io
import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from mcugen.backend.interface import PUSHING, Function, unpack
from mcugen.backend.ports import Value
from mcugen.errors import McugenError
from mcugen.ir.numerics import Array
from mcugen.runners import machine
from mcugen.runners.calls import Call, CodeFaultError, calls_of, typical_call
from mcugen.runners.code import Code
from mcugen.runners.cores import core_of
from mcugen.runners.counter import Counter
from mcugen.runners.machine import Buffer, Machine
from mcugen.runners.runner import (
    HANG,
    RECORD,
    Build,
    Emulator,
    Footprint,
    Profile,
    PushProfile,
    Trace,
    once,
    read_trace,
)
from mcugen.runners.watch import SLOWDOWN, PartialWatch, Watch
from mcugen.targets.cost import Flash
from mcugen.targets.target import Target
from mcugen.toolchain import compilers
from mcugen.toolchain.elf import Image, read_image

WATCH_SECONDS = 0.6  # for the first samples of a check, of which one to four (every misalignment) are watched
WHOLE_WATCH_SECONDS = 10  # a call that would take longer to watch is watched in part:
PARTIAL_WATCH_CYCLES = 1_500_000  # for so many cycles, which its layers share equally
COUNTING_SLOWDOWN = 3  # against a call that is not counted
PAINTED = 1 << 16  # bytes of stack, beyond what the plan expects
SPARE_BYTES = 3  # for misalignment


class Caller:
    """Makes some calls in a row, on a machine of its own."""

    def __init__(
        self, runner: "UnicornRunner", image: Image, calls: Sequence[Call], watched: bool = False, partly: bool = False
    ) -> None:
        layers, self.runner, self.calls = runner.code.plan.layers, runner, calls
        self.seconds = runner.seconds_allowed(SLOWDOWN if watched and not partly else 1)
        self.machine = Machine(runner.core, image, layers, static_ram=not all(c.function.reentrant for c in calls))
        self.watch: Watch | None = None
        if watched:
            share = PARTIAL_WATCH_CYCLES // max(len(layers), 1)
            self.watch = PartialWatch(self.machine, share) if partly else Watch(self.machine)
        self._garbage = random.Random(0).randbytes
        self._buffers: dict[tuple[Value, int], Buffer] = {}

    def __iter__(self) -> Iterator[bytes]:
        """Each call's results, as it ends."""
        with self.machine.watchdog(self.runner.abandoned):
            for index, call in enumerate(self.calls):
                try:
                    yield self._call(call)
                except CodeFaultError as fault:
                    fault.call = index
                    raise

    def _call(self, call: Call) -> bytes:
        chip, function, arguments = self.machine, call.function, io.BytesIO(call.arguments)
        words, floats, buffers = list[int](), list[int](), dict[Value, Buffer]()
        for value, offset in zip(function.parameters, call.misalignments, strict=True):
            data = arguments.read(value.bytes) if value in function.arguments else None
            if value.role == "number" and data:
                (floats if self._in_float_register(value) else words).append(int.from_bytes(data, "little"))
            else:
                buffers[value] = self._buffer(value, data, offset, call.state)
                words.append(buffers[value].span.start)
        if self.watch:
            self.watch.begin(buffers.values())
        word, real = chip.call(function.symbol, words, floats, self.seconds)
        contents = {value: chip.take(buffer) for value, buffer in buffers.items() if buffer.writable}
        if (returned := function.returns) and returned.role == "text":
            contents[returned] = chip.image.string_at(word).ljust(returned.bytes, b"\0")
        elif returned:
            contents[returned] = (real if self._in_float_register(returned) else word).to_bytes(4, "little")
        return b"".join(contents[value][: value.bytes] for value in function.results)

    def _in_float_register(self, value: Value) -> bool:
        flags = *self.runner.compiler[1:], *self.runner.build.flags
        return value.dtype == "float32" and any(flag.endswith(("-mfloat-abi=hard", "-eabihf")) for flag in flags)

    def _buffer(self, value: Value, data: bytes | None, offset: int, state: int) -> Buffer:
        """With this data, or else with garbage. Only a state keeps what it held."""
        key, writable = (value, state if value.role == "state" else 0), value.role != "read"
        old = self._buffers.get(key)
        if not (old and value.role == "state"):
            pages = old.pages if old else self.machine.map_buffer(value.bytes + SPARE_BYTES, writable)
            self._buffers[key] = self.machine.fill(pages, data or self._garbage(value.bytes), offset, writable)
        return self._buffers[key]


class UnicornRunner(Emulator):
    plain: Callable[[], Image]
    traced: Callable[[], Image]

    def __init__(self, code: Code, folder: Path, build: Build, cpu: Target) -> None:
        super().__init__(code, folder, build)
        self.platform, self.core = f"emulated {cpu.name}", core_of(cpu)
        self.flashes = [flash for flash in cpu.flash if flash.wait_states]
        self.compiler = build.compiler or compilers.compiler_for(cpu)
        slow_floats = code.graph.precision == "float32" and not cpu.has("fpu")
        self.macs_per_second = 3e6 if slow_floats else 2e8 if code.graph.precision == "int8" else 5e7
        watch_seconds = SLOWDOWN * code.work / self.macs_per_second
        self.watched = int(np.clip(WATCH_SECONDS / watch_seconds, 1, 4))
        self.watched_partly = watch_seconds > WHOLE_WATCH_SECONDS
        self._script = self.render("memory.ld", flash=machine.FLASH, ram=machine.RAM)
        self.plain = once(lambda: self._link("plain", self.source, self.interface.functions.values()))
        self.traced = once(lambda: self._link("traced", self.traced_source(machine.LOG), [self.interface.calc]))

    def _link(self, name: str, source: Path, functions: Iterable[Function]) -> Image:
        kept = compilers.keeping(symbols := [function.symbol for function in functions])
        hosted = compilers.has_c_library(self.compiler) and "-ffreestanding" not in (*self.compiler, *self.build.flags)
        flags = [*compilers.DROP_UNUSED, *self.build.flags, "-nostdlib", f"-T{self._script.name}", *kept]
        libraries = ["-lc", "-lgcc"] if hosted else ["-ffreestanding", "-lgcc"]
        image = read_image(compilers.build(self.compiler, [source], self.folder / f"{name}.elf", flags, libraries))
        if missing := [symbol for symbol in symbols if symbol not in image.functions]:  # ziglang links without them
            raise McugenError(f"{self.source.name} does not define {missing[0]}: export again")
        return image

    def run(self, calls: Sequence[Call]) -> list[bytes]:
        calc = self.interface.calc
        only_calc = all(call.function is calc for call in calls)
        watched = [at for at, call in enumerate(calls) if only_calc and (call.sample or 0) < self.watched]
        # A whole watch needs a run of its own, as it would take too long to find a hang.
        caller = Caller(self, self.plain(), calls, watched=bool(watched) and self.watched_partly, partly=True)
        try:
            results = list(caller)
        except CodeFaultError as fault:
            if calls[fault.call].function is calc and str(fault) != HANG:  # a watched run can say more
                self._watch(calls, [fault.call])
            raise
        if watched and not caller.watch:
            self._watch(calls, watched)
        return results

    def _watch(self, calls: Sequence[Call], chosen: Sequence[int]) -> None:
        try:
            list(Caller(self, self.plain(), [calls[at] for at in chosen], watched=True, partly=self.watched_partly))
        except CodeFaultError as fault:
            fault.call = chosen[fault.call]
            raise

    def trace(self, calls: Sequence[Call]) -> list[Trace]:
        caller = Caller(self, self.traced(), calls)
        chip, graph = caller.machine, self.code.graph
        elements = sum(graph.size(layer.nodes[-1]) for layer in self.code.plan.layers)
        log, traces = chip.map(machine.LOG, 4 + elements * (RECORD.size + 4)), []

        def empty_log() -> Trace:
            used = int.from_bytes(chip.read(log.start, 4), "little")
            chip.emulator.mem_write(log.start, bytes(4))
            return read_trace(chip.read(log.start + 4, min(used, len(log) - 4)))[0]

        try:
            for _ in caller:
                traces.append(empty_log())
        except CodeFaultError:
            traces.append(empty_log())
        return traces

    def profile(self, inputs: Array) -> Profile:
        calc = self.interface.calc
        image, calls = self._link("calc", self.source, [calc]), calls_of(calc, inputs, None)
        caller = Caller(self, image, calls)
        replies, counts, stack = self._count(caller, iter(caller))
        waits, sizes = dict(zip(self.flashes, counts[1:], strict=True)), (image.flash, image.static_ram, stack)
        return Profile(unpack(calc.results, replies), counts[0], *sizes, image.functions, self.core.name, waits)

    def profile_push(self, calls: Sequence[Call], first: int) -> PushProfile:
        image = self._link("push", self.source, [self.interface.functions[name] for name in PUSHING])
        results = iter(caller := Caller(self, image, calls))
        uncounted = list(itertools.islice(results, first))
        replies, counts, stack = self._count(caller, results)
        cycles, *waits = counts.sum(axis=(1, 2)).tolist()
        sizes = image.flash, image.static_ram, stack
        return PushProfile(uncounted + replies, cycles, *sizes, dict(zip(self.flashes, waits, strict=True)))

    def time_decide(self, inputs: Array, flash: Flash | None) -> Array:
        decide = self.interface.functions["decide"]
        caller = Caller(self, self._link("decide", self.source, [decide]), calls_of(decide, inputs, None))
        cycles, *waits = self._count(caller, iter(caller))[1].sum(axis=2)
        return np.asarray(cycles + (dict(zip(self.flashes, waits, strict=True)).get(flash, 0) if flash else 0))

    def _count(self, caller: Caller, results: Iterator[bytes]) -> tuple[list[bytes], Array, int]:
        """The replies; the core's cycles and then each flash's waits, by call and layer; and the deepest stack."""
        counter = Counter(caller.machine, len(self.code.plan.layers), self.flashes)
        caller.seconds = self.seconds_allowed(COUNTING_SLOWDOWN)
        replies, counts = zip(*((reply, counter.take()) for reply in results), strict=True)
        return list(replies), np.stack(counts, axis=1), counter.stack

    def footprint(self, sample: Array) -> Footprint:
        image, depths = self.plain(), []
        painted = range(machine.STACK_TOP)[-min(self.code.plan.stack_estimate + PAINTED, machine.STACK_BYTES) :]
        for function in self.interface.stack_users:
            caller = Caller(self, image, [typical_call(function, sample)])
            caller.machine.fill(painted, b"")
            list(caller)
            depths.append(len(caller.machine.read(painted.start, len(painted)).lstrip(machine.PAINT)))
        return Footprint(image.flash, image.static_ram, max(depths), depths[0])
