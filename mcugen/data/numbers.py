"""A table's cells as numbers, with a decimal point or a decimal comma."""

import re
from collections.abc import Sequence

import numpy as np

from mcugen.data.table import Table
from mcugen.errors import McugenError
from mcugen.ir.numerics import Array

LARGEST = float(np.finfo(np.float32).max)
COARSE = 2.0**20  # from here on, float32 rounds to eighths or worse
BLURRED = 2.0**-20  # a range under this share of the values has about 8 of float32's steps
_SPACES = " \u00a0\u202f'\u2019"
_THOUSANDS = {".": "," + _SPACES, ",": "." + _SPACES}  # by decimal mark


def _plain(text: str, mark: str) -> str:
    """A column as one line of numbers with decimal points. A separator that groups no thousands is spoilt."""
    separators = _THOUSANDS[mark]
    text = text.replace("−", "-").replace(";", "!")
    if any(separator in text for separator in separators):
        grouped = rf"(?m)^[-+]?[1-9]\d{{0,2}}(?:[{separators}]\d{{3}})+(?=[{mark}]|$)"
        unwanted = dict.fromkeys(map(ord, separators))
        text = re.sub(grouped, lambda match: match[0].translate(unwanted), text).replace(separators[0], "!")
    return text.replace(mark, ".").replace("\n", ";") or "!"


def parse_column(text: str, mark: str) -> Array | None:
    """The values, or None unless every cell is a number that float32 can hold."""
    try:
        values = np.loadtxt([_plain(text, mark)], delimiter=";", comments=None, ndmin=1)
    except ValueError:
        return None
    return values if np.all(np.abs(values) <= LARGEST) else None


def _parse(table: Table, columns: Sequence[int], mark: str) -> Array | int:
    """float32 values by row and column, or the first column that cannot be read."""
    values = np.empty((len(columns), len(table.rows)), np.float32)
    for place, column in enumerate(columns):
        if (parsed := parse_column(table.columns[column], mark)) is None:
            return column
        values[place] = parsed
    return values.T


def read_numbers(table: Table, columns: Sequence[int], preferred: str | None) -> Array:
    """The whole table has one decimal mark. `preferred` decides only where either would fit."""
    may_be_commas = table.delimiter == ";" or preferred or any("," in table.columns[column] for column in columns)
    attempts = {mark: _parse(table, columns, mark) for mark in (".," if may_be_commas else ".")}
    fits = {mark: values for mark, values in attempts.items() if isinstance(values, np.ndarray)}
    if not fits:
        raise _first_fault(table, columns, {mark: int(column) for mark, column in attempts.items()})
    if len(fits) == 2 and not preferred and (differs := fits["."] != fits[","]).any():
        row, place = np.argwhere(differs)[0]
        raise McugenError(
            f"{table.place(row, columns[place])}: {table.cells(columns[place])[row]} could be "
            f"{fits['.'][row, place]:g} or {fits[','][row, place]:g}: name the decimal mark with --decimal"
        )
    return fits[preferred] if preferred in fits else next(iter(fits.values()))


def refuse_blurred(table: Table, columns: Sequence[int], values: Array) -> None:
    """The C takes float32, in which small changes on a huge offset are lost."""
    lows, highs = values.min(axis=0), values.max(axis=0)
    narrow = (np.abs(lows) >= COARSE) & (highs.astype(np.float64) - lows < BLURRED * np.abs(lows))
    for place in np.flatnonzero(narrow).tolist():
        if len(set(table.cells(columns[place]))) > 2 * len(np.unique(values[:, place])):
            raise McugenError(
                f"{table.path}, column {table.title(columns[place])[:40]!r}: float32 cannot hold such small changes "
                f"around {lows[place]:.7g}: subtract an offset from it, or leave it out with --ignore"
            )


def _first_fault(table: Table, columns: Sequence[int], faults: dict[str, int]) -> McugenError:
    """Blame a cell under the decimal mark that more of the table uses."""
    used = {mark: sum(len(re.findall(rf"(?m)[{mark}]\d+$", table.columns[i])) for i in columns) for mark in faults}
    mark = max(used, key=used.__getitem__)
    column, cells = faults[mark], table.cells(faults[mark])
    row, end = 0, len(cells)
    while end - row > 1:  # bisect to the first bad cell
        middle = (row + end) // 2
        row, end = (row, middle) if parse_column("\n".join(cells[row:middle]), mark) is None else (middle, end)
    other_mark = parse_column(cells[row], "," if mark == "." else ".") is not None
    fault = f"{cells[row][:40]!r} is not a number" + f" with the table's decimal mark {mark!r}" * other_mark
    remedy = "correct it or delete the row"
    if row == 0 and parse_column(cells[-1], mark) is None:
        remedy = f"correct the column, train without it (--ignore {table.title(column)[:40]!r}), or make it the --label"
    return McugenError(f"{table.place(row, column)}: {fault if cells[row] else 'the cell is empty'}: {remedy}")
