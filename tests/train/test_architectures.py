"""Architecture files, the presets, and LeNet-5 against the original program."""

import gc
import re
import subprocess

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mcugen
from mcugen import McugenError
from mcugen.ir import ops
from mcugen.train.architecture import PRESETS, read_architecture
from mcugen.train.build import build_graph
from tests import needs
from tests.train.made_data import outputs, toml_file

DIGITS = (28, 28, 1)
DENSE = 'type = "dense"'


def build(source, shape=DIGITS, count=10):
    return build_graph(read_architecture(source), shape, count, seed=0)


def original(pool):
    """The original program's model, its images and its outputs."""
    saved = np.load(needs.shared(f"lenet5/original_{pool}.npz"))
    weights = {"output.weight": saved["out_w"].T, "output.bias": saved["out_b"]}
    for name in ("c1", "c3", "c5"):
        weights |= {f"{name}.weight": saved[f"{name}_w"].transpose(1, 2, 3, 0), f"{name}.bias": saved[f"{name}_b"]}
    for name in ("s2", "s4") if pool == "avg" else ():
        weights |= {f"{name}.gain": saved[f"{name}_w"], f"{name}.offset": saved[f"{name}_b"]}
    model = mcugen.build_model("lenet5-avg" if pool == "avg" else "lenet5", weights, list("0123456789"))
    return model, saved["images"].reshape(-1, *DIGITS), saved["outputs"]


@pytest.mark.parametrize("pool", ["max", "avg"])
def test_the_original_weights_give_the_original_outputs(pool):
    model, images, expected = original(pool)
    np.testing.assert_allclose(outputs(model, images), expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("pool", ["max", "avg"])
def test_the_original_weights_give_the_original_outputs_in_c(pool, tmp_path):
    needs.program("gcc")
    model, images, expected = original(pool)
    exported = mcugen.export_model(model, tmp_path, precision="float32")
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "nerve.h"\n'
        "int main(void) { float x[784], y[10];\n"
        "while (fread(x, sizeof x, 1, stdin)) { nerve_calc(x, y); fwrite(y, sizeof y, 1, stdout); } return 0; }\n"
    )
    subprocess.run(["gcc", "-O1", "main.c", exported.source, "-o", "main"], cwd=tmp_path, check=True)
    done = subprocess.run([tmp_path / "main"], input=images.astype("f4").tobytes(), capture_output=True, check=True)
    np.testing.assert_allclose(np.frombuffer(done.stdout, "f4").reshape(-1, 10), expected, rtol=0, atol=1e-4)


def test_wrong_outside_weights_are_named():
    weights = {"hidden.weight": np.ones((64, 784)), "hidden.bias": np.ones(64), "output.weight": np.ones((64, 2))}
    with pytest.raises(McugenError, match=r"'output\.bias' is missing"):
        mcugen.build_model("mlp", weights, ["a", "b"])
    with pytest.raises(McugenError, match=r"output\.weight must be 2×64, not 64×2"):
        mcugen.build_model("mlp", weights | {"output.bias": np.ones(2)}, ["a", "b"])


@pytest.mark.parametrize("preset", ["lenet5", "lenet5-avg", "lenet5-uno"])
def test_lenet5_has_its_shapes_and_connections(preset):
    graph = build(preset)
    shapes = [graph.shapes[f"{name}_tanh"] for name in ("c1", "s2", "c3", "s4", "c5", "output")]
    assert shapes == [(28, 28, 6), (14, 14, 6), (10, 10, 16), (5, 5, 16), (1, 1, 120), (10,)]
    assert graph.macs() == 316_800
    np.testing.assert_array_equal(graph.by_name["c3"].op.connected, build("lenet5").by_name["c3"].op.connected)


def test_hidden_sizes():
    graph = build_graph(read_architecture("mlp").with_hidden([20, 7]), (5,), 3, seed=0)
    assert [node.op.weight.shape for node in graph.nodes if node.op.trained] == [(20, 5), (7, 20), (3, 7)]
    with pytest.raises(McugenError, match="--hidden is for mlp"):
        read_architecture("lenet5").with_hidden([8])


@pytest.mark.parametrize("length", [1, 2, 7, 50])
def test_conv1d_takes_any_window(length):
    graph = build("conv1d", (1, length, 3), 4)
    assert graph.by_name["conv1"].op.window == ops.Window((1, 5), padding=(0, 0, 2, 2))
    assert graph.shapes["pool2"][1] == -(-length // 4)


def test_same_padding_with_a_stride_puts_the_odd_cell_last(tmp_path):
    path = toml_file(tmp_path, 'type = "conv", filters = 2, size = 3, stride = 2, padding = "same"', DENSE)
    assert build(path, (8, 7, 1)).by_name["conv1"].op.window.padding == (0, 1, 1, 1)


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        (['name = "wide", type = "conv", filters = 2, size = 30', DENSE], "'wide'.*30×30 window.*28×28 input"),
        ([DENSE, 'type = "max_pool"'], "'max_pool1'.*needs an image or a signal"),
        (['type = "dense", units = 7'], "'dense1'.*gives 7 values, but the data needs 10"),
        (['type = "max_pool"', 'type = "add", with = "input"', DENSE], "'add1'.*14×14×1 and 28×28×1"),
        (['type = "add", with = "later"', DENSE], "'add1'.*'later'"),
        (['type = "dense", unit = 7'], r"layer 1 \(dense\).*unknown key `unit`"),
        (['type = "conv", filters = 2'], r"layer 1 \(conv\).*`size`"),
        (['type = "capsule"'], "unknown type 'capsule'; the types are dense, conv"),
        (["units = 3"], "layer 1 has no type"),
        (['type = "dense", bits = 3'], "layer 1.*3.*bits"),
        (['type = "dense", activation = "gelu"'], "layer 1.*'gelu'"),
        (['type = "dense", activation = "softmax"', DENSE], "softmax can only end the last layer"),
        (['type = "dropout", rate = 1.0', DENSE], "layer 1.*rate"),
        ([f'name = "x", {DENSE}'] * 2, "'x'.*taken"),
        ([f'name = "x", {DENSE}', f'input = "input", {DENSE}'], "no later layer reads 'x'"),
        (['type = "conv", filters = 3, size = 1, groups = 2', DENSE], "'conv1'.*2 groups"),
        (['type = "conv", filters = 1, size = 1, connections = [[1]]', DENSE], "'conv1'.*numbered 0 to 0"),
        (['type = "dense", units = 1000000', DENSE], "'dense1'.*784,000,000 weights; the limit"),
        (['type = "pad", size = 1000000', DENSE], "'pad1'.*the limit"),
        (['type = "pad", size = 1, value = nan', DENSE], "'pad1'.*finite"),
        (["type = dense"], r"not valid TOML.*line 2"),
        ([], "layers"),
    ],
)
def test_a_fault_names_its_layer(tmp_path, layers, message):
    with pytest.raises(McugenError, match=message):
        build(toml_file(tmp_path, *layers))


def test_unknown_sources_and_settings(tmp_path):
    with pytest.raises(McugenError, match="'lenet' is no preset: choose boosting, conv1d, "):
        read_architecture("lenet")
    with pytest.raises(McugenError, match=r"cannot read .*absent\.toml"):
        read_architecture(tmp_path / "absent.toml")
    with pytest.raises(McugenError, match="unknown key `epoch` for `training`"):
        read_architecture(toml_file(tmp_path, DENSE, rest="[training]\nepoch = 3"))


def test_a_file_saved_on_windows_is_the_same(tmp_path):
    path = tmp_path / "lenet5.toml"
    path.write_bytes((PRESETS / path.name).read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_architecture(path) == read_architecture("lenet5")
    gc.collect()  # some of msgspec's unions crash here


PIECES = [
    "0",
    "-1",
    "2",
    "99999999999999999999",
    "[2, 1]",
    "[]",
    "{}",
    '"global"',
    '"input"',
    "true",
    "1e400",
    "]",
    '"',
]


@settings(max_examples=150)
@given(st.sampled_from(sorted(PRESETS.glob("*.toml"))), st.randoms(use_true_random=False))
def test_a_damaged_file_builds_or_gets_one_line(tmp_path, preset, random):
    text = preset.read_text()
    start, end = random.choice([match.span() for match in re.finditer(r'(?<== )("\w+"|[-\d.]+)', text)])
    (tmp_path / "net.toml").write_text(text[:start] + random.choice(PIECES) + text[end:])
    try:
        assert build(tmp_path / "net.toml").output_shape == (10,)
    except McugenError as error:
        assert "net" in str(error) and "\n" not in str(error)
