"""Booting firmware in QEMU or simavr, with its UART on the emulator's stdin and stdout."""

from contextlib import AbstractContextManager

from mcugen.errors import McugenError, UsageError
from mcugen.runners import simavr
from mcugen.runners.board.firmware import BIN, ELF, Firmware
from mcugen.runners.board.links import Link, process_link
from mcugen.targets.board import Board, BoardEmulator


def emulator_of(board: Board) -> BoardEmulator:
    if not board.emulator:
        raise UsageError(f"{board.name} has no emulator: `mcugen boards` shows which boards have one")
    return board.emulator


def emulator_command(board: Board, firmware: Firmware) -> tuple[str, ...]:
    """It runs in the firmware's folder."""
    emulator = emulator_of(board)
    if emulator.ram_bytes and firmware.ram > emulator.ram_bytes:
        raise McugenError(
            f"the firmware fits {board.name}, but needs {firmware.ram - emulator.ram_bytes:,} B more RAM than its "
            f"emulator's {emulator.ram_bytes:,} B: use the real board, or export with --optimize memory"
        )
    if emulator.program == "simavr":
        return (str(simavr.host_program("board")), board.chip, str(board.clock_hz), BIN)
    return (
        *(emulator.program, "-machine", emulator.machine, "-nodefaults", "-display", "none", "-kernel", ELF),
        *("-chardev", "stdio,id=uart,signal=off", *("-serial", "null") * emulator.uart, "-serial", "chardev:uart"),
    )


def emulator_link(board: Board, firmware: Firmware) -> AbstractContextManager[Link]:
    return process_link(emulator_command(board, firmware), emulator_of(board).program, firmware.folder)
