"""Finding and reading board files: mcugen's own in firmware/boards, and its users'."""

import os
from pathlib import Path
from typing import Any

import msgspec

from mcugen import limits
from mcugen.errors import McugenError, UsageError
from mcugen.files import PathLike
from mcugen.targets.board import FIRMWARE, BoardEmulator, built_in_file
from mcugen.targets.board import Board as Board
from mcugen.targets.cpus import CPUS, find_cpu, flash_table, refuse_esp8266
from mcugen.toml_file import TOML_FILES, explain, overlaid, read_toml

STAND_IN = FIRMWARE / "stand_in"


def board_names() -> list[str]:
    return sorted(path.stem for path in (FIRMWARE / "boards").glob(TOML_FILES))


def find_board(board: Board | PathLike) -> Board:
    """A built-in board by its name, or a user's by the path of its TOML file."""
    if isinstance(board, Board):
        return board
    name = os.fspath(board)
    if name.lower() in board_names():
        return _read_board(built_in_file(name))
    if name.lower().endswith(".toml"):
        return _read_board(Path(name))
    refuse_esp8266(name)
    raise UsageError(f"unknown board {name!r}: choose from {', '.join(board_names())}, or give an FQBN or a .toml file")


def list_boards() -> list[Board]:
    """The built-in boards."""
    return [find_board(name) for name in board_names()]


def board_argument(board: Board) -> str:
    """What follows --board on a command line."""
    return board.name if board.file in (None, built_in_file(board.name)) else str(board.file)


def port_source(board: Board) -> Path:
    if not board.port:
        return FIRMWARE / "ports" / "arduino.cpp"
    return board.folder / board.port if board.port.endswith(".c") else FIRMWARE / "ports" / f"{board.port}.c"


def stand_in_for(cpu: str) -> BoardEmulator | None:
    machines = read_toml(STAND_IN / "machines.toml", limits.BOARD_FILE_BYTES)
    return msgspec.convert(machines.get(cpu), BoardEmulator | None)


def _read_board(path: Path) -> Board:
    table = _read_table(path)
    try:
        for key in ("file", "is_stand_in"):
            _expect(key not in table, f"the key `{key}`", "left out")
        _expect(len(path.stem.encode(errors="replace")) <= 64, "the file's name", "at most 64 bytes long")
        board = msgspec.convert({**table, "file": path.absolute()}, Board)
        _check(board)
    except msgspec.ValidationError as error:
        raise McugenError(f"{path}: {explain(error)}") from error
    except McugenError as error:
        raise McugenError(f"{path}: {error}") from error
    cpu = find_cpu(board.cpu).name
    emulator = board.emulator or (stand_in_for(cpu) if board.arduino else None)
    return msgspec.structs.replace(board, cpu=cpu, emulator=emulator)


def _read_table(path: Path) -> dict[str, Any]:
    """The file's keys over those of the board that it is based on."""
    table = read_toml(path, limits.BOARD_FILE_BYTES)
    if "flash" in table:
        try:
            table["flash"] = flash_table(table["flash"])
        except McugenError as error:
            raise McugenError(f"{path}: {error}") from error
    if "based_on" not in table:
        return table
    base = table.pop("based_on")
    if not isinstance(base, str) or base.lower() not in board_names():
        raise McugenError(f"{path}: based_on must be one of {', '.join(board_names())}")
    merged = _read_table(built_in_file(base))
    del merged["tested"], merged["title"]
    if "cpu" in table or "name" in _as_table(table.get("flash")):
        merged.pop("flash", None)
    elif "flash" in table:
        merged["flash"] = {key: value for key, value in merged.get("flash", {}).items() if key not in ("name", "mhz")}
    if "command" in _as_table(table.get("programmer")):
        merged.get("programmer", {}).pop("erase", None)
    if "arduino" in table and "arduino" not in merged:
        merged = {key: value for key, value in merged.items() if key not in ("port", "programmer", "settings")}
        if merged.get("emulator", {}).get("program") != "simavr":
            merged.pop("emulator", None)
    return overlaid(merged, table)


def _as_table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _expect(holds: bool, key: str, what: str) -> None:
    if not holds:
        raise McugenError(f"{key} must be {what}")


def _check(board: Board) -> None:
    cpu, memory = find_cpu(board.cpu), board.memory
    if board.arduino:
        own = board.port or board.flags or board.programmer
        _expect(not own, "port, flags and [programmer]", "left out of a file with [arduino]")
        return
    chips = [name for name, each in CPUS.items() if each.startup or each.isa == "avr"]
    _expect(cpu.name in chips, "cpu", f"a microcontroller's: one of {', '.join(chips)}; others need [arduino]")
    ports = ", ".join(sorted(path.stem for path in (FIRMWARE / "ports").glob("*.c")))
    has_port = os.path.isfile(port_source(board))  # noqa: PTH113 (Path.is_file raises for a name that is too long)
    _expect(
        has_port and board.port is not None, "port", f"one of {ports}, or the path of a .c file from this file's folder"
    )
    if cpu.isa != "avr":
        flash_end, ram_end = memory.flash_start + memory.flash_bytes, memory.ram_start + memory.ram_bytes
        apart = flash_end <= memory.ram_start or ram_end <= memory.flash_start
        _expect(apart, "flash and RAM", "apart: see memory.flash_start and memory.ram_start")
        _expect(max(flash_end, ram_end) <= 1 << 32, "flash and RAM", "within 4 GB")
