"""The rounding of weights in quantisation-aware training."""

import numpy as np

from mcugen.ir.numerics import Array
from mcugen.ir.ops import Conv, Linear

# The steps, in standard deviations, that round normally distributed weights best to -8..7 and -2..1.
STEP_BY_BITS = {4: 0.34, 2: 1.05}
SMALLEST_STEP = 1e-12


def round_weights(exact: Array, layer: Linear) -> None:
    """Set the layer's `step` for each channel, and its `weight` to the multiples nearest to `exact`."""
    assert layer.step is not None
    rows, rounded = exact.reshape(len(exact), -1), layer.weight.reshape(len(exact), -1)
    top = 2 ** (layer.bits - 1) - 1
    if layer.bits in STEP_BY_BITS:
        is_sparse = isinstance(layer, Conv) and layer.connected is not None
        counts = np.maximum(np.count_nonzero(rows, axis=1), 1) if is_sparse else rows.shape[1]
        step = STEP_BY_BITS[layer.bits] * np.sqrt(np.vecdot(rows, rows) / counts)
    else:
        step = np.abs(rows).max(axis=1) / top
    layer.step[:] = np.maximum(step, SMALLEST_STEP)
    np.multiply(rows, 1 / layer.step[:, None], out=rounded)
    np.rint(rounded, out=rounded)
    np.clip(rounded, -top - 1, top, out=rounded)
    rounded *= layer.step[:, None]
