"""A text file's lines as rows of cells, whether a spreadsheet, a script or a serial monitor wrote them."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

HEAD_LINES = 200  # among which the separator and the header are sought
JUDGED_LINES = 24  # the last of those, which are past any title or start-up message
SEPARATORS = "\t;|, "  # the first wins a tie
FIGURE = re.compile(r"[-+−]?(\d+([.,'\u2019 \u00a0\u202f]\d{3})*([.,]\d*(?<!,))?|[.,]\d+)([eE][-+]?\d+)?")
_TIME = r"(?:\d{4}-\d\d-\d\d[ T])?\d\d?:\d\d:\d\d(?:[.,:]\d+)?"
_STAMP = re.compile(rf"({_TIME}) +-?> ?|\[({_TIME})\] ?")  # the monitors of Arduino and PlatformIO; Tera Term
_PAIR = re.compile(
    r"(?<![^\s>])([^\W\d][^\s:=]{0,40}(?: [^\s\d:=][^\s:=]{0,40}){0,4}) *[:=] *([^\s:=]*)(?![^\s])"
)  # name:value
_FIELD_END = re.compile(r"[,;|\t]")


@dataclass(frozen=True, eq=False)
class Lines:
    rows: Iterator[list[str]]  # one for each line, blank ones too
    separator: str
    names: list[str]  # of `name:value` pairs; else empty
    stamps: list[str]  # a monitor's time for each line read so far; empty if it wrote none


def split_lines(text: Iterable[str]) -> Lines:
    lines = iter(text)
    head = list(itertools.islice(lines, HEAD_LINES))
    head[:1] = [line.removeprefix("\ufeff") for line in head[:1]]
    judged = [line for line in head if line.strip()][-JUDGED_LINES:]
    lines, stamps = itertools.chain(head, lines), list[str]()
    if judged and _STAMP.match(judged[len(judged) // 2]):
        lines, judged = _unstamped(lines, stamps), list(_unstamped(judged, []))
    if names := _pair_names(judged):
        return Lines((_pair_cells(line, names) for line in lines), ",", names, stamps)
    separator = _separator(judged, head)
    return Lines(_cells(lines, separator, strict=True), separator, [], stamps)


def line_cells(line: str, like: Lines) -> list[str]:
    """Of one more line from the same source."""
    (line,) = _unstamped([line], [])
    return _pair_cells(line, like.names) if like.names else next(_cells([line], like.separator, strict=False))


def _unstamped(lines: Iterable[str], stamps: list[str]) -> Iterator[str]:
    for line in lines:
        stamp = _STAMP.match(line)
        stamps.append(stamp[1] or stamp[2] if stamp else "")
        yield line[stamp.end() :] if stamp else line


def _cells(lines: Iterable[str], separator: str, strict: bool) -> Iterator[list[str]]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _separator(judged: list[str], head: list[str]) -> str:
    """The one that cuts most lines into equally many cells, and most cells into numbers."""
    sample = "".join(judged)
    present = [mark for mark in SEPARATORS if mark in sample or (mark == " " and "\t" in sample)]
    if present == [","] and "," not in head[0] and all(FIGURE.fullmatch(line.strip()) for line in head[1:]):
        return ";"  # one column of decimal commas
    if len(present) < 2:
        return present[0] if present else ","

    def score(separator: str) -> float:
        rows = [next(_cells([line[: csv.field_size_limit()]], separator, strict=False)) for line in judged]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        cells = [cell.strip() for row in rows for cell in row[:100] if cell.strip()]
        figures = sum(bool(FIGURE.fullmatch(cell)) for cell in cells) / max(len(cells), 1)
        return max(widths.values(), default=0) * (figures + (0.01 if separator == " " else 0.1))

    return max(present, key=score)


def _pairs(line: str) -> dict[str, str]:
    """The values of a line of the serial plotter's, by name. One with no name goes by its place."""
    found: dict[str, str] = {}
    for place, field in enumerate(_FIELD_END.split(line), 1):
        if field.strip():
            found.update(_PAIR.findall(field) or [(str(place), field.strip())])
    return found


def _pair_names(judged: list[str]) -> list[str]:
    if 2 * sum(":" in line or "=" in line for line in judged) <= len(judged):
        return []
    names, count = Counter(tuple(_pairs(line)) for line in judged).most_common(1)[0]
    named = sum(not name.isdecimal() for name in names)
    return list(names) if 2 * count > len(judged) and 2 * named >= len(names) > 0 else []


def _pair_cells(line: str, names: list[str]) -> list[str]:
    found = _pairs(line)
    return [found.get(name, "") for name in names]
