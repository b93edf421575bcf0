"""ONNX's tree nodes, in any mode and order, as splits that each ask "is it above?"."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcugen import limits
from mcugen.errors import McugenError
from mcugen.ir.numerics import Array
from mcugen.ir.splits import Splits, rounded_down

MODES = [
    f"BRANCH_{test}" for test in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER")
]  # in the order of their numbers
LEQ, LT, GTE, GT, EQ, NEQ, MEMBER = range(len(MODES))


class Branches(NamedTuple):
    """An array's entry for each node that is no leaf. A child is a node's index, or ~n for leaf n."""

    modes: Array
    features: Array
    values: Array  # float64
    if_true: Array
    if_false: Array
    missing_is_true: Array


class _Split(NamedTuple):
    feature: int
    threshold: float
    low: int
    high: int
    missing_low: bool


def splits_of(nodes: Branches, roots: Array, members: Sequence[Array] = ()) -> Splits:
    """`members` has the set of each node that tests membership."""
    modes, count = nodes.modes, len(nodes.modes)
    limits.check("it", count + 2 * sum(map(len, members)), limits.TREE_SPLITS, "splits")
    if len({len(each) for each in nodes}) > 1 or np.any(modes > MEMBER) or np.sum(modes == MEMBER) != len(members):
        raise McugenError("its lists of nodes do not fit each other")
    if np.isnan(nodes.values[modes < EQ]).any() or np.any(np.hstack([nodes.if_true, nodes.if_false, roots]) >= count):
        raise McugenError("a node has no threshold, or leads to one that does not exist")
    true_is_low = modes <= LT
    columns = [
        nodes.features,
        rounded_down(np.where((modes == LT) | (modes == GTE), np.nextafter(nodes.values, -np.inf), nodes.values)),
        np.where(true_is_low, nodes.if_true, nodes.if_false),
        np.where(true_is_low, nodes.if_false, nodes.if_true),
        nodes.missing_is_true == true_is_low,
    ]
    added: list[_Split] = []
    sets = iter(members)
    for index in np.flatnonzero(modes >= EQ).tolist():
        values = next(sets) if modes[index] == MEMBER else nodes.values[index : index + 1]
        for column, value in zip(columns, _set_test(nodes, index, values, added), strict=True):
            column[index] = value
    for at, more in enumerate(zip(*added, strict=True)):
        columns[at] = np.concatenate([columns[at], np.array(more, columns[at].dtype)])
    features, thresholds, low, high, missing_low = columns
    children = np.stack([low, high], axis=1)
    order = _parents_first(children)
    places = np.append(np.argsort(order), 0)

    def moved(old: Array) -> Array:
        return np.where(old < 0, old, places[old.clip(0)]).astype(np.int32)

    return Splits(
        moved(roots), features[order].astype(np.int32), thresholds[order], moved(children[order]), missing_low[order]
    )


def _set_test(nodes: Branches, index: int, values: Array, added: list[_Split]) -> _Split:
    """A binary search among the stretches that lie in the set and out of it. Gives its first split."""
    exact = np.unique(values[rounded_down(values) == values]).astype(np.float32)
    edges = np.stack([np.nextafter(exact, np.float32(-np.inf)), exact], axis=1).ravel().tolist()
    sides = [int(nodes.if_false[index]), int(nodes.if_true[index])][:: -1 if nodes.modes[index] == NEQ else 1]
    missing_is_inside = nodes.missing_is_true[index] and nodes.modes[index] != NEQ  # NaN differs from everything
    if not edges:
        return _Split(nodes.features[index], np.inf, sides[0], sides[int(missing_is_inside)], False)
    missing_stretch = 1 if missing_is_inside else len(edges)

    def search(first: int, last: int) -> _Split:
        middle = (first + last) // 2
        low, high = place(first, middle), place(middle + 1, last)
        return _Split(nodes.features[index], edges[middle], low, high, first <= missing_stretch <= middle)

    def place(first: int, last: int) -> int:
        if first == last:
            return sides[first % 2]
        added.append(search(first, last))
        return len(nodes.modes) + len(added) - 1

    return search(0, len(edges))


def _parents_first(children: Array) -> Array:
    waiting = np.bincount(children[children >= 0], minlength=len(children))
    levels = [np.flatnonzero(waiting == 0)]
    while len(levels[-1]):
        limits.check("a path through it", len(levels), limits.TREE_DEPTH, "splits")
        reached, times = np.unique((below := children[levels[-1]])[below >= 0], return_counts=True)
        waiting[reached] -= times
        levels.append(reached[waiting[reached] == 0])
    if waiting.any():
        raise McugenError("its nodes lead round in a circle")
    return np.concatenate(levels)
