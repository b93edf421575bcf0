"""`decide`: its confidence is calibrated, other inputs are unknown, and `calc` pays nothing for it."""

import functools
import re
from dataclasses import replace

import numpy as np
import pytest

import mcugen
from mcugen.decisions.thresholds import upper_limit
from mcugen.ir.ops import Decide
from mcugen.metrics import calibration_error
from mcugen.runners.code import Code
from mcugen.store.export_folder import read_export
from tests.footprints import margins
from tests.graphs import Builder, small_cnn
from tests.support import assert_code_exact, check, decided, deciding, generate, measure

UNITS = np.float32([1, 300, 0.01, 20])


def rows(count, seed):
    """Three classes that overlap, in columns of unlike units."""
    random = np.random.default_rng(seed)
    y = random.integers(3, size=count)
    return mcugen.Samples((random.normal(size=(count, 4)) + 2 * np.eye(4)[y] + 5).astype(np.float32) * UNITS, y)


@functools.cache
def table_model():
    return mcugen.train_model("mlp", rows(3000, 0), hidden=[16], epochs=8)


@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_a_table_is_calibrated_and_a_far_row_is_unknown(precision, tmp_path):
    mcugen.export_model(table_model(), tmp_path, precision=precision)
    new = rows(3000, 1)
    far = [new.x[:20] + sign * 40 * np.eye(4, dtype=np.float32)[at] * UNITS for at in range(4) for sign in (1, -1)]
    results, others = np.split(decided(tmp_path, np.concatenate([new.x, *far])), [len(new)])
    known = results["index"] >= 0
    assert 0 < np.mean(~known) <= 0.03
    assert calibration_error(results["confidence"][known], (results["index"] == new.y)[known]) < 0.03
    assert np.all(others["index"] == -1) and not others["confidence"].any()
    scored, predicted = mcugen.evaluate(tmp_path, new), mcugen.predict(tmp_path, new.x)
    assert scored.unknown == np.mean(predicted.unknown) == pytest.approx(np.mean(~known), abs=1e-3)


def test_labels_mend_a_model_that_is_too_sure(tmp_path):
    model, new = table_model(), rows(3000, 1)
    last = model.graph.nodes[-1]
    loud = replace(last, op=replace(last.op, weight=4 * last.op.weight, bias=4 * last.op.bias))
    imported = mcugen.Model(model.graph.ending_with([*model.graph.nodes[:-1], loud]))
    plain = mcugen.export_model(imported, tmp_path / "plain")
    mcugen.export_model(imported, tmp_path / "calibrated", calibrate=rows(1000, 2))
    before, after = (mcugen.evaluate(tmp_path / name, new) for name in ("plain", "calibrated"))
    assert (before.unknown, before.calibration_error > 0.08, after.calibration_error < 0.03) == (0, True, True)
    assert "No input is ever called unknown" in plain.header.read_text()


def test_a_board_at_rest_is_no_gesture(tmp_path):
    random, turn = np.random.default_rng(0), np.arange(32)[:, None] / 5
    y = random.integers(2, size=300)
    x = np.sin(turn * (1 + y[:, None, None]) + random.uniform(0, 7, (300, 1, 3))) + random.normal(0, 0.05, (300, 32, 3))
    mcugen.export_model(mcugen.train_model("mlp", mcugen.Samples(x, y), epochs=10), tmp_path)
    at_rest = random.normal(0, 0.05, (50, 32, 3))
    assert np.all(decided(tmp_path, at_rest)["index"] == -1)
    assert np.mean(decided(tmp_path, x)["index"] == -1) <= 0.03


def test_a_channel_that_saturates_is_unknown_however_far_a_log_drifts(tmp_path):
    random, y = np.random.default_rng(0), np.arange(400) % 2
    x = random.normal(0, 0.1, (400, 8, 2)) + np.stack([y, random.standard_t(2, 400) ** 2], axis=1)[:, None]
    mcugen.export_model(mcugen.train_model("mlp", mcugen.Samples(x, y), epochs=10), tmp_path)
    assert np.all(decided(tmp_path, x[:20] - [0, 1e5])["index"] == -1)


def test_the_confidence_is_the_softmax():
    scores = np.random.default_rng(0).integers(-128, 128, (500, 7), np.int8)
    for sharpness in (0.003, 0.05, 0.4, 90):
        odds = np.exp((scores - scores.max(axis=1, keepdims=True).astype(float)) * sharpness)
        assert np.abs(Decide(sharpness=sharpness).confidence(scores) - 100 / odds.sum(axis=1)).max() < 0.7


@pytest.mark.parametrize("count", [25, 150, 2000])
def test_a_threshold_holds_for_new_samples(count):
    random = np.random.default_rng(0)
    passed = [np.exp(-upper_limit(random.exponential(size=count), 0.01)) for _ in range(300)]
    assert 0.001 < np.mean(passed) < 0.01


@pytest.mark.parametrize(("precision", "cpu"), [("int8", "avr"), ("int16", "cortex-m0"), ("float32", "cortex-m4")])
def test_the_c_equals_python_within_the_stated_memory(precision, cpu):
    model = deciding(Builder((1, 9, 2), precision).conv(3, (1, 3)).dense(12).dense(3).softmax().graph())
    assert len(model.decision.op.probes) == 2
    assert_code_exact(code := generate(model, cpu), ["emulator"], trace=False)
    assert all(each.flash_ratio >= 1 and each.spare_ram >= 0 for each in margins(code))


def test_calc_alone_is_the_same_program():
    plain, decides = (measure(model, "cortex-m4") for model in (small_cnn(), deciding(small_cnn())))
    assert "give_verdict" in decides.code.files["nerve.c"].decode()
    assert (plain.cycles, plain.flash, plain.ram) == (decides.cycles, decides.flash, decides.ram)


def test_it_gives_way_to_the_limits_step_by_step(tmp_path):
    limit, kept = None, []
    for _ in range(4):
        exported = mcugen.export_model(table_model(), tmp_path, target="avr", flash_limit=limit)
        decision, limit = read_export(tmp_path).model.decision, exported.flash - 1
        kept.append((decision and len(decision.op.probes), exported.no_room_to_decide))
    assert kept == [(2, False), (1, True), (0, True), (None, True)]
    assert "nerve_decide" not in exported.header.read_text()


def test_an_export_of_an_export_keeps_its_thresholds(tmp_path):
    first = mcugen.export_model(table_model(), tmp_path / "first", unknown=10)
    assert mcugen.export_model(tmp_path / "first", tmp_path / "second").source.read_text() == first.source.read_text()


@pytest.mark.parametrize(
    ("right", "wrong", "field"),
    [(r"known &= distance <= \S+", "known = 0;", "index"), (r"\? confidence :", "? 101 :", "confidence")],
)
def test_verify_catches_a_wrong_decision(right, wrong, field, tmp_path):
    mcugen.export_model(table_model(), tmp_path)
    code = Code.of(read_export(tmp_path))
    edited = re.sub(right, wrong, code.files["nerve.c"].decode()).encode()
    [found] = check(replace(code, files=code.files | {"nerve.c": edited}), ["host"], trace=False)
    assert (found.failure.function, f"`{field}`" in found.failure.what) == ("nerve_decide", True)
