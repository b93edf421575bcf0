"""Helium's kernels and their twins, on shapes at the edges of vectors and tiles, and the QEMU that runs them."""

import random
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from mcugen.backend import kernels
from mcugen.backend.kernels import helium
from mcugen.errors import McugenError
from mcugen.runners.emulators import open_emulator
from mcugen.runners.runner import Build
from mcugen.targets.cpus import CPUS
from mcugen.verify.probes import probe_inputs
from tests import needs
from tests.graphs import ROUNDINGS, Builder
from tests.support import assert_code_exact, check, generate, measure, open_runner
from tests.toolchains import CXX, STYLES, WARNINGS

CPU = "cortex-m55"
CHANNELS = (1, 2, 3, 4, 5, 7, 8, 13, 16, 17, 32, 48, 70, 131)
CLANG = ("clang", "--target=thumbv8.1m.main-none-eabi", "-ffreestanding", "-fshort-enums", *CPUS[CPU].flags)


def by_lot(monkeypatch, choose):
    """Make the backend take any one of Helium's steps, wherever there are some."""

    def candidates(job):
        own = [kernel for kernel in helium.KERNELS if isinstance(job.stage.op, kernel.operators)]
        offers = [steps for kernel in own if (steps := list(kernel.offer(job)))]
        return (
            [choose.choice(offers[-1] if choose.random() < 0.8 else offers[0])] if offers else kernels.candidates(job)
        )

    monkeypatch.setattr("mcugen.backend.plan.offers.candidates", candidates)


def window(choose, net, dilates=True):
    """A size, a stride, a padding and a dilation that fit the last map."""
    size = (choose.choice([1, 1, 2, 3, 3]), choose.choice([1, 1, 2, 3, 3, 5]))
    dilation = tuple(choose.choice([1, 1, 1, 2]) if dilates else 1 for _ in size)
    spans, padded = [(size[axis] - 1) * dilation[axis] + 1 for axis in (0, 1)], choose.random() < 0.5
    padding = [padded * choose.randrange(size[side // 2]) for side in range(4)]
    if any(spans[axis] > net.shape()[axis] for axis in (0, 1)):
        return (1, 1), (1, 1), (0, 0, 0, 0), (1, 1)
    return size, (choose.choice([1, 1, 2]), choose.choice([1, 1, 2, 3])), tuple(padding), dilation


def add_layer(choose, net):
    rows, width, channels = net.shape()
    numbers = {
        "weights": choose.choice(["random", "random", "extreme", "lowest", "4-bit", "2-bit"]),
        "rescale": choose.choice(["lively", "lively", "short", "extreme"]),
        "rounding": choose.choice(ROUNDINGS),
        "relu": choose.random() < 0.5,
    }
    match choose.choice(["conv"] * 4 + ["depthwise"] * 2 + ["whole", "max", "average", "mean", "binary", "binary"]):
        case "conv":
            groups = choose.choice([1, 1, 1, *(count for count in (2, channels) if channels % count == 0)])
            count = groups * choose.choice(CHANNELS[:-2] if groups < 3 else [2, 5])
            net.conv(count, *window(choose, net), groups, **numbers)
            if choose.random() < 0.4:
                net.max_pool(tuple(min(choose.choice([1, 2, 2, 3, 4]), size) for size in net.shape()[:2]))
        case "depthwise":
            net.depthwise(*window(choose, net), multiplier=choose.choice([1, 1, 1, 2, 3]), **numbers)
        case "whole":
            net.conv(choose.choice(CHANNELS[:-2]), (rows, width), **numbers)
        case "max":
            net.max_pool(*window(choose, net, dilates=False)[:3])
        case "average":
            counts, rounding = choose.random() < 0.5, choose.choice([None, *ROUNDINGS])
            net.average_pool(*window(choose, net, dilates=False)[:3], count_padding=counts, rounding=rounding)
        case "mean":
            net.average_pool(rounding=choose.choice([None, *ROUNDINGS]))
        case _:
            first, shape = net.last, choose.choice([None, None, (1, 1, channels), (1, width, 1)])
            net.constant(shape) if shape else net.activation("hard_swish")
            net.multiply(first) if choose.random() < 0.3 else net.add(first, subtract=choose.random() < 0.5)
    if (ending := choose.random()) < 0.3:
        net.activation("tanh") if ending < 0.15 else net.clip(-0.5, 0.7)


def branches(choose, count):
    """Short chains of layers on one input, each with an output of its own."""
    shape = choose.choice([1, 4, 7]), choose.choice([1, 5, 8, 21]), choose.choice(CHANNELS)
    net = Builder(shape, seed=choose.randrange(1000), input_type=choose.choice(["int8", "int8", "uint8"]))
    stem, outputs = net.last, []
    for _ in range(count):
        net.last = stem
        for _ in range(choose.randint(1, 3)):
            add_layer(choose, net)
        outputs.append(net.last)
    graph = net.graph(outputs)
    for rescale in (node.op.rescale for node in graph.nodes if node.op.kind == "conv" and choose.random() < 0.25):
        rescale.multiplier[:], rescale.shift[:] = rescale.multiplier[0], rescale.shift[0]
    return graph


def assert_branches_exact(monkeypatch, seed, count=10):
    choose = random.Random(seed)
    by_lot(monkeypatch, choose)
    code = generate(branches(choose, count), CPU, choose.choice(["speed", "memory"]))
    inputs = probe_inputs(code.model, 4)
    assert_code_exact(code, ["host"], Build("-O0", extra=WARNINGS, sanitize=True), inputs, trace=False)
    assert_code_exact(code, [CPU], Build("-O1", extra=WARNINGS), inputs, trace=False)
    assert sum(layer.kernel.startswith("helium") for layer in code.plan.layers) > 0.6 * len(code.plan.layers)


@pytest.mark.parametrize("seed", range(2))
def test_random_layers_equal_the_reference(monkeypatch, seed):
    assert_branches_exact(monkeypatch, seed)


@pytest.mark.parametrize("blends", [True, False])
def test_large_factors_and_additions_without_a_blend_stay_in_lanes(monkeypatch, blends):
    by_lot(monkeypatch, random.Random(0))
    if not blends:
        monkeypatch.setattr("mcugen.backend.kernels.binary._blend", lambda *_: None)
    net = Builder((3, 5, 9), seed=3).depthwise(padding="same", weights="2-bit", rounding="twice")
    first = net.last
    graph = net.conv(9, (1, 1), weights="2-bit", rounding="twice").add(first, subtract=True).graph()
    for node in graph.nodes[:2]:
        node.op.rescale.shift[:] = [-3, 0, 1, -1, 0, 24, -2, -4, -1]
    code = generate(graph, CPU)
    assert_code_exact(code, ["host", CPU])
    assert all(layer.kernel.startswith("helium") for layer in code.plan.layers)
    assert (b"two gains" in code.files["nerve.c"]) == blends


@pytest.mark.parametrize("channels", [15, 23])
def test_a_depthwise_column_takes_several_vectors_of_channels(channels):
    net = Builder((7, 3, channels), seed=4).depthwise((3, 3), padding=(2, 1, 0, 0), rounding="twice")
    code = generate(net.depthwise((5, 1), relu=True).graph(), CPU, flash_limit=50_000)
    assert_code_exact(code, ["host", CPU], inputs=probe_inputs(code.model, 4), trace=False)
    assert not any(layer.kernel.endswith(" 4x1") or "helium" not in layer.kernel for layer in code.plan.layers)


def test_low_bit_weights_stay_packed():
    net = Builder((5, 6, 19), seed=5).conv(10, weights="4-bit", relu=True).conv(15, weights="2-bit", padding="same")
    code = generate(net.dense(23, weights="4-bit").graph(), CPU)
    assert_code_exact(code, ["host", CPU], inputs=probe_inputs(code.model, 4), trace=False)
    assert [layer.kernel.split()[-1] for layer in code.plan.layers] == ["4-bit", "2-bit", "4-bit"]
    assert all(layer.kernel.startswith("helium") for layer in code.plan.layers)


def one_of_each():
    net = Builder((9, 11, 3), seed=1).conv(20, padding="same", relu=True).activation("tanh").max_pool()
    first = net.last
    net.depthwise(padding="same", rounding="twice").add(first).max_pool((2, 2), (1, 1)).conv(35, (1, 1))
    return net.average_pool().dense(19).graph()


@pytest.mark.parametrize(
    ("cpu", "compiler", "language", "style"),
    [
        (CPU, None, (), "-O0"),
        (CPU, None, (), "no-assembly"),
        ("cortex-m85", None, (*CXX, "-fno-exceptions"), "LTO"),
        (CPU, CLANG, (), "-O0"),
        (CPU, CLANG, (), "-O3"),
    ],
)
def test_every_routine_builds_silently_and_is_right(monkeypatch, cpu, compiler, language, style):
    needs.program(*(compiler or ())[:1])
    by_lot(monkeypatch, random.Random(0))
    code, (level, *flags) = generate(one_of_each(), cpu), STYLES[style]
    build = Build(level, extra=(*language, *WARNINGS, *flags), compiler=compiler)
    assert_code_exact(code, [cpu], build, probe_inputs(code.model, 2), trace=False)
    assert all(layer.kernel.startswith("helium") for layer in code.plan.layers)


@pytest.mark.parametrize("size", [(1, 2), (3, 1), (2, 3), (7, 7), (5, 10)])
def test_an_average_rounds_every_sum_as_a_division_does(monkeypatch, size):
    by_lot(monkeypatch, random.Random(0))
    code = generate(Builder((*size, 256), zero_point=-3).average_pool().graph(), CPU)
    area, inputs = size[0] * size[1], probe_inputs(code.model, size[0] * size[1])
    flat = inputs.reshape(len(inputs), area, 256)
    for raised in range(area):  # so many taps are one above the others, which have each value in some channel
        flat[raised] = [[min(value + (tap < raised), 127) for value in range(-128, 128)] for tap in range(area)]
    assert_code_exact(code, [CPU], inputs=flat.reshape(inputs.shape), trace=False)


def edited(code, statement):
    """With a statement at the start of the first layer's function."""
    text = code.files["nerve.c"].decode()
    start = text.index("{\n", text.index(f"void {code.plan.layers[0].function}("))
    return replace(code, files=code.files | {"nerve.c": f"{text[:start]}{{ {statement}{text[start + 1 :]}".encode()})


def test_instructions_are_counted_one_by_one_and_by_layer(tmp_path):
    plain = measure(Builder((40,), seed=2).dense(24).dense(9).graph(), CPU)
    code = edited(plain.code, '__asm__ volatile(".rept 1000\\nnop\\n.endr");')
    counts = open_runner(code, CPU, tmp_path, Build()).profile(probe_inputs(code.model, 1)).cycles[0]
    assert counts - list(plain.layers.values()) == pytest.approx([1000, 0], abs=3)
    assert 40 * 24 / 8 < plain.layers["dense0"] < 40 * 24 / 2


def test_a_fault_in_qemu_is_reported():
    code = edited(generate(Builder((40,), seed=2).dense(24).graph(), CPU), '__asm__ volatile("udf #0");')
    assert "crashes: a fault" in str(check(code, [CPU], trace=False)[0].failure)


def test_a_missing_qemu_is_named(monkeypatch, tmp_path):
    code = generate(Builder((4,)).dense(2).graph(), CPU)
    needs.program(CPUS[CPU].compiler)
    which = shutil.which
    monkeypatch.setattr(shutil, "which", lambda tool: None if "qemu-system" in Path(tool).name else which(tool))
    with pytest.raises(McugenError, match=r"cannot find qemu-system-arm.*install"):
        open_emulator(code, tmp_path, Build(), CPUS[CPU])
