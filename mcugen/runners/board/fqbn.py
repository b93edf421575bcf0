"""A board from its fully qualified board name, as its Arduino core describes it."""

import re

from mcugen.errors import UsageError
from mcugen.files import PathLike
from mcugen.runners.board import arduino_cli
from mcugen.targets.board import FQBN, UNSTATED, Arduino, Board, BoardEmulator, Memory, Serial
from mcugen.targets.boards import find_board, list_boards, stand_in_for
from mcugen.targets.cpus import CPUS, DEFAULT_CPU, refuse_esp8266

AVR_USB_RUNTIME = {"ram_bytes": 240, "flash_bytes": 4_200}  # measured with Arduino's core for the Leonardo
_CPU_IN_RECIPE = re.compile(r"""-mcpu=(cortex-m\d+\w*)|\b(avr|riscv|xtensa)[\w-]*-g(?:cc|\+\+)(?:\.exe)?["'\s]""")


def resolve_board(board: Board | PathLike) -> Board:
    """As `find_board`, but an FQBN is taken too."""
    if isinstance(board, str) and board.count(":") >= 2 and not board.lower().endswith(".toml"):
        return board_of(board)
    return find_board(board)


def board_of(fqbn: str) -> Board:
    """The built-in board with exactly this FQBN; or else arduino-cli is asked."""
    if not FQBN.match(fqbn):
        raise UsageError(f"{fqbn!r} is not an FQBN, such as arduino:avr:nano: see `arduino-cli board listall`")
    refuse_esp8266(fqbn.split(":")[1])
    built_in = (board for board in list_boards() if board.arduino and board.arduino.fqbn == fqbn)
    return next(built_in, None) or described(fqbn, arduino_cli.details(fqbn))


def described(fqbn: str, details: arduino_cli.Details) -> Board:
    facts = {key: value for key, _, value in (line.partition("=") for line in details.build_properties)}

    def number(key: str, otherwise: int) -> int:
        digits = re.match(r"\d+", facts.get(key, ""))  # as in 16000000L
        return (digits and int(digits[0])) or otherwise

    cpu = _cpu(facts.get("recipe.c.o.pattern", ""))
    has_avr_usb = cpu == "avr" and "build.vid" in facts
    usb_ids = tuple(each.usb_id for each in details.identification_properties if each.usb_id)
    return Board(
        title=details.name,
        cpu=cpu,
        chip=facts.get("build.mcu") or "unknown",
        clock_hz=number("build.f_cpu", 0),
        memory=Memory(
            flash_bytes=number("upload.maximum_size", UNSTATED), ram_bytes=number("upload.maximum_data_size", UNSTATED)
        ),
        serial=Serial(pins="Serial", usb_ids=usb_ids, boot_seconds=2),
        arduino=Arduino(fqbn=fqbn, **(AVR_USB_RUNTIME if has_avr_usb else {})),  # type: ignore[arg-type]
        emulator=BoardEmulator(program="simavr") if cpu == "avr" and not has_avr_usb else stand_in_for(cpu),
    )


def _cpu(recipe: str) -> str:
    """From the command that compiles C. A CPU that mcugen does not tune for gets the portable code."""
    found = _CPU_IN_RECIPE.search(recipe)
    refuse_esp8266(found[0] if found else "")
    name = found[found.lastindex or 0] if found else None
    return next((cpu.name for cpu in CPUS.values() if name in (cpu.name, *cpu.aliases)), DEFAULT_CPU)
