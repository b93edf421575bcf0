"""The options that say how files become samples, as decorators."""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from mcugen.cli import common
from mcugen.data import DataOptions
from mcugen.data.progress import watched, watching

Command = Callable[..., None]


def _image_size(context: click.Context, option: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d{1,6})(?:[x×](\d{1,6}))?", text.lower())):
        raise click.BadParameter("write a side, such as 32, or WIDTHxHEIGHT, such as 32x24")
    return int(match[2] or match[1]), int(match[1])


def _option(*names: str, **settings: Any) -> Callable[[Command], Command]:
    return click.option(*names, **settings)


_OPTIONS = {
    "test_data": _option("--test-data", metavar="DATA", help="A separate test set."),
    "task": _option(
        "--task", type=click.Choice(["classification", "regression"]), default="classification", show_default=True
    ),
    "label": _option("--label", metavar="COLUMN", multiple=True, help="The column to predict; by default the last."),
    "ignore": _option("--ignore", metavar="COLUMN", multiple=True, help="Columns to leave out, such as id,site."),
    "keep": _option("--keep", metavar="COLUMN", multiple=True, help="Inputs that look like clocks, ids or outcomes."),
    "missing": _option("--missing", metavar="VALUE", multiple=True, help="What stands for no value, such as -200."),
    "normal": _option("--normal", metavar="LABEL", multiple=True, help="For anomaly: the labels of normal samples."),
    "recording": _option("--recording", metavar="COLUMN", help="The column that tells recordings apart."),
    "window": _option("--window", type=int, metavar="N", help="Cut a log or sound into windows of N readings."),
    "rate": _option("--rate", type=int, metavar="HZ", help="Resample sound; by default its own rate, up to 16000."),
    "stride": _option("--stride", type=int, metavar="M", help="Rows between windows; by default half a window."),
    "decimal": _option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, if a table leaves it open."),
    "encoding": _option("--encoding", metavar="NAME", help="The code page of a table that is not Unicode."),
    "image_size": _option("--image-size", metavar="WxH", callback=_image_size, help="Resize image files to this."),
    "color": _option("--color/--grey", default=None, help="By default, colour if any image file has it."),
    "validation_share": _option("--validation-share", type=float, help="By default 0.15, up to 3,000 samples."),
    "test_share": _option(
        "--test-share", default=DataOptions.test_share, show_default=True, help="Held out where there is no test set."
    ),
    "pixel_range": _option(
        "--pixel-range", type=(float, float), metavar="BLACK WHITE", help="How an imported model scales pixels."
    ),
    "as_is": _option("--as-is", is_flag=True, help="Never invert or centre image files, as predict may."),
}


def _with_a_bar(paths: Sequence[Path]) -> Iterator[Path]:
    """For a command that shows no bars of its own."""
    with common.progress():
        yield from watched(paths)


def _gathered(*names: str) -> Callable[[Command], Command]:
    """A decorator for these options, which reach the command as one argument: `data_options: DataOptions`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gather(**arguments: Any) -> None:
            chosen = {name: arguments.pop(name) for name in names}
            with watching(_with_a_bar):
                command(data_options=DataOptions(**chosen), **arguments)

        decorated: Command = gather
        for name in reversed(names):
            decorated = _OPTIONS[name](decorated)
        return decorated

    return decorate


data_options = _gathered(*(name for name in _OPTIONS if name not in ("pixel_range", "as_is")))  # for training
_FOR_A_MODEL = ("label", "ignore", "missing", "recording", "decimal", "encoding", "pixel_range", "as_is")
model_data_options = _gathered(*_FOR_A_MODEL, "stride", "normal")
export_data_options = _gathered(*_FOR_A_MODEL)  # it has a --stride of its own
