"""Opening a connection to a board that runs an export, real or emulated."""

import contextlib
import time
from collections.abc import Callable, Iterator

from mcugen.errors import McugenError, UsageError
from mcugen.files import PathLike
from mcugen.runners.board.emulators import emulator_link
from mcugen.runners.board.firmware import STORED_SAMPLES, Firmware, model_hash
from mcugen.runners.board.fqbn import resolve_board
from mcugen.runners.board.links import Link, PortError, serial_link
from mcugen.runners.board.protocol import Connection as Connection
from mcugen.runners.board.protocol import Timing
from mcugen.runners.code import Code
from mcugen.store.export_folder import Export
from mcugen.targets.board import FQBN, Board, Serial
from mcugen.targets.boards import board_argument, board_names, find_board
from mcugen.toolchain.process import command_line

UNKNOWN_SERIAL = Serial(boot_seconds=2)  # it may be an Arduino
LATENCY_SECONDS = 0.5
RETURN_SECONDS = 20  # for a port to come back; Windows installs a driver the first time
EMULATOR_SLOWDOWN = 5  # allows for a busy host


def choose_board(export: Export, board: Board | PathLike | None) -> Board | None:
    """The given board, or the export's own if it is built in: a folder from elsewhere never picks a file to run."""
    if board is not None:
        return resolve_board(board)
    return find_board(export.board) if export.board and export.board in board_names() else None


def required_board(export: Export, board: Board | PathLike | None) -> Board:
    if chosen := choose_board(export, board):
        return chosen
    if export.board and FQBN.match(export.board):
        return resolve_board(export.board)
    raise UsageError(f"name the board with --board ({', '.join(board_names())}, or a .toml file) or with --fqbn")


def _timing(export: Export, board: Board | None, slowdown: int = 1) -> Timing:
    code, serial = Code.of(export), board.serial if board else UNKNOWN_SERIAL
    cycles_per_mac = 10 if code.graph.precision == "int8" else 70
    cycles_per_mac *= 1 if export.plan.target.has("words") and not export.plan.fallback else 5
    calc = code.work * cycles_per_mac / min((board and board.clock_hz) or 16e6, 32e6)  # past that, flash is the limit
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
def open_returning(export: Export, board: Board, candidates: Callable[[], list[str]]) -> Iterator[Connection]:
    """A board with native USB leaves while it is programmed. Its boot loader's port may linger, and its own may be
    listed before it can be opened."""
    deadline, failure = time.monotonic() + RETURN_SECONDS, "no serial port appeared"
    while time.monotonic() < deadline:
        for port in candidates():
            with contextlib.ExitStack() as stack:
                try:
                    connection = stack.enter_context(open_port(export, board, port))
                except PortError as error:
                    failure = str(error)
                    continue
                yield connection
                return
        time.sleep(0.2)
    check = command_line(["mcugen", "verify", export.folder, "--on", "board"])
    raise McugenError(f"{board.name} was programmed, but did not come back ({failure}): reset it and run {check}")


@contextlib.contextmanager
def open_emulator(export: Export, board: Board, firmware: Firmware) -> Iterator[Connection]:
    timing = _timing(export, board, EMULATOR_SLOWDOWN)
    with emulator_link(board, firmware) as link:
        yield _connect(link, export, board, Timing(timing.self_test, timing.self_test, timing.inference))
