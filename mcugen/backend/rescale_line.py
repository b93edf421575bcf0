"""A rescale as one product and one addition, found by search.

A byte has only 255 thresholds, so many straight lines step at exactly the same sums as the reference does.
This finds one for each channel, all with the same shift, so that the shift rides on the instruction that clamps.
"""

import functools
from typing import NamedTuple

import numpy as np

from mcugen.ir.numerics import Array, Rescale, Rounding

WORD = 1 << 32
MOST_SHIFT = 12  # leaves room for sums, and so for offsets, that are 256 times as large
NARROW_SUMS, WIDE_SUMS = 1 << 23, 1 << 29  # what tiles allow their sums; a moved sum stays within the same bound
NUDGES = (0, 1, -1, 2, -2)


class Line(NamedTuple):
    """(((sum + move) * slope >> 32) + offset) >> shift, before the clamp. All but the shift are by channel."""

    move: Array
    slope: Array
    offset: Array
    shift: int


def find_line(rescale: Rescale, reach: Array, zero: int, low: int, high: int) -> Line | None:
    """One that equals the rescale plus `zero`, clamped, for each channel's sums up to its `reach` either way."""
    if not np.ptp(rescale.factors):  # one line then serves all
        rescale, reach = rescale.take([0]), reach.max(keepdims=True)
    columns = np.stack(np.broadcast_arrays(rescale.multiplier, rescale.shift, reach)).astype(np.int64)
    return _search(columns.tobytes(), rescale.rounding, zero, low, high)


@functools.lru_cache(maxsize=16)  # each of a layer's kernels asks
def _search(columns: bytes, rounding: Rounding, zero: int, low: int, high: int) -> Line | None:
    multiplier, shift, reach = np.frombuffer(columns, np.int64).reshape(3, -1)
    rescale, largest = Rescale(multiplier, shift, rounding), int(reach.max())
    if largest >= WIDE_SUMS or high <= low or not multiplier.all() or shift.max() >= 0:
        return None
    room = (NARROW_SUMS if largest < NARROW_SUMS else WIDE_SUMS) - 1 - largest
    levels = np.arange(low + 1, high + 1)
    firsts = _first_sums(rescale, levels - zero, reach)
    varies = np.asarray(((firsts > -reach[:, None]) & (firsts <= reach[:, None])).any(axis=1))
    if not varies.any():
        return None
    bits = min(-int(shift[varies].max()) - 1, MOST_SHIFT)
    steps, lines = levels << (32 + bits), []
    for first, factor, bound, steep in zip(firsts, rescale.factors, reach, varies, strict=True):
        reached, passed = first <= bound, first > -bound
        if not steep:
            lines.append((0, 0, (low + int(reached.sum())) << bits))
            continue
        for slope in (round(factor * 2.0 ** (32 + bits)) + nudge for nudge in NUDGES):
            least = int((steps - first * slope)[reached].max())
            most = int((steps - (first - 1) * slope)[passed].min()) - 1
            move = _least_multiple(slope, least, most) if 0 < slope < WORD // 2 and least <= most else None
            if move is not None and move <= room:
                lines.append((move, slope, -((move * slope - least) // WORD)))
                break
        else:
            return None
    moves, slopes, offsets = np.array(lines, np.int64).T
    return Line(moves, slopes, offsets, bits) if np.abs(offsets).max() < 1 << 22 else None


def _first_sums(rescale: Rescale, results: Array, reach: Array) -> Array:
    """[channels, results]: the least sum that gives each, or just past the channel's reach."""
    bound = reach[:, None] + 1
    sums = np.clip(np.floor((results - 0.5) / rescale.factors[:, None]) - 3, -bound, bound).astype(np.int64)
    for _ in range(7):  # rounding twice moves a threshold by less than 2
        sums += (rescale.apply(sums) < results) & (sums < bound)
    return np.asarray(np.maximum(sums, 1 - bound))


def _least_multiple(step: int, least: int, most: int) -> int | None:
    """The least n >= 0 for which n * step, with some multiple of WORD, lies from least to most."""
    start = least % WORD
    end = start + most - least
    return 0 if start == 0 or end >= WORD else _first_hit(step, WORD, start, end)


def _first_hit(step: int, modulus: int, start: int, end: int) -> int | None:
    """The least n with start <= n * step % modulus <= end, where start > 0, in the manner of Euclid's algorithm."""
    if step == 0:
        return None
    if (direct := -(-start // step)) * step <= end:
        return direct
    wraps = _first_hit(modulus % step, step, -end % step, -start % step)
    return None if wraps is None else -(-(start + wraps * modulus) // step)
