"""What a table's columns hold: numbers, words, or nothing."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mcugen.data.labels import as_number, encode, match_classes, name_key
from mcugen.data.numbers import NO_NUMBER, NO_VALUE, parse_column
from mcugen.data.table import Table
from mcugen.errors import McugenError
from mcugen.ir.numerics import Array

COARSE = 2.0**20  # from here on, float32 rounds to eighths or worse
BLURRED = 2.0**-20  # a range under this share of the values has about 8 of float32's steps
FEW = 12  # values, among which numbers and words may be one category: 2, 4, "more"
_NINES = re.compile(r"-?9{3,}(\.9*)?|65535|32767|-32768")


@dataclass(frozen=True, eq=False)
class Column:
    title: str
    text: str
    parsed: Array  # NaN where a cell is no number
    markers: Sequence[str] = ()  # what the user says stands for no value

    @cached_property
    def values(self) -> Array:
        """NaN also where a number stands for no value."""
        marks = [number for number in map(as_number, self.markers) if number is not None]
        return np.where(np.isin(self.parsed, marks), np.nan, self.parsed) if marks else self.parsed

    @cached_property
    def words(self) -> Array:
        """Which cells hold something that is neither a number nor a way to write "no number"."""
        found = np.isnan(self.parsed)
        if found.any():
            cells, marks = self.text.split("\n"), set(map(name_key, self.markers))
            others = [cells[row] for row in np.flatnonzero(found).tolist()]
            blank = {cell for cell in set(others) if NO_NUMBER.fullmatch(cell) or (marks and name_key(cell) in marks)}
            found[found] = [cell not in blank for cell in others]
        return found

    @cached_property
    def is_numeric(self) -> bool:
        """A few words among numbers are slips."""
        words = int(self.words.sum())
        if words > np.sum(~np.isnan(self.parsed)):
            return False
        return 5 * words < len(self.parsed) or len(set(self.text.split("\n"))) > FEW or words < 5

    @cached_property
    def codes(self) -> tuple[Array, tuple[str, ...]]:
        """The cells as classes: an index for each, -1 where there is no value, and the names."""
        indices, names = encode(self.text.split("\n"))
        shares = np.bincount(indices) / len(indices)
        numbered = all(as_number(name) is not None or NO_NUMBER.fullmatch(name) for name in names)
        blank = match_classes(names, self.markers) >= 0
        for index, name in enumerate(names):  # R writes NA for no value, but a class may have that name
            is_rare_na = name == "NA" and shares[index] < 0.2
            blank[index] |= bool(is_rare_na or (NO_NUMBER if numbered else NO_VALUE).fullmatch(name))
        places = np.where(blank, -1, np.cumsum(~blank) - 1)
        return places[indices], tuple(name for name, is_blank in zip(names, blank, strict=True) if not is_blank)

    @cached_property
    def is_whole(self) -> bool:
        return self.is_numeric and not np.any(self.values % 1 > 0)

    @cached_property
    def known(self) -> Array:
        """The numbers that there are."""
        return self.values[~np.isnan(self.values)] if np.isnan(self.values).any() else self.values

    def empty_share(self) -> float:
        return float(np.mean(np.isnan(self.values) & ~self.words)) if self.is_numeric else 0.0


def read_columns(
    table: Table, wanted: Iterable[int], decimal: str | None, markers: Sequence[str]
) -> tuple[dict[int, Column], list[str]]:
    """The columns, and any faults. One that leaves its decimal mark open takes the others', or else `decimal`."""
    wanted = list(wanted)
    commas_likely = table.separator == ";" or bool(decimal) or any("," in table.columns[index] for index in wanted)
    parsed = {index: parse_column(table.columns[index], commas_likely) for index in wanted}
    shown = {mark for found in parsed.values() if len(found) == 1 for mark in found if mark}
    mark = shown.pop() if len(shown) == 1 else decimal
    columns, faults = {}, list[str]()
    for index, found in parsed.items():
        values = found[mark] if mark in found else next(iter(found.values()))
        columns[index] = Column(table.title(index), table.columns[index], values, markers)
        if len(found) == 2 and not mark and not faults and columns[index].is_numeric:
            row = int(np.argmax(np.abs(found["."] - found[","]) > 0))
            faults.append(
                f"{table.place(row, index)}: {table.cells(index)[row]} could be {found['.'][row]:g} or "
                f"{found[','][row]:g}: name the decimal mark with --decimal"
            )
    return columns, faults


def text_lines(columns: Iterable[Column]) -> Array:
    """The rows that have words and no number: a board's messages, comments, a row of units."""
    columns = list(columns)
    numeric = [column for column in columns if column.is_numeric and len(column.known)]
    if not any(column.words.any() for column in numeric):
        return np.zeros(0, np.int64)
    found = np.all([np.isnan(column.parsed) for column in numeric], axis=0)
    found &= np.any([column.words for column in numeric], axis=0)
    if len(numeric) == 1:  # a slip in the only number is told by the rest of its row
        for column in (column for column in columns if not column.is_numeric):
            codes = column.codes[0] + 1
            found &= (codes == 0) | (np.bincount(codes)[codes] == 1)
    return np.flatnonzero(found)


def word_fault(table: Table, index: int, column: Column, among: Array) -> str | None:
    """For a column that must hold numbers in the rows `among`."""
    rows = np.flatnonzero(column.words & among)
    if not len(rows):
        return None
    cell = table.cells(index)[rows[0]][:40]
    more = f" (nor are {len(rows) - 1:,} more cells)" * (len(rows) > 1)
    remedy = (
        f"correct it, or leave such rows out with --missing {cell!r}" if column.is_numeric else "correct the column"
    )
    return f"{table.place(rows[0], index)}: {cell!r} is not a number{more}: {remedy}"


def sentinel(column: Column) -> float | None:
    """A round value far from all the others, such as -200 or 9999: a logger's way to say "no reading"."""
    values = column.known
    for value in (values.min(), values.max()) if len(values) else ():
        is_nines = _NINES.fullmatch(f"{value:g}")
        if is_nines or (value <= -9 and value % 1 == 0 and np.sum(values == value) > 1):
            others = np.unique(values[values != value])
            if len(others) >= 8 and np.abs(others - value).min() > np.ptp(others):
                return float(value)
    return None


def blur_fault(table: Table, column: Column) -> str | None:
    """The C takes float32, in which small changes on a huge offset are lost."""
    values = column.known
    if not len(values) or abs(low := float(values.min())) < COARSE or np.ptp(values) >= BLURRED * abs(low):
        return None
    if len(np.unique(values)) <= 2 * len(np.unique(values.astype(np.float32))):
        return None
    return (
        f"{table.path}, column {column.title[:40]!r}: float32 cannot hold such small changes "
        f"around {low:.7g}: subtract an offset from it, or leave it out with --ignore"
    )


def refuse(faults: Sequence[str | None], most: int = 12) -> None:
    """One message for all of a source's problems."""
    if found := [fault for fault in faults if fault]:
        if len(found) == 1:
            raise McugenError(found[0])
        listed = "; ".join(f"({number}) {fault}" for number, fault in enumerate(found[:most], 1))
        raise McugenError(f"the data has {len(found):,} problems: {listed}" + "; and more" * (len(found) > most))
