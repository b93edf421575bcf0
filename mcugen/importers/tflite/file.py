"""The parts of a .tflite file, read out of its flatbuffer."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import tflite
from flatbuffers.number_types import Uint32Flags

from mcugen import limits
from mcugen.errors import McugenError
from mcugen.importers.builder import MAX_NAME, Fixed
from mcugen.ir.numerics import Array, IntegerType, Quant
from mcugen.ir.ops import Window
from mcugen.ir.tensor import Shape

MAX_RANK = 8


def names_of(enumeration: type) -> dict[int, str]:
    return {number: name for name, number in vars(enumeration).items() if isinstance(number, int)}


TYPES, OPERATORS = names_of(tflite.TensorType), names_of(tflite.BuiltinOperator)
OPTIONS = names_of(tflite.BuiltinOptions)
READABLE = {"float16", "float32", "float64", "int8", "uint8", "int16", "int32", "int64", "bool"}
ACTIVATION_TYPES: dict[str, IntegerType] = {"int8": "int8", "uint8": "uint8", "int16": "int16"}
SCHEMA_VERSION = 3
# These are newer than the `tflite` package's readers.
QUANTIZATION_DETAILS = {1: "custom", 2: "blockwise", 3: "multi-axis"}
EXTERNAL_BUFFER_SLOT = 24  # of Tensor.external_buffer, in bytes from the start of the vtable


@dataclass(frozen=True, eq=False)
class TensorInfo:
    name: str
    dtype: str
    shape: Shape  # with 1 for a dynamic size
    dynamic: tuple[int, ...]  # axes
    scales: Array  # float32; empty unless it is quantised
    zero_points: Array
    scaled_axis: int
    data: Array | None  # a constant's bytes
    refusal: str | None  # why its bytes, scales and zero points do not give its values
    is_variable: bool = False

    @property
    def quant(self) -> Quant | None:
        if self.dtype not in ACTIVATION_TYPES or len(self.scales) != 1:
            return None
        return Quant(ACTIVATION_TYPES[self.dtype], float(self.scales[0]), int(self.zero_points[0]))

    @property
    def declared_shape(self) -> Shape:
        return tuple(-1 if axis in self.dynamic else size for axis, size in enumerate(self.shape))

    def check(self) -> None:
        if self.refusal:
            raise McugenError(self.refusal)

    def check_scaled(self) -> None:
        """Integers stand for real values only through a scale."""
        if "int" in self.dtype and not len(self.scales):
            raise McugenError(f"the {self.dtype} constant {self.name!r} has no scale")

    def stored(self) -> Array:
        """A constant's numbers as the file holds them."""
        self.check()
        if self.data is None:
            raise McugenError(f"{self.name!r} must be a constant")
        if self.dtype not in READABLE:
            raise McugenError(f"{self.dtype} constants are not supported")
        limits.check(repr(self.name), math.prod(self.shape), limits.TENSOR_ELEMENTS, "elements")
        return self.data.view(self.dtype).reshape(self.shape)

    def fixed(self) -> Fixed:
        """A constant's real values."""
        values = self.stored()
        if self.dtype not in ("int32", "int64"):  # which also hold shapes and axes
            self.check_scaled()
        if not len(self.scales) or values.dtype.kind == "f":
            return Fixed(values)
        along = [-1 if axis == self.scaled_axis or values.ndim == 1 else 1 for axis in range(values.ndim)]
        if len(self.scales) > 1 and (-1 not in along or len(self.scales) != self.shape[along.index(-1)]):
            raise McugenError(f"the scales of {self.name!r} do not fit its quantized_dimension")
        scales, zero_points = (part.reshape(along if len(part) > 1 else ()) for part in (self.scales, self.zero_points))
        return Fixed(np.asarray((values - zero_points) * scales, np.float32), quant=self.quant)


@dataclass(frozen=True, eq=False)
class Operator:
    kind: str
    inputs: list[int]  # -1 for one that is left out
    outputs: list[int]
    options: Any
    window: Window | None = None  # a convolution's padding and dilation, where they are not in its options


class TfliteFile:
    """One subgraph, by default the main one. Damage raises one of refusals.DAMAGE."""

    def __init__(self, content: bytes, subgraph: int = 0) -> None:
        if content[4:8] != b"TFL3":
            raise McugenError("it is not a TFLite file")
        self._content, self._model = content, tflite.Model.GetRootAs(content, 0)
        if not self._model.SubgraphsLength():
            raise McugenError("it holds no graph")
        if self._model.Version() != SCHEMA_VERSION:
            raise McugenError(f"its schema is version {self._model.Version()}, and only {SCHEMA_VERSION} is supported")
        limits.check("the file", self._model.MetadataLength(), limits.GRAPH_NODES, "metadata entries")
        if any(
            self._model.Metadata(at).Name() == b"COMPRESSION_METADATA" for at in range(self._model.MetadataLength())
        ):
            raise McugenError("its weights are compressed for TFLite Micro: import the model as it was before that")
        if not 0 <= subgraph < self._model.SubgraphsLength():
            raise IndexError
        graph = self._model.Subgraphs(subgraph)
        limits.check("the graph", graph.OperatorsLength(), limits.GRAPH_NODES, "nodes")
        limits.check("the graph", graph.TensorsLength(), 4 * limits.GRAPH_NODES, "tensors")
        self.tensors = [self._tensor(graph.Tensors(index), index) for index in range(graph.TensorsLength())]
        self.operators = [self._operator(graph.Operators(index)) for index in range(graph.OperatorsLength())]
        self.inputs, self.outputs = self._indices(graph.InputsAsNumpy()), self._indices(graph.OutputsAsNumpy())

    def subgraph(self, index: int) -> "TfliteFile":
        return TfliteFile(self._content, index)

    def _indices(self, vector: Array | int, lowest: int = 0) -> list[int]:
        indices = _vector(vector)
        if len(indices) > len(self.tensors) + 256 or np.any((indices < lowest) | (indices >= len(self.tensors))):
            raise IndexError
        return [int(index) for index in indices]

    def _tensor(self, tensor: Any, index: int) -> TensorInfo:
        numbers, shape = tensor.Quantization(), _vector(tensor.ShapeAsNumpy())
        scales = _vector(numbers.ScaleAsNumpy() if numbers else 0)
        zero_points = _vector(numbers.ZeroPointAsNumpy() if numbers else 0)
        if len(shape) > MAX_RANK or np.any(shape < 0):
            raise ValueError
        return TensorInfo(
            name=(tensor.Name() or b"")[:MAX_NAME].decode(errors="replace").partition(";")[0] or f"tensor_{index}",
            dtype=TYPES.get(tensor.Type(), f"type {tensor.Type()}").lower(),
            shape=tuple(map(int, shape)),
            dynamic=tuple(np.flatnonzero(_vector(tensor.ShapeSignatureAsNumpy())[:MAX_RANK] < 0).tolist()),
            scales=scales,
            zero_points=zero_points if len(zero_points) else np.zeros(1, np.int64),
            scaled_axis=numbers.QuantizedDimension() if numbers else 0,
            data=self._data(tensor.Buffer()),
            refusal=_refusal(tensor),
            is_variable=tensor.IsVariable(),
        )

    def _data(self, index: int) -> Array | None:
        if index >= self._model.BuffersLength():
            raise IndexError
        buffer = self._model.Buffers(index)
        if buffer.Offset() > 1:  # kept after the flatbuffer
            return np.frombuffer(self._content, np.uint8, buffer.Size(), buffer.Offset())
        return _vector(buffer.DataAsNumpy()) if buffer.DataLength() else None

    def _operator(self, operator: Any) -> Operator:
        if operator.OpcodeIndex() >= self._model.OperatorCodesLength():
            raise IndexError
        code = self._model.OperatorCodes(operator.OpcodeIndex())
        kind = OPERATORS.get(code.BuiltinCode(), f"operator {code.BuiltinCode()}")
        if kind == "CUSTOM":
            kind = f"custom {(code.CustomCode() or b'')[:MAX_NAME].decode(errors='replace')}"
        options, table = None, operator.BuiltinOptions()
        if table and (options_type := getattr(tflite, OPTIONS.get(operator.BuiltinOptionsType(), "NONE"), None)):
            options = options_type()
            options.Init(table.Bytes, table.Pos)
        inputs, outputs = self._indices(operator.InputsAsNumpy(), -1), self._indices(operator.OutputsAsNumpy())
        return Operator(kind, inputs, outputs, options)


def _refusal(tensor: Any) -> str | None:
    numbers = tensor.Quantization()
    if numbers and numbers.DetailsType():
        kind = QUANTIZATION_DETAILS.get(numbers.DetailsType(), "this kind of")
        return f"{kind} quantisation (quantization.details) is not supported: quantise by tensor or by channel"
    if tensor.Sparsity() is not None:
        return "sparse constants are not supported"
    if tensor.IsVariable():
        return "variable tensors (is_variable) are supported only as an LSTM's states"
    if tensor._tab.GetSlot(EXTERNAL_BUFFER_SLOT, 0, Uint32Flags):
        return "constants kept in another file (external_buffer) are not supported"
    return None


def _vector(found: Array | int) -> Array:
    """The generated readers give 0 for a vector that is absent."""
    return np.zeros(0, np.int64) if isinstance(found, int) else found
