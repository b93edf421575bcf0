"""One or more tables as samples: a row each, or windows of a sensor log."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from mcugen import limits
from mcugen.data import cells, edge_impulse, file_classes
from mcugen.data.cells import Column
from mcugen.data.columns import Columns, Roles, assign_roles, last_column, listed, roles_as_before, with_names
from mcugen.data.labels import as_number, encode, listing, match_classes
from mcugen.data.pool import Pool
from mcugen.data.progress import watched
from mcugen.data.request import Request
from mcugen.data.table import Table, join_tables, read_table
from mcugen.data.windows import cut_windows, timeline
from mcugen.errors import UsageError
from mcugen.ir.numerics import Array
from mcugen.ir.reading import Reading

Classes = tuple[Array, tuple[str, ...]]  # an index for each row, -1 where it has no label; and the names


def read_tables(files: Mapping[Path, str | None], request: Request) -> Pool:
    """`files` gives each file's class, or None where a column or the file's name does."""
    table = _read_files(list(files), request)
    names = None if None in files.values() else [str(name) for name in files.values()]
    known = request.reading
    if known.columns:
        if not (names or request.label):
            names = file_classes.known_classes(table.paths, request.classes)
        roles = roles_as_before(table, request, labelled=not names)
        used = sorted({*roles.inputs, *roles.labels, *roles.recordings, *roles.clocks})
        table, columns, faults = _read_columns(table, used, request)
    else:
        ignored = set(listed(table, request.ignore)) - set(listed(table, request.label))
        ignored -= set(table.find([request.recording] if request.recording else []))
        table, columns, faults = _read_columns(table, sorted(set(range(len(table.names))) - ignored), request)
        if not (names or request.label or request.shape) and request.task == "classification":
            last = last_column(table, columns, request)
            names = file_classes.new_classes(table.paths, columns, last[0]) if last else None
        roles = assign_roles(table, columns, request, encode(names)[0][table.files] if names else None)
    classes = _classes(table, columns, roles, names, request)
    pool, whole = _rows(table, columns, roles, classes, request, faults)
    line = timeline(table, columns, roles, request)
    reading = known if known.columns else _reading(table, roles, request, line.clock is not None)
    notes = (*roles.notes, *_skipped_note(table), *pool.notes)
    pool = replace(pool, recordings=line.recordings, captures=line.captures, reading=reading, notes=notes)
    pool = replace(pool, from_folders=bool(names))
    if window := request.window or reading.window:
        return cut_windows(pool, whole, line, window, request)
    if request.stride:
        raise UsageError("--stride needs --window")
    return pool.take(np.flatnonzero(whole))


def _read_files(paths: list[Path], request: Request) -> Table:
    tables, table = [], None
    for path in watched(paths):
        is_json = path.suffix.lower() == ".json"
        table = edge_impulse.read_json(path) if is_json else read_table(path, request.encoding, like=table)
        tables.append(with_names(table, request))
    return join_tables(tables)


def _read_columns(table: Table, wanted: list[int], request: Request) -> tuple[Table, dict[int, Column], list[str]]:
    """The table without its lines of text, its columns, and the faults so far."""
    columns, faults = cells.read_columns(table, wanted, request.decimal, request.missing)
    if len(strays := cells.text_lines(columns.values())):
        table = table.without(strays)
        columns, faults = cells.read_columns(table, wanted, request.decimal, request.missing)
    return table, columns, [*table.faults, *faults]


def _skipped_note(table: Table) -> tuple[str, ...]:
    count = len(table.skipped)
    lines = "1 line that is no row of data:" if count == 1 else f"{count:,} lines that are no rows of data, such as"
    return (f"passed over {lines} {table.skipped[0]}",) if count else ()


def _reading(table: Table, roles: Roles, request: Request, has_clock: bool) -> Reading:
    window = request.window
    if request.shape and len(roles.inputs) == request.shape[-1] < math.prod(request.shape):
        window = math.prod(request.shape[:-1])  # an imported model of windows
    elif request.edge_impulse and has_clock and not (window or request.shape):
        window = int(np.percentile(np.bincount(table.files), 10, method="nearest"))  # a file, unless it is cut short
        window = window if window > 1 else None
    return Reading(
        header=table.names,
        columns=tuple(map(table.title, roles.inputs)),
        categories=dict(roles.categories),
        label=tuple(map(table.title, roles.labels)),
        recording=table.title(roles.recordings[0]) if roles.recordings else None,
        clock=tuple(map(table.title, roles.clocks)),
        window=window,
        stride=request.stride,
        decimal=request.decimal,
        missing=tuple(request.missing),
    )


def _classes(table: Table, columns: Columns, roles: Roles, names: list[str] | None, request: Request) -> Classes | None:
    if request.task == "regression" or request.labels == "unread":
        return None
    if roles.labels:
        return columns[roles.labels[0]].codes
    if not names:
        return None
    indices, classes = encode(names)
    return indices[table.files], classes


def _rows(
    table: Table, columns: Columns, roles: Roles, classes: Classes | None, request: Request, faults: list[str]
) -> tuple[Pool, Array]:
    """Every row as a sample, and which of them have all their values."""
    targets = roles.labels if request.task == "regression" else []
    numeric = [index for index in roles.inputs if table.title(index) not in roles.categories] + targets
    reading = Reading(categories=dict(roles.categories))
    gaps = {index: np.isnan(columns[index].values) & ~columns[index].words for index in numeric}
    inputs: list[Array] = []
    for index in roles.inputs:
        if values := roles.categories.get(table.title(index)):
            codes, names = encode(table.cells(index))
            codes = match_classes(names, values)[codes]
            gaps[index] = codes < 0
            inputs += [codes == values.index(value) for value in reading.flagged(table.title(index))]
        else:
            inputs.append(columns[index].values)
    if classes and roles.labels:
        gaps[roles.labels[0]] = classes[0] < 0
    whole = ~np.any(list(gaps.values()), axis=0)
    found = [f"{table.lacking[i]} has no column {table.title(i)[:40]!r}" for i in gaps if i in table.lacking]
    found += filter(None, (cells.word_fault(table, index, columns[index], whole) for index in numeric))
    if not request.shape:
        found += _training_faults(table, [columns[index] for index in numeric], request)
        found += _lone_label_faults(table, roles, classes, whole) if classes and roles.labels else []
    worst = sorted(gaps, key=lambda index: -gaps[index].sum())[:4]
    causes = ", ".join(f"{table.title(index)[:40]!r} in {gaps[index].sum():,}" for index in worst if gaps[index].any())
    lack = "lack a value" + " or have a category that training never saw" * bool(request.shape and roles.categories)
    if not whole.any():
        found.append(f"all rows of {table.path} {lack}: {causes}")
    cells.refuse([*faults, *found])
    limits.check(str(table.path), 4 * len(whole) * len(inputs), limits.DATA_BYTES, "bytes of inputs")
    paths, files, rows = table.paths, table.files, table.rows  # not the table, whose text can be let go
    pool = Pool(x=_side_by_side(inputs), kind="table", origin=lambda row: f"{paths[files[row]]}, row {rows[row]}")
    if not whole.all():
        first = table.origin(int(whole.argmin()))
        note = f"left out {np.sum(~whole):,} of {len(whole):,} rows that {lack} ({causes}); the first is {first}"
        pool = replace(pool, notes=(note,))
    if targets:
        pool = replace(pool, y=_side_by_side([columns[index].values for index in targets]))
    elif classes:
        present = np.unique(classes[0][whole])
        y = np.where(whole, np.searchsorted(present, classes[0]), 0)
        pool = replace(pool, y=y, names=tuple(classes[1][index] for index in present))
    return pool, whole


def _side_by_side(columns: list[Array]) -> Array:
    return np.ascontiguousarray(np.array(columns, np.float32).T)


def _training_faults(table: Table, numeric: list[Column], request: Request) -> list[str]:
    found = [fault for column in numeric if (fault := cells.blur_fault(table, column))]
    marked: dict[float, list[str]] = {}
    for column in numeric if not request.missing else ():
        if (value := cells.sentinel(column)) is not None:
            marked.setdefault(value, []).append(column.title)
    return found + [
        f"{table.path} has {value:g} in {listing(titles, 4)}, far from all other values: if it stands for no "
        f"reading, leave those rows out with --missing {value:g}; if it is a reading, say --missing none"
        for value, titles in marked.items()
    ]


def _lone_label_faults(table: Table, roles: Roles, classes: Classes, whole: Array) -> list[str]:
    """In training data, a label that occurs once is a slip, or the column holds no classes at all."""
    y, names = classes
    lone = np.flatnonzero(whole & (np.bincount(y + 1)[y + 1] == 1))
    if not len(lone):
        return []
    name, column = names[y[lone[0]]][:40], roles.labels[0]
    if len(lone) > 3 and as_number(name) is not None:
        return [
            f"column {table.title(column)[:40]!r} has {len(names):,} different values in {len(y):,} rows: "
            "predict them with --task regression, or name the column of classes with --label"
        ]
    others = f" (nor {listing([names[index] for index in y[lone[1:]]], 4)})" * (len(lone) > 1)
    return [
        f"{table.place(lone[0], column)}: no other row has the class {name!r}{others}: correct it, "
        f"leave it out with --missing {name!r}, or name the column of classes with --label"
    ]
