"""Knowing a sample by its content, in whichever file and at whichever place it turns up."""

import math

import numpy as np

from mcugen.data.pool import Pool
from mcugen.ir.numerics import Array

# Model files hold these digests, so the arithmetic is part of their format.
ODD = 0x9E3779B97F4A7C15
CHUNK_BYTES = 1 << 18
FEW_LEVELS = 16  # of an input that is a switch or a selector rather than a measurement


def _mixed(words: Array) -> Array:
    for _ in range(2):
        words = (words ^ words >> np.uint64(32)) * np.uint64(ODD)
    return np.asarray(words ^ words >> np.uint64(29))


def digests(x: Array) -> Array:
    """A uint64 for each sample, equal for samples of equal values. Bytes are taken as bytes, all else as float32."""
    flat, found = x.reshape(len(x), -1), np.empty(len(x), np.uint64)
    count = max(CHUNK_BYTES // flat[:1].nbytes, 1)
    for start in range(0, len(x), count):
        chunk = flat[start : start + count]
        chunk = chunk if x.dtype == np.uint8 else (chunk.astype(np.float32) + np.float32(0)).astype("<f4")  # no -0
        content = np.ascontiguousarray(chunk).view(np.uint8)
        words = np.pad(content, ((0, 0), (0, -content.shape[1] % 8))).view("<u8")
        places = _mixed(np.arange(1, words.shape[1] + 1, dtype=np.uint64))
        found[start : start + count] = _mixed(words + places).sum(axis=1, dtype=np.uint64)
    return found


def _every_window(log: Array, length: int) -> Array:
    """The digest of the window that starts at each row, by a rolling sum."""
    powers, inverses = (np.cumprod(np.full(len(log), base, np.uint64)) for base in (ODD, pow(ODD, -1, 1 << 64)))
    sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(digests(log) * powers)])
    return np.asarray((sums[length:] - sums[:-length]) * inverses[: len(log) - length + 1])


def _window_length(pool: Pool) -> int:
    assert pool.log is not None
    return int(pool.x[0].size // pool.log.shape[1])


def overlapping(starts: Array, others: Array, reach: int) -> Array:
    """Which of `starts` lie less than `reach` from one of the sorted `others`."""
    return np.asarray(np.searchsorted(others, starts - reach, "right") < np.searchsorted(others, starts + reach))


def _distinct(ids: Array) -> Array:
    """Asked for counts, NumPy sorts. Its hash table is many times slower on a million different values."""
    return np.asarray(np.unique(ids, return_counts=True)[0])


def found_in(ids: Array, others: Array) -> Array:
    """`np.isin`, without that hash table."""
    kinds, places = np.unique(ids, return_inverse=True)
    return np.asarray(np.isin(kinds, _distinct(others), assume_unique=True)[places])


def identities(pool: Pool) -> Array:
    """Each sample's digest."""
    if pool.log is None or pool.starts is None:
        return digests(pool.x)
    return np.asarray(_every_window(pool.log, _window_length(pool))[pool.starts])


def record(pool: Pool, held: Array) -> Array:
    """The sorted digests of all but the samples `held`. For a log, of windows at every row, as cuts may move."""
    if pool.log is None or pool.starts is None:
        return _distinct(np.delete(digests(pool.x), held))
    length = _window_length(pool)
    every = _every_window(pool.log, length)
    return _distinct(every[~overlapping(np.arange(len(every)), pool.starts[held], length)])


def seen(pool: Pool, trained: Array) -> Array:
    """Which samples are on record, or share rows with a window that is."""
    if pool.log is None or pool.starts is None:
        return found_in(digests(pool.x), trained)
    length = _window_length(pool)
    every = _every_window(pool.log, length)
    known = found_in(every, trained)
    _, kinds, repeats = np.unique(every, return_inverse=True, return_counts=True)
    telling = known & (repeats[kinds] < 4)  # a flat or periodic stretch is the same in any recording
    return np.asarray(known[pool.starts] | overlapping(pool.starts, np.flatnonzero(telling), length))


def is_enumerated(pool: Pool, ids: Array) -> bool:
    """Whether the inputs have so few combinations, as in a truth table, that a device will meet no others."""
    _, firsts = np.unique(ids, return_index=True)
    if len(firsts) <= len(pool.names) < len(ids):
        return True
    if 4 * len(firsts) > len(ids):
        return False
    if len(firsts) <= 2 * len(pool.names) or pool.x.ndim != 2:
        return len(firsts) <= 2 * len(pool.names)
    levels = [len(np.unique(column)) for column in pool.x[firsts].T]
    return max(levels) <= FEW_LEVELS and math.prod(levels) <= 2 * len(firsts)
