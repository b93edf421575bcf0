"""TFLite Micro's integer arithmetic, as tables and rescaling factors."""

from dataclasses import replace

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.numerics import MAX_RIGHT_SHIFT, Array, Quant, Rescale, shift_round_away
from mcugen.ir.ops import Activation, ShortActivation, fixed_point
from mcugen.ir.ops.activation import table_inputs

CURVE_RESULTS = {"tanh": Quant("int8", 1 / 128, 0), "sigmoid": Quant("int8", 1 / 256, -128)}
CURVE_BITS = 4  # tanh and the logistic work on Q4


def tabulated(op: Activation, source: Quant, result: Quant) -> Activation:
    """The function with TFLite Micro's table; `identity` is the rescaling inside its ReLU."""
    if source.dtype == "int16":
        return ShortActivation(op.function, op.slope)
    steps = source.center(table_inputs(source))
    if op.function in CURVE_RESULTS:
        if result != (needed := CURVE_RESULTS[op.function]):
            raise McugenError(f"its result must be int8 with scale {needed.scale} and zero point {needed.zero_point}")
        table = _curve(op.function, steps, source.scale)
    elif op.function == "hard_swish":
        table = _hard_swish(steps, source.scale, result.scale)
    else:
        slope = op.slope if op.function == "leaky_relu" else 1
        below = _times(steps, source.scale * slope / result.scale)
        table = np.where(steps < 0, below, _times(steps, source.scale / result.scale))
    return replace(op, table=result.saturate(table + result.zero_point))


def requantizer(source: Quant, result: Quant) -> Activation:
    if source.dtype == "int16":
        return ShortActivation("identity")
    steps = _times(source.center(table_inputs(source)), source.scale / result.scale)
    return Activation("identity", table=result.saturate(steps + result.zero_point))


def _times(steps: Array, factor: float) -> Array:
    scaled: Array = Rescale.of(abs(factor), "twice").apply(steps[None])[0]
    return -scaled if factor < 0 else scaled


def _curve(function: str, steps: Array, scale: float) -> Array:
    rescale = Rescale.of(min(scale, 7.99) * 2.0 ** (31 - CURVE_BITS), "twice")
    reach = int(((1 << CURVE_BITS) - 1) * 2.0 ** (31 - CURVE_BITS - rescale.shift[0]))
    inputs = rescale.apply(np.clip(steps, -reach, reach)[None])[0]
    if function == "tanh":
        power = fixed_point.exponential(-np.abs(inputs), CURVE_BITS + 1)
        size = fixed_point.shift_up(fixed_point.twice_reciprocal(power) - fixed_point.fixed(1, 2), 2)
        table = np.sign(inputs) * shift_round_away(size, 24)
    else:
        upper = fixed_point.reciprocal(fixed_point.exponential(-np.abs(inputs), CURVE_BITS))
        table = shift_round_away(np.where(inputs < 0, fixed_point.ALMOST_ONE - upper, upper), 23)
    return np.where(np.abs(steps) >= reach, np.where(steps > 0, 256, -256), table)


def _hard_swish(steps: Array, source_scale: float, result_scale: float) -> Array:
    """In 16 bits: the rescaled input times a gate that rises from 0 to 1 between -3 and 3."""
    fine, fine_scale = steps << 7, source_scale / 128
    result_factor, result_shift = _short_factor(fine_scale / result_scale)
    gate_factor, gate_shift = _short_factor(fine_scale / (3 / 32768))
    if result_shift > 0:
        raise McugenError("its result's scale is too fine for its input's")
    gate = _short_product(_short(fine << max(gate_shift - 1, 0)), gate_factor)
    gate = _short(gate << 1) if gate_shift > 0 else shift_round_away(gate, -gate_shift)
    product = ((gate + (1 << 15)) >> 1) * _short_product(fine, result_factor)
    return shift_round_away(np.sign(product) * (np.abs(product) >> 15), -result_shift)


def _short_factor(factor: float) -> tuple[int, int]:
    rescale = Rescale.of(factor)
    return min((int(rescale.multiplier[0]) + (1 << 15)) >> 16, 32767), int(rescale.shift[0])


def _short(values: Array) -> Array:
    return np.asarray(np.clip(values, -32768, 32767))


def _short_product(values: Array, factor: int) -> Array:
    return np.asarray((np.multiply(values, factor) + (1 << 14)) >> 15)


def linear_rescale(source: Quant, scales: Array, result: Quant, channels: int) -> Rescale:
    return Rescale.of(np.broadcast_to(source.scale * scales.astype(np.float64) / result.scale, channels), "twice")


def for_wide_sums(rescale: Rescale) -> Rescale:
    """A 64-bit sum gets a multiplier of 15 bits, and is rounded once."""
    return Rescale(np.minimum((rescale.multiplier + (1 << 15)) >> 16, 32767) << 16, rescale.shift, "once")


def mean_rescale(source: Quant, result: Quant, count: int) -> Rescale:
    """The change of scale, divided by the count and rounded down."""
    change = Rescale.of(source.scale / result.scale)
    bits = np.minimum(count.bit_length() - 1, MAX_RIGHT_SHIFT + change.shift)
    return Rescale((change.multiplier << bits) // count, change.shift - bits, "twice")
