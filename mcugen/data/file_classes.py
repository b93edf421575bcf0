"""Classes that only the names of files give, as in red.csv, green.csv or walk_01.csv, run_01.csv."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from mcugen.data import suspects
from mcugen.data.cells import Column
from mcugen.data.labels import class_key, file_name, match_classes

_TAKE = re.compile(r"[-_ (]*\d[-_ ()\d]*$")
_STATE = re.compile(r"state|status|fault|mode|output|result")


def _spellings(paths: Sequence[Path]) -> list[list[str]]:
    """Without the number of the take, and with it."""
    stems = [file_name(path.name).partition(".")[0] for path in paths]
    return [[_TAKE.sub("", stem) or re.split(r"[-_ ]", stem)[0] for stem in stems], stems]


def known_classes(paths: Sequence[Path], classes: Sequence[str]) -> list[str] | None:
    """Each file's class, if all are named after a model's classes."""
    return next((names for names in _spellings(paths)[::-1] if np.all(match_classes(names, classes) >= 0)), None)


def new_classes(paths: Sequence[Path], columns: Mapping[int, Column], last: int) -> list[str] | None:
    """Each file's class, if the names differ in more than a number and the last column is one more measurement."""
    names = _spellings(paths)[0]
    if len(set(map(class_key, names))) < 2 or any(suspects.key(column) == "label" for column in columns.values()):
        return None
    return None if holds_classes(columns[last], [columns[index] for index in columns if index != last]) else names


def holds_classes(column: Column, others: list[Column]) -> bool:
    name = suspects.key(column)
    if not column.is_numeric or suspects.LABEL.fullmatch(name) or _STATE.fullmatch(name):
        return True
    if not column.is_whole or not others:
        return False
    count = len(np.unique(column.known))
    fewest = min(len(np.unique(other.known)) if other.is_numeric else len(other.values) for other in others)
    return count <= min(max(fewest / 3, 2), 32) or (count <= 32 and np.mean(np.diff(column.known) != 0) < 0.1)
