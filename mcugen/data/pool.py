"""What every reader gives: the samples of one source, before they are split or fitted to a model."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from mcugen.ir.numerics import Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Pool:
    x: Array
    kind: Literal["pictures", "table", "arrays"]  # the first two are channels last; arrays are as they were saved
    y: Array | None = None  # indices into `names`, or float32 targets of shape (samples, targets)
    names: tuple[str, ...] = ()
    numbered: bool = False  # the source gave indices, so the order of `names` is its own
    origin: Callable[[int], str]  # where a sample stands in the user's files
    groups: tuple[Array, ...] = ()  # ids of samples that should stay together in a split: recordings, then runs
    starts: Array | None = None  # for windows, the first row of each
    reading: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def fingerprint(self) -> str:
        return hashlib.sha256(np.ascontiguousarray(self.x).data).hexdigest()
