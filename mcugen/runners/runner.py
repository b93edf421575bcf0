"""What the host and the emulated chips share: builds of the C, traces and measurements."""

import functools
import struct
import threading
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np

from mcugen.emit.environment import render
from mcugen.errors import UsageError
from mcugen.ir.numerics import Array
from mcugen.runners.calls import Call
from mcugen.runners.code import Code
from mcugen.targets.cost import Flash
from mcugen.toolchain.compilers import LEVELS, Compiler
from mcugen.toolchain.elf import Symbol

Trace = dict[int, bytearray]  # one inference's results, by the layer's index
RECORD = struct.Struct("<HI")  # before each run of traced results: its layer, and its bytes
END_OF_TRACE = 0xFFFF
HANG = "does not return"
Result = TypeVar("Result")


@dataclass(frozen=True)
class Build:
    """How to compile."""

    level: str = "-O2"
    defines: tuple[str, ...] = ()
    extra: tuple[str, ...] = ()  # other flags
    compiler: Compiler | None = None  # None: the platform's usual one
    sanitize: bool = False  # on the host: AddressSanitizer and UndefinedBehaviorSanitizer

    def __post_init__(self) -> None:
        if self.level not in LEVELS:
            raise UsageError(f"unknown optimisation level {self.level!r}: choose from {', '.join(LEVELS)}")

    @property
    def flags(self) -> tuple[str, ...]:
        return self.level, *(f"-D{define}" for define in self.defines), *self.extra


@dataclass(frozen=True, eq=False)
class Profile:
    """Measurements of a program that holds `calc` and nothing else. Sizes are bytes."""

    outputs: Array
    cycles: Array  # by sample and layer
    flash: int
    static_ram: int
    stack: int
    functions: dict[str, Symbol]
    chip: str
    waits: dict[Flash, Array] = field(default_factory=dict)  # as `cycles`, for each of the CPU's that has any


@dataclass(frozen=True)
class Footprint:
    """Bytes that a program takes when it calls every public function."""

    flash: int
    static_ram: int
    stack: int
    calc_stack: int | None = None  # where both come from a painted stack, which misses bytes that are never written

    @property
    def ram(self) -> int:
        return self.static_ram + self.stack


@dataclass(frozen=True, eq=False)
class PushProfile:
    """Measurements of a program that runs the model through `push` alone. Sizes are bytes."""

    replies: list[bytes]
    cycles: int  # of the calls that were measured, together
    flash: int
    static_ram: int
    stack: int
    waits: dict[Flash, int] = field(default_factory=dict)


class Runner(ABC):
    """A `Callee` that builds the C itself. Runs may come from several threads, as each starts a program afresh."""

    platform: str  # in reports
    compiler: Compiler  # of the model
    macs_per_second: float  # roughly, to size the work
    has_words = True
    plain: Callable[[], object]  # each builds its program on first use
    traced: Callable[[], object]

    def __init__(self, code: Code, folder: Path, build: Build) -> None:
        self.code, self.interface, self.folder, self.build = code, code.interface, folder, build
        self.source = code.write(folder)
        self.abandoned = threading.Event()  # set, it asks calls in other threads to end soon

    @abstractmethod
    def run(self, calls: Sequence[Call]) -> list[bytes]: ...

    @abstractmethod
    def trace(self, calls: Sequence[Call]) -> list[Trace]:
        """Each layer's results in calls of `calc`. A fault ends the list with what was made before it."""

    def seconds_allowed(self, samples: int) -> float:
        """Long enough for a busy machine: only a hang takes longer."""
        return 10 + (500 if self.build.level == "-O0" else 100) * samples * self.code.work / self.macs_per_second

    def render(self, template: str, **context: object) -> Path:
        """Write a file of templates/harness/. The hyphen keeps its name from any model's."""
        path = self.folder / f"harness-{template}"
        text = render(f"harness/{template}.j2", name=self.code.name, interface=self.interface, **context)
        path.write_text(text, encoding="utf-8")
        return path

    def traced_source(self, log: int | None = None) -> Path:
        sizes = [np.dtype(layer.dtype).itemsize for layer in self.code.plan.layers]
        return self.render("traced.c", log=log, element_bytes=sizes)


class Emulator(Runner):
    @abstractmethod
    def profile(self, inputs: Array) -> Profile:
        """Measure `calc`, with the caller's buffers aligned. Raises CodeFaultError."""

    @abstractmethod
    def profile_push(self, calls: Sequence[Call], first: int) -> PushProfile:
        """Make calls of `push_block`, and measure those from `first` on. Raises CodeFaultError."""

    @abstractmethod
    def time_decide(self, inputs: Array, flash: Flash | None) -> Array:
        """The cycles of `decide` for each stored input, with the waits of this flash. Raises CodeFaultError."""

    @abstractmethod
    def footprint(self, sample: Array) -> Footprint:
        """Link every public function, and follow the stack through a call of each on one stored input."""


def once(make: Callable[[], Result]) -> Callable[[], Result]:
    """A function that makes its result on the first call, while calls from other threads wait."""
    lock, cached = threading.Lock(), functools.cache(make)

    def result() -> Result:
        with lock:
            return cached()

    return result


def read_trace(data: bytes, start: int = 0) -> tuple[Trace, int]:
    """One inference's records, and where they end."""
    trace: Trace = defaultdict(bytearray)
    while start + RECORD.size <= len(data):
        layer, size = RECORD.unpack_from(data, start)
        start += RECORD.size
        if layer == END_OF_TRACE:
            return trace, start
        trace[layer] += data[start : start + size]
        start += size
    return trace, len(data)
