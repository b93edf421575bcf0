"""The functions of one value that only imported models have, in floats. Each takes its Activation's `slope`."""

import math
from collections.abc import Callable

import numpy as np

from mcugen.ir.numerics import Array

GELU_SLOPE, GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715


def sigmoid(values: Array) -> Array:
    small = np.exp(-np.abs(values))
    return np.asarray(np.where(values < 0, small, 1) / (1 + small))


def _each(function: Callable[[float], float], values: Array) -> Array:
    """NumPy has no error function."""
    return np.fromiter(map(function, values.ravel().tolist()), values.dtype, values.size).reshape(values.shape)


CURVES: dict[str, Callable[[Array, float], Array]] = {
    "abs": lambda x, _: np.abs(x),
    "elu": lambda x, alpha: np.where(x < 0, alpha * np.expm1(x), x),
    "erf": lambda x, _: _each(math.erf, x),
    "exp": lambda x, _: np.exp(x),
    "gelu": lambda x, _: x / 2 * _each(math.erfc, x * -math.sqrt(0.5)),
    "gelu_tanh": lambda x, _: x * sigmoid(2 * GELU_SLOPE * (x + GELU_CUBIC * x * x * x)),
    "log": lambda x, _: np.log(x),
    "negate": lambda x, _: -x,
    "power": lambda x, exponent: x**exponent,
    "reciprocal": lambda x, _: 1 / x,
    "rsqrt": lambda x, _: 1 / np.sqrt(x),
    "softplus": lambda x, _: np.logaddexp(x, 0),
    "softsign": lambda x, _: x / (1 + np.abs(x)),
    "sqrt": lambda x, _: np.sqrt(x),
    "square": lambda x, _: x * x,
    "swish": lambda x, _: x * sigmoid(x),
}
