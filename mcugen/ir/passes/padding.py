"""The pass that makes a Pad part of the window that reads it."""

from mcugen.ir.op import Windowed
from mcugen.ir.ops import Clip, Pad, Reshape, Transpose
from mcugen.ir.passes.layout import long_axes, only_squeezes
from mcugen.ir.passes.rewrite import Value, rearranges
from mcugen.ir.tensor import pick
from mcugen.ir.window import Widths


def pad_into_windows(value: Value) -> Value | None:
    """A border that equals a window's own padding needs no tensor of its own."""
    op = value.op
    if not isinstance(op, Windowed):
        return None
    pad, steps = value.source.trace(rearranges)
    if not isinstance(pad.op, Pad) or not (moved := _moved_widths(pad.op.widths, steps)):
        return None
    rows, columns, channels = moved[-1]
    if any(channels) or not (_is_zero(pad) if op.pads_with_zero else _never_wins(pad)):
        return None
    op = op.padded(rows + columns)
    if not (op.pads_with_zero or op.window.taps_inside(_unpadded(value.source, moved[-1])).all()):
        return None
    source = pad.source
    for step, widths in zip(steps, moved[1:], strict=True):
        source = step.redone(source, op=Reshape(_unpadded(step, widths)) if isinstance(step.op, Reshape) else None)
    return value.redone(source, op=op)


def _moved_widths(widths: Widths, steps: list[Value]) -> list[Widths] | None:
    """The border's widths before the steps and after each; None if a reshape mixes it in."""
    moved = [widths]
    for step in steps:
        if isinstance(step.op, Transpose):
            moved.append(pick(moved[-1], step.op.axes))
        elif isinstance(step.op, Reshape) and only_squeezes(step.source.shape, step.shape):
            kept = dict(zip(long_axes(step.shape), pick(moved[-1], long_axes(step.source.shape)), strict=True))
            moved.append(tuple(kept.get(axis, (0, 0)) for axis in range(len(step.shape))))
        else:
            return None
    return moved


def _unpadded(value: Value, widths: Widths) -> tuple[int, ...]:
    return tuple(size - sum(width) for size, width in zip(value.shape, widths, strict=True))


def _is_zero(pad: Value) -> bool:
    assert isinstance(pad.op, Pad)
    return bool(pad.quant.quantize(pad.op.value) == pad.quant.zero_point) if pad.quant else pad.op.value == 0


def _never_wins(pad: Value) -> bool:
    assert isinstance(pad.op, Pad)
    if pad.quant and pad.quant.quantize(pad.op.value) == pad.quant.low:
        return True
    before = pad.source.trace(rearranges)[0].op
    return isinstance(before, Clip) and pad.op.value <= before.bounds[0]
