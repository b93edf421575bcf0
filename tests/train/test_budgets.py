"""The small presets fit the chips that they are for."""

from mcugen import bench_export, export_model, train_model
from mcugen.runners.code import Code
from mcugen.store.export_folder import read_export
from tests import needs
from tests.footprints import margins


def test_tiny_cnn_fits_12_kb_of_flash_and_1_5_kb_of_ram(tmp_path):
    needs.program("arm-none-eabi-gcc")
    needs.package("unicorn")
    export_model(train_model("tiny-cnn", "mnist-sample", epochs=1), tmp_path, target="cortex-m0", optimize="memory")
    measured = bench_export(tmp_path, samples=1)
    assert measured.flash <= 12_000 and measured.ram <= 1536


def test_lenet5_uno_fits_an_uno(tmp_path):
    model = train_model("lenet5-uno", "mnist-sample", epochs=1)
    for format in ("c", "arduino"):
        exported = export_model(model, tmp_path / format, board="uno", format=format)
        assert 12_000 < exported.constants < 20_000
    needs.program("avr-gcc")
    for margin in margins(Code.of(read_export(tmp_path / "arduino"))):
        assert margin.flash_ratio >= 1 and margin.spare_ram >= 0, margin
