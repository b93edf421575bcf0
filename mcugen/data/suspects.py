"""Columns that are no measurements, and would make a model look better than it is."""

import re
from collections.abc import Mapping

import numpy as np

from mcugen.data.cells import Column
from mcugen.data.clock import is_written_clock
from mcugen.data.labels import name_key
from mcugen.ir.numerics import Array

MOST_CATEGORIES = 64  # values of a column of words, each of which takes an input
_COUNTER = re.compile(
    r"#|(row|sample|record)?[ _]?(id|index|idx|no\.?|nr\.?|num|number)|row|sample|unnamed: 0|.*[ _]id"
)
_STAMP = re.compile(r"(.*[ _])?(time[ _]?stamp|date[ _]?time|date|unix[ _]?time)([ _]?[(\[_].*| ?\w{1,3})?")
_CLOCK = re.compile(
    r"(ts|t(?=[ _]?[(\[_]?[mµun]?s\b)|(up|elapsed|run)?[ _]?time|epoch|elapsed|millis|micros|seconds|ms|ticks?)"
    r"([ _]?[(\[_].*| ?\w{1,3})?"
)
_GROUP = re.compile(
    r"(subject|participant|person|user|patient|volunteer|session|recording|capture|trial|take|run|series|experiment)"
    r"[ _]?(id|no\.?|nr\.?|num|number|name|#)?|(.*[ _])?id|file[ _]?(name)?"
)
LABEL = re.compile(r"(.*[ _])?(label|class|target|category|activity|gesture)([ _]?(id|name|code|num|index|encoded))?")


def key(column: Column) -> str:
    return name_key(column.title).casefold()


def _ticks(values: Array) -> bool:
    """Whether values move one way. A clock may repeat a value, or start again with each recording."""
    steps = np.diff(values)
    moves = max(np.sum(steps > 0), np.sum(steps < 0))
    return bool(len(steps) > 2 and moves >= max(0.9 * np.count_nonzero(steps), 2))


def is_clock(column: Column) -> bool:
    """By its dates and times, or by its name and its values."""
    if not column.is_numeric:
        named = _STAMP.fullmatch(key(column)) or _CLOCK.fullmatch(key(column))
        return is_written_clock(column.text) or bool(named and re.search(r"\d", column.text[:100]))
    return bool(_STAMP.fullmatch(key(column)) or (_CLOCK.fullmatch(key(column)) and _ticks(column.known)))


def is_named_counter(column: Column, has_no_name: bool) -> bool:
    """`has_no_name`: the first column under a header, as pandas and R write their row numbers."""
    if not (has_no_name or _COUNTER.fullmatch(key(column))):
        return False
    if not column.is_numeric:
        return len(column.codes[1]) > len(column.values) / 2
    values = column.known
    counts_up = _ticks(values) and np.mean(np.diff(values) > 0) > 0.5
    return column.is_whole and bool(counts_up or len(np.unique(values)) > 0.9 * len(values))


def counts(column: Column, may_be_clock: bool) -> bool:
    """By its values alone. `may_be_clock`: any steady rise will do, not only one by 1."""
    values = column.known
    if not column.is_numeric or len(values) < 10:
        return False
    steps = np.diff(values)
    if column.is_whole and max(np.mean(steps == 1), np.mean(steps == -1)) >= 0.88:
        return True
    if column.is_whole and 20 <= len(values) > np.ptp(values) / 1.5 and len(np.unique(values)) == len(values):
        return True  # row numbers, shuffled
    if not _ticks(values) or np.mean(steps != 0) < 0.5:
        return False
    usual = np.median(steps)
    steady = np.mean(np.abs(steps - usual) <= usual / 2) >= 0.8
    return bool(values.min() > 1e9 or (may_be_clock and usual > 0 and (steady or column.is_whole)))


def names_rows(column: Column) -> bool:
    """Words too various to be a category: ids, or remarks."""
    return not column.is_numeric and len(column.codes[1]) > min(MOST_CATEGORIES, max(len(column.values) / 4, 3))


def names_groups(column: Column, y: Array | None) -> bool:
    """Whether it says whose rows these are: a person's, a session's, a machine's."""
    if column.is_numeric and not (_GROUP.fullmatch(key(column)) and column.is_whole):
        return False
    codes, names = column.codes
    if not 3 <= len(names) <= len(codes) / 2 or np.mean(codes < 0) > 0.1:
        return False
    is_named = bool(_GROUP.fullmatch(key(column)) or names_rows(column))
    if y is None or _errors(codes, y):
        return is_named
    classes = int(y.max()) + 1  # with as many values as that, it is the label in other words
    return len(names) > classes if is_named else len(names) >= 2 * classes


def _errors(codes: Array, y: Array) -> int:
    """How many labels are wrong if each value answers with its commonest class."""
    known = (y >= 0) & (codes >= 0)
    pairs, sizes = np.unique(codes[known] * (y.max() + 1) + y[known], return_counts=True)
    best = np.zeros(codes.max() + 1, np.int64)
    np.maximum.at(best, pairs // (y.max() + 1), sizes)
    return int(known.sum() - best.sum())


def _is_flag(column: Column) -> bool:
    return bool(column.is_numeric and np.isin(column.known, (0, 1)).all())


def give_away(inputs: Mapping[int, Column], label: int | None, label_title: str, y: Array) -> list[int]:
    """The label in other words, and outcomes that were written down after it, such as the kind of a failure."""
    classes, baseline = int(y.max()) + 1, _errors(np.zeros(len(y), np.int64), y)
    follows = {index for index in inputs if label is not None and min(inputs) < label < index}
    found = []
    for index, column in inputs.items():
        is_akin = LABEL.fullmatch(key(column)) or (len(label_title) > 2 and label_title.casefold() in key(column))
        is_code = is_akin or index in follows or _GROUP.fullmatch(key(column))
        if column.is_numeric and not (column.is_whole and is_code):
            continue
        codes, names = column.codes
        if not baseline or not 1 < len(names) <= max(classes, min(MOST_CATEGORIES, len(y) / 10)):
            continue
        errors = _errors(codes, y)
        is_outcome = index in follows and (errors <= baseline / 10 or _flags_a_class(column, y))
        if is_outcome or (errors == 0 and (is_akin or len(names) == classes)):
            found.append(index)
    if any(index in follows and _is_flag(inputs[index]) for index in found):  # its fellows are outcomes too
        found += [index for index in follows if _is_flag(inputs[index])]
    return sorted(set(found))


def _flags_a_class(column: Column, y: Array) -> bool:
    """Whether a 1 in it all but always means one class that is otherwise rare."""
    flagged = np.bincount(y[(column.values == 1) & (y >= 0)], minlength=1)
    is_pure = flagged.max() >= max(10, 0.98 * flagged.sum())
    return bool(_is_flag(column) and is_pure and np.mean(y == flagged.argmax()) < 0.4)
