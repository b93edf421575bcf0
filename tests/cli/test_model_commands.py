"""eval, predict and inspect."""

import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import mcugen
from mcugen.cli import main
from mcugen.ir.graph import Node
from mcugen.ir.ops import Activation
from mcugen.ir.reading import Reading
from mcugen.store.model_file import save_model
from tests import needs
from tests.data.makers import model_of, write


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def as_json(*arguments):
    return json.loads(run(*arguments, "--json").stdout)


@pytest.fixture
def largest(tmp_path, monkeypatch):
    """A model that names the larger of the columns a and b."""
    monkeypatch.chdir(tmp_path)
    reading = Reading(header=("a", "b", "which"), columns=("a", "b"), label=("which",))
    save_model(model_of((2,), 2, task="classification", classes=("first", "second"), reading=reading), "m.npz")
    write(tmp_path / "t.csv", "b,a,which\n0,1,first\n3,2,second\n5,4,first\n0,9,first\n")
    return "m.npz"


def test_eval(largest):
    result = as_json("eval", largest, "--data", "t.csv")
    assert (result["accuracy"], result["samples"], result["confusion"]) == (0.75, 4, [[2, 1], [0, 1]])
    assert "75.00%" in run("eval", largest, "--data", "t.csv").stdout


def test_eval_needs_labels_and_predict_reads_none(tmp_path, largest):
    write(tmp_path / "t.csv", "a,b\n1,2\n")
    assert "no column 'which'" in run("eval", largest, "--data", "t.csv").stderr
    write(tmp_path / "t.csv", "a,b,which\n1,2,\n4,3,unheard of\n")
    np.save("one.npy", [0.5, 0.25])
    assert run("predict", largest, "t.csv", "one.npy", "--outputs").stdout.splitlines() == [
        "t.csv, row 2: second 1 2",
        "t.csv, row 3: first 4 3",
        "one.npy, sample 0: first 0.5 0.25",
    ]
    assert as_json("predict", largest, "t.csv")["classes"] == ["second", "first"]


def test_eval_of_the_training_table_repeats_the_test_score(tmp_path):
    random = np.random.default_rng(0)
    path = write(tmp_path / "t.csv", "a,label\n" + "".join(f"{random.random():.6f},{i % 2}\n" for i in range(200)))
    model = mcugen.train_model("mlp", path, epochs=2)
    result = mcugen.evaluate(model, path)
    assert (result.samples, result.confusion.tolist()) == (30, model.training["test"]["confusion"])
    assert mcugen.evaluate(model, path, all_samples=True).samples == 200


def test_regression():
    model, x = model_of((2,), 1, task="regression"), np.array([[1.0, 0], [2, 0], [6, 0]])
    result = mcugen.evaluate(model, mcugen.Samples(x, np.array([0, 2, 4])))
    assert (result.accuracy, result.mae) == (None, 1)
    assert (result.rmse, result.r2) == pytest.approx(((5 / 3) ** 0.5, 1 - 5 / 8))
    predictions = mcugen.predict(model, x)
    assert (predictions.classes, predictions.outputs.tolist()) == (None, [[1], [2], [6]])


def test_one_sigmoid_output_is_scored_as_two_classes():
    model = model_of((1,), 1)
    graph = model.graph.ending_with([*model.graph.nodes, Node.of("p", Activation("sigmoid"), ("out",))])
    samples = mcugen.Samples(np.array([[-2.0], [3], [1], [4]]), np.array([0, 1, 0, 1]))
    assert mcugen.evaluate(replace(model, graph=graph), samples).accuracy == 0.75


def test_inspect_counts_only_connected_weights(tmp_path):
    model = mcugen.train_model("lenet5", "mnist-sample", tmp_path / "m.npz", epochs=1)
    summary = as_json("inspect", tmp_path / "m.npz")
    assert summary["macs"] == 316_800
    assert {layer["name"]: layer["parameters"] for layer in summary["layers"]}["c3"] == 60 * 25 + 16
    assert "28×28×1, bytes from 0 to 255" in run("inspect", tmp_path / "m.npz").stdout
    mcugen.export_model(model, tmp_path / "out")
    assert as_json("inspect", tmp_path / "out")["precision"] == "int8"


@pytest.mark.parametrize("name", ["torch_conv1d.onnx", "torch_view_dynamic_batch.onnx", "keras_conv1d.tflite"])
def test_imported_models_predict_what_their_framework_does(name):
    path = needs.shared(f"exports/{name}")
    expected = np.load(path.with_suffix(".npz"))["y"]
    found = as_json("predict", path, path.with_suffix(".npz"))["outputs"]
    assert np.allclose(found, expected.reshape(len(expected), -1), atol=1e-4)
    assert "Multiply-accumulates" in run("inspect", path).stdout


def test_an_int8_import_reads_a_png(tmp_path):
    digits = np.fromfile(needs.shared("data/digits8.bin"), np.uint8).reshape(8, 28, 28)
    for index, digit in enumerate(digits):
        Image.fromarray(digit).save(tmp_path / f"{index}.png")
    assert as_json("predict", needs.shared("models/mlp.tflite"), tmp_path)["indices"] == [7, 2, 1, 0, 4, 1, 4, 9]
