"""Max and average pools."""

from collections.abc import Iterator

import numpy as np

from mcugen.backend.finish import INT32_LIMIT, finish, per_channel, scaler
from mcugen.backend.step import EACH_ROW, Job, Step
from mcugen.ir.ops import AveragePool, MaxPool

LARGEST_UNROLLED = 9  # taps


def offer(job: Job) -> Iterator[Step]:
    op = job.stage.op
    assert isinstance(op, MaxPool | AveragePool)
    window = op.window
    step = Step(job, "pool", op.kind.replace("_", " "), job.stage.output.size * (20 + 6 * window.area), 170, 64)
    step.reach = window
    unrolled = window.area <= LARGEST_UNROLLED and not any(window.padding)
    step.parameters = {"window": window, "unrolled": unrolled, "finish": finish(step), "average": None}
    if isinstance(op, AveragePool):
        _add_average(step, op)
    yield step


def _add_average(step: Step, op: AveragePool) -> None:
    source = step.stage.inputs[0]
    divisors, distinct = op.divisors(source.shape), op.distinct_divisors(source.shape)
    largest_sum = op.window.area << 8 * source.storage.itemsize
    sum_type = "float32" if source.quant is None else "int32" if 2 * largest_sum < INT32_LIMIT else "int64"
    whole_map = op.window.size == op.window.span == source.shape[:2] and not any(op.window.padding)
    if whole_map and sum_type != "int64":  # the workspace holds no wider sums
        step.template, step.reach, step.reduces = "global_pool", EACH_ROW, True
        step.reserve("sums", sum_type, source.channels)
    # Borders have their own divisors: a table says which of the distinct ones each pixel has.
    kinds = np.searchsorted(distinct, divisors).astype(np.min_scalar_type(len(distinct)))
    step.parameters["average"] = {
        "sum_type": sum_type,
        "kinds": step.constant("kinds", kinds) if len(distinct) > 1 else None,
        "scaler": scaler(step, op.rescale, largest_sum) if op.rescale else None,
        "divisor": None if op.rescale else per_channel(step, "divisors", distinct),
    }
