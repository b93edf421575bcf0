"""A sliding tile: some filters at some neighbouring pixels, whose taps share the values they read."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mcugen.backend.kernels.filters import Filters, overlapped, packed
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Window


class InputColumn(NamedTuple):
    """Of the input, counted from the tile's first."""

    number: int
    may_be_before: bool  # the map, in the padding
    may_be_after: bool

    @property
    def guarded(self) -> bool:
        return self.may_be_before or self.may_be_after


class TapProduct(NamedTuple):
    place: int  # with `filter`, names the sum
    filter: int
    tap: int
    column: int
    weight: int  # from the iteration's first


@dataclass(frozen=True, eq=False)
class Tile:
    """One iteration of the innermost loop takes `channels` of the input through `taps` neighbouring taps."""

    layer: Filters
    filters: int
    pixels: int  # of the result, after any pool
    taps: int
    listed: bool  # each tile of filters visits only a list of input channels
    channels: int = 1  # 2: a register holds a pair of 16-bit values

    @property
    def places(self) -> int:
        """Placements of the window."""
        return self.pixels * self.layer.pool.size[1]

    @property
    def iterations(self) -> int:
        """At one step of the window, without a list."""
        return self.layer.depth // self.channels

    @property
    def pitch(self) -> int:
        """Filters whose weights lie side by side: all, where the last tile overlaps, so that none is kept twice."""
        return self.layer.count if self.layer.count % self.filters and not self.listed else self.filters

    @property
    def crosses_groups(self) -> bool:
        """Whether each filter reads its own channel, as in a depthwise layer."""
        return self.layer.groups > 1 and self.layer.count // self.layer.groups % self.filters != 0

    @property
    def steps(self) -> Window:
        """The window whose taps are this tile's iterations. The tile itself guards against the padding at the sides."""
        window = self.layer.window
        size, dilation = (window.size[0], window.size[1] // self.taps), window.dilation
        return Window(size, window.stride, (*window.padding[:2], 0, 0), (dilation[0], dilation[1] * self.taps))

    @cached_property
    def products(self) -> list[TapProduct]:
        """Those of one iteration, less any that always read padding."""
        window, pool, (least, greatest) = self.layer.window, self.layer.pool, self._first_columns
        starts = [x * pool.stride[1] + px for x in range(self.pixels) for px in range(pool.size[1])]
        every = itertools.product(range(self.taps), range(self.filters), enumerate(starts))
        products = (
            TapProduct(place, at, tap, start * window.stride[1] + tap * window.dilation[1], tap * self.pitch + at)
            for tap, at, (place, start) in every
        )
        return [each for each in products if -greatest <= each.column < self.layer.source.width - least]

    @cached_property
    def columns(self) -> list[InputColumn]:
        least, greatest = self._first_columns
        numbers = sorted({product.column for product in self.products})
        return [InputColumn(at, least + at < 0, greatest + at >= self.layer.source.width) for at in numbers]

    @property
    def anchor(self) -> int | None:
        """A column that is always on the map, so that C may point at it."""
        return next((column.number for column in self.columns if not column.guarded), None)

    @property
    def _first_columns(self) -> tuple[int, int]:
        """The least and greatest column of the map at which an iteration starts."""
        reach = self.layer.reach
        last = (self.layer.result.width - self.pixels) * reach.stride[1] + self.steps.span[1] - 1
        return -reach.padding[2], last - reach.padding[2]


def channels_read(layer: Filters) -> Array:
    """[filters, depth]: whether the filter has a weight for the input channel."""
    return np.asarray(layer.weight.any(axis=(1, 2)))


def channels_used(reads: Array, filters: int) -> Array:
    """[tiles, depth]: whether any filter of the tile reads the input channel."""
    return np.asarray(overlapped(reads, filters).reshape(-1, filters, reads.shape[1]).any(axis=1))


def packed_weights(tile: Tile, used: Array) -> Array:
    """In the order of use: tile of filters, row, step along the row, input channel, tap, filter."""
    shape = (-1, tile.pitch, tile.steps.area, tile.taps, tile.layer.depth)
    tiles = overlapped(tile.layer.weight, tile.pitch).reshape(shape).transpose(0, 2, 4, 3, 1)
    if tile.channels > 1:  # two filters' bytes make a half-word, and two channels' half-words a word
        halves = packed(tiles.reshape(-1, 2, tile.taps * tile.pitch // 2, 2).astype(np.uint8), 8, np.uint16)
        return halves.transpose(0, 2, 1).ravel().view(np.int16)
    return np.concatenate([weights[:, kept].ravel() for weights, kept in zip(tiles, used, strict=False)])
