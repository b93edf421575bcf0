"""A CPU, as data. The fields are the keys of a file in firmware/cpus."""

from statistics import fmean
from typing import Literal, get_args

import msgspec

from mcugen.targets.cost import Cost, Flash, Work
from mcugen.toml_file import TomlTable

Isa = Literal["c", "thumb1", "thumb2", "riscv", "xtensa", "avr"]  # "c": any that has a compiler
Feature = Literal[
    "words",  # int has 32 bits, and constants are read as any other memory is
    "barrel_shifter",  # a shift by any count is one instruction
    "wide_multiply",  # 32 by 32 to 64 bits
    "saturate",  # a clamp to a byte is one instruction
    "unaligned",  # a word may be loaded from any address
    "dsp",  # SMLAD and its kin, on two 16-bit halves
    "fpu",  # Arm's, of single precision
    "mve",  # Helium, Arm's 128-bit vectors for microcontrollers; only its integer part
    "vectors",  # the compiler may turn short loops into vector instructions
]
FEATURES = frozenset(get_args(Feature))


class CodeSize(TomlTable, frozen=True, kw_only=True):
    density: float = 1  # bytes for each byte of Thumb-2, in which kernels estimate
    instruction_bytes: float = 3.7  # on average, in a kernel
    soft_float_bytes: int = 0  # from libgcc, for a float model
    conversion_bytes: int = 0  # the part of it that converts an integer model's input and output
    division_bytes: int = 0  # from libgcc, to divide an int
    spill_bytes: int = 0  # of stack beyond Thumb-2's, for want of registers or for libgcc's floats


class Emulation(TomlTable, frozen=True, kw_only=True):
    core: str = ""  # Unicorn's UC_CPU_ name
    program: str = ""  # a QEMU, which then runs the C in Unicorn's place
    machine: str = ""  # QEMU's name for it, and that of its two files in firmware/qemu
    options: tuple[str, ...] = ()  # further ones, for that QEMU
    runtime: str = ""  # a C file in firmware/qemu, with the arithmetic that the compiler's libgcc lacks
    frame_flags: tuple[str, ...] = ()  # that give the real CPU's stack frames, where the emulated one's are smaller
    optional: bool = False  # the host runs the very same C, so `verify` can do without these tools
    unit: Literal["cycles", "instructions"] = "cycles"
    exact: bool = False
    method: str = "not measured"  # what `bench` says of its figures
    instructions: dict[str, int] = msgspec.field(default_factory=dict)  # cycles by mnemonics, where they are unusual


class Target(TomlTable, frozen=True, kw_only=True):
    name: str  # the file's stem; not a key
    aliases: tuple[str, ...] = ()  # other names that get this CPU's code
    isa: Isa
    features: frozenset[Feature] = frozenset()
    registers: int = 14  # that compiled code can use
    timings: Work  # cycles for one of each, without wait states
    flash: tuple[Flash, ...] = ()  # of its common chips, by their names in firmware/flash.toml; or a board's own
    code: CodeSize = CodeSize()
    compiler: str | None = None  # None: the host's
    flags: tuple[str, ...] = ()
    ziglang_flags: tuple[str, ...] = ()  # in place of those two; none if ziglang cannot build for it
    startup: str | None = None  # a file in firmware/cores, unless the compiler brings its own
    assembly_guard: tuple[str, ...] = ()  # the macros that a compiler sets for a CPU that runs this one's assembly
    narrow_guard: str = ""  # a test for #if: whether untuned C meets few registers and no wide multiply
    stand_in: str | None = None  # the CPU that is emulated, if this is no real one
    fallback: str | None = None  # the CPU whose C is in the same file, for compilers whose int has 16 bits
    emulation: Emulation = Emulation()

    def has(self, *features: Feature) -> bool:
        assert FEATURES.issuperset(features), features  # templates are not type-checked
        return self.features.issuperset(features)

    @property
    def is_tuned(self) -> bool:
        """Whether its C is meant for one kind of CPU."""
        return self.stand_in is None

    def suits(self, chip: "Target") -> bool:
        """Whether its C is right for that CPU: not tuned, or tuned for the same instructions."""
        return not self.is_tuned or (self.isa, self.features) == (chip.isa, chip.features)

    def cycles(self, cost: Cost | Work) -> float:
        """An estimate. A whole Cost includes wait states: the mean of its chips'."""
        if isinstance(cost, Work):
            return cost.cycles(self.timings)
        cycles = cost.work.cycles(self.timings)
        waits = [flash.waits(cost, cycles, self.code.instruction_bytes) for flash in self.flash]
        return cycles + (fmean(waits) if waits else 0)

    def behind(self, flash: Flash | None) -> "Target":
        """This CPU in one chip, if its flash is known."""
        return msgspec.structs.replace(self, flash=(flash,)) if flash else self
