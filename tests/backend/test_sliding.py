"""The sliding kernel, which runs float and 16-bit layers, and the float functions that follow it."""

import numpy as np
import pytest

from mcugen.backend import kernels
from mcugen.backend.kernels import sliding
from mcugen.ir.ops import Linear
from mcugen.runners.calls import results_of
from mcugen.runners.runner import Build
from tests.graphs import Builder
from tests.support import assert_exact, generate, measure, open_runner
from tests.toolchains import WARNINGS, assert_silent_and_exact

TARGETS = [
    *(("float32", cpu) for cpu in ("portable", "cortex-m0", "cortex-m4")),
    *(("int16", cpu) for cpu in ("cortex-m0", "cortex-m3", "cortex-m4", "rv32imc")),
]


@pytest.fixture(autouse=True)
def no_other_kernel(monkeypatch):
    kept = [kernel for kernel in kernels.KERNELS if Linear not in kernel.operators or kernel is sliding.KERNEL]
    monkeypatch.setattr(kernels, "KERNELS", kept)


def awkward_layers(precision):
    """Borders, strides, dilation, groups, pools, missing connections, and sizes that no tile divides."""
    builder = Builder((7, 23, 3), precision)
    builder.conv(6, (3, 5), padding="same", weights="extreme").max_pool((2, 2)).activation("tanh")
    builder.depthwise((3, 3), padding="same", relu=True).conv(14, (2, 3), padding=(0, 1, 1, 2), connected=0.4)
    builder.conv(8, (1, 2), (1, 2), "same", (1, 2), groups=2).conv(13, (1, 1), weights="dead").max_pool((1, 2), (1, 3))
    return builder.dense(38, relu=True).dense(3).graph()


@pytest.mark.parametrize(("precision", "cpu"), TARGETS)
@pytest.mark.parametrize("seed", range(2))
def test_any_tile_that_fits_is_right(monkeypatch, precision, cpu, seed):
    random, every = np.random.default_rng(seed), sliding._estimates

    def one_at_random(layer, machine):
        estimates = list(every(layer, machine))
        return [estimates[random.integers(len(estimates))]] if estimates else []

    monkeypatch.setattr(sliding, "_estimates", one_at_random)
    assert_exact(awkward_layers(precision), cpu, flags=WARNINGS, trace=False)


@pytest.mark.parametrize(("precision", "cpu", "toolchain", "style"), [
    ("float32", "cortex-m4", "cortex-m4", "-O0"),
    ("float32", "cortex-m4", "cortex-m4++", "LTO"),
    ("float32", "cortex-m4", "cortex-m3", "-Os"),  # no FPU
    ("float32", "portable", "clang++", "-O2"),
    ("int16", "cortex-m4", "cortex-m4", "-O0"),
    ("int16", "cortex-m4", "cortex-m4++", "-Os"),
    ("int16", "cortex-m4", "cortex-m4", "frame-pointer"),
    ("int16", "cortex-m4", "clang", "-O2"),
])  # fmt: skip
def test_builds_silently(precision, cpu, toolchain, style):
    assert_silent_and_exact(awkward_layers(precision), cpu, toolchain, style)


def test_portable_floats_read_an_avrs_flash():
    graph = Builder((3, 5, 2), "float32").conv(5, padding="same").depthwise((3, 3), padding="same").dense(4).graph()
    assert_silent_and_exact(graph, "portable", "avr", "-Os")


@pytest.mark.parametrize("cpu", ["cortex-m0", "cortex-m4"])
@pytest.mark.parametrize("weights", ["highest", "lowest"])
def test_sums_past_32_bits_are_split(cpu, weights):
    graph = Builder((1, 4, 600), "int16").conv(2, (1, 3), weights=weights).graph()
    inputs = np.stack([np.full(graph.input_shape, value, np.int16) for value in (-32768, 32767, 300)])
    code = assert_exact(graph, cpu, inputs=inputs, sanitize=cpu == "cortex-m0", trace=False)
    assert b"cannot overflow" in code.files["nerve.c"]


def test_unconnected_maps_take_no_flash():
    graph = Builder((8, 14, 6), "float32").conv(16, (5, 5), connected=0.5).graph()
    plan = generate(graph, "cortex-m4").plan
    assert plan.constant_bytes < 4 * graph.nodes[0].op.connected.sum() * 25 + 200


def test_zeros_are_skipped_unless_time_must_be_constant():
    graph = Builder((64,), "float32").dense(16).graph()
    zeros, ones = np.zeros((1, 64), np.float32), np.ones((1, 64), np.float32)

    def cycles(inputs, **options):
        return measure(graph, "cortex-m4", inputs, **options).cycles

    assert 2 * cycles(zeros) < cycles(ones) <= cycles(zeros, worst=True)
    assert cycles(zeros, constant_time=True) == cycles(ones, constant_time=True)


@pytest.mark.parametrize(("cpu", "place"), [("portable", "host"), ("cortex-m4", "emulator")])
@pytest.mark.parametrize("function", ["tanh", "sigmoid"])
def test_curves_are_close_for_every_size_of_float(tmp_path, cpu, place, function):
    sizes = np.concatenate([np.geomspace(1e-30, 3e38, 2000), np.linspace(0, 20, 4000), [np.inf]])
    values = np.concatenate([sizes, -sizes]).astype(np.float32)
    code = generate(Builder(values.shape, "float32").activation(function).graph(), cpu)
    found = results_of(open_runner(code, place, tmp_path, Build()), code.interface.calc, values[None])[0]
    exact = values.astype(np.float64)
    expected = np.tanh(exact) if function == "tanh" else np.exp(-np.logaddexp(0, -exact))
    np.testing.assert_allclose(found, expected, rtol=5e-7, atol=1e-37)
    assert np.abs(found).max() == 1
