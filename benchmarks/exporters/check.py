"""Import every model that the scripts beside this one wrote, and compare it with its source.

python -m benchmarks.exporters.check DIR [--c] [PATTERN]

Float models are compared with the framework, int8 TFLite with TFLite Micro and QDQ with ONNX Runtime.
With --c, each is also exported and verified on the host.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

import mcugen
from mcugen.ir import interpreter
from mcugen.ir.passes import simplify
from tests.importers.oracles import run_micro, run_model, run_runtime

TOLERANCES = {"float16": 5e-3, "dynamic": 2e-2}  # the file's weights are rounded; 1e-4 otherwise
BEYOND_MICRO = {"causal", "dilated", "signal"}  # shapes that only LiteRT works out; it is their reference


def compare(path, model, x, y):
    """Whether the model is right, and by how much it differs."""
    graph = model.graph
    if path.suffix == ".tflite" and graph.quants and path.stem.split("_")[1] not in BEYOND_MICRO:
        stored = interpreter.quantize_input(graph, x)
        if path.stem.endswith("float32"):
            differing = run_micro(path.read_bytes(), x).ravel() != run_model(model, x).ravel()
        else:
            differing = run_micro(path.read_bytes(), stored).ravel() != interpreter.run(graph, stored)[0].ravel()
        return not differing.any(), f"{differing.sum()} bytes"
    if "qdq" in path.stem:
        y = run_runtime(path, x[:, None])
    error = np.abs(run_model(model, x).ravel() - y.ravel()).max()
    if graph.quants:
        steps = error / graph.quants[graph.output].scale
        return steps < 1.01, f"{steps:.2f} steps"
    tolerance = TOLERANCES.get(path.stem.split("_")[-1], 1e-4) if path.suffix == ".tflite" else 1e-4
    return error <= tolerance * max(1, np.abs(y).max()), f"{error:.1e}"


def check(path, as_c):
    model = mcugen.load_model(path)
    with np.load(path.with_suffix(".npz")) as samples:
        right, error = compare(path, model, samples["x"], samples["y"])
    if as_c:
        with tempfile.TemporaryDirectory() as folder:
            mcugen.export_model(model, folder)
            right = right and mcugen.verify_export(folder, samples=16).passed
    kinds = Counter(node.op.kind for node in simplify(model.graph).nodes)
    return "right" if right else "WRONG", f"{model.graph.precision}, off by {error}, {kinds['transpose']} transposes"


def main(folder, *options):
    verdicts, patterns = Counter(), [option for option in options if option != "--c"]
    for path in sorted(Path(folder).glob(*patterns or ["*"])):
        if path.suffix in (".onnx", ".tflite"):
            try:
                verdict, detail = check(path, "--c" in options)
            except mcugen.McugenError as error:
                verdict, detail = "refused", error
            verdicts[verdict] += 1
            print(f"{verdict:8} {path.name:44} {detail}", flush=True)
    print(dict(verdicts))
    return verdicts["WRONG"] > 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
