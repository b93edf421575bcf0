"""Rescaling factors that round a layer's sums as ONNX Runtime does.

It multiplies in float32, so a sum that lands very near a half may go the other way, and later layers widen that step.
"""

import numpy as np

from mcugen.ir.numerics import Array, Quant, Rescale

CHANNELS_AT_ONCE = 1024
MARGIN = 2.0**-29  # relative: more than rounding to a 31-bit multiplier moves a factor


def runtime_rescale(source: Quant, steps: Array, result: Quant) -> Rescale:
    """For weights with these steps. Where no one factor agrees at every half, a channel has its float32 one."""
    factors = np.float32(source.scale) * steps.astype(np.float32) / np.float32(result.scale)
    halves = np.arange(result.low, result.high) - result.zero_point + 0.5
    parts = np.array_split(factors, -(-len(factors) // CHANNELS_AT_ONCE))
    return Rescale.of(np.concatenate([_agreeing(part, halves) for part in parts]))


def _agreeing(factors: Array, halves: Array) -> Array:
    """The sum that is nearest to each half bounds the factor, from above or from below."""
    sums = np.rint(halves / factors[:, None])
    passes = np.abs(np.rint(sums.astype(np.float32) * factors[:, None])) > np.abs(halves)
    ratios = np.abs(halves) / np.abs(sums)
    least = np.where(passes, ratios, 0).max(axis=1) * (1 + MARGIN)
    most = np.where(passes, np.inf, ratios).min(axis=1) * (1 - MARGIN)
    return np.where(least <= most, np.clip(factors, least, most), factors)
