"""ONNX's operators that pick or repeat elements."""

from functools import partial

import numpy as np

from mcugen import limits
from mcugen.importers import layers, moves, sampling
from mcugen.importers.builder import Computed, Operand
from mcugen.importers.onnx.call import Call, Handler


def _slice(call: Call) -> Operand:
    value, starts, ends = call.value, call.listed("starts", 1) or [], call.listed("ends", 2) or []
    axes, steps = call.listed("axes", 3) or range(len(starts)), call.listed("steps", 4) or [1] * len(starts)
    index = [slice(None)] * len(value.shape)
    for axis, start, end, step in zip(map(value.axis, axes), starts, ends, steps, strict=True):
        index[axis] = slice(max(start, -call.builder.batch_shape(value)[axis]), end, step)
    return moves.indexed(call.builder, value, index)


def _split(call: Call) -> list[Operand]:
    """Without sizes, the last part may be the smallest."""
    axis, count = call.value.axis(call.get("axis", 0)), call.results
    call.choice("num_outputs", count)
    length = call.builder.batch_shape(call.value)[axis]
    size = -(-length // count)
    sizes = call.listed("split", 1) or [size] * (count - 1) + [length - size * (count - 1)]
    return moves.split(call.builder, call.value, axis, sizes)


def _gather_elements(call: Call) -> Operand:
    points = np.indices(call.constant(1).shape)
    points[call.get("axis", 0)] = call.constant(1)
    return sampling.gather_points(call.builder, call.tensor(0), np.moveaxis(points, 0, -1))


def _pad(call: Call) -> Operand:
    """A negative width crops."""
    value, pads = call.value, call.listed("pads", 1) or []
    mode, fill = call.choice("mode", "constant", "edge", "reflect", "wrap"), call.number("value", 2, 0.0)
    limits.check("its padding", max(pads, default=0), limits.TENSOR_ELEMENTS, "elements")
    axes = [value.axis(axis) for axis in call.integers(3)] if call.has(3) else range(len(value.shape))
    widths, index = [(0, 0)] * len(value.shape), [slice(None)] * len(value.shape)
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        index[axis] = slice(max(-before, 0), after if after < 0 else None)
        widths[axis] = max(before, 0), max(after, 0)
    kept = moves.indexed(call.builder, value, index)
    if mode == "constant" and isinstance(kept, Computed):
        return layers.pad(call.builder, kept, widths, fill)
    return sampling.mirror_pad(call.builder, kept, widths, mode)


def _shuffle_pixels(to_space: bool, call: Call) -> Computed:
    outside, block = call.choice("mode", "DCR", "CRD") == "CRD", call.get("blocksize")
    return moves.shuffle_pixels(call.builder, call.value, (2, 3, 1), block, to_space=to_space, channels_outside=outside)


HANDLERS: dict[str, Handler] = {
    "DepthToSpace": partial(_shuffle_pixels, True),
    "Expand": lambda call: moves.broadcast(call.builder, call.value, call.integers(1)),
    "Gather": lambda call: sampling.gather(call.builder, call.value, call.get("axis", 0), call.constant(1)),
    "GatherElements": _gather_elements,
    "GatherND": lambda call: sampling.gather_points(
        call.builder, call.tensor(0), call.constant(1), call.get("batch_dims", 0)
    ),
    "Pad": _pad,
    "Slice": _slice,
    "SpaceToDepth": partial(_shuffle_pixels, False),
    "Split": _split,
    "Tile": lambda call: moves.tile(call.builder, call.value, call.integers(1)),
}
