"""Uploading a sketch with arduino-cli, to a port that may then vanish and come back under another name."""

from collections.abc import Callable
from pathlib import Path

from mcugen.errors import UsageError
from mcugen.runners.board import arduino_cli, devices, programmer
from mcugen.runners.board.arduino_cli import BUILD, TOOL, Detected, Port, Uploaded, without_options
from mcugen.runners.board.devices import Device
from mcugen.runners.board.firmware import Firmware
from mcugen.targets.board import Board
from mcugen.toolchain.process import ToolTimeoutError


def _device(found: Detected) -> Device:
    port, kinds = found.port, " or ".join(match.name for match in found.matching_boards[:3])
    return Device(port.address, port.usb_id, kinds or port.usb_id or port.protocol)


def _is_board(found: Detected, board: Board) -> bool:
    assert board.arduino
    fqbns = [without_options(match.fqbn) for match in found.matching_boards]
    device = _device(found)
    is_known = without_options(board.arduino.fqbn) in fqbns or device.is_among(board.serial.usb_ids)
    return is_known and not device.is_among(devices.BRIDGES)


def _refuse_another(found: Detected, board: Board) -> None:
    """A board with no USB ID of its own may be wired to any port."""
    says_which = (
        found.matching_boards and found.port.protocol == "serial" and not _device(found).is_among(devices.BRIDGES)
    )
    if says_which and board.serial.usb_ids and not _is_board(found, board):
        raise devices.another_board(_device(found), board)


def choose_port(board: Board, named: str | None) -> Port:
    """The named port, unless it is known to be another board; or else the only one, if it says that it is this one."""
    attached = arduino_cli.attached()
    if named:
        found = next((each for each in attached if devices.is_same_port(each.port.address, named)), None)
        if found:
            _refuse_another(found, board)
        return found.port if found else Port(address=programmer.port_argument(named))
    serial = [each for each in attached if each.port.protocol == "serial" and each.port.usb_id]
    others = [each for each in attached if each.port.protocol not in ("serial", "network")]
    if any(_is_board(each, board) for each in others):  # a Teensy shows as one of each
        serial = [each for each in serial if not _is_board(each, board)]
    by_device = {_device(each): each for each in serial + others}
    device = devices.only_port(list(by_device))
    if _is_board(by_device[device], board):
        return by_device[device].port
    _refuse_another(by_device[device], board)
    raise devices.unidentified(device, board)


def upload_command(board: Board, port: str, folder: Path = Path()) -> tuple[str, ...]:
    assert board.arduino
    return arduino_cli.upload_command(board.arduino.fqbn, port, folder / BUILD)


def refuse_other_routes(board: Board, probe: str | None, drive: Path | None) -> None:
    if probe or drive:
        raise UsageError(f"{board.name} is programmed by {TOOL}: leave out --{'probe' if probe else 'drive'}")


def upload(board: Board, port: Port, firmware: Firmware) -> Callable[[], list[str]]:
    """Gives a function that lists, likeliest first, the serial ports on which the board may now be."""
    before = {device.name for device in devices.serial_ports()}
    command = upload_command(board, port.address, firmware.folder.absolute())  # a Teensy's loader runs elsewhere
    try:
        uploaded = arduino_cli.run(command, Uploaded, firmware.folder, programmer.PROGRAM_SECONDS)
    except ToolTimeoutError as error:
        raise programmer.failure(TOOL, board, firmware, "timeout") from error
    if uploaded.error:
        said = f"{uploaded.output.stdout}\n{uploaded.output.stderr}".strip()
        raise programmer.failure(TOOL, board, firmware, said or uploaded.error)
    known = [each.address for each in (uploaded.updated_upload_port, port) if each and each.protocol == "serial"]

    def candidates() -> list[str]:
        now = devices.serial_ports()
        new = [device.name for device in now if device.name not in before]
        own = [device.name for device in now if not known and device.is_among(board.serial.usb_ids)]
        return list(dict.fromkeys(known + new + own))

    return candidates
