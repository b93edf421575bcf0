"""A classifier's answer with its confidence, and the score of an anomaly."""

from collections.abc import Iterator
from dataclasses import dataclass

from mcugen.backend.kernels.features import SQUARE_ROOT
from mcugen.backend.step import Job, Kernel, Parameters, Routine, Step
from mcugen.backend.storage import Storage
from mcugen.ir.ops import Decide, Nearest, decide, nearest
from mcugen.ir.probe import MOST_DEVIATION, MOST_LEVEL, Probe
from mcugen.targets.cost import Cost, Work

SCORE, VALUE = Work(load=2, alu=24, branch=4), Work(load=3, alu=12, branch=2, call=1)
STEP, GAP = Work(load=1, alu=10, branch=1), Work(load=2, alu=8, branch=1)
SCORES_BYTES, PROBE_BYTES, SUMMARY_BYTES, BOUNDS_BYTES, FLOAT_BYTES = 150, 60, 110, 30, 50


@dataclass(frozen=True)
class Bounded(Parameters):
    most: int


@dataclass(frozen=True)
class Odds(Parameters):
    multiplier: int
    shift: int
    slope: int = decide.SLOPE
    bend: int = decide.BEND


@dataclass(frozen=True)
class Probing(Parameters):
    probe: Probe
    centers: Storage
    gains: Storage
    bounds: Storage | None
    scaling: Storage | None


@dataclass(frozen=True)
class Deciding(Parameters):
    odds: Routine | None  # None for probabilities
    probings: tuple[Probing, ...]


@dataclass(frozen=True)
class Searching(Parameters):
    centers: Storage
    penalties: Storage
    root: Routine = SQUARE_ROOT
    most_gap: int = nearest.MOST_GAP
    most_square: int = nearest.MOST_SQUARE


SQUARED_DEVIATION = Routine("squared_deviation", Bounded(MOST_DEVIATION), 40)
OCTAVES, WHOLE_STEPS = Routine("octaves", code_bytes=40), Routine("whole_steps", Bounded(MOST_LEVEL), 90)


def offer_decision(job: Job) -> Iterator[Step]:
    op, (scores, *probed) = job.stage.op, job.stage.inputs
    assert isinstance(op, Decide)
    probings, work, code = [], scores.size * SCORE, SCORES_BYTES
    for at, (probe, view) in enumerate(zip(op.probes, probed, strict=True), 1):
        centers, gains = job.constant(f"centers{at}", probe.centers), job.constant(f"gains{at}", probe.gains)
        bounds = None if probe.bounds is None else job.constant(f"bounds{at}", probe.bounds)
        scaling = None if probe.scaling is None else job.constant(f"scaling{at}", probe.scaling)
        probings.append(Probing(probe, centers, gains, bounds, scaling))
        work += probe.centers.shape[1] * VALUE + view.size * bool(probe.summary) * STEP
        code += PROBE_BYTES + SUMMARY_BYTES * bool(probe.summary) + BOUNDS_BYTES * bool(bounds)
    floats = sum(not view.quant for view in job.stage.inputs)
    used = (SQUARED_DEVIATION, op.probes), (OCTAVES, any(each.summary for each in op.probes)), (WHOLE_STEPS, floats)
    parameters = Deciding(Routine("class_odds", Odds(*op.rate), 60) if op.no_share is None else None, tuple(probings))
    helpers = tuple(routine for routine, is_used in used if is_used)
    yield Step(job, "decide", "decide", parameters, Cost(work), code + FLOAT_BYTES * floats, 112, helpers)


def offer_nearest(job: Job) -> Iterator[Step]:
    op = job.stage.op
    assert isinstance(op, Nearest)
    parameters = Searching(job.constant("centers", op.centers), job.constant("penalties", op.penalties))
    yield Step(job, "nearest", "nearest", parameters, Cost(op.centers.size * GAP), 130, 64)


KERNEL = Kernel("decide", (Decide,), offer_decision, epilogue=False, constant_inputs=True)
NEAREST_KERNEL = Kernel("nearest", (Nearest,), offer_nearest, epilogue=False)
