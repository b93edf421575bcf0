import json
import re
import shutil
import sys

import numpy as np
import pytest

import mcugen
from mcugen.ir import interpreter
from mcugen.store.export_folder import read_export
from mcugen.toolchain import process
from tests import needs
from tests.graphs import Builder
from tests.support import generate


def edit(folder, pattern, replacement):
    source = folder / "nerve.c"
    text, count = re.subn(pattern, replacement, source.read_text(), count=1, flags=re.DOTALL)
    assert count
    source.write_text(text)


def corrupt(folder, index, role, change):
    """Change the first value of one of a layer's arrays. Gives the layer's name."""
    layer = read_export(folder).plan.layers[index]
    edit(folder, rf"({layer.function}_{role}\[\d*\][^=]*= \{{\s*)([^,]+)", lambda match: match[1] + change(match[2]))
    return layer.name


def places(result):
    return {check["place"]: check["samples"] for check in result["checks"]}


def test_a_tuned_export_runs_on_the_host_and_the_emulator(cli, exported, pixels, tmp_path):
    folder = exported("cortex-m0")
    classes = interpreter.run(read_export(folder).model.graph, pixels)[1]
    np.savez(tmp_path / "data.npz", x=pixels, y=np.where(np.arange(90) < 9, (classes + 1) % 5, classes))
    result = cli("verify", folder, "--data", tmp_path / "data.npz", "--json")
    assert (result["samples"], result["mismatches"], result["accuracy"], result["tolerance"]) == (90, 0, 0.9, 0)
    assert places(result) == {"host": 90, "emulated cortex-m0": 64}
    assert "the emulator ran the first 64 samples" in result["notes"][-1]
    assert places(cli("verify", folder, "--data", tmp_path / "data.npz", "--on", "emulator", "--json")) == {
        "emulated cortex-m0": 90
    }


@pytest.mark.parametrize("index", [0, 1, 2])
def test_a_corrupt_weight_is_located(cli, exported, index):
    folder = exported()
    name = corrupt(folder, index, "weights", lambda value: str(int(value, 0) ^ 0x40))
    host, source = cli("verify", folder, "--json", status=1)["checks"]
    assert host["mismatches"] > 0
    assert host["failure"]["layer"] == source["failure"]["layer"] == name


def test_a_corrupt_constant_that_no_input_shows_is_located(cli, exported):
    folder = exported(precision="float32")
    name = corrupt(folder, 1, "weights", lambda value: f"{float(value.rstrip('f')) * 1.000001!r}f")
    text = cli("verify", folder, status=1)
    assert f"FAILED on the source file, first at layer '{name}'" in text
    assert "FAILED on the host" not in text


def test_constants_are_compared_where_the_samples_chose_the_kernels(tmp_path):
    graph = Builder((400,), zero_point=-128).dense(64).graph()
    busy = mcugen.Samples(np.ones((4, 400), np.float32))
    mcugen.export_model(mcugen.Model(graph, calibration=busy), tmp_path, target="cortex-m4")
    assert not read_export(tmp_path).plan.skips and generate(graph, "cortex-m4").plan.skips
    name = corrupt(tmp_path, 0, "weights", lambda value: str(int(value, 0) ^ 1))
    last = mcugen.verify_export(tmp_path, on="host", samples=1).checks[-1]
    assert (last.place, last.failure.layer) == ("source file", name)


def test_it_says_when_edited_constants_cannot_be_compared(exported, monkeypatch):
    folder = exported()
    edit(folder, r"= \{\n", "= { \n")
    monkeypatch.setattr("mcugen.verify.edits.render_source", lambda *_: {"nerve.c": "another version's C"})
    assert "constants were not compared" in mcugen.verify_export(folder, samples=1).notes[-1]


def test_a_corrupt_float_is_located_by_running(exported):
    folder = exported(precision="float32")
    name = corrupt(folder, 1, "bias", lambda value: f"{float(value.rstrip('f')) + 0.01!r}f")
    assert mcugen.verify_export(folder).checks[0].failure.layer == name


def test_harmless_edits_pass(cli, exported):
    folder = exported(precision="float32")
    edit(folder, r"= \{\n", "= { /* 1, 2 */\r\n")
    text = cli("verify", folder, "--sanitize", "--samples", 20)
    assert "edited after the export" in text
    assert "within a relative tolerance of 0.0001" in text


@pytest.mark.parametrize("missing", ["arm-none-eabi-gcc", "unicorn"])
@pytest.mark.parametrize(("target", "options"), [("cortex-m0", {}), (None, {"board": "microbit"})])
def test_it_does_not_pass_unless_the_code_for_the_chip_ran(cli, exported, monkeypatch, missing, target, options):
    folder, which = exported(target, **options), shutil.which
    monkeypatch.setitem(sys.modules, "ziglang", None)
    monkeypatch.setitem(sys.modules, missing, None)
    monkeypatch.setattr(process.shutil, "which", lambda tool: None if tool == missing else which(tool))
    assert re.fullmatch(f"Error: .*cortex-m0.*--on host.*{missing}.*\n", cli("verify", folder, status=1))
    assert "Passed" in cli("verify", folder, "--on", "host", "--samples", 2)
    assert missing in cli("verify", folder, "--on", "emulator", status=1)


def test_the_host_alone_does_not_run_the_tuned_loops(cli, exported):
    assert "loops were not run" in cli("verify", exported("cortex-m0"), "--on", "host", "--samples", 2)


def test_no_c_library_is_needed(exported, monkeypatch):
    needs.program("arm-none-eabi-gcc")
    monkeypatch.setattr("mcugen.toolchain.compilers.has_c_library", lambda _compiler: False)
    assert mcugen.verify_export(exported("cortex-m0"), on="emulator", samples=2).passed


def test_a_missing_host_compiler_is_named(cli, exported, monkeypatch):
    monkeypatch.setenv("CC", "no-such-cc -O1")
    text = cli("verify", exported(), status=1)
    assert (text.count("\n"), "cannot find no-such-cc" in text) == (1, True)


def test_c_that_does_not_build_gets_one_line(cli, exported):
    folder = exported()
    edit(folder, "void nerve_calc_r", "void void nerve_calc_r")
    assert re.fullmatch(r"Error: \w+ failed: nerve\.c:\d+:\d+: error: .*\n", cli("verify", folder, status=1))


def test_a_header_that_disagrees_with_the_model_fails(cli, exported):
    header = exported() / "nerve.h"
    header.write_text(header.read_text().replace("NERVE_OUTPUT_SIZE 5", "NERVE_OUTPUT_SIZE 4"))
    assert "wrong_output_size" in cli("verify", header.parent, status=1)


@pytest.mark.parametrize(
    "arguments",
    [
        ("--on", "host", "--emulate"),
        ("--on", "emulator", "--sanitize"),
        ("--on", "host", "--cpu", "avr"),
        ("--cpu", "portable"),
        ("--cpu", "z80"),
        ("--samples", 0),
    ],
)
def test_bad_usage(cli, exported, arguments):
    cli("verify", exported(), *arguments, status=2)


@pytest.mark.parametrize(
    "damage", [{"dtype": "junk"}, {"channels": [99]}, {"channels": []}, {"offset": 1 << 63}, {"workspace_bytes": -1}]
)
def test_a_damaged_record_gets_one_line(cli, exported, damage):
    path = exported() / "nerve.mcugen.json"
    record = json.loads(path.read_text())
    (record["plan"] if "workspace_bytes" in damage else record["plan"]["layers"][0]).update(damage)
    path.write_text(json.dumps(record))
    assert "export again" in cli("verify", path.parent, status=1)


def test_on_an_emulated_board(cli, exported):
    needs.program("qemu-system-arm")
    folder, board = exported("cortex-m0"), ("--on", "board", "--board", "microbit", "--emulate", "--samples", 4)
    assert list(places(cli("verify", folder, *board, "--json")).values()) == [4]
    name = corrupt(folder, 1, "weights", lambda value: str(int(value, 0) ^ 0x40))
    assert cli("verify", folder, *board, "--json", status=1)["checks"][0]["failure"]["layer"] == name
