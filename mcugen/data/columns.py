"""Which of a table's columns are inputs, which are labels, and which are left out."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mcugen.data import suspects
from mcugen.data.cells import Column
from mcugen.data.file_classes import holds_classes
from mcugen.data.labels import listing
from mcugen.data.request import Request
from mcugen.data.table import Table
from mcugen.errors import McugenError, UsageError
from mcugen.ir.numerics import Array

Columns = Mapping[int, Column]
_CLOCK = "a clock or a counter says nothing about a sample"
_GROUP = "it tells recordings apart"
_EMPTY = "mostly empty"
_IDS = "text that is no category: it is different in most rows, or the same in all"
_OUTCOME = "such a column gives the label away, and a device would not know it"


@dataclass(frozen=True)
class Roles:
    inputs: list[int]
    labels: list[int]  # empty where there are none, or they are not to be read
    recordings: list[int]  # the first is the one by which samples are held out
    clocks: list[int]
    categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def listed(table: Table, names: Sequence[str]) -> list[int]:
    """A name that no column has may be several, joined by commas."""
    split = ([name] if column >= 0 else name.split(",") for name, column in zip(names, table.find(names), strict=True))
    return table.require([name for parts in split for name in parts])


def with_names(table: Table, request: Request) -> Table:
    """Where this table or the training table has no header, columns go by position."""
    known = request.reading
    if not known.columns or (any(table.names) and any(known.header)):
        return table
    header = [name or str(column + 1) for column, name in enumerate(known.header)]
    used = [name for name in header if name in (*known.columns, *known.label)]
    for names in header, [name for name in header if name not in request.label], known.columns, used:
        if len(names) == len(table.names):
            return replace(table, names=tuple(names))
    raise McugenError(
        f"{table.path} has {len(table.names)} columns and no names to match, "
        f"but the model takes {len(known.columns)}: {listing(known.columns)}"
    )


def roles_as_before(table: Table, request: Request, labelled: bool) -> Roles:
    """`labelled`: whether labels are to come from a column, rather than from a folder's or a file's name."""
    known = request.reading
    if labelled and (request.labels == "needed" or (request.anomalies and request.label != known.label)):
        labels = table.require(request.label)
    else:
        labels = table.find(request.label) if request.labels == "wanted" and labelled else []
    recordings = [column for column in table.find([request.recording] if request.recording else []) if column >= 0]
    ignored = table.find([part for name in request.ignore for part in (name, *name.split(","))])
    clocks = [column for column in table.find(known.clock) if column >= 0 and column not in ignored]
    if request.anomalies and labelled and request.labels != "unread" and not request.label:
        used = {*table.require(known.columns), *recordings, *ignored, *table.find(known.header)}
        labels = [column for column in range(len(table.names)) if column not in used][-1:]  # one that training lacked
    return Roles(table.require(known.columns), [] if -1 in labels else labels, recordings, clocks, known.categories)


def last_column(table: Table, columns: Columns, request: Request) -> list[int]:
    """The label unless one is named: the last column that is no clock, counter or recording."""
    taken = table.require([request.recording] if request.recording else [])
    for index, column in reversed(list(columns.items())):
        may_be_target = request.task == "regression" and column.is_numeric
        is_idle = not may_be_target and (suspects.is_clock(column) or suspects.is_named_counter(column, False))
        if index not in taken and column.text.strip() and not is_idle:
            return [index]
    return []


def assign_roles(table: Table, columns: Columns, request: Request, named: Array | None) -> Roles:
    """`columns` are those that are not ignored. `named` is each row's class, where its file's name gives it."""
    recordings = table.require([request.recording] if request.recording else [])
    labels, kept = listed(table, request.label), listed(table, request.keep)
    free = {index: column for index, column in columns.items() if index not in (*recordings, *labels)}
    last = last_column(table, columns, request) if named is None and not labels else []
    last = _evident_label(free, last, kept) if request.anomalies and last else last
    idle = {index: why for index in free if index not in kept and (why := _surely_idle(table, index, free[index]))}
    sizes = (request.shape[-1], math.prod(request.shape)) if request.shape else ()
    if last and len(free) - len(idle) not in sizes:
        labels = last
        idle.pop(last[0], None)
        _check_default_label(table, free, last[0])
    if len(labels) > 1 and request.task == "classification":
        raise UsageError("a classifier has one --label; several are for --task regression")
    free = {index: column for index, column in free.items() if index not in (*idle, *labels)}
    if len(free) not in sizes:
        y = columns[labels[0]].codes[0] if labels and request.task == "classification" else named
        idle |= _likely_idle(table, free, kept, request, labels[0] if labels else None, y)
    inputs = [index for index in free if index not in idle]
    if not inputs:
        left = f", with {listing([table.title(index) for index in idle])} left out" * bool(idle)
        raise McugenError(
            f"{table.path} has no input columns{left}: separate its cells with commas, semicolons or tabs"
        )
    _check_names(table, inputs + labels)
    words = [free[index] for index in inputs if not (free[index].is_numeric or request.shape)]
    for column in words:
        if len(column.codes[1]) > suspects.MOST_CATEGORIES:
            raise McugenError(f"column {column.title[:40]!r} has over {suspects.MOST_CATEGORIES} different words")
    reasons = {why: [index for index in sorted(idle) if idle[index] == why] for why in idle.values()}
    notes = tuple(
        f"left out {listing([table.title(index) for index in found])}: {why}"
        + " (--keep COLUMN makes it an input)" * (why in (_GROUP, _OUTCOME) or not set(found).isdisjoint(free))
        for why, found in reasons.items()
    )
    return Roles(
        inputs,
        labels if request.labels != "unread" else [],
        recordings + reasons.get(_GROUP, []),
        reasons.get(_CLOCK, []),
        {column.title: column.codes[1] for column in words},
        notes,
    )


def _evident_label(free: Columns, last: list[int], kept: list[int]) -> list[int]:
    """Normal data need not have one, so its name or its values must show it."""
    named = [index for index, column in free.items() if suspects.key(column) in ("label", "anomaly", "class")]
    others = [column for index, column in free.items() if index not in last]
    found = named[-1:] or last * (bool(others) and holds_classes(free[last[0]], others))
    return [index for index in found if index not in kept]


def _surely_idle(table: Table, index: int, column: Column) -> str | None:
    if column.empty_share() > 0.5 or (not column.is_numeric and np.mean(column.codes[0] < 0) > 0.5):
        return _EMPTY
    has_no_name = index == 0 and not table.names[0] and any(table.names)
    return _CLOCK if suspects.is_clock(column) or suspects.is_named_counter(column, has_no_name) else None


def _likely_idle(
    table: Table, free: Columns, kept: list[int], request: Request, label: int | None, y: Array | None
) -> dict[int, str]:
    """What the values show. It never takes the last input that varies: a sweep may be all that there is."""
    idle = {}
    is_log = request.task == "classification" or request.window is not None
    for index, column in free.items():
        is_first = index == 0 and (column.is_whole or not np.any(column.known[:1]))
        may_be_clock = is_log and (is_first or not table.names[index] or table.names[index] == "t")
        if index in kept:
            continue
        if suspects.counts(column, may_be_clock):
            idle[index] = _CLOCK
        elif suspects.names_groups(column, y):
            idle[index] = _GROUP
        elif not column.is_numeric and (suspects.names_rows(column) or len(column.codes[1]) < 2):
            idle[index] = _IDS
    if y is not None and (others := {index: free[index] for index in free if index not in (*idle, *kept)}):
        title = "" if label is None else table.title(label)
        idle |= dict.fromkeys(suspects.give_away(others, label, title, y), _OUTCOME)
    if any(not column.is_numeric or np.ptp(column.known) for index, column in free.items() if index not in idle):
        return idle
    return {index: why for index, why in idle.items() if why == _IDS or suspects.names_rows(free[index])}


def _check_default_label(table: Table, free: Columns, last: int) -> None:
    for index, column in free.items():
        if index != last and suspects.key(column) == "label":
            raise McugenError(
                f"{table.path} has a column {column.title!r}, but its last is {table.title(last)[:40]!r}: "
                "name one with --label"
            )


def _check_names(table: Table, used: list[int]) -> None:
    """Later files are matched by name, so a name must stand for one column."""
    if any(table.names) and (unnamed := [column for column in used if not table.names[column]]):
        row = next(row for row, cell in enumerate(table.cells(unnamed[0])) if cell)
        raise McugenError(
            f"{table.origin(row)}: column {unnamed[0] + 1} has a value but no name: "
            f"look for a stray {table.separator!r}, or name the column"
        )
    table.require([table.title(column) for column in used])
