"""Trained trees are scikit-learn's, and their C gives the same classes."""

import numpy as np
import pytest

import mcugen
from mcugen.api.inference import decide
from mcugen.data import Dataset
from mcugen.errors import McugenError, UsageError
from mcugen.ir import interpreter
from mcugen.ir.model import Samples
from mcugen.quantize.precision import convert_model
from mcugen.runners.code import Code
from mcugen.store.export_folder import read_export
from mcugen.store.model_file import read_model
from mcugen.train.teacher import logits
from tests.support import assert_code_exact, assert_exact

ensemble = pytest.importorskip("sklearn.ensemble")


def table(classes=3, targets=0, shape=(5,)):
    """Values of one decimal, so that new rows fall exactly on thresholds."""
    random = np.random.default_rng(0)
    x = np.round(random.normal(0, 1, (500, *shape)), 1).astype(np.float32)
    signal = x.reshape(500, -1, shape[-1]).mean(axis=1)[:, :3] + random.normal(0, 0.1, (500, 3))
    y = (
        np.float32(signal * [1, 500, 0.01] + [0, 1e5, 0])[:, :targets]
        if targets
        else signal[:, :classes].argmax(axis=1)
    )
    parts = (Samples(x, y).take(part) for part in (slice(200), slice(200, 250), slice(250, None)))
    names = () if targets else tuple("abc"[:classes])
    return Dataset(*parts, "regression" if targets else "classification", names, False)


def design(folder, *layers):
    (path := folder / "design.toml").write_text(f"layers = [{', '.join(layers)}]")
    return path


def run(graph, x):
    outputs, classes = interpreter.run(graph, interpreter.quantize_input(graph, x))
    return interpreter.dequantize_output(graph, outputs), classes


def integers(model):
    return convert_model(model, model.calibration, None, None).graph


@pytest.mark.parametrize(
    ("preset", "learner", "classes"),
    [("forest", "RandomForest", 3), ("boosting", "HistGradientBoosting", 3), ("boosting", "HistGradientBoosting", 2)],
)
def test_a_preset_gives_the_classes_of_scikit_learn(preset, learner, classes, tmp_path):
    data = table(classes)
    mcugen.train_model(preset, data, tmp_path / "model.npz", seed=3)
    model = read_model(tmp_path / "model.npz")
    expected = getattr(ensemble, f"{learner}Classifier")(random_state=3).fit(data.train.x, data.train.y)
    wanted = expected.predict(data.test.x)
    assert model.training["test"]["accuracy"] == np.mean(wanted == data.test.y)
    assert np.array_equal(run(integers(model), data.test.x)[1], wanted)
    odds = np.exp(logits(model.graph, run(model.graph, data.test.x)[0]))
    np.testing.assert_allclose(odds / odds.sum(axis=1, keepdims=True), expected.predict_proba(data.test.x), atol=0.005)


@pytest.mark.parametrize("layer", ['{type = "forest", trees = 10, extra = true}', '{type = "boosting", rounds = 40}'])
def test_each_target_keeps_its_own_units(layer, tmp_path):
    data = table(targets=3)
    model = mcugen.train_model(design(tmp_path, layer), data)
    exact, found = (run(graph, data.test.x)[0] for graph in (model.graph, integers(model)))
    spreads = data.test.y.std(axis=0)
    assert np.all(np.abs(exact - data.test.y).mean(axis=0) < 0.5 * spreads)
    assert np.all(np.abs(found - exact) < 5e-4 * spreads)


def test_trees_after_features_see_the_same_integers_in_every_precision(tmp_path):
    layers = '{type = "statistics", name = "s"}', '{type = "bands"}', '{type = "concat", with = "s"}'
    data = table(shape=(1, 16, 3))
    model = mcugen.train_model(design(tmp_path, *layers, '{type = "forest", trees = 9, leaves = 8}'), data)
    assert model.training["test"]["accuracy"] > 0.5
    assert np.array_equal(run(integers(model), data.test.x)[1], run(model.graph, data.test.x)[1])
    assert_exact(integers(model), "cortex-m0", on=["emulator"], trace=False)


def test_class_weights_favour_a_class(tmp_path):
    data, path = table(), design(tmp_path, '{type = "forest", trees = 10, leaves = 4}')
    plain, weighted = (mcugen.train_model(path, data, class_weights=each) for each in (None, {"b": 9}))
    assert np.mean(run(weighted.graph, data.test.x)[1] == 1) > np.mean(run(plain.graph, data.test.x)[1] == 1) + 0.1


def test_what_trees_cannot_heed_is_refused(tmp_path):
    with pytest.raises(UsageError, match="no learning rate"):
        mcugen.train_model("forest", table(), learning_rate=0.1)
    with pytest.raises(McugenError, match="trees must come last"):
        mcugen.train_model(design(tmp_path, '{type = "dense", units = 4}', '{type = "forest"}'), table())


@pytest.mark.parametrize("precision", [None, "float32"])
def test_a_forest_decides_with_its_own_probability_and_knows_far_readings(precision, tmp_path):
    data = table()
    model = mcugen.train_model(design(tmp_path, '{type = "forest", trees = 20}'), data)
    mcugen.export_model(model, tmp_path / "export", target="cortex-m0", precision=precision)
    exported, x = mcugen.load_model(tmp_path / "export"), data.test.x.copy()
    indices, confidences = decide(exported, x)[1]
    assert np.mean(indices >= 0) > 0.9
    assert np.array_equal(confidences[indices >= 0], np.rint(100 * run(model.graph, x)[0].max(axis=1))[indices >= 0])
    x[:, 4] = 40
    assert np.all(decide(exported, x)[1][0] < 0)
    assert_code_exact(Code.of(read_export(tmp_path / "export")), ["emulator"], trace=False)
