"""The CPUs that Unicorn emulates: their registers, and what a block of their instructions costs."""

from collections.abc import Callable
from dataclasses import dataclass

import unicorn
from unicorn import arm_const as arm
from unicorn import riscv_const as riscv

from mcugen.runners.cortex_timing import BasicBlock, CortexTiming
from mcugen.targets.target import Target

Pricer = Callable[[bytes, int, bytes], BasicBlock]


@dataclass(frozen=True)
class Core:
    name: str
    architecture: tuple[int, int]
    model: int
    arguments: tuple[int, ...]  # the first also holds the result; further arguments go on the stack
    float_arguments: tuple[int, ...]  # likewise, where floats have registers of their own
    kept: dict[str, int]  # the registers that a function must restore, but for the stack pointer
    stack_pointer: int
    link: int
    counter: int
    thumb_bit: int
    pricer: Callable[[], Pricer]
    taken_branch: int  # cycles to refill the pipeline
    unaligned_faults: bool  # on the chip, for every instruction
    traps_unaligned: bool  # Unicorn finds them by itself


def core_of(cpu: Target) -> Core:
    return _riscv(cpu) if cpu.isa == "riscv" else _cortex(cpu)


def _cortex(cpu: Target) -> Core:
    kept = [f"r{number}" for number in range(4, 12)] + [f"s{number}" for number in range(16, 32) if cpu.has("fpu")]
    return Core(
        cpu.name,
        (unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB),
        getattr(arm, f"UC_CPU_{cpu.emulation.core}"),
        arguments=(arm.UC_ARM_REG_R0, arm.UC_ARM_REG_R1, arm.UC_ARM_REG_R2, arm.UC_ARM_REG_R3),
        float_arguments=(arm.UC_ARM_REG_S0, arm.UC_ARM_REG_S1) if cpu.has("fpu") else (),
        kept={register: getattr(arm, f"UC_ARM_REG_{register.upper()}") for register in kept},
        stack_pointer=arm.UC_ARM_REG_SP,
        link=arm.UC_ARM_REG_LR,
        counter=arm.UC_ARM_REG_PC,
        thumb_bit=1,
        pricer=lambda: CortexTiming(cpu).block,
        taken_branch=round(cpu.timings.branch) - 1,
        unaligned_faults=not cpu.has("unaligned"),
        traps_unaligned=cpu.isa == "thumb1",
    )


def _count_riscv_instructions(code: bytes, _address: int, _before: bytes) -> BasicBlock:
    count = offset = 0
    while offset < len(code):
        offset += 4 if code[offset] & 3 == 3 else 2
        count += 1
    return BasicBlock(count, frozenset(), conditional=False)


def _riscv(cpu: Target) -> Core:
    kept = ("gp", "tp", *(f"s{number}" for number in range(12)))
    return Core(
        cpu.name,
        (unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32),
        getattr(riscv, f"UC_CPU_{cpu.emulation.core}"),
        arguments=tuple(getattr(riscv, f"UC_RISCV_REG_A{number}") for number in range(8)),
        float_arguments=(),
        kept={register: getattr(riscv, f"UC_RISCV_REG_{register.upper()}") for register in kept},
        stack_pointer=riscv.UC_RISCV_REG_SP,
        link=riscv.UC_RISCV_REG_RA,
        counter=riscv.UC_RISCV_REG_PC,
        thumb_bit=0,
        pricer=lambda: _count_riscv_instructions,
        taken_branch=round(cpu.timings.branch) - 1,
        unaligned_faults=not cpu.has("unaligned"),
        traps_unaligned=False,
    )
