import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcugen import limits
from mcugen.data import DataOptions, load_dataset, load_samples
from tests.data.makers import model_for, model_of, parts, refusal, write


def log(path, runs):
    """Runs of (label, recording, rows). The columns hold the row's number, its run's and its recording."""
    cells = [(run, take, label) for run, (label, take, rows) in enumerate(runs) for _ in range(rows)]
    lines = (f"{row},{run},{take},take {take},{label}\n" for row, (run, take, label) in enumerate(cells))
    return write(path, "a,b,c,session,label\n" + "".join(lines))


def values(samples, column):
    return set(samples.x[..., column].ravel().tolist())


@given(
    lengths=st.lists(st.integers(90, 200), min_size=2, max_size=14),
    window=st.integers(2, 9),
    stride=st.integers(1, 9),
    takes=st.integers(1, 7),
    seed=st.integers(0, 99),
)
def test_windows_stay_in_one_run_and_parts_share_no_row(tmp_path, lengths, window, stride, takes, seed):
    runs = [("ab"[run % 2], run * takes // len(lengths), rows) for run, rows in enumerate(lengths)]
    options = DataOptions(window=window, stride=stride, recording="session", keep="a,b,c")
    dataset = load_dataset(log(tmp_path / "log.csv", runs), options, seed)
    assert dataset.input_shape == (1, window, 3)
    for part in parts(dataset):
        rows, run = part.x[:, 0, :, 0], part.x[:, 0, :, 1]
        assert np.all(np.diff(rows) == 1) and np.all(np.diff(run) == 0)
        assert np.all((rows[:, 0] - np.cumsum([0, *lengths])[run[:, 0].astype(int)]) % stride == 0)
        assert np.array_equal(part.y, run[:, 0] % 2) and set(part.y) == {0, 1}
    for first, second in itertools.combinations(parts(dataset), 2):
        assert not values(first, 0) & values(second, 0)


@pytest.mark.parametrize("window", [None, 4])
def test_recordings_stay_whole(tmp_path, window):
    path = log(tmp_path / "log.csv", [(label, take, 12) for take in range(7) for label in "ab"])
    dataset = load_dataset(path, DataOptions(window=window, recording="session", keep="a,b,c"))
    assert [len(values(part, 2)) for part in parts(dataset)] == [5, 1, 1]
    assert len(set.union(*(values(part, 2) for part in parts(dataset)))) == 7


def test_a_window_ends_with_its_recording(tmp_path):
    path = log(tmp_path / "log.csv", [(label, take, 7) for label in "ab" for take in range(6)])
    dataset = load_dataset(path, DataOptions(window=4, stride=1, recording="session", keep="a,b,c"))
    assert sum(map(len, parts(dataset))) == 12 * 4


def test_the_split_goes_by_class_and_seed(tmp_path):
    path = log(tmp_path / "log.csv", [("common", 0, 200), ("rare", 0, 20), ("few", 0, 9)])
    first, same, other = (load_dataset(path, DataOptions(ignore="session", keep="a,b,c"), seed) for seed in (1, 1, 2))
    assert np.bincount(first.test.y).tolist() == [30, 1, 3]
    assert set(first.validation.y) == {0, 1, 2}
    assert values(first.test, 0) == values(same.test, 0) != values(other.test, 0)
    assert load_dataset(path, DataOptions(ignore="session", keep="a,b,c", test_share=0)).test is None


def test_a_folder_for_each_class_and_a_file_for_each_recording(tmp_path):
    for name, take in itertools.product(("wave", "punch"), range(6)):
        rows = [(str(take), str(len(name)))] * 10
        lines = [("ax", "ay"), *rows] if take % 2 == 0 else [("AY", "AX"), *(row[::-1] for row in rows)]
        write(tmp_path / name / f"{take}.csv", "".join(",".join(line) + "\n" for line in lines))
    dataset = load_dataset(tmp_path, DataOptions(window=6, stride=2))
    assert dataset.classes == ("punch", "wave") and sum(map(len, parts(dataset))) == 12 * 3
    assert np.array_equal(dataset.train.x[:, 0, 0, 1], 5 - dataset.train.y)
    assert np.array_equal(load_samples(tmp_path, model_for(dataset)).x, dataset.test.x)
    assert len(load_samples(tmp_path / "wave" / "1.csv", model_for(dataset))) == 3


def test_a_regression_predicts_the_last_row_of_its_window(tmp_path):
    path = write(tmp_path / "log.csv", "a,y\n" + "".join(f"{row},{row / 2}\n" for row in range(200)))
    dataset = load_dataset(path, DataOptions(task="regression", window=5))
    assert np.array_equal(dataset.train.y[:, 0], dataset.train.x[:, 0, -1, 0] / 2)


def test_an_imported_model_gets_windows_in_its_own_layout(tmp_path):
    path = write(tmp_path / "log.csv", "a,b,label\n" + "".join(f"{row},{-row},1\n" for row in range(4)))
    samples = load_samples(path, model_of((2, 4), channels_first=True))
    assert (samples.x.tolist(), samples.y.tolist()) == ([[[0, 1, 2, 3], [0, -1, -2, -3]]], [1])
    assert load_samples(path, model_of((4, 2))).x[0, 3].tolist() == [3, -3]


def test_refusals(tmp_path, monkeypatch):
    path = log(tmp_path / "log.csv", [("long", 0, 50), ("brief", 0, 9)])

    def message(**options):
        return refusal(load_dataset, path, DataOptions(ignore="session", keep="a,b,c", **options))

    assert "the longest run of one label and recording has 50" in message(window=51)
    assert "class 'brief' never lasts 10 rows" in message(window=10)
    assert "too little of 'brief'" in message(window=8, stride=1)
    assert "--stride needs --window" in message(stride=2)
    monkeypatch.setattr(limits, "DATA_BYTES", 1000)
    assert "raise --stride" in message(window=4, stride=1)


def test_too_few_recordings_are_noted(tmp_path):
    path = log(tmp_path / "log.csv", [("a", 0, 99), ("b", 1, 99)])
    assert (
        "too few recordings" in load_dataset(path, DataOptions(window=4, recording="session", keep="a,b,c")).notes[-1]
    )
