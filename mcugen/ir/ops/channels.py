"""Work by channel on arrays that end in (channels, batch)."""

import functools

import numpy as np

from mcugen.ir.numerics import Array


def spread(by_channel: Array, like: Array) -> Array:
    """A value for each channel, shaped to combine with `like`. On maps, a repeat makes NumPy's inner loop long."""
    column = by_channel.astype(like.dtype, copy=False)[:, None]
    return column.repeat(like.shape[-1], axis=1) if like.ndim > 2 and len(column) > 1 else column


def channel_sums(values: Array) -> Array:
    """The sum over every axis but the channels'. BLAS does this several times faster than `sum`."""
    channels, batch = values.shape[-2:]
    return np.asarray(sum_first_axis(values.reshape(-1, channels, batch)) @ _ones(batch, values.dtype))


def sum_first_axis(values: Array) -> Array:
    if len(values) == 1:
        return np.asarray(values[0])
    return np.asarray(_ones(len(values), values.dtype) @ values.reshape(len(values), -1)).reshape(values.shape[1:])


@functools.lru_cache(64)
def _ones(count: int, dtype: np.dtype[np.floating]) -> Array:
    return np.ones(count, dtype)
