"""Each tuned int8 kernel on each of its CPUs, at the edges of its tile, with extreme weights."""

from pathlib import Path

import pytest

from mcugen.backend import kernels
from mcugen.ir.ops import Linear
from mcugen.targets.cpus import CPUS
from mcugen.toolchain import compilers
from tests import needs
from tests.graphs import Builder
from tests.support import assert_exact, generate
from tests.toolchains import WARNINGS

EXTREME = {"weights": "extreme", "rounding": "twice"}
RELU = {"relu": True, "rounding": "twice"}


def dense_chain(net):
    for outputs, numbers in [(7, RELU), (8, EXTREME), (9, RELU), (17, {"rescale": "short"}), (4, RELU), (3, EXTREME)]:
        net.dense(outputs, **numbers)
    return net.dense(5, rounding="twice").activation("tanh").dense(1)


def windows(net):
    net.conv(8, padding="same", **RELU).conv(9, (3, 2), (1, 2), (2, 0, 1, 3), **EXTREME).conv(12, (1, 1), **RELU)
    return net.conv(6, (2, 2), dilation=(2, 1), groups=3, **RELU).conv(5, padding="same").clip(-0.5, 0.7).max_pool()


def low_bits(net):
    return net.conv(16, weights="4-bit", **RELU).conv(11, weights="2-bit", **RELU).dense(3, weights="4-bit")


def one_channel_each(net):
    net.depthwise(padding="same", **RELU).depthwise((5, 5), (1, 2), "same", **EXTREME)
    net.depthwise((2, 3), dilation=(2, 2), padding="same", multiplier=3, rescale="short").activation("tanh")
    return net.depthwise((1, 9), padding=(0, 0, 5, 3), **RELU).clip(0.0, 0.4)


def pooled(net):
    net.conv(4, (5, 5), padding="same", **EXTREME).activation("tanh").max_pool()
    net.conv(5, (2, 4), padding=(1, 0, 0, 1), connected=0.5, **RELU).max_pool((1, 2))
    return net.conv(3, (2, 1), (2, 1), rescale="short").max_pool((2, 1))


def unpooled(net):
    return (
        net.conv(3, padding="same", **EXTREME).conv(5, (1, 4), (2, 1), **RELU).conv(2, (3, 2), (2, 2)).conv(2, (1, 2))
    )


def along_time(net):
    net.conv(8, (1, 5), **RELU).max_pool((1, 2)).conv(19, (1, 3), padding="same", **EXTREME).conv(4, (1, 1), **RELU)
    return net.conv(6, (1, 2), (1, 2), rescale="short").conv(1, (1, 4), padding="same").max_pool((1, 2))


def tall(net):
    net.conv(8, (4, 3), padding="same", **RELU).max_pool((3, 3))
    return net.conv(7, (4, 1), padding="same", **EXTREME).activation("tanh").conv(3, (2, 1), **RELU).max_pool((2, 1))


def tiny(net):
    for outputs, relu in [(12, True), (16, True), (2, False), (6, True), (37, True), (1, False)]:
        net.dense(outputs, relu=relu, **EXTREME)
    return net


def four_pixels(net):
    net.conv(5, (3, 4), padding="same", **RELU).conv(34, (2, 3), (1, 2), (1, 0, 3, 2), **EXTREME)
    net.conv(7, (1, 1), rescale="short").conv(4, (2, 2), dilation=(2, 2), padding="same", connected=0.5, **RELU)
    return net.conv(6, padding="same", **RELU).activation("tanh").max_pool().conv(3, (1, 2)).max_pool((2, 1))


def large_dense(net):
    return net.dense(43, **EXTREME).dense(64, **RELU).dense(41, rescale="short").dense(8).activation("tanh")


CASES = {
    "linked": [((3, 5, 3), large_dense)],
    "chains": [((9, 21, 3), four_pixels), ((17, 22, 1), pooled)],
    "sparse": [((21,), dense_chain), ((9, 8, 3), windows), ((6, 7, 2), low_bits)],
    "pairs": [((9, 8, 3), windows)],
    "depthwise": [((7, 13, 5), one_channel_each)],
    "planes": [((17, 22, 1), pooled)],
    "triples": [((17, 22, 1), pooled), ((1, 45, 3), along_time), ((40, 3, 1), tall)],
    "vector": [((21,), dense_chain), ((1,), tiny)],
}
TABLE = {kernel.name: kernel for kernel in kernels.KERNELS}


def cpus_of(name):
    """One of each kind that the kernel suits."""
    kinds = {(cpu.isa, cpu.features): cpu for cpu in sorted(CPUS.values(), key=lambda cpu: -len(cpu.aliases))[::-1]}
    return [cpu.name for cpu in kinds.values() if TABLE[name].suits(cpu)]


ROWS = [(name, cpu, *case) for name, cases in CASES.items() for cpu in cpus_of(name) for case in cases]
ROWS += [("planes", cpu, (7, 14, 2), unpooled) for cpu in ("cortex-m0", "cortex-m3", "rv32imc")]


def prefer(monkeypatch, name, pick=lambda steps: steps):
    """Make the backend take this kernel wherever it offers a step."""

    def candidates(job):
        suits = isinstance(job.stage.op, TABLE[name].operators) and TABLE[name].suits(job.target)
        return pick(list(TABLE[name].offer(job)) if suits else []) or kernels.candidates(job)

    monkeypatch.setattr("mcugen.backend.plan.offers.candidates", candidates)


def kernels_of(code):
    return [layer.kernel.split()[0].rstrip(",") for layer in code.plan.layers if layer.macs]


@pytest.mark.parametrize(("name", "cpu", "shape", "build"), ROWS)
def test_kernel_equals_the_reference(monkeypatch, name, cpu, shape, build):
    prefer(monkeypatch, name)
    code = assert_exact(build(Builder(shape, seed=1)).graph(), cpu, trace=False)
    assert set(kernels_of(code)) == {name}


@pytest.mark.parametrize(("cpu", "triple"), [("cortex-m0", "thumbv6m"), ("cortex-m3", "thumbv7m")])
@pytest.mark.parametrize(("name", "shape", "build"), [("triples", (40, 3, 1), tall), ("vector", (21,), dense_chain)])
def test_clang_assembles_the_small_kernels(monkeypatch, tmp_path, name, shape, build, cpu, triple):
    needs.program("clang")
    prefer(monkeypatch, name)
    source = generate(build(Builder(shape, seed=1)).graph(), cpu).write(tmp_path)
    flags = ["-c", "-ffreestanding", *WARNINGS]
    compilers.build(["clang", f"--target={triple}-none-eabi"], [source], tmp_path / "a.o", flags)
    assert b"multiply_" in (tmp_path / "a.o").read_bytes()


@pytest.mark.parametrize("end", [0, -1], ids=["by runs", "staged"])
def test_patches_of_odd_depth(monkeypatch, end):
    prefer(monkeypatch, "pairs", lambda steps: steps and [steps[end]])
    net = Builder((5, 7, 3), seed=3).conv(23, padding="same", **RELU).conv(5, (2, 3), padding="same", **EXTREME)
    code = assert_exact(net.conv(6, (1, 1)).conv(3, (1, 2), dilation=(1, 2)).graph(), "cortex-m4", trace=False)
    assert set(kernels_of(code)) == {"pairs"}


@pytest.mark.parametrize("cpu", ["cortex-m0", "cortex-m3", "cortex-m4"])
@pytest.mark.parametrize("end", [0, -1])
def test_tiny_layers_with_one_rescale(monkeypatch, cpu, end):
    prefer(monkeypatch, "vector", lambda steps: sorted(steps, key=lambda step: (step.skips, step.cycles))[end:][:1])
    graph = tiny(Builder((3,), seed=2)).graph()
    for rescale in (node.op.rescale for node in graph.nodes if node.op.kind == "dense"):
        rescale.multiplier[:], rescale.shift[:] = rescale.multiplier[0], rescale.shift[0]
    code = assert_exact(graph, cpu, trace=False)
    assert b"each filter's rescale" not in code.files["nerve.c"]
    assert code.plan.skips == bool(end)


@pytest.mark.parametrize("cpu", ["cortex-m0", "cortex-m3", "cortex-m4", "rv32imc"])
def test_a_flattened_map_is_never_kept_whole(cpu):
    graph = Builder((40, 21, 1), seed=2).conv(7, **RELU).dense(5, **EXTREME).graph()
    code = assert_exact(graph, cpu, "memory")
    assert kernels_of(code)[1] == "running"
    assert code.plan.workspace_bytes < 38 * 19 * 7 / 4


@pytest.mark.parametrize(("cpu", "mark"), [("cortex-m4", "paired"), ("cortex-m3", "x")])
def test_depthwise_tiles_of_paired_pixels_and_of_several_channels(monkeypatch, cpu, mark):
    prefer(monkeypatch, "depthwise", lambda steps: [step for step in steps if mark in step.kernel][-1:])
    net = Builder((2, 3 if mark == "x" else 13, 6), seed=8, input_type="int8").depthwise(padding="same", **EXTREME)
    net.depthwise((3, 2), padding=(1, 1, 0, 0), **RELU).depthwise((2, 4), padding=(1, 1, 2, 0), **RELU)
    net.depthwise((1, 5), padding="same", **EXTREME)
    assert all(mark in layer.kernel for layer in assert_exact(net.graph(), cpu, trace=False).plan.layers)


@pytest.mark.parametrize(("cpu", "end"), [("cortex-m0", 0), ("cortex-m3", 0), ("cortex-m4", 1)])
def test_neighbouring_patches_share_a_list(monkeypatch, cpu, end):
    prefer(monkeypatch, "sparse", lambda steps: [step for step in steps if step.parameters.strip][end : end + 1])
    net = Builder((5, 21, 3), seed=6).conv(18, padding="same", **RELU).conv(9, (2, 4), (1, 2), (1, 0, 4, 3), **RELU)
    code = assert_exact(net.conv(3, (2, 2), dilation=(2, 1), **EXTREME).graph(), cpu, "memory", trace=False)
    assert all(layer.kernel.endswith("by columns") for layer in code.plan.layers)


@pytest.mark.parametrize("cpu", ["cortex-m3", "cortex-m4"])
def test_a_rescale_that_filters_share_leaves_only_their_biases(monkeypatch, cpu):
    prefer(monkeypatch, "sparse", lambda steps: [step for step in steps if step.parameters.shared][-1:])
    graph = Builder((2, 3, 5), seed=7).conv(11, (1, 1), **RELU).dense(20, **RELU).dense(3, rounding="twice").graph()
    for rescale in (node.op.rescale for node in graph.nodes if hasattr(node.op, "rescale")):
        rescale.multiplier[...], rescale.shift[...] = rescale.multiplier[0], rescale.shift[0]
    assert kernels_of(assert_exact(graph, cpu, trace=False)) == ["sparse"] * 3


@pytest.mark.parametrize("cpu", cpus_of("sparse"))
def test_lists_in_pieces_and_sums_in_batches(monkeypatch, cpu):
    prefer(monkeypatch, "sparse", lambda steps: sorted(steps, key=lambda step: step.scratch_bytes)[:1])
    net = Builder((5, 6, 20), seed=2).conv(20, padding="same", **RELU).max_pool().dense(19, **EXTREME)
    code = assert_exact(net.graph(), cpu, trace=False)
    assert max(buffer.size for buffer in code.plan.buffers if buffer.name == "list") < 4 * 120


@pytest.mark.parametrize("cpu", ["cortex-m0", "cortex-m4"])
@pytest.mark.parametrize("sign", [1, -1])
def test_sums_past_a_packed_field_fall_back(cpu, sign):
    """Every weight and input at its limit: the sums need 25 and 22 bits, where the tricks have 24 and 21."""
    for shape, layer in [((300,), lambda net: net.dense(8)), ((6, 6, 3), lambda net: net.conv(4, (5, 5)).max_pool())]:
        graph = layer(Builder(shape, zero_point=-128)).graph()
        op = graph.nodes[0].op
        op.weight[...], op.bias[...], op.rescale.shift[...] = 127 * sign, 0, -17
        assert_exact(graph, cpu, trace=False)


def test_a_stream_whose_dense_layer_reads_a_transposed_map():
    net = Builder((46, 1), seed=1).reshape((1, 46, 1)).conv(1, (1, 2), (1, 2)).average_pool((1, 1)).dense(3)
    assert_exact(net.graph(), "cortex-m4", stride=1, trace=False)


def test_every_kernel_in_the_table_has_a_test():
    """tests/operators runs each operator's usual kernel. One that competes for weighted layers needs its own cases."""
    competing = {name for name, kernel in TABLE.items() if any(issubclass(op, Linear) for op in kernel.operators)}
    with_a_file = {name for name in competing if Path(__file__).with_name(f"test_{name.split()[0]}.py").is_file()}
    assert competing - set(CASES) - with_a_file == {"direct", "running", "column"}  # the last is in test_rings.py


@pytest.mark.parametrize(
    ("tuned_for", "others"),
    [
        ("cortex-m0", ["cortex-m4", "rv32imc"]),
        ("cortex-m3", ["cortex-m0", "cortex-m4"]),
        ("cortex-m4", ["cortex-m0", "cortex-m3"]),
    ],
)
def test_code_tuned_for_one_cpu_is_right_on_others(tuned_for, others):
    net = Builder((12, 12, 1), seed=5).conv(4, (5, 5)).max_pool().conv(8, padding="same", **RELU)
    graph = net.depthwise(padding="same", **RELU).dense(9).graph()
    code = assert_exact(graph, tuned_for, on=others, trace=False)
    assert len(set(kernels_of(code)) - {"direct"}) >= 2


@pytest.mark.parametrize(("cpu", "channels"), [("cortex-m0", 8), ("cortex-m3", 4), ("cortex-m4", 7)])
def test_max_pools_compare_four_channels_at_once(monkeypatch, cpu, channels):
    prefer(monkeypatch, "pool", lambda steps: steps[-1:])
    net = Builder((13, 21, channels), seed=2).max_pool((1, 2), padding="same").max_pool((3, 3), (1, 1), "same")
    graph = net.max_pool((4, 3), (2, 1), (3, 2, 0, 2)).max_pool((2, 2), padding="same").graph()
    in_words = [layer.kernel == "max pool, words" for layer in assert_exact(graph, cpu, "memory").plan.layers]
    assert in_words == [cpu != "cortex-m0", True, True, cpu != "cortex-m0"]  # a caller's buffer may be unaligned
