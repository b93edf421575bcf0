"""An .onnx file as a Model: an integer one if it is quantised throughout, and otherwise a float one."""

import itertools
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from onnx import AttributeProto, NodeProto, TensorProto, helper, numpy_helper

from mcugen import limits
from mcugen.errors import McugenError
from mcugen.importers import rounding
from mcugen.importers.builder import Builder, Computed, Fixed, Operand, check_total
from mcugen.importers.edges import AS_IN_FILE, Edges
from mcugen.importers.onnx import (
    classical,
    elementwise,
    folding,
    quantizers,
    recurrent,
    reductions,
    selection,
    shapes,
    trees,
    upsampling,
    weighted,
)
from mcugen.importers.onnx.attention import attention
from mcugen.importers.onnx.call import Call
from mcugen.importers.onnx.classical import Label
from mcugen.importers.onnx.file import OnnxFile, declared_shape, domain_of, type_name
from mcugen.importers.onnx.flatten import branch_body, function_body, node_label
from mcugen.importers.onnx.qdq import integer_graph
from mcugen.importers.onnx.qlinear import qlinear_body
from mcugen.importers.recurrent.reroll import reroll
from mcugen.importers.recurrent.tidy import tidy
from mcugen.importers.refusals import DAMAGE, Refusals, one_sample_if_possible, unsupported
from mcugen.ir.model import Model
from mcugen.ir.numerics import Quant
from mcugen.ir.passes.spelled_out import fuse_spelled_out
from mcugen.ir.tensor import Shape, Tensor

HANDLERS = classical.HANDLERS | elementwise.HANDLERS | selection.HANDLERS | shapes.HANDLERS | weighted.HANDLERS
HANDLERS |= reductions.HANDLERS | {"Attention": attention} | upsampling.HANDLERS
HANDLERS |= recurrent.HANDLERS | trees.HANDLERS
CLASSIFIERS = {"LinearClassifier": classical.linear_classifier, "TreeEnsembleClassifier": trees.classifier}
SPECIAL = {"ArgMax", "Constant", "DequantizeLinear", "If", "QuantizeLinear", *CLASSIFIERS}
KEEP_INTEGERS = folding.MOVES | {"MaxPool"} | selection.HANDLERS.keys() - {"Pad"}
FILE_NODES = 16 * limits.GRAPH_NODES  # most are folded away
Known = Operand | Label


def read_onnx(path: Path, edges: Edges = AS_IN_FILE) -> Model:
    file = OnnxFile(path)
    shapes = edges.shapes({info.name: declared_shape(info) for info in file.inputs})
    made = {name for node in file.graph.node for name in node.output}
    by_label = {node_label(node): node.output[0] for node in file.graph.node if node.output}
    chosen = edges.chosen_outputs([info.name for info in file.graph.output], made | by_label.keys())
    outputs = [name if name in made else by_label.get(name, name) for name in chosen]
    kinds = Counter(node.op_type for body in (file.graph, *file.proto.functions) for node in body.node)
    return one_sample_if_possible(
        lambda batch: _Import(file, shapes, outputs, batch).model(),
        shapes,
        kinds["Conv"] + kinds["QLinearConv"],
        kinds["Gemm"] + kinds["MatMul"] + kinds["QGemm"] + kinds["QLinearMatMul"],
    )


def _kind(node: NodeProto) -> str:
    is_standard = domain_of(node.domain) in ("", "ai.onnx.ml") or node.op_type in ("QuantizeLinear", "DequantizeLinear")
    return node.op_type if is_standard else f"{node.domain}.{node.op_type}"


class _Import:
    def __init__(self, file: OnnxFile, shapes: list[Shape], outputs: list[str], batch: int) -> None:
        self.file, self.outputs, self.refusals = file, outputs, Refusals()
        self.input_types = {info.name: type_name(info.type.tensor_type.elem_type) for info in file.inputs}
        self.builder = Builder(list(map(Tensor, self.input_types, shapes)), batch)
        self.known: dict[str, Known] = {tensor.name: Fixed(file.array(tensor)) for tensor in file.graph.initializer}
        self.known.update(zip(self.input_types, self.builder.inputs, strict=True))
        self.read = set(outputs)
        self.functions = {(body.domain, body.name, body.overload): body for body in file.proto.functions}
        # Tensors that the file holds as integers: with their scale, or for an input just their type.
        self.integers: dict[str, Quant | str] = {
            name: dtype for name, dtype in self.input_types.items() if dtype not in ("float", "double")
        }
        self.quantised_inputs: set[str] = set()  # by the builder's names

    def model(self) -> Model:
        self._run()
        labels = [found for name in self.outputs if isinstance(found := self.known.get(name), Label)]
        outputs = [name for name in self.outputs if not isinstance(self.known.get(name), Label)]
        if not outputs:
            self.refusals.add("its only output is a class index (ArgMax): export the scores, and call nerve_classify")
        self.refusals.check()
        model = self._finished(outputs)
        if labels:
            classes = labels[0].classes
            fits = len(classes) == model.graph.output_tensors[0].size
            return model.with_head(task="classification", classes=classes if fits else ())
        regresses = any(node.op_type == "TreeEnsembleRegressor" for node in self.file.graph.node)
        regresses = self.file.proto.producer_name == "skl2onnx" or (regresses and not model.classifies)
        return model.with_head(task=model.task or "regression") if regresses else model

    def _finished(self, names: list[str]) -> Model:
        held = [self.integers.get(name) for name in names]
        if plain := [dtype for dtype in held if isinstance(dtype, str)]:
            raise McugenError(f"{plain[0]} tensors are not supported")
        found = [(name, self.known[name]) for name in names]
        graph = self.builder.graph([(name, value) for name, value in found if not isinstance(value, Label)])
        graph = fuse_spelled_out(graph)
        graph = tidy(reroll(graph))
        takes_bytes = [dtype == "uint8" for dtype in self.input_types.values()]
        unsigned = {source.name for source in itertools.compress(graph.inputs, takes_bytes)} & self.quantised_inputs
        bytes_out = [isinstance(quant, Quant) and quant.dtype == "uint8" for quant in held]
        if integer := integer_graph(graph, bytes_in=unsigned, bytes_out=bytes_out):
            return self.builder.model(integer, [False] * len(takes_bytes))
        if any(held) or self.quantised_inputs:
            raise McugenError("an integer input or output needs a model that is 8-bit throughout: give it float edges")
        return self.builder.model(rounding.float_graph(graph), takes_bytes)

    def _run(self) -> None:
        pending, count = self._needed(list(self.file.graph.node)), len(self.file.graph.node)
        while pending:
            check_total("the file, with its functions written out,", count, FILE_NODES, "nodes")
            node = pending.pop()
            self.builder.start(node_label(node), map(self.known.get, node.input))
            with self.refusals.of(self.builder.label, _kind(node), partial(self._shape, node)):
                if body := self._body(node, f"{count}\0"):
                    pending += self._needed(body)
                    count += len(body)
                else:
                    self._convert(node)
                continue
            self._stand_in(node)

    def _shape(self, node: NodeProto) -> Shape:
        found = self.known.get(next(iter(node.output), ""))
        return found.shape if isinstance(found, Computed | Fixed) else ()

    def _needed(self, nodes: list[NodeProto]) -> list[NodeProto]:
        """The nodes that lead to the outputs, last first. An If may read anything before it."""
        found, all_needed = [], False
        for node in reversed(nodes):
            if all_needed or self.read.intersection(node.output):
                found.append(node)
                self.read.update(filter(None, node.input))
                all_needed |= node.op_type == "If"
        return found

    def _body(self, node: NodeProto, scope: str) -> list[NodeProto]:
        if function := self.functions.get((node.domain, node.op_type, node.overload)):
            for entry in function.opset_import:
                self.file.opsets.setdefault(domain_of(entry.domain), entry.version)
            self.file.reserve("its function", (function.ByteSize() // 4,))
            return function_body(node, function, scope)
        if _kind(node) == "If" and isinstance(condition := self.known.get(node.input[0]), Fixed):
            branches = {attribute.name: attribute.g for attribute in node.attribute}
            return branch_body(node, branches["then_branch" if condition.values.item() else "else_branch"])
        held = next(filter(None, map(self.integers.get, node.input)), None)
        return qlinear_body(node, _kind(node), scope, held, self.file.opsets.get("", 1))

    def _convert(self, node: NodeProto) -> None:
        kind, inputs = _kind(node), [self.known.get(name) for name in node.input]
        missing = [name for name in node.input if name and name not in self.known]
        is_constant = not missing and all(isinstance(tensor, Fixed | None) for tensor in inputs)
        if kind == "CastLike" and isinstance(inputs[0], Fixed) and not isinstance(inputs[1], Fixed):
            inputs[1], is_constant = Fixed(np.zeros(1, np.float32)), True
        results: list[Known]
        if any(isinstance(tensor, Label) for tensor in inputs):
            results = [classical.follow_label(kind, inputs)]
        elif is_constant and kind in folding.FOLDED:
            results = [*folding.fold(self.file, node, [t if isinstance(t, Fixed) else None for t in inputs])]
        elif kind not in HANDLERS and kind not in SPECIAL and not (missing and kind in folding.FOLDED):
            raise unsupported(kind)
        elif missing:
            if not self.refusals:
                raise McugenError(f"it reads {missing[0]!r}, which no earlier node gives")
            return
        else:
            results = self._call(node, [None if isinstance(tensor, Label) else tensor for tensor in inputs])
        self.known.update(zip(node.output, results, strict=False))
        if self.read.intersection(node.output[len(results) :]):
            raise McugenError("only its first result is supported")

    def _call(self, node: NodeProto, inputs: list[Operand | None]) -> list[Known]:
        kind, attributes = _kind(node), {attribute.name: self._attribute(attribute) for attribute in node.attribute}
        call = Call(self.builder, inputs, attributes, self.file.opsets.get("", 1), len(node.output))
        self._follow_integers(node, kind)
        results: list[Known]
        if kind == "Constant":
            name, values = attributes.popitem()
            results = [Fixed(np.asarray(values, np.float32 if "float" in name else None))]
        elif kind in ("QuantizeLinear", "DequantizeLinear"):
            results = [self._quantize(node, call) if kind == "QuantizeLinear" else self._dequantize(node, call)]
        elif kind == "ArgMax":
            index = reductions.index_of_best(True, call)
            results = [Label() if index.size == 1 and self._is_label(node) else index]
        elif kind in CLASSIFIERS:
            results = [*CLASSIFIERS[kind](call)]
        elif kind == "If":
            raise McugenError("its condition must be a constant")
        else:
            results = [*found] if isinstance(found := HANDLERS[kind](call), list) else [found]
        if attributes:
            raise McugenError(f"its attribute {next(iter(attributes))!r} is not supported")
        return results

    def _is_label(self, node: NodeProto) -> bool:
        """A classifier's best class, beside its scores: `nerve_classify` gives it."""
        names = any(other.op_type == "ArrayFeatureExtractor" for other in self.file.graph.node)
        return names or (len(self.outputs) == 2 and node.output[0] in self.outputs)

    def _attribute(self, attribute: AttributeProto) -> Any:
        if (value := helper.get_attribute_value(attribute)) is None:
            raise McugenError(f"its attribute {attribute.name!r} has no value")
        if isinstance(value, TensorProto):
            return self.file.array(value)
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def _follow_integers(self, node: NodeProto, kind: str) -> None:
        """Integers may be moved about, and the input's cast to float, but not computed with."""
        for held in filter(None, map(self.integers.get, node.input)):
            if kind in KEEP_INTEGERS:
                self.integers |= dict.fromkeys(node.output, held)
            elif not (kind in ("DequantizeLinear", "Shape") or (kind == "Cast" and isinstance(held, str))):
                raise McugenError(f"{held if isinstance(held, str) else held.dtype} tensors are not supported")

    def _quantize(self, node: NodeProto, call: Call) -> Operand:
        if isinstance(call.tensor(0), Fixed):
            return quantizers.quantize_constant(call)
        quant = self.integers[node.output[0]] = quantizers.activation_quant(call)
        return rounding.snapped(self.builder, call.value, quant)

    def _dequantize(self, node: NodeProto, call: Call) -> Operand:
        call.choice("output_dtype", 0, TensorProto.FLOAT)
        if isinstance(call.tensor(0), Fixed):
            return quantizers.dequantize_constant(call)
        held = self.integers.get(node.input[0])
        if isinstance(held, str):
            self.quantised_inputs.add(self.builder.origin(call.value))
            return rounding.snapped(self.builder, call.value, quantizers.activation_quant(call, held))
        stated = quantizers.activation_quant(call, None if call.has(2) or not held else held.dtype)
        if stated != held and not self.refusals:
            raise McugenError("its scale and zero point must be those that its input was quantised with")
        return call.value

    def _stand_in(self, node: NodeProto) -> None:
        """Give a refused node's results their shapes, where ONNX knows them."""
        types, data = {}, {}
        if not any(isinstance(self.known.get(name), Computed) for name in node.input):
            return
        try:
            for name in filter(None, node.input):
                tensor = self.known[name]
                if isinstance(tensor, Label) or any(attribute.HasField("g") for attribute in node.attribute):
                    return
                dtype = tensor.values.dtype if isinstance(tensor, Fixed) else np.dtype(np.float32)
                shape = self.builder.batch_shape(tensor)
                types[name] = helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(dtype), shape)
                if isinstance(tensor, Fixed) and tensor.values.size <= folding.SHAPE_DATA:
                    data[name] = numpy_helper.from_array(tensor.values)
            for name, shape in folding.result_shapes(self.file, node, types, data).items():
                self.known[name] = self.builder.placeholder(shape, None)
        except DAMAGE:
            return
