from pathlib import Path

import click

from mcugen.api.flash import Flashed, flash_export
from mcugen.cli.common import PATH, json_option, note, print_facts, print_json, say
from mcugen.toolchain.process import command_line

STAND_IN = "the same CPU, but not the chip or its Arduino core, for which the sizes include an allowance"


def _share(used: int, available: int | None) -> str:
    return f"{used:,} of {available:,} B ({used / available:.0%})" if available else f"{used:,} B"


def _time(result: Flashed) -> str | None:
    if result.milliseconds is None or result.clock_hz is None:
        return None
    source = ", simulated" if result.emulated else ""
    cycles = f"{result.cycles:,} cycles at {result.clock_hz / 1e6:g} MHz{source}"
    return f"{result.milliseconds:,.3f} ms per inference ({cycles})"


def _show(result: Flashed, folder: Path) -> None:
    tested = result.mismatches is not None
    stored = f"{result.stored_passed} of {result.stored_samples} stored samples right"
    print_facts(
        {
            "board": result.board + (" (emulated)" if result.emulated else f" on {result.port}" if result.port else ""),
            "stand-in": result.stand_in and f"{result.stand_in}: {STAND_IN}",
            "model": result.hash,
            "compiler": result.compiler,
            "flash": _share(result.flash, result.flash_available),
            "RAM": _share(result.ram, result.ram_available),
            "stack": f"{result.stack:,} B used" if result.stack is not None else None,
            "self-test": (stored if result.stored_samples else "no room for stored samples") if tested else None,
            "serial": f"{result.samples} samples, {result.mismatches} mismatches" if tested else None,
            "time": _time(result),
        }
    )
    if result.verdict == "dry run":
        say()
        for line in result.commands:
            say(line)
    elif result.verdict == "passed":
        say("passed", "bold green")
    elif result.verdict == "failed":
        say(
            f"FAILED: the board and Python differ. {command_line(['mcugen', 'verify', folder])} names the layer.",
            "bold red",
        )
    else:
        say(result.verdict, "bold yellow")
        check = command_line(["mcugen", "verify", folder, "--on", "board", "--port", "PORT"])
        say(f"No serial port was found. Connect the UART (`mcugen boards BOARD` names its pins), then run {check}")


@click.command("flash")
@click.argument("folder", metavar="DIR", type=PATH)
@click.option("--board", metavar="BOARD", help="A name from `mcugen boards`, or a .toml file. [default: the export's]")
@click.option("--fqbn", metavar="FQBN", help="In place of --board, any board of arduino-cli, such as arduino:avr:nano.")
@click.option("--port", metavar="PORT", help="The board's serial port, such as /dev/ttyACM0 or COM3.")
@click.option("--probe", metavar="ID", help="The debug probe, if several are attached.")
@click.option("--drive", type=PATH, help="Program a micro:bit by copying the .hex to this USB drive.")
@click.option("--emulate", is_flag=True, help="Run the firmware in QEMU or simavr.")
@click.option("--dry-run", is_flag=True, help="Build and check the fit, then print the commands and touch no device.")
@click.option("-o", "--output", type=PATH, help="A folder for firmware.elf, .hex and .bin, and any sketch.")
@json_option
def command(
    folder: Path,
    board: str | None,
    fqbn: str | None,
    port: str | None,
    probe: str | None,
    drive: Path | None,
    emulate: bool,
    dry_run: bool,
    output: Path | None,
    as_json: bool,
) -> None:
    """Build firmware around the export in DIR, program the board, and test it."""
    result = flash_export(
        folder,
        board,
        fqbn=fqbn,
        port=port,
        probe=probe,
        drive=drive,
        emulate=emulate,
        dry_run=dry_run,
        output=output,
        on_step=note,
    )
    if as_json:
        print_json(result)
    else:
        _show(result, folder)
    if result.verdict == "failed":
        raise SystemExit(1)
