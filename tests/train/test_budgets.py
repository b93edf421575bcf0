"""The small presets fit the chips that they are for."""

import pytest

from mcugen import bench_export, export_model, train_model
from mcugen.runners.code import Code
from mcugen.store.export_folder import read_export
from tests import needs
from tests.footprints import margins


@pytest.mark.parametrize(("preset", "flash", "ram"), [("tiny-cnn", 12_000, 1536), ("deep-cnn", 11_000, 2560)])
def test_the_forward_pass_of_a_small_preset_fits_its_budget(preset, flash, ram, tmp_path):
    needs.program("arm-none-eabi-gcc")
    needs.package("unicorn")
    export_model(train_model(preset, "mnist-sample", epochs=1), tmp_path, target="cortex-m0", optimize="memory")
    measured = bench_export(tmp_path, samples=1)
    assert measured.calc_flash <= flash and measured.calc_ram <= ram


def test_lenet5_uno_fits_an_uno(tmp_path):
    model = train_model("lenet5-uno", "mnist-sample", epochs=1)
    for format in ("c", "arduino"):
        exported = export_model(model, tmp_path / format, board="uno", format=format)
        assert 12_000 < exported.constants < 20_000
    needs.program("avr-gcc")
    for margin in margins(Code.of(read_export(tmp_path / "arduino"))):
        assert margin.flash_ratio >= 1 and margin.spare_ram >= 0, margin
