"""One or more CSV files as named columns of text."""

import csv
import io
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from mcugen import limits
from mcugen.data.header import find_header
from mcugen.data.labels import listing, name_key
from mcugen.data.lines import FIGURE, HEAD_LINES, split_lines
from mcugen.errors import McugenError
from mcugen.ir.numerics import Array

CHUNK_ROWS = 64  # few enough to stay in cache while they are turned into columns
SURE_ROWS = 8  # that must be written alike for one that differs to count as cut
_SUMMARY = re.compile(r"(?i)(grand )?(totals?|sum|average|mean|avg|min|max|count|std|stdev):?")
_DECIMALS = re.compile(r"[-+]?\d+\.(\d+)")

Row = tuple[int, list[str]]  # its number as a spreadsheet shows it, and its cells


@dataclass(frozen=True, eq=False, kw_only=True)
class Table:
    paths: tuple[Path, ...]
    names: tuple[str, ...]  # "" for a column that has none
    columns: tuple[str, ...]  # the cells of each, stripped, a line each: far smaller than a string for each cell
    rows: Array  # their numbers in their files
    files: Array  # for each row, an index into `paths`
    separator: str = ","
    stamps: str = ""  # a serial monitor's time for each row, a line each
    skipped: tuple[str, ...] = ()  # where lines stand that are no rows: cut ones, messages, totals
    faults: tuple[str, ...] = ()  # rows that cannot be read, to be reported with any other problems
    lacking: dict[int, Path] = field(default_factory=dict)  # for a column, a file that does not have it

    @property
    def path(self) -> Path:
        return self.paths[0]

    def cells(self, column: int) -> list[str]:
        return self.columns[column].split("\n")

    def title(self, column: int) -> str:
        return self.names[column] or str(column + 1)

    def origin(self, row: int) -> str:
        return f"{self.paths[self.files[row]]}, row {self.rows[row]}"

    def place(self, row: int, column: int) -> str:
        return f"{self.origin(row)}, column {self.title(column)[:40]!r}"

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

    def without(self, rows: Sequence[int] | Array) -> "Table":
        """The table with these rows counted as skipped."""
        kept = np.ones(len(self.rows), bool)
        kept[rows] = False
        if not kept.any():
            raise McugenError(f"{self.path} has no rows of data")
        mask = kept.tolist()
        stamps, *columns = (
            "\n".join(itertools.compress(text.split("\n"), mask)) for text in (self.stamps, *self.columns)
        )
        skipped = (*self.skipped, *map(self.origin, rows))
        return replace(
            self, columns=tuple(columns), stamps=stamps, rows=self.rows[kept], files=self.files[kept], skipped=skipped
        )


def join_tables(tables: Sequence[Table]) -> Table:
    """The rows of all, under the first header. Columns are matched by name, or by place where a file has no names."""
    if len(tables) == 1:
        return tables[0]
    model = next((table for table in tables if any(table.names)), tables[0])
    pieces, lacking = [], dict[int, Path]()
    for table in tables:
        if len(table.names) == len(model.names) and (table.names == model.names or not any(table.names)):
            pieces.append(table.columns)
            continue
        if not any(table.names):
            raise McugenError(f"{table.path} has {len(table.names)} columns, but {model.path} has {len(model.names)}")
        places = [table.find([name])[0] if name else -1 for name in model.names]
        lacking |= {column: table.path for column, place in enumerate(places) if place < 0}
        pieces.append(tuple(table.columns[place] if place >= 0 else "\n" * (len(table.rows) - 1) for place in places))
    return replace(
        model,
        paths=tuple(table.path for table in tables),
        columns=tuple(map("\n".join, zip(*pieces, strict=True))),
        rows=np.concatenate([table.rows for table in tables]),
        files=np.repeat(np.arange(len(tables)), [len(table.rows) for table in tables]),
        stamps="\n".join(table.stamps for table in tables) if all(table.stamps for table in tables) else "",
        skipped=tuple(place for table in tables for place in table.skipped),
        faults=tuple(fault for table in tables for fault in table.faults),
        lacking=lacking,
    )


def read_table(path: Path, encoding: str | None = None, like: Table | None = None) -> Table:
    """Without `encoding` it must be Unicode: a table has too few words to tell one code page from another.

    `like` is the file read before, which spares the search for a header where this one begins in the same way.
    """
    limits.check(str(path), path.stat().st_size, limits.TABLE_BYTES, "bytes")
    raw = path.read_bytes()
    encoding = encoding or json.detect_encoding(raw)
    try:
        lines = split_lines(io.TextIOWrapper(io.BytesIO(raw), encoding))
        rows = _filled_rows(path, lines.rows)
        head = list(itertools.islice(rows, HEAD_LINES))
        names, first = (lines.names, 0) if lines.names else _header(path, head, like)
        table = _gather(path, names, itertools.chain(head[first:], rows))
    except UnicodeError as error:
        raise McugenError(
            f'{path} is not {encoding} text: save it as "CSV UTF-8", or name its code page, '
            "such as --encoding cp1252 (Western), cp1250 (Central European) or cp1251 (Cyrillic)"
        ) from error
    stamps = "\n".join(lines.stamps[number - 1] for number in table.rows) if lines.stamps else ""
    table = replace(table, separator=lines.separator, stamps=stamps)
    edges = _false_edges(table, ends_whole=raw.rstrip(b"\0").endswith((b"\n", b"\r")))
    return table.without(edges) if edges else table


def _filled_rows(path: Path, reader: Iterator[list[str]]) -> Iterator[Row]:
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            if any(map(str.strip, cells)):
                yield number, cells
    except csv.Error as error:
        raise McugenError(f"{path}, row {number + 1}: {error}; look for a stray quotation mark") from error


def _tidy(cells: list[str]) -> list[str]:
    return [" ".join(cell.split()) for cell in cells]


def _header(path: Path, head: list[Row], like: Table | None) -> tuple[list[str], int]:
    if not head:
        raise McugenError(f"{path} is empty")
    limits.check(str(path), max(len(cells) for _, cells in head), limits.TABLE_COLUMNS, "columns")
    first = _tidy(head[0][1])
    if like and len(head[-1][1]) == len(first) == len(like.names):
        if tuple(first) == like.names:
            return first, 1
        if not any(like.names) and FIGURE.fullmatch(first[0]) and FIGURE.fullmatch(head[-1][1][0]):
            return list(like.names), 0
    return find_header([_tidy(cells) for _, cells in head])


def _gather(path: Path, names: list[str], rows: Iterator[Row]) -> Table:
    width, last_name = len(names), names[-1] or None
    pieces: list[list[str]] = [[] for _ in range(width)]
    numbers, skipped, wrong = [], list[int](), list[Row]()

    def fits(number: int, cells: list[str]) -> bool:
        """Pads or trims a row that is short or has empty cells at its end."""
        tail = _tidy(cells[-width:])
        is_header = tail[1:] == names[1:] and tail[0].endswith(names[0]) and not FIGURE.fullmatch(names[-1])
        if not (is_header or 2 * len(cells) < width or any(map(str.strip, cells[width:]))):
            cells[:] = (cells + [""] * width)[:width]
            return True
        if not is_header and len(cells) > width and any(map(FIGURE.fullmatch, _tidy(cells))):
            wrong.append((number, cells[:20]))
        else:
            skipped.append(number)
        return False

    while chunk := list(itertools.islice(rows, CHUNK_ROWS)):
        if chunk := [row for row in chunk if (len(row[1]) == width and row[1][-1] != last_name) or fits(*row)]:
            numbers.append(np.array([number for number, _ in chunk]))
            for piece, column in zip(pieces, zip(*(cells for _, cells in chunk), strict=True), strict=True):
                piece.append(_lines(column))
    faults = tuple(
        f"{path}, row {number} does not have the table's {width} columns: {listing(cells, 6)}"
        + f" (and so for {len(wrong) - 1:,} more rows)" * (len(wrong) > 1)
        for number, cells in wrong[:1]
    )
    if not numbers:
        short = [f"{path}, row {number} does not have the table's {width} columns" for number in skipped[:1]]
        raise McugenError([*faults, *short, f"{path} has no rows of data"][0])
    columns = ["\n".join(piece) for piece in pieces]
    kept = [column for column, name in enumerate(names) if name or columns[column].strip()]
    return Table(
        paths=(path,),
        names=tuple(names[column] for column in kept),
        columns=tuple(columns[column] for column in kept),
        rows=np.concatenate(numbers),
        files=np.zeros(sum(map(len, numbers)), np.int64),
        skipped=tuple(f"{path}, row {number}" for number in skipped),
        faults=faults,
    )


def _lines(cells: Sequence[str]) -> str:
    text = "\n".join(cells)
    if text.count("\n") >= len(cells) or "\0" in text:
        return "\n".join(" ".join(cell.replace("\0", " ").split()) for cell in cells)
    return text if text.isascii() and " " not in text and "\t" not in text else "\n".join(map(str.strip, cells))


def _false_edges(table: Table, ends_whole: bool) -> list[int]:
    """First and last rows that are no samples: totals, and lines of a capture that were cut inside a cell."""
    count = len(table.rows)
    above, *ending = table.columns[0].rsplit("\n", SURE_ROWS)
    totals = itertools.takewhile(lambda cell: _SUMMARY.fullmatch(cell) and cell not in above, reversed(ending))
    edges = {count - back for back, _ in enumerate(totals, 1)}
    if count > SURE_ROWS and not any(table.names):
        first, *others = table.columns[0].split("\n", 4 * SURE_ROWS)[:-1]
        if _decimals(others) and "." not in first[1:] and re.fullmatch(r"\.?\d+", first):
            edges.add(0)
    if count > SURE_ROWS and not ends_whole:
        *others, last = table.columns[-1].rsplit("\n", 4 * SURE_ROWS)[1:]
        is_cut_number = len(last.partition(".")[2]) < _decimals(others)
        is_cut_word = last not in table.cells(-1)[:-1] and any(cell.startswith(last) for cell in others)
        if is_cut_number or (is_cut_word and not FIGURE.fullmatch(last)):
            edges.add(count - 1)
    return sorted(edges)


def _decimals(cells: list[str]) -> int:
    """How many every one of the cells has, or 0. Only a zero at the end shows that their number is fixed."""
    counts = {len(match[1]) if (match := _DECIMALS.fullmatch(cell)) else 0 for cell in cells}
    return counts.pop() if len(counts) == 1 and any(cell.endswith("0") for cell in cells) else 0
