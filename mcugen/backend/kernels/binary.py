"""Addition, subtraction and multiplication of two tensors."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mcugen.backend.epilogue import INT32_LIMIT, Epilogue, Rescaler, epilogue_of, rescaler_of, shift_helpers
from mcugen.backend.kernels.loops import Loop, loop_nest, strides_of
from mcugen.backend.step import EACH_ROW, Job, Kernel, Parameters, Step
from mcugen.ir.numerics import Quant
from mcugen.ir.ops import Add, Multiply
from mcugen.targets.cost import Cost, Work

UNROLLS = (1, 4)
NUDGES = sorted(itertools.product(range(-2, 3), repeat=2), key=lambda pair: abs(pair[0]) + abs(pair[1]))


class Blend(NamedTuple):
    """(first * gains[0] + second * gains[1] + offset) >> shift, on the stored bytes."""

    gains: tuple[int, int]
    offset: int
    shift: int


@dataclass(frozen=True)
class Combination(Parameters):
    sign: str
    loops: list[Loop] | None  # None: row by row, as neither input is broadcast or constant
    epilogue: Epilogue
    product_type: str = "int32"
    blend: Blend | None = None
    terms: tuple[Rescaler, ...] = ()  # without a blend: each input, with `headroom` more bits, to a common scale
    headroom: int = 0
    unroll: int = 1  # elements of a row that are blended in one turn


def offer(job: Job) -> Iterator[Step]:
    op, inputs, result = job.stage.op, job.stage.inputs, job.stage.output
    by_rows = inputs[0].shape == inputs[1].shape and all(view.storage.home != "flash" for view in inputs)
    loops = None if by_rows else loop_nest(result.shape, *(strides_of(view.shape) for view in (*inputs, result)))
    parameters = _parameters(job, loops)
    helpers, reach = shift_helpers(job.target) if parameters.blend else (), EACH_ROW if by_rows else None
    if not parameters.blend:
        cost = Cost(result.size * Work(load=3, load_run=2, store=1, mac=2, alu=19, branch=1))
        yield Step(job, "binary", op.kind, parameters, cost, 130, 48, helpers, reach=reach)
        return
    each = Work(load=2, mac=2, store=1, alu=1 if job.target.has("saturate") else 6, spill=1)
    unrolls = UNROLLS if by_rows and job.target.has("words", "saturate") else (1,)
    for unroll in (unroll for unroll in unrolls if result.row_size % unroll == 0):
        cost = Cost(result.size * (each + Work(load_run=1, alu=3, branch=1) * (1 / unroll)))
        unrolled, code_bytes = replace(parameters, unroll=unroll), 100 + 30 * unroll
        yield Step(job, "binary", op.kind, unrolled, cost, code_bytes, 48 + 16 * (unroll > 1), helpers, reach=reach)


def _parameters(job: Job, loops: list[Loop] | None) -> Combination:
    op, inputs, quant = job.stage.op, job.stage.inputs, job.stage.quant
    assert isinstance(op, Add | Multiply)
    sign, plain = "*" if isinstance(op, Multiply) else "-" if op.subtract else "+", epilogue_of(job)
    if not quant:
        return Combination(sign, loops, plain)
    quants = [view.quant for view in inputs if view.quant]
    reach = [max(map(abs, view.centered_range)) for view in inputs]
    if isinstance(op, Multiply):
        epilogue = epilogue_of(job, op.rescale(quants, quant), largest := reach[0] * reach[1])
        return Combination(sign, loops, epilogue, "int32" if largest < INT32_LIMIT else "int64")
    if blend := _blend(job, op, quants, quant, plain):
        return Combination(sign, loops, plain, blend=blend)
    headroom, *to_common, to_result = op.rescales(quants, quant)
    terms = tuple(rescaler_of(job, to_common[side], reach[side] << headroom) for side in (0, 1))
    return Combination(sign, loops, epilogue_of(job, to_result, max(reach) << headroom), terms=terms, headroom=headroom)


def _blend(job: Job, op: Add, quants: list[Quant], result: Quant, epilogue: Epilogue) -> Blend | None:
    """Two 32-bit products in place of three rescales, if some gains give the same for all 65,536 pairs."""
    if any(quant.dtype == "int16" for quant in (*quants, result)):
        return None
    values = [np.arange(quant.low, quant.high + 1) for quant in quants]
    wanted = op.integer([values[0][:, None, None], values[1][None, :, None]], quants, result)[..., 0].astype(np.int64)
    wanted = np.clip(wanted - result.zero_point + epilogue.zero, epilogue.low, epilogue.high)
    first, second = (side + view.offset for side, view in zip(values, job.stage.inputs, strict=True))
    factors = quants[0].scale / result.scale, quants[1].scale / result.scale * (-1 if op.subtract else 1)
    shift = int(np.log2(INT32_LIMIT / (256 * (abs(factors[0]) + abs(factors[1]) + 1))))
    above_floor, below_ceiling = wanted > epilogue.low, wanted < epilogue.high
    if shift < 1 or not above_floor.any() or not below_ceiling.any():
        return None
    for nudge in NUDGES:
        gains = round(factors[0] * 2**shift) + nudge[0], round(factors[1] * 2**shift) + nudge[1]
        sums = first[:, None] * gains[0] + second * gains[1]
        missing = (wanted << shift) - sums
        offset = int(missing[above_floor].max())
        fits = max(abs(offset), np.abs(sums + offset).max()) < INT32_LIMIT
        if fits and offset < missing[below_ceiling].min() + (1 << shift):
            return Blend(gains, offset, shift)
    return None


KERNEL = Kernel("binary", (Add, Multiply), offer, constant_inputs=True)
