from datetime import datetime, timedelta

import numpy as np
import pytest

from mcugen.data import DataOptions, load_dataset, load_samples
from tests.data.makers import model_for, parts, refusal, write

START = datetime(2024, 3, 12, 23, 58, 30)  # it passes midnight, and a day that could be a month
SECONDS = [2 * row + 600 * (row // 60) for row in range(480)]
OPTIONS = DataOptions(window=10, stride=3)


def log(path, header, times, step=1):
    rows = [
        f"{time},{row // 60 + row % 60 / 100},{row * 0.37 % 1:.2f},{row // 240}\n" for row, time in enumerate(times)
    ]
    return write(path, f"{header},a,b,state\n" + "".join(rows[::step]))


def spelt(form):
    return [(START + timedelta(seconds=second)).strftime(form) for second in SECONDS]


def assert_knows_the_clock(path):
    dataset = load_dataset(path, OPTIONS)
    steps = np.diff(np.concatenate([part.x[:, 0, :, 0] for part in parts(dataset)]))
    assert dataset.reading.columns == ("a", "b") and dataset.reading.rate_hz == 0.5
    assert steps.shape == (8 * 17, 9) and np.allclose(steps, 0.01, atol=1e-4)


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y-%m-%dT%H:%M:%S+01:00",
        "%d.%m.%Y %H:%M:%S",
        "%m/%d/%y %I:%M:%S %p",
        "%d/%m/%Y,%H.%M.%S",
        "%d-%b-%Y %H:%M:%S",
        '"%B %d, %Y %H:%M:%S"',
        "%a %b %d %H:%M:%S %Y",
        "%H:%M:%S",
    ],
)
def test_dates_and_times_in_any_spelling(tmp_path, form):
    assert_knows_the_clock(log(tmp_path / "t.csv", "Tag,Zeit" if ",%H" in form else "Zeit", spelt(form)))


@pytest.mark.parametrize(
    ("name", "scale", "start"),
    [("time_ms", 1e3, 0), ("Time (s)", 1, 0), ("micros", 1e6, 5), ("timeMs", 1e3, 0), ("when", 1, 1.7e9)],
)
def test_clocks_of_numbers(tmp_path, name, scale, start):
    assert_knows_the_clock(log(tmp_path / "t.csv", name, [int(start + scale * second) for second in SECONDS]))


def test_the_newest_row_may_come_first(tmp_path):
    assert_knows_the_clock(log(tmp_path / "t.csv", "created_at", spelt("%Y-%m-%d %H:%M:%S UTC"), step=-1))


def test_a_coarse_or_uneven_clock_makes_no_gaps(tmp_path):
    uneven = np.cumsum(np.random.default_rng(0).choice([0, 0, 30, 35, 47], 480))
    for times in np.arange(480) // 20, uneven:
        model = model_for(load_dataset(path := log(tmp_path / "t.csv", "time", times), OPTIONS))
        assert len(load_samples(path, model, "all")) == 2 * 77


def test_later_data_must_have_the_rate_of_training(tmp_path):
    model = model_for(load_dataset(log(tmp_path / "t.csv", "millis", range(0, 4800, 10)), OPTIONS))
    slow = log(tmp_path / "slow.csv", "millis", range(0, 9600, 20))
    assert "sampled at 50 Hz, but the training data at 100 Hz" in refusal(load_samples, slow, model)
    assert len(load_samples(slow, model, "all", DataOptions(ignore="millis"))) == 2 * 77
