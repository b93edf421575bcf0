"""After a default train and export, the C does as well as the float model on all of the data."""

from dataclasses import replace

import numpy as np
import pytest

from mcugen import DataOptions, Samples, evaluate, export_model, train_model, verify_export
from mcugen.data import load_dataset, load_samples
from mcugen.errors import UsageError
from mcugen.store.export_folder import read_export
from mcugen.train.calibration import HELD_OUT
from tests import needs

ROWS = 2400


def drifting(random):
    """A log whose level climbs from start to end."""
    level = np.linspace(0, random.uniform(5, 50), ROWS)
    state = np.arange(ROWS) // 60 % 2
    columns = {"ambient": level + random.normal(0, 0.1, ROWS), "motor": level + 4 * state + random.normal(0, 0.3, ROWS)}
    return columns, state, level + 4 * state, {"window": 10}


def recordings(random):
    """A log of several runs, each at a level of its own."""
    run, state = np.arange(ROWS) // 240, np.arange(ROWS) // 60 % 2
    level = random.uniform(-20, 20, 10)[run]
    columns = {"run": run, "ambient": level + random.normal(0, 0.1, ROWS), "motor": level + 5 * state}
    return columns, state, level + 5 * state, {"window": 10, "recording": "run"}


def grouped(random):
    """A table of sites whose readings differ in size."""
    site, values = np.arange(ROWS) // 200, random.normal(size=(2, ROWS))
    first, second = values * random.uniform(0.2, 5, 12)[site]
    return {"site": site, "a": first, "b": 1000 + second}, first > second, first - second, {"recording": "site"}


def skewed(random):
    first, second = random.lognormal(0, [[1.5], [0.5]], (2, ROWS))
    return {"a": first, "b": second}, first > second, np.sqrt(first) + second, {}


def rare_regime(random):
    """One row in a hundred lies far out, and is of a class of its own."""
    first, second = random.normal(size=(2, ROWS))
    rare = random.random(ROWS) < 0.01
    first = first + 30 * rare
    return {"a": first, "b": second}, np.where(rare, 2, second > 0), first + second, {}


def made_up(folder, kind, task, seed):
    columns, classes, targets, options = kind(np.random.default_rng(seed))
    columns["label"], path = classes if task == "classification" else targets, folder / "data.csv"
    np.savetxt(path, np.column_stack(list(columns.values())), "%.7g", ",", header=",".join(columns), comments="")
    return path, DataOptions(task=task, **options)


def assert_as_good_as_float(model, folder, path):
    before, after = (evaluate(each, path, all_samples=True) for each in (model, folder))
    everything = load_samples(path, model, "all")
    if model.task == "regression":
        assert after.mae <= max(1.15 * before.mae, before.mae + 0.002 * np.ptp(everything.y))
    else:
        assert after.accuracy >= before.accuracy - 0.01
        assert np.all(after.confusion.diagonal() >= 0.9 * before.confusion.diagonal())
    return everything


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("kind", [drifting, recordings, grouped, skewed, rare_regime])
def test_made_up_tables_and_logs(tmp_path, kind, task, seed):
    path, options = made_up(tmp_path, kind, task, seed)
    model = train_model("mlp", path, options=options, seed=seed)
    everything = assert_as_good_as_float(model, export_model(model, tmp_path / "c").folder, path)
    assert verify_export(tmp_path / "c", everything).passed


@pytest.mark.parametrize(
    ("file", "options"),
    [
        ("days.csv", DataOptions(window=10, recording="day")),
        ("battery.csv", DataOptions(window=20, task="regression")),
        ("motors.csv", DataOptions(window=20, task="regression", recording="run")),
    ],
)
def test_logs_as_makers_save_them(tmp_path, file, options):
    path = needs.shared(f"inputs/{file}")
    model = train_model("mlp", path, options=options)
    assert_as_good_as_float(model, export_model(model, tmp_path).folder, path)


def with_only(model, samples):
    """As a model file of format version 1, which stores validation samples alone."""
    training = {key: value for key, value in model.training.items() if key != HELD_OUT}
    return replace(model, calibration=samples, training=training)


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_samples_of_one_stretch(tmp_path, task):
    path, options = made_up(tmp_path, drifting, task, 0)
    model, folder = train_model("mlp", path, options=options), tmp_path / "c"
    everything = load_samples(path, model, "all")
    narrow = with_only(model, everything.take(slice(60)))
    with pytest.raises(UsageError, match="--calibrate DATA"):
        export_model(narrow, folder)
    assert export_model(narrow, folder, precision="float32").precision == "float32"
    assert_as_good_as_float(model, export_model(narrow, folder, calibrate=path).folder, path)

    export_model(model, folder, calibrate=narrow.calibration)
    result = verify_export(folder, everything)
    assert (result.passed, result.mismatches) == (False, 0) and result.collapse
    assert verify_export(folder, Samples(everything.x)).passed
    assert not verify_export(export_model(folder, tmp_path / "again").folder, everything).passed
    export_model(model, folder, calibrate=narrow.calibration, max_loss=100)
    assert verify_export(folder, everything).passed


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_fair_draw_of_a_table_needs_no_more_data(tmp_path, task):
    path, options = made_up(tmp_path, skewed, task, 0)
    data = load_dataset(path, options)
    assert export_model(with_only(train_model("mlp", data), data.validation), tmp_path / "c").precision != "float32"


@pytest.mark.parametrize("hold_out", [True, False])
def test_only_samples_that_were_not_trained_on_count_as_held_out(tmp_path, hold_out):
    data = load_dataset(*made_up(tmp_path, skewed, "classification", 0))
    model = train_model("mlp", data, epochs=3, hold_out=hold_out)
    quality = export_model(model, tmp_path / "c").quality
    if hold_out:
        assert quality.held_out.samples == len(data.validation) < quality.samples
        assert quality.accuracy_before == evaluate(model, data.validation).accuracy
        assert np.isin(read_export(tmp_path / "c").model.calibration.x, data.validation.x).all()
    else:
        assert quality.held_out is None
    assert export_model(model, tmp_path / "c", calibrate=data.train).quality.held_out is None
