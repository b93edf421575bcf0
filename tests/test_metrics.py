import json

import numpy as np
import pytest
from click.testing import CliRunner

from mcugen import metrics
from mcugen.cli import main


@pytest.mark.parametrize(
    ("right", "samples", "interval"),
    [(81, 263, (0.2553, 0.3662)), (15, 148, (0.0624, 0.1605)), (0, 20, (0, 0.1611)), (29, 29, (0.8830, 1))],
)
def test_the_interval_is_wilsons(right, samples, interval):
    assert metrics.wilson_interval(right / samples, samples) == pytest.approx(interval, abs=5e-5)


def test_figures_by_class():
    truth, predicted = np.array([0, 0, 0, 1, 1, 2]), np.array([0, 0, 1, 1, 0, 0])
    score = metrics.score(truth, predicted, 4)
    assert (score.samples, score.accuracy, score.baseline) == (6, 0.5, 0.5)
    expected = [(3, 2 / 4, 2 / 3, 4 / 7), (2, 1 / 2, 1 / 2, 1 / 2), (1, None, 0, 0), (0, None, None, None)]
    assert score.by_class == tuple(metrics.ClassScore(*each) for each in expected)
    assert metrics.recorded_score({"confusion": metrics.confusion_matrix(truth, predicted, 4).tolist()}) == score


@pytest.mark.parametrize("test", [None, {"mae": 1}, {"score": 1}, {"confusion": [1]}, {"confusion": [[0]]}])
def test_a_record_without_a_score(test):
    assert metrics.recorded_score(test) is None


def test_commands_give_the_same_score_in_text_and_json(tmp_path):
    random, table, model = np.random.default_rng(0), tmp_path / "t.csv", tmp_path / "m.npz"
    table.write_text(
        "x,label\n" + "".join(f"{random.normal(kind)},{'ab'[kind]}\n" for kind in random.choice([0, 0, 1], 300))
    )

    def run(*arguments):
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False).stdout

    train, evaluate = ("train", "mlp", "--data", table, "-o", model, "--epochs", 3), ("eval", model, "--data", table)
    trained = json.loads(run(*train, "--json"))
    score = metrics.score_of_confusion(np.array(trained["confusion"]))
    assert (
        metrics.recorded_score(trained) == score and json.loads(run(*evaluate, "--json"))["score"] == trained["score"]
    )
    for command in train, evaluate:
        text = run(*command)
        assert str(score) in text and f"{score.by_class[0].f1:.1%}" in text and "recall" in text
    assert str(score) in run("inspect", model)


@pytest.mark.parametrize("run", [1, 10, 50])
def test_the_interval_holds_the_truth_where_mistakes_come_in_runs(run):
    random, truth = np.random.default_rng(0), np.zeros(2000, int)
    scores = [metrics.score(truth, np.repeat(random.random(2000 // run) < 0.2, run)) for _ in range(300)]
    assert 0.91 < np.mean([score.interval[0] < 0.8 < score.interval[1] for score in scores]) < 0.99


def test_a_hard_class_in_sorted_data_does_not_widen_the_interval():
    truth = np.repeat([0, 1], 500)
    score = metrics.score(truth, truth * np.random.default_rng(0).integers(0, 2, 1000))
    assert score.interval == metrics.wilson_interval(score.accuracy, 1000)
