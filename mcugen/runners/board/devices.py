"""The serial ports and debug probes that are attached, and choosing among them without guessing."""

import contextlib
import fnmatch
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from serial.tools import list_ports

from mcugen.errors import McugenError, UsageError, require
from mcugen.targets.board import Board, built_in_file
from mcugen.targets.boards import list_boards

BRIDGES = ("0403:*", "067b:*", "10c4:*", "1a86:*")  # USB serial chips, whose IDs say nothing of the board behind them


@dataclass(frozen=True)
class Device:
    name: str  # what --port or --probe takes
    usb_id: str
    description: str
    serial_number: str = ""  # of a port; a probe's own port has the probe's

    def __str__(self) -> str:
        return f"{self.name} ({self.description})"

    def is_among(self, usb_ids: Iterable[str]) -> bool:
        return any(fnmatch.fnmatchcase(self.usb_id, pattern.lower()) for pattern in usb_ids)


def serial_ports() -> list[Device]:
    """Those on USB: a computer's built-in ports are never a board."""
    return [
        Device(port.device, f"{port.vid:04x}:{port.pid:04x}", port.description, port.serial_number or "")
        for port in sorted(list_ports.comports())
        if port.vid is not None
    ]


def _usb_probes(usb_ids: Sequence[str]) -> list[Device]:
    """Raises McugenError without the `usb` extra."""
    found = []
    for usb in require("libusb_package", "usb").find(find_all=True) if usb_ids else ():
        device = Device("unknown", f"{usb.idVendor:04x}:{usb.idProduct:04x}", "no permission to read its ID")
        if device.is_among(usb_ids):
            with contextlib.suppress(OSError, ValueError, NotImplementedError):
                device = Device(_probe_id(usb.serial_number or "unknown"), device.usb_id, usb.product or "")
            found.append(device)
    return found


def _probe_id(serial_number: str) -> str:
    """An old ST-Link gives raw bytes, which OpenOCD takes in hexadecimal."""
    is_text = serial_number.isascii() and serial_number.isalnum()
    return serial_number if is_text else "".join(f"{ord(char) & 0xFF:02X}" for char in serial_number)


def _listed(devices: Sequence[Device]) -> str:
    return ", ".join(map(str, devices))


def is_same_port(one: str, other: str) -> bool:
    """Linux has links to a port, macOS two names for it, and Windows ignores case."""
    names = (os.path.realpath(name) if name.startswith("/") else name.upper() for name in (one, other))
    return len({name.replace("/dev/tty.", "/dev/cu.").removeprefix("\\\\.\\") for name in names}) == 1


def unidentified(port: Device, board: Board) -> UsageError:
    return UsageError(f"{port} does not identify itself as {board.name}: if it is, pass --port {port.name}")


def another_board(port: Device, board: Board) -> UsageError:
    return UsageError(f"{port} is another kind of board, not {board.name}: check --board and --port")


def only_port(ports: Sequence[Device]) -> Device:
    if len(ports) > 1:
        raise UsageError(f"several serial ports are attached: choose one with --port: {_listed(ports)}")
    if not ports:
        raise UsageError("no USB serial port is attached: plug the board in, name its --port, or try --emulate")
    return ports[0]


def port_to_read(board: Board | None = None) -> str:
    """The only port, or the only one of this kind of board."""
    ports = serial_ports()
    return only_port([port for port in ports if board and port.is_among(board.serial.usb_ids)] or ports).name


def port_to_overwrite(board: Board, named: str | None) -> str:
    """The named port, unless it is known to be another board; or else the only one, if it says that it is this one."""
    ports = serial_ports()
    port = next((port for port in ports if is_same_port(port.name, named)), None) if named else only_port(ports)
    if port and not port.is_among(board.serial.usb_ids):
        kinds = [other.name for other in list_boards() if port.is_among(other.serial.usb_ids)]
        is_built_in = board.file == built_in_file(board.name)  # a user's own board may hang on any other
        if kinds and is_built_in and not port.is_among(BRIDGES):
            raise another_board(Device(port.name, port.usb_id, " or ".join(kinds)), board)
        if not named:
            raise unidentified(port, board)
    return named or ports[0].name


def port_to_listen(board: Board, probe: str | None) -> str | None:
    """The port of a board that a probe programs; None if it has none, or needs an adapter."""
    if board.serial.adapter:
        return None
    ports = [port for port in serial_ports() if port.is_among(board.serial.usb_ids)]
    ports = [port for port in ports if (probe or "").lower() in port.serial_number.lower()]
    if len(ports) > 1:
        raise UsageError(f"several serial ports could be the board's: choose one with --port: {_listed(ports)}")
    return ports[0].name if ports else None


def visible_probes(usb_ids: Sequence[str]) -> tuple[list[Device], str | None]:
    """The probes, and a note if only those with a serial port could be seen."""
    try:
        return _usb_probes(usb_ids), None
    except McugenError as error:
        ports = {port.serial_number or "unknown": port for port in serial_ports() if port.is_among(usb_ids)}
        found = [Device(name, port.usb_id, port.description) for name, port in ports.items()]
        return found, f"probes without a serial port cannot be seen: {error}"


def check_one_probe(usb_ids: Sequence[str]) -> str | None:
    """Gives a note if some could not be counted."""
    found, note = visible_probes(usb_ids)
    if len(found) > 1:
        raise UsageError(f"several probes are attached: choose one with --probe: {_listed(found)}")
    return note
