"""A transposed convolution, as plain convolutions whose results are interleaved.

With a stride of s, every s-th pixel of the result uses the same taps: one phase of the filter. Each phase is a plain
convolution of the input, so no zeros are inserted or multiplied, and the tuned kernels run it.
"""

import itertools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mcugen import limits
from mcugen.errors import McugenError
from mcugen.importers import layers
from mcugen.importers.builder import Builder, Computed, Frame, framed
from mcugen.ir.ops import Conv, Interleave, Window
from mcugen.ir.window import Pair

# Where the stride does not divide the filter, some phases have a tap less. They get a layer of their own if it has
# enough filters to fill a kernel's tile, and saves enough zero weights to pay for its code.
LEAST_FILTERS, LEAST_SAVED = 4, 1500


class _Phases(NamedTuple):
    """Along one axis, the phases that one convolution computes."""

    phases: range
    taps: int
    padding: Pair
    corner: int  # where its first result goes


def convolution(builder: Builder, op: Conv, value: Computed, frame: Frame, crop: Pair, size: Pair) -> Computed:
    """Input pixel i adds tap t to pixel `i * stride + t * dilation - crop` of a result of this size."""
    window, source = op.window, framed(value.shape, frame)
    if min(*window.stride, *window.dilation, *size) < 1:
        raise McugenError("its stride, dilation and result must be at least 1")
    taps = [-(-span // stride) for span, stride in zip(window.span, window.stride, strict=True)]
    whole = [count * stride for count, stride in zip(taps, window.stride, strict=True)]
    limits.check("its filters", op.weight[:, 0, 0].size * math.prod(whole), limits.TENSOR_ELEMENTS, "elements")
    zeros = op.weight[:, 0, 0].size * (math.prod(whole) - math.prod(window.span))
    apart = len(op.weight) >= LEAST_FILTERS and zeros >= LEAST_SAVED
    # Zero taps go first where that lets the result start with a whole block, which saves a placement.
    leads = [-crop[at] % window.stride[at] for at in (0, 1)]
    top, left = (lead * (not apart and lead + window.span[at] <= whole[at]) for at, lead in enumerate(leads))
    weight, crop = (
        np.zeros((len(op.weight), *whole, op.weight.shape[3]), op.weight.dtype),
        (crop[0] + top, crop[1] + left),
    )
    weight[:, top : top + window.span[0] : window.dilation[0], left : left + window.span[1] : window.dilation[1]] = (
        op.weight
    )
    parts = list(itertools.product(*(_along(window, at, source[at], crop[at], size[at], apart) for at in (0, 1))))
    convolutions = (_part(replace(op, weight=weight), *part) for part in parts)
    results = [layers.windowed(builder, each, value, frame) for each in convolutions]
    corners = tuple((rows.corner, columns.corner) for rows, columns in parts)
    if window.stride == (1, 1) and framed(results[0].shape, frame)[:2] == size:
        return results[0]
    blocks = tuple((len(rows.phases), len(columns.phases)) for rows, columns in parts)
    name = builder.emit(Interleave(size, window.stride, corners, blocks, op.groups), *(each.name for each in results))
    sizes = dict(zip(frame, builder.shapes[name], strict=True))
    return Computed.of(name, (sizes.get(axis, 1) for axis in range(len(value.shape))), frame)


def _along(window: Window, axis: int, length: int, crop: int, size: int, apart: bool) -> list[_Phases]:
    """Placement m of a convolution gives the pixels `m * stride + phase - crop`."""
    span, stride, found = window.span[axis], window.stride[axis], []
    longer = span % stride if apart else 0
    for phases in filter(None, (range(longer), range(longer, stride))):
        taps = max(-((phases[0] - span) // stride), 1)
        first, last = -((phases[-1] - crop) // stride), (crop + size - 1 - phases[0]) // stride
        if first <= last:
            first, last = min(first, taps - 1), max(last, length - 1)  # a window's padding cannot be negative
            found.append(
                _Phases(phases, taps, (taps - 1 - first, last + 1 - length), first * stride + phases[0] - crop)
            )
    return found


def _part(op: Conv, rows: _Phases, columns: _Phases) -> Conv:
    """Its filters are in Interleave's order. The last of a phase's taps meets the first pixel under the window."""
    down, across = (
        np.add.outer(each.phases, np.arange(each.taps)[::-1] * stride)
        for each, stride in zip((rows, columns), op.window.stride, strict=True)
    )
    if op.groups < 1 or len(op.weight) % op.groups:
        raise McugenError(f"its {len(op.weight)} filters do not divide into {op.groups} groups")
    filters = np.arange(len(op.weight)).reshape(op.groups, 1, 1, -1, 1, 1)
    weight = op.weight[filters, down[:, None, None, :, None], across[:, None, None, :]]
    channels = np.broadcast_to(filters[..., 0, 0], weight.shape[:4]).ravel()
    plain = replace(op, weight=op.weight[:, :1, :1], groups=1).for_channels(channels)
    window = Window((rows.taps, columns.taps), padding=(*rows.padding, *columns.padding))
    return replace(plain, weight=weight.reshape(-1, *weight.shape[4:]), window=window, groups=op.groups)
