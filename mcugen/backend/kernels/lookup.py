"""Where a result's rows or columns come from in its input."""

from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple, Self

import numpy as np

from mcugen.backend.step import Job, Parameters
from mcugen.backend.storage import Storage, narrowest
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Window

MOST_BITS = 16
MARGINS = (4, 32, 256, 2048)  # indices at each end, where a border may break the rule
LEAST_MIDDLE = 64  # entries of a table that pay for the tests round it


@dataclass(frozen=True)
class Lookup(Parameters):
    """A number for each index i: (i * factor + offset) >> bits. Where that does not hold, a table's."""

    factor: int = 1
    offset: int = 0
    bits: int = 0
    table: Storage | None = None
    middle: range = range(0)  # the indices that the table leaves out

    @property
    def is_wide(self) -> bool:
        """Whether its arithmetic may pass a 16-bit int."""
        is_shift = not self.bits and self.factor in (0, 1) and abs(self.offset) < 1 << 14
        return not is_shift or bool(self.table and self.table.itemsize > 2)

    @property
    def code_bytes(self) -> int:
        return 24 + 40 * bool(self.middle)

    @classmethod
    def of(cls, job: Job, role: str, numbers: Array, first: int = 0) -> Self:
        """`numbers` are not negative, and are for the indices from `first` on."""
        numbers = np.pad(numbers.astype(np.int64), (first, 0))
        if line := _line(numbers, range(first, len(numbers))):
            return cls(*line)
        for margin in MARGINS:
            middle = range(first + margin, len(numbers) - margin)
            if len(middle) >= LEAST_MIDDLE and (line := _line(numbers, middle)):
                return cls(*line, job.constant(role, narrowest(np.delete(numbers, middle))), middle)
        return cls(table=job.constant(role, narrowest(numbers)))


def _line(numbers: Array, within: range) -> tuple[int, int, int] | None:
    indices, numbers = np.array(within), numbers[within.start : within.stop]
    slope = np.polyfit(indices - within.start, numbers, 1)[0] if len(numbers) > 1 else 0
    for bits in range(MOST_BITS + 1):
        for factor in (round(slope * 2**bits) + change for change in (0, 1, -1)):
            offsets = (numbers << bits) - indices * factor
            if abs(factor) * within[-1] + abs(offsets.max()) < 1 << 31 and np.ptp(offsets) < 1 << bits:
                return factor, int(offsets.max()), bits
    return None


class RowReach(NamedTuple):
    """As a Step states it."""

    window: Window
    upsampling: int = 1

    @classmethod
    def of(cls, first: Array, last: Array, rows: int) -> "RowReach":
        """A reach that covers the first and the last of its input's `rows` that each row of the result reads."""

        def at(rate: Fraction) -> RowReach:
            tops = np.arange(len(first)) * rate.numerator
            padding = int((tops - (first + 1) * rate.denominator + 1).max())
            span = max(int((last * rate.denominator - tops).max()) + padding, 0) + 1
            return cls(Window((span, 1), (rate.numerator, 1), (padding, 0, 0, 0)), rate.denominator)

        reaches = map(at, (Fraction(rows, len(first)), Fraction(1)))
        return min(reaches, key=lambda reach: (reach.window.size[0] - 1) / reach.upsampling)
