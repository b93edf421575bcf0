"""Operators that only cut, join or repeat elements, for both file formats. A constant stays a constant."""

import itertools
import math
from collections.abc import Callable, Sequence
from types import EllipsisType

import numpy as np

from mcugen import limits
from mcugen.errors import McugenError
from mcugen.importers import layers
from mcugen.importers.builder import Builder, Computed, Fixed, Frame, Operand, framed
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Broadcast, Slice, Transpose
from mcugen.ir.tensor import Shape, shape_text

Index = int | slice | EllipsisType | None  # one entry of a NumPy index


def rearranged(fixed: Fixed, move: Callable[[Array], Array]) -> Fixed:
    return Fixed(np.asarray(move(fixed.values)), None if fixed.step is None else move(fixed.step), fixed.quant)


def axis_of(tensor: Operand, axis: int) -> int:
    """Counted from the start."""
    return Computed.of("", tensor.shape).axis(axis)


def reshaped(builder: Builder, tensor: Operand, shape: Sequence[int]) -> Operand:
    if isinstance(tensor, Fixed):
        return rearranged(tensor, lambda values: values.reshape(shape))
    return builder.reshape(tensor, shape)


def indexed(builder: Builder, tensor: Operand, index: Sequence[Index]) -> Operand:
    """`tensor[index]`, as NumPy means it."""
    if isinstance(tensor, Fixed):
        return rearranged(tensor, lambda values: values[tuple(index)])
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


def tile(builder: Builder, tensor: Operand, times: Sequence[int]) -> Operand:
    if len(times) != len(tensor.shape) or min(times, default=1) < 0:
        raise McugenError(f"it needs a count for each axis of {shape_text(tensor.shape)}")
    shape = tuple(size * count for size, count in zip(tensor.shape, times, strict=True))
    limits.check("its result", math.prod(shape), limits.TENSOR_ELEMENTS, "elements")
    if isinstance(tensor, Fixed):
        return rearranged(tensor, lambda values: np.tile(values, times))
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
