"""The readings among the lines that a board prints, found as they arrive."""

import codecs
import io
from collections import Counter
from dataclasses import dataclass

from mcugen.data.header import find_header
from mcugen.data.lines import FIGURE, Lines, line_cells, split_lines
from mcugen.data.numbers import NO_NUMBER
from mcugen.errors import McugenError

JUDGED_LINES, SURE_LINES = 12, 5  # so many of the latest must be alike to show the form of a reading
MOST_LINES, LONGEST_LINE = 1000, 1 << 16  # that may come before any reading; characters

Row = list[str]  # a reading's cells, or none for a break between two captures


@dataclass(frozen=True, eq=False)
class _Form:
    lines: Lines
    numeric: tuple[bool, ...]  # for each cell

    def cells(self, line: str) -> Row:
        cells = [cell.strip() for cell in line_cells(line, self.lines)]
        return cells[:-1] if cells and not (cells[-1] or self.lines.names) else cells  # after a last separator

    def fits(self, cells: Row) -> bool:
        if len(cells) != len(self.numeric) or not all(cell and "\ufffd" not in cell for cell in cells):
            return False
        numbers = [cell for cell, numeric in zip(cells, self.numeric, strict=True) if numeric]
        figures = [bool(FIGURE.fullmatch(cell)) for cell in numbers]
        return all(figures) or (any(figures) and all(FIGURE.fullmatch(c) or NO_NUMBER.fullmatch(c) for c in numbers))


class Capture:
    """Feed it bytes, and it gives rows. It holds the first few back until they show their form."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.names: list[str] = []  # of the columns, if the board gives any
        self.passed_over = 0  # lines that are no readings
        self.message = ""  # the latest of those
        self._decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("utf-8")("replace"), translate=True)
        self._rest = ""
        self._is_cut: bool | None = None  # whether the first line began before the port was open
        self._held: list[str] = []
        self._form: _Form | None = None

    def feed(self, data: bytes, last: bool = False) -> list[Row]:
        """Pass empty `data` when a wait brought none. A line with no end is never a reading."""
        self._is_cut = bool(data) if self._is_cut is None else self._is_cut
        *lines, self._rest = (self._rest + self._decoder.decode(data, last)).replace("\0", "").split("\n")
        if self._is_cut and lines:
            lines, self._is_cut = lines[1:], False
        self._rest = self._rest[-LONGEST_LINE - 1 :]
        if not self._form:
            self._held += lines
            lines = self._release(1 if last else SURE_LINES) if lines or last else []
            if not self._form and (len(self._held) > MOST_LINES or len(self._rest) > LONGEST_LINE):
                raise self.nothing_read()
        return [row for line in lines if (row := self._row(line)) is not None]

    def nothing_read(self) -> McugenError:
        if not (text := self.message or self._rest):
            return McugenError(f"nothing came from {self.source}: the sketch must print a line for each reading")
        return McugenError(
            f"{self.source} sent no readings, only text such as {text[:40]!r}: check --baud, "
            "and print each reading as a line such as 1.5,-2,0.25"
        )

    def _release(self, sure: int) -> list[str]:
        """The lines so far, once enough of the latest are alike."""
        filled = [line for line in self._held if line.strip()]
        if not (judged := [line[:LONGEST_LINE] for line in filled[-JUDGED_LINES:]]):
            return []
        self.message, form = judged[-1], _Form(split_lines(judged), ())
        kinds = Counter(tuple(bool(FIGURE.fullmatch(cell)) for cell in form.cells(line)) for line in reversed(judged))
        for numeric, count in kinds.most_common():
            if count >= sure and 2 * sum(numeric) >= len(numeric) > 0:
                self._form, self.message = _Form(form.lines, numeric), ""
                self.names = form.lines.names or self._header(self._form, filled)
                return self._held
        return []

    @staticmethod
    def _header(form: _Form, lines: list[str]) -> list[str]:
        """A word above one column is as likely a greeting."""
        rows = [cells for cells in map(form.cells, lines) if len(cells) == len(form.numeric) > 1]
        names = find_header(rows)[0] if rows else []
        return names if len(names) == len(form.numeric) and all(names) and not form.fits(names) else []

    def _row(self, line: str) -> Row | None:
        assert self._form
        cells = self._form.cells(line[:LONGEST_LINE])
        if not line.strip() or (self.names and cells == self.names):  # the board has started again
            return []
        if len(line) <= LONGEST_LINE and self._form.fits(cells):
            return cells
        self.passed_over, self.message = self.passed_over + 1, line[:200]
        return None
