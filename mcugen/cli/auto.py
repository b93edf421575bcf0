"""The options and the table of `mcugen train auto`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
import msgspec

from mcugen.cli import common
from mcugen.cli.limit_options import byte_count
from mcugen.errors import UsageError
from mcugen.ir.model import Model
from mcugen.train.choice import Outcome

Command = TypeVar("Command", bound=Callable[..., Any])
NAME = "auto"
OPTIONS = {
    "board": {"metavar": "BOARD", "help": "auto: the board that the model must fit."},
    "target": {"metavar": "CPU", "help": "auto: the CPU, where there is no --board."},
    "flash_limit": {"metavar": "BYTES", "callback": byte_count, "help": "auto: the most flash, such as 32K."},
    "ram_limit": {"metavar": "BYTES", "callback": byte_count, "help": "auto: the most RAM."},
    "ms_limit": {"type": float, "metavar": "MS", "help": "auto: the most milliseconds for one inference."},
    "mhz": {"type": float, "help": "auto: the clock; by default the board's."},
    "minutes": {"type": float, "help": "auto: how long to search; by default 1.75 for a table, else 10."},
}


def search_options(command: Command) -> Command:
    for name, details in reversed(OPTIONS.items()):
        command = click.option(_flag(name), **details)(command)  # type: ignore[arg-type]
    return command


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def check_options(architecture: str, given: dict[str, Any]) -> None:
    if architecture != NAME and (odd := [name for name in given if name in OPTIONS]):
        raise UsageError(f"{_flag(odd[0])} is for `train auto`; for {architecture}, give limits to `export`")
    if architecture == NAME and (odd := [name for name in given if name not in (*OPTIONS, "seed")]):
        raise UsageError(f"auto chooses its own recipe: leave out {_flag(odd[0])}, or edit the TOML that it writes")


def print_candidates(model: Model) -> None:
    outcomes = msgspec.convert(model.training["candidates"], list[Outcome])
    has_clock = any(each.milliseconds for each in outcomes)

    def row(each: Outcome) -> list[object]:
        score = f"{each.accuracy:.2%}" if each.accuracy is not None else each.rmse and f"{each.rmse:.4g}"
        time = (each.milliseconds and f"{each.milliseconds:.3g}") if has_clock else each.cycles
        return [each.name, score, each.precision, each.flash, each.ram, time, "chosen" if each.chosen else each.problem]

    basis = "worst" if any(each.measured for each in outcomes) else "estimated"
    score, time = "accuracy" if model.classes else "RMS error", f"{basis} {'ms' if has_clock else 'cycles'}"
    common.print_table(("candidate", score, "type", "flash", "RAM", time, ""), map(row, outcomes))
    common.say()


def closing_facts(model: Model, toml: Path) -> dict[str, object]:
    return {
        "Chosen": model.training["architecture"],
        "Architecture": f"{toml}, from which `train` repeats it",
    }
