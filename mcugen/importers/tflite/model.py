"""A .tflite file as a Model: an integer one if every operator works on int8, and otherwise a float one."""

from collections import Counter
from dataclasses import replace

from mcugen.errors import McugenError
from mcugen.importers import rounding
from mcugen.importers.builder import Builder, Computed, Operand
from mcugen.importers.finish import described
from mcugen.importers.refusals import Refusals, not_fixed, one_sample_if_possible, unsupported
from mcugen.importers.tflite import folding
from mcugen.importers.tflite.dilation import with_dilations
from mcugen.importers.tflite.file import Operator, TensorInfo, TfliteFile
from mcugen.importers.tflite.operators import HANDLERS, Call
from mcugen.ir.model import Model
from mcugen.ir.numerics import Quant
from mcugen.ir.tensor import shape_text

AT_EDGES = {"CAST", "DEQUANTIZE", "EXPAND_DIMS", "QUANTIZE", "RESHAPE", "SQUEEZE"}  # may be float or uint8 around int8
# How many of an operator's first inputs hold real values, where that is more than one. None stands for all.
REAL_OPERANDS: dict[str, int | None] = dict.fromkeys(
    ("ADD", "CONV_2D", "DEPTHWISE_CONV_2D", "DIV", "FULLY_CONNECTED", "MAXIMUM", "MINIMUM", "MUL", "PRELU", "SUB"), 2
) | {"CONCATENATION": None}


def read_tflite(content: bytes) -> Model:
    file = TfliteFile(content)
    if not file.inputs or not file.outputs:
        raise McugenError("it has no input or no output")
    shape, operators = file.tensors[file.inputs[0]].shape, _needed(with_dilations(file), file.outputs)
    kinds = Counter(operator.kind for operator in operators)
    convolutions, products = kinds["CONV_2D"] + kinds["DEPTHWISE_CONV_2D"], kinds["FULLY_CONNECTED"]
    return one_sample_if_possible(lambda batch: _Import(file, operators, batch).model(), shape, convolutions, products)


def _needed(operators: list[Operator], outputs: list[int]) -> list[Operator]:
    """The operators that lead to an output, or that change state."""
    needed, found = set(outputs), []
    for operator in reversed(operators):
        if needed.intersection(operator.outputs) or not operator.outputs:
            found.append(operator)
            needed.update(operator.inputs)
    return found[::-1]


def _input_quant(file: TfliteFile, operators: list[Operator]) -> Quant | None:
    """None unless the model computes in int8 alone, from one rounding of its input."""
    source = file.tensors[file.inputs[0]]
    firsts, unrounded = {source.quant}, set() if source.quant else {file.inputs[0]}
    for operator in operators:
        results = [file.tensors[index] for index in operator.outputs]
        if operator.kind not in AT_EDGES and any(info.dtype == "float32" for info in results):
            return None
        if results and unrounded.intersection(operator.inputs[:1]) and operator.kind != "SHAPE":
            firsts.add(results[0].quant)
            unrounded.update([] if results[0].quant else operator.outputs)
    return firsts.pop() if len(firsts := firsts - {None}) == 1 else None


class _Import:
    def __init__(self, file: TfliteFile, operators: list[Operator], batch: int) -> None:
        self.file, self.operators, self.refusals = file, operators, Refusals()
        self.source, self.input_quant = file.tensors[file.inputs[0]], _input_quant(file, operators)
        self.builder = Builder(self.source.shape, self.input_quant, batch)
        self.builder.label = "input/rounded"
        self.tensors: dict[int, Operand] = {file.inputs[0]: self._rounded(self.builder.input, self.source)}

    def model(self) -> Model:
        for what, indices in (("inputs", self.file.inputs), ("outputs", self.file.outputs)):
            self.refusals.only_one(what, [self.file.tensors[index].name for index in indices])
        if any(self.source.dynamic):
            raise not_fixed(self.source.name, max(self.source.dynamic))
        for operator in self.operators:
            label = self.file.tensors[operator.outputs[0]].name if operator.outputs else operator.kind
            with self.refusals.of(label, operator.kind):
                self._convert(operator, label)
        self.refusals.check()
        graph = self.builder.graph(self._tensor(self.file.outputs[0]))
        if graph.quants:
            return described(graph, self.builder)
        takes_bytes = self.source.dtype == "uint8" and not self.source.quant
        return replace(described(rounding.float_graph(graph), self.builder), takes_bytes=takes_bytes)

    def _tensor(self, index: int) -> Operand:
        if index not in self.tensors:
            info = self.file.tensors[index]
            if info.data is not None:
                self.tensors[index] = info.fixed()
            elif self.refusals:
                self.tensors[index] = self.builder.placeholder(info.shape, self.input_quant and info.quant)
            else:
                raise McugenError(f"it reads {info.name!r}, which no earlier operator gives")
        return self.tensors[index]

    def _rounded(self, value: Computed, info: TensorInfo) -> Computed:
        """In a float graph, what the file holds as int8 is rounded as it would be."""
        return rounding.snapped(self.builder, value, info.quant) if info.quant and not self.input_quant else value

    def _convert(self, operator: Operator, label: str) -> None:
        if operator.kind not in (*HANDLERS, *folding.ARITHMETIC, "SHAPE"):
            raise unsupported(operator.kind)
        output = self.file.tensors[operator.outputs[0]]
        infos = [None if index < 0 else self.file.tensors[index] for index in operator.inputs]
        for info in filter(None, (*infos, output)):
            info.check()
        self.builder.start(label, [Computed.of("", info.shape) for info in infos if info])
        inputs = [None if index < 0 else self._tensor(index) for index in operator.inputs]
        call = Call(self.builder, inputs, infos, output, operator.options, operator.window)
        self.tensors[operator.outputs[0]] = folding.fold(operator.kind, call) or self._compute(operator.kind, call)

    def _compute(self, kind: str, call: Call) -> Computed:
        if kind not in HANDLERS:
            raise unsupported(kind)
        values = [
            (value, info) for value, info in zip(call.inputs, call.infos, strict=True) if isinstance(value, Computed)
        ]
        for info in (call.output, *(info for _, info in values if info and kind != "CAST")):
            is_edge = kind in AT_EDGES and (info.quant or info.dtype == "float32")
            if not (
                is_edge or (info.dtype == "int8" and info.quant) or (info.dtype == "float32" and not self.input_quant)
            ):
                raise McugenError(f"{info.dtype} tensors are not supported: convert the model to float32 or int8")
        for constant in (info for info in call.infos[: REAL_OPERANDS.get(kind, 1)] if info and info.data is not None):
            constant.check_scaled()
        self.builder.result = self.input_quant and (call.output.quant or self.builder.quants[values[0][0].name])
        result = HANDLERS[kind](call)
        shape, stated = self.builder.batch_shape(result), call.output.shape
        if stated and shape != stated and not call.output.dynamic:
            raise McugenError(f"its result is {shape_text(shape)}, but the file says {shape_text(stated)}")
        return self._rounded(result, call.output)
