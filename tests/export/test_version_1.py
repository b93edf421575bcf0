"""An export folder of format version 1 opens whole. The archive has one for an Uno, and the table that it learnt."""

import shutil
from pathlib import Path

import pytest

import mcugen
from tests import needs


@pytest.fixture
def old(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("version1_uno.zip"), tmp_path)
    return tmp_path / "export"


def test_it_gives_the_answers_that_it_was_exported_with(old):
    assert list(mcugen.inspect_model(old).classes) == ["bad", "ok", "worn"]
    assert mcugen.evaluate(old, old.parent / "table.csv").accuracy == pytest.approx(2 / 9)


def test_its_own_c_is_verified_measured_and_reported(old):
    needs.program("avr-gcc")
    source = (old / "nerve.c").read_bytes()
    assert mcugen.verify_export(old).passed
    assert mcugen.bench_export(old).cycles == pytest.approx(1317, rel=0.2)  # with avr-gcc's version
    mcugen.write_report(old)
    assert "worn" in (old / "report.html").read_text("utf-8")
    assert (old / "nerve.c").read_bytes() == source


def test_a_new_export_replaces_it(old):
    mcugen.export_model(old, old, target="cortex-m0")
    assert "nerve_decide" in (old / "nerve.h").read_text("utf-8")
    assert mcugen.verify_export(old).passed
