"""What small random graphs miss: sums at the very edge of a bound, and layers large enough to strain the assembly."""

import numpy as np
import pytest

from mcugen.errors import McugenError
from mcugen.ir.graph import INPUT, Graph, Node
from mcugen.ir.model import Model
from mcugen.ir.numerics import Quant, Rescale
from mcugen.ir.ops import Conv, Dense, MaxPool, Window
from mcugen.verify.probes import probe_inputs
from tests.backend.test_kernels import RELU, cpus_of, kernels_of, prefer
from tests.graphs import Builder
from tests.support import assert_exact, generate

BYTES, RESULT = Quant("uint8", 1.0, 0), Quant("int8", 1.0, 0)
SIGNS = np.array([1, 1, -1, -1, 1, -1, -1, 1])  # each pair of signs is a pair of neighbours


def filters_that_sum_to(total, length):
    """Eight filters, whose weights add up to `total` or its negative."""
    weights = np.diff(np.arange(length + 1) * total // length)
    return (SIGNS[:, None] * weights).astype(np.int8)


def numbers(factor, bias=0, rounding="once"):
    return {"bias": SIGNS * np.int64(bias), "rescale": Rescale.of(np.full(len(SIGNS), factor), rounding)}


def extremes(shape):
    """All 0, all 255, and mixtures of the two."""
    shares = np.array([0, 1, 0.5, 0.95, 0.05]).reshape(-1, *[1] * len(shape))
    return np.uint8(255) * (np.random.default_rng(0).random((len(shares), *shape)) < shares)


def assert_exact_at_extremes(shape, ops, cpu):
    names = [INPUT, *(op.kind for op in ops)]
    nodes = tuple(Node.of(op.kind, op, (source,), RESULT) for op, source in zip(ops, names, strict=False))
    return assert_exact(Graph.chain(shape, nodes, BYTES), cpu, inputs=extremes(shape), trace=False)


@pytest.mark.parametrize("past", [0, 1])
@pytest.mark.parametrize(
    ("name", "cpu"), [("sparse", "cortex-m0"), ("sparse", "cortex-m4"), ("pairs", "cortex-m4"), ("linked", "cortex-m4")]
)
def test_sums_at_the_edge_of_24_bits(monkeypatch, name, cpu, past):
    prefer(monkeypatch, name, lambda steps: [step for step in steps if not getattr(step.parameters, "piece", None)])
    dense = Dense(weight=filters_that_sum_to((1 << 23) // 255 + past, 301), **numbers(1.3 / 2**17))
    code = assert_exact_at_extremes((301,), [dense], cpu)
    assert past or kernels_of(code) == [name]


@pytest.mark.parametrize("past", [0, 1])
def test_chained_sums_at_the_edge_of_24_bits(monkeypatch, past):
    prefer(monkeypatch, "chains")
    weight = filters_that_sum_to((1 << 23) // 255 + past, 300).reshape(-1, 1, 3, 100)
    conv = Conv(weight=weight, window=Window((1, 3)), **numbers(1.3 / 2**17))
    code = assert_exact_at_extremes((1, 7, 100), [conv], "cortex-m4")
    assert (kernels_of(code) == ["chains"]) == (not past)


@pytest.mark.parametrize("past", [0, 1])
@pytest.mark.parametrize(("form", "cpu"), [("fours", "cortex-m3"), ("paired", "cortex-m4")])
def test_shared_products_of_a_vector_at_the_edge_of_24_bits(monkeypatch, form, cpu, past):
    prefer(monkeypatch, "vector", lambda steps: [step for step in steps if form in step.kernel])
    dense = Dense(weight=filters_that_sum_to((1 << 23) // 255 + past, 301), **numbers(1.3 / 2**17))
    assert (form in assert_exact_at_extremes((301,), [dense], cpu).plan.layers[0].kernel) == (not past)


@pytest.mark.parametrize("past", [0, 1])
@pytest.mark.parametrize("name", ["planes", "triples"])
def test_sums_at_the_edge_of_21_bits(monkeypatch, name, past):
    prefer(monkeypatch, name)
    weight = filters_that_sum_to((1 << 20) // 128 - 1 + past, 75).reshape(-1, 5, 5, 3)
    conv = Conv(weight=weight, window=Window((5, 5)), **numbers(1.3 / 2**15))
    code = assert_exact_at_extremes((6, 10, 3), [conv, MaxPool(Window((2, 2), (2, 2)))], "cortex-m3")
    assert (kernels_of(code) == [name]) == (not past)


@pytest.mark.parametrize("cpu", ["cortex-m0", "cortex-m3", "cortex-m4"])
@pytest.mark.parametrize(
    ("largest", "factor", "rounding"),
    [
        ((1 << 31) - 1, (1 - 2**-31) / 2**25, "twice"),
        ((1 << 31) - 1, (1 - 2**-31) / 2**31, "once"),  # the longest shift
        ((1 << 31) - 1, (1 - 2**-31) / 2, "twice"),  # the shortest
        (1 << 31, (1 - 2**-31) / 2**25, "twice"),
        ((1 << 31) // 255, 255 / 2**25, "once"),  # a product of 32 bits
        ((1 << 31) // 255 + 1, 255 / 2**25, "once"),
        ((1 << 31) - 2, 2**-31, "once"),
    ],
)
def test_sums_and_products_at_the_edge_of_32_bits(monkeypatch, cpu, largest, factor, rounding):
    prefer(monkeypatch, "sparse", lambda steps: steps[:1])
    dense = Dense(weight=filters_that_sum_to(1000, 8), **numbers(factor, largest - 255_000, rounding))
    assert_exact_at_extremes((8,), [dense], cpu)


@pytest.mark.parametrize(("cpu", "size"), [("cortex-m0", (1, 6)), ("cortex-m3", (1, 6)), ("cortex-m3", (6, 1))])
def test_triples_add_up_a_long_window_in_pieces(monkeypatch, cpu, size):
    prefer(monkeypatch, "triples", lambda steps: steps[-1:])
    weight = filters_that_sum_to(3 * ((1 << 20) // 128 - 1), 300).reshape(-1, *size, 50)
    conv = Conv(weight=weight, window=Window(size, padding=(0, 0, 1, 0)), **numbers(1.3 / 2**17))
    assert kernels_of(assert_exact_at_extremes((6, 8, 50), [conv], cpu)) == ["triples"]


LARGE = {
    "the longest list": ("sparse", (4096,), lambda net: net.dense(9, weights="2-bit", **RELU).dense(4100, **RELU)),
    "past the longest list": ("sparse", (3, 3, 700), lambda net: net.conv(3, padding="same", **RELU)),
    "a long loop": ("pairs", (1, 3, 16503), lambda net: net.conv(3, (1, 1), weights="2-bit", **RELU)),
    "many filters": ("pairs", (1, 5, 6), lambda net: net.conv(4101, (1, 2), **RELU).max_pool((1, 2))),
    "far pixels": ("depthwise", (2, 7, 800), lambda net: net.depthwise(padding="same", **RELU)),
    "most taps": ("depthwise", (66, 9, 2), lambda net: net.depthwise((8, 8), padding="same").depthwise((64, 1))),
    "many maps": ("planes", (6, 6, 56), lambda net: net.conv(2, (5, 5), weights="2-bit").max_pool()),
    "far taps": ("planes", (10, 18, 2), lambda net: net.conv(2, (5, 5), (5, 13), weights="4-bit").max_pool()),
    "far lanes": (
        "triples",
        (2, 9, 140),
        lambda net: net.conv(700, (2, 2), weights="2-bit").conv(3, (1, 1), weights="2-bit"),
    ),
    "a long vector": ("vector", (4099,), lambda net: net.dense(3, **RELU).dense(4107, weights="extreme", **RELU)),
    "the widest map": ("planes", (3, 181, 1), lambda net: net.conv(2, (2, 2), **RELU).max_pool((2, 1))),
}


@pytest.mark.parametrize("case", LARGE)
def test_large_layers(monkeypatch, case):
    name, shape, build = LARGE[case]
    prefer(monkeypatch, name)
    graph = build(Builder(shape, seed=1)).graph()
    for cpu in {"cortex-m0", "cortex-m4"} & set(cpus_of(name)):
        inputs = np.random.default_rng(0).integers(-128, 128, (2, *shape), np.int8)
        assert set(kernels_of(assert_exact(graph, cpu, on=["emulator"], inputs=inputs, trace=False))) == {name}


@pytest.mark.parametrize("cpu", ["cortex-m0", "cortex-m3"])
def test_planes_with_a_single_sum(monkeypatch, cpu):
    prefer(monkeypatch, "planes")
    code = assert_exact(Builder((9, 3, 2), seed=1).conv(3, (1, 3)).graph(), cpu, trace=False)
    assert kernels_of(code) == ["planes"]


def test_a_tile_too_long_for_a_thumb1_branch_falls_back(monkeypatch):
    prefer(monkeypatch, "planes")
    graph = Builder((16, 32, 2), seed=1).conv(2, (5, 5), (11, 27), weights="4-bit").max_pool().graph()
    assert_exact(graph, "cortex-m0", on=["emulator"], trace=False)


def test_more_entries_than_a_16_bit_int_counts():
    net = Builder((4096, 1, 1), seed=1)
    for _ in range(8):
        net.conv(1, (1, 1))
    graph = net.average_pool().graph()
    code = assert_exact(graph, "portable", "memory", on=["avr"], inputs=probe_inputs(Model(graph), 1), trace=False)
    assert code.plan.workspace_bytes < 100  # all nine layers are one pipeline


def test_a_window_over_a_constant_is_refused():
    with pytest.raises(McugenError, match="'conv1': no kernel runs conv on a constant"):
        generate(Builder((2, 2, 3)).constant((2, 2, 3)).conv(3, (1, 1)).add(INPUT).graph())
