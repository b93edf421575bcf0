"""An architecture as a Graph with fresh weights."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from mcugen import limits
from mcugen.errors import McugenError
from mcugen.ir import ops
from mcugen.ir.graph import INPUT, Graph, Input, Node
from mcugen.ir.numerics import Array
from mcugen.ir.op import Op
from mcugen.ir.ops.batch_norm import BatchNorm
from mcugen.ir.ops.dropout import Dropout
from mcugen.ir.ops.features import SAMPLES
from mcugen.ir.tensor import Shape, shape_text
from mcugen.ir.window import Pair
from mcugen.train import architecture as spec
from mcugen.train.features import FeatureInput

LEAKY_SLOPE = 0.1
READINGS = "input_values"
ACTIVATIONS: dict[spec.Function, Op] = {
    "relu": ops.Clip(),
    "relu6": ops.Clip(0.0, 6.0),
    "leaky_relu": ops.Activation("leaky_relu", LEAKY_SLOPE),
    "tanh": ops.Activation("tanh"),
    "sigmoid": ops.Activation("sigmoid"),
    "hard_swish": ops.Activation("hard_swish"),
    "softmax": ops.Softmax(),
}


def build_graph(
    architecture: spec.Architecture, shape: Shape, outputs: int, seed: int, signal: FeatureInput | None = None
) -> Graph:
    """The layers alone: this graph takes scaled inputs and, for a regression, gives scaled targets."""
    graph = _built(architecture, architecture.layers, shape, outputs, seed, signal)
    if not any(node.op.trained and node.op.macs(graph.shapes[node.name]) for node in graph.nodes):
        raise McugenError(f"{architecture.name} has no weights to train: add a dense or conv layer")
    return graph


def front_graph(architecture: spec.Architecture, shape: Shape, signal: FeatureInput | None) -> Graph:
    """All but the last layer."""
    return _built(architecture, architecture.layers[:-1], shape, 0, 0, signal)


def _built(
    architecture: spec.Architecture,
    layers: tuple[spec.LayerSpec, ...],
    shape: Shape,
    outputs: int,
    seed: int,
    signal: FeatureInput | None,
) -> Graph:
    builder = _Builder(shape, outputs, architecture.recipe.init == "glorot", np.random.default_rng([seed, 0]))
    if any(isinstance(layer, spec.FeatureLayer) for layer in architecture.layers):
        builder.take_signal(signal or FeatureInput(Input(INPUT, shape, SAMPLES)))
    seen: Counter[str] = Counter()
    for number, layer in enumerate(layers, 1):
        seen[layer.type] += 1
        name = layer.name or f"{layer.type}{seen[layer.type]}"
        try:
            builder.add_layer(name, layer, is_last=number == len(architecture.layers))
        except McugenError as error:
            raise McugenError(f"{architecture.name}: layer {name!r} ({layer.type}): {error}") from error
    graph = builder.graph()
    if unused := [node.name for node in graph.nodes[:-1] if not graph.readers[node.name]]:
        raise McugenError(
            f"{architecture.name}: no later layer reads {unused[0]!r}: remove it, or name it in `input` or `with`"
        )
    return graph


class _Builder:
    def __init__(self, shape: Shape, outputs: int, glorot: bool, random: np.random.Generator) -> None:
        self.outputs, self.glorot, self.random = outputs, glorot, random
        self.nodes: list[Node] = []
        self.shapes = {INPUT: shape}
        self.results = {INPUT: INPUT}  # each layer's last node
        self.tip = INPUT
        self.is_signal = len(shape) == 3 and shape[0] == 1
        self.weights = 0
        self.signal: FeatureInput | None = None

    def take_signal(self, signal: FeatureInput) -> None:
        """Features read its integers, and any other layer their real values."""
        self.signal = signal
        self._add(READINGS, ops.Dequantize())
        self.results[INPUT] = READINGS

    def graph(self) -> Graph:
        if not self.signal:
            return Graph.chain(self.shapes[INPUT], self.nodes)
        nodes = self.nodes if any(READINGS in node.inputs for node in self.nodes) else self.nodes[1:]
        return Graph.chain(self.shapes[INPUT], nodes, self.signal.quant, self.signal.source.scaling)

    @property
    def shape(self) -> Shape:
        return self.shapes[self.tip]

    def add_layer(self, name: str, layer: spec.LayerSpec, is_last: bool) -> None:
        if name in self.results:
            raise McugenError("its name is taken")
        if layer.input is not None:
            self.tip = self._result_of(layer.input)
        self._add_body(name, layer)
        if is_last:
            if math.prod(self.shape) != self.outputs:
                raise McugenError(
                    f"it gives {shape_text(self.shape)} values, but the data needs {self.outputs}: "
                    'end with { type = "dense" }, which takes its size from the data'
                )
            self._flatten(f"{name}_vector")
        if layer.activation == "softmax" and not is_last:
            raise McugenError("softmax can only end the last layer")
        if layer.activation:
            own_name = name if isinstance(layer, spec.ActivationLayer) else f"{name}_{layer.activation}"
            self._add(own_name, ACTIVATIONS[layer.activation])
        self.results[name] = self.tip

    def _add_body(self, name: str, layer: spec.LayerSpec) -> None:
        match layer:
            case spec.DenseLayer():
                self._flatten(f"{name}_flatten")
                weight = self._weights((layer.units or self.outputs, *self.shape))
                self._add(name, _with_bits(ops.Dense(weight=weight, bias=_zeros(len(weight))), layer.bits))
            case spec.Sliding():
                self._add(name, _with_bits(self._conv(layer), layer.bits))
            case spec.MaxPoolLayer():
                self._add(name, ops.MaxPool(self._pool_window(layer)))
            case spec.AveragePoolLayer():
                self._add(f"{name}_mean" if layer.trained else name, ops.AveragePool(self._pool_window(layer)))
                if layer.trained:
                    self._add(name, self._pool_weights(math.prod(self._pair(layer.size))))
            case spec.RecurrentLayer():
                self._add(name, self._recurrent(layer))
            case spec.PadLayer():
                rows, columns = self._pair(layer.size, unused=0)
                self._add(name, ops.Pad(((rows, rows), (columns, columns), (0, 0)), layer.value))
            case spec.DropoutLayer():
                self._add(name, Dropout(layer.rate))
            case spec.BatchNormLayer():
                channels = self.shape[-1]
                self._add(name, BatchNorm(_zeros(channels) + 1, _zeros(channels), _zeros(3, channels)))
            case spec.AddLayer():
                self._add(name, ops.Add(), self._result_of(layer.other))
            case spec.ConcatLayer():
                self._add(name, ops.Concat(len(self.shape) - 1), self._result_of(layer.other))
            case spec.TreeLayer():
                raise McugenError("trees have no weights, and are only made by training")
            case spec.FeatureLayer():
                assert self.signal
                if layer.input not in (None, INPUT):
                    raise McugenError("features are made of the network's input, and of no other layer")
                self.tip = INPUT
                self._add(name, self.signal.operator(layer))

    def _result_of(self, layer: str) -> str:
        if layer not in self.results:
            raise McugenError(f"it reads {layer!r}, but no earlier layer has that name")
        return self.results[layer]

    def _add(self, name: str, op: Op, *others: str) -> None:
        if name in self.shapes:
            raise McugenError(f"the name {name!r} is taken")
        inputs = (self.tip, *others)
        self.shapes[name] = op.shape(*(self.shapes[source] for source in inputs))
        limits.check("its result", math.prod(self.shapes[name]), limits.TENSOR_ELEMENTS, "elements")
        self.nodes.append(Node.of(name, op, inputs))
        self.tip = name

    def _flatten(self, name: str) -> None:
        if len(self.shape) > 1:
            self._add(name, ops.Reshape((math.prod(self.shape),)))

    def _pair(self, size: spec.Size | str, unused: int = 1) -> Pair:
        """Rows and columns. On a signal, one number is the columns alone."""
        if len(self.shape) != 3:
            raise McugenError(
                f"it needs an image or a signal, but gets a row of {shape_text(self.shape)} values: "
                "use dense layers (mlp), or --window for a sensor log"
            )
        if isinstance(size, str):
            return self.shape[0], self.shape[1]
        return (size[0], size[1]) if isinstance(size, tuple) else (unused if self.is_signal else size, size)

    def _padded(self, window: ops.Window, padding: str) -> ops.Window:
        return window.padded_same(self.shape) if padding == "same" else window

    def _pool_window(self, layer: spec.PoolLayer) -> ops.Window:
        window = ops.Window(self._pair(layer.size), self._pair(layer.stride or layer.size))
        return self._padded(window, layer.padding)

    def _pool_weights(self, area: int) -> ops.Affine:
        channels, reach = self.shape[-1], math.sqrt(6 / (area + 1))
        gain = self.random.uniform(-reach, reach, channels) if self.glorot else np.ones(channels)
        return ops.Affine(gain.astype(np.float32), _zeros(channels))

    def _conv(self, layer: spec.Sliding) -> ops.Conv:
        window = ops.Window(self._pair(layer.size), self._pair(layer.stride), dilation=self._pair(layer.dilation))
        channels, connected = self.shape[2], None
        if isinstance(layer, spec.DepthwiseLayer):
            filters, groups = channels * layer.multiplier, channels
        else:
            assert isinstance(layer, spec.ConvLayer)
            filters, groups = layer.filters or self.outputs, layer.groups
        if channels % groups or filters % groups:
            raise McugenError(f"its {channels} input maps and {filters} filters do not split into {groups} groups")
        weight = self._weights((filters, *window.size, channels // groups))
        if isinstance(layer, spec.ConvLayer) and layer.connections is not None:
            connected = _connection_table(layer.connections, filters, channels // groups)
            weight = np.where(connected[:, None, None, :], weight, 0)
        window = self._padded(window, layer.padding)
        return ops.Conv(weight=weight, bias=_zeros(filters), window=window, groups=groups, connected=connected)

    def _recurrent(self, layer: spec.RecurrentLayer) -> Op:
        if len(self.shape) != 3 or self.shape[0] != 1:
            raise McugenError(f"it needs steps in time, but gets {shape_text(self.shape)} values: use --window")
        kind, remembering = (ops.Gru, 0) if isinstance(layer, spec.GruLayer) else (ops.Lstm, 1)
        rows, bias = kind.gates * layer.units, _zeros(kind.gates, layer.units)
        # Units start with memories of any length up to the window's (Tallec and Ollivier's chrono initialisation).
        bias[remembering] = np.log(self.random.uniform(1, max(self.shape[1] - 1, 1), layer.units))
        if kind is ops.Lstm:
            bias[0] = -bias[remembering]
        return kind(
            steps=self.shape[1],
            input_weight=self._weights((rows, self.shape[2])),
            hidden_weight=self._weights((rows, layer.units)),
            bias=bias.ravel(),
            every_step=layer.every_step,
            backwards=layer.backwards,
        )

    def _weights(self, shape: Shape) -> Array:
        self.weights += math.prod(shape)
        limits.check("with it, the network", self.weights, limits.TRAINED_WEIGHTS, "weights")
        fan_in, fan_out = math.prod(shape[1:]), math.prod(shape[:-1])
        reach = math.sqrt(6 / (fan_in + fan_out) if self.glorot else 3 / fan_in)
        return self.random.uniform(-reach, reach, shape).astype(np.float32)


def _zeros(*shape: int) -> Array:
    return np.zeros(shape, np.float32)


def _with_bits(op: ops.Linear, bits: int | None) -> ops.Linear:
    """A `step` marks the layer for quantisation-aware training, which fills it in."""
    return replace(op, bits=bits, step=_zeros(len(op.weight)) + 1) if bits else op


def _connection_table(connections: tuple[tuple[int, ...], ...], filters: int, maps: int) -> Array:
    if len(connections) != filters or not all(row and min(row) >= 0 and max(row) < maps for row in connections):
        raise McugenError(f"`connections` needs {filters} lists of input maps, which are numbered 0 to {maps - 1}")
    table = np.zeros((filters, maps), bool)
    for row, inputs in zip(table, connections, strict=True):
        row[list(inputs)] = True
    return table
