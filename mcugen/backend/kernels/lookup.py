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


@dataclass(frozen=True)
class Lookup(Parameters):
    """A number for each index i: (i * factor + offset) >> bits, or else a table's."""

    factor: int = 1
    offset: int = 0
    bits: int = 0
    table: Storage | None = None

    @classmethod
    def of(cls, job: Job, role: str, numbers: Array, first: int = 0) -> Self:
        """`numbers` are not negative, and are for the indices from `first` on."""
        numbers, indices = numbers.astype(np.int64), np.arange(first, first + len(numbers))
        slope = np.polyfit(indices - first, numbers, 1)[0] if len(numbers) > 1 else 0
        for bits in range(MOST_BITS + 1):
            for factor in (round(slope * 2**bits) + change for change in (0, 1, -1)):
                offsets = (numbers << bits) - indices * factor
                fits = abs(factor) * indices[-1] + abs(offsets.max()) < 1 << (31 if bits else 15)
                if fits and np.ptp(offsets) < 1 << bits:
                    return cls(factor, int(offsets.max()), bits)
        return cls(table=job.constant(role, narrowest(np.pad(numbers, (first, 0)))))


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
