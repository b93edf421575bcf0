"""Spectrograms and statistics."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mcugen.backend.epilogue import Epilogue, PerChannel, epilogue_of, per_channel
from mcugen.backend.kernels.fourier import Segments, Transform, primitive, segments_of, transform_of
from mcugen.backend.step import Job, Kernel, Parameters, Routine, Step
from mcugen.backend.storage import Storage
from mcugen.ir.numerics import Rescale
from mcugen.ir.ops import Spectrogram, Statistics, spectrogram
from mcugen.ir.ops.features import LARGEST_TALLY, Features
from mcugen.ir.ops.statistics import CROSSING
from mcugen.targets.cost import Cost, Work

SAMPLE = Work(load=4.5, load_run=2, store=0.5, alu=6, mac=4, branch=1)  # windowed twice: to measure, then to scale
LEVEL = Work(load=2, store=1, alu=40, call=1)
TERM = Work(load=2, load_run=1, alu=1, mac=1, branch=1)
READING = Work(load=1, load_run=1, alu=9, mac=1, branch=1)
ROOT = 32 * Work(alu=12, spill=1, branch=2)
SQUARE_ROOT = Routine("square_root", code_bytes=120)


@dataclass(frozen=True)
class TallyScaling(Parameters):
    """From a tally to a result."""

    bias: PerChannel
    factors: Storage | None  # for floats; the epilogue rescales integers
    epilogue: Epilogue


@dataclass(frozen=True)
class LevelCurve(Parameters):
    curve: tuple[int, int] = spectrogram.LOG_CURVE


@dataclass(frozen=True)
class SpectrogramParameters(Parameters):
    window: Storage
    transform: Transform
    segments: Segments | None  # None: each bin is a band
    cosines: Storage | None
    floor_level: int
    together: int  # samples whose energy one turn of the loop adds
    scaling: TallyScaling
    gains: range = spectrogram.GAINS
    energy_bits: int = spectrogram.ENERGY_BITS


@dataclass(frozen=True)
class StatisticsParameters(Parameters):
    scaling: TallyScaling
    crossing: int = CROSSING


def _tally_scaling(job: Job, op: Features) -> TallyScaling:
    source, result = job.stage.inputs[0], job.stage.quant
    assert source.quant
    bias, factors = op.tally_scaling(source.quant, source.channels)
    biases = per_channel(job, "biases", bias)
    if result is None:
        return TallyScaling(biases, job.constant("factors", factors.astype(np.float32)), epilogue_of(job))
    largest = LARGEST_TALLY + int(np.abs(bias).max())
    return TallyScaling(biases, None, epilogue_of(job, Rescale.of(factors / result.scale), largest))


def _spectrogram(job: Job, op: Spectrogram) -> Step:
    source, target, transform = job.stage.inputs[0], job.target, transform_of(job, op.points)
    assert source.quant
    parameters = SpectrogramParameters(
        job.constant("window", op.window.astype(np.int16)),
        transform,
        segments_of(job, op.starts, op.slopes if op.triangular else None, spectrogram.SLOPE_BITS) if op.edges else None,
        job.constant("cosines", op.cosines.astype(np.int16)) if op.cepstra else None,
        op.floor_level(source.quant.scale),
        math.gcd(op.frame, 4) if transform.unrolled else 1,
        _tally_scaling(job, op),
    )
    each = op.frame * SAMPLE + transform.work + op.bands * (LEVEL + op.cepstra * TERM)
    work = job.stage.output.size * (parameters.scaling.epilogue.work + each * (1 / op.count))
    helpers = (
        Routine("butterfly", helpers=(primitive("halves", target),)),
        Routine("level_of", LevelCurve(), 80, (primitive("word_length", target, 60),)),
    )
    scratch = (transform.scratch, *[Storage("levels", "int16", op.bands)] * bool(op.cepstra))
    tables = sum(each.bytes for each in (parameters.window, parameters.window, parameters.cosines) if each)
    cost = Cost(work, flash_bytes=job.stage.output.size // op.count * (tables + transform.flash_bytes))
    code_bytes = 1050 + 260 * transform.copies + 150 * op.centered
    return Step(job, "spectrogram", "spectrogram", parameters, cost, code_bytes, 160, helpers, scratch)


def _statistics(job: Job, op: Statistics) -> Step:
    roots, scaling = len({"deviation", "rms"} & set(op.measures)), _tally_scaling(job, op)
    each = op.frame * (1 + ("crossings" in op.measures)) * READING + roots * ROOT
    cost = Cost(job.stage.output.size * (scaling.epilogue.work + each * (1 / op.count)))
    parameters, helpers = StatisticsParameters(scaling), (SQUARE_ROOT,) * bool(roots)
    return Step(job, "statistics", "statistics", parameters, cost, 300 + 30 * op.count, 160, helpers)


def offer(job: Job) -> Iterator[Step]:
    op = job.stage.op
    assert isinstance(op, Spectrogram | Statistics)
    yield _spectrogram(job, op) if isinstance(op, Spectrogram) else _statistics(job, op)


KERNEL = Kernel("features", (Spectrogram, Statistics), offer)
