"""Follows every block and memory access of an emulated call, to find faults to the byte."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import unicorn
from unicorn.arm_const import UC_ARM_REG_CPSR

from mcugen.runners.calls import CodeFaultError
from mcugen.runners.cortex_timing import BasicBlock
from mcugen.runners.machine import PAGE, STACK_BYTES, STACK_TOP, Buffer, Machine, outside

IT_STATE = 0x0600_FC00  # in the status register
STACK_BOTTOM = STACK_TOP - STACK_BYTES
SLOWDOWN = 100  # against a call that is not watched


class Watch:
    """The two hooks run millions of times, so their common paths are kept short."""

    def __init__(self, machine: Machine) -> None:
        self.machine, self.core = machine, machine.core
        self._buffers: dict[int, Buffer] = {}  # the caller's, by the number of each of their pages
        self.cycles: Counter[int | None] = Counter()  # roughly, of the last call, by layer
        self._price = self.core.pricer()
        self._blocks: dict[tuple[int, int], BasicBlock] = {}
        self._block = BasicBlock(0, frozenset(), conditional=False)
        self._next = 0
        self._ram_end = machine.ram_end
        self._attach()

    def _attach(self) -> None:
        first = self._ram_end if self.core.traps_unaligned else 0
        accesses = unicorn.UC_HOOK_MEM_READ | unicorn.UC_HOOK_MEM_WRITE
        self._hooks = [
            self.machine.emulator.hook_add(unicorn.UC_HOOK_BLOCK, self._on_block),
            self.machine.emulator.hook_add(accesses, self._on_access, None, first, STACK_TOP),
        ]

    def begin(self, buffers: Iterable[Buffer]) -> None:
        self._buffers = {page // PAGE: buffer for buffer in buffers for page in buffer.pages[::PAGE]}
        self.cycles = Counter()

    def _on_block(self, _emulator: object, address: int, size: int, _: object) -> None:
        layer = self.machine.layer
        if (block := self._blocks.get((address, size))) is None:
            block = self._blocks[address, size] = self.machine.priced(self._price, address, size)
        self.cycles[layer] += block.cycles
        self._block, self._next = block, address + size

    def _on_access(self, emulator: Any, kind: int, address: int, size: int, _value: int, _: object) -> None:
        if self._ram_end <= address < STACK_BOTTOM:
            self._check_bounds(kind, address, size)
        if address & (size - 1) & 3:
            self._check_unaligned(emulator.reg_read(self.core.counter), address)
        # A memory hook makes Unicorn 2.1 leave IT state behind, and it would skip a later instruction.
        if self._block.conditional and (status := emulator.reg_read(UC_ARM_REG_CPSR)) & IT_STATE:
            emulator.reg_write(UC_ARM_REG_CPSR, status & ~IT_STATE)

    def _check_bounds(self, kind: int, address: int, size: int) -> None:
        buffer = self._buffers.get(address // PAGE)
        if buffer and not buffer.writable and kind == unicorn.UC_MEM_WRITE:
            raise CodeFaultError("writes its input", layer=self.machine.layer)
        if not buffer or address < buffer.span.start or address + size > buffer.span.stop:
            raise CodeFaultError(outside(address), layer=self.machine.layer)

    def _check_unaligned(self, instruction: int, address: int) -> None:
        if self.core.unaligned_faults or instruction in self._block.word_aligned:
            what = f"makes an unaligned access at {address:#x}, a fault on a real {self.core.name}"
            raise CodeFaultError(what, layer=self.machine.layer)


class PartialWatch(Watch):
    """Follows only the first cycles of each layer, for a call that would take minutes to follow whole."""

    def __init__(self, machine: Machine, cycles_per_layer: int) -> None:
        super().__init__(machine)
        self._allowed, machine.on_layer = cycles_per_layer, self._on_layer

    def _on_layer(self) -> None:
        if not self._hooks and self.cycles[self.machine.layer] <= self._allowed:
            self.machine.pause(self._attach)

    def _on_block(self, emulator: object, address: int, size: int, _: object) -> None:
        after_branch = address != self._next  # so no IT instruction is under way
        if after_branch and self.cycles[self.machine.layer] > self._allowed:
            self.machine.pause(self._detach)
        else:
            super()._on_block(emulator, address, size, _)

    def _detach(self) -> None:
        while self._hooks:
            self.machine.emulator.hook_del(self._hooks.pop())
