import io
import json
import random
import tracemalloc
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from mcugen.errors import McugenError
from mcugen.ir import interpreter, ops
from mcugen.ir.graph import InputScaling
from mcugen.ir.model import Model, Samples
from mcugen.ir.reading import Reading
from mcugen.store.model_file import model_bytes, read_model, save_model
from tests.graphs import PRECISIONS, every_operator
from tests.passes.float_graphs import chain, random_graph, real_outputs

HERE = Path(__file__).parent
INPUTS = np.random.default_rng(0).standard_normal((4, 9, 8, 3)).astype(np.float32)


def full_model(precision="int8"):
    graph = every_operator(precision)
    if precision != "float32":
        graph = replace(
            graph,
            inputs=(replace(graph.inputs[0], scaling=InputScaling(np.float32([1, 0, -1]), np.float32([0.5, 1, 2]))),),
        )
    return Model.of(
        graph,
        "classification",
        ("a", "*/", "Größe", "\udcff", ""),
        channels_first=True,
        calibration=Samples(INPUTS, np.arange(4)),
        reading=Reading(columns=("x", "y")),
        training={"loss": np.float32(0.5)},
        checkpoint={"momentum": np.ones((2, 3))},
    )


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


class Editor:
    """A good model file, to change and read again."""

    def __init__(self, path, model):
        self.path, self.content = path, model_bytes(model)
        self.reset()

    def reset(self):
        with zipfile.ZipFile(io.BytesIO(self.content)) as archive:
            self.members = {name: archive.read(name) for name in archive.namelist()}
        self.description = json.loads(self.members.pop("model.json"))

    def layer(self, kind):
        return next(layer for layer in self.description["layers"] if layer["kind"] == kind)

    def write(self, method=zipfile.ZIP_STORED):
        with zipfile.ZipFile(self.path, "w", method) as archive:
            for name, content in {"model.json": json.dumps(self.description), **self.members}.items():
                archive.writestr(name, content)
        return self.path


@pytest.fixture
def editor(tmp_path):
    return Editor(tmp_path / "model.npz", full_model())


def refusal(path):
    """The one line that the file is refused with, which takes little memory."""
    tracemalloc.start()
    try:
        with pytest.raises(McugenError) as caught:
            read_model(path)
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()
    assert "\n" not in str(caught.value)
    assert str(path) in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_model_comes_back_as_it_was(tmp_path, precision):
    model, path = full_model(precision), tmp_path / "mein Modell ü.npz"
    save_model(model, path)
    found = read_model(path)
    assert (found.task, found.classes, found.channels_first) == (model.task, model.classes, True)
    assert (found.reading, found.training) == (model.reading, model.training)
    assert found.graph.quants == model.graph.quants
    np.testing.assert_array_equal(found.calibration.y, model.calibration.y, strict=True)
    np.testing.assert_array_equal(found.checkpoint["momentum"], model.checkpoint["momentum"], strict=True)
    np.testing.assert_array_equal(real_outputs(found.graph, found.calibration.x), real_outputs(model.graph, INPUTS))


def test_random_graphs_come_back(tmp_path):
    for seed in range(40):
        graph, inputs = random_graph(seed)
        (tmp_path / "m.npz").write_bytes(model_bytes(Model(graph)))
        found = read_model(tmp_path / "m.npz").graph
        np.testing.assert_array_equal(real_outputs(found, inputs), real_outputs(graph, inputs))


def test_the_bytes_depend_on_the_values_alone(monkeypatch):
    model = full_model()
    first = model_bytes(model)
    monkeypatch.setattr("time.time", lambda: 2e9)
    other_layout = Samples(np.asfortranarray(INPUTS).astype(">f4"), np.arange(4))
    assert model_bytes(replace(model, calibration=other_layout)) == first


def test_numpy_opens_it_without_pickle(editor):
    with np.load(io.BytesIO(editor.content), allow_pickle=False) as archive:
        np.testing.assert_array_equal(archive[editor.description["calibration"]["x"]], INPUTS)


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("version1_float32.npz", [1.124198, 1.300369, 2.148815, 1.22052, 1.206098]),
        ("version1_int8.npz", [-49, -100, -54, -62, -118]),
    ],
)
def test_version_1_still_loads(file, expected):
    model = read_model(HERE / file)
    outputs = interpreter.run(model.graph, interpreter.quantize_input(model.graph, model.calibration.x))[0]
    np.testing.assert_allclose(outputs[0], expected, atol=1e-5)


def test_a_newer_version_is_refused_by_name(editor):
    editor.description.update(version=3, something="new")
    assert "format version 3" in refusal(editor.write())


def test_an_unknown_operator_or_attribute_is_refused_by_name(editor):
    editor.layer("conv")["attributes"]["flipped"] = True
    assert "'flipped'" in refusal(editor.write())
    editor.layer("conv")["kind"] = "capsule"
    assert "'capsule'" in refusal(editor.write())


def test_other_files(tmp_path):
    assert "No such file" in refusal(tmp_path / "missing.npz")
    assert "cannot read" in refusal(tmp_path)
    (tmp_path / "empty.npz").touch()
    assert "no mcugen model" in refusal(tmp_path / "empty.npz")
    np.savez(tmp_path / "data.npz", x=INPUTS)
    assert "no mcugen model" in refusal(tmp_path / "data.npz")


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_pickle_is_never_run(editor, tmp_path):
    editor.members["array0.npy"] = npy(np.array([Payload(tmp_path / "ran")], object))
    assert "not plain numbers" in refusal(editor.write())
    assert not (tmp_path / "ran").exists()


def test_a_tiny_array_that_claims_gigabytes(editor):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (1 << 32,)})
    editor.members["array0.npy"] = header.getvalue()
    assert "size that it states" in refusal(editor.write())


def test_a_compressed_bomb(editor, monkeypatch):
    monkeypatch.setattr("mcugen.limits.MODEL_BYTES", 30 << 20)
    editor.members["array0.npy"] = npy(np.zeros(40 << 20, np.uint8))
    assert "the limit is" in refusal(editor.write(zipfile.ZIP_DEFLATED))
    size = len(editor.members["array0.npy"]).to_bytes(4, "little")
    editor.path.write_bytes(editor.path.read_bytes().replace(size, (1000).to_bytes(4, "little")))
    assert "damaged" in refusal(editor.path)


def test_packing_that_cannot_be_read_in_steps(editor):
    assert "packed in an unknown way" in refusal(editor.write(zipfile.ZIP_BZIP2))


def test_one_array_cannot_stand_for_many(editor):
    editor.description["checkpoint"] = dict.fromkeys("ab", editor.description["checkpoint"]["momentum"])
    assert "used twice" in refusal(editor.write())


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("inputs", [{"name": "input", "shape": [1 << 20, 1 << 20, 3]}], "the limit is"),
        ("inputs", [{"name": "input", "shape": "big"}], "shape"),
        ("sources", [{"takes_bytes": 1}], "takes_bytes"),
        ("heads", [{"task": "poetry"}], "task"),
        ("heads", [{"classes": ["one"]}], "1 class names"),
        ("layers", [], "no layers"),
    ],
)
def test_wrong_values(editor, key, value, cause):
    editor.description[key] = value
    assert cause in refusal(editor.write())


def test_a_small_file_cannot_describe_endless_work(tmp_path):
    editor = Editor(tmp_path / "m.npz", Model(chain((1,), **{f"n{at}": ops.Clip() for at in range(4000)})))
    editor.description["inputs"][0]["shape"] = [1 << 24]
    assert "the limit is" in refusal(editor.write())


def test_a_training_layer_is_not_saved(tmp_path):
    from mcugen.ir.ops.dropout import Dropout

    with pytest.raises(McugenError, match="only in training"):
        save_model(Model(chain((3,), drop=Dropout(0.5))), tmp_path / "m.npz")
    assert not list(tmp_path.iterdir())


def loads_and_runs(path):
    try:
        graph = read_model(path).graph
    except McugenError as error:
        assert "\n" not in str(error)
        return False
    with np.errstate(all="ignore"):
        assert real_outputs(graph, np.ones((2, *graph.input_shape), np.float32)).shape[1:] == graph.output_shape
    return True


def test_fuzzed_bytes(editor):
    choose, loaded = random.Random(0), 0
    for _ in range(400):
        content = bytearray(editor.content)
        for _ in range(choose.choice([1, 1, 4])):
            content[choose.randrange(len(content))] = choose.choice([0, 255, choose.randrange(256)])
        editor.path.write_bytes(content[: choose.choice([None, None, None, choose.randrange(len(content))])])
        loaded += loads_and_runs(editor.path)
    assert loaded < 150


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


ODD_VALUES = (None, True, -1, 0, 1, 3, 10**6, 10**30, 0.5, 1e-320, 1e300, float("nan"), "", "array1", [], [0], {})
ODD_TYPES = (bool, np.int8, np.uint8, np.int64, np.uint64, np.float16, np.float64, np.complex64, "U2")


def fuzz_description(editor, choose):
    editor.reset()
    if choose.random() < 0.7:
        holder, key = choose.choice(list(places(editor.description)))
        holder[key] = choose.choice(ODD_VALUES)
    else:
        name = choose.choice(list(editor.members))
        array = np.load(io.BytesIO(editor.members[name]))
        shaped = choose.choice([array, array, array, array[:0], array[0], array[None], array.ravel()[0], array.T])
        editor.members[name] = npy(np.asarray(shaped).astype(choose.choice([array.dtype, choose.choice(ODD_TYPES)])))
    return editor.write()


@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_fuzzed_descriptions_and_arrays(tmp_path, precision):
    editor, choose = Editor(tmp_path / "m.npz", full_model(precision)), random.Random(0)
    assert 10 < sum(loads_and_runs(fuzz_description(editor, choose)) for _ in range(300)) < 150
