"""Writing firmware to a board: with the board file's command, or by copying it to the board's USB drive."""

import os
import re
import shutil
from pathlib import Path
from subprocess import CompletedProcess

from mcugen.errors import McugenError, UsageError
from mcugen.runners.board.firmware import HEX, Firmware
from mcugen.targets.board import Board, Programmer
from mcugen.toolchain.process import MissingToolError, complaint, run_tool

PROGRAM_SECONDS = 600


def programmer_of(board: Board) -> Programmer:
    if not board.programmer:
        raise UsageError(f"{board.name} has no [programmer]: add one, or get the firmware with --dry-run -o FOLDER")
    return board.programmer


def program_command(board: Board, port: str | None, probe: str | None) -> tuple[str, ...]:
    """It runs in the firmware's folder, so no path passes through a programmer's own quoting rules."""
    programmer = programmer_of(board)
    if probe is not None and not (programmer.probe and "{probe}" in programmer.command):
        raise UsageError(f"{board.name} is not programmed through a probe: leave out --probe")
    if probe is not None and not re.fullmatch(r"\w[\w.:-]*", probe, re.ASCII):  # OpenOCD reads it as Tcl
        raise UsageError(f"{probe!r} is not a probe's ID: `mcugen doctor` lists them")
    if port and os.sep in port:
        port = str(Path(port).absolute())
    values = {"chip": board.chip, "port": port or "", "id": probe or "", "folder": str(board.file.parent)}
    arguments: list[str] = []
    for argument in programmer.command:
        arguments += (programmer.probe if probe else ()) if argument == "{probe}" else (argument,)
    return tuple(re.sub(r"\{(\w+)\}", lambda match: values.get(match[1], match[0]), text) for text in arguments)


def program(board: Board, command: tuple[str, ...], firmware: Firmware) -> None:
    try:
        result = run_tool(command, cwd=firmware.folder, timeout=PROGRAM_SECONDS, check=False)
    except MissingToolError as error:
        by_copy = "; or pass --drive with the board's USB drive" if programmer_of(board).drive_file else ""
        raise MissingToolError(f"{error}{by_copy}") from error
    if result.returncode:
        raise McugenError(
            f"{Path(command[0]).name} could not program {board.name} ({_last_error(result)}): "
            "check the cable, and close other programs that use the board"
        )


def _last_error(result: "CompletedProcess[bytes]") -> str:
    """Programmers report harmless errors before the one that stops them."""
    lines = (result.stdout + result.stderr).decode(errors="replace").splitlines()
    return next((line.strip() for line in reversed(lines) if "error" in line.lower()), complaint(result))


def check_drive(board: Board, drive: Path) -> None:
    if not (marker := programmer_of(board).drive_file):
        raise UsageError(f"{board.name} is not programmed through a USB drive: leave out --drive")
    if not (drive / marker).is_file():
        raise UsageError(f"{drive} is not the USB drive of {board.name}: it has no {marker}")


def copy_to_drive(firmware: Firmware, drive: Path) -> None:
    """The drive programs the chip as the file arrives, so there is no draft to rename."""
    with (firmware.folder / HEX).open("rb") as source, (drive / HEX).open("wb") as target:
        shutil.copyfileobj(source, target)
        target.flush()
        os.fsync(target.fileno())
