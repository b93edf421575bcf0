"""ONNX's tree ensembles give ONNX Runtime's results, in floats and in integers that had no samples."""

import itertools

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import mcugen
from mcugen.errors import McugenError
from mcugen.ir import interpreter
from mcugen.quantize.precision import convert_model

runtime = pytest.importorskip("onnxruntime")
MODES = [f"BRANCH_{test}" for test in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]
TREES, SPLITS, COLUMNS = 6, 7, 4  # each tree is full, with node n above 2n + 1 and 2n + 2
RANDOM = np.random.default_rng(0)
ROWS = np.float32(RANDOM.integers(-4, 5, (600, COLUMNS)) / 10)
ROWS[RANDOM.random(ROWS.shape) < 0.1] = np.nan


def listed(kind, targets, weights=lambda random: random.normal(), values=ROWS):
    """The attributes of opset 3. `targets` gives those of a tree's leaves."""
    random, nodes, leaves = np.random.default_rng(1), [], []
    for tree, node in itertools.product(range(TREES), range(2 * SPLITS + 1)):
        if node < SPLITS:
            feature = int(random.integers(COLUMNS))
            test = random.choice(MODES), feature, float(np.nan_to_num(random.choice(values[:, feature])))
            nodes.append((tree, node, *test, 2 * node + 1, 2 * node + 2, int(random.integers(2))))
        else:
            nodes.append((tree, node, "LEAF", 0, 0.0, 0, 0, 0))
            leaves += [(tree, node, target, float(weights(random))) for target in targets(tree)]
    names = "treeids nodeids modes featureids values truenodeids falsenodeids missing_value_tracks_true"
    names = [f"nodes_{name}" for name in names.split()] + [
        f"{kind}_{n}" for n in ("treeids", "nodeids", "ids", "weights")
    ]
    return dict(zip(names, [*zip(*nodes, strict=True), *zip(*leaves, strict=True)], strict=True))


def saved(folder, kind, attributes, before=(), opset=3):
    outputs = [("label", TensorProto.INT64)] * ("Classifier" in kind) + [("y", TensorProto.FLOAT)]
    trees = helper.make_node(kind, ["scaled" if before else "x"], dict(outputs), domain="ai.onnx.ml", **attributes)
    source = helper.make_tensor_value_info("x", TensorProto.FLOAT, [None, COLUMNS])
    results = [helper.make_tensor_value_info(*each, None) for each in outputs]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", opset)]
    model = helper.make_model(helper.make_graph([*before, trees], "t", [source], results), opset_imports=opsets)
    model.ir_version = 10
    (folder / "trees.onnx").write_bytes(model.SerializeToString())
    return folder / "trees.onnx"


def assert_as_runtime(path, is_integer=True, rows=ROWS):
    *labels, expected = runtime.InferenceSession(path).run(None, {"x": rows})
    model = mcugen.load_model(path)
    integers = convert_model(model, None, None, None).graph
    assert (integers.precision != "float32") == is_integer
    for graph, error in (model.graph, 1e-6), (integers, 1e-4):
        outputs, classes = interpreter.run(graph, interpreter.quantize_input(graph, rows))
        found = interpreter.dequantize_output(graph, outputs)
        np.testing.assert_allclose(found, expected, rtol=0, atol=error * np.abs(expected).max())
        assert not labels or np.array_equal(classes, labels[0])


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize("targets", [lambda tree: range(3), lambda tree: [tree % 3]])
def test_a_regressor(aggregate, targets, tmp_path):
    more = {"n_targets": 3, "aggregate_function": aggregate, "base_values": [1.0, -2.0, 0.5]}
    assert_as_runtime(saved(tmp_path, "TreeEnsembleRegressor", listed("target", targets) | more))


@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC"])
def test_a_classifier(transform, tmp_path):
    more = {"classlabels_int64s": [0, 1, 2], "post_transform": transform, "base_values": [0.1, 0.0, -0.3]}
    path = saved(tmp_path, "TreeEnsembleClassifier", listed("class", lambda tree: [tree % 3]) | more)
    assert_as_runtime(path, is_integer=transform != "LOGISTIC")


@pytest.mark.parametrize(
    ("weights", "more"),
    [
        (lambda random: random.integers(2) / TREES, {}),  # a forest, with ties
        (lambda random: random.normal(), {"base_values": [0.4]}),
        (lambda random: random.normal(), {"base_values": [0.4], "post_transform": "LOGISTIC"}),
    ],
)
def test_two_classes_from_one_score(weights, more, tmp_path):
    attributes = listed("class", lambda tree: [0], weights) | {"classlabels_int64s": [0, 1]} | more
    assert_as_runtime(saved(tmp_path, "TreeEnsembleClassifier", attributes))


def test_a_scaler_changes_no_decision_even_on_a_threshold(tmp_path):
    mean, gain = np.float32([0.13, -7.7, 100.1, 0]), np.float32([3.3, -0.7, 11.9, 1e-3])
    scaler = helper.make_node("Scaler", ["x"], ["scaled"], domain="ai.onnx.ml", offset=mean, scale=gain)
    attributes = listed("target", lambda tree: [0], values=(ROWS - mean) * gain) | {"n_targets": 1}
    assert_as_runtime(saved(tmp_path, "TreeEnsembleRegressor", attributes, [scaler]))


def test_opset_5_with_sets(tmp_path):
    random, count = np.random.default_rng(2), TREES * SPLITS
    rows = np.rint(10 * ROWS + 4)  # ONNX Runtime's sets hold whole numbers
    tree, node = np.divmod(np.arange(count), SPLITS)
    modes = random.choice([0, 1, 2, 3, 4, 5, 6, 6], count).astype(np.uint8)
    sets = [np.append(random.choice(9, random.integers(1, 5), False), np.nan) for _ in modes[modes == 6]]
    tensors = {
        "nodes_modes": modes,
        "nodes_splits": np.nan_to_num(rows.ravel()[:count]),
        "membership_values": np.float32(np.concatenate(sets)),
        "leaf_weights": np.float32(random.normal(0, 1, TREES * (SPLITS + 1))),
    }
    lists = {
        "nodes_featureids": random.integers(COLUMNS, size=count),
        "nodes_missing_value_tracks_true": random.integers(2, size=count),
        "tree_roots": np.arange(TREES) * SPLITS,
        "leaf_targetids": random.integers(2, size=TREES * (SPLITS + 1)),
    }
    for side, child in ("true", 2 * node + 1), ("false", 2 * node + 2):
        lists[f"nodes_{side}leafs"] = (is_leaf := child >= SPLITS) * 1
        lists[f"nodes_{side}nodeids"] = tree * SPLITS + child + is_leaf * (tree - SPLITS)
    attributes = {name: numpy_helper.from_array(values) for name, values in tensors.items()}
    attributes |= {name: values.tolist() for name, values in lists.items()} | {"n_targets": 2}
    assert_as_runtime(saved(tmp_path, "TreeEnsemble", attributes, opset=5), rows=rows)


@pytest.mark.parametrize(
    ("name", "at", "value", "message"),
    [
        ("nodes_truenodeids", 1, 0, "circle"),
        ("nodes_truenodeids", 1, 99, "does not exist"),
        ("nodes_featureids", 0, 4, "value 4 of an input of 4"),
        ("nodes_modes", 0, "BRANCH_ODD", "BRANCH_ODD"),
        ("target_ids", 0, 1, "do not fit its 1 results"),
        ("target_weights", 0, float("inf"), "finite"),
    ],
)
def test_nonsense_is_refused_by_its_cause(name, at, value, message, tmp_path):
    attributes = listed("target", lambda tree: [0]) | {"n_targets": 1}
    attributes[name] = [*attributes[name][:at], value, *attributes[name][at + 1 :]]
    with pytest.raises(McugenError, match=message):
        mcugen.load_model(saved(tmp_path, "TreeEnsembleRegressor", attributes))
