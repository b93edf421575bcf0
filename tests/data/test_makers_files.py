"""Files as makers save them, and published tables, each with its right result.

The logs that need an export are in tests/quantize/test_defaults.py, and the sounds in tests/train/test_keywords.py.
"""

import numpy as np
import pytest

import mcugen
from mcugen.data import DataOptions, load_dataset, load_samples
from tests import needs
from tests.data.makers import model_for, parts, refusal
from tests.export.test_projects import build_sketch


def load(name, **options):
    return load_dataset(needs.shared(name if "/" in name else f"inputs/{name}"), DataOptions(**options))


def every(dataset):
    return np.concatenate([part.x for part in parts(dataset)])


@pytest.mark.parametrize(
    ("name", "inputs", "classes", "count"),
    [
        ("counter.csv", "a b", "idle run walk", 180),
        ("counter_no_header.csv", "2 3", "0 1 2", 180),
        ("file_per_class", "R G B", "blue green red", 90),
        ("file_per_class_ints", "R G B", "blue green red", 90),
        ("missing_cell.csv", "a b", "off on", 38),
        ("text_input.csv", "mode=eco a b", "off on", 40),
        ("r_row_names.txt", "temp light", "0 1", 40),
        ("spaces.data", "1 2", "off on", 40),
        ("serial_cut_first_line", "1 2 3", "off on", 60),
        ("serial_cut_last_line.csv", "a b", "off on", 40),
        ("serial_monitor_timestamps.csv", "a b", "off on", 40),
        ("serial_plotter.csv", "a b", "0 1", 40),
        ("serial_reset_header.csv", "a b", "off on", 40),
        ("edge_impulse_csv", "accX accZ", "idle wave", 10),
        ("edge_impulse_images", "", "dark light", 10),
    ],
)
def test_it_reads_with_no_options(name, inputs, classes, count):
    dataset = load(name)
    assert (dataset.reading.inputs, dataset.classes) == (tuple(inputs.split()), tuple(classes.split()))
    assert len(every(dataset)) == count
    again = load_samples(needs.shared(f"inputs/{name}"), model_for(dataset))
    assert np.array_equal(again.x, dataset.test.x) and np.array_equal(again.y, dataset.test.y)


def test_a_file_from_edge_impulse_is_a_window():
    table, json = load("edge_impulse_csv"), load("edge_impulse_json")
    assert json.classes == ("at rest", "waving") and np.array_equal(table.test.x, json.test.x)
    assert json.input_shape == (1, 20, 2) and "sampled at 62.5 Hz" in json.reading.input_lines()[0]
    assert load("edge_impulse_csv", window=10).test.x.shape == (6, 1, 10, 2)


@pytest.mark.parametrize(
    ("name", "window", "column", "count"), [("blank_line_captures", 20, 1, 20), ("clock_gap.csv", 10, 0, 24)]
)
def test_no_window_spans_two_captures(name, window, column, count):
    captures = every(load(name, window=window))[:, 0, :, column]
    assert len(captures) == count and not np.ptp(captures, axis=1).any()


def test_two_rates_are_refused():
    assert "a window must have one rate" in refusal(load, "mixed_rates", window=20)


def test_a_log_of_unrelated_labels_scores_about_chance():
    path = needs.shared("inputs/log_without_window.csv")
    scores = [mcugen.train_model("mlp", path, seed=seed, epochs=30).training["test"]["accuracy"] for seed in range(5)]
    assert np.mean(scores) < 0.65


def test_eval_leaves_out_what_was_trained_on():
    dataset = load("eval_before.csv")
    scored = mcugen.evaluate(model_for(dataset), needs.shared("inputs/eval_after.csv"))
    assert scored.samples == len(dataset.test) + 1 and "left out 68 of 81 samples" in scored.notes[0]


def test_a_table_without_labels_is_normal_data():
    model = mcugen.train_model("anomaly", needs.shared("inputs/one_class.csv"))
    assert model.reading.columns == ("x", "y", "z")
    assert list(mcugen.predict(model, np.array([[0, 0, 0], [9, -9, 9]], np.float32)).indices) == [0, 1]


def test_the_sketch_for_a_window_links_on_an_uno(tmp_path):
    model = mcugen.train_model("conv1d", load("uno_window.csv", window=60, stride=5), epochs=5)
    library = tmp_path / "libraries" / "net"
    mcugen.export_model(model, library, board="uno", format="arduino", name="net", max_loss=100)
    assert build_sketch(library, tmp_path / "build").static_ram < 2048


def test_the_later_occupancy_log_is_a_test_set():
    dataset = load("data/tables/occupancy_training.txt", test_data=needs.shared("data/tables/occupancy_later.txt"))
    assert dataset.test.x.shape[1:] == (5,) and len(dataset.test) > 2000


def test_dates_and_times_are_no_inputs_of_a_regression():
    assert load("date_regression.csv", task="regression").reading.columns == ("a",)


def test_a_value_for_missing_is_named_with_its_option():
    assert "--missing -200" in refusal(load, "sentinel.csv", task="regression")
    model = mcugen.train_model("mlp", load("sentinel.csv", task="regression", missing="-200"))
    assert model.training["test"]["r2"] > 0.99


@pytest.mark.parametrize(
    ("name", "options", "inputs", "left_out", "least"),
    [
        ("occupancy_training.txt", {}, 5, "'1', 'date'", 0.85),
        ("wine_quality.csv", {}, 11, "'Id'", 0.5),
        ("glass.data", {}, 9, "'1'", 0.5),
        ("penguins.csv", {"label": "species"}, 9, "11 of 344 rows", 0.95),
        ("machine_failures.csv", {"label": "Machine failure"}, 8, "'TWF', 'HDF', 'PWF', 'OSF', 'RNF'", 0.95),
        ("air_quality.csv", {"label": "CO(GT)", "task": "regression", "missing": "-200"}, 11, "'NMHC(GT)'", 0.85),
    ],
)
def test_published_tables(name, options, inputs, left_out, least):
    dataset = load(f"data/tables/{name}", **options)
    assert dataset.input_shape == (inputs,) and f"left out {left_out}" in " ".join(dataset.notes)
    trained = {row.tobytes() for part in (dataset.train, dataset.validation) for row in part.x}
    assert not trained & {row.tobytes() for row in dataset.test.x}
    scores = mcugen.train_model("mlp", dataset, epochs=15 if len(dataset.train) > 999 else 60).training["test"]
    assert scores["r2" if "task" in options else "accuracy"] > least
