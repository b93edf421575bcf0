"""scikit-learn's forests and boosted trees, as the operator."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_info

from mcugen import limits
from mcugen.errors import McugenError, require
from mcugen.ir.numerics import Array
from mcugen.ir.ops.trees import LEAF_STEPS, Trees
from mcugen.ir.splits import Splits, rounded_down
from mcugen.quantize.observe import UNLIKE
from mcugen.train.architecture import BoostingLayer, ForestLayer

FIRST_TREES = 8  # that show how large a forest will be
SHARE_STEPS = 240  # of a leaf of limited size: a byte, which has halves, thirds, quarters and fifths exactly
NEVER = -32.0  # the score of a class that no training sample has


class Lesson(NamedTuple):
    x: Array  # float32 rows
    y: Array
    weights: Array | None  # for each row
    classes: int  # 0 for a regression
    seed: int
    on_progress: Callable[[float], None]


class _Tree(NamedTuple):
    """Arrays over its nodes, of which the root is the first."""

    is_leaf: Array
    features: Array
    thresholds: Array
    low: Array
    high: Array
    values: Array  # [nodes, width]


def grow_forest(layer: ForestLayer, lesson: Lesson) -> Trees:
    kind = ("ExtraTrees" if layer.extra else "RandomForest") + ("Classifier" if lesson.classes else "Regressor")
    learner = getattr(require("sklearn.ensemble", "trees"), kind)
    threads = min((pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "openmp"), default=1)
    forest = learner(max_leaf_nodes=layer.leaves, random_state=lesson.seed, n_jobs=threads, warm_start=True)
    units = np.ones(1) if lesson.classes else _target_units(lesson.y)
    y = lesson.y if lesson.classes else (lesson.y / units).squeeze(axis=1 if len(units) == 1 else ())
    for count in np.unique(np.linspace(min(FIRST_TREES, layer.trees), layer.trees, 3, dtype=int)).tolist():
        forest.set_params(n_estimators=count).fit(lesson.x, y, lesson.weights)
        _check_size(sum(each.tree_.node_count // 2 for each in forest.estimators_) * layer.trees // count)
        lesson.on_progress(count / layer.trees)
    splits, values = _joined([_forest_tree(each.tree_) for each in forest.estimators_])
    if lesson.classes:
        shares = np.zeros((len(values), lesson.classes))
        shares[:, forest.classes_] = values
        values = np.rint(shares * SHARE_STEPS) / SHARE_STEPS if layer.leaves else shares
    return Trees(
        splits=_between_samples(splits, lesson.x) if layer.extra else splits,
        leaves=(values * units / layer.trees).astype(np.float32),
        targets=np.zeros(layer.trees, np.int32),
        base=np.zeros(values.shape[1], np.float32),
        probabilities=bool(lesson.classes),
    )


def _check_size(splits: int) -> None:
    if splits > limits.TREE_SPLITS:
        raise McugenError(
            f"these trees would have about {splits:,} splits, and the limit is {limits.TREE_SPLITS:,}: "
            "in a TOML file, give the layer fewer `leaves`, such as 256"
        )


def _target_units(targets: Array) -> Array:
    """Targets share a forest's splits, so one in small units would have no say in them."""
    spreads = targets.std(axis=0, dtype=np.float64)
    return spreads if spreads.max() > UNLIKE * spreads.min() > 0 else np.ones(len(spreads))


def _forest_tree(tree: Any) -> _Tree:
    low, values = tree.children_left, tree.value.reshape(tree.node_count, -1)
    return _Tree(low < 0, tree.feature, tree.threshold, low, tree.children_right, values)


def _between_samples(splits: Splits, x: Array) -> Splits:
    """Each threshold halfway between the column's values on either side, so that many splits share it."""
    thresholds = splits.thresholds.copy()
    for feature in np.unique(splits.features):
        own, values = splits.features == feature, np.unique(x[:, feature]).astype(np.float64)
        above = np.searchsorted(values, thresholds[own], "right").clip(1, len(values) - 1)
        thresholds[own] = rounded_down((values[above - 1] + values[above]) / 2)
    return replace(splits, thresholds=thresholds)


def grow_boosted(layer: BoostingLayer, lesson: Lesson) -> Trees:
    ensemble = require("sklearn.ensemble", "trees")
    learner = ensemble.HistGradientBoostingClassifier if lesson.classes else ensemble.HistGradientBoostingRegressor
    columns = [lesson.y] if lesson.classes else list(lesson.y.T)
    base = np.full(lesson.classes or len(columns), NEVER)
    _check_size(layer.rounds * (1 if lesson.classes == 2 else len(base)) * min(layer.leaves - 1, len(lesson.x) // 20))
    trees, targets = [], []
    for index, y in enumerate(columns):
        booster = learner(max_iter=layer.rounds, max_leaf_nodes=layer.leaves, learning_rate=layer.rate)
        can_stop = not lesson.classes or 1 not in np.bincount(y)  # it holds out some of each class to know when
        booster.set_params(random_state=lesson.seed, early_stopping=can_stop and "auto")
        booster.fit(lesson.x, y, lesson.weights)
        # scikit-learn has no public way to these trees. Of two classes only the second has any.
        present = booster.classes_ if lesson.classes else [index]
        scored = present[-booster.n_trees_per_iteration_ :]
        base[present] = 0
        base[scored] = booster._baseline_prediction.ravel() if len(present) > 1 or not lesson.classes else 0
        trees += [_boosted_tree(each.nodes) for turn in booster._predictors for each in turn]
        targets += list(scored) * len(booster._predictors)
        lesson.on_progress((index + 1) / len(columns))
    splits, values = _joined(trees)
    if lesson.classes:  # onto steps that integers hold exactly, so that an export changes no class
        step = 2.0 ** math.ceil(math.log2(max(np.ptp(values) / (LEAF_STEPS - 1), 2.0**-18)))
        values, base = np.rint(values / step) * step, np.rint(base / step) * step
    leaves, base = values.astype(np.float32), base.astype(np.float32)
    return Trees(splits=splits, leaves=leaves, targets=np.array(targets, np.int32), base=base)


def _boosted_tree(nodes: Array) -> _Tree:
    features, thresholds, low, high = (nodes[name] for name in ("feature_idx", "num_threshold", "left", "right"))
    return _Tree(nodes["is_leaf"] > 0, features, thresholds, low, high, nodes["value"][:, None])


def _joined(trees: Sequence[_Tree]) -> tuple[Splits, Array]:
    """The splits, and the leaves' values."""
    sizes = [len(tree.is_leaf) for tree in trees]
    starts, every = np.cumsum(sizes) - sizes, _Tree(*map(np.concatenate, zip(*trees, strict=True)))
    inner = ~every.is_leaf
    places = np.where(inner, np.cumsum(inner) - 1, -np.cumsum(every.is_leaf)).astype(np.int32)
    children = np.stack([every.low, every.high], axis=1) + np.repeat(starts, sizes)[:, None]
    features, thresholds = every.features[inner].astype(np.int32), rounded_down(every.thresholds[inner])
    splits = Splits(places[starts], features, thresholds, places[children[inner]], np.zeros(len(features), bool))
    return splits, every.values[every.is_leaf]
