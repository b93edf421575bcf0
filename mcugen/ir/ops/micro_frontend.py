"""TFLite Micro's audio front end, with the settings that `micro_speech` and ESPHome's wake words were trained on.

A frame goes through a window, a Fourier transform, 40 mel bands, noise reduction, gain control and a logarithm. Models
have learnt its roundings and overflows too, so each is kept.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.op import Op
from mcugen.ir.ops import fixed_point, fourier
from mcugen.ir.ops.features import SAMPLE_WORK, check_samples, count_frames
from mcugen.ir.tensor import Shape

RATE_HZ, FRAME, POINTS, BANDS, LOW_HZ, HIGH_HZ = 16000, 480, 256, 40, 125, 7500
WEIGHT_BITS = 12  # of the window and of the bands' slopes
NOISE_BITS, SHARE_BITS = 10, 14  # fraction bits of the noise's estimate, and of these shares:
SMOOTHING = 409, 983  # of a new frame in the estimate, for even and odd bands: 0.025 and 0.06
REMAINING = 819  # of the signal, at least: 0.05
STRENGTH, OFFSET, GAIN_BITS = 0.95, 80, 21  # gain = (noise + offset) ** -strength
LN_2 = 45426  # with 16 fraction bits
BYTE_RANGE = 666  # the features that 256 steps of a byte cover
FEATURES = Quant("int16", 1 / 25.6, 0)  # as float models were trained on them
NOISE = Quant("int32", 1.0, 0)  # the bits of a uint32


class Tables(NamedTuple):
    window: Array
    starts: Array  # of the segments of bins, in each of which one band falls and the next rises
    slopes: Array  # the rising band's weight, for each bin of those
    gains: Array  # by the noise's bit length: a parabola's constant, linear and square terms
    bends: Array  # log2(1 + f) - f, with 16 fraction bits, at each 128th


@functools.cache
def tables() -> Tables:
    window = _nearest((0.5 - 0.5 * np.cos(2 * np.pi * (np.arange(FRAME) + 0.5) / FRAME)) * 2**WEIGHT_BITS)
    first_bin, end_bin = (hertz * 2 * POINTS // RATE_HZ + 1 for hertz in (LOW_HZ, HIGH_HZ))
    mels = np.log1p(np.arange(first_bin, end_bin) * RATE_HZ / (2 * POINTS) / 700)
    places = np.interp(mels, np.log1p([LOW_HZ / 700, HIGH_HZ / 700]), [0, BANDS + 1])
    segments = np.minimum(places.astype(int), BANDS)
    slopes = _nearest((places - segments) * 2**WEIGHT_BITS)
    # The original works these out in float32, whose errors take three of them across a half.
    window[17] += 1
    slopes[[149 - first_bin, 221 - first_bin]] -= 1

    noises = np.floor(np.outer(2.0 ** np.arange(-1, 32), [1, 1.5, 2]))
    first, middle, last = _nearest(np.minimum(2**GAIN_BITS * (noises / 128 + OFFSET) ** -STRENGTH, 32767)).T
    linear = 4 * (middle - first) - (last - first)
    fractions = np.arange(129) / 128
    return Tables(
        window,
        first_bin + np.searchsorted(segments, np.arange(BANDS + 2)),
        slopes,
        np.stack([first, linear, last - first - linear], axis=1),
        _nearest((np.log2(1 + fractions) - fractions) * 65536),
    )


def _nearest(values: Array) -> Array:
    return np.asarray(np.floor(values + 0.5), np.int64)


def _wrapped(values: Array) -> Array:
    return values.astype(np.int16).astype(np.int32)


def _rounded(products: Array) -> Array:
    return np.asarray((products + (1 << 14)) >> 15)


def _butterfly(points: Array, twiddles: Array) -> Array:
    quarters = _rounded(points * (fourier.ONE // 4))
    return _wrapped(fourier.combine(quarters[:, :, 0], _rounded(fourier.rotate(quarters[:, :, 1:], twiddles))))


def band_amplitudes(frames: Array) -> Array:
    """From (FRAME, frames) to (BANDS, frames)."""
    window, starts, slopes, *_ = tables()
    samples = np.zeros((2 * POINTS, frames.shape[1]), np.int32)
    samples[:FRAME] = frames * window[:, None] >> WEIGHT_BITS
    shift = 15 - fixed_point.bit_length((np.abs(samples) & 0x7FFF).max(axis=0))  # -32768 does not count
    points = fourier.transform(_wrapped(samples << shift), _butterfly)
    lower, upper = (_rounded(_wrapped(part) * (fourier.ONE // 2)) for part in fourier.mirrored(points))
    even, odd = lower + upper, fourier.rotate(lower - upper, fourier.unfolding_twiddles(POINTS)[..., None])
    odd = _wrapped(_rounded(odd))
    power = fourier.powers((even + odd) >> 1, np.stack([even[0] - odd[0], odd[1] - even[1]]) >> 1)
    power, offsets = power[starts[0] : starts[-1]], starts[:-1] - starts[0]
    rising = np.add.reduceat(power * slopes[:, None], offsets)
    sums = rising[:-1] + ((np.add.reduceat(power, offsets) << WEIGHT_BITS) - rising)[1:]
    roots = fixed_point.square_root(sums)
    roots += (sums - roots * roots > roots) & (roots != 0xFFFF)
    return np.asarray(roots >> shift)


def _fraction(values: Array, bits: int) -> Array:
    """So many bits from below the top one."""
    return np.asarray((values << (32 - fixed_point.bit_length(values)) >> (31 - bits)) & ((1 << bits) - 1))


def _controlled(signal: Array, noise: Array) -> Array:
    constant, linear, square = np.moveaxis(tables().gains[fixed_point.bit_length(noise)], -1, 0)
    fraction = _fraction(noise, 10)
    gain = constant + _rounded(((square * fraction >> 5) + (linear << 5)) * fraction)
    ratio = signal * gain >> 6  # signal to noise, with 12 fraction bits
    return np.asarray(np.where(ratio < 8192, ratio * ratio >> 20, (ratio >> 6) - 64))


def _logarithm(values: Array) -> Array:
    """64 ln(value), and 0 for 0."""
    fraction, bends = _fraction(values, 16), tables().bends
    below, above = bends[fraction >> 9], bends[(fraction >> 9) + 1]
    binary = (
        ((fixed_point.bit_length(values) - 1) << 16) + fraction + below + ((above - below) * (fraction & 511) >> 16)
    )
    return np.where(values > 0, (((binary * LN_2 + 32768) >> 16) + 512) >> 10, 0)


@dataclass(frozen=True, eq=False)
class MicroFrontend(Op):
    """From sound and the noise's estimate to (1, frames, BANDS) and the next estimate.

    An int16 result has the features themselves. A byte has them as TFLite Micro feeds a model, whatever its scale.
    """

    kind = "micro_frontend"
    arity = 2
    changes_type = True

    hop: int = 160  # samples

    def shape(self, *inputs: Shape) -> Shape:
        frames = count_frames(inputs[0], FRAME, self.hop)
        if inputs[0][2] != 1 or inputs[1] != (BANDS,):
            raise McugenError(f"it takes one channel of sound, and the noise in {BANDS} bands")
        return 1, frames, BANDS

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        return self.shape(*inputs), (BANDS,)

    def other_work(self, result: Shape) -> int:
        return result[1] * FRAME * SAMPLE_WORK

    def check_types(self, inputs: Sequence[Quant | None], results: Sequence[Quant | None]) -> None:
        check_samples(inputs[0])
        if not (inputs[1] == results[1] == NOISE and results[0] and results[0].dtype != "int32"):
            raise McugenError("its noise must be plain int32, and its features integers of 8 or 16 bits")

    def forward(self, inputs: Sequence[Array]) -> Array:
        raise McugenError("the micro front end has no float form")

    def run(
        self, values: Sequence[Array], inputs: Sequence[Quant | None], results: Sequence[Quant | None]
    ) -> list[Array]:
        frames = np.moveaxis(sliding_window_view(values[0][0, :, 0], FRAME, axis=0)[:: self.hop], -1, 0)
        signal = band_amplitudes(frames.reshape(FRAME, -1)).reshape(BANDS, *frames.shape[1:]).swapaxes(0, 1)
        noise, noises = values[1].astype(np.uint32).astype(np.int64), []
        share = np.resize(SMOOTHING, BANDS)[:, None]
        for heard in signal << NOISE_BITS:
            noises.append(noise := noise + ((heard - noise) * share >> SHARE_BITS))
        clear = np.maximum(((signal << NOISE_BITS) - noises) >> NOISE_BITS, signal * REMAINING >> SHARE_BITS)
        features, result = _logarithm(_controlled(clear, np.array(noises)) << 3)[None], results[0]
        assert result
        if result.dtype != "int16":
            features = (features * 256 + BYTE_RANGE // 2) // BYTE_RANGE + result.low
        return [result.saturate(features), noise.astype(np.int32)]
