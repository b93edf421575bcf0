"""The command, its options and its verdicts."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from mcugen import Model, Samples, export_model, predict, save_model, train_model
from mcugen.data import load_samples
from mcugen.errors import McugenError, UsageError
from mcugen.ir import interpreter, ops
from mcugen.store.export_folder import read_export
from mcugen.targets.boards import find_board
from tests import needs
from tests.graphs import small_cnn
from tests.passes.float_graphs import chain, dense, floats
from tests.support import assert_exact


@pytest.fixture
def model_file(model, tmp_path):
    save_model(model, tmp_path / "model.npz")
    return tmp_path / "model.npz"


def test_it_prints_sizes_accuracy_and_error_by_layer(cli, model_file, folder):
    result = cli("export", model_file, "-o", folder, "--target", "Cortex-M4F")
    plan = read_export(folder).plan
    assert (result.exit_code, plan.cpu) == (0, "cortex-m4")
    for text in (f"about {plan.flash:,} B", f"about {plan.ram:,} B", "estimated", "100.00% as float32", "hidden "):
        assert text in result.stdout


def test_json(cli, model_file, folder):
    options = "--json --name tiny --precision int16 --optimize memory --constant-time --ram-limit 2K --flash-limit 9000"
    found, export = json.loads(cli("export", model_file, "-o", folder, *options.split()).stdout), read_export(folder)
    assert (found["precision"], found["flash"], found["ram"]) == ("int16", export.plan.flash, export.plan.ram)
    assert (found["source"], found["quality"]["samples"]) == (str(folder / "tiny.c"), 300)
    assert list(vars(export.options).values()) == ["portable", "memory", True, 2048, 9000, None, 0]


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        ("--name my-net", 2, "my-net"),
        ("--name ../up", 2, "../up"),
        ("--target z80", 2, "z80"),
        ("--target avr --board uno", 2, "either"),
        ("--max-loss -1", 2, "--max-loss"),
        ("--max-loss nan", 2, "--max-loss"),
        ("--ram-limit lots", 2, "--ram-limit"),
        ("--flash-limit 10", 1, "flash"),
        ("--ram-limit 1", 1, "RAM"),
        ("--calibrate nowhere.npz", 1, "nowhere.npz"),
    ],
)
def test_mistakes_get_a_line_and_write_nothing(cli, model_file, folder, options, status, cause):
    result = cli("export", model_file, "-o", folder, *options.split())
    assert (result.exit_code, folder.exists()) == (status, False)
    assert cause in result.stderr.splitlines()[-1]


@pytest.mark.parametrize("option", ["precision", "optimize", "format"])
def test_the_api_checks_its_choices(model, folder, option):
    with pytest.raises(UsageError, match=f"{option} must be one of"):
        export_model(model, folder, **{option: "other"})


def test_precision_follows_what_is_known(model, folder):
    bare = replace(model, calibration=None)
    assert export_model(model, folder).precision == "int8"
    assert export_model(bare, folder).precision == "float32"
    assert export_model(bare, folder, calibrate=model.calibration).precision == "int8"
    with pytest.raises(UsageError, match="--calibrate DATA"):
        export_model(bare, folder, precision="int8")


def test_an_integer_model_keeps_its_scales(folder):
    graph = small_cnn()
    export_model(Model(graph), folder, calibrate=Samples(np.zeros((9, 10, 10, 1), np.uint8)))
    assert read_export(folder).model.graph.quants.items() <= graph.quants.items()
    with pytest.raises(UsageError, match="already int8"):
        export_model(Model(graph), folder, precision="float32")


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        (Samples(np.zeros((0, 3))), "0×3"),
        (Samples(np.zeros((9, 4))), "9×4"),
        (Samples(np.zeros((9, 3)), np.zeros(8, int)), "8 labels"),
        (Samples(np.full((9, 3), np.nan)), "NaN"),
    ],
)
def test_bad_calibration_data(model, folder, samples, cause):
    with pytest.raises(McugenError, match=cause):
        export_model(model, folder, calibrate=samples)


def test_a_board_sets_the_cpu_and_the_limits(model, folder):
    export_model(model, folder, board="uno", flash_limit=9000, ram_limit=1 << 20)
    export = read_export(folder)
    assert (export.board, export.plan.cpu) == ("uno", "avr")
    assert (export.options.ram_limit, export.options.flash_limit) == (find_board("uno").limits(3, 3)[0], 9000)


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_collapse_fails_and_its_remedies_work(cli, tmp_path, folder, task):
    """A layer's results ride on a large common offset, which leaves 8 bits too few steps for their differences."""
    random, back = np.random.default_rng(0), ops.Dense(weight=np.eye(3, dtype="f"), bias=np.full(3, -400, "f"))
    coarse = dense(random, 8, 3).scaled(np.ones(3), 400)
    graph = chain((4,), fine=dense(random, 4, 8), relu=ops.Clip(), coarse=coarse, back=back)
    save_model(Model.of(graph, task, calibration=Samples(floats(random, 400, 4))), tmp_path / "m.npz")
    result = cli("export", tmp_path / "m.npz", "-o", folder, "--precision", "int8")
    assert (result.exit_code, folder.exists(), len(result.stderr.splitlines())) == (1, False, 1)
    assert all(text in result.stderr for text in ("worst layer is 'coarse'", "--precision int16", "--max-loss"))
    assert cli("export", tmp_path / "m.npz", "-o", folder, "--precision", "int16").exit_code == 0
    assert cli("export", tmp_path / "m.npz", "-o", folder, "--max-loss", "100").exit_code == 0
    assert read_export(folder).model.graph.precision == "int8"
    found = json.loads(cli("export", tmp_path / "m.npz", "-o", folder, "--json").stdout)
    assert (found["precision"], found["precision_reason"][:5]) == ("int16", "int8 ")
    assert found["precision_reason"][:30] in cli("export", tmp_path / "m.npz", "-o", folder).stdout
    assert "It is int16 because" in cli("export", tmp_path / "m.npz", "-o", folder, "--flash-limit", "10").stderr


def test_a_collapse_that_int16_would_not_cure_names_float32(folder):
    random, back = np.random.default_rng(0), ops.Dense(weight=np.eye(3, dtype="f"), bias=np.full(3, -1e5, "f"))
    graph = chain((4,), coarse=dense(random, 4, 3).scaled(np.ones(3), 1e5), back=back)
    with pytest.raises(McugenError, match="pass --precision float32"):
        export_model(Model.of(graph, "regression", calibration=Samples(floats(random, 400, 4))), folder)


def measuring(gains, offsets, task="regression"):
    random, size = np.random.default_rng(0), len(gains)
    units = ops.Affine(np.float32(gains), np.float32(offsets))
    graph = chain((4,), hidden=dense(random, 4, 16), relu=ops.Clip(), out=dense(random, 16, size), units=units)
    return Model.of(graph, task, calibration=Samples(floats(random, 200, 4))), floats(random, 1000, 4)


@pytest.mark.parametrize(("precision", "target", "limit"), [("int8", "cortex-m4", 0.005), ("int16", "avr", 0.002)])
@pytest.mark.parametrize(
    ("gains", "offsets"),
    [([2], [1000]), ([2, 1e-3], [-1000, 0]), ([1, 8, 0], [500, 500, 3.3])],
    ids=["offset", "unlike units", "crossing and constant"],
)
def test_each_target_of_a_regression_keeps_its_own_range(folder, gains, offsets, precision, target, limit):
    model, new = measuring(gains, offsets)
    exported = export_model(model, folder, precision=precision)
    expected, found = predict(model, new).outputs, predict(folder, new).outputs
    lows, highs = np.transpose(exported.output_ranges)
    assert "outputs scaled" in exported.remedies and np.all((lows <= found) & (found <= highs))
    assert highs[0] - lows[0] < 4 * np.ptp(expected[:, 0])
    errors, spans = np.sqrt(np.mean((found - expected) ** 2, axis=0)), np.ptp(expected, axis=0)
    assert np.all(errors <= limit * np.where(spans > 0, spans, np.abs(offsets)))
    graph = read_export(folder).model.graph
    classes = interpreter.run(graph, interpreter.quantize_input(graph, new))[1]
    assert np.mean(classes == (expected.argmax(axis=1) if len(gains) > 1 else expected.ravel() > 0)) > 0.99
    assert_exact(graph, target, inputs=interpreter.quantize_input(graph, new[:16]), trace=False)


@pytest.mark.parametrize("task", [None, "regression"])
def test_an_imported_regression_gets_a_range_for_each_output(folder, task):
    model, new = measuring([2, 1], [1000, 20], task=None)
    export_model(model, folder, task=task)
    expected = predict(model, new).outputs
    assert np.all(np.std(predict(folder, new).outputs - expected, axis=0) < 0.005 * np.ptp(expected, axis=0))


def test_an_export_can_be_exported_again_for_another_cpu(model, folder):
    export_model(model, folder, target="avr")
    before = predict(folder, model.calibration.x).outputs
    assert export_model(folder, folder, board="microbit").target == "cortex-m0"
    np.testing.assert_array_equal(predict(folder, model.calibration.x).outputs, before)


def test_a_task_cannot_be_changed(model, folder):
    with pytest.raises(UsageError, match="leave out --task"):
        export_model(model, folder, task="regression")


def test_the_folder_is_the_same_wherever_it_is_made_and_can_move(model, folder, tmp_path, snapshot):
    export_model(replace(model, checkpoint={"momentum": np.ones(9)}), folder)
    export_model(model, tmp_path / "second")
    assert snapshot() == snapshot(tmp_path / "second")
    assert sorted(snapshot()) == [
        "nerve.c",
        "nerve.h",
        "nerve.mcugen.float.npz",
        "nerve.mcugen.json",
        "nerve.mcugen.npz",
    ]
    export = read_export(shutil.move(folder, tmp_path / "moved"))
    assert export.hash == read_export(tmp_path / "second").hash
    assert (len(export.model.calibration), export.model.classes) == (100, model.classes)
    assert [layer.name for layer in export.layer_errors] == ["input", "hidden", "scores"]


def test_the_hash_follows_the_c_but_not_its_line_ends(model, folder):
    source = export_model(model, folder).source
    export, text = read_export(folder), source.read_bytes()
    before = export.hash
    source.write_bytes(text.replace(b"\n", b"\r\n"))
    assert export.hash == before
    source.write_bytes(text + b"/* mine */")
    assert export.hash != before


def test_one_of_several_exports_is_picked_by_a_file(model, folder):
    export_model(model, folder, name="first")
    export_model(model, folder, name="second", format="cmake")
    assert read_export(folder / "first.h").name == "first"
    assert read_export(folder / "src" / "second.c").name == "second"
    with pytest.raises(UsageError, match="first, second"):
        read_export(folder)


@pytest.mark.parametrize(
    ("file", "change", "cause"),
    [
        ("nerve.c", None, "nerve.c is missing"),
        ("nerve.mcugen.npz", None, "nerve.mcugen.npz is missing"),
        ("nerve.mcugen.float.npz", (b"model.json", b"other.json"), "not the model that was exported"),
        ("nerve.mcugen.json", None, "not an export"),
        ("nerve.mcugen.npz", (b"model.json", b"other.json"), "not the model that was exported"),
        ("nerve.mcugen.json", (b"{", b"[" * 100_000), "damaged"),
        ("nerve.mcugen.json", (b'"version": 2', b'"version": 3'), "format version 3"),
        ("nerve.mcugen.json", (b'"source": "', b'"source": "../'), "damaged"),
        ("nerve.mcugen.json", (b'"scores"', b'"other"'), "does not fit its model"),
    ],
)
def test_a_damaged_folder(model, folder, file, change, cause):
    export_model(model, folder)
    if change:
        (folder / file).write_bytes((folder / file).read_bytes().replace(*change))
    else:
        (folder / file).unlink()
    with pytest.raises(McugenError, match=cause):
        read_export(folder)


def test_a_trained_model_keeps_its_accuracy_on_raw_pixels(folder):
    model = train_model("lenet5-avg", "mnist-sample", epochs=1)
    export_model(model, folder)
    graph, test = read_export(folder).model.graph, load_samples("mnist-sample", model)
    before = interpreter.run(model.graph, test.x.astype(np.float32))[1]
    assert np.mean(interpreter.run(graph, test.x)[1] == before) >= 0.99
    assert {node.op.kind for node in graph.nodes} == {"conv", "activation", "reshape", "dense"}
    assert_exact(graph, on=("host",), inputs=test.x[:8], trace=False)


def test_an_imported_float_model_is_calibrated_from_a_file(cli, folder):
    needs.package("onnx")
    model, data = (needs.shared(f"exports/sklearn_scaled_mlp.{suffix}") for suffix in ("onnx", "npz"))
    assert cli("export", model, "-o", folder, "--calibrate", data).exit_code == 0
    graph, known = read_export(folder).model.graph, np.load(data)
    classes = interpreter.run(graph, interpreter.quantize_input(graph, known["x"]))[1]
    assert (graph.precision, graph.inputs[0].scaling.mean.shape) == ("int8", (13,))
    np.testing.assert_array_equal(classes, known["y"].argmax(axis=1))


def test_inspect_gives_no_single_scale_for_scaled_columns(cli, model, folder):
    export_model(model, folder)
    assert "3, int8, made from natural units" in cli("inspect", folder).stdout
