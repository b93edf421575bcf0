"""An .onnx file as a Model: an integer one if it is quantised throughout, and otherwise a float one."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from onnx import AttributeProto, NodeProto, TensorProto, helper, numpy_helper

from mcugen import limits
from mcugen.errors import McugenError
from mcugen.importers import rounding
from mcugen.importers.builder import Builder, Computed, Fixed, Operand, check_total
from mcugen.importers.finish import described
from mcugen.importers.onnx import classical, elementwise, folding, quantizers, selection, shapes, weighted
from mcugen.importers.onnx.call import Call
from mcugen.importers.onnx.classical import Label
from mcugen.importers.onnx.file import OnnxFile, declared_shape, domain_of, type_name
from mcugen.importers.onnx.flatten import branch_body, function_body, node_label
from mcugen.importers.onnx.qdq import integer_graph
from mcugen.importers.refusals import DAMAGE, Refusals, one_sample_if_possible, unsupported
from mcugen.ir.model import Model
from mcugen.ir.numerics import Quant

HANDLERS = classical.HANDLERS | elementwise.HANDLERS | selection.HANDLERS | shapes.HANDLERS | weighted.HANDLERS
SPECIAL = {"ArgMax", "Constant", "DequantizeLinear", "If", "LinearClassifier", "QuantizeLinear"}
KEEP_INTEGERS = folding.MOVES | {"MaxPool"}
FILE_NODES = 16 * limits.GRAPH_NODES  # most are folded away
Known = Operand | Label


def read_onnx(path: Path) -> Model:
    file = OnnxFile(path)
    shape = declared_shape(file.inputs[0])
    kinds = Counter(node.op_type for body in (file.graph, *file.proto.functions) for node in body.node)
    return one_sample_if_possible(
        lambda batch: _Import(file, batch).model(), shape, kinds["Conv"], kinds["Gemm"] + kinds["MatMul"]
    )


def _kind(node: NodeProto) -> str:
    is_standard = domain_of(node.domain) in ("", "ai.onnx.ml") or node.op_type in ("QuantizeLinear", "DequantizeLinear")
    return node.op_type if is_standard else f"{node.domain}.{node.op_type}"


class _Import:
    def __init__(self, file: OnnxFile, batch: int) -> None:
        self.file, self.refusals, source = file, Refusals(), file.inputs[0]
        self.builder = Builder(declared_shape(source), None, batch)
        self.known: dict[str, Known] = {tensor.name: Fixed(file.array(tensor)) for tensor in file.graph.initializer}
        self.known[source.name] = self.builder.input
        self.read = {info.name for info in file.graph.output}
        self.functions = {(body.domain, body.name, body.overload): body for body in file.proto.functions}
        # Tensors that the file holds as integers: with their scale, or for the input just their type.
        self.integers: dict[str, Quant | str] = {}
        self.input_is_quantised = False
        self.input_type = type_name(source.type.tensor_type.elem_type)
        if self.input_type not in ("float", "double"):
            self.integers[source.name] = self.input_type

    def model(self) -> Model:
        self.refusals.only_one("inputs", [info.name for info in self.file.inputs])
        self._run()
        outputs = [info.name for info in self.file.graph.output]
        labels = [found for name in outputs if isinstance(found := self.known.get(name), Label)]
        outputs = [name for name in outputs if not isinstance(self.known.get(name), Label)]
        self.refusals.only_one("outputs", outputs)
        if not outputs:
            self.refusals.add("its only output is a class index (ArgMax): export the scores, and call nerve_classify")
        self.refusals.check()
        model = self._finished(outputs[0])
        if labels:
            classes = labels[0].classes
            fits = len(classes) == model.graph.size(model.graph.output)
            return replace(model, task="classification", classes=classes if fits else ())
        return replace(model, task=model.task or "regression") if self.file.proto.producer_name == "skl2onnx" else model

    def _finished(self, name: str) -> Model:
        output, held = self.known[name], self.integers.get(name)
        assert not isinstance(output, Label)
        if isinstance(held, str):
            raise McugenError(f"{held} tensors are not supported")
        graph = self.builder.graph(output)
        bytes_in, bytes_out = self.input_type == "uint8", bool(held and held.dtype == "uint8")
        if integer := integer_graph(graph, bytes_in=bytes_in and self.input_is_quantised, bytes_out=bytes_out):
            return described(integer, self.builder)
        if held or self.input_is_quantised:
            raise McugenError("an integer input or output needs a model that is 8-bit throughout: give it float edges")
        return replace(described(rounding.float_graph(graph), self.builder), takes_bytes=bytes_in)

    def _run(self) -> None:
        pending, count = self._needed(list(self.file.graph.node)), len(self.file.graph.node)
        while pending:
            check_total("the file, with its functions written out,", count, FILE_NODES, "nodes")
            node = pending.pop()
            self.builder.start(node_label(node), map(self.known.get, node.input))
            with self.refusals.of(self.builder.label, _kind(node)):
                if body := self._body(node, f"{count}\0"):
                    pending += self._needed(body)
                    count += len(body)
                else:
                    self._convert(node)
                continue
            self._stand_in(node)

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
        return []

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
        call = Call(self.builder, inputs, attributes, self.file.opsets.get("", 1))
        self._follow_integers(node, kind)
        results: list[Known]
        if kind == "Constant":
            name, values = attributes.popitem()
            results = [Fixed(np.asarray(values, np.float32 if "float" in name else None))]
        elif kind in ("QuantizeLinear", "DequantizeLinear"):
            results = [self._quantize(node, call) if kind == "QuantizeLinear" else self._dequantize(node, call)]
        elif kind == "ArgMax":
            call.ignore("axis", "keepdims", "select_last_index")
            results = [Label()]
        elif kind == "LinearClassifier":
            results = [*classical.linear_classifier(call)]
        elif kind == "If":
            raise McugenError("its condition must be a constant")
        else:
            results = [HANDLERS[kind](call)]
        if attributes:
            raise McugenError(f"its attribute {next(iter(attributes))!r} is not supported")
        return results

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
                self.integers[node.output[0]] = held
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
            self.input_is_quantised = True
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
