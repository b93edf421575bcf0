"""What the commands share: results on stdout, progress on stderr, and users' text never read as markup."""

import contextlib
import dataclasses
import json
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import ArrayLike
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from mcugen.data.progress import watching
from mcugen.metrics import Score
from mcugen.text import printable

PATH = click.Path(path_type=Path)  # unchecked: a missing file is status 1, from the code that reads it
MODEL_HELP = "MODEL is an .npz, a .tflite or an .onnx file, or the folder of an export."
MATRIX_CLASSES = 20  # past this, a confusion matrix is shown as its commonest mistakes
UNWRAPPED = 10_000  # columns, where the output is not a terminal
_SCORES = {
    "accuracy": ("accuracy", ".2%"),
    "mae": ("mean absolute error", ".4g"),
    "rmse": ("root mean square error", ".4g"),
    "r2": ("R²", ".4g"),
}
_FIGURE = re.compile(r"[-+]?[\d,.]*(e[-+]?\d+)?\s?(%|B|ms|s|dB|×)?")

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")


def _plain(value: object) -> object:
    if dataclasses.is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def print_json(result: object) -> None:
    """Print dataclasses, mappings, arrays and paths as strict JSON: a number that is not finite becomes null."""
    click.echo(json.dumps(_plain(result)))


def console(stderr: bool = False) -> Console:
    result = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not result.is_terminal:
        result.width = UNWRAPPED
    return result


def say(line: str = "", style: str | None = None) -> None:
    """A line of the result, on stdout."""
    console().print(printable(line), style=style, soft_wrap=True)


def note(line: str) -> None:
    """A line of progress or a warning, on stderr."""
    click.echo(printable(line), err=True)


@contextlib.contextmanager
def progress() -> Iterator[Progress]:
    """Bars on stderr, shown only in a terminal. While they run, print through their `console`."""
    errors = console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    bars = Progress(*columns, console=errors, transient=True, redirect_stdout=False, disable=not errors.is_terminal)

    def reading(paths: Sequence[Path]) -> Iterator[Path]:
        bar = bars.add_task("Reading files")
        yield from bars.track(paths, task_id=bar)
        bars.remove_task(bar)

    with bars, watching(reading):
        yield bars


def _cell(value: object) -> Text:
    if isinstance(value, Text):
        return value
    is_count = isinstance(value, int | np.integer) and not isinstance(value, bool)
    return Text(f"{value:,}" if is_count else printable("" if value is None else str(value)))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    """Integers get thousands separators, None is an empty cell, and columns of figures are right-aligned."""
    cells = [[_cell(value) for value in row] for row in rows]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, header in enumerate(headers):
        figures = all(_FIGURE.fullmatch(row[index].plain) for row in cells)
        table.add_column(_cell(header), justify="right" if figures else "left", overflow="fold")
    for row in cells:
        table.add_row(*row)
    if title:
        say(title, "bold")
    output = console()
    with output.capture() as drawn:
        output.print(table)
    click.echo("\n".join(line.rstrip() for line in drawn.get().splitlines()), color=output.is_terminal)


def print_facts(facts: Mapping[str, object]) -> None:
    """A name and a value to a line; those whose value is None are left out."""
    known = {name: _cell(value).plain for name, value in facts.items() if value is not None}
    width = max(map(len, known), default=0)
    for name, value in known.items():
        say(f"{name:<{width}}  {value}")


def score_facts(scores: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """Whichever of `accuracy`, `mae`, `rmse` and `r2` are there, for `print_facts`. A `score` is the accuracy."""
    texts = {
        title: format(scores[key], style) for key, (title, style) in _SCORES.items() if scores.get(key) is not None
    }
    if scores.get("score"):
        texts["accuracy"] = str(scores["score"])
    return {(prefix + title if prefix else title[0].upper() + title[1:]): text for title, text in texts.items()}


def print_by_class(score: Score, classes: Sequence[str] = ()) -> None:
    """Each class's precision, recall and F1; of many classes, the weakest."""
    scored = [(index, each) for index, each in enumerate(score.by_class) if each.f1 is not None]
    title = None
    if len(scored) > MATRIX_CLASSES:
        title = f"The weakest {MATRIX_CLASSES} of {len(scored)} classes (--json has all)"
        scored = sorted(scored, key=lambda pair: pair[1].f1 or 0)[:MATRIX_CLASSES]
    rows = [
        (
            classes[index] if index < len(classes) else str(index),
            each.samples,
            *(None if share is None else f"{share:.1%}" for share in (each.precision, each.recall, each.f1)),
        )
        for index, each in scored
    ]
    print_table(("class", "samples", "precision", "recall", "F1"), rows, title)


def print_confusion(confusion: ArrayLike, classes: Sequence[str] = ()) -> None:
    """Counts by true class (rows) and predicted class (columns)."""
    counts = np.asarray(confusion)
    names = list(classes) or [str(index) for index in range(len(counts))]
    if len(names) > MATRIX_CLASSES:
        wrong = counts - np.diag(np.diag(counts))
        worst = zip(*np.unravel_index(np.argsort(-wrong, axis=None)[:MATRIX_CLASSES], wrong.shape), strict=True)
        mistakes = [(names[true], names[found], wrong[true, found]) for true, found in worst if wrong[true, found]]
        print_table(("true", "predicted", "samples"), mistakes, "Commonest mistakes")
        return
    short = max(map(len, names)) <= 3 or sum(len(name) + 2 for name in names) <= 60
    rows = [
        [
            names[true] if short else f"#{true} {names[true]}",
            *(Text(str(count) if count else ".", "bold" if found == true else "") for found, count in enumerate(row)),
        ]
        for true, row in enumerate(counts)
    ]
    headers = names if short else [f"#{index}" for index in range(len(names))]
    print_table(("", *headers), rows, "True classes (rows) against predicted classes (columns)")
