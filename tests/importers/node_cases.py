"""ONNX's own node tests, with every input but the first frozen as a constant."""

import warnings

import numpy as np
import onnx
from onnx.backend.test.case import node

from mcugen import McugenError, load_model
from tests.importers.oracles import run_model

# fmt: off
CORE = {
    "Add", "AveragePool", "BatchNormalization", "Clip", "Concat", "Conv", "Dropout", "Flatten", "Gemm",
    "GlobalAveragePool", "GlobalMaxPool", "HardSwish", "LeakyRelu", "LogSoftmax", "MatMul", "MaxPool", "Mul", "Pad",
    "ReduceMean", "Relu", "Reshape", "Sigmoid", "Softmax", "Squeeze", "Sub", "Tanh", "Transpose", "Unsqueeze",
    "ConvTranspose", "DepthToSpace", "Expand", "Gather", "Resize", "Slice", "SpaceToDepth", "Split", "Tile",
}
# fmt: on


def collect():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [case for case in node.collect_testcases() if case.data_sets]


def is_float32(case):
    inputs, outputs = case.data_sets[0]
    return bool(inputs) and all(getattr(array, "dtype", None) == np.float32 for array in (inputs[0], outputs[0]))


def operator_of(case):
    """None for a case of several nodes."""
    return case.model.graph.node[0].op_type if len(case.model.graph.node) == 1 else None


def _array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def imported(case, folder):
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    for info, value in list(zip(model.graph.input, map(_array, case.data_sets[0][0]), strict=False))[1:]:
        if isinstance(value, np.ndarray | np.generic):
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), info.name))
            model.graph.input.remove(info)
    (folder / "case.onnx").write_bytes(model.SerializeToString())
    return load_model(folder / "case.onnx")


def _real(tensors, values):
    """As one row."""
    pairs = zip(tensors, (np.ravel(_array(each)) for each in values), strict=False)
    return np.concatenate([t.quant.dequantize(v) if t.quant and v.dtype.kind in "iu" else v for t, v in pairs])


def verdict(case, folder):
    """`passed`, `WRONG`, or the refusal."""
    try:
        model = imported(case, folder)
    except McugenError as error:
        return str(error).partition("case.onnx: ")[2]
    graph, (inputs, outputs) = model.graph, case.data_sets[0]
    x, expected = _real(graph.inputs, inputs), _real(graph.output_tensors, outputs)
    found = run_model(model, x[None]).ravel()
    is_right = found.size == expected.size and np.allclose(found, expected, case.rtol, 1e-6, equal_nan=True)
    return "passed" if is_right else "WRONG"
