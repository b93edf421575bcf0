"""The `mcugen` command. Each subcommand is `command` in the module of its name, loaded only when it runs."""

import importlib
from typing import Any

import click

from mcugen.cli.streams import forgiving_streams
from mcugen.errors import McugenError, UsageError
from mcugen.text import printable

# The summaries stand here so that `mcugen --help` imports none of the modules.
COMMANDS = {
    "demo": "Train, export and verify a digit classifier, offline.",
    "record": "Save labelled readings from a board's serial port.",
    "train": "Train a network on images, sound, a table or a sensor log.",
    "export": "Quantise a model and write it as C.",
    "verify": "Check that the exported C gives the same results as Python.",
    "bench": "Measure the cycles, flash and RAM of the exported C.",
    "flash": "Build firmware around an export and put it on a board.",
    "eval": "Score a model on labelled data.",
    "predict": "Run a model on images, sound, tables or arrays.",
    "inspect": "Show a model's layers, shapes and sizes.",
    "report": "Write an HTML page about an export.",
    "boards": "List the supported boards.",
    "doctor": "Show which tools are installed, and how to get the rest.",
}
INTERRUPTED = 130  # the shells' status for Ctrl-C


def _failure(message: str, status: int = 1) -> click.exceptions.Exit:
    click.echo("Error: " + "\n".join(map(printable, message.split("\n"))), err=True)
    return click.exceptions.Exit(status)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"mcugen.cli.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def main(self, *arguments: Any, **options: Any) -> Any:
        with forgiving_streams():
            return super().main(*arguments, **options)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except McugenError as error:
            raise _failure(str(error), 2 if isinstance(error, UsageError) else 1) from error
        except BrokenPipeError:
            raise  # click ends quietly when a reader such as `head` leaves
        except OSError as error:
            raise _failure(f"{error.filename}: {error.strerror}" if error.filename else str(error)) from error
        except MemoryError as error:
            raise _failure("out of memory: use less data or a smaller model") from error
        except KeyboardInterrupt as error:
            raise _failure("interrupted", INTERRUPTED) from error


@click.group(
    "mcugen", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="mcugen", message="mcugen %(version)s")
def main() -> None:
    """Neural networks as exact, fast, dependency-free C for microcontrollers."""
