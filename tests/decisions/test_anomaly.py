"""`train anomaly`: it learns from normal data alone, and its threshold holds in the C."""

import wave

import numpy as np
import pytest

import mcugen
from mcugen import DataOptions, Samples
from mcugen.metrics import auc
from tests.support import decided


def related(count, seed):
    """The third column follows the first."""
    x = np.random.default_rng(seed).normal(size=(count, 3))
    return (np.column_stack([x[:, 0], x[:, 1], x[:, 0] + 0.1 * x[:, 2]]) * [1, 500, 0.01] + 7).astype(np.float32)


def write(path, header, *columns):
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in zip(*columns, strict=True))]) + "\n")
    return path


@pytest.mark.parametrize(("count", "percent"), [(60, 1), (2000, 1), (2000, 10)])
def test_the_rate_of_false_alarms_holds_in_the_c(count, percent, tmp_path):
    mcugen.export_model(mcugen.train_model("anomaly", Samples(related(count, 0)), false_alarms=percent), tmp_path)
    new = related(4000, 1)
    broken = np.column_stack([new[:, :2], 14 - new[:, 2]])[np.abs(new[:, 0] - 7) > 1][:200]  # each column is in range
    normal, odd, wild = np.split(decided(tmp_path, np.concatenate([new, broken, new[:9] * 1e6])), [4000, 4200])
    assert (percent / 3 if count > 100 else 0) <= 100 * normal["anomalous"].mean() <= percent
    assert auc(normal["score"], odd["score"]) > 0.98 and wild["anomalous"].all()
    assert np.array_equal(mcugen.predict(tmp_path, new).scores, normal["score"])


def test_a_label_column_is_optional_and_eval_gives_both_rates(tmp_path):
    x, labels = related(400, 0), np.where(np.arange(400) % 10, "fine", "worn")
    x[labels == "worn", 1] += 9000
    labelled = write(tmp_path / "all.csv", "a,b,c,state", *x.T, labels)
    bare = write(tmp_path / "bare.csv", "a,b,c", *related(300, 1).T)
    chosen = mcugen.train_model("anomaly", labelled, options=DataOptions(normal="fine"))
    unlabelled = mcugen.train_model("anomaly", bare)
    assert chosen.reading.columns == unlabelled.reading.columns == ("a", "b", "c")
    for scored in (
        mcugen.evaluate(chosen, labelled),
        mcugen.evaluate(unlabelled, labelled, DataOptions(normal="fine")),
    ):
        assert (scored.auc, scored.detected, scored.false_alarms < 0.04) == (1, 1, True)
    with pytest.raises(mcugen.McugenError, match="say which are --normal"):
        mcugen.evaluate(unlabelled, labelled)
    assert mcugen.evaluate(chosen, bare).auc is None


def test_a_sensor_log_streams_through_its_features(tmp_path):
    def log(name, pace, seed):
        values = np.sin(pace * np.arange(3000))[:, None] + np.random.default_rng(seed).normal(0, 0.2, (3000, 2))
        return write(tmp_path / name, "ax,ay", *values.round(3).T)

    model = mcugen.train_model("anomaly", log("motor.csv", 0.5, 0), options=DataOptions(window=32))
    assert mcugen.export_model(model, tmp_path / "c").stream
    assert mcugen.verify_export(tmp_path / "c", samples=8).passed
    same, faster = (mcugen.predict(tmp_path / "c", log("new.csv", pace, 1)).indices.mean() for pace in (0.5, 1.5))
    assert (same <= 0.02, faster) == (True, 1)


def test_a_new_tone_in_a_machines_sound_is_heard(tmp_path):
    def recording(path, seconds, whine):
        time = np.arange(8000 * seconds) / 8000
        sound = 2000 * np.sin(700 * time) + np.random.default_rng(seconds).normal(0, 300, len(time))
        with wave.open(str(path), "wb") as file:
            file.setparams((1, 2, 8000, 0, "NONE", ""))
            file.writeframes((sound + whine * np.sin(12_000 * time) * (time > 2)).astype("<i2").tobytes())
        return path

    model = mcugen.train_model("anomaly", recording(tmp_path / "fan.wav", 40, 0))
    [heard] = mcugen.predict(model, recording(tmp_path / "later.wav", 4, 500)).recordings[0].heard
    assert heard.name == "anomalous" and 2 < heard.seconds < 3


@pytest.mark.parametrize(
    ("x", "settings", "cause"),
    [
        (related(10, 0), {}, "a threshold needs 20"),
        (np.ones((30, 3)), {}, "are the same"),
        (related(30, 0), {"epochs": 3}, "leave out --epochs"),
        (related(30, 0), {"false_alarms": 0}, "--false-alarms is a percentage"),
        (related(30, 0), {"options": DataOptions(normal="ok")}, "--normal needs labels"),
    ],
)
def test_refusals(x, settings, cause):
    with pytest.raises(mcugen.McugenError, match=cause):
        mcugen.train_model("anomaly", Samples(x), **settings)
