"""The Python calls on arrays that have no file."""

import numpy as np
import pytest

from mcugen import McugenError, Model, Samples, evaluate, export_model, load_data, predict
from mcugen.ir import ops
from tests.passes.float_graphs import chain

PASS_ON = chain((3,), out=ops.Dense(weight=np.eye(3, dtype="f"), bias=np.zeros(3, "f")))


@pytest.mark.parametrize("classes", [("1", "2", "3"), ("2", "1", "0"), ("-1", "2", "10"), ("a", "b", "c"), ()])
@pytest.mark.parametrize("indices", [[0, 1, 2], [1, 2, 2]])
def test_whole_numbers_are_class_indices_whatever_the_classes_are_named(classes, indices):
    model = Model.of(PASS_ON, "classification", classes)
    assert evaluate(model, Samples(np.eye(3)[indices], np.array(indices))).accuracy == 1


def test_text_is_a_class_name():
    model = Model.of(PASS_ON, "classification", ("2", "1", "0"))
    assert evaluate(model, Samples(np.eye(3), np.array(["2", "1", "0"]))).accuracy == 1


def test_a_number_that_is_no_index_is_refused():
    with pytest.raises(McugenError, match="not indices"):
        evaluate(Model.of(PASS_ON, "classification", ("1", "2", "3")), Samples(np.eye(3), np.array([1, 2, 3])))


def test_samples_become_a_data_set():
    y = np.arange(60) % 2 + 1
    data = load_data(Samples(y[:, None] * 10.0, y))
    assert (data.classes, len(data.train), len(data.test)) == (("0", "1", "2"), 44, 8)
    np.testing.assert_array_equal(data.train.x[:, 0], 10 * data.train.y)


def test_bare_arrays_and_lists(tmp_path):
    result = predict(Model(PASS_ON), [0.5, 2, 1])
    assert result.outputs.tolist() == [[0.5, 2, 1]] and "--outputs" in result.notes[0]
    assert export_model(Model(PASS_ON), tmp_path, calibrate=np.eye(3)).precision == "int8"


def test_a_large_target_does_not_hide_a_small_one_that_is_missed():
    truth = np.array([[0, 0, 7], [1000, 0.002, 7]])
    outputs = np.array([[0, 0.001, 7], [1000, 0.001, 7]])
    assert evaluate(Model.of(PASS_ON, "regression"), Samples(outputs, truth)).r2 == pytest.approx(0.5)
