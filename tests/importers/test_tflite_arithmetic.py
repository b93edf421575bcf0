"""TFLite's arithmetic and attention against TFLite Micro: int8 to the byte, and float32 within rounding."""

import math

import numpy as np
import pytest

from mcugen.importers.tflite.model import read_tflite
from mcugen.ir import interpreter
from tests.importers.oracles import run_micro
from tests.importers.test_tflite_int16 import ShortMaker
from tests.importers.test_tflite_operators import ROUNDS, Maker
from tests.importers.tflite_files import Operator, Tensor, constant, tflite_bytes

POSITIVE = {"LOG", "RSQRT", "SQRT"}
ONLY_FLOATS = {"ADD_N", "EXP", "LOG", "NEG", "SQRT", "SQUARE"}  # in TFLite Micro


def function(make, kind):
    source = make.tensor((1, 256), make.scale(0.001, 1), -128 if kind in POSITIVE else None)
    scale = (source.scale or 1) ** (-0.5 if kind == "RSQRT" else 1) * make.scale(0.002 if kind == "RSQRT" else 0.1, 2)
    return [Operator(kind, [source], make.tensor(source.shape, scale))]


def pair(make, kind):
    source = make.tensor((1, 4, 5, 6))
    shape = [source.shape, (6,), (1,), (1, 4, 1, 6), (1, 1, 5, 1)][make.number(0, 4)]
    alike = kind in ("MAXIMUM", "MINIMUM")
    other = make.filled(make.like(source, shape) if alike else make.tensor(shape))
    if kind == "PRELU" and source.dtype == "int16":
        other = constant(make.values(shape, "int8"), "int8", make.scale(0.002, 0.01))
    result = make.like(source) if alike else make.tensor(source.shape, make.scale(0.02, 2))
    inputs = [source, other][:: 1 if kind == "PRELU" or make.number(0, 1) else -1]
    return [
        Operator("RESHAPE", [make.like(source, (1, 120)), constant(source.shape)], source),
        Operator(kind, inputs, result),
    ]


def division(make, kind):
    """TFLite Micro's shift is undefined where a result is below half a step, and so is its division by 0."""
    source, other = make.tensor((1, 40, 6), zero_point=-128), make.filled(make.tensor((1, 1, 6), zero_point=0))
    other.data = np.where(other.data == 0, 3, other.data).astype(other.data.dtype)
    result = make.tensor(source.shape, make.is_integer and source.scale / other.scale / 64 * make.scale(0.25, 1))
    return [Operator(kind, [source, other], result, "DivOptions", {"FusedActivationFunction": make.number(0, 1)})]


def add_all(make, kind):
    source = make.map()
    return [Operator(kind, [source, make.filled(make.like(source)), source], make.like(source))]


def reduction(make, kind):
    source, keep = make.map(), make.number(0, 1)
    axes = [(1, 2), (2, 1), (1,), (2,), (-1,), (1, 3), (1, 2, 3)][make.number(0, 6)]
    shape = np.zeros(source.shape).sum(axes, keepdims=keep).shape
    result = (
        make.tensor(shape, (source.scale or 1) * make.scale(1, 30) * (256 if source.dtype == "int16" else 1))
        if kind == "SUM"
        else make.like(source, shape)
    )
    return [Operator(kind, [source, constant(axes)], result, "ReducerOptions", {"KeepDims": keep})]


def index(make, kind):
    source, axis = make.map(), make.number(1, 3)
    result = Tensor(np.zeros(source.shape).sum(axis).shape, "int32")
    return [Operator(kind, [source, constant([axis])], result, f"Arg{kind[4:].title()}Options", {"OutputType": 2})]


def normalization(make, kind):
    source = make.tensor((1, 30, make.number(1, 6) ** 3))
    return [Operator(kind, [source], make.tensor(source.shape, 1 / 128, 0), "L2NormOptions")]


def product(make, kind):
    rows, depth, columns, style = make.number(1, 9), make.number(1, 9), make.number(1, 9), make.number(0, 3)
    turned = {"AdjX": make.number(0, 1), "AdjY": make.number(0, 1)}
    source = make.tensor((1, 2, *(rows, depth)[:: 1 - 2 * turned["AdjX"]]))
    shape = (depth, columns if style else rows)[:: 1 - 2 * turned["AdjY"]]
    other = make.tensor([(1, 2), (), (3, 1), (2,)][style] + shape, zero_point=0 if style == 1 else None)
    scale = make.is_integer and source.scale * other.scale * (64 if source.dtype == "int8" else 1 << 22) * make.scale(
        0.5, 4
    )
    result = make.tensor((3 if style == 2 else 1, 2, rows, columns if style else rows), scale)
    if style:
        return [Operator(kind, [source, make.filled(other)], result, "BatchMatMulOptions", turned)]
    other.scale, other.zero_point = source.scale, source.zero_point
    computed = Operator("RESHAPE", [source, constant(other.shape)], other)
    return [computed, Operator(kind, [source, other], result, "BatchMatMulOptions", turned)]


MAKERS = {
    kind: maker
    for maker, kinds in {
        function: "ABS ELU EXP LOG NEG RSQRT SQRT SQUARE",
        pair: "MAXIMUM MINIMUM PRELU SQUARED_DIFFERENCE",
        division: "DIV",
        add_all: "ADD_N",
        reduction: "REDUCE_MIN SUM",
        index: "ARG_MAX ARG_MIN",
        normalization: "L2_NORMALIZATION",
        product: "BATCH_MATMUL",
    }.items()
    for kind in kinds.split()
}


def results(kind, dtype, rounds):
    for seed in range(rounds):
        make = ShortMaker(seed) if dtype == "int16" else Maker(seed, dtype)
        content = tflite_bytes(*MAKERS[kind](make, kind))
        graph = read_tflite(content).graph
        inputs = make.values((8, *graph.input_shape))
        if make.is_integer:
            inputs[0].flat = np.arange(inputs[0].size).astype(inputs.dtype)
            inputs = np.maximum(inputs, -1) if kind == "DIV" else inputs
        elif kind in POSITIVE:
            inputs = np.abs(inputs)
        yield seed, interpreter.run(graph, inputs)[0].ravel(), run_micro(content, inputs).ravel()


@pytest.mark.parametrize("kind", sorted(MAKERS.keys() - ONLY_FLOATS))
def test_int8_gives_tflite_micros_bytes(kind):
    for seed, ours, theirs in results(kind, "int8", ROUNDS):
        np.testing.assert_array_equal(ours, theirs, f"seed {seed}", strict=True)


@pytest.mark.parametrize("kind", ["BATCH_MATMUL", "PRELU", "SQUARED_DIFFERENCE", "SUM"])
def test_int16_gives_tflite_micros_bytes(kind):
    for seed, ours, theirs in results(kind, "int16", ROUNDS // 2):
        np.testing.assert_array_equal(ours, theirs, f"seed {seed}", strict=True)


@pytest.mark.parametrize("kind", MAKERS)
def test_float32_agrees_with_tflite_micro(kind):
    for seed, ours, theirs in results(kind, "float32", ROUNDS // 4):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=5e-5, err_msg=f"seed {seed}")


REAL = {
    "EXP": math.exp, "GELU": lambda x: x * (1 + math.erf(x / 2**0.5)) / 2, "LOG": math.log, "NEG": lambda x: -x,
    "RELU6": lambda x: min(max(x, 0), 6), "SQRT": math.sqrt, "SQUARE": lambda x: x * x,
}  # fmt: skip


@pytest.mark.parametrize("kind", REAL)
def test_int8_that_tflite_micro_cannot_compute_is_the_nearest_integer(kind):
    source, result = (
        Tensor((1, 255), "int8", 0.03, -128 if kind in POSITIVE else -90),
        Tensor((1, 255), "int8", 0.05, -9),
    )
    graph, inputs = read_tflite(tflite_bytes(Operator(kind, [source], result))).graph, np.arange(-127, 128)
    real = np.array([REAL[kind]((x - source.zero_point) * 0.03) for x in inputs])
    found = interpreter.run(graph, inputs.astype(np.int8)[None])[0].ravel()
    assert np.abs(found - np.clip(real / 0.05 - 9, -128, 127)).max() < (1 if kind == "RELU6" else 0.501)


def test_int8_division_is_within_a_step_of_the_truth_for_every_pair():
    first, second = Tensor((1, 256, 1), "int8", 0.02, 7), constant(np.arange(-128, 128), "int8", 0.05, -20)
    for scale in (0.003, 0.4, 9):
        graph = read_tflite(
            tflite_bytes(Operator("DIV", [first, second], Tensor((1, 256, 256), "int8", scale, 3)))
        ).graph
        above, below = np.arange(-128, 128)[:, None], np.arange(-128, 128) + 20
        real = (above - 7) * 0.02 / (np.where(below == 0, 1, below) * 0.05)
        found = interpreter.run(graph, above.astype(np.int8)[None])[0][0]
        assert np.abs(found - np.clip(real / scale + 3, -128, 127)).max() < 0.501
