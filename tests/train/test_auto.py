"""`train auto`: what it tries, how it chooses, and what it leaves behind."""

import itertools
import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner

import mcugen
from mcugen.api.auto import search, trial
from mcugen.api.auto.trial import Judge, Limits
from mcugen.cli import main
from mcugen.data import DataOptions, load_dataset
from mcugen.train import families
from mcugen.train.choice import Outcome, choose
from tests import needs
from tests.train.made_data import outputs, rows, stripes, waves


def quick(hidden):
    return families._mlp(hidden).trained(epochs=30, min_steps=0, learning_rate=0.02)


@pytest.fixture
def ladder(monkeypatch):
    """A linear model, which cannot learn the rows' XOR, and networks that can."""
    monkeypatch.setattr(search, "families", lambda data: [[quick(())], [quick((24,)), quick((300, 200))]])
    monkeypatch.setattr(search, "teacher_for", lambda data: None)


def test_the_command_keeps_the_best_that_fits_and_its_toml_repeats_it(ladder, tmp_path):
    data, output = tmp_path / "rows.npz", tmp_path / "best.npz"
    np.savez(data, x=rows(700).train.x, y=rows(700).train.y)
    limits = ["--target", "cortex-m0", "--flash-limit", "12K"]
    result = CliRunner().invoke(main, ["train", "auto", "--data", str(data), "-o", str(output), *limits, "--json"])
    found = json.loads(result.stdout)
    tried = {each["name"]: each for each in found["candidates"]}
    assert found["architecture"] == "mlp 24" and found["accuracy"] > 0.85 and tried["linear"]["accuracy"] < 0.7
    assert all("over the limit" in tried[f"mlp 300-200{bits}"]["problem"] for bits in ("", ", 4-bit", ", 2-bit"))
    assert tried["mlp 24"]["samples"] == 420 - found["samples"]  # cross-validation scores all but the test part
    exported = mcugen.export_model(output, tmp_path / "c", target="cortex-m0", flash_limit=12 << 10)
    assert (exported.flash, exported.ram) == (tried["mlp 24"]["flash"], tried["mlp 24"]["ram"])
    again, x = mcugen.train_model(tmp_path / "best.auto.toml", data), rows().test.x
    assert np.array_equal(outputs(again, x), outputs(mcugen.load_model(output), x))
    needs.package("matplotlib")
    mcugen.write_report(tmp_path / "c", tmp_path / "report.html")
    assert "mlp 300-200, 4-bit" in (tmp_path / "report.html").read_text("utf-8")


def test_where_nothing_fits_it_says_by_how_much(ladder, tmp_path):
    with pytest.raises(mcugen.McugenError, match=r"nearest is linear.* [\d,]+ B over the limit of 500 B"):
        mcugen.search_model(rows(), tmp_path / "best.npz", target="cortex-m0", flash_limit=500)
    assert not list(tmp_path.iterdir())


def test_ctrl_c_keeps_the_best_so_far(ladder, tmp_path):
    def interrupt(line):
        if "accuracy" in line:
            raise KeyboardInterrupt

    mcugen.search_model(rows(), tmp_path / "best.npz", listener=mcugen.Listener(on_note=interrupt))
    record = mcugen.load_model(tmp_path / "best.npz").training
    assert record["stopped"] == "interrupted" and len(record["candidates"]) == 1 and record["test"]["samples"] == 100


def test_a_limit_on_time_is_held_against_the_emulator():
    needs.program("arm-none-eabi-gcc")
    needs.package("unicorn")
    data = replace(rows(), test=rows().validation)
    judge = Judge(data, Limits(target="cortex-m0", milliseconds=0.2, mhz=16), seed=0)
    fast, slow = (judge.try_out(quick(hidden), 60).outcome for hidden in ((), (200,)))
    assert fast.measured and fast.milliseconds == fast.cycles / 16_000 < 0.2 and not fast.problem
    assert "ms over the limit" in slow.problem


@pytest.mark.parametrize("data", [rows(), waves(60), stripes(60), stripes(30, (28, 28, 1))], ids=range(4))
def test_the_smallest_of_each_family_trains_and_exports(data):
    judge = Judge(replace(data, test=data.validation), Limits(target="cortex-m4"), seed=0)
    for candidate, *_ in families.families(data):
        found = judge.try_out(candidate.trained(epochs=2, min_steps=0) if candidate.is_network else candidate, 60)
        assert found.model and found.outcome.cycles > 0, found.outcome


def test_a_network_that_would_take_too_long_gets_fewer_epochs(monkeypatch):
    monkeypatch.setattr(trial, "time", SimpleNamespace(monotonic=itertools.count().__next__))  # an epoch takes a second
    found = Judge(replace(rows(), test=rows().validation), Limits(), seed=0).try_out(quick((8,)), seconds=5)
    assert found.was_cut and len(found.model.training["history"]) == found.candidate.design["training"]["epochs"] == 5


def test_among_equals_the_smallest_is_chosen():
    def outcome(accuracy, flash, **rest):
        return Outcome(str(flash), accuracy, samples=10_000, flash=flash, ram=0, **rest)

    assert choose([outcome(0.9, 900), outcome(0.8995, 500), outcome(0.899, 100)]).flash == 500
    assert choose([outcome(0.99, 10, problem="too slow"), outcome(0.5, 20)]).flash == 20
    assert choose([Outcome("a", rmse=2.0, flash=9, ram=0), Outcome("b", rmse=2.02, flash=1, ram=0)]).name == "a"


def test_folds_never_train_on_what_they_score_or_on_the_test_part(tmp_path):
    walk = np.cumsum(np.random.default_rng(0).normal(size=2000))
    lines = (f"{at // 100},{value:.6f},{'ab'[at // 100 % 2]}\n" for at, value in enumerate(walk))
    (tmp_path / "log.csv").write_text("run,level,label\n" + "".join(lines))
    data = load_dataset(tmp_path / "log.csv", DataOptions(recording="run"), folds=True)
    run_of = {np.float32(f"{value:.6f}"): at // 100 for at, value in enumerate(walk)}

    def runs(*parts):
        return [run for part in parts for run in {run_of[value] for value in part.x[:, 0]}]

    scored = runs(*(fold.test for fold in data.folds))
    assert len(data.folds) == 5 and sorted(scored + runs(data.test)) == list(range(20))
    assert not any(set(runs(fold.train, fold.validation)) & set(runs(fold.test, data.test)) for fold in data.folds)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["mlp", "--board", "uno"], "--board is for `train auto`"),
        (["auto", "--epochs", "3"], "leave out --epochs"),
        (["auto", "--ms-limit", "3"], "needs --board"),
        (["auto", "--minutes", "nan"], "--minutes above 0"),
    ],
)
def test_options_that_cannot_work_are_refused(arguments, cause, tmp_path):
    result = CliRunner().invoke(main, ["train", *arguments, "--data", "absent.csv", "-o", str(tmp_path / "m.npz")])
    assert result.exit_code == 2 and cause in result.stderr
