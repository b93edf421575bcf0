"""Holding samples out, by class and by seed, so that nothing held out shares a row with the rest."""

import numpy as np

from mcugen.data.pool import Pool
from mcugen.ir.numerics import Array

MOST_HELD = 0.5  # of a class, when whole groups are held out


def hold_out(pool: Pool, among: Array, share: float, random: np.random.Generator) -> tuple[Array, Array]:
    """The indices `among` as (rest, held). Whole recordings are held if there are enough, else whole runs."""
    strata = pool.y[among] if pool.names and pool.y is not None else np.zeros(len(among), np.int64)
    counts = np.bincount(strata)
    quotas = np.where(counts > 1, np.maximum(np.round(counts * share), 1), 0).astype(np.int64)
    for groups in pool.groups:
        if (held := _whole_groups(groups[among], strata, quotas, random)) is not None:
            return among[~held], among[held]
    held = np.zeros(len(among), bool)
    for members, quota in zip(_members(strata, counts), quotas, strict=True):
        if pool.starts is None:
            held[random.permutation(members)[:quota]] = True
        elif quota:  # one stretch of the log, so that few neighbours overlap it
            held[np.roll(members, random.integers(len(members)))[:quota]] = True
    rest = among[~held]
    if pool.starts is not None:
        taken, starts, length = pool.starts[among[held]], pool.starts[rest], pool.x.shape[2]
        rest = rest[np.searchsorted(taken, starts - length, "right") == np.searchsorted(taken, starts + length)]
    return rest, among[held]


def _members(ids: Array, counts: Array) -> list[Array]:
    return np.split(np.argsort(ids, kind="stable"), np.cumsum(counts)[:-1])


def _whole_groups(groups: Array, strata: Array, quotas: Array, random: np.random.Generator) -> Array | None:
    """A mask of groups that bring each class near its quota, or None if some class would go without."""
    _, ids, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    members, room = _members(ids, sizes), np.bincount(strata) * MOST_HELD
    held, taken = np.zeros(len(groups), bool), np.zeros_like(quotas)
    for group in random.permutation(len(members)):
        adds = np.bincount(strata[members[group]], minlength=len(quotas))
        nearer = np.abs(taken + adds - quotas).sum() < np.abs(taken - quotas).sum()
        if np.all(taken + adds <= room) and (nearer or np.any((taken == 0) & (adds > 0))):
            held[members[group]] = True
            taken += adds
            if np.all(taken >= quotas):
                break
    return held if np.all((taken > 0) | (quotas == 0)) else None
