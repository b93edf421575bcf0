"""Max and average pools, with channels in the lanes: a pass over a row of results for each tap."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from mcugen.backend.epilogue import Epilogue, PerChannel, rescaler_of
from mcugen.backend.kernels import pooling
from mcugen.backend.kernels.helium import lanes
from mcugen.backend.kernels.helium.lanes import LINE, SUMS, LaneEpilogue, Pieces, vectors_in
from mcugen.backend.kernels.pooling import DIVISION, RESULT, Pooling
from mcugen.backend.step import Job, Kernel, Parameters, Routine, Step
from mcugen.backend.storage import Storage
from mcugen.ir.numerics import Rescale
from mcugen.ir.ops import AveragePool, MaxPool, Window
from mcugen.targets.cost import Cost, Work

# Bits that put a quotient so far from any false tie that rounding it twice is rounding it once, halves away from zero.
GUARD_BITS = 3


@dataclass(frozen=True)
class Means(Parameters):
    start: int  # added to each sum
    epilogue: LaneEpilogue


@dataclass(frozen=True)
class LanePool(Parameters):
    window: Window
    take: Routine
    along_taps: bool  # a pass takes a row of taps for the only result; otherwise one tap for a row of results
    fill: Routine = lanes.FILL
    table: Storage | None = None
    look_up: Routine | None = None
    start: int = 0  # what an average's sums lack to be of values less their zero point
    means: Routine | None = None
    # Without that, an average is finished in plain C, from these fields of Pooling.
    sum_type: str | None = None
    epilogue: Epilogue | None = None
    kinds: Storage | None = None
    divisors: PerChannel | None = None


def offer(job: Job) -> Iterator[Step]:
    source, result, scalar = job.stage.inputs[0], job.stage.output, next(pooling.offer(job))
    plain = scalar.parameters
    assert isinstance(plain, Pooling)
    if not lanes.holds_bytes(source, result) or plain.sum_type == "int64":
        return
    window, channels, averages = plain.window, source.channels, bool(plain.sum_type)
    along_taps = result.width == 1 and not any(window.padding[2:])
    pitches = (window.dilation[1] * channels, 0) if along_taps else (window.stride[1] * channels, channels)
    zero = source.zero * (averages and any(window.padding))  # otherwise every sum has as many
    pieces = Pieces("add" if averages else "max", source.dtype, channels, *pitches, zero)
    pool = LanePool(window, pieces.routine, along_taps)
    passes, count = (1, window.size[1]) if along_taps else (window.size[1], result.width)
    scratch = (Storage("sums", "int32", result.row_size),) * averages
    work = window.size[0] * passes * (LINE + pieces.work(count)) + lanes.fill_work(result.row_size * (1 + 3 * averages))
    if averages:
        pool = _averaging(job, plain, replace(pool, start=(zero - source.zero) * window.area))
        work += (
            vectors_in(result.row_size, SUMS) * Work(vector=11) if pool.means else result.row_size * (RESULT + DIVISION)
        )
    elif job.stage.activations or source.offset != result.offset:
        pool = replace(pool, table=lanes.table_of(job))
    if pool.table:
        pool, work = replace(pool, look_up=lanes.LOOK_UP), work + lanes.look_up_work(result.row_size)
    code_bytes = 150 + 60 * any(window.padding) + 120 * bool(pool.epilogue)
    step = Step(job, "helium_pool", f"helium {scalar.kernel}", pool, Cost(result.rows * work), code_bytes, 88)
    yield replace(step, scratch=scratch, reach=scalar.reach, reduces=scalar.reduces)


def _averaging(job: Job, plain: Pooling, pool: LanePool) -> LanePool:
    quant, epilogue, start = job.stage.inputs[0].quant, plain.epilogue, pool.start
    assert quant
    if isinstance(plain.divisors, int) and not quant.to_even:
        largest = max(plain.window.area, plain.divisors) << 9 + GUARD_BITS
        rescaler = rescaler_of(job, Rescale.of(2.0**-GUARD_BITS / plain.divisors, "twice"), largest)
        rescaler, start = replace(rescaler, boost=1 << GUARD_BITS), start + plain.divisors * quant.zero_point
        epilogue = replace(epilogue, rescaler=rescaler, zero=epilogue.zero - quant.zero_point)
    if plain.kinds or not epilogue.rescaler or epilogue.rescaler.product == "wide":
        return replace(pool, sum_type="int32", epilogue=plain.epilogue, kinds=plain.kinds, divisors=plain.divisors)
    means = Routine("helium_means", Means(start, LaneEpilogue.of(epilogue, math.inf)), 110, ("assembly",), "means")
    return replace(pool, means=means, table=epilogue.table)


KERNEL = Kernel("helium pool", (MaxPool, AveragePool), offer, needs=("mve",))
