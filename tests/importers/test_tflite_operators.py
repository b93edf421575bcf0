"""Each TFLite operator against TFLite Micro: int8 to the byte, and float32 within rounding."""

import os

import numpy as np
import pytest

from mcugen.importers.tflite.model import read_tflite
from mcugen.ir import interpreter
from tests.importers.oracles import run_micro
from tests.importers.tflite_files import Operator, Tensor, constant, tflite_bytes

ROUNDS = int(os.environ.get("IMPORT_ROUNDS", 40))
SAME, VALID = 0, 1
LAST_BIT_SEEDS = {"MUL": [181], "MEAN": [263], "HARD_SWISH": [1452]}  # a factor in float32 would fail these
ROUND_SCALES = np.outer([0.001, 0.01, 0.1, 1], [1, 2, 3, 4, 6]).ravel()


class Maker:
    """Random tensors and operators, in int8 or float32."""

    def __init__(self, seed, dtype):
        self.random, self.is_integer = np.random.default_rng(seed), dtype == "int8"
        self.style = [0, 1, 0, 1, 2][seed % 5]

    def number(self, low, high):
        return int(self.random.integers(low, high + 1))

    def scale(self, low=0.002, high=0.5):
        if self.style == 1:  # round ratios put results next to halves, where a factor's last bit decides
            return float(self.random.choice([scale for scale in ROUND_SCALES if low <= scale <= high]))
        if self.style == 2:  # powers of two put them on halves
            return 2.0 ** self.number(int(np.log2(low)), int(np.log2(high)))
        return float(np.exp(self.random.uniform(np.log(low), np.log(high))))

    def tensor(self, shape, scale=None, zero_point=None):
        if not self.is_integer:
            return Tensor(shape)
        return Tensor(
            shape, "int8", scale or self.scale(), self.number(-128, 127) if zero_point is None else zero_point
        )

    def like(self, tensor, shape=None):
        return self.tensor(shape or tensor.shape, tensor.scale, tensor.zero_point)

    def values(self, shape, dtype=None):
        if (dtype or ("int8" if self.is_integer else "float32")) == "float32":
            return self.random.normal(0, 2, shape).astype(np.float32)
        return self.random.integers(0, 256, shape).astype(dtype or "int8")

    def filled(self, tensor):
        tensor.data = self.values(tensor.shape)
        return tensor

    def map(self):
        return self.tensor((1, self.number(5, 9), self.number(5, 9), 2 * self.number(1, 3)))

    def weighted(self, source, shape, axis, result_shape):
        """The inputs and the result of a layer with weights."""
        channels = shape[axis]
        if not self.is_integer:
            return [source, self.filled(Tensor(shape)), self.filled(Tensor((channels,)))], Tensor(result_shape)
        scales = np.float32([self.scale(0.002, 0.02) for _ in range(channels if self.number(0, 1) else 1)])
        weights = constant(self.values(shape), "int8", scales, axis=axis)
        bias = constant(self.random.integers(-9000, 9000, channels), "int32", scales * np.float32(source.scale))
        return [source, weights, bias], self.tensor(result_shape, source.scale * self.scale(0.5, 8))

    def window(self, source, size, dilation=(1, 1)):
        """Options, and the result's height and width."""
        padding, stride = self.number(SAME, VALID), (self.number(1, 3), self.number(1, 3))
        lost = (np.array(size) - 1) * dilation * (padding == VALID)
        options = {"Padding": padding, "StrideH": stride[0], "StrideW": stride[1], **self.fused()}
        return options, tuple(-((lost - source.shape[1:3]) // stride))

    def fused(self):
        return {"FusedActivationFunction": self.number(0, 3)}


def convolution(make, kind):
    source, size = make.map(), (make.number(1, 3), make.number(1, 3))
    dilation, depth = (make.number(1, 2), make.number(1, 2)), source.shape[3]
    options, placements = make.window(source, size, dilation)
    options |= {"DilationHFactor": dilation[0], "DilationWFactor": dilation[1]}
    if kind == "CONV_2D":
        inputs, result = make.weighted(source, (4, *size, depth // make.number(1, 2)), 0, (1, *placements, 4))
        return [Operator(kind, inputs, result, "Conv2DOptions", options)]
    options["DepthMultiplier"] = make.number(1, 3)
    channels = depth * options["DepthMultiplier"]
    inputs, result = make.weighted(source, (1, *size, channels), 3, (1, *placements, channels))
    return [Operator(kind, inputs, result, "DepthwiseConv2DOptions", options)]


def fully_connected(make, kind):
    rows, width, keep = make.number(1, 3), make.number(1, 40), make.number(0, 1)
    inputs, result = make.weighted(make.tensor((1, rows, width)), (300, width), 0, (1, rows, 300)[1 - keep :])
    inputs = inputs if make.number(0, 3) else [*inputs[:2], None]
    return [Operator(kind, inputs, result, "FullyConnectedOptions", {"KeepNumDims": keep, **make.fused()})]


def pool(make, kind):
    source, size = make.map(), (make.number(1, 4), make.number(1, 4))
    options, placements = make.window(source, size)
    options |= {"FilterHeight": size[0], "FilterWidth": size[1]}
    return [Operator(kind, [source], make.like(source, (1, *placements, source.shape[3])), "Pool2DOptions", options)]


def reduction(make, kind):
    source, keep = make.map(), make.number(0, 1)
    axes = [(1, 2), (2, 1), (1,), (2,), (-1,), (1, 3)][make.number(0, 5)]
    shape = np.zeros(source.shape).sum(axes, keepdims=keep).shape
    result = make.tensor(shape) if kind == "MEAN" and make.number(0, 2) else make.like(source, shape)
    return [Operator(kind, [source, constant(axes)], result, "ReducerOptions", {"KeepDims": keep})]


def arithmetic(make, kind):
    source, style = make.tensor((1, 4, 5, 6)), make.number(0, 4)
    other = make.filled(make.tensor([source.shape, (6,), (), (1, 4, 1, 6), (1, 1, 5, 1)][style]))
    options = {"FusedActivationFunction": make.number(0, 1)}
    result = make.tensor(source.shape, make.scale(0.02, 2))
    if style == 4:  # neither is constant
        other.data = None
        first = Operator("MEAN", [source, constant((1, 3))], other, "ReducerOptions", {"KeepDims": 1})
    else:
        first = Operator("RESHAPE", [make.like(source, (1, 120)), constant(source.shape)], source)
    inputs = [source, other][:: 1 if make.number(0, 1) else -1]
    return [first, Operator(kind, inputs, result, f"{kind.title()}Options", options)]


def function(make, kind):
    source = make.tensor((1, 256), make.scale(0.001, 4), -128 if kind == "RELU6" else None)
    if kind == "RELU6":
        return [Operator(kind, [source], make.like(source))] if not make.is_integer or source.scale > 0.024 else None
    fixed = {"TANH": (1 / 128, 0), "LOGISTIC": (1 / 256, -128)}
    result = make.tensor(source.shape, *fixed.get(kind, [(source.scale or 1) * make.scale(0.1, 4)]))
    options = ("LeakyReluOptions", {"Alpha": make.number(-5, 15) / 10}) if kind == "LEAKY_RELU" else ()
    return [Operator(kind, [source], result, *options)]


def quantize(make, kind):
    source, result = make.tensor((1, 256)), make.tensor((1, 256))
    for tensor in (source, result)[make.number(0, 2) :][:1]:
        tensor.dtype, tensor.zero_point = "uint8", tensor.zero_point + 128
    return [Operator(kind, [source], result)]


def softmax(make, kind):
    source = make.tensor((1, 60, make.number(1, 6) ** 3), make.scale(0.001, 4))
    if kind == "LOG_SOFTMAX":
        source.shape = source.shape[1:]
        return [Operator(kind, [source], make.tensor(source.shape, 1 / 16, 127))]
    options = {"Beta": [1.0, 1.0, 0.3, 2.5][make.number(0, 3)]}
    return [Operator(kind, [source], make.tensor(source.shape, 1 / 256, -128), "SoftmaxOptions", options)]


def concatenation(make, kind):
    source, axis = make.map(), make.number(-3, -1)
    other = make.filled(make.like(source, np.zeros(source.shape).take([0, 1], axis).shape))
    result = make.like(source, np.concatenate([np.zeros(each.shape) for each in (source, other, source)], axis).shape)
    return [Operator(kind, [source, other, source], result, "ConcatenationOptions", {"Axis": axis})]


def pad(make, kind):
    source, widths = make.map(), [(0, 0), *make.random.integers(0, 3, (3, 2))]
    fill = [make.filled(make.like(source, (1,)))] if kind == "PADV2" else []
    result = make.like(source, np.pad(np.zeros(source.shape), widths).shape)
    return [Operator(kind, [source, constant(widths), *fill], result)]


def transpose(make, kind):
    source, axes = make.map(), make.random.permutation(4)
    return [Operator(kind, [source, constant(axes)], make.like(source, tuple(np.take(source.shape, axes))))]


def bound(make, kind):
    source = make.map()
    return [Operator(kind, [source, make.filled(make.like(source, (1,)))], make.like(source))]


MAKERS = {
    kind: maker
    for maker, kinds in {
        convolution: "CONV_2D DEPTHWISE_CONV_2D",
        fully_connected: "FULLY_CONNECTED",
        pool: "AVERAGE_POOL_2D MAX_POOL_2D",
        reduction: "MEAN REDUCE_MAX",
        arithmetic: "ADD SUB MUL",
        function: "TANH LOGISTIC HARD_SWISH LEAKY_RELU RELU RELU6",
        quantize: "QUANTIZE",
        softmax: "SOFTMAX LOG_SOFTMAX",
        concatenation: "CONCATENATION",
        pad: "PAD PADV2",
        transpose: "TRANSPOSE",
        bound: "MAXIMUM MINIMUM",
    }.items()
    for kind in kinds.split()
}


def results(kind, dtype, rounds):
    """Ours and TFLite Micro's, for one random file after another."""
    for seed in (*range(rounds), *LAST_BIT_SEEDS.get(kind, ())):
        make = Maker(seed, dtype)
        if operators := MAKERS[kind](make, kind):
            content = tflite_bytes(*operators)
            graph = read_tflite(content).graph
            inputs = make.values((8, *graph.input_shape), operators[0].inputs[0].dtype)
            if make.is_integer:
                inputs[0].flat = np.arange(inputs[0].size).astype(inputs.dtype)
            yield seed, interpreter.run(graph, inputs)[0].ravel(), run_micro(content, inputs).ravel()


@pytest.mark.parametrize("kind", MAKERS)
def test_int8_gives_tflite_micros_bytes(kind):
    for seed, ours, theirs in results(kind, "int8", ROUNDS):
        np.testing.assert_array_equal(ours, theirs, f"seed {seed}", strict=True)


@pytest.mark.parametrize("kind", sorted(MAKERS.keys() - {"QUANTIZE"}))
def test_float32_agrees_with_tflite_micro(kind):
    for seed, ours, theirs in results(kind, "float32", ROUNDS // 4):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=5e-5, err_msg=f"seed {seed}")
