"""Addition, subtraction and multiplication of two tensors."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mcugen.backend.finish import INT32_LIMIT, Finish, finish, scaler
from mcugen.backend.kernels.loops import loop_nest, strides_of
from mcugen.backend.step import EACH_ROW, Job, Step
from mcugen.ir.numerics import Quant
from mcugen.ir.ops import Add, Multiply

NUDGES = sorted(itertools.product(range(-2, 3), repeat=2), key=lambda pair: abs(pair[0]) + abs(pair[1]))


class Blend(NamedTuple):
    """(first * gains[0] + second * gains[1] + offset) >> shift, on the stored bytes."""

    gains: tuple[int, int]
    offset: int
    shift: int


def offer(job: Job) -> Iterator[Step]:
    op, inputs, result, quant = job.stage.op, job.stage.inputs, job.stage.output, job.stage.quant
    step = Step(job, "binary", op.kind, result.size * 30, 130, 48)
    ending, loops = finish(step), None
    if inputs[0].shape == inputs[1].shape and all(view.storage.home != "flash" for view in inputs):
        step.reach = EACH_ROW
    else:
        loops = loop_nest(result.shape, *(strides_of(view.shape) for view in (*inputs, result)))
    sign = "*" if isinstance(op, Multiply) else "-" if isinstance(op, Add) and op.subtract else "+"
    step.parameters = {"loops": loops, "finish": ending, "sign": sign, "blend": None, "scaler": None, "terms": None}
    quants = [view.quant for view in inputs if view.quant]
    reach = [max(map(abs, view.centered_range)) for view in inputs if view.quant]
    if quant and isinstance(op, Multiply):
        step.parameters["scaler"] = scaler(step, op.rescale(quants, quant), reach[0] * reach[1], ending.keeps_negatives)
        step.parameters["product_type"] = "int32" if reach[0] * reach[1] < INT32_LIMIT else "int64"
    elif quant and isinstance(op, Add):
        if blend := _blend(step, op, quants, quant, ending):
            step.parameters["blend"] = blend
        else:
            headroom, *to_common, to_result = op.rescales(quants, quant)
            terms = [scaler(step, to_common[side], reach[side] << headroom) for side in (0, 1)]
            total = scaler(step, to_result, max(reach) << headroom, ending.keeps_negatives)
            step.parameters |= {"terms": terms, "headroom": headroom, "scaler": total}
    yield step


def _blend(step: Step, op: Add, quants: list[Quant], result: Quant, ending: Finish) -> Blend | None:
    """Two 32-bit products in place of three rescales, if some gains give the same for all 65,536 pairs."""
    if any(quant.dtype == "int16" for quant in (*quants, result)):
        return None
    values = [np.arange(quant.low, quant.high + 1) for quant in quants]
    wanted = op.integer([values[0][:, None, None], values[1][None, :, None]], quants, result)[..., 0].astype(np.int64)
    wanted = np.clip(wanted - result.zero_point + ending.zero, ending.low, ending.high)
    first, second = (side + view.offset for side, view in zip(values, step.stage.inputs, strict=True))
    factors = quants[0].scale / result.scale, quants[1].scale / result.scale * (-1 if op.subtract else 1)
    shift = int(np.log2(INT32_LIMIT / (256 * (abs(factors[0]) + abs(factors[1]) + 1))))
    above_floor, below_ceiling = wanted > ending.low, wanted < ending.high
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
