"""The options that `verify` and `bench` share."""

import click

from mcugen.cli.common import PATH
from mcugen.cli.data_options import Command, model_data_options
from mcugen.targets.cpus import CPUS, DEFAULT_CPU
from mcugen.toolchain.compilers import LEVELS


def _level(_context: click.Context, _option: click.Parameter, level: str) -> str:
    return f"-O{level}"


_STAND_IN = f"{CPUS[DEFAULT_CPU].stand_in} if {DEFAULT_CPU}"
_OPTIONS = (
    click.argument("folder", metavar="DIR", type=PATH),
    click.option("--data", metavar="DATA", help="Inputs to run. [default: those stored in the export]"),
    click.option("--samples", type=click.IntRange(min=1), metavar="N", help="How many inputs to run."),
    click.option("--cpu", metavar="CPU", help=f"The CPU to emulate. [default: the export's; {_STAND_IN}]"),
    click.option(
        "-O",
        "--level",
        type=click.Choice([level.removeprefix("-O") for level in LEVELS]),
        default="2",
        show_default=True,
        callback=_level,
        help="The compiler's optimisation level, as in -Os.",
    ),
    click.option("--board", "--fqbn", "board", metavar="BOARD", help="A name from `mcugen boards`, an FQBN or a file."),
    click.option("--port", metavar="PORT", help="The serial port of a board that `mcugen flash` has programmed."),
    click.option("--emulate", is_flag=True, help="Run the board's firmware in QEMU or simavr."),
)


def run_options(command: Command) -> Command:
    command = model_data_options(command)
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
