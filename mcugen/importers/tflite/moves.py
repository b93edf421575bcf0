"""TFLite's operators that only pick or repeat elements. They serve for constants too."""

from collections.abc import Callable
from functools import partial

import tflite

from mcugen.errors import McugenError
from mcugen.importers import moves, sampling
from mcugen.importers.builder import Operand
from mcugen.importers.tflite.operators import HEIGHT_WIDTH_CHANNELS, Call


def moved_input(call: Call, index: int = 0) -> Operand:
    """The input that is moved. Its integers must mean the same in each result."""
    if len({info.quant for info in (call.infos[index], *call.outputs) if info}) > 1:
        raise McugenError("its input and result must have the same scale and zero point")
    return call.tensor(index)


def _strided_slice(call: Call) -> Operand:
    index = list[moves.Index]()
    for at, (start, end, step) in enumerate(zip(call.integers(1), call.integers(2), call.integers(3), strict=True)):
        from_edge, to_edge, skips, adds, drops = (
            call.option(f"{name}Mask") >> at & 1 for name in ("Begin", "End", "Ellipsis", "NewAxis", "ShrinkAxis")
        )
        if skips or adds:
            index.append(... if skips else None)
        elif drops:
            index.append(0 if from_edge else start)
        else:
            end += start * call.option("Offset")
            index.append(slice(None if from_edge else start, None if to_edge else end, step))
    return moves.indexed(call.builder, moved_input(call), index)


def _slice(call: Call) -> Operand:
    by_axis = zip(call.integers(1), call.integers(2), strict=True)
    index = [slice(start, None if size == -1 else start + size) for start, size in by_axis]
    return moves.indexed(call.builder, moved_input(call), index)


def _length(call: Call, tensor: Operand, axis: int) -> int:
    return call.builder.batch_shape(tensor)[moves.axis_of(tensor, axis)]


def _split(call: Call) -> list[Operand]:
    tensor, (axis,), count = moved_input(call, 1), call.integers(0), len(call.outputs)
    return moves.split(call.builder, tensor, axis, [_length(call, tensor, axis) // count] * count)


def _split_by_sizes(call: Call) -> list[Operand]:
    tensor, sizes, (axis,) = moved_input(call), call.integers(1), call.integers(2)
    rest = _length(call, tensor, axis) - sum(sizes) - 1
    return moves.split(call.builder, tensor, axis, [rest if size == -1 else size for size in sizes])


def _pack(call: Call) -> Operand:
    return moves.stack(call.builder, [moved_input(call, at) for at in range(len(call.inputs))], call.option("Axis"))


def _unpack(call: Call) -> list[Operand]:
    tensor, axis = moved_input(call), call.option("Axis")
    if _length(call, tensor, axis) != len(call.outputs):
        raise McugenError(f"it needs a result for each element of axis {axis}")
    return [moves.along(call.builder, tensor, axis, at) for at in range(len(call.outputs))]


def _gather(call: Call) -> Operand:
    indices = call.constant(1)
    batches = call.option("BatchDims") + indices.ndim * (call.option("BatchDims") < 0)
    if any(size > 1 for size in indices.shape[:batches]):
        raise McugenError("batch_dims is supported with a batch of 1 only")
    return sampling.gather(
        call.builder, moved_input(call), call.option("Axis"), indices.reshape(indices.shape[batches:])
    )


def _reverse(call: Call) -> Operand:
    axes = {moves.axis_of(tensor := moved_input(call), axis) for axis in call.integers(1)}
    index = [slice(None, None, -1 if axis in axes else 1) for axis in range(len(tensor.shape))] if axes else []
    return moves.indexed(call.builder, moved_input(call), index)


def _mirror_pad(call: Call) -> Operand:
    mode = {tflite.MirrorPadMode.REFLECT: "reflect", tflite.MirrorPadMode.SYMMETRIC: "symmetric"}[call.option("Mode")]
    widths = call.integers(1)
    return sampling.mirror_pad(call.builder, moved_input(call), list(zip(widths[::2], widths[1::2], strict=True)), mode)


def _shuffle_pixels(to_space: bool, call: Call) -> Operand:
    moved_input(call)
    block = call.option("BlockSize")
    return moves.shuffle_pixels(
        call.builder, call.value, HEIGHT_WIDTH_CHANNELS, block, to_space=to_space, channels_outside=False
    )


HANDLERS: dict[str, Callable[[Call], Operand | list[Operand]]] = {
    "BROADCAST_TO": lambda call: moves.broadcast(call.builder, moved_input(call), call.integers(1)),
    "DEPTH_TO_SPACE": partial(_shuffle_pixels, True),
    "GATHER": _gather,
    "GATHER_ND": lambda call: sampling.gather_points(call.builder, moved_input(call), call.constant(1)),
    "MIRROR_PAD": _mirror_pad,
    "PACK": _pack,
    "REVERSE_V2": _reverse,
    "SLICE": _slice,
    "SPACE_TO_DEPTH": partial(_shuffle_pixels, False),
    "SPLIT": _split,
    "SPLIT_V": _split_by_sizes,
    "STRIDED_SLICE": _strided_slice,
    "TILE": lambda call: moves.tile(call.builder, moved_input(call), call.integers(1)),
    "UNPACK": _unpack,
}
