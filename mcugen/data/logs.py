"""One or more tables as samples: a row each, or windows of a sensor log."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mcugen import limits
from mcugen.data.columns import Roles, assign_roles
from mcugen.data.labels import as_number, encode, listing
from mcugen.data.numbers import read_numbers, refuse_blurred
from mcugen.data.pool import Pool
from mcugen.data.request import Request
from mcugen.data.table import MISSING, Table, read_table
from mcugen.errors import McugenError, UsageError
from mcugen.ir.numerics import Array


@dataclass(frozen=True, eq=False)
class _Log:
    path: Path
    rows: Array
    inputs: Array
    targets: Array  # no columns, except in a regression
    labels: list[str]  # empty, except in a labelled classification
    recordings: list[str]  # empty where the file is one recording


def read_tables(files: Mapping[Path, str | None], request: Request) -> Pool:
    """`files` gives each file's class, or None where a column does. The first file settles the columns."""
    logs: list[_Log] = []
    reading: dict[str, Any] = {}
    notes: list[str] = []
    for path, name in files.items():
        table = read_table(path, request.encoding)
        roles = assign_roles(table, request, labelled=name is None)
        logs.append(_read_log(table, roles, request, name))
        notes += roles.notes
        if not request.columns:
            reading = _reading(table, roles, request)
            request = request.like(reading)
    if len({(bool(log.labels), log.targets.shape[1]) for log in logs}) > 1:
        raise McugenError(f"only some of the tables beside {logs[0].path} have the column {listing(request.label)}")
    pool = replace(_join(logs, request), reading=reading, notes=tuple(notes[:10]))
    if request.window:
        return _windows(pool, request.window, request.stride or max(request.window // 2, 1), request)
    if request.stride:
        raise UsageError("--stride needs --window")
    return pool


def _reading(table: Table, roles: Roles, request: Request) -> dict[str, Any]:
    window = request.window
    if request.shape and len(roles.inputs) == request.shape[-1] < math.prod(request.shape):
        window = math.prod(request.shape[:-1])  # an imported model of windows
    reading = {
        "header": list(table.names),
        "columns": [table.title(column) for column in roles.inputs],
        "label": [table.title(column) for column in roles.labels],
        "recording": None if roles.recording is None else table.title(roles.recording),
        "window": window,
        "stride": request.stride,
        "decimal": request.decimal,
    }
    return {key: value for key, value in reading.items() if value is not None}


def _read_log(table: Table, roles: Roles, request: Request, name: str | None) -> _Log:
    targets = roles.labels if request.task == "regression" else []
    values = read_numbers(table, roles.inputs + targets, request.decimal)
    if not request.shape:
        refuse_blurred(table, roles.inputs + targets, values)
    labels = [name] * len(values) if name and request.labels != "unread" else []
    if roles.labels and not targets:
        if len(roles.labels) > 1:
            raise UsageError("a classifier has one --label; several are for --task regression")
        labels = _names(table, roles.labels[0])
    recordings = [] if roles.recording is None else _names(table, roles.recording)
    inputs = len(roles.inputs)
    return _Log(table.path, table.rows, values[:, :inputs], values[:, inputs:], labels, recordings)


def _names(table: Table, column: int) -> list[str]:
    if gap := MISSING.search(table.columns[column]):
        row = table.columns[column].count("\n", 0, gap.start())
        fault = f"{gap[0]!r} stands for a missing value" if gap[0] else "the cell is empty"
        raise McugenError(f"{table.place(row, column)}: {fault}: fill it in or delete the row")
    return table.cells(column)


def _join(logs: list[_Log], request: Request) -> Pool:
    x = np.ascontiguousarray(np.concatenate([log.inputs for log in logs]))
    files = np.repeat(np.arange(len(logs)), [len(log.rows) for log in logs])
    rows = np.concatenate([log.rows for log in logs])
    recordings = [encode(log.recordings)[0] if log.recordings else np.zeros(len(log.rows), np.int64) for log in logs]
    pool = Pool(
        x=x,
        kind="table",
        origin=lambda index: f"{logs[files[index]].path}, row {rows[index]}",
        groups=(files * len(x) + np.concatenate(recordings),),
    )
    if logs[0].targets.size:
        return replace(pool, y=np.concatenate([log.targets for log in logs]))
    if not logs[0].labels:
        return pool
    y, names = encode([label for log in logs for label in log.labels])
    if not request.shape:
        _refuse_lone_labels(replace(pool, y=y, names=names), request)
    return replace(pool, y=y, names=names)


def _refuse_lone_labels(pool: Pool, request: Request) -> None:
    """In training data, a label that occurs once is a slip, or the column holds no classes at all."""
    assert pool.y is not None
    lone = np.flatnonzero(np.bincount(pool.y)[pool.y] == 1)
    if not len(lone):
        return
    name, column = pool.names[pool.y[lone[0]]], listing(request.label)
    if len(lone) > 3 and as_number(name) is not None:
        raise McugenError(
            f"column {column} has {len(pool.names):,} different values in {len(pool.y):,} rows: "
            "predict them with --task regression, or name the column of classes with --label"
        )
    raise McugenError(
        f"{pool.origin(lone[0])}, column {column}: no other row has the class {name[:40]!r}: "
        "correct it, delete the row, or name the column of classes with --label"
    )


def _windows(pool: Pool, length: int, stride: int, request: Request) -> Pool:
    """Windows inside each run of one label and recording. A regression's target is that of the last row."""
    changes = np.diff(pool.groups[0]) != 0
    if pool.names and pool.y is not None:
        changes |= np.diff(pool.y) != 0
    runs = np.concatenate([[0], np.cumsum(changes)])
    edges = np.concatenate([[0], np.flatnonzero(changes) + 1, [len(runs)]])
    if length > (longest := int(np.diff(edges).max())):
        raise McugenError(
            f"{pool.origin(0)} onwards: a window has {length:,} rows, "
            f"but the longest run of one label and recording has {longest:,}"
        )
    rows = np.arange(len(runs))
    starts = np.flatnonzero(((rows - edges[runs]) % min(stride, longest) == 0) & (rows + length <= edges[runs + 1]))
    limits.check(
        "the set of windows (raise --stride)", len(starts) * length * pool.x[0].nbytes, limits.DATA_BYTES, "bytes"
    )
    y = None if pool.y is None else pool.y[starts + length - 1]
    if pool.names and pool.y is not None and not request.shape:
        for absent in np.setdiff1d(pool.y, pool.y[starts]):
            raise McugenError(f"class {pool.names[absent]!r} never lasts {length:,} rows: use a shorter --window")
    short = int(np.sum(np.diff(edges) < length))
    every_window = np.lib.stride_tricks.sliding_window_view(pool.x, (length, pool.x.shape[1]))
    return replace(
        pool,
        x=every_window[starts],
        y=y,
        origin=lambda index: f"{pool.origin(starts[index])} onwards",
        groups=(pool.groups[0][starts], runs[starts]),
        starts=starts,
        notes=pool.notes
        + (f"{short:,} of {len(edges) - 1:,} runs are shorter than a window and give none",) * (short > 0),
    )
