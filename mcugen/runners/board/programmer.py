"""Writing firmware to a board: with the board file's command, or by copying it to the board's USB drive."""

import contextlib
import os
import re
import shutil
import time
from pathlib import Path

from mcugen.errors import McugenError, UsageError
from mcugen.runners.board.firmware import BIN, HEX, Firmware
from mcugen.targets.board import Board, Programmer
from mcugen.toolchain.process import MissingToolError, ToolTimeoutError, run_tool

PROGRAM_SECONDS, REMOUNT_SECONDS = 600, 10
MEGAS = ("atmega1280", "atmega2560")
USUAL_REMEDY = "check the cable, and close other programs that use the board"
REMEDIES = {  # by what the programmer prints
    r'invalid (subcommand "serial|command name "adapter)': "--probe needs OpenOCD 0.12 or later",
    r"LIBUSB_ERROR_NOT_(SUPPORTED|FOUND)": "on Windows, give the probe's first interface the WinUSB driver, with Zadig",
    r"LIBUSB_ERROR_ACCESS": "close other programs that use the probe; on Linux, install the programmer's udev rules",
    r"(?i)expected signature|wrong (--)?chip": "this is another kind of board: check --board and --port",
}


def programmer_of(board: Board) -> Programmer:
    if not board.programmer:
        raise UsageError(f"{board.name} has no [programmer]: add one, or get the firmware with --dry-run -o FOLDER")
    return board.programmer


def program_commands(board: Board, port: str | None, probe: str | None) -> list[tuple[str, ...]]:
    """They run in the firmware's folder, so no path passes through a programmer's own quoting rules."""
    programmer = programmer_of(board)
    if probe is not None and not (programmer.probe and "{probe}" in programmer.command):
        raise UsageError(f"{board.name} is not programmed through a probe: leave out --probe")
    if probe is not None and not re.fullmatch(r"\w[\w.:-]*", probe, re.ASCII):  # OpenOCD reads it as Tcl
        raise UsageError(f"{probe!r} is not a probe's ID: `mcugen doctor` lists them")
    values = {"chip": board.chip, "port": port_argument(port or ""), "id": probe or "", "folder": str(board.folder)}

    def filled(command: tuple[str, ...]) -> tuple[str, ...]:
        arguments: list[str] = []
        for argument in command:
            arguments += (programmer.probe if probe else ()) if argument == "{probe}" else (argument,)
        return tuple(re.sub(r"\{(\w+)\}", lambda match: values.get(match[1], match[0]), text) for text in arguments)

    return [filled(command) for command in (programmer.erase, programmer.command) if command]


def port_argument(port: str) -> str:
    """For a program that runs in another folder. Only a path changes: COM3 is none."""
    return str(Path(port).absolute()) if os.name != "nt" and Path(port).exists() and port else port


def program(board: Board, command: tuple[str, ...], firmware: Firmware) -> None:
    tool = Path(command[0]).name
    try:
        result = run_tool(command, cwd=firmware.folder, timeout=PROGRAM_SECONDS, check=False)
    except MissingToolError as error:
        by_copy = "; or pass --drive with the board's USB drive" if programmer_of(board).drive_file else ""
        raise MissingToolError(f"{error}{by_copy}") from error
    except ToolTimeoutError as error:
        raise failure(tool, board, firmware, "timeout") from error
    if result.returncode:
        raise failure(tool, board, firmware, (result.stdout + b"\n" + result.stderr).decode(errors="replace"))


def failure(tool: str, board: Board, firmware: Firmware, output: str) -> McugenError:
    """Programmers report harmless errors before the one that stops them."""
    lines = [line.strip() for line in reversed(output.splitlines()) if line.strip()] or ["it gave no reason"]
    cause = next((line for line in lines if "error" in line.lower()), lines[0])
    remedy = next((remedy for pattern, remedy in REMEDIES.items() if re.search(pattern, output)), USUAL_REMEDY)
    if board.chip in MEGAS and "timeout" in output and b"!!!" in (firmware.folder / BIN).read_bytes():
        remedy = 'an old Mega boot loader hangs on the bytes "!!!", which this firmware holds: burn a current one'
    return McugenError(f"{tool} could not program {board.name} ({cause}): {remedy}")


def check_drive(board: Board, drive: Path) -> str:
    """Gives the name of the file that marks it."""
    if not (marker := programmer_of(board).drive_file):
        raise UsageError(f"{board.name} is not programmed through a USB drive: leave out --drive")
    if not (drive / marker).is_file():
        raise UsageError(f"{drive} is not the USB drive of {board.name}: it has no {marker}")
    return marker


def copy_to_drive(board: Board, firmware: Firmware, drive: Path) -> None:
    """The drive programs the chip as the file arrives, so there is no draft to rename."""
    marker = check_drive(board, drive)
    with (firmware.folder / HEX).open("rb") as source, (drive / HEX).open("wb") as target:
        shutil.copyfileobj(source, target)
        target.flush()
        os.fsync(target.fileno())
    _await_remount(drive, marker)
    with contextlib.suppress(OSError):
        reason = " ".join((drive / "FAIL.TXT").read_text("ascii", "replace").split())
        raise McugenError(f"{board.name} refused the firmware ({reason}): check that --board names its version")


def _await_remount(drive: Path, marker: str) -> None:
    """The drive goes away, and returns without the file. Not every system mounts it again."""
    deadline = time.monotonic() + REMOUNT_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            names = {path.name.upper() for path in drive.iterdir()}
            if marker.upper() in names and HEX.upper() not in names:
                return
        time.sleep(0.1)
