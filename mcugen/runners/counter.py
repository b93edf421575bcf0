"""Counts an emulated call's cycles by layer, its waits for each chip's flash, and its stack.

The hooks are firmware/unicorn/counter.c, whose structures these mirror.
"""

import atexit
import ctypes
import functools
import itertools
import shutil
import tempfile
from collections.abc import Sequence
from ctypes import POINTER, c_int, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
import unicorn
from unicorn.arm_const import UC_ARM_REG_CPSR
from unicorn.unicorn_py3.unicorn import uclib

from mcugen.files import bundled
from mcugen.ir.numerics import Array
from mcugen.runners.calls import CodeFaultError
from mcugen.runners.machine import FLASH, STACK_BYTES, STACK_TOP, Machine
from mcugen.targets.cost import Flash
from mcugen.toolchain.compilers import build, host_compiler

Price = ctypes.CFUNCTYPE(None, c_uint32, c_uint32)


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class _Cache(ctypes.Structure):
    _fields_ = (
        *_fields(c_uint32, "sets ways"),
        ("clock", c_uint64),
        ("lines", POINTER(c_uint32)),
        ("used", POINTER(c_uint64)),
    )


class _Flash(ctypes.Structure):
    _fields_ = (
        *_fields(c_uint32, "line_shift wait_states prefetch"),
        *_fields(POINTER(_Cache), "code constants"),
        *_fields(c_uint32, "reads stalls"),
        ("waits", c_void_p),
    )


class _Counter(ctypes.Structure):
    _fields_ = (
        *_fields(c_uint32, "flash_start flash_bytes stack_bottom taken_branch flash_count"),
        *_fields(c_int, "stack_pointer status"),
        *_fields(c_uint32, "deepest layer next_address"),
        *_fields(c_void_p, "blocks running"),
        ("flashes", POINTER(_Flash)),
        ("cycles", c_void_p),
        ("price", Price),
        *_fields(c_void_p, "read_register write_register"),
    )


@functools.cache
def hooks() -> ctypes.CDLL:
    """Built once for this process."""
    folder = Path(tempfile.mkdtemp(prefix="mcugen-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    source, flags = bundled("firmware") / "unicorn" / "counter.c", ("-O2", "-shared", "-fPIC")
    return ctypes.CDLL(str(build(host_compiler(), [source], folder / "counter.so", flags)))


def _cache(flash: Flash, size: int, flash_bytes: int) -> Any:
    lines = size // flash.line_bytes
    ways = min(flash.ways or lines, lines)
    used = (c_uint64 * (flash_bytes // flash.line_bytes + 4))()  # a load may pass the end
    return ctypes.pointer(_Cache(lines // ways if ways else 1, ways, 0, (c_uint32 * lines)(), used))


def _flash(flash: Flash, waits: Array, flash_bytes: int) -> _Flash:
    code = _cache(flash, flash.code_cache_bytes, flash_bytes)
    constants = code if flash.shared_cache else _cache(flash, flash.data_cache_bytes, flash_bytes)
    shift = flash.line_bytes.bit_length() - 1
    return _Flash(shift, flash.wait_states, flash.prefetch, code, constants, 0, 0, waits.ctypes.data)


class Counter:
    """The caches keep what the last call left."""

    def __init__(self, machine: Machine, layers: int, flashes: Sequence[Flash]) -> None:
        self._machine, self._price, core = machine, machine.core.pricer(), machine.core
        self._counts = np.zeros((1 + len(flashes), max(layers, 1)), np.int64)
        size = machine.flash_end - FLASH
        self._blocks = np.zeros((size // 2 + 1, 4), np.uint32)
        for address, layer in machine.entries.items():
            self._blocks[(address - FLASH) // 2, 3] = layer + 1
        self._fault: CodeFaultError | None = None
        self._state = _Counter(
            *(FLASH, size, STACK_TOP - STACK_BYTES, core.taken_branch, len(flashes)),
            *(core.stack_pointer, UC_ARM_REG_CPSR, STACK_TOP, 0, 0, self._blocks.ctypes.data, None),
            (_Flash * len(flashes))(*map(_flash, flashes, self._counts[1:], itertools.repeat(size))),
            self._counts.ctypes.data,
            Price(self._on_new_block),
            *(ctypes.cast(function, c_void_p) for function in (uclib.uc_reg_read, uclib.uc_reg_write)),
        )
        self._attach(unicorn.UC_HOOK_BLOCK, hooks().on_block, FLASH, machine.flash_end - 1)
        self._attach(unicorn.UC_HOOK_MEM_READ | unicorn.UC_HOOK_MEM_WRITE, hooks().on_access, 0, STACK_TOP)
        machine.emulator.ctl_flush_tb()  # so that the hooks see code that has run before

    def _attach(self, kinds: int, hook: Any, first: int, last: int) -> None:
        """Unicorn's own `hook_add` would call back into Python."""
        engine, handle, state = self._machine.emulator._uch, ctypes.c_size_t(), ctypes.byref(self._state)
        if status := uclib.uc_hook_add(engine, ctypes.byref(handle), kinds, hook, state, first, last):
            raise unicorn.UcError(status)

    def _on_new_block(self, address: int, size: int) -> None:
        try:
            block = self._machine.priced(self._price, address, size)
            self._blocks[(address - FLASH) // 2, :3] = size, block.cycles, block.conditional
        except CodeFaultError as fault:  # C cannot pass it on
            self._fault = fault

    @property
    def stack(self) -> int:
        """The most bytes that any call has used."""
        return STACK_TOP - int(self._state.deepest)

    def take(self) -> Array:
        """Of the call that has just ended, by layer: the core's cycles, and then each flash's waits."""
        if self._fault:
            raise self._fault
        hooks().finish_block(ctypes.byref(self._state))
        counts = self._counts.copy()
        self._counts[...] = self._state.layer = 0
        return counts
