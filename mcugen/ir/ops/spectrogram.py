"""The logarithm of a frame's power in bands of frequency, or the cosine transform of those logarithms.

Frames get a periodic Hann window, and zeros up to a power of two. White noise has its variance as the power of each
bin. The bins at 0 and at half the rate belong to no band.

In integers, each frame is first scaled to one energy, so quiet sound is as accurate as loud. Each pass of the transform
keeps that energy and rounds once. So no value can pass 16 bits, and the powers of all bins add up to less than 2**32.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mcugen import limits
from mcugen.errors import McugenError
from mcugen.ir.numerics import Array
from mcugen.ir.ops import fixed_point, fourier
from mcugen.ir.ops.features import Features
from mcugen.ir.ops.fourier import ONE

SHORTEST_FRAME = 8
SLOPE_BITS = 8
NORM = 31000  # the root of a scaled frame's estimated energy. The true one may be 1/32 more
ENERGY_BITS = 14  # that the estimate keeps
GAINS = range(480, 0, -16)  # the first that keeps to the norm is taken
LEVEL_BITS = 8  # a level is a binary logarithm with this many fraction bits
LOG_CURVE = 13854, 5122  # log2(1 + f) is within 0.001 of f + f (1 - f) (first - second f), with 15 fraction bits
LEVELS = -20 << LEVEL_BITS, 42 << LEVEL_BITS  # the range of the floor, in squared steps of the input


def mel_edges(bands: int, low: float, high: float, rate: float) -> tuple[float, ...]:
    """The corners of triangles that are evenly spaced on HTK's mel scale, from `low` to `high` Hz."""
    mels = np.linspace(math.log1p(low / 700), math.log1p(high / 700), bands + 2)
    return tuple(np.clip(700 * np.expm1(mels) / rate, 0, 0.5).tolist())


def transform_size(frame: int) -> int:
    return 1 << (frame - 1).bit_length()


def level_of(values: Array) -> Array:
    """Of integers from 1 to 2**32 - 1."""
    bits = fixed_point.bit_length(values)
    fraction = (values << (32 - bits) >> 16) & 0x7FFF
    bend = (fraction * (32768 - fraction) >> 15) * (LOG_CURVE[0] - (LOG_CURVE[1] * fraction >> 15)) >> 15
    return np.asarray(((bits - 1) << LEVEL_BITS) + ((fraction + bend + 64) >> 7))


def _butterfly(points: Array, twiddles: Array) -> Array:
    first = points[:, :, 0] * ONE + (1 << 15)
    return fourier.combine(first, fourier.rotate(points[:, :, 1:], twiddles)) >> 16


@dataclass(frozen=True, eq=False, kw_only=True)
class Spectrogram(Features):
    kind = "spectrogram"

    edges: tuple[float, ...] = ()  # of the bands, rising, in cycles a step; none: each bin is a band
    triangular: bool = False  # a band rises from one edge to the next and falls to the third; otherwise it is flat
    cepstra: int = 0  # so many terms of the orthonormal DCT-II take the bands' place
    centered: bool = False  # each frame loses its mean first
    floor: float = 0.01  # less power counts as this much; in the input's units, squared

    @property
    def points(self) -> int:
        return transform_size(self.frame) // 2

    @property
    def bands(self) -> int:
        return len(self.edges) - 1 - self.triangular if self.edges else self.points - 1

    @cached_property
    def count(self) -> int:
        if self.frame < SHORTEST_FRAME:
            raise McugenError(f"its frame must have {SHORTEST_FRAME} steps or more, not {self.frame}")
        rising = np.all(np.diff(self.edges) > 0) and all(0 <= edge <= 0.5 for edge in self.edges)
        if not (rising and self.bands > 0 and (self.edges or not self.triangular)):
            raise McugenError("its bands must rise, between 0 and half the rate")
        if not 0 < self.floor < np.inf:
            raise McugenError(f"its floor must be above 0, not {self.floor}")
        if self.bands >= self.points or not self._weights(self.slopes / (1 << SLOPE_BITS)).any(axis=0).all():
            raise McugenError(
                f"a frame of {self.frame} steps has too few frequencies for {self.bands} such bands: "
                "take fewer bands or a longer frame"
            )
        if not 0 <= self.cepstra <= self.bands:
            raise McugenError(f"{self.bands} bands cannot give {self.cepstra} coefficients")
        limits.check("it", self.bands * bool(self.cepstra), limits.CEPSTRAL_BANDS, "bands")
        return self.cepstra or self.bands

    @cached_property
    def starts(self) -> Array:
        """The first bin at or past each edge. The bins from one start to the next are a segment."""
        edges = np.array(self.edges) * 2 * self.points if self.edges else np.arange(1, self.points + 1)
        return np.asarray(np.clip(np.ceil(edges - 1e-9), 1, self.points), np.int64)

    @cached_property
    def _rises(self) -> Array:
        """For each bin of each segment, how far it is from the segment's lower edge to its upper, from 0 to 1."""
        bins = np.arange(self.starts[0], self.starts[-1]) / (2 * self.points)
        places = np.interp(bins, self.edges, np.arange(len(self.edges))) if self.triangular else bins * 0
        return np.asarray(np.clip(places - self._segments, 0, 1))

    @property
    def _segments(self) -> Array:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    @cached_property
    def slopes(self) -> Array:
        return np.asarray(np.minimum(np.rint(self._rises * (1 << SLOPE_BITS)), (1 << SLOPE_BITS) - 1), np.int64)

    def _weights(self, rises: Array) -> Array:
        """(bins, bands)."""
        weights, bins = np.zeros((self.points, len(self.starts))), np.arange(self.starts[0], self.starts[-1])
        weights[bins, self._segments], weights[bins, self._segments + 1] = 1 - rises, rises
        return weights[:, self.triangular : -1]

    @cached_property
    def _float_weights(self) -> Array:
        return self._weights(self._rises).astype(np.float32)

    @cached_property
    def _integer_weights(self) -> Array:
        """Whole numbers in float64, whose sums are exact."""
        return self._weights(self.slopes / (1 << SLOPE_BITS)) * (1 << SLOPE_BITS)

    @cached_property
    def _hann(self) -> Array:
        return np.asarray(np.sin(np.pi * np.arange(self.frame) / self.frame) ** 2)

    @cached_property
    def window(self) -> Array:
        return np.asarray(np.rint(self._hann * ONE), np.int32)

    @cached_property
    def _dct(self) -> Array:
        """(cepstra, bands), of which the first row is 1."""
        return np.asarray(np.cos(np.pi / self.bands * np.outer(np.arange(self.cepstra), np.arange(self.bands) + 0.5)))

    @property
    def _dct_gains(self) -> Array:
        return np.asarray(np.sqrt(np.where(np.arange(self.cepstra), 2, 1) / self.bands))

    @property
    def _cosine_one(self) -> int:
        """Levels have 14 bits, so a sum over the bands has 30."""
        return 1 << 16 - max((self.bands - 1).bit_length(), 2)

    @cached_property
    def cosines(self) -> Array:
        return np.asarray(np.rint(self._dct * self._cosine_one), np.int64)

    def measure(self, frames: Array) -> Array:
        frames = frames - frames.mean(axis=1, keepdims=True) if self.centered else frames
        window = (self._hann / np.linalg.norm(self._hann)).astype(frames.dtype)
        spectrum = np.fft.rfft(frames * window, 2 * self.points)[:, :-1]
        power = spectrum.real**2 + spectrum.imag**2
        logs = np.log(np.maximum(power @ self._float_weights if self.edges else power[:, 1:], self.floor))
        return np.asarray(logs @ (self._dct.T * self._dct_gains).astype(logs.dtype) if self.cepstra else logs)

    @property
    def base_level(self) -> int:
        """What a sum's level lacks, beside the frame's own scaling, to be of a power in squared steps."""
        halvings = (self.points.bit_length() - 1) // 2  # one in each pass of radix 4
        amplitude = 2 ** (halvings - 1) / float(np.linalg.norm(self._hann))
        return round((2 * math.log2(amplitude) - SLOPE_BITS) * (1 << LEVEL_BITS))

    def floor_level(self, step: float) -> int:
        return int(np.clip(round((math.log2(self.floor) - 2 * math.log2(step)) * (1 << LEVEL_BITS)), *LEVELS))

    @property
    def slack(self) -> int:
        """Added to a frame's energy, which is summed from samples that were rounded down."""
        return max(17 * self.frame, 1 << ENERGY_BITS - 2)

    @property
    def norm(self) -> int:
        """A first pass of radix 2 doubles the energy."""
        return NORM if fourier.first_radix(self.points) == 4 else int(NORM / math.sqrt(2))

    def _scaling(self, energy: Array) -> tuple[Array, Array]:
        """For each frame, a right shift and then a gain."""
        energy = energy + self.slack
        down, gains = (fixed_point.bit_length(energy) - ENERGY_BITS + 1) >> 1, np.array(GAINS)
        fits = gains**2 * ((energy >> 2 * down) + 1)[:, None] <= self.norm**2
        return down, gains[fits.argmax(axis=1)]

    def tally(self, frames: Array, step: float) -> Array:
        samples = np.ascontiguousarray(frames.T, np.int32)
        if self.centered:
            samples -= (samples.sum(axis=0, dtype=np.int32) + self.frame // 2) // self.frame
        samples *= self.window[:, None]
        down, gain = self._scaling(np.square(samples >> 15, dtype=np.int64).sum(axis=0))
        scaled = np.zeros((2 * self.points, len(frames)), np.int32)
        scaled[: self.frame] = ((samples >> down.astype(np.int32)) * gain.astype(np.int32) + (1 << 14)) >> 15

        lower, upper = fourier.mirrored(fourier.transform(scaled, _butterfly))
        turns = fourier.unfolding_twiddles(self.points)[..., None]
        even, odd = lower + upper, (fourier.rotate(lower - upper, turns) + (1 << 14)) >> 15
        power = fourier.powers(even + odd, even - odd).T
        sums = (power @ self._integer_weights).astype(np.int64) if self.edges else power[:, 1:] << SLOPE_BITS

        spare = np.where(sums >> 32, SLOPE_BITS, 0)
        levels = level_of(np.maximum(sums >> spare, 1 << SLOPE_BITS)) + (spare << LEVEL_BITS)
        levels += (self.base_level + 2 * ((down << LEVEL_BITS) - level_of(gain)))[:, None]
        levels = np.maximum(levels, self.floor_level(step))
        return np.asarray(levels @ self.cosines.T if self.cepstra else levels)

    def units(self, step: float) -> tuple[Array, Array]:
        unit, offset = math.log(2) / (1 << LEVEL_BITS), 2 * math.log(step)
        if self.cepstra:
            return self._dct_gains * unit / self._cosine_one, self._dct_gains * self._dct.sum(axis=1) * offset
        return np.full(self.bands, unit), np.full(self.bands, offset)
