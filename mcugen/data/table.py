"""A CSV or TSV file as named columns of text."""

import csv
import io
import itertools
import re
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mcugen import limits
from mcugen.data.labels import listing, name_key
from mcugen.errors import McugenError
from mcugen.ir.numerics import Array

UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
HEAD_ROWS = 200  # among which the header is sought
DIALECT_CHARS = 1 << 13
CHUNK_ROWS = 64  # few enough to stay in cache while they are turned into columns
MISSING = re.compile(r"(?im)^(|nan|n/a|#n/a|#[a-z/0]+[!?])$")
_FIGURE = re.compile(r"[-+−]?[.,]?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?")
_SUMMARY = re.compile(r"(?i)(grand )?(totals?|sum|average|mean):?")

Row = tuple[int, list[str]]  # its number as a spreadsheet shows it, and its cells


@dataclass(frozen=True, eq=False)
class Table:
    path: Path
    names: tuple[str, ...]  # "" for a column that has none
    columns: tuple[str, ...]  # the cells of each, stripped, a line each: far smaller than a string for each cell
    rows: Array  # their numbers in the file
    delimiter: str

    def cells(self, column: int) -> list[str]:
        return self.columns[column].split("\n")

    def title(self, column: int) -> str:
        return self.names[column] or str(column + 1)

    def place(self, row: int, column: int) -> str:
        return f"{self.path}, row {self.rows[row]}, column {self.title(column)[:40]!r}"

    def find(self, wanted: Sequence[str]) -> list[int]:
        """Columns by name, in any letter case, or by number; -1 for each that is absent."""
        places: dict[tuple[int, str], list[int]] = {}
        for column, name in enumerate(self.names):
            for key in enumerate((name, name_key(name).casefold(), str(column + 1))):
                places.setdefault(key, []).append(column)
        found = []
        for name in wanted:
            keys = enumerate((name, name_key(name).casefold(), name))
            matches = next((places[key] for key in keys if key in places), [-1])
            if len(matches) > 1:
                raise McugenError(f"{self.path} has {len(matches)} columns named {name!r}: give each its own name")
            found.append(matches[0])
        return found

    def require(self, wanted: Sequence[str]) -> list[int]:
        found = self.find(wanted)
        if absent := [name for name, column in zip(wanted, found, strict=True) if column < 0]:
            present = listing([self.title(column) for column in range(len(self.names))])
            raise McugenError(f"{self.path} has no column {listing(absent)}; its columns are {present}")
        return found


def read_table(path: Path, encoding: str | None = None) -> Table:
    """Without `encoding` it must be Unicode: a table has too few words to tell one code page from another."""
    import chardet  # with clevercsv, a tenth of a second that other data need not wait

    limits.check(str(path), path.stat().st_size, limits.TABLE_BYTES, "bytes")
    raw = path.read_bytes()
    encoding = encoding or chardet.detect(raw, include_encodings=UNICODE, no_match_encoding="utf-8")["encoding"]
    if not encoding:
        raise McugenError(f"{path} is not text: save it as CSV in UTF-8")
    try:
        text = io.TextIOWrapper(io.BytesIO(raw), encoding)
        delimiter = _delimiter(path, text)
        rows = _filled_rows(path, csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True))
        head = list(itertools.islice(rows, HEAD_ROWS))
        names, first = _header(path, head)
        columns, numbers = _columns(path, itertools.chain(head[first:], rows), len(names))
    except UnicodeError as error:
        raise McugenError(
            f'{path} is not {encoding} text: save it as "CSV UTF-8", or name its code page, '
            "such as --encoding cp1252 (Western), cp1250 (Central European) or cp1251 (Cyrillic)"
        ) from error
    kept = [column for column, name in enumerate(names) if name or columns[column].strip()]
    table = Table(path, tuple(names[i] for i in kept), tuple(columns[i] for i in kept), numbers, delimiter)
    _refuse_summary_row(table)
    return table


def _delimiter(path: Path, text: io.TextIOWrapper) -> str:
    from clevercsv import Detector

    lines = [line[:DIALECT_CHARS] for line in itertools.islice(text, HEAD_ROWS) if line.strip()]
    text.seek(0)
    # The end of the head is past any title. Escapes and quotes play no part here, and make the search slow.
    sample = re.sub(r"[^\w\s,;|.-]", "_", re.sub(r'"[^"\n]*"', "_", "".join(lines)[-DIALECT_CHARS:]))
    allowed = list(",;\t|") + [" "] * (path.suffix.lower() in (".txt", ".dat"))
    dialect = Detector().detect(sample, delimiters=allowed, method="consistency")
    return (dialect and dialect.delimiter) or ";"  # one column: a comma in it is a decimal mark


def _filled_rows(path: Path, reader: Iterator[list[str]]) -> Iterator[Row]:
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            if any(map(str.strip, cells)):
                yield number, cells
    except csv.Error as error:
        raise McugenError(f"{path}, row {number + 1}: {error}; look for a stray quotation mark") from error


def _header(path: Path, head: list[Row]) -> tuple[list[str], int]:
    """The column names, and the index of the first row of data. Shorter rows above the header are a title."""
    if not head:
        raise McugenError(f"{path} is empty")
    rows = [[" ".join(cell.split()) for cell in cells] for _, cells in head]
    filled = [sum(map(bool, cells)) for cells in rows]
    usual = statistics.median_high(filled)
    first = next(index for index, count in enumerate(filled) if count >= usual)
    width = max(column + 1 for cells in rows[first:] for column, cell in enumerate(cells) if cell)
    limits.check(str(path), width, limits.TABLE_COLUMNS, "columns")
    rows = [(cells + [""] * width)[:width] for cells in rows]
    if _is_header(rows[first], rows[first + 1 :]):
        header = first
    elif first and 2 * filled[first - 1] >= usual and _is_header(rows[first - 1], rows[first:]):
        header = first - 1
    else:
        width = min(width, statistics.median_high(len(cells) for _, cells in head))
        return [""] * width, next((row for row in range(first) if any(map(_FIGURE.fullmatch, rows[row]))), first)
    below = rows[header + 1 :]
    if len(below) > 1 and not any(map(_FIGURE.fullmatch, below[0])) and any(map(_FIGURE.fullmatch, below[-1])):
        raise McugenError(
            f"{path}: rows {head[header][0]} and {head[header + 1][0]} both hold names or units, not numbers: "
            "keep one row of column names"
        )
    return [rows[header][0].removeprefix("# "), *rows[header][1 : len(head[header][1])]], header + 1


def _is_header(cells: list[str], below: list[list[str]]) -> bool:
    """Whether a row names its columns. In doubt it is data: a wrong cell there is reported, not lost."""
    figures = [cell for cell in cells if _FIGURE.fullmatch(cell)]
    words = sum(_names_column(cell, column) for cell, *column in zip(cells, *below, strict=False))
    if not figures or words > len(figures):
        return True
    if len(figures) < 3 or not all(figure.isdecimal() and len(figure) < 10 for figure in figures):
        return False
    numbers = list(map(int, figures))
    if numbers == list(range(len(numbers))):  # as pandas names them
        return bool(words) or len(numbers) > 7 or not all(cell.isdecimal() for row in below for cell in row if cell)
    return bool(words) and numbers == sorted(set(numbers))  # such as a spectrum's wavelengths


def _names_column(cell: str, column: list[str]) -> bool:
    """Whether a cell is a word that stands above numbers, or above a few other words that repeat."""
    if not (column and cell[:1].isalpha()) or MISSING.fullmatch(cell):
        return False
    distinct = set(map(name_key, set(column)))
    return name_key(cell) not in distinct and bool(_FIGURE.fullmatch(column[-1]) or 2 * len(distinct) <= len(column))


def _columns(path: Path, rows: Iterator[Row], width: int) -> tuple[list[str], Array]:
    pieces: list[list[str]] = [[] for _ in range(width)]
    numbers = []
    while chunk := list(itertools.islice(rows, CHUNK_ROWS)):
        for number, cells in chunk:
            if len(cells) != width:
                if 2 * len(cells) < width or any(map(str.strip, cells[width:])):
                    raise McugenError(
                        f"{path}, row {number} does not have the table's {width} columns: {listing(cells)}"
                    )
                cells[:] = (cells + [""] * width)[:width]
        numbers.append(np.array([number for number, _ in chunk]))
        for piece, column in zip(pieces, zip(*(cells for _, cells in chunk), strict=True), strict=True):
            piece.append(_lines(column))
    if not numbers:
        raise McugenError(f"{path} has no rows of data")
    return ["\n".join(piece) for piece in pieces], np.concatenate(numbers)


def _lines(cells: Sequence[str]) -> str:
    text = "\n".join(cells)
    if text.count("\n") >= len(cells) or "\0" in text:
        return "\n".join(" ".join(cell.replace("\0", " ").split()) for cell in cells)
    return text if text.isascii() and " " not in text and "\t" not in text else "\n".join(map(str.strip, cells))


def _refuse_summary_row(table: Table) -> None:
    above, _, last = table.columns[0].rpartition("\n")
    if above and _SUMMARY.fullmatch(last) and last not in above:
        raise McugenError(f"{table.place(-1, 0)}: {last!r} marks a summary, not a sample: delete that row")
