"""The parts of an .onnx file: its input's shape, its constants, and the data that lies beside it."""

import math
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, numpy_helper

from mcugen import limits
from mcugen.errors import McugenError
from mcugen.importers.builder import check_total
from mcugen.ir.numerics import Array
from mcugen.ir.tensor import Shape


def type_name(number: int) -> str:
    known = number in TensorProto.DataType.values()
    return TensorProto.DataType.Name(number).lower() if known else f"type {number}"


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


def declared_shape(info: onnx.ValueInfoProto) -> Shape | None:
    """With -1 for a dynamic size."""
    sizes = tuple(axis.dim_value if axis.HasField("dim_value") else -1 for axis in info.type.tensor_type.shape.dim)
    return sizes if info.type.tensor_type.HasField("shape") else None


class OnnxFile:
    def __init__(self, path: Path) -> None:
        try:
            self.proto = onnx.load_model_from_string(path.read_bytes())
        except DecodeError as error:
            raise McugenError("it is not an ONNX file, or is damaged or cut short") from error
        self.graph = self.proto.graph
        self.opsets = {domain_of(entry.domain): entry.version for entry in self.proto.opset_import}
        constants = {tensor.name for tensor in self.graph.initializer}
        self.inputs = [info for info in self.graph.input if info.name not in constants]
        if not self.inputs or not self.graph.output:
            raise McugenError("it is not an ONNX model with an input and an output")
        self._folder, self._elements = path.parent, 0

    def reserve(self, what: str, shape: Shape) -> None:
        """Count a constant against the limits before it is made."""
        if min(shape, default=0) < 0:
            raise ValueError
        limits.check(what, math.prod(shape), limits.TENSOR_ELEMENTS, "elements")
        self._elements += math.prod(shape)
        check_total("the model, with its constants worked out,", self._elements, limits.MODEL_BYTES // 4, "elements")

    def array(self, tensor: TensorProto) -> Array:
        self.reserve(repr(tensor.name), tuple(tensor.dims))
        if tensor.data_location == TensorProto.EXTERNAL:
            tensor = TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=self._external(tensor))
        return np.asarray(numpy_helper.to_array(tensor))

    def _external(self, tensor: TensorProto) -> bytes:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location, folder = entries["location"], self._folder.resolve()
        path: Path = (folder / location).resolve()
        if not path.is_relative_to(folder):
            raise McugenError(f"its external data {location!r} lies outside the model's folder")
        if not path.is_file():
            raise McugenError(f"its external data {location!r} is missing: copy that file beside the model")
        largest = math.prod(tensor.dims) * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
        start, length = int(entries.get("offset", 0)), int(entries.get("length", largest))
        if not (start >= 0 and 0 <= length <= largest and start + length <= path.stat().st_size):
            raise McugenError(f"its external data {location!r} is cut short or belongs to another model")
        with path.open("rb") as stream:
            stream.seek(start)
            return stream.read(length)
