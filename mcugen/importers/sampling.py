"""Operators that read a tensor at fixed indices or positions: gathers, mirrored borders and resizes."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from mcugen import limits
from mcugen.errors import McugenError
from mcugen.importers.builder import Builder, Computed, Fixed, Frame, Operand, framed
from mcugen.importers.moves import along, axis_of, rearranged, reshaped
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Gather, Resize
from mcugen.ir.ops.gather import axis_by_axis
from mcugen.ir.tensor import Shape, shape_text


def gather(builder: Builder, tensor: Operand, axis: int, indices: Array) -> Operand:
    """As NumPy's `take`."""
    axis, whole = axis_of(tensor, axis), builder.batch_shape(tensor)
    shape = (*whole[:axis], *indices.shape, *whole[axis + 1 :])
    limits.check("its result", math.prod(shape), limits.TENSOR_ELEMENTS, "elements")
    if indices.size and not -whole[axis] <= indices.min() <= indices.max() < whole[axis]:
        raise McugenError(f"its indices must lie within the {whole[axis]} elements of axis {axis}")
    if isinstance(tensor, Fixed):
        return rearranged(tensor, lambda values: values.take(indices, axis))
    return builder.reshape(picked(builder, tensor, {axis: indices.ravel().astype(np.int64) % whole[axis]}), shape)


def gather_points(builder: Builder, tensor: Operand, points: Array, batches: int = 0) -> Operand:
    """The last axis of `points` indexes the tensor's leading axes, after `batches` axes that both have."""
    whole = builder.batch_shape(tensor)
    by_axis = [*np.indices(points.shape[:-1], sparse=True)[:batches], *np.moveaxis(points, -1, 0)]
    if any(
        not -size <= each.min() <= each.max() < size for each, size in zip(by_axis, whole[: len(by_axis)], strict=True)
    ):
        raise McugenError(f"its indices must lie within {shape_text(whole)}")
    flat = np.ravel_multi_index(by_axis, whole[: len(by_axis)], "wrap")
    if isinstance(tensor, Computed) and (indices := axis_by_axis(flat, whole[: len(by_axis)])):
        return picked(builder, tensor, dict(enumerate(indices)))  # as PyTorch writes a resize or a mirrored border
    return gather(builder, reshaped(builder, tensor, (-1, *whole[len(by_axis) :])), 0, np.asarray(flat))


def mirror_pad(builder: Builder, tensor: Operand, widths: Sequence[tuple[int, int]], mode: str) -> Operand:
    """A border that repeats elements, in one of `np.pad`'s modes: edge, reflect, symmetric or wrap."""
    limits.check("its padding", max(map(max, widths), default=0), limits.TENSOR_ELEMENTS, "elements")
    pad: Callable[..., Array] = np.pad
    if isinstance(tensor, Fixed):
        shape = np.add(tensor.shape, np.sum(widths, axis=1)).tolist()
        limits.check("its result", math.prod(shape), limits.TENSOR_ELEMENTS, "elements")
        return rearranged(tensor, lambda values: pad(values, widths, mode))
    by_axis = enumerate(zip(builder.batch_shape(tensor), widths, strict=True))
    return picked(builder, tensor, {axis: pad(np.arange(size), width, mode) for axis, (size, width) in by_axis})


def picked(builder: Builder, value: Computed, indices: Mapping[int, Array]) -> Computed:
    """These indices along each of some axes. Evenly spaced ones are a slice."""
    uneven = {}
    for axis, taken in indices.items():
        if not len(taken):
            raise McugenError("it leaves nothing of its input")
        start, step = int(taken[0]), int(np.diff(taken[:2]).sum()) or 1
        if np.any(np.diff(taken) != step):
            uneven[axis] = taken
            continue
        end = start + step * len(taken)
        part = along(builder, value, axis, slice(start, end if end >= 0 else None, step))
        assert isinstance(part, Computed)
        value = part
    builder.works_along(uneven)
    frame = builder.frame(value, uneven)
    if uneven and len(frame) == 3:
        op = Gather(*(None if axis is None else uneven.get(axis) for axis in frame))
        return _resized(value, builder.emit(op, builder.stored(value, frame)), frame, uneven)
    for axis, taken in uneven.items():
        frame, shape = _as_columns(builder, value, axis)
        name = builder.emit(Gather(columns=taken), builder.stored(value, frame, shape))
        value = _resized(value, name, frame, {axis: taken})
    return value


def interpolated(builder: Builder, value: Computed, positions: Mapping[int, Array]) -> Computed:
    """At these positions along each of some axes, two axes at a time. Past an end, the last element holds."""
    whole = builder.batch_shape(value)
    within = {axis: np.clip(places, 0, whole[axis] - 1) for axis, places in positions.items()}
    if not any(np.any(places % 1) for places in within.values()):
        return picked(builder, value, {axis: places.astype(np.int64) for axis, places in within.items()})
    changed = [axis for axis, places in within.items() if not np.array_equal(places, np.arange(whole[axis]))]
    builder.works_along(changed)
    for axes in (changed[at : at + 2] for at in range(0, len(changed), 2)):
        frame = builder.frame(value, axes)
        shape = framed(value.shape, frame)
        if len(frame) == 3 and frame[2] not in axes:
            sides = list(frame[:2])
        elif len(axes) == 2:
            frame, sides = [*axes, *(axis for axis in value.order if axis not in axes)], [*axes]
            shape = (*framed(value.shape, axes), math.prod(framed(value.shape, frame[2:])))
        else:
            (frame, shape), sides = _as_columns(builder, value, axes[0]), [None, *axes]
        places = {axis: within[axis] for axis in axes}
        op = Resize(
            *(
                np.arange(size) if axis is None else places.get(axis, np.arange(size))
                for axis, size in zip(sides, shape, strict=False)
            )
        )
        value = _resized(value, builder.emit(op, builder.stored(value, frame, shape)), frame, places)
    return value


def _as_columns(builder: Builder, value: Computed, axis: int) -> tuple[Frame, Shape]:
    """The value as it is stored, as a map that has this axis as its width."""
    frame = builder.frame(value, [axis])
    sizes, at = framed(value.shape, frame), frame.index(axis)
    return frame, (math.prod(sizes[:at]), sizes[at], math.prod(sizes[at + 1 :]))


def _resized(value: Computed, name: str, frame: Frame, places: Mapping[int, Array]) -> Computed:
    return Computed.of(name, (len(places.get(axis, range(size))) for axis, size in enumerate(value.shape)), frame)
