"""Operators that only pick or repeat elements, for both file formats. A constant stays a constant."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from types import EllipsisType

import numpy as np

from mcugen import limits
from mcugen.errors import McugenError
from mcugen.importers import layers
from mcugen.importers.builder import Builder, Computed, Fixed, Frame, Operand, framed
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Broadcast, Gather, Resize, Slice, Transpose
from mcugen.ir.tensor import Shape, shape_text

Index = int | slice | EllipsisType | None  # one entry of a NumPy index


def _rearranged(fixed: Fixed, move: Callable[[Array], Array]) -> Fixed:
    return Fixed(np.asarray(move(fixed.values)), None if fixed.step is None else move(fixed.step), fixed.quant)


def axis_of(tensor: Operand, axis: int) -> int:
    """Counted from the start."""
    return Computed.of("", tensor.shape).axis(axis)


def reshaped(builder: Builder, tensor: Operand, shape: Sequence[int]) -> Operand:
    if isinstance(tensor, Fixed):
        return _rearranged(tensor, lambda values: values.reshape(shape))
    return builder.reshape(tensor, shape)


def indexed(builder: Builder, tensor: Operand, index: Sequence[Index]) -> Operand:
    """`tensor[index]`, as NumPy means it."""
    if isinstance(tensor, Fixed):
        return _rearranged(tensor, lambda values: values[tuple(index)])
    whole = builder.batch_shape(tensor)
    shape = np.broadcast_to(0, whole)[tuple(index)].shape
    entries = [entry for entry in index if entry is not None]
    at = entries.index(...) if ... in entries else len(entries)
    entries[at : at + 1] = [slice(None)] * (len(whole) - len(entries) + (... in entries))
    taken = [range(size)[_as_slice(entry)] for size, entry in zip(whole, entries, strict=True)]
    if not all(taken):
        return Fixed(np.zeros(shape, np.float32), quant=builder.quants[tensor.name])
    cut = [axis for axis, size in enumerate(whole) if taken[axis] != range(size)]
    builder.works_along(cut)
    if cut:
        taken = [taken[axis] if axis in cut else range(size) for axis, size in enumerate(tensor.shape)]
        frame = builder.frame(tensor, cut)
        op = Slice.of([range(1) if axis is None else taken[axis] for axis in frame])
        tensor = Computed.of(builder.emit(op, builder.stored(tensor, frame)), map(len, taken), frame)
    return builder.reshape(tensor, shape)


def _as_slice(entry: Index) -> slice:
    return (
        entry
        if isinstance(entry, slice)
        else slice(entry, entry + 1 or None)
        if isinstance(entry, int)
        else slice(None)
    )


def along(builder: Builder, tensor: Operand, axis: int, entry: int | slice) -> Operand:
    """An integer drops the axis."""
    return indexed(builder, tensor, [*[slice(None)] * axis_of(tensor, axis), entry])


def split(builder: Builder, tensor: Operand, axis: int, sizes: Sequence[int]) -> list[Operand]:
    length = builder.batch_shape(tensor)[axis_of(tensor, axis)]
    if sum(sizes) != length or min(sizes) < 0:
        raise McugenError(f"its parts do not add up to the {length} elements of axis {axis}")
    ends = itertools.accumulate(sizes, initial=0)
    return [along(builder, tensor, axis, slice(start, end)) for start, end in itertools.pairwise(ends)]


def stack(builder: Builder, parts: Sequence[Operand], axis: int) -> Computed:
    """Joined along a new axis. Not all parts are constants."""
    shapes = [np.expand_dims(np.broadcast_to(0, builder.batch_shape(part)), axis).shape for part in parts]
    return layers.concatenate(builder, [reshaped(builder, *each) for each in zip(parts, shapes, strict=True)], axis)


def gather(builder: Builder, tensor: Operand, axis: int, indices: Array) -> Operand:
    """As NumPy's `take`."""
    axis, whole = axis_of(tensor, axis), builder.batch_shape(tensor)
    shape = (*whole[:axis], *indices.shape, *whole[axis + 1 :])
    limits.check("its result", math.prod(shape), limits.TENSOR_ELEMENTS, "elements")
    if indices.size and not -whole[axis] <= indices.min() <= indices.max() < whole[axis]:
        raise McugenError(f"its indices must lie within the {whole[axis]} elements of axis {axis}")
    if isinstance(tensor, Fixed):
        return _rearranged(tensor, lambda values: values.take(indices, axis))
    return builder.reshape(picked(builder, tensor, {axis: indices.ravel().astype(np.int64) % whole[axis]}), shape)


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


def mirror_pad(builder: Builder, tensor: Operand, widths: Sequence[tuple[int, int]], mode: str) -> Operand:
    """A border that repeats elements, in one of `np.pad`'s modes: edge, reflect, symmetric or wrap."""
    limits.check("its padding", max(map(max, widths), default=0), limits.TENSOR_ELEMENTS, "elements")
    pad: Callable[..., Array] = np.pad
    if isinstance(tensor, Fixed):
        shape = np.add(tensor.shape, np.sum(widths, axis=1)).tolist()
        limits.check("its result", math.prod(shape), limits.TENSOR_ELEMENTS, "elements")
        return _rearranged(tensor, lambda values: pad(values, widths, mode))
    by_axis = enumerate(zip(builder.batch_shape(tensor), widths, strict=True))
    return picked(builder, tensor, {axis: pad(np.arange(size), width, mode) for axis, (size, width) in by_axis})


def tile(builder: Builder, tensor: Operand, times: Sequence[int]) -> Operand:
    if len(times) != len(tensor.shape) or min(times, default=1) < 0:
        raise McugenError(f"it needs a count for each axis of {shape_text(tensor.shape)}")
    shape = tuple(size * count for size, count in zip(tensor.shape, times, strict=True))
    limits.check("its result", math.prod(shape), limits.TENSOR_ELEMENTS, "elements")
    if isinstance(tensor, Fixed):
        return _rearranged(tensor, lambda values: np.tile(values, times))
    if not (repeated := [axis for axis, count in enumerate(times) if count != 1]):
        return tensor
    builder.works_along(repeated)
    frame = builder.frame(tensor, repeated)
    once, many = list[int](), list[int]()
    for size, count in zip(framed(tensor.shape, frame), framed(tuple(times), frame), strict=True):
        once += [1, size] if min(size, count) > 1 else [size]
        many += [count, size] if min(size, count) > 1 else [count * size]
    name = builder.emit(Broadcast(tuple(many)), builder.stored(tensor, frame, tuple(once)))
    return _stored_as(builder, name, shape, frame)


def _stored_as(builder: Builder, name: str, shape: Shape, frame: Frame) -> Computed:
    return Computed.of(builder.stored(Computed.of(name, shape, frame), frame), shape, frame)


def broadcast(builder: Builder, tensor: Operand, to: Sequence[int]) -> Operand:
    """To the shape that both broadcast to."""
    shape = np.broadcast_shapes(whole := builder.batch_shape(tensor), tuple(to))
    whole = (1,) * (len(shape) - len(whole)) + whole
    times = [wanted // size for wanted, size in zip(shape, whole, strict=True)]
    return tile(builder, reshaped(builder, tensor, whole), times)


def shuffle_pixels(
    builder: Builder,
    value: Computed,
    frame: tuple[int, int, int],
    block: int,
    *,
    to_space: bool,
    channels_outside: bool,
) -> Computed:
    """Depth to space, or back. `frame` gives height, width and channels. A deep pixel holds a block's pixels one after
    another or, with `channels_outside`, a block for each channel."""
    height, width, depth = framed(value.shape, frame)
    if block < 1 or (depth % block**2 if to_space else height % block or width % block):
        raise McugenError(f"its {shape_text(value.shape)} input does not divide into blocks of {block}")
    builder.note_channels(value, frame)
    rows, columns, channels = (
        (height, width, depth // block**2) if to_space else (height // block, width // block, depth)
    )
    wide = (value.shape[0] * rows, block, columns, block, channels)
    to_deep = (0, 2, 4, 1, 3) if channels_outside else (0, 2, 1, 3, 4)
    if to_space:
        held, axes = framed(wide, to_deep), tuple(np.argsort(to_deep).tolist())
        sizes = rows * block, columns * block, channels
    else:
        held, axes, sizes = wide, to_deep, (rows, columns, channels * block**2)
    name = builder.emit(Transpose(axes), builder.stored(value, (0, *frame), held))
    shape = (value.shape[0], *(sizes[frame.index(axis)] for axis in (1, 2, 3)))
    return _stored_as(builder, name, shape, (0, *frame) if shape[0] > 1 else frame)
