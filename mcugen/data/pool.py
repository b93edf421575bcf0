"""What every reader gives: the samples of one source, before they are split or fitted to a model."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from mcugen.ir.numerics import Array
from mcugen.ir.reading import Reading


@dataclass(frozen=True, eq=False, kw_only=True)
class Pool:
    x: Array
    kind: Literal["pictures", "table", "sound", "arrays"]  # arrays are as they were saved; the rest, channels last
    saved_as: str = ""  # the type that arrays had
    y: Array | None = None  # indices into `names`, or float32 targets of shape (samples, targets)
    names: tuple[str, ...] = ()
    numbered: bool = False  # the source gave indices, so the order of `names` is its own
    from_folders: bool = False  # the names are those of folders
    origin: Callable[[int], str]  # where a sample stands in the user's files
    recordings: Array | None = None  # for each sample: its file or speaker, or what the recording's column says
    captures: Array | None = None  # likewise, but ending also at each blank line, reset and long pause
    starts: Array | None = None  # for windows, the first row of each in `log`
    log: Array | None = None  # for windows, all the rows
    reading: Reading = field(default_factory=Reading)
    notes: tuple[str, ...] = ()

    def fingerprint(self) -> str:
        return hashlib.sha256(np.ascontiguousarray(self.x).data).hexdigest()

    def take(self, index: Array) -> "Pool":
        if np.array_equal(index, np.arange(len(self.x))):
            return self
        arrays = {name: getattr(self, name) for name in ("x", "y", "recordings", "captures", "starts")}
        origin = self.origin
        taken = {name: array[index] for name, array in arrays.items() if array is not None}
        return replace(self, origin=lambda place: origin(int(index[place])), **taken)
