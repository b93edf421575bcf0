"""Turns a float graph with quantise-dequantise pairs into the integer graph that it stands for."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from mcugen.importers.onnx.factors import runtime_rescale
from mcugen.importers.rounding import Snap
from mcugen.ir.graph import Graph, Input, InputScaling, Node
from mcugen.ir.numerics import SUM_LIMIT, Array, Quant, round_away
from mcugen.ir.op import Op
from mcugen.ir.ops import (
    Activation,
    Affine,
    AveragePool,
    Clip,
    Concat,
    Constant,
    Conv,
    Dense,
    Linear,
    Pad,
    Reshape,
    Softmax,
    Transpose,
    Window,
)
from mcugen.ir.ops.activation import table_inputs
from mcugen.ir.passes import run_passes
from mcugen.ir.passes.affines import fold_backward
from mcugen.ir.passes.scaling import split_input_scaling


class _StaysFloat(Exception):
    """Some tensor or weight has no 8-bit form in the file."""


def integer_graph(graph: Graph, *, bytes_in: Collection[str], bytes_out: Sequence[bool]) -> Graph | None:
    """None unless the file quantises everything, bar the input's scaling and a final activation or softmax."""
    if {node.op.quant.dtype for node in graph.nodes if isinstance(node.op, Snap)} != {"int8"}:
        return None
    graph = run_passes(graph, [fold_backward])  # a bias or batch norm before the next rounding belongs to its layer
    scalings = {}
    for source in graph.inputs:
        graph, scalings[source.name] = split_input_scaling(graph, source)
    try:
        return _Conversion(graph, scalings).graph(bytes_in, bytes_out)
    except _StaysFloat:
        return None


def _wanted(graph: Graph) -> dict[str, Quant | None]:
    """The rounding that each tensor meets next. Rounding before a clip, pool, pad or move gives the same."""
    wanted: dict[str, Quant | None] = {}
    for name in reversed(graph.shapes):
        met = {
            node.op.quant if isinstance(node.op, Snap) else wanted[node.name] if node.op.keeps_quant else None
            for node in graph.readers[name]
        }
        wanted[name] = met.pop() if len(met) == 1 and name not in graph.kept else None
    return wanted


class _Conversion:
    def __init__(self, graph: Graph, scalings: dict[str, InputScaling | None]) -> None:
        self.source, self.scalings, self.wanted = graph, scalings, _wanted(graph)
        self.nodes: list[Node] = []
        self.quants: dict[str, Quant] = {}
        self.names: dict[str, str] = {}  # from the float graph's to the integer graph's

    def graph(self, bytes_in: Collection[str], bytes_out: Sequence[bool]) -> Graph:
        inputs, outputs = [], []
        for source in self.source.inputs:
            name, scaling = source.name, self.scalings[source.name]
            if not (first := self.wanted[name]):
                raise _StaysFloat
            self.quants[name] = _unsigned(first) if name in bytes_in and not scaling else first
            self.names[name] = self._rescaled(name, first, f"{name}/signed")
            inputs.append(Input(name, source.shape, self.quants[name], scaling))
        for node in self.source.nodes:
            self.names[node.name] = self._convert(node, [self.names[name] for name in node.inputs])
        for output, is_unsigned in zip(self.source.outputs, bytes_out, strict=True):
            last = self.names[output.tensor]
            last = self._rescaled(last, _unsigned(self.quants[last]), f"{last}/unsigned") if is_unsigned else last
            if last in self.scalings:
                last = self._reshaped(last, self.source.shapes[last], output.tensor)
            outputs.append(replace(output, tensor=last))
        return Graph(tuple(inputs), tuple(self.nodes), tuple(outputs))

    def _emit(self, name: str, op: Op, inputs: list[str], quant: Quant) -> str:
        self.nodes.append(Node.of(name, op, tuple(inputs), quant))
        self.quants[name] = quant
        return name

    def _rescaled(self, source: str, quant: Quant, name: str) -> str:
        if self.quants[source] == quant:
            return source
        return self._emit(name, _tabulated(Activation("identity"), self.quants[source], quant), [source], quant)

    def _convert(self, node: Node, inputs: list[str]) -> str:
        op, quant = node.op, node.quant or self.wanted[node.name]
        if len(node.outputs) > 1:
            raise _StaysFloat
        if isinstance(op, Snap):
            return self._rescaled(inputs[0], op.quant, node.name)
        if op.keeps_quant:
            return self._moved(node, inputs)
        if not (quant := quant or self._tail_quant(node, inputs)):
            raise _StaysFloat
        if isinstance(op, Constant):
            return self._emit(node.name, Constant(quant.quantize(op.values)), [], quant)
        source = self.quants[inputs[0]]
        if isinstance(op, Affine | Linear):
            return self._weighted(node, inputs[0], quant)
        if isinstance(op, Activation):
            op = _tabulated(op, source, quant)
        elif not (isinstance(op, AveragePool) and source == quant):  # which divides, as the file does
            tensors = [replace(self.source.tensors[old], quant=self.quants[self.names[old]]) for old in node.inputs]
            op = op.quantized(tensors, [replace(self.source.tensors[node.name], quant=quant)])
        return self._emit(node.name, op, inputs, quant)

    def _moved(self, node: Node, inputs: list[str]) -> str:
        op, quant = node.op, self.quants[inputs[0]]
        numbers = op.bounds if isinstance(op, Clip) else [op.value] if isinstance(op, Pad) else []
        fits = all(math.isinf(number) or quant.dequantize(quant.quantize(number)) == number for number in numbers)
        if not fits or any(self.quants[name] != quant for name in inputs):
            if not (wanted := self.wanted[node.name]):
                raise _StaysFloat
            quant = wanted
            inputs = [self._rescaled(name, quant, f"{node.name}/rescale_{at}") for at, name in enumerate(inputs)]
        return self._emit(node.name, op, inputs, quant)

    def _tail_quant(self, node: Node, inputs: list[str]) -> Quant | None:
        """For a last activation or softmax that the file leaves in floats."""
        name = node.name
        while readers := self.source.readers[name]:
            if len(readers) > 1 or not isinstance(readers[0].op, Reshape | Transpose):
                return None
            name = readers[0].name
        if isinstance(node.op, Softmax):
            return node.op.result_quant(self.quants[inputs[0]], self.source.shapes[node.name][-1])
        if not isinstance(node.op, Activation):
            return None
        results = node.op.forward([self.quants[inputs[0]].dequantize(table_inputs(self.quants[inputs[0]]))])
        low, high = min(float(results.min()), 0.0), max(float(results.max()), 0.0)
        scale = (high - low) / 254 or 1.0
        return Quant("int8", scale, math.ceil(-low / scale) - 128)

    def _weighted(self, node: Node, source: str, quant: Quant) -> str:
        """Weights with a zero point can pass int8; they are then split over copies of the input."""
        shape, scale = self.source.shapes[node.inputs[0]], self.quants[source].scale
        op = _depthwise(node.op, scale, quant) if isinstance(node.op, Affine) else node.op
        assert isinstance(op, Conv | Dense)
        if op.step is None:
            raise _StaysFloat
        step = np.where(op.step == 0, quant.scale / scale / 256, np.abs(op.step.astype(np.float64)))
        parts = _in_int8(round_away((op.weight.T / step).T))
        groups = op.groups if isinstance(op, Conv) else 1
        if len(parts) > 1:
            source = self._reshaped(source, (math.prod(shape[:-1]), groups, shape[-1] // groups), f"{node.name}/split")
            source = self._emit(f"{node.name}/copies", Concat(2), [source] * len(parts), self.quants[source])
            shape = (*shape[:-1], shape[-1] * len(parts))
        is_map = isinstance(op, Dense) or len(shape) == 3
        if len(parts) > 1 or not is_map:
            source = self._reshaped(
                source, shape if is_map else (1, math.prod(shape[:-1]), shape[-1]), f"{node.name}/in"
            )
        bias = round_away(np.clip(op.bias / (step * scale), -SUM_LIMIT, SUM_LIMIT)).astype(np.int64)
        weight, rescale = np.concatenate(parts, axis=-1), runtime_rescale(self.quants[source], step, quant)
        name = self._emit(node.name, replace(op, weight=weight, bias=bias, rescale=rescale, step=None), [source], quant)
        return name if is_map else self._reshaped(name, self.source.shapes[node.name], f"{node.name}/out")

    def _reshaped(self, source: str, shape: tuple[int, ...], name: str) -> str:
        return self._emit(name, Reshape(shape), [source], self.quants[source])


def _unsigned(quant: Quant) -> Quant:
    return replace(quant, dtype="uint8", zero_point=quant.zero_point + 128)


def _tabulated(op: Activation, source: Quant, result: Quant) -> Activation:
    """Through float32, as the file computes it."""
    return replace(op, table=result.quantize(op.forward([source.dequantize(table_inputs(source))])))


def _depthwise(op: Affine, scale: float, result: Quant) -> Conv:
    """Each channel's integer weight is the one whose bias needs the least rounding."""
    matters = np.abs(op.gain) * scale * 256 > result.scale * 2.0**-12  # a smaller gain would need too large a bias
    gain, sizes = np.where(matters, op.gain, 0).astype(np.float64), np.arange(127, 0, -1)
    biases = (op.offset / np.where(matters, gain * scale, np.inf))[:, None] * sizes
    step = gain / sizes[np.argmin(np.abs(biases - np.rint(biases)) / sizes, axis=1)]
    return Conv(weight=gain.reshape(-1, 1, 1, 1), bias=op.offset, step=step, window=Window((1, 1)), groups=len(gain))


def _in_int8(weights: Array) -> list[Array]:
    """The fewest int8 arrays that add up to these integers."""
    if not np.abs(weights).max() <= 255:
        raise _StaysFloat
    parts: list[Array] = []
    while not parts or weights.any():
        parts.append(np.clip(weights, -128, 127).astype(np.int8))
        weights = weights - parts[-1]
    return parts
