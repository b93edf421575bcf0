"""Pruning, fusion, pipelines, limits, and the estimates that limits are judged by."""

import itertools
import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcugen.backend import Options, compile_graph
from mcugen.backend.lower.prune import prune
from mcugen.backend.lower.time_as_rows import with_time_as_rows
from mcugen.backend.plan.row_order import Producer, RowOrder, order_rows, walk
from mcugen.errors import McugenError
from mcugen.ir import interpreter
from mcugen.ir.graph import Graph, Node
from mcugen.ir.model import Model
from mcugen.ir.ops import MaxPool, Window
from mcugen.runners.runner import Build
from mcugen.verify.probes import probe_inputs
from tests.footprints import margins, random_margins
from tests.graphs import Builder, every_operator
from tests.random_graphs import random_case
from tests.support import CPU_NAMES, assert_exact, generate, measure, open_runner

RELU = {"relu": True, "rounding": "twice"}


def residual_net():
    net = Builder((24, 10, 3), seed=4).conv(8, padding="same", **RELU)
    block = net.last
    net.depthwise(padding="same", **RELU).conv(8, padding="same").add(block).clip()
    return net.conv(16, stride=(2, 2), **RELU).average_pool().dense(5).softmax().graph()


def dead_channels():
    net = Builder((6, 6, 3), seed=5).conv(12, weights="dead", padding="same", **RELU)
    return net.depthwise(padding="same", **RELU).conv(9, (1, 1), weights="dead").average_pool().dense(4).graph()


def plan_of(graph, **options):
    return compile_graph(graph, Options("cortex-m4", **options)).plan


def test_pruning_drops_channels_and_keeps_every_byte():
    graph = dead_channels()
    pruned, kept = prune(graph)
    inputs = np.random.default_rng(0).integers(-128, 128, (50, *graph.input_shape), np.int8)
    assert kept and pruned.macs() < graph.macs()
    np.testing.assert_array_equal(interpreter.run(pruned, inputs)[0], interpreter.run(graph, inputs)[0])
    assert_exact(graph, "cortex-m4")


def test_taps_that_only_meet_padding_take_no_flash():
    graph = Builder((1, 2, 4), seed=9).conv(8, (7, 7), padding="same").graph()
    assert assert_exact(graph, "cortex-m0").plan.constant_bytes < 8 * 4 * 3 + 8 * 12 + 1


def test_a_pipeline_runs_in_less_ram_than_one_tensor_pair():
    code = assert_exact(residual_net(), "cortex-m4", "memory")
    assert code.plan.workspace_bytes < 24 * 10 * 8


@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_a_long_signal_runs_in_less_ram_than_one_of_its_tensors(precision):
    net = Builder((1, 400, 3), precision, seed=10).conv(16, (1, 5), padding="same", **RELU)
    block = net.last
    net.conv(16, (1, 3), padding="same").add(block).average_pool((1, 3), (1, 2), "same", count_padding=True)
    graph = net.conv(12, (1, 3), (1, 2), **RELU).max_pool((1, 2)).average_pool().dense(4).graph()
    assert assert_exact(graph, "cortex-m4", "memory").plan.workspace_bytes < 400 * 16 // 2


def long_signal(length):
    return Builder((1, length, 2)).conv(8, (1, 5)).conv(8, (1, 3), (1, 2)).average_pool().graph()


def test_ram_and_the_schedule_do_not_grow_with_the_signal():
    short, *longer = (plan_of(long_signal(length), optimize="memory") for length in (500, 4000, 16_000, 300_000))
    for plan in longer:
        assert plan.workspace_bytes < 500
        assert plan.constant_bytes < short.constant_bytes + 16


def test_more_rows_than_16_bits_count():
    graph = Builder((1, 70_001, 1)).conv(2, (1, 3)).conv(2, (1, 5), (1, 2)).max_pool((1, 3)).average_pool().graph()
    inputs = probe_inputs(Model(graph), 2)
    assert assert_exact(graph, "cortex-m4", "memory", on=["host"], inputs=inputs).plan.workspace_bytes < 500


def unrolled(order):
    entries, start, end, repeats = order.table
    return bytes(entries[:start]) + bytes(entries[start:end]) * repeats + bytes(entries[end:])


@given(*[st.lists(st.integers(0, 3), max_size=9).map(bytes)] * 3, st.integers(0, 30))
def test_a_table_unrolls_to_the_same_entries(before, period, after, count):
    entries = before + period * count + after
    assert unrolled(RowOrder(entries, ())) == entries


def random_producers(choose):
    producers = [Producer(choose.randint(600, 1500), choose.randint(1, 2), Window((1, 1)), ())]
    for at in range(choose.randint(1, 4)):
        size, stride, dilation, rows = (
            choose.randint(1, 7),
            choose.randint(1, 3),
            choose.choice([1, 1, 4]),
            producers[at].rows,
        )
        span = (size - 1) * dilation + 1
        padding = (choose.randrange(span), choose.randrange(span), 0, 0)
        if at and producers[at - 1].rows == rows and producers[at].reach.stride[0] == 1:
            producers.append(Producer(rows, 1, Window((1, 1)), (at - 1, at)))
            continue
        if choose.random() < 0.4:
            stride, padding = 1, (padding[0], span - 1 - padding[0], 0, 0)
        window = Window((size, 1), (stride, 1), padding, (dilation, 1))
        producers.append(Producer((rows + sum(padding) - span) // stride + 1, choose.randint(1, 3), window, (at,)))
    return tuple(producers)


def test_leaving_out_periods_gives_the_order_of_a_full_walk():
    choose, shortened = random.Random(0), 0
    for _ in range(100):
        producers = random_producers(choose)
        quick, full = order_rows(producers), walk(producers)
        assert (unrolled(quick), quick.kept, quick.calls) == (full.entries, full.kept, full.calls), producers
        shortened += quick.omitted > 0
    assert shortened > 70


@pytest.mark.parametrize("seed", range(30))
def test_the_memory_goal_never_takes_more_ram_than_speed(seed):
    case = random_case(random.Random(seed))
    lean, fast = (compile_graph(case.graph, Options(case.cpu, goal)).plan for goal in ("memory", "speed"))
    assert lean.ram <= fast.ram
    assert lean.workspace_bytes <= fast.workspace_bytes


@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_standing_a_signal_on_end_keeps_its_meaning(precision):
    net = Builder((1, 3, 20), precision, seed=11).transpose((0, 2, 1)).pad([(0, 0), (1, 2), (0, 1)])
    signal = net.last
    net.constant((1, 23, 1)).multiply(signal)
    graph = net.concat([net.last, signal], axis=1).conv(5, (1, 4), dilation=(1, 2)).dense(3).graph()
    inputs = probe_inputs(Model(graph), 8)
    standing = interpreter.run(with_time_as_rows(graph), inputs.swapaxes(1, 2))[0]
    np.testing.assert_allclose(standing, interpreter.run(graph, inputs)[0], atol=1e-4)


@pytest.mark.parametrize("optimize", ["speed", "memory"])
@pytest.mark.parametrize("graph", [residual_net(), every_operator()], ids=["residual", "every operator"])
def test_buffers_in_use_together_are_apart(graph, optimize):
    for one, other in itertools.combinations(plan_of(graph, optimize=optimize).buffers, 2):
        together = one.first <= other.last and other.first <= one.last
        assert not together or one.offset + one.size <= other.offset or other.offset + other.size <= one.offset


@pytest.mark.parametrize(("function", "layers"), [("tanh", 1), ("hard_swish", 2)])
def test_a_pool_is_fused_only_past_activations_that_never_decrease(function, layers):
    graph = Builder((8, 8, 2), seed=6).conv(4).activation(function).max_pool().graph()
    assert len(assert_exact(graph, on=["host"]).plan.layers) == layers


def test_scores_are_not_fused_away():
    graph = Builder((20,), seed=7).dense(6).activation("tanh").graph()
    assert [layer.nodes for layer in plan_of(graph).layers] == [(node.name,) for node in graph.nodes]


@pytest.mark.parametrize("memory", ["ram", "flash"])
def test_a_limit_gives_a_plan_that_really_fits(memory):
    graph = residual_net()
    limit = getattr(plan_of(graph), memory) * 4 // 5
    assert getattr(measure(graph, "cortex-m4", **{f"{memory}_limit": limit}), memory) <= limit


@pytest.mark.parametrize(("memory", "words"), [("ram", "RAM"), ("flash", "flash")])
def test_a_limit_out_of_reach_names_the_bytes_and_the_layer(memory, words):
    with pytest.raises(McugenError, match=rf"of {words}, [\d,]+ B over the limit of 100 B; .*layer 'conv\d+'"):
        plan_of(residual_net(), **{f"{memory}_limit": 100})


@pytest.mark.parametrize("cpu", ["cortex-m0", "cortex-m3", "cortex-m4", "rv32imc"])
@pytest.mark.parametrize("graph", [residual_net(), every_operator()], ids=["residual", "every operator"])
def test_estimates_are_never_low_and_not_far_high(graph, cpu):
    for margin in margins(generate(graph, cpu)):
        assert 1 <= margin.flash_ratio <= 1.4, margin
        assert 0 <= margin.spare_ram <= 250, margin


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("cpu", CPU_NAMES)
def test_no_figure_of_a_random_model_is_below_the_truth(cpu, seed):
    for margin in random_margins(random.Random(f"{cpu} {seed}"), cpu):
        assert margin.flash_ratio >= 1 and margin.spare_ram >= 0, margin


def test_classify_keeps_no_static_copy_of_the_output(tmp_path):
    code = generate(Builder((8,)).dense(2000).graph(), "cortex-m4")
    real = open_runner(code, "emulator", tmp_path, Build()).footprint(probe_inputs(code.model, 1)[0])
    assert real.static_ram <= code.plan.workspace_bytes
    assert 2000 < real.ram <= code.plan.ram


def test_constant_time_takes_the_same_cycles_on_zeros_and_on_noise():
    graph = Builder((100,), zero_point=-128).dense(24, **RELU).dense(8).graph()
    zeros, noise = np.full((1, 100), -128, np.int8), np.random.default_rng(0).integers(-127, 128, (1, 100), np.int8)
    skipping, steady = (
        [measure(graph, "cortex-m3", inputs, constant_time=constant).cycles for inputs in (zeros, noise)]
        for constant in (False, True)
    )
    assert skipping[0] < skipping[1] / 2
    assert steady[0] == pytest.approx(steady[1], rel=0.01)


def test_samples_decide_whether_zeros_are_skipped():
    graph = Builder((400,), zero_point=-128).dense(32).graph()
    blank, busy = np.full((4, 400), -128, np.int8), np.ones((4, 400), np.int8)
    assert [compile_graph(graph, Options("cortex-m4"), inputs).plan.skips for inputs in (blank, busy)] == [True, False]


def test_low_bit_weights_stay_packed():
    graph = Builder((256,), seed=8).dense(64, weights="2-bit").graph()
    graph = Graph.chain(graph.input_shape, tuple(map(with_two_bits, graph.nodes)), graph.inputs[0].quant)
    assert all(compile_graph(graph, Options(cpu)).plan.constant_bytes < 256 * 64 // 3 for cpu in ("cortex-m4", "avr"))


def with_two_bits(node):
    return replace(node, op=replace(node.op, bits=2))


def test_only_what_the_model_uses_is_emitted():
    graph = Graph.chain((4, 4, 1), (Node.of("pool", MaxPool(Window((2, 2), (2, 2))), ("input",)),))
    source = generate(graph, "cortex-m4").files["nerve.c"].decode()
    assert not any(word in source for word in ("rescale", "clamp", "ASSEMBLY", "tanh"))
