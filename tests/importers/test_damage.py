"""Damaged and oversized files get one clear line, quickly."""

import os
import tracemalloc

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from mcugen import McugenError, load_model
from mcugen.ir import interpreter
from mcugen.store.model_file import model_bytes
from tests import needs
from tests.importers.onnx_files import Net
from tests.importers.oracles import run_model
from tests.importers.tflite_files import Operator, Tensor, constant, tflite_bytes

ROUNDS = int(os.environ.get("IMPORT_ROUNDS", 60))
SAMPLES = [
    "exports/keras_conv1d.tflite",
    "exports/keras_dynamic_range.tflite",
    "exports/ort_qdq.onnx",
    "exports/sklearn_scaled_mlp.onnx",
    "exports/torch_conv1d.onnx",
    "models/kws.tflite",
]


def mutated(content, random):
    """Cut short, or with a few bytes changed; mostly small ones, which are sizes and indices rather than weights."""
    data = np.frombuffer(content, np.uint8).copy()
    if random.integers(10) == 0:
        return data[: random.integers(len(data))].tobytes()
    places = np.flatnonzero(data < 16) if random.integers(3) else np.arange(len(data))
    for place in random.choice(places, random.integers(1, 4)):
        data[place] = random.choice([0, 1, 2, 3, 127, 128, 255, random.integers(256)])
    return data.tobytes()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_is_refused_in_one_line_or_runs(name, tmp_path):
    source, random, refused = needs.shared(name), np.random.default_rng(0), 0
    path = tmp_path / source.name
    for _ in range(ROUNDS):
        path.write_bytes(mutated(source.read_bytes(), random))
        try:
            model = load_model(path)
        except McugenError as error:
            assert str(error).isprintable() and str(path) in str(error)
            refused += 1
            continue
        with np.errstate(all="ignore"):
            inputs = interpreter.quantize_input(model.graph, np.zeros((1, *model.graph.input_shape)))
            assert interpreter.run(model.graph, inputs)[0].shape[1:] == model.graph.output_shape
        assert model_bytes(model)
    assert refused


@pytest.mark.parametrize("content", [b"", b"<!DOCTYPE html>", b"version https://git-lfs.github.com/spec/v1\n"])
@pytest.mark.parametrize("suffix", ["tflite", "onnx"])
def test_another_kind_of_file_is_named_as_such(suffix, content, tmp_path):
    (tmp_path / f"model.{suffix}").write_bytes(content)
    with pytest.raises(McugenError, match=f"(?i)not an? {suffix}"):
        load_model(tmp_path / f"model.{suffix}")


@pytest.mark.parametrize(
    ("name", "remedy"),
    [("a.keras", "TFLiteConverter"), ("a.pt", "torch.onnx.export"), ("a.pkl", "skl2onnx"), ("a.ONNX", "No such file")],
)
def test_other_formats_and_missing_files_get_a_remedy(name, remedy, tmp_path):
    with pytest.raises(McugenError, match=remedy):
        load_model(tmp_path / name)


def huge_input():
    net = Net(1, 1 << 20, 1 << 20)
    net.then("Relu")
    return net


def huge_header():
    net = Net(1, 4)
    net.constants.append(TensorProto(name="w", dims=[1 << 40], data_type=TensorProto.FLOAT))
    net.then("Add", "w")
    return net


def huge_folded_constant():
    net = Net(1, 4)
    net.node("Add", "x", net.node("ConstantOfShape", [1 << 20, 1 << 20]))
    return net


def huge_padding():
    net = Net(1, 1, 4, 4)
    net.then("Conv", net.weights(1, 1, 1, 1), pads=[1 << 30] * 4)
    return net


def many_large_tensors():
    net = Net(1, 1 << 24)
    for _ in range(100):
        net.then("Relu")
    return net


def endless_function():
    net = Net(1, 4)
    body = [helper.make_node("Relu", ["a"], [f"unused{index}"]) for index in range(500)]
    body.append(helper.make_node("Again", ["a"], ["b"], domain="local"))
    net.functions.append(helper.make_function("local", "Again", ["a"], ["b"], body, []))
    net.then("Again", domain="local")
    return net


@pytest.mark.parametrize(
    "make", [huge_input, huge_header, huge_folded_constant, huge_padding, many_large_tensors, endless_function]
)
def test_a_small_onnx_file_cannot_ask_for_much(make, tmp_path):
    onnx.save(make().proto(), tmp_path / "net.onnx")
    assert_refused_in_little_memory(tmp_path / "net.onnx")


def test_a_small_tflite_file_cannot_ask_for_much(tmp_path):
    weights = constant(np.zeros(4), "float32")
    weights.shape = (1 << 30, 4)
    content = tflite_bytes(Operator("FULLY_CONNECTED", [Tensor((1, 4)), weights], Tensor((1, 1 << 30))))
    (tmp_path / "net.tflite").write_bytes(content)
    assert_refused_in_little_memory(tmp_path / "net.tflite")


def assert_refused_in_little_memory(path):
    tracemalloc.start()
    try:
        with pytest.raises(McugenError, match="the limit is"):
            load_model(path)
        assert tracemalloc.get_traced_memory()[1] < 100 << 20
    finally:
        tracemalloc.stop()


def with_external_data(folder, location):
    net = Net(1, 4)
    net.then("Add", np.zeros(4, np.float32))
    net.constants[0].ClearField("raw_data")
    net.constants[0].data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, "offset": "8", "length": "16"}.items():
        net.constants[0].external_data.add(key=key, value=value)
    folder.mkdir(exist_ok=True)
    (folder / "net.onnx").write_bytes(net.proto().SerializeToString())
    return folder / "net.onnx"


def test_external_data_is_read_from_beside_the_model(tmp_path):
    path = with_external_data(tmp_path / "modèle à", "poids é.data")
    with pytest.raises(McugenError, match="is missing: copy that file"):
        load_model(path)
    np.arange(5, dtype="<f4").tofile(path.parent / "poids é.data")
    with pytest.raises(McugenError, match="cut short"):
        load_model(path)
    np.arange(6, dtype="<f4").tofile(path.parent / "poids é.data")
    assert run_model(load_model(path), np.zeros((1, 4))).tolist() == [[2, 3, 4, 5]]


@pytest.mark.parametrize("way", ["parent", "absolute", "link"])
def test_external_data_is_read_from_nowhere_else(way, tmp_path):
    np.arange(6, dtype="<f4").tofile(outside := tmp_path / "outside.data")
    path = with_external_data(tmp_path / "model", {"parent": "../outside.data", "absolute": str(outside)}.get(way, way))
    if way == "link":
        (path.parent / "link").symlink_to(outside)
    with pytest.raises(McugenError, match="outside the model's folder"):
        load_model(path)
