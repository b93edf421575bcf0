"""Edge Impulse's exports: files named CLASS.anything, `info.labels`, and readings in JSON."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np

from mcugen import limits
from mcugen.data.labels import file_name
from mcugen.data.table import Table
from mcugen.errors import McugenError

INDEX = "info.labels"
MILLISECOND = 1e-3  # the unit of its `timestamp` column


class _Label(msgspec.Struct):
    type: str
    label: str | int | float | None = None


class _Entry(msgspec.Struct):
    path: str
    category: str = ""
    label: _Label | None = None


class _Index(msgspec.Struct):
    files: list[_Entry]


class _Sensor(msgspec.Struct):
    name: str


class _Payload(msgspec.Struct):
    interval_ms: float
    sensors: list[_Sensor]
    values: list[list[float | None] | float | None]


class _Sample(msgspec.Struct):
    payload: _Payload


def _content(path: Path) -> bytes:
    limits.check(str(path), path.stat().st_size, limits.TABLE_BYTES, "bytes")
    return path.read_bytes().removeprefix(b"\xef\xbb\xbf")


def _entries(folder: Path) -> dict[Path, _Entry]:
    """What the folder's index and its parent's say. Their paths are only compared, never opened."""
    found: dict[Path, _Entry] = {}
    for index in folder.parent / INDEX, folder / INDEX:
        if index.is_file():
            try:
                found |= {index.parent / e.path: e for e in msgspec.json.decode(_content(index), type=_Index).files}
            except (msgspec.DecodeError, UnicodeError) as error:
                raise McugenError(f"{index} is damaged ({error}): export the data again") from error
    return found


def categories(folder: Path) -> dict[Path, str]:
    """Which part each file belongs to, by the folder's index."""
    return {path: entry.category for path, entry in _entries(folder).items()} if (folder / INDEX).is_file() else {}


def classes(folder: Path, paths: Sequence[Path]) -> dict[Path, str] | None:
    """The class of each file that has one, or None if the folder is no such export."""
    entries = _entries(folder)
    if not any(path in entries for path in paths):
        names = [file_name(path.stem).partition(".") for path in paths]
        is_named = all(name and rest for name, _, rest in names)
        return {path: name for path, (name, _, _) in zip(paths, names, strict=True)} if is_named else None
    found = {}
    for path in paths:
        label = entries[path].label if path in entries else None
        if label is None:
            found[path] = file_name(path.name).partition(".")[0]
        elif label.type == "label":
            found[path] = str(label.label)
        elif label.type != "unlabeled":
            raise McugenError(f"{path} has a label of the type {label.type[:40]!r}: split it into files of one class")
    return found or None


def read_json(path: Path) -> Table:
    try:
        payload = msgspec.json.decode(_content(path), type=_Sample).payload
    except (msgspec.DecodeError, UnicodeError) as error:
        raise McugenError(f"{path} is not a sample in Edge Impulse's JSON format ({error}): save it as CSV") from error
    rows = [row if isinstance(row, list) else [row] for row in payload.values]
    if not rows or any(len(row) != len(payload.sensors) for row in rows):
        raise McugenError(f"{path} does not have a value for each of its {len(payload.sensors)} sensors in every row")
    times = (np.arange(len(rows)) * payload.interval_ms).tolist()
    return Table(
        paths=(path,),
        names=("timestamp", *(sensor.name for sensor in payload.sensors)),
        columns=tuple("\n".join(map(str, column)) for column in (times, *zip(*rows, strict=True))),
        rows=np.arange(1, len(rows) + 1),
        files=np.zeros(len(rows), np.int64),
    )
