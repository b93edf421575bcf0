"""The Fourier transform of real frames in 16-bit integers.

Each two samples are one complex point. The points go through passes of radix 4, after one of radix 2 where their
number needs it. Unfolding then parts the even samples from the odd.
Arrays are int32, as (real or imaginary, points, frames).
"""

import functools
from collections.abc import Callable

import numpy as np

from mcugen.ir.numerics import Array

ONE = 32767  # in a twiddle or a window
Butterfly = Callable[[Array, Array], Array]  # (2, groups, 4, span, frames), and twiddles as (2, 1, 3, span, 1)


@functools.cache
def order(points: int) -> Array:
    """The point that each place holds before the first pass."""
    if points <= 2:
        return np.arange(points)
    return np.concatenate([4 * order(points // 4) + quarter for quarter in range(4)])


def first_radix(points: int) -> int:
    return 4 if points.bit_length() % 2 else 2


def spans(points: int) -> list[int]:
    """For each pass after the first, the distance between a butterfly's points."""
    return [1 << bits for bits in range(first_radix(points) // 2, points.bit_length() - 1, 2)]


def _roots(turns: Array) -> Array:
    return np.asarray(np.floor(0.5 + ONE * np.stack([np.cos(2 * np.pi * turns), -np.sin(2 * np.pi * turns)])), np.int32)


@functools.cache
def twiddles(points: int) -> Array:
    """(2, butterflies, 3), for the last pass. Earlier passes take every fourth, sixteenth and so on."""
    return _roots(np.outer(np.arange(points // 4), [1, 2, 3]) / points)


@functools.cache
def unfolding_twiddles(points: int) -> Array:
    """(2, bins), for the bins from 1 to the middle one."""
    return _roots(np.arange(1, points // 2 + 1) / (2 * points) + 0.25)


def rotate(values: Array, by: Array) -> Array:
    return np.stack([values[0] * by[0] - values[1] * by[1], values[0] * by[1] + values[1] * by[0]])


def combine(first: Array, others: Array) -> Array:
    """The transform of four points: `first`, and three `others` along axis 2."""
    second, third, fourth = others[:, :, 0], others[:, :, 1], others[:, :, 2]
    even_sum, even_gap, odd_sum, odd_gap = first + third, first - third, second + fourth, second - fourth
    turned = np.stack([odd_gap[1], -odd_gap[0]])
    return np.stack([even_sum + odd_sum, even_gap + turned, even_sum - odd_sum, even_gap - turned], axis=2)


def transform(samples: Array, butterfly: Butterfly) -> Array:
    """From (2 × points, frames)."""
    points, frames = len(samples) // 2, samples.shape[1]
    values, table = samples.reshape(points, 2, frames).swapaxes(0, 1)[:, order(points)], twiddles(points)
    if first_radix(points) == 2:
        even, odd = values[:, ::2], values[:, 1::2]
        values = np.stack([even + odd, even - odd], axis=2)
    for span in [1] * (first_radix(points) == 4) + spans(points):
        turns = table[:, :: points // (4 * span)].swapaxes(1, 2)[:, None, :, :, None]
        values = butterfly(values.reshape(2, -1, 4, span, frames), turns)
    return values.reshape(2, points, frames)


def mirrored(values: Array) -> tuple[Array, Array]:
    """The points from 1 to the middle one, and the conjugates of their mirror images."""
    half = values.shape[1] // 2
    return values[:, 1 : half + 1], np.stack([values[0, : half - 1 : -1], -values[1, : half - 1 : -1]])


def powers(lower: Array, upper: Array) -> Array:
    """int64 (points, frames), from the bins that match the two parts of `mirrored`. Bin 0 is left at 0."""
    half = lower.shape[1]
    result = np.zeros((2 * half, lower.shape[2]), np.int64)
    result[1 : half + 1] = np.square(lower, dtype=np.int64).sum(axis=0)
    result[: half - 1 : -1] = np.square(upper, dtype=np.int64).sum(axis=0)
    return result
