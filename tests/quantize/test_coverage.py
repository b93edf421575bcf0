"""Fewer samples must not mean narrower ranges."""

import numpy as np
import pytest

from mcugen import export_model, predict, train_model
from mcugen.ir import interpreter, ops
from mcugen.ir.model import Model, Samples
from mcugen.quantize import search
from mcugen.quantize.coverage import PER_CLASS, covering
from tests.passes.float_graphs import chain, dense, floats
from tests.train.made_data import dataset


@pytest.fixture
def random():
    return np.random.default_rng(0)


def mlp(random, outputs=3):
    return chain((6,), hidden=dense(random, 6, 24), relu=ops.Clip(), out=dense(random, 24, outputs))


def ends(graph, x):
    found = interpreter.tensors(graph, x, graph.shapes)
    return np.concatenate([end(found[name], axis=0) for name in graph.shapes for end in (np.min, np.max)])


def test_every_channel_keeps_its_range_and_a_rare_class_its_samples(random):
    graph, x, y = mlp(random), floats(random, 50_000, 6), np.zeros(50_000, int)
    y[700:730] = 1
    kept = covering(graph, Samples(x, y), 400)
    assert len(kept) == 400 and kept.y.sum() >= PER_CLASS
    np.testing.assert_allclose(ends(graph, kept.x), ends(graph, x), rtol=1e-5)


def test_a_trained_model_stores_the_extremes_of_training_and_validation(random):
    x = floats(random, 20_000, 3)
    data = dataset(x, x.prod(axis=1, keepdims=True), classes=())
    model = train_model("mlp", data, epochs=1, hidden=[8])
    assert len(model.calibration) < 4100
    stored, seen = (predict(model, each).outputs for each in (model.calibration.x, x[:16_000]))
    np.testing.assert_allclose([stored.min(), stored.max()], [seen.min(), seen.max()], rtol=1e-5)
    np.testing.assert_array_equal(np.ptp(model.calibration.x, axis=0), np.ptp(x[:16_000], axis=0))


@pytest.mark.parametrize(("rare", "labelled"), [(1, True), (3, False)])
def test_a_rare_regime_survives_every_sub_sampling(random, tmp_path, monkeypatch, rare, labelled):
    monkeypatch.setattr(search, "FIT_ELEMENTS", 0)
    model, x = Model.of(mlp(random, 1), "regression"), floats(random, 40_000, 6)
    x[:rare] *= 40
    y = predict(model, x).outputs
    export_model(model, tmp_path, calibrate=Samples(x, y if labelled else None))
    np.testing.assert_allclose(predict(tmp_path, x[:rare]).outputs, y[:rare], atol=0.03 * np.abs(y).max())


def test_a_glitch_that_its_target_belies_is_left_out(random, tmp_path):
    model, x = Model.of(mlp(random, 1), "regression"), floats(random, 500, 6)
    y = predict(model, x).outputs + floats(random, 500, 1)
    x[:3, 2] = 65535
    exported = export_model(model, tmp_path, calibrate=Samples(x, y))
    assert (exported.precision, search.OUTLIERS in exported.remedies) == ("int8", True)
