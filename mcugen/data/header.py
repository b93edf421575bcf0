"""Which of a table's first rows names its columns, and where its data begins."""

import re
import statistics

from mcugen.data.labels import name_key
from mcugen.data.lines import FIGURE
from mcugen.data.numbers import NO_NUMBER

_MESSAGE = re.compile(r"\w:\w|\.\.\.|!$")  # as a board prints when it starts
_UNIT = re.compile(
    r"[-=]*|[(\[].*[)\]]|.{0,4}[°%/].{0,4}|[mkhµu]?(s|g|m|V|A|W|N|Pa|Hz|bar)|deg ?\w?|dps|rpm|lux|pp[mb]"
)


def find_header(rows: list[list[str]]) -> tuple[list[str], int]:
    """A name for each column, "" where it has none, and the index of the first row that may hold data."""
    filled = [sum(map(bool, cells)) for cells in rows]
    usual = statistics.median_high(filled)
    full = [index for index, count in enumerate(filled) if count >= usual]
    width = max(len(_trimmed(rows[index])) for index in full[len(full) // 2 :])
    padded = {index: rows[index] + [""] * (width - len(rows[index])) for index in full}
    sample = [padded[index] for index in full[len(full) // 2 :]][:40]
    numeric = [column for column in range(width) if 2 * _figures([row[column] for row in sample]) > len(sample)]
    if not numeric:
        first = full[0]
        recurring = sum(cell in column for cell, *column in zip(*padded.values(), strict=False))
        return ([""] * width, first) if 2 * recurring > width else (_names(rows, first), first + 1)

    def below(index: int) -> list[list[str]]:
        return [cells for place, cells in padded.items() if place > index]

    def is_data(index: int) -> bool:
        cells = padded[index]
        fits = all(FIGURE.fullmatch(cells[column]) or NO_NUMBER.fullmatch(cells[column]) for column in numeric)
        return fits and _figures(cells) > 0 and not _is_header(cells, below(index))

    data = next(filter(is_data, full), full[-1])
    above = [
        index
        for index in range(data)
        if 2 * filled[index] >= usual
        and not any(map(_MESSAGE.search, rows[index]))
        and _is_header(rows[index], below(data - 1))
    ]
    if above:
        header = max(above, key=lambda index: (not _holds_units(rows[index]), min(filled[index], usual), index))
        return _names(rows, header), header + 1
    start = next(index for index, cells in enumerate(rows) if _figures(cells))
    usual_width = min(width, statistics.median_high(map(len, rows)))
    for cells in padded.values():  # a board's header comes after what was left in the port's buffer
        if len(set(cells)) == usual_width and not _figures(cells) and all(map(_names_column, cells, _columns(sample))):
            return cells, start
    return [""] * usual_width, start


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((column + 1 for column, cell in enumerate(cells) if cell), default=0)]


def _figures(cells: list[str]) -> int:
    return sum(bool(FIGURE.fullmatch(cell)) for cell in cells)


def _columns(rows: list[list[str]]) -> list[list[str]]:
    return [list(column) for column in zip(*rows, strict=False)]


def _holds_units(cells: list[str]) -> bool:
    return 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in cells) > len(cells)


def _names(rows: list[list[str]], header: int) -> list[str]:
    names = [rows[header][0].removeprefix("#").strip() or rows[header][0], *rows[header][1:]]
    below = rows[header + 1 :]
    widths = [len(_trimmed(cells)) for cells in below]
    width = statistics.median_low(widths) if widths else 0
    if names[0] == "#" and len(names) == width + 1:
        return names[1:]  # NumPy's comment mark, among spaces
    firsts = {cells[0] for cells in below if cells[0].isdecimal() or not FIGURE.fullmatch(cells[0])}
    if width == len(names) + 1 and len(firsts) == len(below) > 1:
        return ["", *names]  # R gives no name to its column of row names
    return names


def _is_header(cells: list[str], below: list[list[str]]) -> bool:
    """Whether a row names its columns. In doubt it is data: a wrong cell there is reported, not lost."""
    figures = [cell for cell in cells if FIGURE.fullmatch(cell)]
    if not figures:
        return True
    words = sum(map(_names_column, cells, _columns(below))) if len(figures) < len(cells) else 0
    if words > len(figures):
        return True
    if len(figures) < 3 - (cells[:1] == [""]) or not all(len(figure) < 10 and figure.isdecimal() for figure in figures):
        return False
    numbers = list(map(int, figures))
    if numbers == list(range(len(numbers))):  # as pandas names them
        return bool(words) or len(numbers) > 7 or not all(cell.isdecimal() for row in below for cell in row if cell)
    return bool(words) and numbers == sorted(set(numbers))  # such as a spectrum's wavelengths


def _names_column(cell: str, column: list[str]) -> bool:
    """Whether a cell is a word that stands above numbers, or above a few other words that repeat."""
    if not (column and cell[:1].isalpha()) or NO_NUMBER.fullmatch(cell):
        return False
    distinct = set(map(name_key, set(column)))
    return name_key(cell) not in distinct and bool(FIGURE.fullmatch(column[-1]) or 2 * len(distinct) <= len(column))
