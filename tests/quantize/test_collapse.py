"""The rule that makes an export fail."""

import numpy as np
import pytest

from mcugen.ir import ops
from mcugen.ir.model import Model, Samples
from mcugen.quantize.quality import compare
from tests.passes.float_graphs import chain


def passing_on(picked):
    """A graph whose outputs are these of its four inputs: a sample holds the results before, then those after."""
    return chain((4,), pick=ops.Dense(weight=np.eye(4, dtype=np.float32)[picked], bias=np.zeros(2, np.float32)))


BEFORE, AFTER = Model.of(passing_on([0, 1]), "classification"), passing_on([2, 3])
SAME, CHANGED, NEAR_TIE = [1, 0, 1, 0], [1, 0, 0, 1], [0.51, 0.5, 0, 1]


def judged(counts, labels=None, model=BEFORE):
    x = np.repeat(np.array([SAME, CHANGED, NEAR_TIE], np.float32), counts, axis=0)
    return compare(model, AFTER, Samples(x, None if labels is None else np.resize(labels, len(x))))


@pytest.mark.parametrize(
    ("counts", "labels", "collapses"),
    [
        ((990, 10, 0), [0], False),
        ((989, 11, 0), [0], True),
        ((900, 100, 0), [0, 1], False),  # as many answers are put right as go wrong
        ((900, 0, 100), [0], False),
        ((6, 4, 0), [0], False),
        ((5, 5, 0), [0], True),
        ((980, 20, 0), None, False),
        ((979, 21, 0), None, True),
        ((900, 0, 100), None, False),
        ((6, 4, 0), None, False),
        ((5, 5, 0), None, True),
    ],
)
def test_classes(counts, labels, collapses):
    assert bool(judged(counts, labels).collapse()) == collapses


def test_accuracies_count_near_ties_too():
    quality = judged((90, 4, 6), [0])
    assert (quality.accuracy_before, quality.accuracy_after, quality.lost, quality.changed) == (1.0, 0.9, 4, 4)
    assert quality.collapse() is None and "10.0 points" in quality.cost()


@pytest.mark.parametrize(("lost", "collapses"), [(2, False), (3, True)])
def test_a_rare_class_cannot_be_lost_within_the_limit(lost, collapses):
    x = np.array([SAME] * 1000 + [[0, 1, 1, 0]] * lost + [[0, 1, 0, 1]], np.float32)
    assert bool(compare(BEFORE, AFTER, Samples(x, x[:, 1].astype(int))).collapse()) == collapses


@pytest.mark.parametrize("labels", [[0], None])
def test_max_loss_is_the_limit_in_percent(labels):
    quality = judged((90, 10, 0), labels)
    assert quality.collapse(10) is None
    assert "10.0" in quality.collapse(9.9)


def regression(errors, scales=(1, 1), task="regression"):
    before = np.linspace(0, 1, 100)[:, None] * scales
    x = np.hstack([before, before + errors]).astype(np.float32)
    return BEFORE.with_head(task=task), AFTER, Samples(x)


@pytest.mark.parametrize("task", ["regression", None])
@pytest.mark.parametrize(("error", "collapses"), [(0.019, False), (0.021, True)])
def test_regression(error, collapses, task):
    quality = compare(*regression(error, task=task))
    assert quality.rms_error == pytest.approx(error, rel=1e-3)
    assert (bool(quality.collapse()), quality.collapse(2.2)) == (collapses, None)


def test_a_small_target_beside_a_large_one_is_judged_by_its_own_range():
    assert compare(*regression(0.1, scales=(1000, 1))).rms_error == pytest.approx(0.1, rel=1e-3)


@pytest.mark.parametrize("saturated", [1e4, 1])
def test_an_outlier_neither_hides_an_error_nor_makes_one(saturated):
    model, graph, samples = regression(0.03)
    samples.x[50] = 1e4, 1e4, saturated, saturated
    quality = compare(model, graph, samples)
    assert (quality.rms_error, quality.outliers) == (pytest.approx(0.03, rel=1e-3), 1)


@pytest.mark.parametrize(("error", "costs"), [(0.0009, False), (0.0011, True)])
def test_a_regression_is_also_held_to_its_own_error(error, costs):
    model, graph, samples = regression(error)
    quality = compare(model, graph, Samples(samples.x, samples.x[:, :2] - 0.01))
    assert (bool(quality.cost()), quality.collapse(), quality.cost(2)) == (costs, None, None)
