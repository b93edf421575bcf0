"""Seeded graphs for testing generated C.

    Builder((9, 7, 3), "int8", seed=1).conv(5, (3, 3), padding="same", relu=True).max_pool().dense(4).graph()

Each method adds a layer after the last one, or after `source`; `builder.last` is its name. The builder runs
noise through every layer as it goes, and picks scales that keep the results lively.
"""

import itertools
import math
from dataclasses import replace

import numpy as np

from mcugen.ir import ops
from mcugen.ir.graph import INPUT, Graph, Input, Node, Output, Result, State
from mcugen.ir.model import Model
from mcugen.ir.numerics import Quant, Rescale
from mcugen.ir.ops import Window
from mcugen.ir.ops.gate_curve import RELU, Curve
from mcugen.ir.ops.micro_frontend import BANDS, FEATURES, NOISE
from mcugen.ir.tensor import Tensor
from mcugen.quantize.weights import quantize_operator
from mcugen.verify.probes import probe_inputs
from tests.random_trees import random_trees

PRECISIONS = ("int8", "int16", "float32")
WEIGHT_STYLES = ("random", "extreme", "highest", "lowest", "zero", "sparse", "dead", "huge", "4-bit", "2-bit")
RESCALE_STYLES = ("lively", "short", "power", "extreme")
ROUNDINGS = ("once", "twice")
FUNCTIONS = ("tanh", "sigmoid", "leaky_relu", "hard_swish", "identity")
CURVES = ("abs", "elu", "erf", "gelu", "gelu_tanh", "negate", "softplus", "softsign", "square", "swish")  # of any value
POSITIVE_CURVES = ("exp", "log", "power", "reciprocal", "rsqrt", "sqrt")
HARD_SIGMOID = Curve(gain=0.2, offset=0.5, low=0.0, high=1.0)
GATE_CURVES = (Curve("tanh"), RELU, Curve(low=0.0, high=6.0), Curve("elu", 1.0), Curve("softsign"), HARD_SIGMOID)
BITS = {"4-bit": 4, "2-bit": 2}


def random_weights(random, shape, style):
    """int8, output channels first."""
    by_output = (-1, *[1] * (len(shape) - 1))
    usual = np.clip(np.rint(random.normal(0, 40, shape)), -127, 127)
    match style:
        case "random":
            values = usual
        case "extreme":
            values = random.choice([-127, 127], shape)
        case "highest" | "lowest" | "zero":
            values = np.full(shape, {"highest": 127, "lowest": -128, "zero": 0}[style])
        case "sparse":
            values = usual * (random.random(shape) < 0.2)
        case "dead":  # whole filters, and whole inputs
            values = usual * (random.random(shape[0]) < 0.6).reshape(by_output) * (random.random(shape[-1]) < 0.8)
        case "huge":  # one channel
            huge = (np.arange(shape[0]) == random.integers(shape[0])).reshape(by_output)
            values = np.where(huge, 127, random.integers(-3, 4, shape))
        case _:
            values = random.integers(-(1 << BITS[style] - 1), 1 << BITS[style] - 1, shape)
    return values.astype(np.int8)


def random_rescale(random, factors, style, rounding):
    """`short` multipliers have 8 bits, `power` ones 1; `extreme` ones go from 0 to 2**30 among lively ones."""
    rescale = Rescale.of(factors, rounding)
    multiplier, shift = rescale.multiplier, rescale.shift
    if style in ("short", "power"):
        spare = 23 if style == "short" else 30
        multiplier = multiplier >> spare << spare
    elif style == "extreme":
        odd = random.random((2, len(shift))) < 0.4
        multiplier = np.where(odd[0], random.choice([0, 1, 1 << 30, (1 << 31) - 1], len(shift)), multiplier)
        shift = np.where(odd[1], random.choice([-31, -30, -1, 0, 1, 7, 30], len(shift)), shift)
    return Rescale(multiplier, shift, rounding)


def same_padding(shape, size, stride=(1, 1), dilation=(1, 1)):
    """TensorFlow's SAME: any odd row or column goes last."""
    totals = [
        max(
            (-(-shape[axis] // stride[axis]) - 1) * stride[axis] + (size[axis] - 1) * dilation[axis] + 1 - shape[axis],
            0,
        )
        for axis in (0, 1)
    ]
    return tuple(part for total in totals for part in (total // 2, total - total // 2))


class Builder:
    def __init__(self, shape, precision="int8", seed=0, *, input_type=None, zero_point=None, scaling=None):
        """`input_type` may be "uint8", which takes bytes. The input's zero point is random unless given."""
        self.precision, self.random = precision, np.random.default_rng(seed)
        self.inputs, self.states, self.nodes, self.quants, self.values = [], [], [], {}, {}  # stored, batch last
        self.input(shape, INPUT, input_type=input_type, zero_point=zero_point, scaling=scaling)

    def input(self, shape, name=None, *, input_type=None, zero_point=None, scaling=None):
        """A further input."""
        name, quant = name or f"input{len(self.inputs)}", None
        if self.precision != "float32":
            dtype = input_type or self.precision
            if zero_point is None:
                zero_point = int(self.random.integers(-128, 128)) if dtype == "int8" else 0
            quant = Quant(dtype, {"uint8": 1.0, "int8": 0.03, "int16": 0.0001}[dtype], zero_point)
        self.inputs.append(Input(name, tuple(shape), quant, scaling))
        return self._given(self.inputs[-1])

    def state(self, shape, quant=None, *, zeros=True):
        """A state, which keeps its value until `update` says otherwise. It starts as real zeros, or as noise."""
        name, real = f"state{len(self.states)}", self.random.normal(0, 1, shape).astype(np.float32)
        quant, real = quant or self._covering(2 * real), real * (not zeros)
        self.states.append(
            State(name, tuple(shape), quant, initial=quant.quantize(real) if quant else real, update=name)
        )
        return self._given(self.states[-1])

    def update(self, state, source=None):
        """The state takes this tensor at the end of each call."""
        source, last = self._like(source or self.last, self.quant(state)), self.last
        self.states, self.last = [replace(s, update=source) if s.name == state else s for s in self.states], last
        return self

    def _given(self, tensor):
        passing = Graph.chain(
            tensor.shape, [Node.of("x", ops.Reshape(tensor.shape), [INPUT], tensor.quant)], tensor.quant
        )
        self.values[tensor.name] = np.moveaxis(probe_inputs(Model(passing), 8), 0, -1)
        self.quants[tensor.name], self.last = tensor.quant, tensor.name
        return self

    def _like(self, source, quant):
        return source if self.quant(source) == quant else self.activation("identity", source=source, result=quant).last

    def graph(self, outputs=None):
        """`outputs` are tensors' names; by default the last layer's."""
        named = [Output(f"output{at or ''}", name) for at, name in enumerate(outputs or [self.nodes[-1].name])]
        return Graph(tuple(self.inputs), tuple(self.nodes), tuple(named), tuple(self.states)).with_nodes(self.nodes)

    def shape(self, source=None):
        return self.values[source or self.last].shape[:-1]

    def quant(self, source=None):
        return self.quants[source or self.last]

    def real(self, source=None):
        stored = self.values[source or self.last]
        return self.quant(source).dequantize(stored) if self.quant(source) else stored

    def add_node(self, op, sources, *quants):
        """One quant for each result. Further results have the layer's name, and then ":1", ":2"."""
        name, inputs = f"{op.kind}{len(self.nodes)}", [self.values[source] for source in sources]
        op.shapes(*map(self.shape, sources))
        outputs = tuple(Result(f"{name}:{at}" if at else name, quant) for at, quant in enumerate(quants))
        for (tensor, quant), values in zip(
            outputs, op.run(inputs, list(map(self.quant, sources)), quants), strict=True
        ):
            self.values[tensor] = np.broadcast_to(values, (*values.shape[:-1], self.values[INPUT].shape[-1]))
            self.quants[tensor] = quant
        self.nodes.append(Node(op, tuple(sources), outputs))
        self.last = name
        return self

    def apply(self, op, *sources):
        """Any float operator, in the builder's precision."""
        sources = sources or (self.last,)
        if self.precision == "float32":
            return self.add_node(op, sources, *[None] * len(op.shapes(*map(self.shape, sources))))
        inputs = [Tensor(name, self.shape(name), self.quant(name)) for name in sources]
        reals = op.run(list(map(self.real, sources)), [None] * len(sources), [None])
        fixed = inputs[0].quant if op.keeps_quant else op.fixed_result(inputs[0].quant, reals[0].shape[:-1])
        results = [Tensor("", real.shape[:-1], fixed or self._covering(real)) for real in reals]
        return self.add_node(quantize_operator(op, inputs, results), sources, *(result.quant for result in results))

    def signal(self, shape):
        """A further input of 16-bit integers, whatever the precision."""
        self.inputs.append(Input(f"input{len(self.inputs)}", tuple(shape), Quant("int16", 0.001, 0)))
        return self._given(self.inputs[-1])

    def features(self, op):
        return self.add_node(op, [self.last], self._covering(op.forward([self.real()])))

    def trees(self, **shape):
        real, source = self.real(), Tensor(self.last, self.shape(), self.quant())
        # A computed float that lies on a threshold may take either branch, by the order of its sum.
        beside = 1 if source.quant or not self.nodes else 1.003
        op = random_trees(self.random, real.reshape(source.size, -1).T * beside, **shape)
        if quant := self._covering(op.forward([real])):
            op = replace(op.quantized([source], [Tensor("", op.base.shape, quant)]), splits=op.splits)
        return self.add_node(op, [self.last], quant)

    def micro_frontend(self, hop=160, result=FEATURES):
        sound, noise = self.last, self.state((BANDS,), NOISE).last
        return self.add_node(ops.MicroFrontend(hop), [sound, noise], result, NOISE).update(noise, f"{self.last}:1")

    def _covering(self, real, relu=False):
        """Integers for nearly all of these real values, so that a few saturate."""
        if self.precision == "float32":
            return None
        low, high = np.quantile(real, [0.02, 0.98])
        low, high = 0 if relu else min(float(low), 0), max(float(high), 1e-3)
        if self.precision == "int16":
            return Quant("int16", float(np.float32(max(high, -low) / 32767)), 0)
        scale = float(np.float32((high - low) / 255))
        return Quant("int8", scale, int(np.clip(round(-128 - low / scale), -128, 127)))

    def _keeping(self, op, *sources):
        sources = [source or self.last for source in sources]
        return self.add_node(op, sources, self.quant(sources[0]))

    def _linear(self, make, shape, source, weights="random", rescale="lively", rounding="once", relu=False, mask=1):
        """With `relu`, an int8 result has its zero point at -128, as a trained model's has."""
        source, random, channels = source or self.last, self.random, shape[0]
        weight = (random_weights(random, shape, weights) * mask).astype(np.int8)
        quant, stored = self.quant(source), self.values[source]
        centered = (quant.center(stored) if quant else stored).astype(np.float64)
        sums = make(weight=weight, bias=np.zeros(channels)).sums(centered, weight.astype(np.float64))
        sums = np.moveaxis(sums, -2, 0).reshape(channels, -1)
        spread = np.where(sums.std(axis=1) > 1e-3, sums.std(axis=1), 100)
        bias = random.normal(0, 0.5, channels) * spread - sums.mean(axis=1) * (random.random(channels) < 0.8)
        gain = random.uniform(0.7, 1.4, channels) / spread  # to real values of about 1
        if not quant:
            scaled = weight * gain.reshape(-1, *[1] * (len(shape) - 1))
            op, result = make(weight=scaled.astype(np.float32), bias=(bias * gain).astype(np.float32)), None
        else:
            result = self._covering(random.normal(random.uniform(-1, 1), 1.5, 100), relu)
            if rescale == "extreme":
                huge = random.choice([-(1 << 31), (1 << 31) - 1, 1 << 24, -(1 << 40)], channels)
                bias = np.where(random.random(channels) < 0.15, huge, bias)
            factors = random_rescale(random, gain / result.scale, rescale, rounding)
            op = make(weight=weight, bias=bias.astype(np.int64), rescale=factors, bits=BITS.get(weights, 8))
        self.add_node(op, [source], result)
        return self.clip() if relu else self

    def dense(self, outputs, source=None, **numbers):
        """`numbers`: weights (a style), rescale (a style), rounding, relu. A map is flattened first."""
        if len(self.shape(source)) > 1:
            source = self.reshape((math.prod(self.shape(source)),), source).last
        return self._linear(ops.Dense, (outputs, *self.shape(source)), source, **numbers)

    def recurrent(self, kind, units, states=(), source=None, **fields):
        """An "lstm", "gru" or "rnn" along each row of a map. `fields` are the operator's."""
        make, source = ops.OPERATORS[kind], source or self.last
        _, steps, features = self.shape(source)

        def normal(deviation, *shape):
            return self.random.normal(0, deviation, (make.gates * units, *shape)).astype(np.float32)

        size = max(float(np.sqrt(np.mean(np.square(self.real(source), dtype=float)))), 1e-3)
        weights = {
            "input_weight": normal(1.5 / size / features**0.5, features),
            "hidden_weight": normal(0.7 / units**0.5, units),
            "bias": normal(0.5),
            "hidden_bias": normal(0.5) if kind == "gru" else None,
        }
        return self.apply(make(steps=steps, **weights | fields), source, *states)

    def micro_lstm(self, units, source=None, weights="random", cell_bits=12, **fields):
        """An LSTM with TFLite Micro's arithmetic, on int8 or int16."""
        source, random = source or self.last, self.random
        _, steps, features = self.shape(source)
        result = self._covering(random.uniform(-1, random.uniform(0.3, 1), 100))

        def layer(name, quant, length):
            spread = 40 * length**0.5 * (quant.high - quant.low) / 4
            factors = np.repeat(4096 / spread * 4 ** random.uniform(-1, 1.5, 4), units)
            weight = random_weights(random, (4 * units, length), weights)
            return {f"{name}_weight": weight, f"{name}_rescale": Rescale.of(factors, "twice")}

        fields |= layer("input", self.quant(source), features) | layer("hidden", result, units)
        bias = random.normal(0, random.choice([0, 50, 3000, 40_000]), 4 * units).astype(np.int64)
        op = ops.Lstm(steps=steps, bias=bias, micro_scale=2.0**-cell_bits, **fields)
        return self.add_node(op, [source], *op.state_quants(result)[: 1 + op.gives_cell])

    def _window(self, size, stride, padding, dilation, source):
        border = same_padding(self.shape(source), size, stride, dilation) if padding == "same" else padding
        return Window(tuple(size), tuple(stride), tuple(border), tuple(dilation))

    def conv(
        self, outputs, size=(3, 3), stride=(1, 1), padding=(0, 0, 0, 0), dilation=(1, 1), groups=1, *,
        connected=None, source=None, **numbers,
    ):  # fmt: skip
        """`padding` may be "same". `connected` is the share of map pairs in a random connection table."""
        window, depth = self._window(size, stride, padding, dilation, source), self.shape(source)[2] // groups
        table = None if connected is None else self.random.random((outputs, depth)) < connected

        def make(**constants):
            return ops.Conv(window=window, groups=groups, connected=table, **constants)

        mask = 1 if table is None else table[:, None, None, :]
        return self._linear(make, (outputs, *size, depth), source, mask=mask, **numbers)

    def depthwise(self, *window, multiplier=1, source=None, **options):
        """Takes `conv`'s arguments from `size` on."""
        channels = self.shape(source)[2]
        return self.conv(channels * multiplier, *window, groups=channels, source=source, **options)

    def max_pool(self, size=(2, 2), stride=None, padding=(0, 0, 0, 0), dilation=(1, 1), source=None):
        return self._keeping(ops.MaxPool(self._window(size, stride or size, padding, dilation, source)), source)

    def average_pool(
        self, size=None, stride=None, padding=(0, 0, 0, 0), *, count_padding=False, rounding=None, source=None
    ):
        """Global by default. With a `rounding` it rescales; without, it divides as TFLite Micro does."""
        size = size or self.shape(source)[:2]
        window = self._window(size, stride or size, padding, (1, 1), source)
        op = ops.AveragePool(window, window.padding if count_padding else (0, 0, 0, 0))
        if not (rounding and self.quant(source)):
            return self._keeping(op, source)
        result = self._covering(op.forward([self.real(source)]))
        factors = self.quant(source).scale / result.scale / op.distinct_divisors(self.shape(source))
        op = ops.AveragePool(window, op.counted, Rescale.of(factors, rounding))
        return self.add_node(op, [source or self.last], result)

    def clip(self, low=0.0, high=None, source=None):
        return self._keeping(ops.Clip(low, high), source)

    def activation(self, function="tanh", slope=0.1, source=None, result=None):
        op = ops.Activation(function, slope if function in ("leaky_relu", "elu", "power") else 0.0)
        result = result or self._covering(op.forward([self.real(source)]))
        return self.add_node(op.tabulated(self.quant(source), result) if result else op, [source or self.last], result)

    def softmax(self, log=False, micro=False, beta=1.0, source=None):
        """`micro` holds only where TFLite Micro's rounding can."""
        quant = self.quant(source)
        micro = bool(micro and quant and quant.dtype == "int8" and 2.0**-26 < quant.scale * beta < 15)
        op = ops.Softmax(log, beta, micro)
        result = quant and (ops.softmax.MICRO_RESULTS[log] if micro else op.result_quant(quant))
        return self.add_node(op, [source or self.last], result)

    def arg_max(self, **options):
        return self.add_node(ops.ArgMax(**options), [self.last], ops.arg_max.INDEX)

    def _binary(self, op, other, source):
        sources = [source or self.last, other]
        return self.add_node(op, sources, self._covering(op.forward(list(map(self.real, sources)))))

    def add(self, other, subtract=False, source=None):
        return self._binary(ops.Add(subtract), other, source)

    def multiply(self, other, source=None):
        return self._binary(ops.Multiply(), other, source)

    def constant(self, shape):
        real = self.random.normal(0, 1, shape).astype(np.float32)
        quant = self._covering(real)
        return self.add_node(ops.Constant(quant.quantize(real) if quant else real), [], quant)

    def concat(self, sources, axis=None):
        """Along the channels by default. The others are first brought to the first one's integers."""
        alike = [self._like(source, self.quant(sources[0])) for source in sources]
        return self._keeping(ops.Concat(len(self.shape(sources[0])) - 1 if axis is None else axis), *alike)

    def pad(self, widths, value=0.0, source=None):
        return self._keeping(ops.Pad(tuple(map(tuple, widths)), value), source)

    def slice(self, ranges, source=None):
        return self._keeping(ops.Slice.of(ranges), source)

    def gather(self, *indices, source=None):
        """Rows, columns and channels; None takes all."""
        return self._keeping(ops.Gather(*(None if each is None else np.array(each) for each in indices)), source)

    def resize(self, *size, source=None):
        """Bilinear, with half-pixel centres."""
        by_axis = zip(self.shape(source), size, strict=False)
        positions = (np.clip((np.arange(new) + 0.5) * old / new - 0.5, 0, old - 1) for old, new in by_axis)
        return self._keeping(ops.Resize(*positions), source)

    def interleave(self, stride, longer=(0, 0), crop=(0, 0), channels=4, groups=1):
        """After 1×1 convolutions. The first `longer` phases have their own; `crop` is cut from each side."""
        source, parts = self.last, []
        phases = (filter(None, (range(cut), range(cut, step))) for cut, step in zip(longer, stride, strict=True))
        kinds = list(itertools.product(*phases))
        for rows, columns in kinds:
            self.conv(len(rows) * len(columns) * channels, (1, 1), source=source)
            parts.append(self._like(self.last, self.quant(parts[0] if parts else None)))
        lengths = np.multiply(self.shape(source)[:2], stride)
        crop = np.minimum(crop, (lengths - 1) // 2)
        corners = tuple((int(rows[0] - crop[0]), int(columns[0] - crop[1])) for rows, columns in kinds)
        blocks = tuple((len(rows), len(columns)) for rows, columns in kinds)
        size = tuple((lengths - 2 * crop).tolist())
        return self._keeping(ops.Interleave(size, tuple(stride), corners, blocks, groups), *parts)

    def reshape(self, shape, source=None):
        return self._keeping(ops.Reshape(tuple(shape)), source)

    def transpose(self, axes, source=None):
        return self._keeping(ops.Transpose(tuple(axes)), source)


def small_cnn(precision="int8", seed=0):
    """Bytes in, three weighted layers, five scores out."""
    builder = Builder((10, 10, 1), precision, seed, input_type="uint8")
    return builder.conv(4).max_pool().activation("tanh").conv(6, relu=True).dense(5).graph()


def every_operator(precision="int8", seed=0):
    """Each operator once or more, with a residual sum and a branch."""
    builder = Builder((9, 8, 3), precision, seed)
    stem = builder.pad([(1, 0), (0, 1), (0, 0)], 0.5).conv(8, padding="same", relu=True, rounding="twice").last
    block = builder.depthwise((3, 3), padding="same").clip(0, 2).conv(8, (1, 1), weights="dead").add(stem).last
    gated = builder.average_pool(rounding="once").activation("sigmoid").multiply(block).last
    left = builder.conv(5, (3, 2), connected=0.6).max_pool().activation("tanh").last
    right = builder.average_pool((3, 3), (2, 2), source=gated).activation("hard_swish").last
    joined = builder.concat([left, right]).transpose((1, 0, 2)).dense(12, weights="4-bit").activation("leaky_relu").last
    return builder.add(builder.constant((12,)).last, subtract=True, source=joined).dense(5).softmax().graph()
