"""Every backward pass against finite differences, and the convolution against its definition."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcugen.ir import ops
from mcugen.ir.ops.batch_norm import BatchNorm
from mcugen.ir.ops.dropout import Dropout

STEP = 1e-6
BATCH = 3


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def check_gradients(op, *shapes):
    inputs = [3 * normal(*shape, BATCH, seed=index + 1) for index, shape in enumerate(shapes)]
    trace = op.trace(inputs, np.random.default_rng(0))
    assert trace.result.shape == (*op.shape(*shapes), BATCH)
    pull = normal(*trace.result.shape, seed=9)
    pull.flags.writeable = False
    found = [*trace.to_inputs(pull), *trace.to_parameters(pull)]
    for array, gradient in zip([*inputs, *(getattr(op, name) for name in op.trained)], found, strict=True):
        assert gradient.shape == array.shape
        for seed in range(4):
            direction, start = normal(*array.shape, seed=20 + seed) * (array != 0), array.copy()
            losses = []
            for sign in (1, -1):
                array[...] = start + sign * STEP * direction
                losses.append(np.sum(op.trace(inputs, np.random.default_rng(0)).result * pull))
            array[...] = start
            assert np.sum(gradient * direction) == pytest.approx((losses[0] - losses[1]) / (2 * STEP), 1e-5, 1e-6)
    return trace, inputs


@st.composite
def windows(draw):
    """A window and the height and width of a map that it fits."""
    size, stride, dilation = (draw(st.tuples(st.integers(1, top), st.integers(1, top))) for top in (4, 3, 2))
    padding = tuple(draw(st.integers(0, (size[side // 2] - 1) // 2)) for side in range(4))
    window = ops.Window(size, stride, padding, dilation)
    return window, tuple(span + draw(st.integers(0, 4)) for span in window.span)


@settings(max_examples=150)
@given(windows(), st.integers(1, 3), st.integers(1, 3), st.integers(1, 3))
def test_convolution(placed, groups, depth, each):
    window, size = placed
    op = ops.Conv(
        weight=normal(groups * each, *window.size, depth), bias=normal(groups * each), window=window, groups=groups
    )
    trace, (values,) = check_gradients(op, (*size, groups * depth))
    padded = np.pad(values, (window.padding[:2], window.padding[2:], (0, 0), (0, 0)))
    for row, column, output in np.ndindex(trace.result.shape[:3]):
        patch = padded[row * window.stride[0] :: window.dilation[0], column * window.stride[1] :: window.dilation[1]]
        patch = patch[: window.size[0], : window.size[1], output // each * depth :][:, :, :depth]
        expected = np.tensordot(op.weight[output], patch, 3) + op.bias[output]
        np.testing.assert_allclose(trace.result[row, column, output], expected, atol=1e-10)
    np.testing.assert_allclose(op.forward([values]), trace.result, atol=1e-10)


def test_wide_convolution_sums_its_weight_gradient_in_parts():
    check_gradients(ops.Conv(weight=normal(32, 3, 3, 32), bias=normal(32), window=ops.Window((3, 3))), (9, 7, 32))


def test_convolution_as_large_as_its_map():
    op = ops.Conv(weight=normal(4, 3, 2, 5), bias=normal(4), window=ops.Window((3, 2)))
    trace, inputs = check_gradients(op, (3, 2, 5))
    np.testing.assert_allclose(trace.result, op.forward(inputs))


def test_unconnected_maps_get_no_gradient():
    connected = np.array([[True, False], [False, True], [True, True]])
    weight = normal(3, 2, 2, 2) * connected[:, None, None, :]
    op = ops.Conv(weight=weight, bias=normal(3), window=ops.Window((2, 2)), connected=connected)
    trace, _ = check_gradients(op, (4, 4, 2))
    np.testing.assert_array_equal(trace.to_parameters(np.ones_like(trace.result))[0] != 0, weight != 0)


@settings(max_examples=80)
@given(windows(), st.sampled_from([ops.MaxPool, ops.AveragePool]))
def test_pools(placed, pool):
    window, size = placed
    trace, inputs = check_gradients(pool(window), (*size, 2))
    np.testing.assert_array_equal(pool(window).forward(inputs), trace.result)


@pytest.mark.parametrize("size", [2, 3])
def test_a_tie_gives_its_gradient_to_one_cell(size):
    trace = ops.MaxPool(ops.Window((size, size), (size, size))).trace([np.ones((size, size, 1, 1))], None)
    assert trace.to_inputs(np.ones((1, 1, 1, 1)))[0].ravel().tolist() == [1] + [0] * (size * size - 1)


MAP = (4, 6, 3)
LAYERS = {
    "dense": (ops.Dense(weight=normal(4, 5), bias=normal(4)), (5,)),
    "pool 2x2": (ops.MaxPool(ops.Window((2, 2), (2, 2))), MAP),
    "global pool": (ops.AveragePool(ops.Window((4, 6))), MAP),
    "affine": (ops.Affine(normal(3), normal(3, seed=1)), MAP),
    "batch norm": (BatchNorm(normal(3), normal(3, seed=1), np.zeros((3, 3))), MAP),
    "batch norm of a vector": (BatchNorm(normal(3), normal(3, seed=1), np.zeros((3, 3))), (3,)),
    "dropout": (Dropout(0.3), MAP),
    "relu": (ops.Clip(), MAP),
    "relu6": (ops.Clip(0, 6), MAP),
    "pad": (ops.Pad(((1, 2), (0, 1), (0, 0)), -1), MAP),
    "reshape": (ops.Reshape((72,)), MAP),
    "add": (ops.Add(), MAP, MAP),
    "subtract a repeated row": (ops.Add(subtract=True), MAP, (1, 1, 3)),
    **{name: (ops.Activation(name, 0.1), MAP) for name in ("identity", "leaky_relu", "tanh", "sigmoid", "hard_swish")},
}


@pytest.mark.parametrize("name", LAYERS)
def test_layer(name):
    check_gradients(*LAYERS[name])


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("every_step", [False, True])
@pytest.mark.parametrize("kind", [ops.Gru, ops.Lstm])
def test_recurrent_layers(kind, every_step, backwards):
    rows = 4 * kind.gates
    weights = {"input_weight": normal(rows, 2) / 3, "hidden_weight": normal(rows, 4), "bias": normal(rows)}
    op = kind(steps=11, every_step=every_step, backwards=backwards, **weights)
    trace, inputs = check_gradients(op, (1, 11, 2))
    np.testing.assert_allclose(trace.result, op.forward(inputs), atol=1e-10)


def test_frozen_batch_norm_uses_the_statistics_that_it_saw():
    op, values = BatchNorm(normal(3), normal(3, seed=1), np.zeros((3, 3))), 5 + 2 * normal(*MAP, 8)
    np.testing.assert_allclose(op.trace([values], None).result, op.frozen().forward([values]), atol=1e-10)


def test_dropout_keeps_the_mean_and_is_off_outside_training():
    values = np.ones((200, 200), np.float32)
    result = Dropout(0.25).trace([values], np.random.default_rng(0)).result
    assert (np.mean(result == 0), result.mean()) == pytest.approx((0.25, 1), abs=0.01)
    np.testing.assert_array_equal(Dropout(0.25).forward([values]), values)
