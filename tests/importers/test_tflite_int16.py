"""TFLite's 16x8 form, operator by operator: TFLite Micro's bytes, in Python and in C."""

import numpy as np
import pytest

from mcugen import McugenError
from mcugen.importers.tflite.model import read_tflite
from mcugen.ir import interpreter
from tests.importers.oracles import run_micro
from tests.importers.test_tflite_operators import MAKERS, ROUNDS, Maker
from tests.importers.tflite_files import Operator, Tensor, constant, tflite_bytes
from tests.support import assert_exact


class ShortMaker(Maker):
    """Scales are given as for int8, and are 256 times finer."""

    def __init__(self, seed):
        super().__init__(seed, "int8")

    def tensor(self, shape, scale=None, zero_point=None):
        return Tensor(shape, "int16", (scale or self.scale()) / 256)

    def like(self, tensor, shape=None):
        return Tensor(shape or tensor.shape, "int16", tensor.scale)

    def values(self, shape, dtype="int16"):
        return self.random.integers(0, 1 << 16, shape).astype(dtype)

    def weighted(self, source, shape, axis, result_shape):
        scales = np.float32([self.scale(0.002, 0.02) for _ in range(shape[axis] if self.number(0, 1) else 1)])
        weights = constant(self.values(shape, "int8"), "int8", scales, axis=axis)
        dtype = "int32" if axis == 0 and not self.number(0, 2) else "int64"  # a depthwise layer has no int32 form
        bias = constant(self.random.integers(-2e6, 2e6, shape[axis]), dtype, scales * np.float32(source.scale))
        return [source, weights, bias], self.tensor(result_shape, 256 * source.scale * self.scale(0.5, 8))


def function(make, kind):
    source = make.tensor((1, 8192), make.scale(0.01, 0.5))
    scale = 1 / 128 if kind in ("TANH", "LOGISTIC") else 256 * source.scale * make.scale(0.1, 4)
    scale = source.scale**-0.5 * make.scale(0.001, 0.02) if kind == "RSQRT" else scale
    options = ("LeakyReluOptions", {"Alpha": make.number(-5, 15) / 10}) if kind == "LEAKY_RELU" else ()
    return [
        Operator(kind, [source], make.like(source) if kind == "RELU6" else make.tensor(source.shape, scale), *options)
    ]


def quantize(make, kind):
    sides = [make.tensor((1, 999)), make.tensor((1, 999))]
    for side in range(2)[make.number(0, 2) :][:1]:
        sides[side] = Tensor((1, 999), "int8", make.scale(), make.number(-128, 127))
    return [Operator(kind, sides[:1], sides[1])]


def softmax(make, kind):
    source = make.tensor((1, 60, make.number(1, 6) ** 3), make.scale(0.001, 0.5))
    result = make.tensor(source.shape, 1 / 128)
    if not make.number(0, 3):
        source = Tensor(source.shape, "int8", make.scale())
        result.scale, result.zero_point = 2**-16, -32768
    return [Operator(kind, [source], result, "SoftmaxOptions", {"Beta": [1.0, 1.0, 0.3, 2.5][make.number(0, 3)]})]


SHORT = MAKERS | dict.fromkeys(("TANH", "LOGISTIC", "LEAKY_RELU", "RELU", "RELU6", "ABS", "RSQRT"), function)
SHORT |= {"QUANTIZE": quantize, "SOFTMAX": softmax}
ABSENT = "HARD_SWISH", "LOG_SOFTMAX"  # from TFLite Micro, as is REDUCE_MAX, which needs no rounding


def cases(kind, rounds):
    for seed in range(rounds):
        make = ShortMaker(seed)
        operators = SHORT[kind](make, kind)
        content = tflite_bytes(*operators)
        graph = read_tflite(content).graph
        inputs = make.values((8, *graph.input_shape), graph.inputs[0].dtype)
        if inputs.size == 1 << 16:
            inputs.flat = np.arange(inputs.size).astype(inputs.dtype)
        yield seed, content, graph, inputs & 32767 if kind == "RSQRT" else inputs


@pytest.mark.parametrize("kind", [kind for kind in SHORT if kind not in (*ABSENT, "REDUCE_MAX")])
def test_int16_gives_tflite_micros_bytes(kind):
    for seed, content, graph, inputs in cases(kind, ROUNDS):
        ours, theirs = interpreter.run(graph, inputs)[0], run_micro(content, inputs)
        np.testing.assert_array_equal(ours.ravel(), theirs.ravel(), f"seed {seed}", strict=True)


@pytest.mark.parametrize("kind", ["SUB", "CONV_2D", "RSQRT", "TANH", "LOGISTIC", "LEAKY_RELU", "QUANTIZE", "SOFTMAX"])
def test_the_c_gives_them_too(kind):
    for _, _, graph, inputs in cases(kind, ROUNDS // 13):
        assert_exact(graph, on=("host",), inputs=inputs, trace=False)


@pytest.mark.parametrize("kind", ABSENT)
def test_what_tflite_micro_lacks_is_refused(kind):
    with pytest.raises(McugenError, match=f"{kind}: int16 tensors are not supported"):
        read_tflite(tflite_bytes(Operator(kind, [Tensor((1, 4), "int16", 0.01)], Tensor((1, 4), "int16", 0.01))))
