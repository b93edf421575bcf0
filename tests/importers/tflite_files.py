"""Writes small .tflite files."""

from dataclasses import dataclass, field

import flatbuffers
import numpy as np
import tflite


@dataclass(eq=False)
class Tensor:
    shape: tuple
    dtype: str = "float32"
    scale: object = None
    zero_point: object = 0
    data: object = None
    axis: int = 0
    name: str = ""
    signature: tuple = ()
    details: int = 0
    variable: bool = False
    sparse: bool = False
    external_buffer: int = 0


@dataclass
class Operator:
    kind: str
    inputs: list
    output: Tensor | None
    options_type: str = "NONE"
    options: dict = field(default_factory=dict)
    further: tuple = ()  # results after the first


def constant(values, dtype="int32", scale=None, zero_point=0, axis=0):
    values = np.asarray(values, dtype)
    return Tensor(values.shape, dtype, scale, zero_point, values, axis)


class _Writer(flatbuffers.Builder):
    def table(self, kind, **fields):
        getattr(tflite, f"{kind}Start")(self)
        return self.filled(kind, fields)

    def filled(self, kind, fields):
        for name, value in fields.items():
            if value is not None:
                getattr(tflite, f"{kind}Add{name}")(self, value)
        return getattr(tflite, f"{kind}End")(self)

    def numbers(self, values, dtype="int32"):
        return self.CreateNumpyVector(np.array(values, dtype).ravel())

    def tables(self, offsets):
        self.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self.PrependUOffsetTRelative(offset)
        return self.EndVector()

    def buffer(self, data):
        if data is None:
            return self.table("Buffer")
        self.Prep(16, data.nbytes)
        return self.table("Buffer", Data=self.CreateByteVector(data.tobytes()))

    def tensor(self, tensor, index):
        numbers = tensor.scale is not None and self.table(
            "QuantizationParameters",
            Scale=self.numbers(tensor.scale, "float32"),
            ZeroPoint=self.numbers(np.broadcast_to(tensor.zero_point, np.shape(tensor.scale)), "int64"),
            QuantizedDimension=tensor.axis,
            DetailsType=tensor.details,
        )
        fields = dict(  # noqa: C408
            Name=self.CreateString(tensor.name or f"t{index}"),
            Shape=self.numbers(tensor.shape),
            ShapeSignature=self.numbers(tensor.signature) if tensor.signature else None,
            Type=getattr(tflite.TensorType, tensor.dtype.upper()),
            Buffer=index + 1,
            Quantization=numbers or None,
            IsVariable=tensor.variable,
            Sparsity=self.table("SparsityParameters") if tensor.sparse else None,
        )
        self.StartObject(11)  # one field more than the `tflite` package knows
        self.PrependUint32Slot(10, tensor.external_buffer, 0)
        return self.filled("Tensor", fields)

    def operator(self, operator, index, places):
        has_options = operator.options_type != "NONE"
        options = {k: self.CreateString(v) if isinstance(v, str) else v for k, v in operator.options.items()}
        return self.table(
            "Operator",
            OpcodeIndex=index,
            Inputs=self.numbers([places.get(tensor, -1) for tensor in operator.inputs]),
            Outputs=self.numbers([places[tensor] for tensor in (operator.output, *operator.further) if tensor]),
            BuiltinOptionsType=getattr(tflite.BuiltinOptions, operator.options_type),
            BuiltinOptions=self.table(operator.options_type, **options) if has_options else None,
        )

    def subgraph(self, operators, inputs, outputs, tensors, kinds):
        """The file's `tensors` and `kinds` of operators gain its own."""
        used = (tensor for each in operators for tensor in (*each.inputs, each.output, *each.further) if tensor)
        places = {tensor: index for index, tensor in enumerate(dict.fromkeys([*inputs, *used]))}
        graph = self.table(
            "SubGraph",
            Tensors=self.tables([self.tensor(tensor, len(tensors) + index) for tensor, index in places.items()]),
            Operators=self.tables([self.operator(each, len(kinds) + at, places) for at, each in enumerate(operators)]),
            Inputs=self.numbers([places[tensor] for tensor in inputs]),
            Outputs=self.numbers([places[tensor] for tensor in outputs]),
        )
        tensors += places
        kinds += [operator.kind for operator in operators]
        return graph


def tflite_bytes(*operators, inputs=None, outputs=None, version=3, metadata=(), subgraphs=()):
    """By default, from the first operator's first input to the last one's output.

    Each further subgraph is its operators, inputs and outputs.
    """
    main = operators, inputs or [operators[0].inputs[0]], outputs or [operators[-1].output]
    writer, places, kinds = _Writer(), [], []
    graphs = [writer.subgraph(*each, places, kinds) for each in (main, *subgraphs)]
    codes = [getattr(tflite.BuiltinOperator, kind) for kind in kinds]
    codes = [writer.table("OperatorCode", DeprecatedBuiltinCode=min(code, 127), BuiltinCode=code) for code in codes]
    model = writer.table(
        "Model",
        Version=version,
        Metadata=writer.tables([writer.table("Metadata", Name=writer.CreateString(name)) for name in metadata]),
        OperatorCodes=writer.tables(codes),
        Subgraphs=writer.tables(graphs),
        Buffers=writer.tables([writer.buffer(None), *(writer.buffer(tensor.data) for tensor in places)]),
    )
    writer.Finish(model, b"TFL3")
    return bytes(writer.Output())
