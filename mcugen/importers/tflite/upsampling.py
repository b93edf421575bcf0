"""TFLite's resizing and transposed convolution."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import tflite

from mcugen import limits
from mcugen.errors import McugenError
from mcugen.importers import sampling, transposed
from mcugen.importers.builder import Computed, Operand
from mcugen.importers.tflite.moves import moved_input
from mcugen.importers.tflite.operators import HEIGHT_WIDTH_CHANNELS, Call, weight_fields
from mcugen.ir.numerics import Array, round_away
from mcugen.ir.ops import Conv, Window
from mcugen.ir.ops.resize import FRACTION_BITS


def _axes(call: Call) -> list[tuple[int, int, int, int]]:
    """For height and width: the axis, the result's size, and the input's length for so much of the result's."""
    moved_input(call)
    _, *lengths, _ = call.value.shape
    limits.check("its result", max(call.integers(1)), limits.TENSOR_ELEMENTS, "elements")
    return [
        (axis, size, length - less, size - less)
        for axis, length, size in zip((1, 2), lengths, call.integers(1), strict=True)
        for less in [int(call.option("AlignCorners") and size > 1)]
    ]


def _nearest(call: Call) -> Computed:
    """In float32, as TFLite works out the indices."""
    indices, rounded = {}, round_away if call.option("AlignCorners") else np.floor
    for axis, size, source, result in _axes(call):
        centers = np.arange(size, dtype=np.float32) + np.float32(call.option("HalfPixelCenters") / 2)
        places = rounded(centers * (np.float32(source) / np.float32(result)))
        indices[axis] = np.minimum(places.astype(np.int64), call.value.shape[axis] - 1)
    return sampling.picked(call.builder, call.value, indices)


def _bilinear(call: Call) -> Computed:
    positions, half, one = dict[int, Array](), call.option("HalfPixelCenters"), 1 << FRACTION_BITS
    for axis, size, source, result in _axes(call):
        if call.builder.result:
            step = (one * source + result // 2) // result
            positions[axis] = (np.arange(size) * step + half * (step // 2 - one // 2)) / one
        else:
            centers = np.arange(size, dtype=np.float32) + np.float32(half / 2)
            positions[axis] = centers * (np.float32(source) / np.float32(result)) - np.float32(half / 2)
    return sampling.interpolated(call.builder, call.value, positions)


def _transposed_convolution(call: Call) -> Computed:
    """Its inputs are the result's shape, the weights, the map and the bias."""
    _, height, width, _ = call.integers(0)
    order = [2, 1, 3][: len(call.inputs) - 1]
    call = replace(call, inputs=[call.inputs[at] for at in order], infos=[call.infos[at] for at in order])
    for info in filter(None, call.infos[1:2]):
        info.check_scaled()
    fields = weight_fields(call, 0)
    window = Window(fields["weight"].shape[1:3], (call.option("StrideH"), call.option("StrideW")))
    if call.option("Padding") not in (tflite.Padding.SAME, tflite.Padding.VALID):
        raise McugenError("its padding must be SAME or VALID")
    top, _, left, _ = (
        window.padded_same((height, width)) if call.option("Padding") == tflite.Padding.SAME else window
    ).padding
    op = Conv(**fields, window=window)
    return call.fused(
        transposed.convolution(call.builder, op, call.value, HEIGHT_WIDTH_CHANNELS, (top, left), (height, width))
    )


HANDLERS: dict[str, Callable[[Call], Operand | list[Operand]]] = {
    "RESIZE_BILINEAR": _bilinear,
    "RESIZE_NEAREST_NEIGHBOR": _nearest,
    "TRANSPOSE_CONV": _transposed_convolution,
}
