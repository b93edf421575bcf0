"""Softmax and log-softmax."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mcugen.backend.floats import EXP, LOG
from mcugen.backend.kernels.short_softmax import softmax_step
from mcugen.backend.step import Helper, Job, Kernel, Parameters, Routine, Step
from mcugen.backend.storage import Storage
from mcugen.ir.ops import Softmax, fixed_point
from mcugen.ir.ops.softmax import DIGIT_BITS, LogTerms
from mcugen.targets.cost import Cost, Work


@dataclass(frozen=True)
class Coefficients(Parameters):
    constants: tuple[int, ...]  # with 31 fraction bits


VALUE = Work(load=5, load_run=5, store=1, alu=24, wide_multiply=1, branch=3, spill=3)
ROW = Work(alu=45, wide_multiply=7, branch=5, call=1)
MULTIPLY = Routine("fixed_multiply", code_bytes=60)
RECIPROCAL = Routine("fixed_reciprocal", Coefficients(fixed_point.NEWTON_START), 90, (MULTIPLY,))
FIXED_LOG = Routine("fixed_log", Coefficients(fixed_point.LOG), 250, (RECIPROCAL,))


@dataclass(frozen=True)
class Masked(Parameters):
    mask: Storage | None  # 0 where a value takes no part


@dataclass(frozen=True)
class IntegerSoftmax(Masked):
    powers: Storage  # e^-distance, with 31 fraction bits; for int16, of each digit of the distance
    digit_bits: int
    sum_shift: int  # bits that each power loses, so that their sum fits
    steps: tuple[int | None, int] | None  # of the result in 1, as any factor and a power of two
    terms: LogTerms | None  # in their place, for the logarithms


def offer(job: Job) -> Iterator[Step]:
    op, source, result = job.stage.op, job.stage.inputs[0].quant, job.stage.output
    assert isinstance(op, Softmax)
    if source and op.is_short(source):
        yield softmax_step(job)
        return
    mask = None if op.mask is None else job.constant("mask", op.mask.astype(np.uint8).ravel())
    parameters = Masked(mask)
    helpers: tuple[Helper | Routine, ...] = (EXP, LOG) if op.log else (EXP,)
    if source and result.quant:
        helpers = "clamp", FIXED_LOG if op.log else RECIPROCAL
        parameters = IntegerSoftmax(
            mask,
            job.constant("powers", op.powers(source).astype(np.int32).ravel()),
            DIGIT_BITS,
            op.sum_shift(result.shape[-1]),
            steps=None if op.log else fixed_point.steps_in_one(result.quant),
            terms=op.log_terms(source, result.quant) if op.log else None,
        )
    cost = Cost(result.size * VALUE + result.size // result.shape[-1] * ROW)
    yield Step(job, "softmax", "softmax", parameters, cost, code_bytes=200 + 60 * bool(mask), stack=96, helpers=helpers)


KERNEL = Kernel("softmax", (Softmax,), offer, epilogue=False, constant_inputs=True)
