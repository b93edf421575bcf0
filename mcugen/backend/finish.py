"""From a kernel's sums to stored results: the rescale, the clamp and the activations."""

from dataclasses import dataclass

import numpy as np

from mcugen.backend.lower.fuse import results_of
from mcugen.backend.step import Routine, Step
from mcugen.backend.storage import Storage, narrowest
from mcugen.ir.numerics import MAX_RIGHT_SHIFT, Array, Rescale
from mcugen.ir.ops import Activation, Clip

INT32_LIMIT = 1 << 31

PerChannel = Storage | int  # a table, or the value that all channels share


@dataclass(frozen=True)
class Finish:
    """Integers: add `zero`, clamp, and look up in any table. Floats: apply `functions` in turn."""

    zero: int = 0
    low: int = 0
    high: int = 0
    table: Storage | None = None
    functions: tuple[Routine, ...] = ()

    @property
    def keeps_negatives(self) -> bool:
        return self.low < self.zero


@dataclass(frozen=True)
class Scaler:
    """A call of `routine(sum * boost, multiplier, shift)`."""

    routine: Routine
    multiplier: PerChannel
    shift: PerChannel  # to the right
    boost: int = 1


def finish(step: Step) -> Finish:
    stage, source = step.stage, step.stage.quant
    if source is None:
        return Finish(functions=tuple(_float_function(step, node.op) for node in stage.activations))
    results = results_of(source, stage.activations) + stage.output.offset
    unchanged = np.arange(source.low, source.high + 1) + stage.output.offset
    if np.array_equal(results, np.clip(unchanged, results[0], results[-1])):
        return Finish(source.zero_point + stage.output.offset, int(results[0]), int(results[-1]))
    table = step.constant("table", results.astype(stage.output.dtype))
    return Finish(source.zero_point - source.low, 0, len(results) - 1, table)


def _float_function(step: Step, op: object) -> Routine:
    if isinstance(op, Clip):
        low, high = (None if abs(bound) > np.finfo(np.float32).max else bound for bound in op.bounds)
        return step.routine("clip", low=low, high=high)
    assert isinstance(op, Activation)
    if op.function == "tanh":
        return step.routine("tanh", 130, fpu=step.routine("fpu") if step.job.target.has("fpu") else None)
    if op.function == "sigmoid":
        return step.routine("sigmoid", 60, exp=exp_routine(step))
    return step.routine("piecewise", function=op.function, slope=op.slope)


def exp_routine(step: Step) -> Routine:
    """`float f(float x)`: e to the x, for x <= 0."""
    return step.routine("exp", 150)


def per_channel(step: Step, role: str, values: Array) -> PerChannel:
    if np.all(values == values[0]):
        return int(values[0])
    return step.constant(role, narrowest(values))


def scaler(step: Step, rescale: Rescale, largest_sum: int, negatives: bool = True) -> Scaler:
    """The cheapest exact C for sums up to this size. Without `negatives`, any result below 0 may be any such."""
    boost_bits = max(int(rescale.shift.max()) + 1, 0)
    twice = rescale.rounding == "twice" and rescale.shift.min() < 0  # with no right shift it rounds once
    right = boost_bits - rescale.shift
    if short := short_form(rescale, largest_sum):
        multipliers, shifts = per_channel(step, "multipliers", short[0]), per_channel(step, "shifts", short[1])
        return Scaler(step.routine("rescale_short"), multipliers, shifts)
    multiplier = per_channel(step, "multipliers", rescale.multiplier)
    if largest_sum << boost_bits >= INT32_LIMIT or right.max() > MAX_RIGHT_SHIFT or (twice and boost_bits):
        shift = per_channel(step, "shifts", -rescale.shift)
        return Scaler(step.routine("rescale_wide", 420, twice=twice), multiplier, shift)
    halves = not step.job.target.has("wide_multiply")
    routine = step.routine("rescale", 70 * halves, twice=twice, negatives=twice and negatives, halves=halves)
    return Scaler(routine, multiplier, per_channel(step, "shifts", right), 1 << boost_bits)


def short_form(rescale: Rescale, largest_sum: int) -> tuple[Array, Array] | None:
    """Multipliers and right shifts (1 to 31) whose products fit 32 bits, as mcugen's own quantiser arranges."""
    common = int(np.bitwise_or.reduce(rescale.multiplier)) | 1 << 30
    spare = (common & -common).bit_length() - 1
    multipliers, right = rescale.multiplier >> spare, 31 - spare - rescale.shift
    once = rescale.rounding == "once" or rescale.shift.min() >= 0
    fits = largest_sum * int(multipliers.max()) < INT32_LIMIT - 1 and 1 <= right.min() <= right.max() <= MAX_RIGHT_SHIFT
    return (multipliers, right) if once and fits else None
