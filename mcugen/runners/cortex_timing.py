"""The cycle model of Cortex-M: zero-wait-state timings from Arm's technical reference manuals."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import capstone
from capstone import arm

from mcugen.runners.calls import CodeFaultError
from mcugen.targets.target import Target

Instruction = Any  # capstone has no type annotations


def _ids(names: str) -> frozenset[int]:
    return frozenset(getattr(arm, f"ARM_INS_{name}") for name in names.split())


LOADS = _ids("LDR LDRB LDRH LDRSB LDRSH VLDR")
STORES = _ids("STR STRB STRH VSTR")
IMPLICIT_BASE = _ids("PUSH POP VPUSH VPOP")
MULTIPLE = IMPLICIT_BASE | _ids("LDM LDMDB STM STMDB VLDMIA VLDMDB VSTMIA VSTMDB")
WORD_ALIGNED = MULTIPLE | _ids("LDRD STRD VLDR VSTR")
IT_HIGH_BYTE, IT_REACH = 0xBF, 14  # bytes from an IT to the last instruction that it governs


@dataclass(frozen=True)
class BasicBlock:
    """A run of instructions without a branch."""

    cycles: int  # before the penalties for a taken branch and for unaligned accesses
    word_aligned: frozenset[int]  # the addresses of its instructions that fault on an unaligned access
    conditional: bool  # whether it may access memory under an IT instruction


class CortexTiming:
    def __init__(self, cpu: Target) -> None:
        self.has_it, self.timings = cpu.isa == "thumb2", cpu.timings
        self.fixed = {each: cycles for names, cycles in cpu.emulation.instructions.items() for each in _ids(names)}
        self.decoder = capstone.Cs(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS)
        self.decoder.detail = True

    def block(self, code: bytes, address: int, before: bytes) -> BasicBlock:
        """`before` is the code just below it: a block may start among the instructions that an IT there governs."""
        instructions: Sequence[Instruction] = list(self.decoder.disasm(code, address))
        if sum(instruction.size for instruction in instructions) != len(code):
            raise CodeFaultError(f"runs an unknown instruction near {address:#x}")
        accesses = [each for each in instructions if each.id in LOADS | STORES | WORD_ALIGNED]
        return BasicBlock(
            sum(map(self.cycles, instructions, [None, *instructions])),
            frozenset(each.address for each in accesses if each.id in WORD_ALIGNED),
            self.has_it and (IT_HIGH_BYTE in before or any(each.cc != arm.ARM_CC_AL for each in accesses)),
        )

    def cycles(self, instruction: Instruction, previous: Instruction | None) -> int:
        if instruction.id in MULTIPLE:
            listed = instruction.operands[0 if instruction.id in IMPLICIT_BASE else 1 :]
            return 1 + sum(2 if re.match(r"d\d", instruction.reg_name(each.reg)) else 1 for each in listed)
        if instruction.id in self.fixed:
            return self.fixed[instruction.id]
        if instruction.id in LOADS or instruction.id in STORES:
            return _pipelined_access(instruction, previous) if self.timings.load_run else round(self.timings.load)
        if instruction.id == arm.ARM_INS_VMOV and len(instruction.operands) > 2:
            return 2
        folded = instruction.id == arm.ARM_INS_IT and previous is not None and previous.size == 2
        return 0 if folded else 1


def _pipelined_access(instruction: Instruction, previous: Instruction | None) -> int:
    """A load or store overlaps an independent load, and waits for an address just computed."""
    memory = next(operand.mem for operand in instruction.operands if operand.type == arm.ARM_OP_MEM)
    address = {memory.base, memory.index} - {0}
    cycles = 1 if instruction.id in STORES and len(address) == 1 else 2
    if previous is None or previous.id in STORES or previous.id in MULTIPLE:
        return cycles
    if previous.id in LOADS:
        return cycles if previous.operands[0].reg in address else 1
    return cycles + bool(address & set(previous.regs_access()[1]))
