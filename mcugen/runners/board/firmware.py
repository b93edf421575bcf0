"""Building a board's firmware around an export, and checking that it fits."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from mcugen.backend.readings import harness_bytes
from mcugen.emit.firmware import render_firmware
from mcugen.ir.numerics import Array
from mcugen.runners.board.fit import check_cpu, check_fit, check_stack, holds
from mcugen.runners.code import Code
from mcugen.store.export_folder import Export
from mcugen.targets.board import FIRMWARE, Board
from mcugen.targets.boards import STAND_IN, port_source
from mcugen.toolchain.compilers import BUILD_SECONDS, DROP_UNUSED, compiler_for, objcopy, run_compiler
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
    """Files in a folder. Sizes are in bytes."""

    folder: Path
    flash: int
    ram: int  # variables, and the estimated stack
    stack: int | None  # the room that the stack has, where it is measured
    samples: int
    commands: tuple[tuple[str, ...], ...]  # they ran in the folder
    files: tuple[str, ...] = FILES  # those worth keeping


def model_hash(export: Export) -> bytes:
    return bytes.fromhex(export.hash[:16])


class Sources:
    """The export's C and the generated headers, in a folder. What plainly cannot run on the board is refused first."""

    def __init__(self, export: Export, board: Board, folder: Path) -> None:
        check_cpu(export, board)
        export = replace(export, plan=export.plan.on(board.target))
        self.export, self.board, self.folder = export, board, folder
        plan, code = export.plan, Code.of(export)
        self.interface, self.buffer_bytes = code.interface, sum(harness_bytes(export.model, export.options.stride))
        self.stack_need = plan.stack_estimate + (AVR_STACK if board.target.isa == "avr" else OTHER_STACK)
        least_flash, least_ram = plan.constant_bytes, plan.workspace_bytes + plan.state_bytes + self.buffer_bytes
        if not holds(board, least_ram // 2, least_flash // 2):
            check_fit(export, board, least_flash, least_ram, "at least ")  # avr-gcc cannot even compile such sizes
        check_stack(board, self.stack_need)
        code.write(folder / "export")

    def storable(self, samples: Array) -> Array:
        return samples if "calc" in self.interface.on_a_board.functions else samples[:0]

    def render(self, samples: Array) -> None:
        for name, text in render_firmware(self.board, self.interface, model_hash(self.export), samples).items():
            (self.folder / name).write_text(text, encoding="utf-8")


def build_firmware(export: Export, board: Board, folder: Path, self_test: Callable[[], Array]) -> Firmware:
    """Build in an empty folder, with as many of the self-test's samples, a row of bytes each, as there is room for.

    An Arduino board's is for its stand-in, and its sizes include the allowance for the real core.
    """
    sources = Sources(export, msgspec.structs.replace(board, is_stand_in=True) if board.arduino else board, folder)
    builder, samples = _Builder(sources), sources.storable(self_test())
    for level in ("-O2", "-Os"):
        builder.compile_model(level)
        bare = builder.link(samples[:0], 0)
        if holds(board, bare.ram, bare.flash):
            break
    check_fit(export, board, bare.flash, bare.ram)
    room = min(board.memory.flash_bytes - bare.flash, SAMPLE_BYTES)
    for count in range(min(len(samples), room // samples.shape[1]), -1, -1):
        firmware = builder.link(samples[:count], builder.stack_room(bare))
        if holds(board, firmware.ram, firmware.flash):  # the self-test's own code comes with the first sample
            break
    return firmware


class _Builder:
    """Every file is copied to the folder, so the commands hold no path that a compiler could misread."""

    def __init__(self, sources: Sources) -> None:
        self.sources, self.board, self.folder = sources, sources.board, sources.folder
        board, self.stack_need = sources.board, sources.stack_need
        self.is_avr = board.target.isa == "avr"
        compiler = compiler_for(board.target)
        self.compiler = (*compiler, *([f"-mmcu={board.chip}"] if self.is_avr else []), *board.flags, *DROP_UNUSED)
        self.model_command: tuple[str, ...] = ()
        core, port = board.target.startup, port_source(board)
        shared = [FIRMWARE / "harness.c", FIRMWARE / "port.h", *(FIRMWARE / "ports").glob("*.h")]
        shared += [FIRMWARE / "cores" / name for name in ("runtime.c", core)] if core else []
        shared += [STAND_IN / "Arduino.h", STAND_IN / "core.cpp"] if board.arduino else []
        for path in shared:
            shutil.copyfile(path, self.folder / path.name)
        shutil.copyfile(port, self.folder / f"port{port.suffix}")
        self.files = (f"port{port.suffix}", *(path.name for path in shared if path.suffix in (".c", ".cpp")))
        self.flags: tuple[str, ...] = ("-DARDUINO", "-I.", "-fno-exceptions") if board.arduino else ()
        self.flags += ("-iquote", str(port.parent)) if port.parent != FIRMWARE / "ports" else ()

    def _run(self, *command: str) -> tuple[str, ...]:
        run_tool(command, cwd=self.folder, timeout=BUILD_SECONDS)
        return command

    def compile_model(self, level: str) -> None:
        source = f"export/{self.sources.export.name}.c"
        self.model_command = run_compiler(self.compiler, [level, "-c", source, "-o", "model.o"], self.folder)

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
        memory = self.board.emulator if self.board.stand_in and self.board.emulator else self.board.memory
        symbols = {"FLASH_START": memory.flash_start, "RAM_START": memory.ram_start, "STACK_BYTES": stack}
        defined = "".join(f"{name} = {value:#x};\n" for name, value in symbols.items())  # ziglang has no --defsym
        (self.folder / "link.ld").write_bytes(defined.encode() + (FIRMWARE / "cores" / "link.ld").read_bytes())
        return ("-ffreestanding", "-nostdlib", "-T", "link.ld", "-lgcc")

    def link(self, samples: Array, stack: int) -> Firmware:
        self.sources.render(samples)
        arguments = ["-Os", *self.flags, "model.o", *self.files, *self._layout(stack), "-o", ELF]
        commands = (
            self.model_command,
            run_compiler(self.compiler, arguments, self.folder),
            self._run(*objcopy(self.compiler, "ihex"), ELF, HEX),
            self._run(*objcopy(self.compiler, "binary"), ELF, BIN),
        )
        own_ram = read_image(self.folder / ELF).static_ram + self.stack_need
        ram, flash = self.board.beside_core(own_ram, (self.folder / BIN).stat().st_size)
        return Firmware(self.folder, flash, ram, stack, len(samples), commands)
