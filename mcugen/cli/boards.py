import click
import msgspec

from mcugen.cli.common import json_option, print_facts, print_json, print_table, say
from mcugen.runners.board.fqbn import resolve_board
from mcugen.targets.board import UNSTATED, Board
from mcugen.targets.boards import list_boards


def _uart(board: Board) -> str:
    if board.arduino:
        return board.serial.pins
    return f"{board.serial.pins}, {'needs a USB serial adapter' if board.serial.adapter else 'over its USB'}"


def _programmer(board: Board) -> str:
    return (board.programmed_by or "none") + (" or --drive" if board.programmer and board.programmer.drive_file else "")


def _size(size: int, taken: int | None) -> str:
    if size == UNSTATED:
        return "not stated by its core"
    return f"{size:,} B" + (f", of which {taken:,} B are allowed for its Arduino core" if taken else "")


def _describe(board: Board) -> None:
    core_ram, core_flash = board.beside_core(0, 0)
    emulator = board.emulator.program if board.emulator else "none"
    print_facts(
        {
            "board": f"{board.name}: {board.title}",
            "chip": f"{board.chip} ({board.cpu})" + (f" at {board.clock_hz / 1e6:g} MHz" if board.clock_hz else ""),
            "flash": _size(board.memory.flash_bytes, core_flash),
            "RAM": _size(board.memory.ram_bytes, core_ram),
            "UART": f"{_uart(board)}, {board.serial.baud} baud",
            "programmer": _programmer(board),
            "FQBN": board.arduino and board.arduino.fqbn,
            "core's index": board.arduino and board.arduino.index_url,
            "emulator": f"a stand-in: {board.stand_in}" if board.stand_in else emulator,
            "tested in": board.tested,
            "file": board.file,
        }
    )


@click.command("boards")
@click.argument("board", required=False)
@json_option
def command(board: str | None, as_json: bool) -> None:
    """List the supported boards, or show one in full. BOARD is a name, an FQBN or a .toml file of your own."""
    boards = [resolve_board(board)] if board else list_boards()
    if as_json:
        print_json({"boards": [{"name": each.name, **msgspec.to_builtins(each, enc_hook=str)} for each in boards]})
    elif board:
        _describe(boards[0])
    else:
        rows = [
            (
                each.name,
                each.cpu,
                f"{each.clock_hz / 1e6:g}",
                each.memory.flash_bytes,
                each.memory.ram_bytes,
                _programmer(each),
                "adapter" if each.serial.adapter else "USB",
                each.tested,
            )
            for each in boards
        ]
        print_table(("board", "CPU", "MHz", "flash", "RAM", "programmer", "serial", "tested in"), rows)
        say()
        say("None has been tested on a physical board. `mcugen boards BOARD` shows its UART pins.")
        say("A stand-in has the board's CPU, not its chip or its Arduino core. arduino-cli itself is untested.")
        say("Any other board of arduino-cli is named by its FQBN: `mcugen flash DIR --fqbn arduino:avr:nano`.")
