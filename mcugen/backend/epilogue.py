"""The epilogue: how a kernel's sum becomes a stored result.

An integer is rescaled, moved to its zero point, clamped, and looked up in the activations' table if there is one.
A float goes through the activations' functions. c.j2 spells that in C, and isa/ in assembly.
"""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from mcugen.backend.floats import float_function
from mcugen.backend.lower.fuse import results_of
from mcugen.backend.rescale_line import Line, find_line
from mcugen.backend.step import Helper, Job, Parameters, Routine
from mcugen.backend.storage import UNSIGNED_OFFSET, Storage, narrowest
from mcugen.ir.numerics import MAX_RIGHT_SHIFT, Array, Rescale
from mcugen.targets.cost import Work
from mcugen.targets.target import Target

INT32_LIMIT = 1 << 31
LOOK_UP = Work(load=2, load_run=2, store=1, alu=1, branch=1)  # of one result, in a loop of its own

PerChannel = Storage | int  # a table, or the value that all channels share


@dataclass(frozen=True)
class Rounding(Parameters):
    twice: bool = False  # as TFLite Micro does
    negatives: bool = False  # whether negative halves must go away from zero


@dataclass(frozen=True)
class LineShift(Parameters):
    shift: int


@dataclass(frozen=True)
class Rescaler(Parameters):
    """A call of `routine(sum * boost, multiplier, shift)`."""

    # Of 32 bits, of 64, or of a sum that itself needs over 32. Only tiles have a line, whose records differ.
    product: Literal["short", "long", "wide", "line"]
    rounding: Rounding
    routine: Routine
    multiplier: PerChannel
    shift: PerChannel  # to the right
    boost: int = 1


@dataclass(frozen=True)
class Epilogue(Parameters):
    dtype: str  # of the results
    rescaler: Rescaler | None = None
    zero: int = 0
    low: int = 0
    high: int = 0
    table: Storage | None = None
    functions: tuple[Routine, ...] = ()
    line: Line | None = field(default=None, compare=False)  # for tiles, in place of the rescaler and zero point

    @property
    def helpers(self) -> tuple[Helper, ...]:
        return () if self.dtype == "float32" else ("clamp",)

    @property
    def keeps_negatives(self) -> bool:
        return self.low < self.zero

    @property
    def is_line(self) -> bool:
        """Of a tile's."""
        return bool(self.rescaler and self.rescaler.product == "line")

    @property
    def work(self) -> Work:
        """For one result, in compiled C."""
        return Work(load=3, load_run=1, store=1, spill=3, alu=11, wide_multiply=1)

    @property
    def fits_tile(self) -> bool:
        """Whether a tile can apply it in a few instructions, from each channel's record."""
        return np.dtype(self.dtype).itemsize == 1 and self.has_tile_rescale

    @property
    def fits_compiled_tile(self) -> bool:
        """One in C also stores 16 bits."""
        return self.fits_tile or (self.dtype == "int16" and self.has_tile_rescale and not self.table)

    @property
    def has_tile_rescale(self) -> bool:
        if not self.rescaler:
            return False
        if self.line:
            return True
        usual = self.rescaler.boost == 1 and _values(self.rescaler.multiplier).min() >= 1 << 30
        return self.rescaler.product == "short" or (self.rescaler.product == "long" and bool(usual))

    @property
    def in_tile(self) -> "Epilogue":
        """Without its constants, so that layers can share the tile. It clamps within 0 to 255, and flips the top bit
        of an int8. The layer applies any table afterwards."""
        dtype = "uint8" if self.table else self.dtype
        zero, low, high = (value + UNSIGNED_OFFSET * (dtype == "int8") for value in (self.zero, self.low, self.high))
        if self.line:
            routine = Routine("rescale_line", LineShift(self.line.shift), symbol=f"rescale_line{self.line.shift}")
            return Epilogue(dtype, Rescaler("line", Rounding(), routine, 0, self.line.shift), 0, low, high)
        return Epilogue(dtype, self.rescaler and replace(self.rescaler, multiplier=0, shift=0), zero, low, high)

    def records(self, bias: Array) -> Array:
        """For a tile, int32 [channels, 3]: bias, multiplier and shift. A long product's multiplier is doubled.
        A line's has the moved bias, the slope and the offset."""
        assert self.rescaler
        if line := self.line:
            offset = line.offset + (UNSIGNED_OFFSET * (self.dtype == "int8" and not self.table) << line.shift)
            return np.stack(np.broadcast_arrays(bias + line.move, line.slope, offset), axis=1).astype(np.int32)
        multiplier = _values(self.rescaler.multiplier) * (2 if self.rescaler.product == "long" else 1)
        columns = np.broadcast_arrays(bias, multiplier, _values(self.rescaler.shift))
        return np.stack(columns, axis=1).astype(np.int32)  # sums wrap, and so may the bias

    def tile_arithmetic(self, target: Target) -> Work:
        """For one sum, between loading its record and storing its byte."""
        assert self.rescaler
        if self.line:
            return Work(wide_multiply=1, alu=1 if target.has("dsp") else 0)
        is_short, rest = self.rescaler.product == "short", Work(alu=self.rescaler.rounding.negatives)
        if target.isa == "thumb1":
            return 2 * rest + Work(alu=9 if is_short else 22)
        rest += Work(alu=3) if target.has("saturate") else Work(alu=7, spill=2)
        return rest + (Work(alu=1) if is_short else Work(wide_multiply=1))

    def tile_work(self, target: Target, sums: int, results: int) -> Work:
        """For a tile that turns each of the sums into a byte, some of which a pool then drops."""
        each = self.tile_arithmetic(target) + Work(load=2, store=1)
        return sums * each + results * bool(self.table) * LOOK_UP


def epilogue_of(job: Job, rescale: Rescale | None = None, largest_sum: int | Array = 0) -> Epilogue:
    """For the job's activations, after any rescale of sums up to this size: one for all channels, or each one's."""
    stage, source, result = job.stage, job.stage.quant, job.stage.output
    if source is None:
        functions = tuple(float_function(job.target, node.op) for node in stage.activations)
        return Epilogue(result.dtype, functions=functions)
    results = results_of(source, stage.activations) + result.offset
    unchanged = np.arange(source.low, source.high + 1) + result.offset
    if np.array_equal(results, np.clip(unchanged, results[0], results[-1])):
        epilogue = Epilogue(result.dtype, None, source.zero_point + result.offset, int(results[0]), int(results[-1]))
    else:
        table = job.constant("table", results.astype(result.dtype))
        epilogue = Epilogue(result.dtype, None, source.zero_point - source.low, 0, len(results) - 1, table)
    if not rescale:
        return epilogue
    rescaler = rescaler_of(job, rescale, int(np.max(largest_sum)), epilogue.keeps_negatives)
    takes_lines = job.target.has("saturate") or (job.target.has("wide_multiply") and not job.target.assembly_guard)
    line_gains = takes_lines and (job.target.has("dsp") or rescaler.product != "short")
    if line_gains and result.storage.itemsize == 1 and np.ndim(largest_sum):
        line = find_line(rescale, np.asarray(largest_sum), epilogue.zero, epilogue.low, epilogue.high)
        return replace(epilogue, rescaler=rescaler, line=line)
    return replace(epilogue, rescaler=rescaler)


def rescaler_of(job: Job, rescale: Rescale, largest_sum: int, negatives: bool = True, role: str = "") -> Rescaler:
    """The cheapest exact C for sums up to this size. Without `negatives`, any result below 0 may be any such.

    `role` starts the names of its constants, where a layer has several.
    """
    shifts = shift_helpers(job.target)
    if short := _short_form(rescale, largest_sum):
        multiplier, shift = (
            per_channel(job, f"{role}multipliers", short[0]),
            per_channel(job, f"{role}shifts", short[1]),
        )
        return Rescaler("short", Rounding(), Routine("rescale_short", helpers=shifts), multiplier, shift)
    boost_bits = max(int(rescale.shift.max()) + 1, 0)
    twice = bool(rescale.rounding == "twice" and rescale.shift.min() < 0)  # with no right shift it rounds once
    multiplier, right = per_channel(job, f"{role}multipliers", rescale.multiplier), boost_bits - rescale.shift
    if largest_sum << boost_bits >= INT32_LIMIT or right.max() > MAX_RIGHT_SHIFT or (twice and boost_bits):
        routine = Routine("rescale_wide", rounding := Rounding(twice, twice), 420)
        return Rescaler("wide", rounding, routine, multiplier, per_channel(job, f"{role}shifts", -rescale.shift))
    rounding = Rounding(twice, twice and negatives)
    symbol = "rescale" + "_positive" * (twice and not negatives)
    routine = Routine("rescale", rounding, 0 if job.target.has("wide_multiply") else 70, shifts, symbol)
    return Rescaler("long", rounding, routine, multiplier, per_channel(job, f"{role}shifts", right), 1 << boost_bits)


def shift_helpers(target: Target) -> tuple[Helper, ...]:
    """What `c.shifted` uses."""
    return () if target.has("barrel_shifter") else ("shift_right",)


def per_channel(job: Job, role: str, values: Array) -> PerChannel:
    return int(values[0]) if np.all(values == values[0]) else job.constant(role, narrowest(values))


def _values(constant: PerChannel) -> Array:
    return np.asarray(constant.values if isinstance(constant, Storage) else constant, np.int64)


def _short_form(rescale: Rescale, largest_sum: int) -> tuple[Array, Array] | None:
    """Multipliers and right shifts (1 to 31) whose products fit 32 bits, as mcugen's own quantiser arranges."""
    common = int(np.bitwise_or.reduce(rescale.multiplier)) | 1 << 30
    spare = (common & -common).bit_length() - 1
    multipliers, right = rescale.multiplier >> spare, 31 - spare - rescale.shift
    once = rescale.rounding == "once" or rescale.shift.min() >= 0
    fits = largest_sum * int(multipliers.max()) < INT32_LIMIT - 1 and 1 <= right.min() <= right.max() <= MAX_RIGHT_SHIFT
    return (multipliers, right) if once and fits else None
