"""A layer's integer weights, bias and rescaling factors.

A channel's factor is input scale × weight scale / result scale, so choosing it chooses the weight scale.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mcugen.ir.numerics import Array, Quant, Rescale, round_away
from mcugen.ir.op import Op
from mcugen.ir.ops import Linear
from mcugen.ir.tensor import Tensor
from mcugen.quantize.rounding import round_with_feedback

MULTIPLIER_BITS = 8  # significant, for 8-bit results: the rescale then needs no wide product
CANDIDATES = 8, 64  # factors tried for a long and a short filter, each under 1% above the last
SHORT_FILTER = 32  # weights; some factor happens to suit so few
# A bias across the result's range then fits 30 or 44 bits. An int32 holds a gate's sums, which stay far within it.
SMALLEST_FACTOR = {"int8": 2.0**-21, "int16": 2.0**-27, "int32": 2.0**-22}
LARGEST_FACTOR = 2.0**17  # from here on, any sum but 0 saturates
OFF_GRID = 1e-3  # steps; float32 weights that were on a grid stay closer to it than this


def quantize_operator(op: Op, inputs: Sequence[Tensor], results: Sequence[Tensor]) -> Op:
    """The integer form of any operator but a Linear."""
    op = op.quantized(inputs, results)
    inner = op.inner_layers(inputs, results)
    return op.with_inner_layers([quantize_layer(one, a, b) for one, a, b in inner if isinstance(one, Linear)])


def quantize_layer(
    op: Linear, source: Quant, result: Quant, mean_input: Array | None = None, spread: Array | None = None
) -> Linear:
    """With `mean_input`, the bias also makes up for the mean error that rounding the weights causes.

    With `spread`, from `error_spreads`, the weights make up for each other's.
    """
    per_step = source.scale / result.scale
    rows = op.weight.reshape(len(op.weight), -1).astype(np.float64) * per_step  # result steps for an input step
    grid = _trained_grid(op, rows, per_step, result)
    bits = op.bits if grid is not None or op.step is None else 8
    factors = _best_factors(rows, bits, result) if grid is None else grid
    steps = rows / factors[:, None]
    integers = round_away(steps) if spread is None else round_with_feedback(steps, spread, (1 << (bits - 1)) - 1)
    bias = op.bias.astype(np.float64) / result.scale
    if mean_input is not None:
        errors = (integers * factors[:, None] - rows).reshape(op.weight.shape)
        bias -= op.sums(mean_input[..., None] / source.scale, errors).reshape(-1, len(bias)).mean(axis=0)
    # A bias that outweighs every possible sum saturates the result, however much larger it is.
    reach = np.abs(integers).sum(axis=1) * (source.high - source.low) + (result.high - result.low) / factors + 1
    return replace(
        op,
        weight=integers.astype(np.int8, order="C").reshape(op.weight.shape),
        bias=round_away(np.clip(bias / factors, -reach, reach)).astype(np.int64),
        rescale=Rescale.of(np.minimum(factors, LARGEST_FACTOR), "once"),
        bits=bits if integers.max() < 1 << (bits - 1) else 8,
        step=None,
    )


def _trained_grid(op: Linear, rows: Array, per_step: float, result: Quant) -> Array | None:
    """The factors that give back the integers of quantisation-aware training, if the weights are still those."""
    if op.step is None or not np.isfinite(op.step).all():
        return None
    factors = np.abs(op.step.astype(np.float64)) * per_step
    factors = np.where(factors > 0, factors, 1.0)
    steps = rows / factors[:, None]
    if np.abs(steps - round_away(steps)).max() > OFF_GRID or np.abs(steps).max() > min(1 << (op.bits - 1), 127) + 0.5:
        return None
    return np.maximum(factors, SMALLEST_FACTOR[result.dtype])


def _best_factors(rows: Array, bits: int, result: Quant) -> Array:
    """For each channel, the one among a few factors that rounds its weights best. None clips a weight."""
    peaks = np.abs(rows).max(axis=1)
    least = np.where(peaks > 0, np.maximum(peaks / ((1 << (bits - 1)) - 1), SMALLEST_FACTOR[result.dtype]), 1.0)
    fraction, exponent = np.frexp(least)
    multiplier = fraction * (1 << MULTIPLIER_BITS)
    if result.dtype != "int16":
        multiplier = np.ceil(multiplier)
    tried = multiplier + np.arange(CANDIDATES[rows.shape[1] <= SHORT_FILTER])[:, None]
    tried = np.where(tried > 1 << MULTIPLIER_BITS, 2 * tried - (1 << MULTIPLIER_BITS), tried)  # even past the top
    factors = np.ldexp(tried, exponent - MULTIPLIER_BITS)
    errors = [np.square(np.rint(rows / factor[:, None]) * factor[:, None] - rows).sum(axis=1) for factor in factors]
    return np.asarray(factors[np.argmin(errors, axis=0), np.arange(len(rows))])
