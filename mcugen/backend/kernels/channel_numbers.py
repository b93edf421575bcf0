"""For tiles that finish their own results: three words for each channel, its bias, multiplier and right shift."""

from dataclasses import dataclass

import numpy as np

from mcugen.backend.finish import Finish, short_form
from mcugen.backend.kernels.filters import Filters
from mcugen.backend.step import Routine, Step
from mcugen.backend.storage import UNSIGNED_OFFSET
from mcugen.ir.numerics import Array
from mcugen.targets.cost import Work
from mcugen.targets.target import Target

LOOK_UP_CYCLES = 9


@dataclass(frozen=True)
class Ending:
    """How a tile makes a byte of a sum. It works in 0 to 255; any table is applied afterwards."""

    rescale: Routine  # the C twin's
    short: bool  # a 32-bit product; otherwise the multiplier is stored doubled, without its top bit
    twice: bool
    negatives: bool  # whether negative halves must round away from zero
    zero: int
    low: int
    high: int
    signed: bool  # the byte is stored as int8


def can_end(filters: Filters) -> bool:
    rescale = filters.rescale
    if not (rescale and filters.on_bytes and not filters.is_wide):
        return False
    usual = rescale.shift.max() < 0 and rescale.multiplier.min() >= 1 << 30
    return bool(usual or short_form(rescale, filters.largest_sum))


def ending_of(step: Step, filters: Filters, finish: Finish, bias: Array) -> tuple[Ending, Array]:
    """The ending and int32 [channels, 3]."""
    assert filters.rescale
    target, short = step.job.target, short_form(filters.rescale, filters.largest_sum)
    twice = not short and filters.rescale.rounding == "twice"
    negatives = twice and finish.keeps_negatives
    if short:
        routine, (multipliers, shifts) = step.routine("rescale_short"), short
    else:
        routine = step.routine("rescale", twice=twice, negatives=negatives, halves=not target.has("wide_multiply"))
        multipliers, shifts = 2 * filters.rescale.multiplier, -filters.rescale.shift
    signed = filters.result.dtype == "int8" and not finish.table
    zero, low, high = (value + UNSIGNED_OFFSET * signed for value in (finish.zero, finish.low, finish.high))
    numbers = np.stack([bias, multipliers, shifts], axis=1).astype(np.int32)  # sums wrap, and so may the bias
    return Ending(routine, bool(short), twice, negatives, zero, low, high, signed), numbers


def ending_cycles(target: Target, filters: Filters, finish: Finish, ending: Ending) -> float:
    """An estimate, for a tile that finishes every placement."""
    look_ups = filters.result.size if finish.table else 0
    each = Work(
        load=2,
        store=1,
        spill=2,
        alu=ending.short + (3 if target.has("saturate") else 7),
        wide_multiply=not ending.short,
    )
    return filters.placements * filters.count * target.cycles(each) + LOOK_UP_CYCLES * look_ups
