"""Building a board's firmware around an export, and checking that it fits."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from mcugen.backend.interface import Interface
from mcugen.backend.readings import harness_bytes
from mcugen.emit.firmware import render_firmware
from mcugen.ir.numerics import Array
from mcugen.runners.board.fit import check_cpu, check_fit
from mcugen.runners.code import Code
from mcugen.store.export_folder import Export
from mcugen.targets.board import FIRMWARE, Board
from mcugen.targets.boards import port_source
from mcugen.toolchain.compilers import BUILD_SECONDS, DROP_UNUSED, compiler_for
from mcugen.toolchain.elf import read_image
from mcugen.toolchain.process import run_tool

ELF, HEX, BIN = FILES = ("firmware.elf", "firmware.hex", "firmware.bin")
STORED_SAMPLES = 4  # at most
SAMPLE_BYTES = 16 << 10  # for all stored samples; an object on AVR must stay under 32 KB
AVR_STACK, OTHER_STACK = 40, 176  # bytes that the harness and its interrupt add to the model's stack
SPARE_STACK = 2048  # beyond twice the estimate, where the RAM allows
ALIGNMENT_SLACK = 16


@dataclass(frozen=True)
class Firmware:
    """The FILES in a folder. Sizes are in bytes."""

    folder: Path
    flash: int
    ram: int  # variables, and the estimated stack
    stack: int  # the room that the stack has
    samples: int
    commands: tuple[tuple[str, ...], ...]  # they ran in the folder


def model_hash(export: Export) -> bytes:
    return bytes.fromhex(export.hash[:16])


def build_firmware(export: Export, board: Board, folder: Path, self_test: Callable[[], Array]) -> Firmware:
    """Build in an empty folder, with as many of the self-test's samples, a row of bytes each, as there is room for."""
    check_cpu(export, board)
    export = replace(export, plan=export.plan.on(board.target))
    code = Code.of(export)
    code.write(folder / "export")
    builder = _Builder(export, board, folder, code.interface)
    plan, buffers = export.plan, sum(harness_bytes(export.model, export.options.stride))
    least_flash, least_ram = plan.constant_bytes, plan.workspace_bytes + plan.state_bytes + buffers
    if least_flash > 2 * board.memory.flash_bytes or least_ram > 2 * board.memory.ram_bytes:
        check_fit(export, board, least_flash, least_ram, "at least ")  # avr-gcc cannot even compile such sizes
    samples = self_test()[: None if "calc" in code.interface.on_a_board.functions else 0]
    for level in ("-O2", "-Os"):
        builder.compile_model(level)
        bare = builder.link(samples[:0], 0)
        if bare.flash <= board.memory.flash_bytes and bare.ram <= board.memory.ram_bytes:
            break
    check_fit(export, board, bare.flash, bare.ram)
    room = min(board.memory.flash_bytes - bare.flash, SAMPLE_BYTES)
    for count in range(min(len(samples), room // samples.shape[1]), -1, -1):
        firmware = builder.link(samples[:count], builder.stack_room(bare))
        if firmware.flash <= board.memory.flash_bytes:  # the self-test's own code comes with the first sample
            break
    return firmware


class _Builder:
    """Every file is copied to the folder, so the commands hold no path that a compiler could misread."""

    def __init__(self, export: Export, board: Board, folder: Path, interface: Interface) -> None:
        self.export, self.board, self.folder, self.interface = export, board, folder, interface
        self.is_avr = board.target.isa == "avr"
        self.stack_need = export.plan.stack_estimate + (AVR_STACK if self.is_avr else OTHER_STACK)
        compiler = compiler_for(board.target)
        self.objcopy = compiler[0].removesuffix("gcc") + "objcopy"
        self.compiler = (*compiler, *([f"-mmcu={board.chip}"] if self.is_avr else []), *board.flags, *DROP_UNUSED)
        self.model_command: tuple[str, ...] = ()
        core = board.target.startup
        shared = [
            "harness.c",
            "port.h",
            *(("cores/runtime.c", f"cores/{core}", "cores/link.ld") if core else ()),
        ]
        for name in shared:
            shutil.copyfile(FIRMWARE / name, folder / Path(name).name)
        for path in (FIRMWARE / "ports").glob("*.h"):
            shutil.copyfile(path, folder / path.name)
        shutil.copyfile(port_source(board), folder / "port.c")
        self.sources = ("port.c", *(Path(name).name for name in shared if name.endswith(".c")))
        self.includes = ("-iquote", str(port_source(board).parent)) if board.port.endswith(".c") else ()

    def _run(self, *command: str) -> tuple[str, ...]:
        run_tool(command, cwd=self.folder, timeout=BUILD_SECONDS)
        return command

    def compile_model(self, level: str) -> None:
        source = f"export/{self.export.name}.c"
        self.model_command = self._run(*self.compiler, level, "-c", source, "-o", "model.o")

    def stack_room(self, bare: Firmware) -> int:
        """All free RAM on AVR. Elsewhere ample room, which leaves the image fit for a smaller emulator if it can."""
        ram = self.board.memory.ram_bytes
        if self.board.emulator and bare.ram <= (emulated := self.board.emulator.ram_bytes or ram):
            ram = min(ram, emulated)
        free = ram - (bare.ram - self.stack_need)
        return free if self.is_avr else min(free, 2 * self.stack_need + SPARE_STACK) & -ALIGNMENT_SLACK

    def _layout(self, stack: int) -> tuple[str, ...]:
        """The linker is given no limits, so that a refusal can say by how much the model is too large."""
        if self.is_avr:
            return ("-Wl,--defsym=__DATA_REGION_LENGTH__=0xf000,--defsym=__TEXT_REGION_LENGTH__=0x400000",)
        memory = self.board.memory
        symbols = {"FLASH_START": memory.flash_start, "RAM_START": memory.ram_start, "STACK_BYTES": stack}
        defined = ",".join(f"--defsym={name}={value:#x}" for name, value in symbols.items())
        return ("-ffreestanding", "-nostdlib", f"-Wl,{defined}", "-T", "link.ld", "-lgcc")

    def link(self, samples: Array, stack: int) -> Firmware:
        for name, text in render_firmware(self.board, self.interface, model_hash(self.export), samples).items():
            (self.folder / name).write_text(text, encoding="utf-8")
        commands = (
            self.model_command,
            self._run(*self.compiler, "-Os", *self.includes, "model.o", *self.sources, *self._layout(stack), "-o", ELF),
            self._run(self.objcopy, "-O", "ihex", "-j", ".text", "-j", ".data", ELF, HEX),
            self._run(self.objcopy, "-O", "binary", "-j", ".text", "-j", ".data", ELF, BIN),
        )
        ram = read_image(self.folder / ELF).static_ram + self.stack_need
        return Firmware(self.folder, (self.folder / BIN).stat().st_size, ram, stack, len(samples), commands)
