"""Works out nodes whose inputs are all constants: shape arithmetic, and whatever is done to weights."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper, shape_inference
from onnx.reference import ReferenceEvaluator

from mcugen.errors import McugenError
from mcugen.importers.builder import Fixed
from mcugen.importers.onnx.file import OnnxFile
from mcugen.ir.numerics import Array

MOVES = {"Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"}  # quantised weights stay so
# Each takes time in proportion to its inputs and result, and gives the same result every time.
FOLDED = MOVES | {
    *("Abs", "Add", "And", "Cast", "CastLike", "Ceil", "Clip", "Concat", "ConstantOfShape", "Div", "Equal", "Exp"),
    *("Expand", "Floor", "Gather", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Log", "Max", "Min", "Mod"),
    *("Mul", "Neg", "Not", "Or", "Pad", "Pow", "Range", "Reciprocal", "ReduceL2", "ReduceMax", "ReduceMean"),
    *("ReduceMin", "ReduceProd", "ReduceSum", "Relu", "Round", "Sigmoid", "Slice", "Split", "Sqrt", "Sub", "Tanh"),
    *("Cos", "Erf", "Sin", "Tile", "Trilu", "Where"),
}
SHAPE_DATA = 64  # elements: larger inputs cannot decide a result's shape


def fold(file: OnnxFile, node: NodeProto, inputs: Sequence[Fixed | None]) -> list[Fixed]:
    arrays = {name: fixed.values for name, fixed in zip(node.input, inputs, strict=True) if fixed}
    results = _evaluate(file, node, arrays)
    if node.op_type in MOVES and (first := inputs[0]) and first.step is not None:
        return [Fixed(results[0], _evaluate(file, node, {**arrays, node.input[0]: first.step})[0], first.quant)]
    return [Fixed(result) for result in results]


def _evaluate(file: OnnxFile, node: NodeProto, arrays: Mapping[str, Array]) -> list[Array]:
    if any(attribute.t.data_location for attribute in node.attribute):
        raise McugenError("an attribute in external data is not supported")
    types = {
        name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in arrays.items()
    }
    data = {name: numpy_helper.from_array(array) for name, array in arrays.items() if array.size <= SHAPE_DATA}
    shapes = result_shapes(file, node, types, data)
    for name in node.output:
        file.reserve("its result", shapes[name])
    graph = helper.make_graph([node], "", [], [helper.make_empty_tensor_value_info(name) for name in node.output])
    try:
        return [np.asarray(result) for result in ReferenceEvaluator(graph, file.opsets).run(None, dict(arrays))]
    except (AssertionError, RuntimeError) as error:
        raise ValueError from error


def result_shapes(
    file: OnnxFile, node: NodeProto, types: dict[str, onnx.TypeProto], data: dict[str, onnx.TensorProto]
) -> dict[str, tuple[int, ...]]:
    """The shapes that ONNX's own rules give a node's results; none where they cannot tell."""
    try:
        schema = onnx.defs.get_schema(node.op_type, file.opsets.get(node.domain, 1), node.domain)
        found = shape_inference.infer_node_outputs(schema, node, types, data, opset_imports=[*file.proto.opset_import])
    except (onnx.defs.SchemaError, onnx.checker.ValidationError, shape_inference.InferenceError, RuntimeError):
        return {}
    tensors = {name: result.tensor_type for name, result in found.items()}
    return {
        name: tuple(axis.dim_value for axis in tensor.shape.dim)
        for name, tensor in tensors.items()
        if tensor.HasField("shape") and all(axis.HasField("dim_value") for axis in tensor.shape.dim)
    }
