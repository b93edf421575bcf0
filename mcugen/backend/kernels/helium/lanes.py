"""What the Helium kernels share: the epilogue on four sums at once, and passes over bytes."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from mcugen.backend.epilogue import INT32_LIMIT, Epilogue, PerChannel, Rescaler, epilogue_of
from mcugen.backend.kernels.filters import Filters
from mcugen.backend.lower.fuse import results_of
from mcugen.backend.step import Job, Parameters, Routine
from mcugen.backend.storage import Storage, View
from mcugen.ir.numerics import Array
from mcugen.targets.cost import Work

BYTES, SUMS = 16, 4  # in a vector
INSTRUCTION_BYTES = 4
HALF_WORD_REACH = (1 << 15) - 512  # leaves room for a zero point
PAST_ANY_BYTE = 1 << 10
SHORT_CALL = Work(alu=8, branch=2)  # of a routine that saves one register
LINE = Work(alu=12, branch=1)  # to find a row of the input, and its part on the map
FILL = Routine("helium_fill", code_bytes=24, helpers=("assembly",), symbol="fill_bytes")
LOOK_UP = Routine("helium_look_up", code_bytes=28, helpers=("assembly",), symbol="look_up_bytes")
MOST_STRAIGHT = 4 * BYTES  # of a piece that is handled without a loop


@dataclass(frozen=True)
class LaneEpilogue(Parameters):
    """An epilogue without its table, which a pass of its own applies."""

    dtype: str
    rescaler: Rescaler | None
    zero: int
    low: int
    high: int
    fits_half_word: bool  # before the clamp

    @property
    def helpers(self) -> tuple[Literal["clamp"]]:
        return ("clamp",)

    @classmethod
    def of(cls, epilogue: Epilogue, reach: float) -> "LaneEpilogue":
        """`reach` bounds the size of a rescaled sum."""
        dtype = "uint8" if epilogue.table else epilogue.dtype
        return cls(dtype, epilogue.rescaler, epilogue.zero, epilogue.low, epilogue.high, bool(reach < HALF_WORD_REACH))

    @property
    def shifts_both_ways(self) -> bool:
        return self.rescaler is not None and self.rescaler.product == "wide"

    @property
    def bounds(self) -> list[tuple[str, int]]:
        """The operation and the byte for each side of the clamp that saturation does not give."""
        ends = np.iinfo(self.dtype)
        return [("max", self.low)] * (self.low > ends.min) + [("min", self.high)] * (self.high < ends.max)

    def work(self, vectors: int) -> Work:
        """For so many vectors that share their constants, which it loads, up to the stores."""
        each = rescale_instructions(self.rescaler) + bool(self.zero) + 3 - self.fits_half_word + len(self.bounds)
        return Work(vector=vectors * each + 2 * bool(self.rescaler) + len(self.bounds), alu=bool(self.zero))


def rescale_instructions(rescaler: Rescaler | None) -> int:
    if rescaler and rescaler.product == "wide":
        return 5 + 4 * rescaler.rounding.negatives
    return 2 + (rescaler.boost > 1) + 2 * rescaler.rounding.negatives if rescaler else 0


class LaneRescale(NamedTuple):
    """How a layer's sums become bytes."""

    epilogue: LaneEpilogue  # without its constants, so that layers can share a routine
    # [filters, 2]: the multiplier, and the shift to the left. Where some factors are 1/2 or more, a shift's low byte
    # follows the product and its next goes before it; its top bit marks one to the right.
    factors: Array
    table: Storage | None


def rescale_of(job: Job, filters: Filters) -> LaneRescale | None:
    """None for a layer that is not of bytes, or whose sums or products are too wide for lanes."""
    if not (filters.rescale and filters.on_bytes) or filters.is_wide:
        return None
    epilogue = epilogue_of(job, filters.rescale, filters.largest_sum)
    rescaler, rescale = epilogue.rescaler, filters.rescale
    assert rescaler
    multiplier, right = _values(rescaler.multiplier, filters.count), _values(rescaler.shift, filters.count)
    shifts = -right
    if rescaler.product == "wide":
        left = np.maximum(shifts, 0)
        saturates_harmlessly = (filters.largest_sums << left < INT32_LIMIT) | (multiplier >= PAST_ANY_BYTE)
        if not (saturates_harmlessly.all() and (rescale.rounding == "twice" or right.max() <= 0)):
            return None
        shifts = np.where(right > 0, shifts & 0xFF | -INT32_LIMIT, left << 8)
    epilogue = replace(epilogue, rescaler=bare(rescaler))
    reach = float(np.max(filters.largest_sums * rescale.factors))
    return LaneRescale(LaneEpilogue.of(epilogue, reach), np.stack([multiplier, shifts], axis=1), epilogue.table)


def bare(rescaler: Rescaler) -> Rescaler:
    """Without its constants."""
    return replace(rescaler, multiplier=0, shift=0)


def _values(constant: PerChannel, count: int) -> Array:
    return np.full(count, constant.values if isinstance(constant, Storage) else constant, np.int64)


def table_of(job: Job) -> Storage:
    """The stage's activations, and any change of type, by the input's byte taken as unsigned."""
    source, result = job.stage.inputs[0], job.stage.output
    assert source.quant
    results = results_of(source.quant, job.stage.activations) + result.offset
    return job.constant("table", np.roll(results, source.quant.low + source.offset).astype(result.dtype))


def in_words(weights: Array) -> Array:
    """Bytes as int32, the first lowest. The last axis is a multiple of 4."""
    return np.ascontiguousarray(weights, np.int8).view("<i4").astype(np.int32)


def holds_bytes(*views: View) -> bool:
    return all(view.quant and view.storage.itemsize == 1 for view in views)


def vectors_in(size: float, lanes: int = BYTES) -> int:
    return int(-(-size // lanes))


def fill_work(size: float) -> Work:
    return SHORT_CALL + vectors_in(size) * Work(vector=2)


def look_up_work(size: float) -> Work:
    return SHORT_CALL + vectors_in(size) * Work(vector=3, lane=BYTES)


@dataclass(frozen=True)
class Pieces(Parameters):
    """A pass over pieces of equal size, such as the channels of each pixel in a row."""

    action: Literal["copy", "max", "add"]  # a copy is signed, and sums have 32 bits
    dtype: str  # of the source
    size: int
    source_pitch: int  # elements from one piece to the next
    target_pitch: int
    zero: int = 0  # taken off each value that is added

    @property
    def lanes(self) -> int:
        return SUMS if self.action == "add" else BYTES

    @property
    def touch(self) -> bool:
        """Whether they are one long piece."""
        return self.size == self.source_pitch == self.target_pitch

    @property
    def scatters(self) -> bool:
        """Whether a vector of the source holds several, whose bytes are stored one by one."""
        fits = (BYTES - 1) // self.size * self.target_pitch + self.size <= 256
        return self.action == "copy" and self.size == self.source_pitch < SUMS and fits and not self.touch

    @property
    def offsets(self) -> list[int]:
        """Where a vector's bytes are scattered to, in four words."""
        places = np.arange(BYTES) // self.size * self.target_pitch + np.arange(BYTES) % self.size
        return [int(word) for word in in_words(places.astype(np.int8))]

    @property
    def is_straight(self) -> bool:
        return self.size * (BYTES // self.lanes) <= MOST_STRAIGHT and not self.touch

    @property
    def _per_vector(self) -> int:
        return 2 + (self.dtype == "uint8") if self.action == "copy" else 4 + bool(self.zero)

    def work(self, count: float) -> Work:
        """Of one call."""
        each, vectors = Work(vector=self._per_vector), vectors_in(self.size, self.lanes)
        if self.scatters:
            iteration = each + Work(lane=BYTES, alu=4, branch=1)
            return SHORT_CALL + Work(alu=12) + vectors_in(count, BYTES // self.size) * iteration
        if self.touch:
            return SHORT_CALL + vectors_in(count * self.size, self.lanes) * (each + Work(alu=1))
        around = Work(alu=3) if self.is_straight else Work(alu=4 + vectors, branch=1)
        return SHORT_CALL + count * (vectors * each + around)

    @property
    def routine(self) -> Routine:
        vectors = vectors_in(self.size, self.lanes) if self.is_straight else 1
        code_bytes = 48 + 48 * self.scatters + INSTRUCTION_BYTES * vectors * self._per_vector
        return Routine("helium_pieces", self, code_bytes, ("assembly",), f"{self.action}_pieces_of_{self.size}")
