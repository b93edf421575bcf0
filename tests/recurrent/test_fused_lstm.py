"""TFLite's fused LSTM against TFLite Micro, on seeded random files and calls in a row."""

import os

import numpy as np
import pytest
import tflite

from mcugen.errors import McugenError
from mcugen.importers.tflite.model import read_tflite
from mcugen.ir import interpreter
from mcugen.runners.runner import Build
from tests.importers.oracles import run_micro
from tests.importers.tflite_files import Operator, Tensor, constant, tflite_bytes
from tests.support import assert_code_exact, generate

ROUNDS = int(os.environ.get("IMPORT_ROUNDS", 40))


def random_lstm(seed, dtype, steps=None, features=None):
    random = np.random.default_rng(seed)
    batch, units = random.choice([1, 1, 2]), random.integers(1, 30)
    steps, features = steps or random.choice([1, 1, 2, 9]), features or random.integers(1, 40)
    is_float, levels, time_major = dtype == "float32", 256 if dtype == "int8" else 65536, random.random() < 0.3

    def values(shape, reach, zero_point, **fields):
        if is_float:
            return Tensor(shape, **fields)
        return Tensor(shape, dtype, 2 * reach / levels, zero_point * (dtype == "int8"), **fields)

    def weights(length):
        integers = np.clip(np.rint(random.normal(0, 45, (units, length))), -127, 127)
        scale = 3 ** random.uniform(-1, 2) / 45 / length**0.5
        return constant(integers * scale / 3, dtype) if is_float else constant(integers, "int8", scale)

    def bias(weight):
        real = random.normal(0, 1, units)
        scale = None if is_float else weight.scale * source.scale
        return constant(real / (scale or 1), {"int8": "int32", "int16": "int64"}.get(dtype, dtype), scale)

    outer = (steps, batch) if time_major else (batch, steps)
    source = values((*outer, features), random.uniform(0.5, 3), random.choice([-128, random.integers(-128, 128)]))
    hidden = random.uniform(0.6, 1.1), random.integers(-20, 20)
    cell_scale = None if is_float else 2.0 ** -random.integers(9, 16) * random.choice([1, 1, 1, 1.0001])
    states = (
        values((batch, units), *hidden, variable=True),
        Tensor((batch, units), dtype if is_float else "int16", cell_scale, variable=True),
    )
    inputs, hiddens = ([weights(length) for _ in range(4)] for length in (features, units))
    options = {
        "FusedActivationFunction": tflite.ActivationFunctionType.TANH,
        "CellClip": random.choice([0, 10, 0.7]),
        "TimeMajor": time_major,
    }
    operands = [source, *inputs, *hiddens, *[None] * 3, *map(bias, inputs), None, None, *states, *[None] * 4]
    result = values((*outer, units), *hidden)
    return Operator("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, result, "UnidirectionalSequenceLSTMOptions", options)


def calls(graph, seed):
    random, (source,) = np.random.default_rng(seed), graph.inputs
    real = random.normal(0, 1, (6, *source.shape)).astype(np.float32)
    real *= random.random((6, *source.shape[:-1], 1)) < 0.8
    real[..., : random.integers(9)] = 0
    return source.quant.quantize(real) if source.quant else real


@pytest.mark.parametrize("dtype", ["int8", "int16", "float32"])
def test_it_gives_what_tflite_micro_gives(dtype):
    for seed in range(ROUNDS):
        content = tflite_bytes(operator := random_lstm(seed, dtype))
        graph = read_tflite(content).graph
        rows, steps = calls(graph, seed), operator.output.shape[not operator.options["TimeMajor"]]
        assert bool(graph.states) == (steps == 1)
        expected = run_micro(content, rows) if steps == 1 else np.stack([run_micro(content, [row]) for row in rows])
        found = interpreter.run(graph, rows)[0].ravel()
        np.testing.assert_allclose(found, expected.ravel(), rtol=0, atol=1e-4, err_msg=f"seed {seed}")


@pytest.mark.parametrize(
    ("cpu", "seed", "steps", "features"),
    [("cortex-m4", 3, 5, 16), ("cortex-m4", 4, 1, 37), ("cortex-m0", 3, 5, 16), ("cortex-m3", 5, 1, 7)],
)
def test_the_c_gives_the_same(cpu, seed, steps, features):
    graph = read_tflite(tflite_bytes(random_lstm(seed, "int8", steps, features))).graph
    code = generate(graph, cpu)
    assert (b"lstm_step(" in code.files["nerve.c"]) == (cpu == "cortex-m4")
    assert_code_exact(code, ["emulator"], Build(), calls(graph, seed), trace=False)


def test_without_an_input_gate_it_admits_what_it_forgets():
    operator = random_lstm(1, "float32", steps=4)
    for first in (1, 5, 12):
        operator.inputs[first] = constant(-operator.inputs[first + 1].data, "float32")
    rows = calls(read_tflite(content := tflite_bytes(operator)).graph, 0)[:1]
    operator.inputs[1] = operator.inputs[5] = operator.inputs[12] = None
    found = interpreter.run(read_tflite(tflite_bytes(operator)).graph, rows)[0]
    np.testing.assert_allclose(found.ravel(), run_micro(content, rows).ravel(), atol=1e-5)


@pytest.mark.parametrize(
    ("place", "operand", "cause"),
    [
        (16, constant(np.ones((3, 3)), "int8", 0.1), "projection"),
        (9, constant(np.ones(3), "int16", 0.1), "peepholes"),
        (19, Tensor((1, 3), "int8", 0.1, variable=True), "cell must be an int16"),
        (18, constant(np.ones((1, 3)), "int8", 0.1), "variables of its own"),
        (2, constant(np.ones((50, 2)), "int8", 0.1), "do not fit"),
    ],
)
def test_what_it_cannot_do_is_refused_in_one_line(place, operand, cause):
    operator = random_lstm(0, "int8")
    operator.inputs[place] = operand
    with pytest.raises(McugenError, match=rf"^[^\n]*LSTM[^\n]*{cause}[^\n]*$"):
        read_tflite(tflite_bytes(operator))
