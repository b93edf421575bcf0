"""Models that people deploy: the C gives another runtime's stored results, call after call from a reset."""

import os

import numpy as np
import pytest

import mcugen
from mcugen.ir import interpreter
from mcugen.ir.tensor import join_rows, split_rows
from mcugen.runners.calls import results_of
from mcugen.runners.code import Code
from mcugen.runners.runner import Build
from mcugen.store.export_folder import read_export
from tests import needs
from tests.support import open_runner

ZOO = needs.SHARED / "zoo"
MODELS = sorted(path.name for path in ZOO.glob("*") if path.suffix in (".tflite", ".onnx")) or ["absent"]
STEPS = {"TFLite Micro": 0, "LiteRT": 2, "ONNX Runtime": 1}  # by which an integer result may differ
FLOAT_TOLERANCE = 1e-4
EMULATED_MACS = 2_000_000  # calls past this are left to the host, unless IMPORT_ROUNDS asks for the long run
PLACES = [("cortex-m4", "speed"), ("cortex-m0", "memory")]
PLACES += [("cortex-m0", "speed"), ("cortex-m4", "memory")] * ("IMPORT_ROUNDS" in os.environ)


def stored_calls(name, graph):
    """Rows of stored inputs, each output as the file has it, and the runtime that gave them."""
    with np.load(needs.shared(f"zoo/{name}").with_suffix(".npz")) as arrays:
        given = [arrays[f"x{at}"].reshape(-1, *source.shape) for at, source in enumerate(graph.inputs)]
        inputs = [
            interpreter.quantize(source, x) if x.dtype.kind == "f" else x
            for source, x in zip(graph.inputs, given, strict=True)
        ]
        return join_rows(inputs), [arrays[f"y{at}"] for at in range(len(graph.outputs))], str(arrays["oracle"])


@pytest.mark.parametrize(("target", "optimize"), PLACES)
@pytest.mark.parametrize("name", MODELS)
def test_the_c_gives_the_stored_results(name, target, optimize, tmp_path):
    mcugen.export_model(needs.shared(f"zoo/{name}"), tmp_path / "export", target=target, optimize=optimize)
    code = Code.of(read_export(tmp_path / "export"))
    graph = code.graph
    rows, outputs, oracle = stored_calls(name, graph)
    steps = next(steps for runtime, steps in STEPS.items() if runtime in oracle)
    emulated = len(rows) if "IMPORT_ROUNDS" in os.environ else max(1, EMULATED_MACS // (graph.macs() + 1))
    for place, count in (("host", len(rows)), ("emulator", emulated)):
        found = results_of(open_runner(code, place, tmp_path / place, Build()), code.interface.calc, rows[:count])
        parts = split_rows(found, graph.output_tensors)
        for tensor, part, expected in zip(graph.output_tensors, parts, outputs, strict=True):
            expected, tolerance = expected[:count].reshape(part.shape), steps if tensor.quant else FLOAT_TOLERANCE
            if tensor.quant and expected.dtype.kind == "f":
                expected = tensor.quant.quantize(expected)
            np.testing.assert_allclose(part.astype(np.float64), expected, rtol=0, atol=tolerance, err_msg=place)
