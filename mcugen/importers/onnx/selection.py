"""Slice, Gather and Pad."""

import numpy as np

from mcugen import limits
from mcugen.importers import layers
from mcugen.importers.builder import Computed
from mcugen.importers.onnx.call import Call, Handler


def _slice(call: Call) -> Computed:
    value, starts, ends = call.value, call.listed("starts", 1) or [], call.listed("ends", 2) or []
    axes, steps = call.listed("axes", 3) or range(len(starts)), call.listed("steps", 4) or [1] * len(starts)
    for axis, start, end, step in zip(map(value.axis, axes), starts, ends, steps, strict=True):
        size = call.builder.batch_shape(value)[axis]
        value = layers.take(call.builder, value, axis, np.arange(size)[max(start, -size) : end : step])
    return value


def _gather(call: Call) -> Computed:
    axis, indices = call.value.axis(call.get("axis", 0)), call.constant(1)
    shape = call.builder.batch_shape(call.value)
    taken = layers.take(call.builder, call.value, axis, np.arange(shape[axis])[indices.ravel()])
    return call.builder.reshape(taken, (*shape[:axis], *indices.shape, *shape[axis + 1 :]))


def _pad(call: Call) -> Computed:
    """A negative width crops."""
    value, pads = call.value, call.listed("pads", 1) or []
    mode, fill = call.choice("mode", "constant", "edge", "reflect", "wrap"), call.number("value", 2, 0.0)
    limits.check("its padding", max(pads, default=0), limits.TENSOR_ELEMENTS, "elements")
    axes = [value.axis(axis) for axis in call.integers(3)] if call.has(3) else range(len(value.shape))
    widths = [(0, 0)] * len(value.shape)
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        kept = np.arange(call.builder.batch_shape(value)[axis])[max(-before, 0) : after if after < 0 else None]
        widths[axis] = max(before, 0), max(after, 0)
        value = layers.take(call.builder, value, axis, kept if mode == "constant" else np.pad(kept, widths[axis], mode))
    return layers.pad(call.builder, value, widths, fill) if mode == "constant" else value


HANDLERS: dict[str, Handler] = {"Gather": _gather, "Pad": _pad, "Slice": _slice}
