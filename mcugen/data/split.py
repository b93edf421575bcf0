"""Holding samples out, by class and by seed, so that nothing held out is equal or next to what is trained on."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mcugen.data.digests import found_in, overlapping
from mcugen.data.pool import Pool
from mcugen.ir.numerics import Array

STRETCHES = 4  # of a log, in each part that is held out
MARGIN = 0.1  # of a stretch's length: the rows on each side of it that are used for nothing
GOLDEN = (5**0.5 - 1) / 2  # the first few of its multiples, modulo 1, are spread evenly
STUDIED_ROWS, STUDIED_COLUMNS = 50_000, 64


def _classes(pool: Pool) -> Array:
    return pool.y if pool.names and pool.y is not None else np.zeros(len(pool.x), np.int64)


def _members(ids: Array) -> list[Array]:
    return np.split(np.argsort(ids, kind="stable"), np.cumsum(np.bincount(ids))[:-1])


def is_serial(pool: Pool) -> bool:
    """Whether a row resembles the one before it in its class, as in a log, whether or not there is a clock."""
    if pool.starts is not None or pool.x.ndim != 2:
        return pool.starts is not None
    x = pool.x[:, :: -(-pool.x.shape[1] // STUDIED_COLUMNS)]
    products, squares, pairs = np.zeros(x.shape[1]), np.zeros(x.shape[1]), 0
    for members in _members(_classes(pool)):
        if len(rows := x[members[:STUDIED_ROWS]]) > 1:
            sides = np.sign(rows - np.median(rows, axis=0))  # which no outlier sways
            sides -= sides.mean(axis=0)
            products += (sides[1:] * sides[:-1]).sum(axis=0)
            squares += np.square(sides).sum(axis=0)
            pairs += len(rows) - 1
    if not len(correlations := products[squares > 0] / squares[squares > 0]):
        return False
    deviations = correlations * pairs**0.5  # each is standard normal for independent rows
    return bool(correlations.max() > 0.05 and max(deviations.max(), deviations.sum() / len(deviations) ** 0.5) > 3.7)


@dataclass(frozen=True, eq=False)
class Splitter:
    pool: Pool
    ids: Array  # equal for samples that must not fall on both sides
    serial: bool
    random: np.random.Generator

    def hold_out(self, among: Array, share: float, most: float) -> tuple[Array, Array]:
        """The indices `among` as (rest, held), less those of a log that lie between the two.

        Whole recordings are held if there are enough, else whole runs of one label, else stretches of each class.
        Whole ones may take up to the share `most` of a class.
        """
        strata = _classes(self.pool)[among]
        counts = np.bincount(strata)
        quotas = np.where(counts > 1, np.maximum(np.round(counts * share), 1), 0).astype(np.int64)
        held = np.zeros(len(among), bool)

        def wanted() -> Array:
            taken = np.bincount(strata[held], minlength=len(quotas))
            return np.where(3 * taken < quotas, quotas - taken, 0)

        for units in self._units(among, strata, share):
            if len(open_ := np.flatnonzero(~held & (wanted()[strata] > 0))):
                held[open_] = self._whole_units(among[open_], units[open_], wanted(), counts * most)
        for members, quota in zip(_members(strata), wanted(), strict=True):
            members = members[~held[members]]
            choose = self._stretches if self.serial else self._singles
            held[members[choose(among[members], quota)]] = True
        if not self.serial and (self.pool.recordings is None or not np.ptp(self.pool.recordings)):
            held = found_in(self.ids[among], self.ids[among[held]])  # with their equals in other classes
        rest = self._apart(among[~held], among[held], share)
        return rest, among[held][~found_in(self.ids[among[held]], self.ids[among[~held]])]

    def folds(self, among: Array, count: int) -> Iterator[tuple[Array, Array]]:
        """The indices `among` as (rest, held), up to `count` times. None is held twice."""
        left = among
        for parts in range(count, 0, -1):
            held = self.hold_out(left, 1 / parts, 1.5 / parts)[1] if parts > 1 and len(left) else left
            left, rest = np.setdiff1d(left, held), among[~found_in(self.ids[among], self.ids[held])]
            if len(held) and len(rest := self._apart(rest, held, 1 / count)):
                yield rest, held

    def _units(self, among: Array, strata: Array, share: float) -> list[Array]:
        """Ways to group the samples, the coarsest first."""
        pool, ways = self.pool, []
        if self.serial and pool.captures is not None:
            ways.append(pool.captures[among])
        if self.serial and pool.names:  # runs of one label, with short ones joined to those that follow
            changes, cuts = np.flatnonzero(np.diff(strata)) + 1, [0]
            least = max(len(among) * share / STRETCHES, 1)
            while (place := np.searchsorted(changes, cuts[-1] + least)) < len(changes):
                cuts.append(changes[place])
            ways.append(np.searchsorted(cuts, np.arange(len(among)), "right"))
        ways.sort(key=lambda units: len(np.unique(units)))
        return ways if pool.recordings is None else [pool.recordings[among], *ways]

    def _whole_units(self, samples: Array, units: Array, quotas: Array, room: Array) -> Array:
        """A mask of units, from all over the data, that bring each class near its quota."""
        members, strata = _members(np.unique(units, return_inverse=True)[1]), _classes(self.pool)[samples]
        held, taken = np.zeros(len(samples), bool), np.zeros_like(quotas)
        if len(members) < 2:
            return held
        spread = ((self.random.random() + GOLDEN * np.arange(3 * len(members))) % 1 * len(members)).astype(int)
        order = [members[unit] for unit in dict.fromkeys([*spread.tolist(), *range(len(members))])]
        if not self.pool.names and self.pool.y is not None and len(order) > 4:  # training needs the whole range
            extremes = np.zeros(len(samples), bool)
            extremes[[self.pool.y[samples, 0].argmin(), self.pool.y[samples, 0].argmax()]] = True
            order = [unit for unit in order if not extremes[unit].any()]

        def distance(counts: Array) -> float:
            return float(np.sum(np.abs(counts - quotas) / np.maximum(quotas, 1)))

        for must_fit, candidates in (True, order), (False, sorted(order, key=len)):
            for unit in candidates:
                lacking = taken < quotas if must_fit else 3 * taken < quotas
                if not lacking.any():
                    break
                after = taken + np.bincount(strata[unit], minlength=len(quotas))
                helps = distance(after) < distance(taken) if must_fit else np.any(lacking & (after > taken))
                if helps and np.all(after <= room) and not held[unit[0]]:
                    held[unit], taken = True, after
        return held

    def _stretches(self, samples: Array, quota: int) -> Array:
        """Places among the samples: a stretch from each of a few equal zones."""
        if not quota:
            return np.zeros(0, np.int64)
        starts, overlap = self.pool.starts, 1.0
        if starts is not None and len(samples) > 1:  # short stretches would waste their neighbours
            overlap = self.pool.x.shape[2] / np.median(np.diff(starts[samples]))
        count = int(np.clip(quota // (3 * max(overlap, 1)), 1, STRETCHES))
        zones = np.array_split(np.arange(len(samples)), count)
        places = []
        for zone, size in zip(zones, map(len, np.array_split(np.arange(quota), count)), strict=True):
            slack = max(len(zone) - size, 0)
            edge = slack // 5  # the two ends of a log, which may be its extremes, are for training
            first = self.random.integers(edge, slack - edge + 1) if len(samples) > 8 * overlap else 0
            places.append(zone[first : first + size])
        return np.concatenate(places)

    def _singles(self, samples: Array, quota: int) -> Array:
        """Places among the samples, at random, each with its equals. One that is very common stays for training."""
        _, firsts, kinds, sizes = np.unique(self.ids[samples], True, True, True)
        order = self.random.permutation(np.argsort(firsts))
        fitting = order[sizes[order] <= max(quota / 2, sizes.min(initial=len(samples)))][: len(order) - 1]
        chosen = fitting[np.cumsum(sizes[fitting]) - sizes[fitting] < quota]
        return np.flatnonzero(np.isin(kinds, chosen))

    def _apart(self, rest: Array, held: Array, share: float) -> Array:
        """`rest` without what overlaps or lies next to a held sample of the same class and capture."""
        if not self.serial:
            return rest
        pool = self.pool
        rows, length = (np.arange(len(pool.x)), 1) if pool.starts is None else (pool.starts, pool.x.shape[2])
        captures = np.zeros(len(rows), np.int64) if pool.captures is None else pool.captures
        classes = _classes(pool)
        span = rows[-1] / (len(pool.names) or 1)
        reach = length + max(round(MARGIN * span * share / STRETCHES), 1)
        tracks = np.unique(captures * (classes.max() + 1) + classes, return_inverse=True)[1]
        places = tracks * (rows[-1] + 2 * reach) + rows
        return np.asarray(rest[~overlapping(places[rest], np.sort(places[held]), reach)])
