"""Reading a model in any of the three formats."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from mcugen import limits
from mcugen.errors import McugenError, require
from mcugen.files import PathLike
from mcugen.importers.edges import Edges, with_classes
from mcugen.importers.frontend import Frontend, with_frontend
from mcugen.importers.refusals import DAMAGE, with_every_cause
from mcugen.ir.model import Model
from mcugen.ir.tensor import Shape
from mcugen.store.model_file import read_model

# Formats that people try, with the way to one that mcugen reads.
REMEDIES = {
    (".h5", ".keras", ".pb"): "convert it with tf.lite.TFLiteConverter",
    (".pt", ".pth", ".safetensors"): "export it with torch.onnx.export",
    (".joblib", ".pickle", ".pkl"): "convert it with skl2onnx",
}


def load_model(
    path: Model | PathLike,
    *,
    input_shapes: Mapping[str, Shape] | None = None,
    outputs: Sequence[str] = (),
    classes: Sequence[str] = (),
    features: Frontend | None = None,
) -> Model:
    """Read mcugen's own .npz or an export's folder, or import a .tflite or .onnx file.

    A quantised file gives an integer graph with the file's scales, and a folder the model as its C computes it.
    `input_shapes` fixes the sizes that a file leaves open, by the input's name. `outputs` picks some outputs, or cuts
    at inner tensors. `classes` names a classifier's classes. `features` puts a front end before the model, which
    then takes sound. These apply to a Model that is already loaded too.
    """
    edges = Edges(input_shapes or {}, [outputs] if isinstance(outputs, str) else outputs)
    model = edges.applied_to(path) if isinstance(path, Model) else _read(Path(path), edges)
    return with_frontend(with_classes(model, classes), features)


def _read(path: Path, edges: Edges) -> Model:
    if path.is_dir():
        from mcugen.store.export_folder import read_export  # loads the compiler, which a model file does not need

        return edges.applied_to(read_export(path).model)
    suffix = path.suffix.lower()
    for suffixes, remedy in REMEDIES.items():
        if suffix in suffixes:
            raise McugenError(f"cannot read {path}: a model must be .npz, .tflite or .onnx; {remedy}")
    if suffix not in (".tflite", ".lite", ".onnx"):
        return edges.applied_to(read_model(path))
    try:
        limits.check("it", path.stat().st_size, limits.MODEL_BYTES, "bytes")
        with np.errstate(all="ignore"):  # numbers that are not finite are refused by name
            return with_every_cause(partial(_import_onnx if suffix == ".onnx" else _import_tflite, path), edges)
    except OSError as error:
        raise McugenError(f"cannot read {error.filename or path}: {error.strerror}") from error
    except McugenError as error:
        error.args = (f"cannot import {path}: {error}",)
        raise
    except DAMAGE as error:
        raise McugenError(f"cannot import {path}: the file is damaged or cut short; export or copy it again") from error


def _import_tflite(path: Path, edges: Edges) -> Model:
    require("tflite", "tflite")
    from mcugen.importers.tflite.model import read_tflite

    return read_tflite(path.read_bytes(), edges)


def _import_onnx(path: Path, edges: Edges) -> Model:
    require("onnx", "onnx")
    from mcugen.importers.onnx.model import read_onnx

    return read_onnx(path, edges)
