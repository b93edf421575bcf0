"""Models with several inputs and outputs through every command, and models that cannot be exported."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import mcugen
from mcugen.cli import main
from tests.importers.oracles import run_model
from tests.importers.tflite_files import Operator, Tensor, tflite_bytes
from tests.quantize.test_edges import leaky_sum, two_by_two


def run(*words, status=0):
    result = CliRunner().invoke(main, [str(word) for word in words])
    assert result.exit_code == status, result.output
    return result


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A model, and data whose labels are its own answers."""
    folder, (model, x) = tmp_path_factory.mktemp("several"), two_by_two(np.random.default_rng(0))
    y = run_model(model, x)
    mcugen.save_model(model, folder / "model.npz")
    np.savez(folder / "data.npz", x0=x[:, :5], x1=x[:, 5:], y0=y[:, :4].argmax(axis=1), y1=y[:, 4:] + 100)
    return folder / "model.npz", folder / "data.npz"


def test_eval_scores_each_output_against_its_own_labels(files):
    found = json.loads(run("eval", files[0], "--data", files[1], "--json").stdout)
    assert (found["output"], found["accuracy"]) == ("kind", 1)
    assert (found["further"][0]["output"], found["further"][0]["mae"]) == ("amount", pytest.approx(100, abs=0.1))


def test_predict_takes_arrays_by_number_or_by_name(files):
    data = np.load(files[1])
    by_name = mcugen.predict(files[0], {"large": data["x1"], "small": data["x0"]})
    np.testing.assert_array_equal(by_name.indices, data["y0"])
    np.testing.assert_allclose(by_name.further[0].outputs + 100, data["y1"], rtol=1e-5)
    assert len(mcugen.predict(files[0], {"x0": data["x0"][0], "x1": data["x1"][0]}).sources) == 1
    line = run("predict", *files, "--classes", "a,b,c,d").stdout.splitlines()[0]
    assert f"sample 0: kind = {'abcd'[data['y0'][0]]}; amount = " in line


def test_export_verify_bench_and_report(files, tmp_path):
    text = run("export", files[0], "-o", tmp_path, "--calibrate", files[1], "--target", "cortex-m0").stdout
    assert "accuracy of kind" in text and "95% interval" in text and "mean error of amount" in text
    verified = mcugen.verify_export(tmp_path, files[1])
    assert verified.passed and verified.accuracy > 0.95 and verified.mae == pytest.approx(100, rel=0.2)
    assert mcugen.bench_export(tmp_path, files[1], samples=2).cycles > 0
    assert "Input 1" in run("inspect", tmp_path).stdout
    assert not mcugen.write_report(tmp_path, data=files[1]).notes


def test_output_picks_cuts_or_is_the_folder(files, tmp_path):
    run("export", files[0], "-o", tmp_path / "cut", "--output", "amount", "--output", "relu")
    run("export", files[0], "--output", tmp_path / "whole")
    names = [[each.name for each in mcugen.inspect_model(tmp_path / name).outputs] for name in ("cut", "whole")]
    assert names == [["amount", "relu"], ["kind", "amount"]]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": np.ones((3, 5))}, "no array x1.*x1 for 'large'"),
        ({"x0": np.ones((3, 5)), "x1": np.ones((2, 3))}, "as many samples each, not 3, 2"),
        ({"x0": np.ones((3, 3)), "x1": np.ones((3, 5))}, "x0 of .* has the shape 3, but the model takes 5"),
        ({"x0": np.ones((3, 5)), "x1": np.ones((3, 3)), "x2": np.ones(3)}, "x2, for which there is no input"),
    ],
)
def test_arrays_that_do_not_fit(files, tmp_path, arrays, cause):
    np.savez(tmp_path / "bad.npz", **arrays)
    with pytest.raises(mcugen.McugenError, match=cause):
        mcugen.predict(files[0], tmp_path / "bad.npz")


def test_state_is_reset_for_each_source():
    model, x = leaky_sum(np.random.default_rng(0))
    outputs = mcugen.predict(model, x[:5], x[:5]).outputs
    np.testing.assert_array_equal(outputs[:5], outputs[5:])


def test_a_refusal_has_every_cause_and_inspect_every_layer(tmp_path):
    names = "in", "net/dense/Relu", "net/gru_2/cell/Svdf", "net/hash/Lookup"
    first, *tensors = (Tensor((1, 1, 4), name=name, signature=(1, -1, 4)) for name in names)
    operators = map(Operator, ("RELU", "SVDF", "HASHTABLE_LOOKUP"), ([each] for each in (first, *tensors)), tensors)
    (path := tmp_path / "model.tflite").write_bytes(tflite_bytes(*operators))
    message = run("export", path, "-o", tmp_path / "c", status=1).stderr
    assert all(part in message for part in ("GRU layer 'gru_2'", "SVDF", "HASHTABLE_LOOKUP", "--input-shape in=1,"))
    layers = json.loads(run("inspect", path, "--input-shape", "in=1,1,4", "--json", status=1).stdout)["layers"]
    assert [(each["name"], bool(each["cause"])) for each in layers] == list(zip(names[1:], (0, 1, 1), strict=True))
    run("export", path, "-o", tmp_path / "c", "--input-shape", "1,7,4", "--output", names[1])
    assert mcugen.inspect_model(tmp_path / "c").output_shape == (7, 4)
