"""What the kernels that take a Fourier transform share: its tables, and the sums over bands."""

from dataclasses import dataclass

import numpy as np

from mcugen.backend.step import Job, Parameters, Routine
from mcugen.backend.storage import Storage
from mcugen.ir.numerics import Array
from mcugen.ir.ops import fourier
from mcugen.targets.cost import Work
from mcugen.targets.target import Target

BUTTERFLY = Work(load=7, load_run=1, store=4, alu=24, mac=12, spill=5, branch=1)
UNFOLDING = Work(load=3, load_run=1, store=2, alu=18, mac=8, spill=2, branch=1)  # of two bins
BIN = Work(load=2, load_run=1, alu=4, mac=1, branch=1)


@dataclass(frozen=True)
class Transform(Parameters):
    points: int
    places: Storage  # where each point lies before the first pass
    first_radix: int
    spans: tuple[int, ...]  # of the later passes
    unrolled: bool  # each pass has its own code, in which its span is a constant
    twiddles: Storage  # three for each butterfly of the last pass
    unfolding: Storage

    @property
    def scratch(self) -> Storage:
        return Storage("points", "uint32", self.points)

    @property
    def work(self) -> Work:
        return self.points / 4 * (len(self.spans) + 1) * BUTTERFLY + self.points / 2 * UNFOLDING + self.points * BIN

    @property
    def flash_bytes(self) -> int:
        """Of constants that one frame reads."""
        return self.places.bytes + (len(self.spans) + 1) * self.twiddles.bytes + self.unfolding.bytes

    @property
    def copies(self) -> int:
        """Of a butterfly's code."""
        return 1 + (len(self.spans) if self.unrolled else 1)


@dataclass(frozen=True)
class Segments(Parameters):
    """Runs of bins. With slopes, one band falls and the next rises in each; without, each is a band."""

    first: int  # bin
    widths: Storage
    slopes: Storage | None
    slope_bits: int


def primitive(name: str, target: Target, code_bytes: int = 0) -> Routine:
    """A small routine that is one instruction with `dsp`."""
    return Routine(name, code_bytes=code_bytes, helpers=("assembly",) if target.has("dsp") else ())


def halves(low: Array, high: Array) -> Array:
    return np.asarray((low & 0xFFFF) | (high.astype(np.int64) & 0xFFFF) << 16, np.uint32).ravel()


def unsigned(values: Array) -> Array:
    return values.astype(np.min_scalar_type(int(values.max())))


def transform_of(job: Job, points: int) -> Transform:
    return Transform(
        points,
        job.constant("places", unsigned(np.argsort(fourier.order(points)))),
        fourier.first_radix(points),
        tuple(fourier.spans(points)),
        job.target.has("words", "wide_multiply") and job.options.optimize == "speed",
        job.constant("twiddles", halves(*fourier.twiddles(points))),
        job.constant("unfolding", halves(*fourier.unfolding_twiddles(points))),
    )


def segments_of(job: Job, starts: Array, slopes: Array | None, slope_bits: int) -> Segments:
    widths = job.constant("widths", unsigned(np.diff(starts)))
    return Segments(
        int(starts[0]), widths, None if slopes is None else job.constant("slopes", unsigned(slopes)), slope_bits
    )
