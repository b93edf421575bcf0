"""The assembly routine that adds up products: a few filters' sums stay in registers while it walks a window."""

from dataclasses import dataclass
from functools import cached_property

from mcugen.backend.kernels.avr.registers import RegisterFile, Y

LONGEST_COUNT = 255  # inputs that one register counts
SHIFTS = {8: (0,), 4: (0, 4), 2: (0, 4, 6, 2)}  # of a byte's weights, in the order that is quickest to unpack
UNPACK_CYCLES = {8: 0, 4: 2, 2: 2.75}  # for each weight


@dataclass(frozen=True)
class TileRegisters:
    value: int
    count: int
    sums: tuple[tuple[int, ...], ...]  # for each filter, lowest byte first
    saved: tuple[int, ...]
    weight: int
    field: int  # an unpacked weight, or a depthwise tile's `center`
    zero: int | None = None
    tap_skip: tuple[int, ...] = ()

    @property
    def borrows_y(self) -> bool:
        return self.resting != self.sums

    @property
    def resting(self) -> tuple[tuple[int, ...], ...]:
        """Where the sums are between runs."""
        return tuple(tuple(Y.index(at) if at in Y else at for at in each) for each in self.sums)


@dataclass(frozen=True)
class AvrTile:
    """Layers whose tiles are equal share one routine."""

    filters: int
    bits: int
    sum_bytes: int
    depthwise: bool  # each filter has its own inputs
    center: int  # taken off a depthwise tile's inputs
    signed: bool  # inputs are int8, and are moved up by 128
    skips: bool  # passes over inputs of 0
    long: bool  # a run may have more than LONGEST_COUNT inputs
    rows: bool  # a window has several runs
    wraps: bool  # which may lie in a ring
    clipped: bool  # or be cut short by the map's edge
    pools: bool

    @property
    def stride(self) -> int:
        """Bytes of weights for one input."""
        return self.filters * self.bits // 8

    @property
    def ceiling(self) -> int:
        """The greatest weight. Storing it less each weight makes all products unsigned."""
        return (1 << self.bits - 1) - 1

    @property
    def shifts(self) -> tuple[int, ...]:
        return SHIFTS[self.bits]

    @property
    def fits(self) -> bool:
        """Whether it has whole bytes of weights and enough registers, and a branch reaches over its inner loop."""
        most = (4 if self.center else 6) if self.depthwise else 4 if self.sum_bytes > 3 else 8 if self.bits == 8 else 6
        return self.filters <= most and self.filters * self.bits % 8 == 0

    @cached_property
    def registers(self) -> TileRegisters:
        file, lanes = RegisterFile(), range(self.filters)
        if self.depthwise:
            value, weight = file.upper(2)
            (field,) = file.upper(1) if self.center else (0,)
            count, zero, *tap_skip = file.any(4)
            sums = tuple(file.any(self.sum_bytes) for _ in lanes)
            return TileRegisters(value, count, sums, file.saved, weight, field, zero, tuple(tap_skip))
        (value,) = file.upper(1)
        weight, field = file.upper(2) if self.bits < 8 else (0, 0)
        tops = [file.upper(self.sum_bytes - 2) for _ in lanes]
        (count,) = file.any(1)
        sums = tuple((*file.any(2), *top) for top in tops)
        return TileRegisters(value, count, sums, file.saved, weight, field)

    def cycles(self, tiles: float, runs: int, inputs: int) -> float:
        """Of one call, with nothing skipped."""
        walk = runs * (2 + 20 * self.rows + 8 * self.wraps + 15 * self.long)
        if self.depthwise:
            first, per_input = 0, 5 + self.filters * (11 + self.signed + 6 * bool(self.center))
        else:
            first = 30 + walk + inputs * (8 + self.signed)
            per_weight = 2 + self.sum_bytes + 3 * self.bits / 8 + UNPACK_CYCLES[self.bits]
            per_input = 5 + (2 if self.skips else self.signed) + round(self.filters * per_weight)
        walk += runs * (2 * self.skips + 6 * self.clipped + 10 * self.registers.borrows_y)
        ends = 30 + self.filters * self.sum_bytes * (3 + 2 * self.pools)
        return 16 + 4 * len(self.registers.saved) + first + tiles * (walk + inputs * per_input + ends)

    @property
    def code_bytes(self) -> int:
        """On a chip with more than 64 KB, where it is longest."""
        walk = 3 + 13 * self.rows + 9 * self.wraps + 10 * self.long
        if self.depthwise:
            own = 13 + self.filters * (7 + self.signed + 5 * bool(self.center))
        else:
            per_weight = 1 + self.sum_bytes + self.bits / 8 + UNPACK_CYCLES[self.bits]
            own = 31 + walk + 2 * self.signed + 10 * self.skips + round(self.filters * per_weight)
        ends = self.filters * (2 * self.sum_bytes + (3 + 2 * self.sum_bytes) * self.pools)
        edges = 8 * self.clipped * (1 + self.rows) + 6 * self.registers.borrows_y + 2 * self.pools
        return 2 * (17 + 2 * len(self.registers.saved) + walk + own + ends + edges)
