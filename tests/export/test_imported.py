"""Imported models with one sigmoid output, or trained on scaled pixels."""

import numpy as np
import pytest
from PIL import Image

from mcugen import DataOptions, Model, Samples, evaluate, export_model, load_model, predict, verify_export
from mcugen.ir import interpreter, ops
from mcugen.ir.numerics import Quant
from mcugen.store.export_folder import read_export
from tests import needs
from tests.passes.float_graphs import chain, conv, dense, floats


@pytest.fixture
def random():
    return np.random.default_rng(0)


def assert_two_classes(model, folder, x, y, **options):
    assert 0.1 < y.mean() < 0.9
    export_model(model, folder, **options)
    result, predicted = verify_export(folder, Samples(x, y)), predict(folder, x)
    assert result.passed and result.accuracy == evaluate(folder, Samples(x, y)).accuracy >= 0.97
    assert np.mean(predicted.indices == y) == result.accuracy and len(set(predicted.classes)) == 2


@pytest.mark.parametrize("precision", ["float32", "int8", "int16"])
@pytest.mark.parametrize("form", ["sigmoid", "named", "logit"])
def test_one_output_is_two_classes(random, folder, form, precision):
    last = {} if form == "logit" else {"sigmoid": ops.Activation("sigmoid")}
    graph, x = chain((5,), score=dense(random, 5, 1), **last), floats(random, 300, 5)
    y = (interpreter.run(graph, x)[0].ravel() > (0.5 if last else 0)).astype(int)
    model, task = Model.of(graph, classes=("no", "yes") * (form == "named")), None if last else "classification"
    assert_two_classes(model, folder, x, y, calibrate=Samples(x, y), precision=precision, task=task)
    assert read_export(folder).quality.accuracy_before == 1


def test_a_keras_model_with_one_sigmoid_output(random, folder):
    needs.package("tflite")
    model = load_model(needs.shared("zoo/keras_binary_sigmoid_int8.tflite"))
    x = model.graph.inputs[0].quant.dequantize(random.integers(-128, 128, (300, 10)))
    assert_two_classes(model, folder, x, (predict(model, x).outputs.ravel() > 0.5).astype(int))


def test_a_sigmoid_may_measure(random):
    model, x = Model(chain((5,), score=dense(random, 5, 1), last=ops.Activation("sigmoid"))), floats(random, 50, 5)
    assert evaluate(model, Samples(x, predict(model, x).outputs + 0.25)).mae == pytest.approx(0.25)
    assert predict(model.with_head(task="regression"), x).classes is None


@pytest.fixture
def pictures(random, tmp_path):
    (tmp_path / "pictures").mkdir()
    pixels = random.integers(0, 256, (40, 8, 8, 3), np.uint8)
    for index, picture in enumerate(pixels):
        Image.fromarray(picture).save(tmp_path / "pictures" / f"{index:02}.png")
    return tmp_path / "pictures", pixels


def image_model(random, channels_first=False):
    first = {"turn": ops.Transpose((1, 2, 0))} if channels_first else {}
    same = ops.Window((3, 3), padding=(1, 1, 1, 1))
    layers = {"a": conv(random, 3, 4, same), "relu": ops.Clip(), "b": conv(random, 4, 2)}
    return Model.of(chain((3, 8, 8) if channels_first else (8, 8, 3), **first, **layers), channels_first=channels_first)


@pytest.mark.parametrize("channels_first", [False, True])
@pytest.mark.parametrize(("black", "white"), [(0, 1), (-1, 1), (0, 255), (1, 0)])
def test_a_model_calibrated_on_images_takes_plain_pixels(random, folder, pictures, black, white, channels_first):
    model, (files, pixels) = image_model(random, channels_first), pictures
    pixels = np.moveaxis(pixels, -1, 1) if channels_first else pixels
    export_model(model, folder, calibrate=files, data_options=DataOptions(pixel_range=(black, white)))
    graph = read_export(folder).model.graph
    assert (graph.inputs[0].quant, graph.inputs[0].scaling) == (Quant("uint8", 1, 0), None)
    assert [node.op.kind for node in graph.nodes].count("conv") == 2
    scaled = (black + pixels / 255 * (white - black)).astype(np.float32)
    expected = predict(model, scaled).outputs
    np.testing.assert_array_equal(predict(folder, scaled).outputs, predict(folder, files).outputs)
    np.testing.assert_allclose(predict(folder, files).outputs, expected, atol=0.03 * np.ptp(expected))
    assert verify_export(folder, files).passed


def test_a_float_export_remembers_its_pixel_range(random, folder, pictures):
    model, options = image_model(random), DataOptions(pixel_range=(-1, 1))
    export_model(model, folder, data_options=options)
    expected = predict(model, pictures[0], options=options).outputs
    np.testing.assert_allclose(predict(folder, pictures[0]).outputs, expected, atol=1e-5)
