"""The options that say which edges an imported model has, and what they mean."""

import functools
import re

import click

from mcugen.cli.data_options import Command
from mcugen.ir.tensor import Shape


def _shapes(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, Shape]:
    shapes = {}
    for text in texts:
        name, _, sizes = text.rpartition("=")
        if not re.fullmatch(r"[1-9]\d{0,9}( ?[,x×] ?[1-9]\d{0,9})*", sizes) or name in shapes:
            raise click.BadParameter("write NAME=1,576 once for each input, or 1,576 for a lone one")
        shapes[name] = tuple(map(int, re.findall(r"\d+", sizes)))
    return shapes


def _names(context: click.Context, option: click.Parameter, text: str | None) -> tuple[str, ...]:
    return () if text is None else tuple(name.strip() for name in text.split(","))


_OPTIONS = (
    click.option(
        "--input-shape",
        "input_shapes",
        metavar="NAME=1,576",
        multiple=True,
        callback=_shapes,
        help="Fix the sizes that the file leaves open.",
    ),
    click.option(
        "--output", "outputs", metavar="NAME", multiple=True, help="Keep only these outputs, or cut at these layers."
    ),
    click.option("--classes", metavar="A,B", callback=_names, help="Names for a classifier's classes, in order."),
    click.option(
        "--features",
        type=click.Choice(["micro-frontend", "micro-frontend-10ms", "micro-frontend-20ms"]),
        help="Put TFLite Micro's audio front end before the model, which then takes raw sound.",
    ),
)


def model_options(command: Command) -> Command:
    """They reach the command as `input_shapes`, `outputs`, `classes` and `features`, as `load_model` takes them."""
    return functools.reduce(lambda decorated, option: option(decorated), reversed(_OPTIONS), command)
