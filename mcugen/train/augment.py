"""Random warps of images. A bank of them is drawn for each epoch, so that a batch costs one look-up."""

import numpy as np

from mcugen.ir.numerics import Array
from mcugen.ir.tensor import Shape
from mcugen.train.recipe import Augment

BANK_PIXELS = 1 << 19
BEND_KNOTS = 4  # along each side


class Warps:
    def __init__(self, augment: Augment, shape: Shape, random: np.random.Generator) -> None:
        height, width, _ = shape
        count = max(32, BANK_PIXELS // (height * width))
        rows, columns = _sources(augment, height, width, count, random)
        # The nearest pixel; past the edge, the edge itself.
        rows, columns = np.clip(np.rint(rows), 0, height - 1), np.clip(np.rint(columns), 0, width - 1)
        pixels = (rows.astype(np.intp) * width + columns.astype(np.intp)).reshape(count, -1)
        self._pixels = pixels.astype(np.uint16 if height * width <= 1 << 16 else np.int32)  # spares the cache

    def apply(self, images: Array, random: np.random.Generator) -> Array:
        """Each of [batch, height, width, channels] under a warp of its own."""
        count, area = len(images), self._pixels.shape[1]
        pixels = self._pixels[random.integers(len(self._pixels), size=count)].astype(np.intp)
        pixels += np.arange(count)[:, None] * area
        return images.reshape(count * area, -1).take(pixels, axis=0, mode="clip").reshape(images.shape)


def _sources(augment: Augment, height: int, width: int, count: int, random: np.random.Generator) -> list[Array]:
    """The row and the column that each pixel of each warp reads: two of [count, height, width]."""

    def either_way(amount: float, *shape: int) -> Array:
        return random.uniform(-amount, amount, (count, *(shape or (1, 1)))).astype(np.float32)

    down, across = (np.arange(size, dtype=np.float32) - (size - 1) / 2 for size in (height, width))
    angle = either_way(np.radians(augment.rotate) if height > 1 else 0)
    turned = (
        np.cos(angle) * down[:, None] - np.sin(angle) * across,
        (np.sin(angle) * down[:, None] + np.cos(angle) * across) * (np.sign(either_way(1)) if augment.flip else 1),
    )
    sources = []
    for place, size in zip(turned, (height, width), strict=True):
        bend = _between_knots(height) @ either_way(augment.bend, BEND_KNOTS, BEND_KNOTS) @ _between_knots(width).T
        sources.append(
            place * (1 + either_way(augment.zoom)) + (either_way(augment.shift) + bend) * size + (size - 1) / 2
        )
    return sources


def _between_knots(size: int) -> Array:
    """[size, knots]: the weights of linear interpolation."""
    distances = np.linspace(0, BEND_KNOTS - 1, size)[:, None] - np.arange(BEND_KNOTS)
    return np.asarray(np.maximum(1 - np.abs(distances), 0), np.float32)
