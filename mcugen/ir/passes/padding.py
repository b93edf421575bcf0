"""The pass that makes a Pad part of the window that reads it."""

from dataclasses import replace

from mcugen.ir.ops import AveragePool, Clip, Conv, MaxPool, Pad, Reshape, Transpose
from mcugen.ir.ops.window import Border
from mcugen.ir.passes.layout import long_axes, only_squeezes, pick
from mcugen.ir.passes.rewrite import Value

Widths = tuple[tuple[int, int], ...]


def pad_into_windows(value: Value) -> Value | None:
    """A border that equals a window's own padding needs no tensor of its own."""
    op = value.op
    if not isinstance(op, Conv | AveragePool | MaxPool):
        return None
    pad, steps = value.source.trace(Reshape, Transpose)
    if not isinstance(pad.op, Pad) or not (moved := _moved_widths(pad.op.widths, steps)):
        return None
    rows, columns, channels = moved[-1]
    if any(channels) or not (_never_wins(pad) if isinstance(op, MaxPool) else _is_zero(pad)):
        return None
    op = replace(op, window=replace(op.window, padding=_widened(op.window.padding, rows + columns)))
    if isinstance(op, AveragePool):
        op = replace(op, counted=_widened(op.counted, rows + columns))
    if isinstance(op, MaxPool) and not op.window.taps_inside(_unpadded(value.source, moved[-1])).all():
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
        elif only_squeezes(step.source.shape, step.shape):
            kept = dict(zip(long_axes(step.shape), pick(moved[-1], long_axes(step.source.shape)), strict=True))
            moved.append(tuple(kept.get(axis, (0, 0)) for axis in range(len(step.shape))))
        else:
            return None
    return moved


def _unpadded(value: Value, widths: Widths) -> tuple[int, ...]:
    return tuple(size - sum(width) for size, width in zip(value.shape, widths, strict=True))


def _widened(border: Border, more: Border) -> Border:
    top, bottom, left, right = map(sum, zip(border, more, strict=True))
    return top, bottom, left, right


def _is_zero(pad: Value) -> bool:
    assert isinstance(pad.op, Pad)
    return bool(pad.quant.quantize(pad.op.value) == pad.quant.zero_point) if pad.quant else pad.op.value == 0


def _never_wins(pad: Value) -> bool:
    assert isinstance(pad.op, Pad)
    if pad.quant and pad.quant.quantize(pad.op.value) == pad.quant.low:
        return True
    before = pad.source.trace(Reshape, Transpose)[0].op
    return isinstance(before, Clip) and pad.op.value <= before.bounds[0]
