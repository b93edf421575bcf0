"""Softmax and log-softmax."""

from collections.abc import Iterator

import numpy as np

from mcugen.backend.finish import exp_routine
from mcugen.backend.step import Job, Step
from mcugen.ir.numerics import Quant
from mcugen.ir.ops import Softmax, fixed_point
from mcugen.ir.ops.softmax import DIGIT_BITS


def offer(job: Job) -> Iterator[Step]:
    op, source, result = job.stage.op, job.stage.inputs[0], job.stage.output
    assert isinstance(op, Softmax)
    step = Step(job, "softmax", "softmax", result.size * 100, 200, 96)
    if source.quant and result.quant:
        step.parameters = _in_integers(step, op, source.quant, result.quant)
    else:
        step.parameters = {"exp": exp_routine(step), "log": step.routine("log", 150) if op.log else None}
    yield step


def _in_integers(step: Step, op: Softmax, source: Quant, result: Quant) -> dict[str, object]:
    multiply = step.routine("fixed_multiply", 40, is_call=not step.job.target.has("wide_multiply"))
    reciprocal = step.routine("fixed_reciprocal", 90, multiply=multiply, constants=fixed_point.NEWTON_START)
    parameters = {
        "multiply": multiply,
        "reciprocal": reciprocal,
        "powers": step.constant("powers", op.powers(source).astype(np.int32).ravel()),
        "digit_bits": DIGIT_BITS,
        "sum_shift": op.sum_shift(step.stage.output.shape[-1]),
    }
    if not op.log:
        return parameters | {"log": None, "steps": op.steps(result)}
    log = step.routine("fixed_log", 250, multiply=multiply, reciprocal=reciprocal, constants=fixed_point.LOG)
    return parameters | {"log": log, "terms": op.log_terms(source, result)}
