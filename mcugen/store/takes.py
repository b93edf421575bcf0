"""A recording's file, which is new, and is whole on disk after every write."""

import csv
import io
import itertools
import os
import re
import wave
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from mcugen.errors import McugenError, UsageError

_UNFIT = re.compile(r'(?i)[\x00-\x1f<>:"/\\|?*]|^[. ]|[. ]$|^(con|prn|aux|nul|com\d|lpt\d)?(\.|$)')  # on some system


def class_folder(folder: Path, label: str) -> Path:
    if _UNFIT.search(label):
        raise UsageError(f"--label names a folder, which {label[:40]!r} cannot: use letters, digits, - and _")
    return folder / label


class Take:
    """Readings as CSV, or with a rate as WAV. The file is made at once, and is removed if it gets no reading."""

    def __init__(self, folder: Path, rate: int | None) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.path, self._file = _new_file(folder, ".wav" if rate else ".csv")
        self.readings = 0
        self._rate, self._in_break = rate, False
        self._sound: wave.Wave_write | None = None

    def write(self, rows: Sequence[Sequence[str]], names: Sequence[str]) -> None:
        """An empty row parts two captures."""
        if self._rate:
            self._write_sound([cell for row in rows for cell in row], self._rate)
        else:
            self._write_table(rows, names)
        self._file.flush()

    def _write_table(self, rows: Sequence[Sequence[str]], names: Sequence[str]) -> None:
        text = io.StringIO()
        table = csv.writer(text, lineterminator="\n")
        for row in rows:
            if row:
                before = ([names] * bool(names)) if not self.readings else [[]] * self._in_break
                table.writerows([*before, row])
                self.readings += 1
            self._in_break = not row
        self._file.write(text.getvalue().encode())

    def _write_sound(self, cells: list[str], rate: int) -> None:
        fit = list(
            itertools.takewhile(lambda cell: re.fullmatch(r"[-+]?\d{1,5}", cell) and -32768 <= int(cell) < 32768, cells)
        )
        if fit:
            if not self._sound:
                self._sound = wave.Wave_write(self._file)
                self._sound.setparams((1, 2, rate, 0, "NONE", ""))
            self._sound.writeframes(np.array(list(map(int, fit)), np.int16).tobytes())  # which mends the header too
            self.readings += len(fit)
        if len(fit) < len(cells):
            raise McugenError(
                f"sound is whole numbers from -32768 to 32767, but the board sent {cells[len(fit)][:40]!r}"
            )

    def close(self) -> None:
        with self._file:
            if self._sound:
                self._sound.close()
            self._file.flush()
            os.fsync(self._file.fileno())
        if not self.readings:
            self.path.unlink()
            if not any(self.path.parent.iterdir()):
                self.path.parent.rmdir()


def _new_file(folder: Path, suffix: str) -> tuple[Path, BinaryIO]:
    """Numbered after the last, even while another recording is starting."""
    number = max((int(path.stem) for path in folder.iterdir() if path.stem.isdecimal()), default=0)
    while True:
        number += 1
        path = folder / f"{number:03}{suffix}"
        try:
            return path, path.open("xb")
        except FileExistsError:
            continue
