"""Copies, resizes and interleaving in C: by words, and a row at a time between other layers."""

import numpy as np
import pytest

from mcugen.backend.kernels.lookup import RowReach
from mcugen.backend.plan.row_order import Producer, order_rows, walk
from mcugen.backend.step import EACH_ROW
from mcugen.ir.ops import Window
from mcugen.runners.runner import Build
from tests.footprints import margins
from tests.graphs import Builder
from tests.support import assert_code_exact, generate

ENLARGING = {
    "nearest": lambda net: net.gather(np.arange(48) // 3, np.arange(13) * 6 // 13),
    "mirrored": lambda net: net.gather(np.pad(range(16), 2, "reflect")).gather(np.arange(40) // 2, np.arange(12) // 2),
    "bilinear by 2": lambda net: net.resize(32, 12),
    "bilinear": lambda net: net.resize(37, 11),
    "interleaved": lambda net: net.interleave((3, 2), longer=(1, 1), crop=(2, 1), channels=8, groups=2),
    "joined": lambda net: net.resize(32, 12).pad([(1, 2), (1, 0), (0, 0)], 0.5).concat([net.last, net.last]),
}


@pytest.mark.parametrize("kind", ENLARGING)
def test_an_enlarged_map_is_kept_as_a_ring_of_rows(kind):
    net = ENLARGING[kind](Builder((16, 6, 1)).conv(8, padding="same"))
    whole = np.prod(net.shape())
    code = generate(net.conv(1, padding="same").graph(), "cortex-m0", "memory")
    assert code.plan.workspace_bytes < whole / 2
    assert_code_exact(code, ["host"], Build("-O0", sanitize=True))  # which also finds a word at an odd address


@pytest.mark.parametrize("cpu", ["cortex-m0", "avr"])
def test_a_long_signal_needs_no_long_tables(cpu):
    net = Builder((1, 300, 1)).gather(None, np.pad(range(300), 20, "reflect")).gather(None, np.arange(1020) // 3)
    code = generate(net.resize(1, 2040).max_pool((1, 4)).graph(), cpu, "memory")
    assert code.plan.constant_bytes < 300
    assert code.plan.workspace_bytes < 100
    assert_code_exact(code, ["emulator"], trace=False)
    for margin in margins(code):
        assert margin.flash_ratio >= 1, margin


def test_a_reach_covers_the_rows_that_are_read():
    random = np.random.default_rng(0)
    for _ in range(200):
        rows, made = random.integers(1, 30, 2)
        first = np.arange(made) * rows // made if random.random() < 0.7 else random.integers(0, rows, made)
        last = np.minimum(first + random.integers(0, 2, made), rows - 1)
        window, upsampling = RowReach.of(first, last, int(rows))
        producer = Producer(made, 1, window, (0,), upsampling)
        assert all(first[y] in producer.reads(y) and last[y] in producer.reads(y) for y in range(made))


@pytest.mark.parametrize(("rows", "made"), [(200, 400), (200, 600), (300, 500), (500, 200)])
def test_a_long_resize_is_ordered_as_a_whole_walk_orders_it(rows, made):
    first = np.arange(made) * rows // made
    window, upsampling = RowReach.of(first, np.minimum(first + 1, rows - 1), rows)
    last = Producer(made, 2, Window((3, 1), padding=(1, 1, 0, 0)), (1,))
    producers = (Producer(rows, 2, EACH_ROW, ()), Producer(made, 1, window, (0,), upsampling), last)
    short, whole = order_rows(producers), walk(producers)
    entries, start, end, repeats = short.table
    assert short.omitted
    assert bytes([*entries[:start], *list(entries[start:end]) * repeats, *entries[end:]]) == whole.entries
    assert short.kept == whole.kept


@pytest.mark.parametrize("cpu", ["cortex-m0", "avr"])
def test_the_bounds_hold_for_a_join_of_many(cpu):
    net = Builder((40, 3))
    parts = [net.slice([range(at, at + 1), range(3)], "input").last for at in range(40)]
    for margin in margins(generate(net.concat(parts[::-1], 0).graph(), cpu)):
        assert margin.flash_ratio >= 1, margin
        assert margin.spare_ram >= 0, margin


@pytest.mark.parametrize("cpu", ["cortex-m0", "cortex-m4"])
def test_words_are_copied_only_where_they_may_be(cpu):
    net = Builder((3, 5, 1))
    four, six = net.conv(4, (1, 1)).last, net.conv(6, (1, 1)).last
    aligned = net.concat([four, four]).conv(2, (1, 1)).last
    graph = net.concat([six, six]).conv(2, (1, 1)).graph([aligned, net.last])
    code = generate(graph, cpu)
    copies = [layer.kernel for layer in code.plan.layers if layer.kernel.startswith("copy")]
    assert copies == ["copy, words", "copy, words" if cpu == "cortex-m4" else "copy"]
    assert_code_exact(code, ["emulator"], trace=False)
