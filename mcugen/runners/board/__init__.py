"""Opening a connection to a board that runs an export, real or emulated."""

import contextlib
from collections.abc import Iterator

from mcugen.errors import UsageError
from mcugen.files import PathLike
from mcugen.runners.board.emulators import emulator_link
from mcugen.runners.board.firmware import STORED_SAMPLES, Firmware, model_hash
from mcugen.runners.board.links import Link, serial_link
from mcugen.runners.board.protocol import Connection as Connection
from mcugen.runners.board.protocol import Timing
from mcugen.runners.code import Code
from mcugen.store.export_folder import Export
from mcugen.targets.board import Board, Serial
from mcugen.targets.boards import board_argument, board_names, find_board
from mcugen.toolchain.process import command_line

UNKNOWN_SERIAL = Serial(boot_seconds=2)  # it may be an Arduino
LATENCY_SECONDS = 0.5
EMULATOR_SLOWDOWN = 5  # allows for a busy host


def choose_board(export: Export, board: Board | PathLike | None) -> Board | None:
    """The given board, or the export's own if it is built in: a folder from elsewhere never picks a file to run."""
    if board is not None:
        return find_board(board)
    return find_board(export.board) if export.board and export.board in board_names() else None


def required_board(export: Export, board: Board | PathLike | None) -> Board:
    if chosen := choose_board(export, board):
        return chosen
    raise UsageError(f"name the board with --board: {', '.join(board_names())}, or a .toml file")


def _timing(export: Export, board: Board | None, slowdown: int = 1) -> Timing:
    code, serial = Code.of(export), board.serial if board else UNKNOWN_SERIAL
    cycles_per_mac = 10 if code.graph.precision == "int8" else 70
    cycles_per_mac *= 1 if export.plan.target.has("words") and not export.plan.fallback else 5
    calc = code.work * cycles_per_mac / min(board.clock_hz if board else 16e6, 32e6)  # past that, flash sets the pace
    wire = 2 * 10 * code.interface.port_bytes / serial.baud  # 10 bits a byte, each escaped
    return Timing(
        boot=serial.boot_seconds,
        self_test=(2 * LATENCY_SECONDS + STORED_SAMPLES * calc) * slowdown,
        inference=(LATENCY_SECONDS + wire + 2 * calc) * slowdown,
    )


def _connect(link: Link, export: Export, board: Board | None, timing: Timing) -> Connection:
    reflash = command_line(["mcugen", "flash", export.folder, "--board", board_argument(board) if board else "BOARD"])
    return Connection(link, model_hash(export), Code.of(export).interface, timing, reflash)


@contextlib.contextmanager
def open_port(export: Export, board: Board | None, port: str) -> Iterator[Connection]:
    timing = _timing(export, board)
    with serial_link(port, (board.serial if board else UNKNOWN_SERIAL).baud, 4 * timing.inference) as link:
        yield _connect(link, export, board, timing)


@contextlib.contextmanager
def open_emulator(export: Export, board: Board, firmware: Firmware) -> Iterator[Connection]:
    timing = _timing(export, board, EMULATOR_SLOWDOWN)
    with emulator_link(board, firmware) as link:
        yield _connect(link, export, board, Timing(timing.self_test, timing.self_test, timing.inference))
