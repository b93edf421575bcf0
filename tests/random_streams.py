"""Random models over a window in time, with a stride to stream them by."""

import math

from tests.graphs import ROUNDINGS, Builder
from tests.random_graphs import _count, _elementwise, _numbers, _softmax, _sometimes


def _window(choose, builder, axis, dilate=True):
    """Size, stride, padding and dilation. The padding in time is none, causal, centred or anything."""
    steps, across = builder.shape()[axis], builder.shape()[1 - axis]
    size = min(choose.choice([2, 3, 3, 4, 5]), steps)
    dilation = choose.choice([1, 1, 1, 2, 3]) if dilate and 3 * size < steps else 1
    extra = (size - 1) * dilation
    padding = choose.choice(
        [(0, 0), (0, 0), (extra, 0), (extra // 2, extra - extra // 2), (choose.randrange(size), choose.randrange(size))]
    )
    wide = min(choose.choice([1, 3]), across)
    parts = (size, wide), (choose.choice([1, 1, 1, 2, 2, 3]), 1), (padding, (wide // 2,) * 2), (dilation, 1)
    size, stride, padding, dilation = (part[::-1] if axis else part for part in parts)
    return size, stride, [*padding[0], *padding[1]], dilation


def _layer(choose, builder, axis):
    start = builder.last
    match choose.randrange(10):
        case 0 | 1 | 2:
            builder.conv(_count(choose, 12), *_window(choose, builder, axis), **_numbers(choose))
        case 3:
            builder.depthwise(*_window(choose, builder, axis), **_numbers(choose))
        case 4:
            builder.max_pool(*_window(choose, builder, axis, dilate=False)[:3])
        case 5:
            window = _window(choose, builder, axis, dilate=False)[:3]
            builder.average_pool(*window, count_padding=_sometimes(choose), rounding=choose.choice([None, *ROUNDINGS]))
        case 6:
            builder.conv(builder.shape()[2], (1, 3) if axis else (3, 1), padding="same").add(start)
        case 7:
            builder.concat([builder.conv(_count(choose, 6), (1, 1)).last, start])
        case 8:
            builder.multiply(builder.constant((1, 1, builder.shape()[2])).last, source=start)
        case _:
            _elementwise(choose, builder)


def random_stream(choose, precision):
    """The graph, and a stride."""
    steps, axis, channels = choose.randint(24, 90), choose.randrange(2), _count(choose, 6)
    shape = (1, steps, channels) if axis else (steps, choose.choice([1, 1, 3]), channels)
    given = choose.choice([shape, shape, (steps, math.prod(shape) // steps)])
    builder, stride = Builder(given, precision, choose.randrange(1 << 16)), choose.choice([1, 2, 4, 4, 6, 5, 12])
    if given != shape:
        builder.reshape(shape)
    if _sometimes(choose, 0.15) and given == shape:  # long frames, as features cut them
        stride, frame = choose.choice([8, 16]), choose.randint(6, 12)
        builder.conv(6, (1, frame) if axis else (frame, 1), (1, 8) if axis else (8, 1), relu=True)
    for _ in range(choose.randint(1, 5)):
        _layer(choose, builder, axis)
    if _sometimes(choose, 0.4):
        builder.average_pool()
    if _sometimes(choose, 0.85):
        builder.dense(3)
    if _sometimes(choose):
        _softmax(choose, builder)
    return builder.graph(), steps + 3 if _sometimes(choose, 0.05) else stride
