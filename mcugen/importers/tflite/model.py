"""A .tflite file as a Model. Each tensor keeps its type, so integer layers give TFLite Micro's bytes."""

import copy
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from mcugen.errors import McugenError
from mcugen.importers.builder import Builder, Computed, Operand, TooLarge
from mcugen.importers.edges import AS_IN_FILE, Edges
from mcugen.importers.recurrent.reroll import reroll
from mcugen.importers.recurrent.tidy import tidy, with_constants_folded
from mcugen.importers.refusals import Refusals, one_sample_if_possible, unsupported
from mcugen.importers.tflite import arithmetic, folding, lists, loops, lstm, moves, upsampling, variables
from mcugen.importers.tflite.dilation import with_dilations
from mcugen.importers.tflite.file import Operator, TfliteFile
from mcugen.importers.tflite.operators import HANDLERS as LAYERS
from mcugen.importers.tflite.operators import Call
from mcugen.ir.model import Model
from mcugen.ir.names import Names
from mcugen.ir.ops import Dequantize
from mcugen.ir.passes import run_passes
from mcugen.ir.passes.conversions import tabulate_floats, with_integer_edges
from mcugen.ir.passes.spelled_out import fuse_spelled_out
from mcugen.ir.tensor import Shape, Tensor, shape_text

HANDLERS = {**LAYERS, **arithmetic.HANDLERS, **moves.HANDLERS, **upsampling.HANDLERS}
TAKE_UINT8 = {"DEQUANTIZE", "EXPAND_DIMS", "QUANTIZE", "RESHAPE", "SQUEEZE"}  # it occurs round an int8 model
# Those that give TFLite Micro's bytes on int16 too, as do all that only move values.
TAKE_INT16 = {
    *("ADD", "AVERAGE_POOL_2D", "CONCATENATION", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "LEAKY_RELU"),
    *("LOGISTIC", "MAXIMUM", "MAX_POOL_2D", "MEAN", "MINIMUM", "MUL", "PAD", "PADV2", "REDUCE_MAX", "RELU", "RELU6"),
    *("RELU_0_TO_1", "RELU_N1_TO_1", "SOFTMAX", "SUB", "TANH", "TRANSPOSE", *TAKE_UINT8, *moves.HANDLERS),
    *arithmetic.TAKE_INT16,
    *upsampling.HANDLERS,
}
# How many of an operator's first inputs hold real values, where that is more than one. None stands for all.
REAL_OPERANDS: dict[str, int | None] = (
    dict.fromkeys(
        ("ADD", "CONV_2D", "DEPTHWISE_CONV_2D", "DIV", "FULLY_CONNECTED", "MAXIMUM", "MINIMUM", "MUL", "PRELU", "SUB"),
        2,
    )
    | {"CONCATENATION": None, "PACK": None, "SPLIT": 0, "TRANSPOSE_CONV": 0}
    | arithmetic.REAL_OPERANDS
)


def read_tflite(content: bytes, edges: Edges = AS_IN_FILE) -> Model:
    file = TfliteFile(content)
    if not file.inputs or not file.outputs:
        raise McugenError("it has no input or no output")
    names = [info.name for info in file.tensors]
    by_name = {name: index for index, name in enumerate(names)} | {names[index]: index for index in file.outputs}
    chosen = edges.chosen_outputs([names[index] for index in file.outputs], by_name)
    outputs = [by_name[name] for name in chosen] if edges.outputs else file.outputs
    operators = _needed(with_dilations(file), outputs)
    taken = Names()
    declared = {taken.fresh(names[index]): file.tensors[index].declared_shape for index in file.inputs}
    shapes = dict(zip(file.inputs, edges.shapes(declared), strict=True))
    kinds = Counter(operator.kind for operator in operators)
    return one_sample_if_possible(
        lambda batch: _Import(file, shapes, batch).model(operators, outputs),
        list(shapes.values()),
        kinds["CONV_2D"] + kinds["DEPTHWISE_CONV_2D"],
        kinds["FULLY_CONNECTED"],
    )


def _needed(operators: list[Operator], outputs: list[int]) -> list[Operator]:
    """The operators that lead to an output, or that change state."""
    needed, found = set(outputs), []
    for operator in reversed(operators):
        if needed.intersection(operator.outputs) or not operator.outputs:
            found.append(operator)
            needed.update(operator.inputs)
    return found[::-1]


class _Import:
    def __init__(self, file: TfliteFile, shapes: dict[int, Shape], batch: int) -> None:
        self.file, self.refusals = file, Refusals()
        sources = [file.tensors[index] for index in shapes]
        inputs = [Tensor(info.name, shape, info.quant) for info, shape in zip(sources, shapes.values(), strict=True)]
        self.builder = Builder(inputs, batch)
        self.tensors: dict[int, Operand] = dict(zip(shapes, self.builder.inputs, strict=True))
        self.takes_bytes = [info.dtype == "uint8" and not info.quant for info in sources]
        self.variables = variables.Variables(file, self.builder)

    def model(self, operators: list[Operator], outputs: list[int]) -> Model:
        for operator in operators:
            label = self.file.tensors[operator.outputs[0]].name if operator.outputs else operator.kind
            with self.refusals.of(label, operator.kind, partial(self._shape, operator)):
                self._convert(operator, label)
        self.refusals.check()
        graph = self.builder.graph([(self.file.tensors[index].name, self._tensor(index)) for index in outputs])
        graph = fuse_spelled_out(graph)
        if any(operator.kind == "WHILE" for operator in operators):
            graph = with_constants_folded(graph)
        graph = tidy(reroll(graph))
        if any(isinstance(node.op, Dequantize) for node in graph.nodes):
            graph = run_passes(graph, [tabulate_floats])
        return self.builder.model(with_integer_edges(graph), self.takes_bytes)

    def _shape(self, operator: Operator) -> Shape:
        return self.file.tensors[operator.outputs[0]].shape if operator.outputs else ()

    def _tensor(self, index: int) -> Operand:
        if index not in self.tensors:
            info = self.file.tensors[index]
            if info.data is not None:
                self.tensors[index] = info.fixed()
            elif self.refusals:
                self.tensors[index] = self.builder.placeholder(info.shape, info.quant)
            else:
                raise McugenError(f"it reads {info.name!r}, which no earlier operator gives")
        return self.tensors[index]

    def _recurrence(self, operator: Operator, label: str) -> list[Operand]:
        inputs = list(map(self._tensor, operator.inputs if operator.kind == "WHILE" else operator.inputs[:1]))
        self.builder.start(label, inputs)
        if operator.kind == "WHILE":
            return loops.while_loop(self.file, operator, self.builder, inputs, self._inline)
        return [lstm.fused_lstm(self.file, operator, self.builder, *inputs)] if operator.kind == lstm.KIND else inputs

    def _inline(
        self, file: TfliteFile, operators: Sequence[Operator], given: dict[int, Operand], builder: Builder
    ) -> Callable[[int], Operand]:
        inner = copy.copy(self)
        inner.file, inner.tensors, inner.builder, inner.refusals = file, given, builder, Refusals()
        for operator in operators:
            try:
                if operator.kind in variables.KINDS:
                    raise unsupported(operator.kind)
                inner._convert(operator, builder.label)
            except TooLarge:
                raise
            except McugenError as error:
                raise McugenError(f"{ascii(operator.kind)[1:-1]}: {error}") from error
        return inner._tensor

    def _convert(self, operator: Operator, label: str) -> None:
        if operator.kind in variables.KINDS:
            self.builder.start(label, ())
            results = self.variables.convert(operator, next(map(self._tensor, operator.inputs[1:]), None))
            self.tensors.update(zip(operator.outputs, results, strict=False))
            return
        if operator.kind in ("WHILE", lstm.KIND, *lists.AS_THEY_ARE):
            self.tensors.update(zip(operator.outputs, self._recurrence(operator, label), strict=True))
            return
        if operator.kind not in (*HANDLERS, *folding.ARITHMETIC, *lists.ARITHMETIC):
            read = (self.file.tensors[index] for index in operator.inputs if index >= 0)
            raise unsupported(operator.kind, [info.name for info in read if info.data is None])
        outputs = [self.file.tensors[index] for index in operator.outputs]
        infos = [None if index < 0 else self.file.tensors[index] for index in operator.inputs]
        for info in filter(None, (*infos, *outputs)):
            info.check()
        self.builder.start(label, [Computed.of("", info.shape) for info in infos if info])
        inputs = [None if index < 0 else self._tensor(index) for index in operator.inputs]
        call = Call(self.builder, inputs, infos, outputs, operator.options, operator.window)
        folded = folding.fold(operator.kind, call)
        self.tensors.update(zip(operator.outputs, folded or _compute(operator.kind, call), strict=True))


def _compute(kind: str, call: Call) -> list[Operand]:
    if kind not in HANDLERS:
        raise unsupported(kind)
    computed = [info for value, info in zip(call.inputs, call.infos, strict=True) if isinstance(value, Computed)]
    for info in filter(
        None, (*(() if kind in arithmetic.GIVE_INDICES else call.outputs), *(computed if kind != "CAST" else ()))
    ):
        if not (info.dtype == "float32" or (info.quant and (info.dtype != "uint8" or kind in TAKE_UINT8))):
            raise McugenError(f"{info.dtype} tensors are not supported: convert the model to float32 or int8")
    if kind not in TAKE_INT16 and any(info and info.dtype == "int16" for info in (*computed[:1], call.output)):
        raise McugenError("int16 tensors are not supported here: convert the model to float32 or int8")
    for constant in (info for info in call.infos[: REAL_OPERANDS.get(kind, 1)] if info and info.data is not None):
        constant.check_scaled()
    call.builder.result = call.output.quant
    results: list[Operand] = [*found] if isinstance(found := HANDLERS[kind](call), list) else [found]
    for result, info in zip(results, call.outputs, strict=True):
        if info.shape and (shape := call.builder.batch_shape(result)) != info.shape and not info.dynamic:
            raise McugenError(f"its result is {shape_text(shape)}, but the file says {shape_text(info.shape)}")
    return results
