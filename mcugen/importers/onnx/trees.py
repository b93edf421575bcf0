"""TreeEnsembleClassifier, TreeEnsembleRegressor and TreeEnsemble."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mcugen import limits
from mcugen.errors import McugenError
from mcugen.importers import layers
from mcugen.importers.builder import Computed
from mcugen.importers.onnx.call import Call, Handler
from mcugen.importers.onnx.classical import Label, Standardized, class_names
from mcugen.importers.onnx.tree_nodes import MODES, Branches, splits_of
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Activation, Affine, Reshape, Softmax
from mcugen.ir.ops.trees import Aggregate, Trees
from mcugen.ir.splits import Splits

# In the order of their numbers.
AGGREGATES: dict[str, Aggregate] = {"AVERAGE": "sum", "SUM": "sum", "MIN": "min", "MAX": "max"}
TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")


class _Weights(NamedTuple):
    """Each adds to one result, where a walk ends in its leaf."""

    leaves: Array
    targets: Array
    values: Array


def classifier(call: Call) -> tuple[Label, Computed]:
    names = class_names(call.get("classlabels_strings") or call.get("classlabels_int64s") or ())
    (splits, weights), base = _listed(call, "class"), _numbers(call, "base_values")
    transform = call.choice("post_transform", *TRANSFORMS[:3])
    if len(names) == 2 and len(np.unique(weights.targets)) == 1:
        op = _two_classes(_trees(splits, weights._replace(targets=0 * weights.targets), base[-1:], 1), transform)
        transform = "NONE" if transform == "NONE" else "SOFTMAX"
    else:
        op = _trees(splits, weights, base, len(names))
    low, high = op.sum_bounds
    is_shares = op.width == len(names) and low.min() > -1e-5 and np.allclose(op.base.sum() + _most_total(op), 1)
    return Label(names), _emit(call, replace(op, probabilities=bool(is_shares and high.max() < 1.001)), transform)


def _most_total(op: Trees) -> float:
    return float(op.splits.by_tree(np.maximum, op.leaves.sum(axis=1, dtype=np.float64)[op.splits.ends[1]]).sum())


def _two_classes(second: Trees, transform: str) -> Trees:
    """From the second class's score alone. The first's is what ONNX Runtime makes of it."""
    values, base = second.leaves, second.base[0]
    if transform == "LOGISTIC":
        return replace(second, targets=second.targets + 1, base=np.array([0, base], np.float32))
    whole = np.float32(transform == "NONE" and values.min() >= 0)  # they are shares of 1, or else margins
    vote = whole / len(second.targets)  # each tree has its own, so that a tie is exact
    return replace(second, leaves=np.hstack([vote - values, values]), base=np.array([-base, base], np.float32))


def regressor(call: Call) -> Computed:
    (splits, weights), base = _listed(call, "target"), _numbers(call, "base_values")
    aggregate = call.choice("aggregate_function", "SUM", *AGGREGATES)
    op = _trees(splits, weights, base, call.get("n_targets", 1), aggregate)
    return _emit(call, op, call.choice("post_transform", *TRANSFORMS[:3]))


def ensemble(call: Call) -> Computed:
    def children(side: str) -> Array:
        ids = _integers(call, f"nodes_{side}nodeids")
        return np.where(_integers(call, f"nodes_{side}leafs"), ~ids, ids)

    features, values = _integers(call, "nodes_featureids"), _numbers(call, "nodes_splits")
    modes, missing = _integers(call, "nodes_modes"), _missing_is_true(call, len(features))
    nodes = Branches(modes, features, values, children("true"), children("false"), missing)
    listed = _numbers(call, "membership_values")  # each set ends in a NaN
    members = [each[~np.isnan(each)] for each in np.split(listed, np.flatnonzero(np.isnan(listed)))[:-1]]
    splits, targets = splits_of(nodes, _integers(call, "tree_roots"), members), _integers(call, "leaf_targetids")
    weights = _Weights(np.arange(len(targets)), targets, _numbers(call, "leaf_weights"))
    aggregate = list(AGGREGATES)[call.choice("aggregate_function", 1, *range(len(AGGREGATES)))]
    if (transform := TRANSFORMS[call.choice("post_transform", *range(len(TRANSFORMS)))]) not in TRANSFORMS[:3]:
        raise McugenError(f"post_transform={transform!r} is not supported")
    call.ignore("nodes_hitrates")
    return _emit(call, _trees(splits, weights, np.zeros(0), call.get("n_targets", 1), aggregate), transform)


def _integers(call: Call, name: str) -> Array:
    if (
        values := np.asarray(call.get(name, ()), np.int64).ravel()
    ).size and not 0 <= values.min() <= values.max() < 2**31:
        raise McugenError(f"its {name} are out of range")
    return values


def _numbers(call: Call, name: str) -> Array:
    return np.asarray(call.get(f"{name}_as_tensor", call.get(name, ())), np.float64).ravel()


def _missing_is_true(call: Call, count: int) -> Array:
    return flags > 0 if len(flags := _integers(call, "nodes_missing_value_tracks_true")) else np.zeros(count, bool)


def _listed(call: Call, kind: str) -> tuple[Splits, _Weights]:
    """Before opset 5, nodes and leaves share one list, in which a tree's id and a node's name each."""
    trees, ids = _integers(call, "nodes_treeids"), _integers(call, "nodes_nodeids")
    names, modes = np.unique(class_names(call.get("nodes_modes", ())), return_inverse=True)
    if unknown := set(names.tolist()) - {*MODES[:-1], "LEAF"}:
        raise McugenError(f"the node mode {min(unknown)!r} is not supported")
    modes = np.array([MODES.index(name) if name != "LEAF" else -1 for name in names], np.int64)[modes]
    inner: Array = modes >= 0
    keys = trees << 32 | ids
    places, order = np.where(inner, np.cumsum(inner) - 1, -np.cumsum(~inner, dtype=np.int64)), np.argsort(keys)

    def find(of_trees: Array, wanted: Array) -> Array:
        found = order[np.searchsorted(keys, sought := of_trees << 32 | wanted, sorter=order).clip(max=len(keys) - 1)]
        if np.any(keys[found] != sought):
            raise McugenError("it names a node that does not exist")
        return np.asarray(places[found])

    if_true, if_false = (
        find(trees[inner], _integers(call, f"nodes_{side}nodeids")[inner]) for side in ("true", "false")
    )
    features, values = _integers(call, "nodes_featureids")[inner], _numbers(call, "nodes_values")[inner]
    nodes = Branches(modes[inner], features, values, if_true, if_false, _missing_is_true(call, len(ids))[inner])
    splits = splits_of(nodes, places[np.sort(np.unique(trees, return_index=True)[1])])
    ends = find(_integers(call, f"{kind}_treeids"), _integers(call, f"{kind}_nodeids"))
    weights = ~ends, _integers(call, f"{kind}_ids"), _numbers(call, f"{kind}_weights")
    call.ignore("nodes_hitrates", "nodes_hitrates_as_tensor")
    return splits, _Weights(*(each[ends < 0] for each in weights))


def _trees(splits: Splits, weights: _Weights, base: Array, results: int, aggregate: str = "SUM") -> Trees:
    """A leaf has one value where each tree adds to one result, and otherwise a value for each result."""
    limits.check("it", results, limits.CLASSES, "results")
    if weights.targets.max(initial=0) >= results or len(base) not in (0, results):
        raise McugenError(f"its weights or base values do not fit its {results} results")
    count, reached = max(splits.leaf_count, weights.leaves.max(initial=0) + 1), splits.ends[1]
    firsts, lasts = np.full(count, results - 1), np.zeros(count, np.int64)
    np.minimum.at(firsts, weights.leaves, weights.targets)
    np.maximum.at(lasts, weights.leaves, weights.targets)
    targets = splits.by_tree(np.minimum, firsts[reached])
    width = 1 if np.all(targets >= splits.by_tree(np.maximum, lasts[reached])) else results
    limits.check("its table of leaves", count * width, limits.TENSOR_ELEMENTS, "values")
    cells = weights.leaves * width + weights.targets % width
    values = np.bincount(cells, weights.values, count * width).reshape(count, width)
    if AGGREGATES[aggregate] != "sum" and np.any(
        np.bincount(cells, None, values.size).reshape(values.shape)[reached] != 1
    ):
        raise McugenError(f"{aggregate} needs one weight in each of a tree's leaves for each of its targets")
    return Trees(
        splits=splits,
        leaves=(values / (len(targets) if aggregate == "AVERAGE" else 1)).astype(np.float32),
        targets=(targets * (width == 1)).astype(np.int32),
        base=(base if len(base) else np.zeros(results)).astype(np.float32),
        aggregate=AGGREGATES[aggregate],
    )


def _emit(call: Call, op: Trees, transform: str) -> Computed:
    builder, value = call.builder, call.value
    if value.size > value.shape[-1]:
        builder.works_along([0])
        raise McugenError("it must get one row at a time")
    op.shape((value.size,))
    source, splits = _unscaled(call, op.splits)
    scores = Computed.of(builder.emit(replace(op, splits=splits), source), (1, len(op.base)))
    if transform == "SOFTMAX":
        return layers.softmax(builder, Softmax(), scores, -1)
    return builder.apply(Activation("sigmoid"), scores) if transform == "LOGISTIC" else scores


def _unscaled(call: Call, splits: Splits) -> tuple[str, Splits]:
    """The row ahead of any scaling, with the thresholds that decide just as the scaling's own rounding would."""
    value, nodes, columns = call.value, call.builder.nodes, splits.features
    name = call.builder.stored(value, range(len(value.shape)), (value.size,))
    while (node := nodes.get(name)) and isinstance(node.op, Affine | Reshape) and not node.quant:
        if isinstance(op := node.op, Affine):
            terms = np.zeros(1, np.float32), op.gain, op.offset
            if isinstance(value, Standardized) and name == value.made:
                terms = np.array(value.mean, np.float32), op.gain, terms[0]
            splits = splits.before(*(each[columns % len(each)] for each in terms))
        name = node.inputs[0]
    return name, splits


HANDLERS: dict[str, Handler] = {"TreeEnsemble": ensemble, "TreeEnsembleRegressor": regressor}
