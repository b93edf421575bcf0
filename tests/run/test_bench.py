import json
import shutil
import sys

import pytest

import mcugen
from mcugen.store.export_folder import read_export
from mcugen.toolchain import process
from tests import needs
from tests.graphs import Builder


@pytest.mark.parametrize(
    ("cpu", "precision", "level"),
    [
        ("cortex-m0", "int8", "-Os"),
        ("cortex-m3", "int8", "-O2"),
        ("cortex-m4", "int8", "-O2"),
        ("cortex-m4", "float32", "-O2"),
    ],
)
def test_it_agrees_with_the_meter(cli, exported, pixels, tmp_path, cpu, precision, level):
    """RAM is the emulator's high-water mark, stack and all."""
    meter, folder = needs.shared("meter/meter.py"), exported(cpu, precision)
    inputs = pixels[:2].astype("float32" if precision == "float32" else "uint8")
    inputs.tofile(tmp_path / "inputs")
    sizes = ["--input-bytes", str(inputs[0].nbytes), "--output-bytes", str(5 * inputs.itemsize)]
    command = [meter, "--cpu", cpu, f"--cflags={level}", folder / "nerve.c", "--input", tmp_path / "inputs", *sizes]
    theirs = json.loads(process.run_tool([sys.executable, *command]).stdout)
    ours = mcugen.bench_export(folder, mcugen.Samples(pixels[:2]), level=level)
    assert (ours.cycles, ours.calc_flash, ours.calc_ram) == tuple(map(theirs.get, ("cycles", "flash", "ram")))
    assert {chip.name: chip.cycles for chip in ours.chips} == pytest.approx(theirs["chips"], rel=0.002)
    plan = read_export(folder).plan
    assert theirs["flash"] < ours.flash <= plan.flash
    assert theirs["ram"] <= ours.ram <= plan.ram
    assert ours.worst_cycles >= theirs["worst_cycles"]


@pytest.mark.parametrize(("cpu", "estimated"), [("cortex-m4", True), ("rv32imc", True), ("avr", False)])
def test_the_layers_add_up(cli, exported, cpu, estimated):
    needs.program("riscv64-unknown-elf-gcc", "avr-gcc")
    result = cli("bench", exported(cpu), "--mhz", 16, "--samples", 2, "--json")
    layers = result["layers"]
    assert sum(layer["cycles"] for layer in layers) == pytest.approx(result["cycles"], abs=len(layers))
    assert sum(layer["worst_cycles"] for layer in layers) == result["worst_cycles"] >= result["cycles"]
    assert all(0.3 < layer["cycles_per_mac"] < 200 for layer in layers if layer["macs"])
    assert sum(layer["flash"] for layer in layers) < result["flash"]
    assert max(layer["ram"] for layer in layers) <= result["ram"] - result["stack"]
    assert (result["milliseconds"], result["estimated"]) == (result["cycles"] / 16_000, estimated)


def test_a_board_counts_its_own_flash(cli, exported):
    plain = mcugen.bench_export(exported("cortex-m4"), samples=2)
    result = cli("bench", exported("cortex-m4"), "--board", "stm32f4discovery", "--samples", 2, "--json")
    [chip] = [chip for chip in plain.chips if chip.name == "stm32f407"]
    assert result["cycles"] == chip.cycles > plain.cycles and result["chips"] == []
    assert sum(layer["cycles"] for layer in result["layers"]) == pytest.approx(chip.cycles, abs=len(plain.layers))
    assert result["milliseconds"] == chip.milliseconds == chip.cycles / 168_000
    assert "wait states of stm32f407" in result["method"] and "no flash wait states" in plain.method


def test_the_worst_case_skips_nothing(tmp_path):
    """Half of the first layer's results are zero even on noise, so no input is as slow as skipping nothing."""
    needs.program("arm-none-eabi-gcc")
    model = mcugen.Model(Builder((8,)).dense(200, relu=True).dense(64).graph())
    results = []
    for constant_time in (False, True):
        mcugen.export_model(model, tmp_path, target="cortex-m3", constant_time=constant_time)
        results.append(mcugen.bench_export(tmp_path).layers[1])
    skipping, steady = results
    assert skipping.worst_cycles > 1.5 * skipping.cycles
    # With nothing to skip, a kernel that lists no inputs may be chosen, and is the faster.
    assert 1.3 * skipping.cycles < steady.worst_cycles == steady.cycles <= skipping.worst_cycles


def test_portable_code_is_measured_on_a_stand_in(cli, exported):
    text = cli("bench", exported(), "--samples", 1)
    assert "built for a cortex-m4" in text
    assert "an estimate" in text


def test_without_a_cross_compiler(cli, exported, monkeypatch):
    which = shutil.which
    monkeypatch.setitem(sys.modules, "ziglang", None)
    monkeypatch.setattr(process.shutil, "which", lambda tool: None if "arm" in str(tool) else which(tool))
    result = cli("bench", exported(), "--json")
    assert (result["cycles"], result["estimated"], result["flash"] > 0) == (None, True, True)
    assert "not measured" in cli("bench", exported())
    assert "cannot find arm-none-eabi-gcc" in cli("bench", exported("cortex-m0"), status=1)


def test_wrong_code_is_not_timed(cli, exported):
    source = exported() / "nerve.c"
    source.write_text(
        source.read_text().replace("    nerve_calc_r(input, output,", "    if (!input) nerve_calc_r(input, output,")
    )
    assert "mcugen verify" in cli("bench", source.parent, "--samples", 1, status=1)


def test_a_boards_timer_agrees_with_the_simulator(cli, exported):
    needs.program("avr-gcc")
    result = cli("bench", exported("avr"), "--board", "uno", "--emulate", "--samples", 2, "--json")
    assert "timer" in result["method"]
    assert result["cycles"] == pytest.approx(sum(layer["cycles"] for layer in result["layers"]), rel=0.02)
    assert result["mhz"] == 16


@pytest.mark.parametrize("arguments", [("--mhz", 0), ("--mhz", "nan"), ("-O7",), ("--on", "emulator", "--emulate")])
def test_bad_usage(cli, exported, arguments):
    cli("bench", exported(), *arguments, status=2)
