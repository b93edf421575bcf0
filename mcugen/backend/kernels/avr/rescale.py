"""The epilogue as an AVR assembly routine.

An AVR shifts one bit at a time, so each channel's shift is folded into its factor, and a layer's factors share a
binary point that lies between two bytes.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mcugen.backend.epilogue import Epilogue
from mcugen.backend.kernels.avr.registers import RegisterFile
from mcugen.backend.step import Parameters
from mcugen.ir.numerics import Array, Rescale

MOST_FACTOR_BYTES, MOST_POINT = 6, 8  # what the registers hold
COUNT_ARGUMENT = 20


@dataclass(frozen=True)
class RescaleRegisters:
    count: int
    limit: int
    zero: int
    sum: tuple[int, ...]
    factor: tuple[int, ...]
    product: tuple[int, ...]
    saved: tuple[int, ...]


@dataclass(frozen=True)
class AvrRescale(Parameters):
    """An epilogue, and the layout of the channels' records that hold its rescale."""

    epilogue: Epilogue  # its clamp includes the zero point
    sum_bytes: int
    factor_bytes: int
    point: int  # bytes of fraction
    threshold_bytes: int  # 0: halves are rounded up
    skips: bool  # negative sums give the zero point at once

    @property
    def record_bytes(self) -> int:
        return self.sum_bytes + self.factor_bytes + self.threshold_bytes

    @cached_property
    def registers(self) -> RescaleRegisters:
        file = RegisterFile(COUNT_ARGUMENT)
        limit, *around_point = file.upper(3)
        above = max(self.sum_bytes + self.factor_bytes - self.point - 1, 0)
        product = (*file.any(self.point - 1), *around_point, *file.any(above))
        zero, *rest = file.any(1 + self.sum_bytes + self.factor_bytes)
        total, factor = tuple(rest[: self.sum_bytes]), tuple(rest[self.sum_bytes :])
        return RescaleRegisters(COUNT_ARGUMENT, limit, zero, total, factor, product, file.saved)

    def cycles(self, results: int) -> float:
        """Of one call, with nothing skipped."""
        each = (
            17
            + 5 * self.epilogue.keeps_negatives
            + 3 * (self.record_bytes + self.sum_bytes)
            + 5 * self.sum_bytes * self.factor_bytes
        )
        return 14 + 4 * len(self.registers.saved) + results * (each + 2 * len(self.registers.product))

    @property
    def code_bytes(self) -> int:
        """On a chip with more than 64 KB, where it is longest."""
        loop = self.record_bytes + 2 * self.sum_bytes * (1 + 2 * self.factor_bytes) + 2 * len(self.registers.product)
        return 2 * (
            16
            + (self.sum_bytes * 2 + 6 if self.epilogue.keeps_negatives else 3)
            + 9 * self.skips
            + 2 * len(self.registers.saved)
            + loop
        )


def rescale_records(
    rescale: Rescale, bias: Array, sum_bytes: int, epilogue: Epilogue, may_skip: bool
) -> tuple[AvrRescale, Array] | None:
    """The routine's parameters and each channel's record, unless a factor reaches 256 or they lie too far apart."""
    pairs = list(zip(rescale.multiplier.tolist(), rescale.shift.tolist(), strict=True))
    fraction_bits = max((32 - shift - (each & -each).bit_length() for each, shift in pairs if each), default=1)
    point = max(-(-fraction_bits // 8), 1)
    factors = [each << 8 * point + 31 >> 62 - shift for each, shift in pairs]
    factor_bytes = max(-(-max(factors).bit_length() // 8), 1)
    if factor_bytes > min(MOST_FACTOR_BYTES, point + 1) or point > MOST_POINT:
        return None
    # Rounding twice is rounding once from a threshold that is lower by the first rounding's half.
    half = 1 << 8 * point - 1
    twice = rescale.rounding == "twice"
    thresholds = [half - (half >> -shift if twice and each and shift < 0 else 0) for each, shift in pairs]
    unused = min(((each & -each).bit_length() - 1) // 8 for each in thresholds)
    threshold_bytes = point - unused if min(thresholds) < half else 0
    low, high = min(epilogue.low, epilogue.zero), max(epilogue.high, epilogue.zero)
    applied, skips = Epilogue("uint8", None, epilogue.zero, low, high), may_skip and low == epilogue.zero
    records = (
        (offset % (1 << 8 * sum_bytes)).to_bytes(sum_bytes, "little")
        + factor.to_bytes(factor_bytes, "little")
        + threshold.to_bytes(point, "little")[point - threshold_bytes :]
        for offset, factor, threshold in zip(bias.tolist(), factors, thresholds, strict=True)
    )
    return AvrRescale(applied, sum_bytes, factor_bytes, point, threshold_bytes, skips), np.frombuffer(
        b"".join(records), np.uint8
    )
