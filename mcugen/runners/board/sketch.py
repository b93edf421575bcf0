"""Building the harness around an export as an Arduino sketch, and checking that it fits."""

import re
import shutil
from collections.abc import Callable
from pathlib import Path

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array
from mcugen.runners.board import arduino_cli
from mcugen.runners.board.arduino_cli import BUILD, SKETCH, TOOL, Compiled
from mcugen.runners.board.firmware import BIN, SAMPLE_BYTES, Firmware, Sources
from mcugen.runners.board.fit import check_fit, holds, too_large
from mcugen.store.export_folder import Export
from mcugen.targets.board import FIRMWARE, Board
from mcugen.targets.boards import port_source
from mcugen.toolchain.elf import read_image

SKETCH_TEXT = "// mcugen's test firmware. src/port.cpp has setup() and loop().\n"
IMAGES = (".elf", ".hex", ".bin", ".uf2")  # each core makes some of them
# What arduino-cli, a linker or teensy_size says of a sketch that is too large, and the words in it that mean RAM.
_TOO_LARGE = re.compile(
    r"region \S+ overflowed.*|\w+ section exceeds available space.*|program exceeds memory space"
    r"|section \S+ (will not fit in region|is not within region|[VL]MA .* overlaps).*|\w+ segment data does not fit"
)
_RAM = re.compile(r"(?i)ram|tcm|data section|\.bss|heap|stack|memory space")


def build_sketch(export: Export, board: Board, folder: Path, self_test: Callable[[], Array]) -> Firmware:
    """Build in an empty folder. A core takes long to build, so the number of stored samples is estimated."""
    assert board.arduino
    source = folder / SKETCH / "src"  # off the include path, where it could hide a core's own board.h
    sources = Sources(export, board, source)
    shutil.copyfile(port_source(board), source / "port.cpp")
    for name in ("harness.c", "port.h"):
        shutil.copyfile(FIRMWARE / name, source / name)
    (folder / SKETCH / f"{SKETCH}.ino").write_text(SKETCH_TEXT, encoding="utf-8")
    samples, command = sources.storable(self_test()), arduino_cli.compile_command(board.arduino.fqbn)
    own_ram, own_flash = board.harness(streams=bool(export.options.stride), decides=True)
    plan = sources.export.plan
    ram, flash = board.beside_core(plan.ram + sources.buffer_bytes + own_ram, plan.flash + own_flash)
    room = min(max(board.memory.flash_bytes - flash, 0), SAMPLE_BYTES)
    for count in sorted({min(len(samples), room // samples.shape[1]), 0}, reverse=True):
        sources.render(samples[:count])
        compiled = arduino_cli.run(command, Compiled, folder)
        sizes = [section.size for section in (compiled.builder_result or arduino_cli.Built()).executable_sections_size]
        if len(sizes) >= 2:  # some cores state none, and the estimates stand
            flash, ram = sizes[0], sizes[1] + sources.stack_need
        if not (overflow := _overflow(compiled, board)) and (len(sizes) < 2 or holds(board, ram, flash)):
            break
    if len(sizes) >= 2:
        check_fit(export, board, flash, ram)
    if overflow and _RAM.search(overflow):
        raise too_large(export, board, flash, max(ram, board.memory.ram_bytes + 1), overflow)
    if overflow:
        raise too_large(export, board, max(flash, board.memory.flash_bytes + 1), ram, overflow)
    stack = board.memory.ram_bytes - ram + sources.stack_need if board.measures_stack else None
    return Firmware(folder, flash, ram, stack, count, (command,), _gather(board, folder))


def _overflow(compiled: Compiled, board: Board) -> str | None:
    """The words that say that the sketch is too large. Any other failure is an error."""
    assert board.arduino
    if not compiled.error:
        return None
    arduino_cli.check_core(compiled, board.arduino.fqbn, board.arduino.index_url)
    said = f"{compiled.compiler_err}\n{compiled.compiler_out}\n{compiled.error}"
    if overflows := [found[0].strip() for found in _TOO_LARGE.finditer(said)]:
        return next((words for words in overflows if "overflowed by" in words), overflows[0])
    lines = (line for line in compiled.compiler_err.splitlines() if re.search("error: |undefined ref", line))
    raise McugenError(f"{TOOL} could not build for {board.name}: {arduino_cli.one_line(next(lines, compiled.error))}")


def _gather(board: Board, folder: Path) -> tuple[str, ...]:
    """Give the images the names that other boards' have. The files to keep are those and the sketch."""
    for suffix in IMAGES:
        if (image := folder / BUILD / f"{SKETCH}.ino{suffix}").is_file():
            shutil.copyfile(image, folder / f"firmware{suffix}")
    if board.target.isa == "avr":
        sections = {section.name: section.data for section in read_image(folder / "firmware.elf").sections}
        (folder / BIN).write_bytes(b"".join(sections.get(name, b"") for name in (".text", ".rodata", ".data")))
    kept = (path for path in (*folder.glob("firmware.*"), *(folder / SKETCH).rglob("*")) if path.is_file())
    return tuple(sorted(path.relative_to(folder).as_posix() for path in kept))
