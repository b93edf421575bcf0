"""Real files, from import to running C."""

import os

import numpy as np
import pytest

import mcugen
from mcugen.importers.tflite.file import TfliteFile
from mcugen.ir import interpreter
from mcugen.ir.model import Samples
from mcugen.runners.calls import results_of
from mcugen.runners.code import Code
from mcugen.runners.runner import Build
from mcugen.store.export_folder import read_export
from tests import needs
from tests.importers.oracles import run_micro, run_runtime
from tests.support import open_runner

MODELS = ["ad", "kws", "lenet5", "mlp", "resnet8", "vww"]
FLOAT_EXPORTS = {
    "keras_conv1d.tflite": 1e-4,
    "keras_dynamic_range.tflite": 1e-2,
    "sklearn_scaled_mlp.onnx": 1e-4,
    "torch_conv1d.onnx": 1e-4,
    "torch_residual_dynamo.onnx": 1e-4,
    "torch_view_dynamic_batch.onnx": 1e-4,
}


def run_c(folder, stored, place="host"):
    runner = open_runner(Code.of(read_export(folder / "export")), place, folder / "build", Build())
    return results_of(runner, runner.interface.calc, stored)


def samples(name):
    with np.load(needs.shared(f"exports/{name}").with_suffix(".npz")) as arrays:
        return arrays["x"], arrays["y"]


@pytest.mark.parametrize("target", ["portable", "cortex-m0", "cortex-m4"])
@pytest.mark.parametrize("name", MODELS)
def test_the_c_gives_tflite_micros_stored_bytes(name, target, tmp_path):
    path = needs.shared(f"models/{name}.tflite")
    mcugen.export_model(path, tmp_path / "export", target=target)
    inputs, outputs = (np.fromfile(path.with_suffix(end), np.int8).reshape(8, -1) for end in (".in.bin", ".out.bin"))
    count = 8 if target == "portable" or "IMPORT_ROUNDS" in os.environ else 1  # emulation is slow
    found = run_c(tmp_path, inputs[:count], "host" if target == "portable" else "emulator")
    np.testing.assert_array_equal(found.reshape(count, -1), outputs[:count])


@pytest.mark.parametrize("name", MODELS)
def test_random_inputs_give_tflite_micros_bytes_before_the_softmax_too(name):
    content = needs.shared(f"models/{name}.tflite").read_bytes()
    graph, last = mcugen.load_model(needs.shared(f"models/{name}.tflite")).graph, TfliteFile(content).operators[-1]
    noise = np.random.default_rng(0).normal(size=(6, *graph.input_shape)).T * [2, 8, 20, 40, 80, 200]
    inputs = graph.inputs[0].quant.saturate(noise.T + graph.inputs[0].quant.zero_point)
    places = {graph.output: None} | ({graph.scores: last.inputs[0]} if last.kind in ("SOFTMAX", "TANH") else {})
    for tensor, found in interpreter.tensors(graph, inputs, places).items():
        np.testing.assert_array_equal(found.ravel(), run_micro(content, inputs, places[tensor]).ravel())


@pytest.mark.parametrize(("name", "tolerance"), FLOAT_EXPORTS.items())
def test_float_c_gives_the_frameworks_results(name, tolerance, tmp_path):
    x, y = samples(name)
    mcugen.export_model(needs.shared(f"exports/{name}"), tmp_path / "export")
    np.testing.assert_allclose(run_c(tmp_path, x).reshape(y.shape), y, rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", FLOAT_EXPORTS)
def test_calibrated_c_verifies_as_int8(name, tmp_path):
    x = Samples(samples(name)[0])
    mcugen.export_model(needs.shared(f"exports/{name}"), tmp_path, calibrate=x)
    assert read_export(tmp_path).model.graph.precision == "int8"
    assert mcugen.verify_export(tmp_path, x).passed


def test_a_qdq_model_is_int8_and_within_a_step_of_onnx_runtime(tmp_path):
    import onnx

    path, (x, y) = needs.shared("exports/ort_qdq.onnx"), samples("ort_qdq.onnx")
    mcugen.export_model(path, tmp_path / "export")
    graph, proto = read_export(tmp_path / "export").model.graph, onnx.load(path)
    proto.graph.output[0].name = proto.graph.node[-1].input[0]
    stored = interpreter.quantize_input(graph, x)
    scores = interpreter.dequantize(
        graph, graph.scores, interpreter.tensors(graph, stored, [graph.scores])[graph.scores]
    )
    assert graph.precision == "int8"
    assert (
        np.abs(scores - run_runtime(proto.SerializeToString(), x[:, None])[:, 0]).max()
        < 1.001 * graph.quants[graph.scores].scale
    )
    found = interpreter.dequantize(graph, graph.output, run_c(tmp_path, stored).reshape(y.shape))
    assert np.abs(found - y).max() < graph.quants[graph.output].scale
    assert mcugen.verify_export(tmp_path / "export", Samples(x)).passed


def test_files_tell_their_task_classes_and_layout():
    wine = mcugen.load_model(needs.shared("exports/sklearn_scaled_mlp.onnx"))
    assert (wine.task, wine.classes, wine.channels_first) == ("classification", ("0", "1", "2"), False)
    assert mcugen.load_model(needs.shared("exports/torch_conv1d.onnx")).channels_first
    assert mcugen.load_model(needs.shared("models/kws.tflite")).task == "classification"
    assert mcugen.load_model(needs.shared("models/ad.tflite")).task is None
