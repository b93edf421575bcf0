"""Max and average pools."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mcugen.backend.epilogue import INT32_LIMIT, Epilogue, PerChannel, epilogue_of, per_channel
from mcugen.backend.kernels.copies import WORD_BYTES, takes_words, word_routine
from mcugen.backend.step import EACH_ROW, Job, Kernel, Parameters, Routine, Step
from mcugen.backend.storage import Storage
from mcugen.ir.ops import AveragePool, MaxPool, Window
from mcugen.targets.cost import Cost, Work

LARGEST_UNROLLED = 9  # taps
WINDOW, RESULT = Work(alu=8, branch=1, spill=1), Work(load_run=1, store=1, alu=4, branch=1)
TAP, TAP_LOOP = Work(load=1, alu=2), Work(load_run=1, alu=3, branch=1)
DIVISION = Work(alu=8, wide_multiply=1, spill=2)


@dataclass(frozen=True)
class Pooling(Parameters):
    window: Window
    unrolled: bool
    epilogue: Epilogue
    sum_type: str | None = None  # None: a max pool
    kinds: Storage | None = None  # borders have their own divisors: which of the distinct ones each pixel has
    divisors: PerChannel | None = None  # None: the epilogue's rescale divides


@dataclass(frozen=True)
class PoolingWords(Parameters):
    window: Window
    unrolled: bool
    greater: Routine


def offer(job: Job) -> Iterator[Step]:
    op, source = job.stage.op, job.stage.inputs[0]
    assert isinstance(op, MaxPool | AveragePool)
    window = op.window
    unrolled = window.area <= LARGEST_UNROLLED and not any(window.padding)
    pool = _average(job, op, unrolled) if isinstance(op, AveragePool) else Pooling(window, unrolled, epilogue_of(job))
    result, tap = job.stage.output, TAP + TAP_LOOP * (not unrolled)
    finishing = RESULT + DIVISION * bool(pool.sum_type)
    cost = Cost(result.size // result.channels * WINDOW + result.size * (finishing + window.area * tap))
    step = Step(job, "pool", op.kind.replace("_", " "), pool, cost, code_bytes=170, stack=64, reach=window)
    whole_map = window.size == window.span == source.shape[:2] and not any(window.padding)
    if whole_map and pool.sum_type and pool.sum_type != "int64":  # the workspace holds no wider sums
        sums = Storage("sums", pool.sum_type, source.channels)
        step = replace(step, template="global_pool", scratch=(sums,), reach=EACH_ROW, reduces=True)
        per_row = source.width * (TAP + 0.25 * TAP_LOOP * (source.width > 8)) + RESULT
        step = replace(step, cost=Cost(source.channels * (source.rows * per_row + finishing)))
    yield step
    if isinstance(op, MaxPool) and _takes_words(job, pool):
        yield _in_words(job, window)


def _takes_words(job: Job, pool: Pooling) -> bool:
    """Whether four channels' bytes may be compared at once, and stored as they are."""
    source, result, epilogue = job.stage.inputs[0], job.stage.output, pool.epilogue
    on_bytes = source.storage.itemsize == result.storage.itemsize == 1 and source.channels >= WORD_BYTES
    plain = not epilogue.table and epilogue.high - epilogue.low == 255 and pool.window.span == pool.window.size
    return on_bytes and plain and all(takes_words(job, view, [view.channels]) for view in (source, result))


def _in_words(job: Job, window: Window) -> Step:
    result, is_dsp, unrolled = job.stage.output, job.target.has("dsp"), window.area <= LARGEST_UNROLLED
    greater = Routine("greater_bytes", helpers=("assembly",) if is_dsp else ())
    straddles = result.channels % WORD_BYTES > 0
    tap = Work(load=1, alu=(2 if is_dsp else 10) + 2 * straddles, spill=1.5) + TAP_LOOP * (not unrolled)
    per_pixel = WINDOW + -(-result.channels // WORD_BYTES) * (RESULT + (window.area - 1) * tap + Work(load=1))
    code_bytes = 120 + (window.area if unrolled else 2) * (14 if is_dsp else 34)
    return Step(
        job,
        "pool_words",
        "max pool, words",
        PoolingWords(window, unrolled, greater),
        Cost(result.size // result.channels * per_pixel),
        code_bytes,
        stack=80,
        helpers=(word_routine(job),),
        reach=window,
    )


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
