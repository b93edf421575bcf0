"""ONNX's resizing and transposed convolution."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from mcugen import limits
from mcugen.errors import McugenError
from mcugen.importers import sampling, transposed
from mcugen.importers.builder import Computed
from mcugen.importers.onnx.call import Call, Handler
from mcugen.importers.onnx.weighted import channel_steps, pair
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Conv, Window
from mcugen.ir.tensor import shape_text

NEAREST: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda places: np.ceil(places - 0.5),
    "round_prefer_ceil": lambda places: np.floor(places + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
COORDINATES = (
    *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"),
    *("tf_half_pixel_for_nn", "tf_crop_and_resize"),
)


def _given(call: Call, index: int) -> Array | None:
    """An empty tensor stands for an input that is left out."""
    return call.constant(index).ravel() if call.has(index) and call.constant(index).size else None


def _scales_and_sizes(call: Call, lengths: Array, is_early: bool) -> tuple[Array, Array]:
    scales, sizes = (call.get("scales", _given(call, 1)), None) if is_early else (_given(call, 2), _given(call, 3))
    policy = call.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    if sizes is None:
        scales = np.asarray(scales, np.float32)
        sizes = np.floor(scales * lengths)
    else:
        scales = sizes.astype(np.float32) / lengths
        if policy != "stretch":
            scales = np.full_like(scales, scales.min() if policy == "not_larger" else scales.max())
            sizes = np.floor(scales * lengths + 0.5)
    if not (scales.shape == lengths.shape and np.all(sizes >= 1)):
        raise McugenError("it needs a size of 1 or more for each axis")
    limits.check("its result", math.prod(map(int, sizes)), limits.TENSOR_ELEMENTS, "elements")
    return scales, sizes.astype(np.int64)


def _positions(mode: str, length: int, size: int, scale: np.float32, region: Array) -> Array:
    """In float32, as ONNX Runtime has them: the last bit can decide which pixel is nearest."""
    at = np.arange(size, dtype=np.float32)
    if mode in ("align_corners", "tf_crop_and_resize"):
        start, end = region if mode == "tf_crop_and_resize" else (0, 1)
        if size == 1:
            return at + (mode == "tf_crop_and_resize") * (start + end) * (length - 1) / 2
        return np.asarray(start * (length - 1) + at * (end - start) * (length - 1) / (size - 1))
    if mode in ("asymmetric", "tf_half_pixel_for_nn"):
        return (at + 0.5 * (mode != "asymmetric")) / scale
    if mode == "pytorch_half_pixel" and size == 1:
        return at
    margin = length / 2 * (1 - size / (scale * length)) if mode == "half_pixel_symmetric" else 0
    return np.asarray(margin + (at + 0.5) / scale - 0.5)


def _resize(is_upsample: bool, call: Call) -> Computed:
    value, is_early = call.value, is_upsample or call.opset < 11
    call.ignore("cubic_coeff_a", "exclude_outside", "extrapolation_value")  # none counts within a linear resize's input
    is_linear = call.choice("mode", "nearest", "linear", "bilinear") != "nearest"
    mode = call.choice("coordinate_transformation_mode", *(["asymmetric"] if is_early else COORDINATES))
    rounding, antialias = call.choice("nearest_mode", *NEAREST), call.get("antialias")
    axes = [value.axis(axis) for axis in call.get("axes", range(len(value.shape)))]
    lengths = np.take(call.builder.batch_shape(value), axes)
    scales, sizes = _scales_and_sizes(call, lengths.astype(np.float32), is_early)
    if antialias and is_linear and scales.min() < 1:
        raise McugenError("antialias is supported only where it enlarges")
    is_crop = mode == "tf_crop_and_resize"
    regions: Array = call.constant(1).astype(np.float32).reshape(2, -1).T if is_crop else np.zeros((len(axes), 2))
    if regions.min() < 0 or regions.max() > 1:
        raise McugenError("its region must lie within its input")
    places = {}
    for axis, length, size, scale, region in zip(axes, lengths.tolist(), sizes.tolist(), scales, regions, strict=True):
        found = _positions(mode, length, size, scale, region) if scale != 1 or is_crop else np.arange(size)
        nearest = NEAREST[("floor" if scale >= 1 else "ceil") if is_early else rounding]
        places[axis] = found if is_linear else np.clip(nearest(found), 0, length - 1).astype(np.int64)
    return (sampling.interpolated if is_linear else sampling.picked)(call.builder, value, places)


def _transposed_convolution(call: Call) -> Computed:
    value, weights, groups = call.value, call.fixed(1), call.get("group", 1)
    size, count = list(weights.shape[2:]), len(value.shape) - 2
    if count not in (1, 2):
        raise McugenError(f"{max(count, 0)}-D windows are not supported")
    stride, dilation = call.get("strides", [1] * count), call.get("dilations", [1] * count)
    pads, extra = call.get("pads", [0] * 2 * count), call.get("output_padding", [0] * count)
    fits = len(size) == len(stride) == len(dilation) == len(extra) == len(pads) / 2 == count
    if not fits or call.get("kernel_shape", size) != size:
        raise McugenError(f"its window does not fit a {shape_text(value.shape)} input")
    window, lengths = Window(pair(size), pair(stride), dilation=pair(dilation)), np.array(pair(value.shape[2:]))
    whole = (lengths - 1) * window.stride + window.span + pair(extra, 0)
    mode, wanted = call.choice("auto_pad", "NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"), call.get("output_shape")
    if wanted or mode.startswith("SAME"):
        result = np.array(pair(wanted[-count:])) if wanted else lengths * window.stride
        crop = (np.maximum(whole - result, 0) + (mode != "SAME_UPPER")) // 2
    else:
        crop = np.array(pair(pads[:count], 0))
        result = whole - crop - pair(pads[count:], 0)

    def by_filter(array: Array) -> Array:
        """From [inputs, outputs / groups, taps] to [outputs, taps, inputs / groups]."""
        split = array.reshape(groups, -1, array.shape[1], *window.size)
        return np.moveaxis(split, 1, -1).reshape(-1, *window.size, split.shape[1])

    op = Conv(
        weight=by_filter(weights.values).astype(np.float32),
        bias=(call.constant(2) if call.has(2) else np.zeros(groups * weights.shape[1])).astype(np.float32),
        step=None if weights.step is None else channel_steps(by_filter(weights.step)),
        window=window,
        groups=groups,
    )
    frame = (2, 3, 1) if count == 2 else (None, 2, 1)
    return transposed.convolution(call.builder, op, value, frame, pair(crop.tolist()), pair(result.tolist()))


HANDLERS: dict[str, Handler] = {
    "ConvTranspose": _transposed_convolution,
    "Resize": partial(_resize, False),
    "Upsample": partial(_resize, True),
}
