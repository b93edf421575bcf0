"""A column's cells as numbers, with a decimal point or a decimal comma."""

import contextlib
import re

import numpy as np

from mcugen.ir.numerics import Array

LARGEST = float(np.finfo(np.float32).max)
NO_VALUE = re.compile(r"(?i)|-?nan|#?n/a|<na>|null|\?|#[a-z/0]+[!?]")  # in any column
NO_NUMBER = re.compile(rf"{NO_VALUE.pattern}|na|none|missing|[-.–—]+|[-+]?inf(inity)?|ovf")  # `ovf` is Arduino's
_SPACES = " \u00a0\u202f'\u2019"
_THOUSANDS = {".": "," + _SPACES, ",": "." + _SPACES}  # by decimal mark
_PLAIN = {mark: re.compile(rf"[-+0-9eE\n{mark}]*") for mark in _THOUSANDS}
_SURELY = {mark: re.compile(rf"[{mark}]((?!\d{{3}}\b)|(?<=\d{{4}}.)|(?<=\b0.))") for mark in _THOUSANDS}
_NUMBER = {
    mark: re.compile(
        rf"(?a)([-+−]?(?:[1-9]\d{{0,2}}(?:[{groups}]\d{{3}})+(?:[{mark}]\d*)?|\d+(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][-+]?\d+)?) ?([A-Za-z%°µμΩ][A-Za-z°µμΩ/²³]{0,5}|)"
    )
    for mark, groups in _THOUSANDS.items()
}
_AS_PYTHON = {
    mark: str.maketrans({**dict.fromkeys(groups), mark: ".", "−": "-"}) for mark, groups in _THOUSANDS.items()
}


def _plain(text: str, mark: str) -> Array | None:
    """The quick way, for a column of bare numbers."""
    if _PLAIN[mark].fullmatch(text):
        with contextlib.suppress(ValueError):
            return np.array(text.replace(mark, ".").split("\n"), np.float64)
    return None


def _spelt(text: str, mark: str) -> Array:
    """Numbers may have their thousands grouped, and a unit if it is the same for all."""
    cells = text.split("\n")
    values = dict.fromkeys(cells, np.nan)
    matches = [match for match in map(_NUMBER[mark].fullmatch, values) if match]
    one_unit = len({match[2] for match in matches}) == 1
    values |= {match[0]: float(match[1].translate(_AS_PYTHON[mark])) for match in matches if one_unit or not match[2]}
    return np.fromiter(map(values.__getitem__, cells), np.float64, len(cells))


def _held(values: Array) -> Array:
    """Past float32's range is no number. Whole numbers, such as pixels, are kept in half the memory."""
    values[np.abs(values) > LARGEST] = np.nan
    return narrow if np.array_equal(narrow := values.astype(np.float32), values) else values


def parse_column(text: str, commas_likely: bool) -> dict[str, Array]:
    """The values by decimal mark, NaN where a cell is no number.

    One entry, under the mark that the column shows or else under "". Two where cells such as 1,250 stay open.
    """
    marks = ".," if "," in text or (commas_likely and "." in text) else "."
    for mark in marks:
        is_sure = _SURELY[mark].search(text)
        if (is_sure or len(marks) == 1) and (values := _plain(text, mark)) is not None:
            return {mark if is_sure else "": _held(values)}
    found = {mark: _held(_spelt(text, mark)) for mark in marks}
    if len(found) == 1:
        return {"": found["."]}
    point, comma = found.values()
    shown = [
        mark
        for mark, other in zip(marks, (comma, point), strict=True)
        if np.any(np.isnan(other) > np.isnan(found[mark]))
    ]
    if len(shown) == 1:
        return {shown[0]: found[shown[0]]}
    return found if np.any(np.abs(point - comma) > 0) else {"": np.where(np.isnan(point), comma, point)}
