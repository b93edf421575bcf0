"""The AVR kernel, in simavr and as its C twin, against the integer reference."""

from dataclasses import replace

import numpy as np
import pytest

from mcugen.backend.plan import offers
from mcugen.ir import ops
from mcugen.ir.graph import INPUT, Graph, Node
from mcugen.ir.numerics import Quant, Rescale
from tests import needs
from tests.footprints import margins
from tests.graphs import PRECISIONS, Builder, every_operator, small_cnn
from tests.support import assert_exact, generate, measure

STRICT = ("-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Werror")
UNO = {"flash_limit": 30_000, "ram_limit": 1_800}


@pytest.fixture
def choose(monkeypatch):
    """Makes selection take the first AVR step that passes each layer's test."""

    def install(*tests):
        offered, remaining = offers.candidates, iter(tests)

        def chosen(job):
            steps = offered(job)
            if not isinstance(job.stage.op, ops.Linear):
                return steps
            passes = next(remaining)
            return [next(step for step in steps if step.template == "avr" and passes(step))]

        monkeypatch.setattr(offers, "candidates", chosen)

    return install


def kernels(code):
    return [layer.kernel for layer in code.plan.layers]


def exact(graph, **options):
    return assert_exact(graph, "avr", flags=STRICT, **options)


@pytest.mark.parametrize(
    ("weights", "widths", "expected"),
    [
        ("extreme", (8, 7, 6, 5, 4, 3, 2, 1), [f"avr {n}" for n in range(8, 0, -1)]),
        ("4-bit", (12, 6, 4, 3, 2), [f"avr {n}, 4-bit" for n in (6, 6, 4, 4, 2)]),
        ("2-bit", (8, 7, 4, 6), ["avr 4, 2-bit"] * 3 + ["avr 6, 4-bit"]),
    ],
)
def test_every_tile(weights, widths, expected, choose):
    builder = Builder((21,), seed=1)
    for at, width in enumerate(widths):
        builder.dense(width, weights=weights, rounding=("once", "twice")[at % 2]).activation("leaky_relu", 0.5)
    choose(*(lambda step, name=name: step.kernel == name for name in expected))
    assert kernels(exact(builder.graph()))[: len(expected)] == expected


@pytest.mark.parametrize("batch", [min, max])
def test_filter_counts_around_tiles_and_batches(batch, choose):
    builder = Builder((2, 2, 5), seed=2, input_type="uint8")
    for width in (9, 15, 17, 65, 63):
        builder.conv(width, (1, 1))
    wide = batch(False, True)
    choose(*[lambda step: (step.parameters.batch > 8) == wide] * 5)
    exact(builder.graph(), level="-Os")


@pytest.mark.parametrize(
    ("length", "weights", "sum_bytes"),
    [(255, "lowest", 3), (256, "highest", 3), (257, "lowest", 3), (258, "lowest", 4), (513, "extreme", 4)],
)
def test_runs_and_sums_at_their_limits(length, weights, sum_bytes, choose):
    graph = Builder((length,), seed=3, input_type="uint8").dense(4, weights=weights).graph()
    op = replace(graph.nodes[0].op, bias=np.zeros(4, np.int64), rescale=Rescale.of([1.1e-5, 1.3e-5, 2e-5, 3e-6]))
    graph = graph.ending_with([Node.of(graph.nodes[0].name, op, graph.nodes[0].inputs, Quant("int8", 1.0, 0))])
    choose(lambda step: step.parameters.tile.sum_bytes == sum_bytes)
    exact(graph, trace=False)


@pytest.mark.parametrize("optimize", ["speed", "memory"])
def test_windows_in_place_with_borders_rings_and_pools(optimize, choose):
    builder = Builder((22, 15, 2), seed=4, zero_point=-128)
    builder.conv(8, (5, 3), padding=(4, 1, 2, 1), relu=True).max_pool()
    builder.conv(7, (3, 3), (1, 2), "same", weights="4-bit", relu=True)
    builder.conv(9, (2, 3), padding=(0, 0, 0, 2)).conv(4, (3, 2), dilation=(2, 1), weights="2-bit").max_pool((3, 1))
    choose(*[lambda step: not step.parameters.gathers] * 4)
    code = exact(builder.graph(), optimize=optimize)
    assert b"next_rows" in code.files["nerve.c"]


def test_gathered_windows():
    builder = Builder((7, 8, 4), seed=5, zero_point=17)
    builder.conv(8, padding="same").conv(12, (2, 3), padding=(2, 0, 1, 5), dilation=(1, 2)).conv(16, groups=2)
    assert all("gathered" in kernel for kernel in kernels(exact(builder.graph(), level="-O0")))


@pytest.mark.parametrize(("channels", "zero_point"), [(12, -128), (5, 127), (7, 0)])
def test_depthwise(channels, zero_point):
    builder = Builder((13, 9, channels), seed=6, zero_point=zero_point)
    builder.depthwise((3, 3), padding="same", weights="extreme").depthwise((2, 3), dilation=(2, 2))
    builder.depthwise((5, 5), (2, 2), "same", weights="lowest")
    assert all("avr depthwise" in kernel for kernel in kernels(exact(builder.graph(), optimize="memory")))


def rescaling_graph(factors, rounding, zero_point):
    """Sums from -765 to 765, among them every tie."""
    factors = np.repeat(factors, 3)
    weight = np.resize(np.array([1, -1, 6], np.int8), (len(factors), 1))
    bias = np.resize(np.array([-128, 0, -765]), len(factors))
    op = ops.Dense(weight=weight, bias=bias, rescale=Rescale.of(factors, rounding))
    return Graph.chain((1,), (Node.of("fc", op, (INPUT,), Quant("int8", 1.0, zero_point)),), Quant("uint8", 1.0, 0))


@pytest.mark.parametrize(
    ("factors", "rounding", "zero_point", "in_assembly"),
    [
        ((0.5, 0.25, 0.75, 1 / 256), "once", 3, True),
        ((0.5, 0.25, 0.3, 0.126, 0.0013, 0.999999, 1.7, 0), "twice", -9, True),
        ((0.37, 1.0, 200.0), "once", -128, True),
        ((0.4, 0.0625), "twice", 127, True),
        ((0.3, 1.3e-7, 700.0), "twice", 0, False),
    ],
)
def test_rescales_round_as_the_reference_does(factors, rounding, zero_point, in_assembly, choose):
    choose(bool)
    graph = rescaling_graph(factors, rounding, zero_point)
    code = exact(graph, inputs=np.arange(256, dtype=np.uint8)[:, None], trace=False)
    assert (b"flash_t records" in code.files["nerve.c"]) == in_assembly


def test_a_clip_that_leaves_out_zero(choose):
    choose(bool, bool)
    graph = Builder((9,), seed=7).dense(8).clip(0.3, 1.0).dense(8).clip(-1.0, -0.2).graph()
    exact(graph)


def test_weights_past_32_kb_in_a_layer_and_past_64_kb_in_all():
    graph = Builder((900,), seed=8, input_type="uint8").dense(80, relu=True).dense(200, relu=True).dense(9).graph()
    code = exact(graph, trace=False)
    assert code.plan.constant_bytes > 1 << 16
    assert all(kernel.startswith("avr") for kernel in kernels(code))


@pytest.mark.parametrize("flags", [("-flto",), ("-fno-omit-frame-pointer", "-mcall-prologues"), ("-xc++",)])
def test_other_ways_to_build(flags):
    needs.program("avr-g++")
    assert_exact(small_cnn(), "avr", level="-Os", on=("emulator",), flags=flags, trace=False)


def test_zeros_are_skipped_unless_time_must_be_constant():
    graph = Builder((200,), seed=9, input_type="uint8").dense(16).graph()
    blank, full = (np.full((1, 200), value, np.uint8) for value in (0, 9))
    dense = measure(graph, "avr", full).cycles
    assert measure(graph, "avr", blank).cycles < dense / 3
    assert measure(graph, "avr", blank, worst=True).cycles == pytest.approx(dense, rel=0.005)
    assert measure(graph, "avr", blank, constant_time=True).cycles == pytest.approx(dense, rel=0.05)
    assert generate(graph, "avr").plan.skips
    assert not generate(graph, "avr", constant_time=True).plan.skips


@pytest.mark.parametrize("level", ["-O2", "-Os"])
def test_an_mlp_on_an_uno_takes_under_ten_cycles_for_each_product(level):
    graph = Builder((784,), seed=10, input_type="uint8").dense(32, relu=True).dense(10).graph()
    measured = measure(graph, "avr", level=level, worst=True)
    assert measured.cycles < 10 * graph.macs()
    assert measured.flash < 28_000


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(("make", "limits"), [(every_operator, {}), (small_cnn, UNO)])
def test_estimates_are_never_too_low(make, limits, precision):
    for margin in margins(generate(make(precision), "avr", **limits)):
        assert 1 <= margin.flash_ratio < 1.7, margin
        assert 0 <= margin.spare_ram < 100, margin
