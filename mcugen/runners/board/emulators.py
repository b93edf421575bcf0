"""Booting firmware in QEMU or simavr, with a link to its UART."""

from contextlib import AbstractContextManager

from mcugen.errors import McugenError, UsageError
from mcugen.runners import simavr
from mcugen.runners.board.firmware import BIN, ELF, Firmware
from mcugen.runners.board.links import TCP_PORT, Link, process_link, socket_link
from mcugen.targets.board import Board, BoardEmulator

UART = f"socket,id=uart,host=127.0.0.1,port={TCP_PORT},nodelay=on"  # on Windows, QEMU drops bytes from its stdin
# Only with -icount does QEMU go back to the socket after the console's queue of 1 KB has been full.
SEMIHOSTING = ("-semihosting-config", "enable=on,target=native,chardev=uart", "-icount", "shift=0")


def emulator_of(board: Board) -> BoardEmulator:
    if not board.emulator:
        raise UsageError(f"{board.name} has no emulator: `mcugen verify` tests its C without one")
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
    console = (*("-serial", "null") * emulator.uart, "-serial", "chardev:uart")
    return (
        *(emulator.program, "-machine", emulator.machine, *emulator.options, "-nodefaults", "-display", "none"),
        *("-kernel", ELF, "-chardev", UART, *(SEMIHOSTING if board.stand_in else console)),
    )


def emulator_link(board: Board, firmware: Firmware) -> AbstractContextManager[Link]:
    program = emulator_of(board).program
    link = process_link if program == "simavr" else socket_link
    return link(emulator_command(board, firmware), program, firmware.folder)
