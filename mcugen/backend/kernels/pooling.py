"""Max and average pools."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mcugen.backend.epilogue import INT32_LIMIT, Epilogue, PerChannel, epilogue_of, per_channel
from mcugen.backend.step import EACH_ROW, Job, Kernel, Parameters, Step
from mcugen.backend.storage import Storage
from mcugen.ir.ops import AveragePool, MaxPool, Window
from mcugen.targets.cost import Cost, Work

LARGEST_UNROLLED = 9  # taps
TAP, RESULT = Work(load=1, load_run=1, alu=4), Work(store=1, alu=16, branch=1)


@dataclass(frozen=True)
class Pooling(Parameters):
    window: Window
    unrolled: bool
    epilogue: Epilogue
    sum_type: str | None = None  # None: a max pool
    kinds: Storage | None = None  # borders have their own divisors: which of the distinct ones each pixel has
    divisors: PerChannel | None = None  # None: the epilogue's rescale divides


def offer(job: Job) -> Iterator[Step]:
    op, source = job.stage.op, job.stage.inputs[0]
    assert isinstance(op, MaxPool | AveragePool)
    window = op.window
    unrolled = window.area <= LARGEST_UNROLLED and not any(window.padding)
    pool = _average(job, op, unrolled) if isinstance(op, AveragePool) else Pooling(window, unrolled, epilogue_of(job))
    cost = Cost(job.stage.output.size * (RESULT + window.area * TAP))
    step = Step(job, "pool", op.kind.replace("_", " "), pool, cost, code_bytes=170, stack=64, reach=window)
    whole_map = window.size == window.span == source.shape[:2] and not any(window.padding)
    if whole_map and pool.sum_type and pool.sum_type != "int64":  # the workspace holds no wider sums
        sums = Storage("sums", pool.sum_type, source.channels)
        step = replace(step, template="global_pool", scratch=(sums,), reach=EACH_ROW, reduces=True)
    yield step


def _average(job: Job, op: AveragePool, unrolled: bool) -> Pooling:
    source = job.stage.inputs[0]
    distinct, largest_sum = op.distinct_divisors(source.shape), op.window.area << 8 * source.storage.itemsize
    kinds = np.searchsorted(distinct, op.divisors(source.shape)).astype(np.min_scalar_type(len(distinct)))
    return Pooling(
        op.window,
        unrolled,
        epilogue_of(job, op.rescale, largest_sum),
        sum_type="float32" if source.quant is None else "int32" if 2 * largest_sum < INT32_LIMIT else "int64",
        kinds=job.constant("kinds", kinds) if len(distinct) > 1 else None,
        divisors=None if op.rescale else per_channel(job, "divisors", distinct),
    )


KERNEL = Kernel("pool", (MaxPool, AveragePool), offer)
