"""The tiles for 16-bit values, and those for weights of few bits: each form that a kernel offers, drawn by lot."""

import random

import numpy as np
import pytest

from tests.backend.test_kernels import kernels_of, prefer
from tests.graphs import Builder
from tests.support import assert_exact, generate
from tests.toolchains import WARNINGS, assert_silent_and_exact

RELU = {"relu": True}


def narrow_maps():
    net = Builder((21, 9, 1), "int16", input_type="uint8").conv(5, (4, 3), (2, 2), "same", **RELU)
    net.depthwise(padding="same", rounding="twice").conv(6, (1, 1), weights="extreme").depthwise((3, 1), **RELU)
    return net.conv(1, (1, 2), dilation=(1, 2)).clip(-0.5, 0.7).dense(11, **RELU).dense(3).graph()


def pools():
    net = Builder((19, 40, 3), "int16").conv(4, padding="same", **RELU).max_pool().conv(7, (1, 3)).max_pool((1, 3))
    return net.conv(3, (2, 2), padding="same").max_pool((3, 2)).conv(4, (1, 1), rescale="extreme").max_pool().graph()


def bytes_in_place():
    return Builder((45,), "int16", input_type="uint8").dense(13, **RELU).dense(3).graph()


def by_lot(monkeypatch, name, seed):
    choose = random.Random(seed)
    prefer(monkeypatch, name, lambda steps: choose.sample(steps, min(len(steps), 1)))


@pytest.mark.parametrize("build", [narrow_maps, pools, bytes_in_place])
@pytest.mark.parametrize(("cpu", "seed"), [("cortex-m3", 0), ("cortex-m4", 1), ("cortex-m4", 2)])
def test_any_form_is_exact(monkeypatch, build, cpu, seed):
    by_lot(monkeypatch, "shorts", seed)
    assert set(kernels_of(assert_exact(build(), cpu, flags=WARNINGS, trace=False))) == {"shorts"}


@pytest.mark.parametrize(("toolchain", "style"), [("cortex-m4++", "-O0"), ("clang", "-O2")])
def test_builds_silently(monkeypatch, toolchain, style):
    by_lot(monkeypatch, "shorts", 3)
    assert_silent_and_exact(narrow_maps(), "cortex-m4", toolchain, style)


@pytest.mark.parametrize(("weights", "depth"), [("highest", 172), ("highest", 173), ("lowest", 170), ("lowest", 171)])
def test_sums_are_widened_just_where_they_could_pass_32_bits(monkeypatch, weights, depth):
    prefer(monkeypatch, "shorts")
    graph = Builder((1, 5, depth), "int16").conv(3, (1, 3), weights=weights).graph()
    inputs = np.stack([np.full(graph.input_shape, value, np.int16) for value in (-32768, 32767, 300)])
    code = assert_exact(graph, "cortex-m4", inputs=inputs, sanitize=True, trace=False)
    assert ("wide" in code.plan.layers[0].kernel) == (depth % 2 == 1)


def few_bits():
    net = Builder((12, 13, 1), seed=2).conv(6, (3, 5), weights="4-bit", **RELU).max_pool()
    net.conv(18, padding="same", weights="2-bit", **RELU).conv(5, (2, 1), weights="4-bit", **RELU)
    return net.dense(7, weights="4-bit", **RELU).dense(9, weights="2-bit").graph()


@pytest.mark.parametrize(
    ("name", "cpu", "seed"),
    [("chains", "cortex-m4", 0), ("chains", "cortex-m4", 1), ("vector", "cortex-m0", 0), ("vector", "rv32imc", 1)],
)
def test_weights_of_few_bits_stay_packed(monkeypatch, name, cpu, seed):
    choose = random.Random(seed)
    prefer(monkeypatch, name, lambda steps: steps and [choose.choice([s for s in steps if "-bit" in s.kernel])])
    code = assert_exact(few_bits(), cpu, flags=WARNINGS, trace=False)
    assert {layer.kernel[-5:] for layer in code.plan.layers if layer.kernel.startswith(name)} == {"4-bit", "2-bit"}


@pytest.mark.parametrize(("rounding", "is_packed"), [("once", True), ("twice", False)])
def test_only_a_rescale_that_rounds_once_lets_weights_be_raised(monkeypatch, rounding, is_packed):
    prefer(monkeypatch, "chains", lambda steps: [step for step in steps if "-bit" in step.kernel] or steps)
    graph = Builder((8, 8, 4)).conv(8, weights="4-bit", rounding=rounding).graph()
    assert ("4-bit" in generate(graph, "cortex-m4").plan.layers[0].kernel) == is_packed


@pytest.mark.parametrize(("cpu", "place"), [("cortex-m0", "emulator"), ("portable", "rv32imc")])
@pytest.mark.parametrize(("name", "build"), [("triples", pools), ("depthwise", narrow_maps)])
def test_tiles_in_c_take_16_bits(monkeypatch, cpu, place, name, build):
    by_lot(monkeypatch, name, 0)
    assert name in kernels_of(assert_exact(build(), cpu, on=["host", place], flags=WARNINGS, trace=False))
