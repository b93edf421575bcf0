"""An emulated chip with a program in it. Unmapped pages and painted margins guard memory at no cost in speed."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import unicorn

from mcugen.backend.manifest import Layer
from mcugen.runners.calls import CodeFaultError
from mcugen.runners.cores import Core, Pricer
from mcugen.runners.cortex_timing import IT_REACH, BasicBlock
from mcugen.runners.runner import HANG
from mcugen.toolchain.elf import Image

RETURN, FLASH, RAM = 0x0700_0000, 0x0800_0000, 0x2000_0000
READ_ONLY, WRITABLE, LOG = 0x3000_0000, 0x6000_0000, 0x7000_0000  # the first two are for the caller's buffers
GAP = 1 << 18  # unmapped bytes between two of those
STACK_TOP, STACK_BYTES = 0x7F00_0000, 8 << 20  # as a host has; `classify` may keep a large output there
STACK_ALIGNMENT = 16
PAGE, PAINT = 0x1000, b"\xa5"
TRANSLATION_BYTES = 64 << 20  # Unicorn would reserve 1 GB
PATROL_SECONDS = 0.2
READ, WRITE = unicorn.UC_PROT_READ, unicorn.UC_PROT_WRITE


@dataclass(frozen=True)
class Buffer:
    """A caller's buffer, in pages of its own."""

    pages: range
    span: range
    writable: bool


class Machine:
    def __init__(self, core: Core, image: Image, layers: Sequence[Layer], *, static_ram: bool = True) -> None:
        """Without `static_ram`, writing any is a fault."""
        self.core, self.image = core, image
        self.layer: int | None = None  # the one whose function was entered last
        self.on_layer: Callable[[], None] = lambda: None
        self._interlude: Callable[[], None] | None = None
        self._free = {False: READ_ONLY, True: WRITABLE}
        self.emulator = unicorn.Uc(*core.architecture)
        self.emulator.ctl_set_cpu_model(core.model)
        self.emulator.ctl_set_tcg_buffer_size(TRANSLATION_BYTES)
        # Not UC_TLB_VIRTUAL: its stores are faster, but Unicorn 2.1 then runs some M3 and M4 code wrongly.
        self._load(static_ram)
        self._bad_access, self._deadline = "", math.inf
        self.emulator.hook_add(unicorn.UC_HOOK_MEM_INVALID, self._on_bad_access)
        indices = {layer.function: index for index, layer in enumerate(layers)}
        named = ((symbol.address, indices.get(name.partition(".")[0])) for name, symbol in image.functions.items())
        self.entries = {address: index for address, index in named if index is not None}  # of the layers' functions
        for address, index in self.entries.items():
            self.emulator.hook_add(unicorn.UC_HOOK_BLOCK, self._on_layer, index, address, address)

    def _load(self, static_ram: bool) -> None:
        ends = [section.address + section.size for section in self.image.sections]
        self.ram_end, self.flash_end = max(RAM, *ends), max(end for end in ends if end < RAM)
        self.map(RETURN, PAGE, READ | unicorn.UC_PROT_EXEC)
        self.map(FLASH, self.flash_end - FLASH, READ | unicorn.UC_PROT_EXEC)
        self.map(RAM, self.ram_end - RAM, READ | WRITE if static_ram else READ)
        self.map(STACK_TOP - STACK_BYTES, STACK_BYTES)
        for section in self.image.sections:
            self.emulator.mem_write(section.address, section.data)

    def map(self, start: int, size: int, rights: int = READ | WRITE) -> range:
        pages = range(start, start + size + -size % PAGE)
        if pages:
            self.emulator.mem_map(start, len(pages), rights)
        return pages

    def map_buffer(self, size: int, writable: bool) -> range:
        pages = self.map(self._free[writable], size, READ | WRITE if writable else READ)
        self._free[writable] = pages.stop + GAP
        return pages

    def fill(self, pages: range, data: bytes, offset: int = 0, writable: bool = True) -> Buffer:
        """Put data as near the unmapped page that follows as its misalignment allows, and paint the rest."""
        start = pages.stop - len(data)
        start -= (start - offset) % 4
        self.emulator.mem_write(pages.start, (PAINT * (start - pages.start) + data).ljust(len(pages), PAINT))
        return Buffer(pages, range(start, start + len(data)), writable)

    def read(self, start: int, size: int) -> bytes:
        return bytes(self.emulator.mem_read(start, size))

    def priced(self, price: Pricer, address: int, size: int) -> BasicBlock:
        reach = min(IT_REACH, address - FLASH)
        code = self.read(address - reach, reach + size)
        return price(code[reach:], address, code[:reach])

    def take(self, buffer: Buffer) -> bytes:
        """The buffer's bytes, if its margins are whole."""
        data = self.read(buffer.pages.start, len(buffer.pages))
        start, stop = buffer.span.start - buffer.pages.start, buffer.span.stop - buffer.pages.start
        if (data[:start] + data[stop:]).strip(PAINT):
            raise CodeFaultError("writes outside its buffers")
        return data[start:stop]

    @contextlib.contextmanager
    def watchdog(self, abandoned: threading.Event) -> Iterator[None]:
        """Stops calls that pass their time limits. Unicorn's own timeout starts a busy thread for each call."""

        def patrol() -> None:
            while not done.wait(PATROL_SECONDS):
                if time.monotonic() > self._deadline or abandoned.is_set():
                    self.emulator.emu_stop()

        done = threading.Event()
        threading.Thread(target=patrol, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def call(self, function: str, words: Sequence[int], floats: Sequence[int], seconds: float) -> tuple[int, int]:
        """Run a function to its return, under the `watchdog`. Gives the bits of a word and of a float result."""
        core, emulator = self.core, self.emulator
        stacked = b"".join(word.to_bytes(4, "little") for word in words[len(core.arguments) :])
        kept = {name: (register, 0x5A5A_0000 + register) for name, register in core.kept.items()}
        kept["sp"] = core.stack_pointer, STACK_TOP - len(stacked) & -STACK_ALIGNMENT
        if stacked:
            emulator.mem_write(kept["sp"][1], stacked)
        passed = *zip(core.arguments, words, strict=False), *zip(core.float_arguments, floats, strict=False)
        for register, value in (*passed, *kept.values()):
            emulator.reg_write(register, value)
        emulator.reg_write(core.link, RETURN | core.thumb_bit)
        self._run(self.image.functions[function].address, seconds)
        if changed := [name for name, (register, value) in kept.items() if emulator.reg_read(register) != value]:
            raise CodeFaultError(f"does not restore {', '.join(changed)}")
        return emulator.reg_read(core.arguments[0]), emulator.reg_read((core.float_arguments or core.arguments)[0])

    def _run(self, address: int, seconds: float) -> None:
        self.layer, self._deadline = None, time.monotonic() + seconds
        try:
            self.emulator.emu_start(address | self.core.thumb_bit, RETURN)
            while interlude := self._interlude:
                self._interlude = None
                interlude()
                self.emulator.ctl_flush_tb()
                self.emulator.emu_start(self.emulator.reg_read(self.core.counter) | self.core.thumb_bit, RETURN)
        except unicorn.UcError as error:
            raise CodeFaultError(self._bad_access or self._describe(error), layer=self.layer) from error
        finally:
            self._deadline = math.inf
        if self.emulator.reg_read(self.core.counter) != RETURN:
            raise CodeFaultError(HANG, layer=self.layer)

    def pause(self, interlude: Callable[[], None]) -> None:
        """From a hook on a block: stop before it, and go on after the interlude, which may add and remove hooks."""
        self._interlude = interlude
        self.emulator.emu_stop()

    def _describe(self, error: "unicorn.UcError") -> str:
        if error.errno == unicorn.UC_ERR_EXCEPTION and self.core.traps_unaligned:
            return f"makes an unaligned access, or another fault on a {self.core.name}"
        return f"crashes: {error}"

    def _on_layer(self, _emulator: object, _address: int, _size: int, index: int) -> None:
        self.layer = index
        self.on_layer()

    def _on_bad_access(self, _emulator: object, kind: int, address: int, *_: object) -> bool:
        if kind == unicorn.UC_MEM_WRITE_PROT:
            target = "its input" if address >= READ_ONLY else "static memory" if address >= RAM else "flash"
            self._bad_access = f"writes {target}"
        else:
            self._bad_access = outside(address)
        return False


def outside(address: int) -> str:
    return f"reaches outside its buffers, at {address:#x}"
