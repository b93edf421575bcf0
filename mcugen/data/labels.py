"""Class names as people write them: `Walk` and `walk ` are one class, and so are 1 and 1.0."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from mcugen.ir.numerics import Array

_WHOLE = re.compile(r"([-+]?\d{1,18})(?:[.,]0*)?")
_DECIMAL = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d{1,2})?")


def name_key(name: str) -> str:
    """What two spellings of a name share. A lone letter keeps its case: `a` and `A` may be two classes."""
    plain = " ".join(unicodedata.normalize("NFKC", name).split())
    return plain if len(plain) == 1 else plain.casefold()


def file_name(name: str) -> str:
    """A file's or folder's name as text that is the same on every system."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="replace"))


def as_number(name: str) -> int | float | None:
    if whole := _WHOLE.fullmatch(name):
        return int(whole[1])
    if not _DECIMAL.fullmatch(name):
        return None
    number = float(name.replace(",", "."))
    return int(number) if number.is_integer() else number


def class_key(name: str) -> tuple[bool, float, str]:
    """Equal for spellings of one class; sorts numbers by value, ahead of text."""
    key = name_key(name)
    number = as_number(key)
    return (True, 0, key) if number is None else (False, number, "")


def encode(labels: Sequence[str]) -> tuple[Array, tuple[str, ...]]:
    """Each label's class index, and the sorted classes, each in its commonest spelling."""
    spellings = Counter(labels)
    keys = {spelling: class_key(spelling) for spelling in spellings}
    commonest = {keys[spelling]: spelling for spelling, _ in reversed(spellings.most_common())}
    places = {key: place for place, key in enumerate(sorted(commonest))}
    indices = {spelling: places[key] for spelling, key in keys.items()}
    names = (
        unicodedata.normalize("NFC", " ".join(commonest[key].split())) if key[0] else str(key[1]) for key in places
    )
    return np.fromiter(map(indices.__getitem__, labels), np.int64, len(labels)), tuple(names)


def match_classes(names: Iterable[str], classes: Sequence[str]) -> Array:
    """The index of each name among `classes`, or -1."""
    exact = {name: index for index, name in enumerate(classes)}
    loose = {class_key(name): index for name, index in exact.items()}
    return np.array([exact.get(name, loose.get(class_key(name), -1)) for name in names], np.int64)


def listing(names: Sequence[str], most: int = 12) -> str:
    """Names for a message, however many and long they are."""
    shown = ", ".join(repr(name[:40]) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")
