"""Which labels say that a sample is normal."""

import re
from collections.abc import Sequence

import numpy as np

from mcugen.data.labels import listing, match_classes
from mcugen.data.pool import Pool
from mcugen.errors import McugenError
from mcugen.ir.numerics import Array

_NORMAL = re.compile(r"(?i)normal|nominal|ok|good|healthy|benign|no|false|0")
_ANOMALOUS = re.compile(r"(?i)anomal(y|ies|ous)|abnormal|outlier|bad|fault|faulty|yes|true|1")


def are_normal(pool: Pool, names: Sequence[str]) -> Array:
    """A mask of the samples that have one of these labels, all of which must occur."""
    names = [part for name in names for part in ([name] if name in pool.names else name.split(","))]
    if pool.y is None or not pool.names:
        raise McugenError(f"--normal needs labels, and {pool.origin(0)} has none: name their column with --label")
    if np.any((indices := match_classes(names, pool.names)) < 0):
        raise McugenError(f"--normal: no label is {names[indices.argmin()][:40]!r}; they are {listing(pool.names)}")
    return np.isin(pool.y, indices)


def as_anomalies(pool: Pool, named: Sequence[str], trained: Sequence[str]) -> Array | None:
    """1 for each sample whose label is not `named`; by default not one that was `trained` on, or a word like "ok"."""
    if named:
        return np.asarray(~are_normal(pool, named), np.int64)
    if pool.y is None or not pool.names:
        return None
    if trained:
        normal = (match_classes(pool.names, trained) >= 0) | [name.lower() == "normal" for name in pool.names]
    else:
        normal = np.array([bool(_NORMAL.fullmatch(name)) for name in pool.names])
        if not (normal.any() or (len(normal) == 1 and _ANOMALOUS.fullmatch(pool.names[0]))):
            raise McugenError(f"{pool.origin(0)} onwards has {listing(pool.names)}: say which are --normal")
    return np.asarray(~normal[pool.y], np.int64)
