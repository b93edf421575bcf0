"""What each pass must achieve, and what it must leave alone."""

from dataclasses import replace

import numpy as np
import pytest

from mcugen.ir import interpreter, ops
from mcugen.ir.graph import INPUT, Graph, Node
from mcugen.ir.ops import Window
from mcugen.ir.passes import FOR_FLOATS, FOR_QUANTIZING, run_passes, simplify
from tests.passes.float_graphs import chain, conv, dense, floats, kinds, real_outputs

TO_LAST, TO_FIRST = ops.Transpose((1, 2, 0)), ops.Transpose((2, 0, 1))
SAME = Window((3, 3), padding=(1, 1, 1, 1))
BORDER = ((1, 1), (1, 1), (0, 0))
POOL = Window((2, 2), (2, 2))


@pytest.fixture
def random():
    return np.random.default_rng(0)


def affine(gain, offset):
    return ops.Affine(np.array(gain, np.float32), np.array(offset, np.float32))


def simplified(graph, passes=FOR_FLOATS):
    simpler, inputs = simplify(graph, passes), floats(np.random.default_rng(1), 8, *graph.input_shape)
    np.testing.assert_allclose(real_outputs(simpler, inputs), real_outputs(graph, inputs), rtol=1e-4, atol=1e-4)
    return simpler


def test_a_border_of_black_pixels_becomes_padding(random):
    graph = chain((6, 6, 1), scale=affine([2 / 255], [-1]), border=ops.Pad(BORDER, -1.0), c1=conv(random, 1, 2))
    (layer,) = simplified(graph).nodes
    assert (layer.name, layer.op.window.padding) == ("c1", (1, 1, 1, 1))


def test_padding_after_a_scaling_becomes_a_border_of_the_mean(random):
    border, _ = simplified(chain((4, 4, 1), scale=affine([0.5], [-3]), c=conv(random, 1, 2, SAME))).nodes
    assert border.op.value == 6


def test_padding_after_unlike_means_keeps_the_scaling_as_a_layer(random):
    graph = chain((4, 4, 2), scale=affine([1, 2], [1, -1]), c=conv(random, 2, 2, SAME))
    assert [node.op.groups for node in simplified(graph).nodes] == [2, 1]


@pytest.mark.parametrize(("gain", "left"), [([2, 3], ["conv", "max_pool"]), ([2, -3], ["conv", "max_pool", "conv"])])
def test_a_batch_norm_folds_through_a_max_pool_unless_it_flips_a_channel(random, gain, left):
    graph = chain((6, 6, 1), c=conv(random, 1, 2), pool=ops.MaxPool(POOL), norm=affine(gain, [1, 2]))
    assert kinds(simplified(graph)) == left


def test_a_pool_with_trained_weights_is_one_layer():
    graph = chain((4, 4, 2), pool=ops.AveragePool(POOL), weights=affine([2, -3], [1, 2]))
    assert [node.op.window for node in simplified(graph).nodes] == [POOL]


def test_a_huge_offset_is_not_folded_into_a_float32_sum(random):
    graph = chain((3,), scale=affine([1, 1, 2], [-1e5, 0, 0]), layer=dense(random, 3, 2))
    assert kinds(simplify(graph)) == ["reshape", "conv", "reshape", "dense"]


def test_unlike_gains_are_folded_only_into_weights_that_stay_floats(random):
    graph = chain((2,), bend=ops.Activation("tanh"), norm=affine([1, 500], [0, 0]), layer=dense(random, 2, 2))
    assert "conv" not in kinds(simplified(graph))
    assert "conv" in kinds(simplified(graph, FOR_QUANTIZING))


@pytest.mark.parametrize("gain", [[2, 2], [-2, -2], [2, 3]])
def test_low_bit_weights_stay_on_their_grid(gain):
    integers = np.array([[1, -2], [7, 3]], np.float32)
    layer = ops.Dense(weight=integers / 4, bias=np.zeros(2, np.float32), bits=4, step=np.full(2, 0.25))
    after = simplified(chain((2,), scale=affine(gain, [1, 0]), layer=layer)).by_name["layer"].op
    np.testing.assert_allclose(after.weight / np.abs(after.step[:, None]), integers)


def test_a_channels_first_residual_net_keeps_only_its_first_transpose(random):
    steps = [
        ("in1", TO_LAST, INPUT), ("c1", conv(random, 2, 3, SAME), "in1"), ("out1", TO_FIRST, "c1"),
        ("relu", ops.Clip(), "out1"), ("pad", ops.Pad(((0, 0), (1, 1), (1, 1))), "relu"),
        ("in2", TO_LAST, "pad"), ("c2", conv(random, 3, 3), "in2"), ("out2", TO_FIRST, "c2"),
        ("sum", ops.Add(), "out2", "relu"), ("joined", ops.Concat(0), "sum", "relu"),
        ("flat", ops.Reshape((120,)), "joined"), ("scores", dense(random, 120, 4), "flat"),
    ]  # fmt: skip
    graph = Graph.chain((2, 4, 5), tuple(Node.of(name, op, tuple(inputs)) for name, op, *inputs in steps))
    assert kinds(simplified(graph)) == ["transpose", "conv", "clip", "conv", "add", "concat", "reshape", "dense"]


def test_transposes_cancel_through_the_squeezes_of_a_signal(random):
    graph = chain(
        (1, 9, 2),
        c1=conv(random, 2, 3, (1, 3)),
        out=TO_FIRST,
        squeeze=ops.Reshape((3, 7)),
        relu=ops.Clip(),
        pad=ops.Pad(((0, 0), (2, 0))),
        expand=ops.Reshape((3, 1, 9)),
        back=TO_LAST,
        c2=conv(random, 3, 2, (1, 3)),
    )
    assert kinds(simplified(graph)) == ["conv", "clip", "conv"]


def test_a_dense_layer_absorbs_the_transposes_of_joined_branches(random):
    steps = [
        ("a", TO_FIRST, INPUT), ("flat_a", ops.Reshape((24,)), "a"),
        ("c", conv(random, 2, 3, (2, 2)), INPUT), ("b", TO_FIRST, "c"), ("flat_b", ops.Reshape((18,)), "b"),
        ("joined", ops.Concat(0), "flat_a", "flat_b"), ("scores", dense(random, 42, 4), "joined"),
    ]  # fmt: skip
    graph = Graph.chain((3, 4, 2), tuple(Node.of(name, op, tuple(inputs)) for name, op, *inputs in steps))
    assert "transpose" not in kinds(simplified(graph))


def test_a_dense_layer_absorbs_a_transpose_through_a_batch_norm_that_stays(random):
    norm = affine(np.geomspace(0.01, 10, 24), floats(random, 24))
    graph = chain((3, 4, 2), turn=TO_FIRST, flat=ops.Reshape((24,)), norm=norm, scores=dense(random, 24, 4))
    assert kinds(simplified(graph, FOR_QUANTIZING)) == ["reshape", "conv", "reshape", "dense"]


def test_a_dense_layer_absorbs_the_transpose_after_it(random):
    graph = chain((3,), layer=dense(random, 3, 24), relu=ops.Clip(), unflatten=ops.Reshape((2, 3, 4)), turn=TO_LAST)
    assert kinds(simplified(graph)) == ["dense", "clip", "reshape"]


def test_a_convolution_absorbs_a_channel_shuffle(random):
    split, swap, join = ops.Reshape((9, 2, 3)), ops.Transpose((0, 2, 1)), ops.Reshape((3, 3, 6))
    assert kinds(simplified(chain((3, 3, 6), split=split, swap=swap, join=join, c=conv(random, 6, 2)))) == ["conv"]


def test_moving_only_axes_of_size_one_is_a_reshape():
    assert kinds(simplified(chain((1, 4, 5), turn=TO_LAST))) == ["reshape"]


def test_a_graph_that_does_nothing_keeps_one_node():
    graph = chain((2, 3, 4), turn=TO_LAST, same=ops.Activation("identity"), back=TO_FIRST, open=ops.Clip(None, None))
    assert kinds(simplified(graph)) == ["reshape"]


def test_clips_merge():
    (clip,) = simplified(chain((3,), relu=ops.Clip(), top=ops.Clip(-1, 0.5))).nodes
    assert clip.op.bounds == (0, 0.5)


@pytest.mark.parametrize(
    ("function", "order"), [("tanh", ["max_pool", "activation"]), ("hard_swish", ["activation", "max_pool"])]
)
def test_a_max_pool_moves_before_a_function_that_never_falls(function, order):
    assert kinds(simplified(chain((4, 4, 1), bend=ops.Activation(function), pool=ops.MaxPool(POOL)))) == order


@pytest.mark.parametrize(("first", "pads"), [(ops.Clip(), 0), (ops.Clip(-1), 1)])
def test_zeros_become_a_max_pools_padding_only_where_they_cannot_win(first, pads):
    graph = chain((4, 4, 1), first=first, border=ops.Pad(BORDER), pool=ops.MaxPool(POOL))
    assert kinds(simplified(graph)).count("pad") == pads


def test_the_class_is_still_read_before_a_final_tanh():
    graph = simplify(chain((2, 2), flat=ops.Reshape((4,)), bend=ops.Activation("tanh")))
    assert interpreter.run(graph, np.array([[[30, 40], [50, 20]]], np.float32))[1] == 2


def test_new_layers_get_names_of_their_own(random):
    layer = replace(conv(random, 1, 1), window=SAME)
    graph = chain((4, 4, 1), c_border=ops.Activation("tanh"), scale=affine([0.5], [-3]), c=layer)
    assert list(simplified(graph).by_name) == ["c_border", "c_border_2", "c"]


def test_the_work_grows_linearly_with_the_layers(random):
    def offers(blocks):
        block = [TO_LAST, conv(random, 2, 2, (1, 1)), affine([1, 2], [0, 1]), TO_FIRST, ops.Clip()]
        graph, offered = chain((2, 2, 2), **{f"n{at}": op for at, op in enumerate(block * blocks)}), []
        assert kinds(run_passes(graph, (offered.append, *FOR_FLOATS))).count("transpose") == 2
        return len(offered)

    assert offers(400) <= 10 * offers(40)
