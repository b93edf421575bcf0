"""The operators that collect a loop's results, on constants. A TensorFlow list is its items, stacked."""

import math
from collections.abc import Callable

import numpy as np

from mcugen import limits
from mcugen.importers.tflite.operators import Call
from mcugen.ir.numerics import Array

LIST = "custom FlexTensorList"
AS_THEY_ARE = (f"{LIST}FromTensor", f"{LIST}Stack")  # these also serve for computed tensors


def _reserved(call: Call) -> Array:
    limits.check("its list", count := call.integers(1)[0], limits.LOOP_TURNS, "items")
    return np.zeros((count, 0))


def _with_item(call: Call) -> Array:
    items, item = call.constant(0), call.constant(2)
    limits.check("its list", len(items) * math.prod(item.shape), limits.TENSOR_ELEMENTS, "elements")
    items = items.copy() if items.size else np.zeros((len(items), *item.shape), item.dtype)
    items[call.integers(1)[0]] = item
    return items


def _updated(call: Call) -> Array:
    whole, part = call.constant(0).copy(), call.constant(1)
    starts = np.clip(call.integers(2), 0, np.subtract(whole.shape, part.shape))
    whole[tuple(map(slice, starts, starts + part.shape))] = part
    return whole


ARITHMETIC: dict[str, Callable[[Call], Array]] = {
    "DYNAMIC_UPDATE_SLICE": _updated,
    f"{LIST}GetItem": lambda call: call.constant(0)[call.integers(1)[0]],
    f"{LIST}Reserve": _reserved,
    f"{LIST}SetItem": _with_item,
}
