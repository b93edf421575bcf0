"""Distillation."""

from dataclasses import replace

import numpy as np
import pytest

from mcugen import DataOptions, Samples, train_model
from mcugen.errors import UsageError
from mcugen.ir.ops import Softmax
from mcugen.train.recipe import Recipe
from mcugen.train.teacher import Teacher
from tests.train.made_data import dataset, outputs, rows, stripes


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    path = tmp_path_factory.mktemp("teacher") / "teacher.npz"
    return train_model("mlp", rows(), path, epochs=60), path


def test_the_gradient_is_that_of_the_softened_cross_entropy(taught):
    data, random = rows(), np.random.default_rng(0)
    teacher = Teacher(taught[0], data, Recipe(teacher_share=0.75, temperature=3), None)
    samples, results, direction = data.train.x[:5], random.normal(size=(2, 5)), random.normal(size=(2, 5))
    wanted = Softmax(beta=1 / 3).forward([outputs(taught[0], samples).T])

    def loss(scores):
        return -0.75 * 9 * np.sum(wanted * Softmax(beta=1 / 3, log=True).forward([scores]))

    slope = (loss(results + 1e-6 * direction) - loss(results - 1e-6 * direction)) / 2e-6
    gradient = teacher.blend(samples, results, np.ones((2, 3)))
    assert np.sum(gradient * direction) == pytest.approx(slope + 0.25 * direction[:, :3].sum(), 1e-4)


def test_a_student_learns_from_the_teacher_what_its_labels_do_not_say(taught):
    data = rows()
    data = replace(data, train=Samples(data.train.x, np.random.default_rng(0).permutation(data.train.y)))
    alone = train_model("mlp", data, hidden=[16], epochs=40).training["test"]["accuracy"]
    student = train_model("mlp", data, hidden=[16], epochs=40, teacher=taught[1], teacher_share=1)
    assert alone < 0.75 and student.training["test"]["accuracy"] > 0.9


def test_a_regression_learns_from_an_architecture_that_is_trained_first():
    x = np.random.default_rng(0).uniform(-1, 1, (400, 2)).astype(np.float32)
    data = dataset(x, 500 + 100 * x[:, :1] * x[:, 1:], ())
    student = train_model("mlp", data, hidden=[16], epochs=60, teacher="mlp", teacher_share=1)
    assert student.training["test"]["mae"] < 6


def test_a_teacher_of_other_data_is_refused(taught):
    with pytest.raises(UsageError, match="takes 3 values"):
        train_model("mlp", stripes(), teacher=taught[1])
    with pytest.raises(UsageError, match="other classes"):
        train_model("mlp", replace(rows(), classes=("b", "a")), teacher=taught[1])


def test_a_teacher_that_has_seen_the_test_samples_is_refused(tmp_path):
    samples, path = rows().train, tmp_path / "teacher.npz"
    train_model("mlp", samples, path, epochs=1, seed=1)
    train_model("mlp", samples, epochs=1, seed=1, teacher=path)
    for others in ({"seed": 2}, {"seed": 1, "options": DataOptions(test_share=0.3)}):
        with pytest.raises(UsageError, match="test samples"):
            train_model("mlp", samples, epochs=1, teacher=path, **others)
