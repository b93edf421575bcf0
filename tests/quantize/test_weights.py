"""One layer's integers."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcugen.ir import ops
from mcugen.ir.model import Model
from mcugen.ir.numerics import Quant
from mcugen.quantize.rounding import error_spreads
from mcugen.quantize.search import quantize
from mcugen.quantize.weights import quantize_layer
from tests.passes.float_graphs import chain, conv, dense, floats

INT8, INT16 = Quant("int8", 0.03, -5), Quant("int16", 0.0002, 0)
SIZES = st.sampled_from([0, 1e-38, 1e-20, 1e-9, 1e-4, 1, 1e4, 1e12, 1e30])


def results(layer, quant, values):
    """For [inputs, samples]: the integer layer's results and the float layer's, in steps."""

    def run(integers):
        stored = quant.quantize(values)
        exact = layer.forward([quant.center(stored) * quant.scale]) / quant.scale + quant.zero_point
        return integers.integer([stored], [quant], quant) - np.clip(exact, quant.low, quant.high)

    return run


@settings(max_examples=200)
@given(SIZES, SIZES, st.sampled_from([INT8, INT16]))
def test_any_size_of_weight_and_bias_gives_a_valid_and_close_layer(weight_size, bias_size, quant):
    random = np.random.default_rng(0)
    signs = random.choice([-1, 1], (4, 1))  # weights that round exactly, so that only the arithmetic is judged
    layer = ops.Dense(weight=(signs * weight_size).astype(np.float32), bias=floats(random, 4, size=bias_size))
    integers = quantize_layer(layer, quant, quant)
    integers.check_numbers([quant], quant)
    values = random.choice([-1, 1], (1, 50)) * random.uniform(0.5, 2, (1, 50))
    assert np.abs(results(layer, quant, values)(integers)).max() <= 1
    assert quant is INT16 or np.abs(integers.bias).max() < 1 << 30


def test_int8_multipliers_have_eight_bits():
    integers = quantize_layer(dense(np.random.default_rng(0), 40, 500), INT8, INT8)
    assert not np.any(integers.rescale.multiplier % (1 << 23))
    assert np.abs(integers.weight).max(axis=1).min() >= 118


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_trained_grids_are_recovered_exactly(bits, dtype):
    random = np.random.default_rng(bits)
    grid = np.maximum(random.integers(-(1 << bits - 1), 1 << bits - 1, (5, 12)), -127)
    step = random.uniform(0.01, 0.1, 5).astype(np.float32)
    layer = ops.Dense(weight=(grid * step[:, None]).astype(np.float32), bias=floats(random, 5), bits=bits, step=step)
    norm = ops.Affine(random.uniform(0.01, 3, 5) * [1, 1, 1, 1, -1 if bits == 2 else 1], np.ones(5))
    graph = chain((4,), first=dense(random, 4, 12), relu=ops.Clip(), low=layer, norm=norm)
    found = quantize(Model(graph), floats(random, 50, 4), dtype).graph.by_name["low"].op
    np.testing.assert_array_equal(found.weight, grid)
    assert found.bits == bits


def test_a_flipped_channel_that_leaves_its_grid_stays_exact_in_more_bits():
    layer = ops.Dense(weight=np.array([[-2.0, 1, 0]]), bias=np.zeros(1), bits=2, step=np.ones(1)).scaled(-np.ones(1))
    integers = quantize_layer(layer, INT8, INT8)
    assert (integers.weight * integers.rescale.factors).tolist() == [[2, -1, 0]]
    assert integers.bits == 8


def test_weights_off_their_grid_get_eight_bits():
    layer = replace(dense(np.random.default_rng(0), 9, 2), bits=2, step=np.ones(2))
    assert quantize_layer(layer, INT8, INT8).bits == 8


def test_bias_correction_removes_the_mean_error():
    random = np.random.default_rng(0)
    layer, values = dense(random, 40, 30).scaled(np.full(30, 0.3)), floats(random, 40, 400, size=0.1) + 2
    errors = results(layer, INT16, values)
    plain, corrected = (quantize_layer(layer, INT16, INT16, mean) for mean in (None, values.mean(axis=1)))
    assert np.abs(errors(corrected).mean(axis=1)).mean() < np.abs(errors(plain).mean(axis=1)).mean() / 10


def test_rounding_errors_cancel_where_inputs_move_together_and_zeros_stay():
    random = np.random.default_rng(0)
    layer = conv(random, 8, 6)
    layer = replace(layer, weight=layer.weight * (random.random(layer.weight.shape) < 0.9))
    maps = floats(random, 300, 1, 1, 2) @ floats(random, 2, 8, size=0.3) + floats(random, 300, 4, 4, 8, size=0.01)
    spread = error_spreads(chain((4, 4, 8), layer=layer), maps)["layer"]
    plain, steered = (quantize_layer(layer, INT16, INT16, None, given) for given in (None, spread))
    errors = results(layer, INT16, np.moveaxis(maps, 0, -1))
    assert errors(steered).std() < errors(plain).std() / 1.5
    assert not steered.weight[layer.weight == 0].any()
