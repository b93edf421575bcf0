"""The one cost model. Kernels count their work, and a CPU's timings and a chip's flash turn the counts into cycles."""

import operator
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import astuple

from mcugen.toml_file import TomlTable

INSTRUCTIONS_PER_CYCLE = 0.75  # of work that is given only as cycles
LEAST_LOOP_BYTES = 64  # a smaller cache is only a buffer for prefetching
CacheBytes = Annotated[int, Meta(ge=0, le=1 << 20)]


class Work(TomlTable, frozen=True, kw_only=True):
    """Counts of operations, which add and scale: `8 * Work(mac=1, load=1) + Work(branch=1)`.

    As a CPU's timings, each field is the cycles that one such operation takes.
    """

    alu: float = 0  # an addition, shift, comparison, extension or 32-bit product
    load: float = 0
    load_run: float = 0  # loads in a row, of which the first may wait
    store: float = 0
    spill: float = 0  # a value that is saved and loaded again where there are only eight registers
    mac: float = 0  # one instruction's worth: of two pairs with `dsp`
    wide_multiply: float = 0  # the high word of a 32 by 32-bit product
    float_mac: float = 0
    vector: float = 0  # an instruction on 16 bytes, in turn with one of another kind
    lane: float = 0  # an element that such an instruction loads or stores at an address of its own
    branch: float = 0  # taken
    call: float = 0  # with its arguments and saved registers
    cycle: float = 0  # of assembly whose timing its instruction set fixes

    def __add__(self, other: "Work") -> "Work":
        return Work(**dict(zip(self.__struct_fields__, map(operator.add, astuple(self), astuple(other)), strict=True)))

    def __mul__(self, times: float) -> "Work":
        return Work(**{name: count * times for name, count in zip(self.__struct_fields__, astuple(self), strict=True)})

    __rmul__ = __mul__

    def cycles(self, timings: "Work") -> float:
        return self.cycle + float(sum(map(operator.mul, astuple(self), astuple(timings))))

    @property
    def instructions(self) -> float:
        single = self.alu + self.load + self.store + self.mac + self.wide_multiply + self.float_mac + self.branch
        return single + self.vector + 8 * self.call + INSTRUCTIONS_PER_CYCLE * self.cycle


@dataclass(frozen=True)
class Cost:
    """Of one layer, for one inference."""

    work: Work = field(default_factory=Work)
    loop_bytes: int = 0  # of all the code that it goes through before it runs the same again: a whole tile
    flash_bytes: float = 0  # of constants that it reads, counted each time
    reused_bytes: int = 0  # of those, how many it goes through before it reads the same again
    load_bytes: float = 4  # that one load of them takes
    inner_bytes: int = 0  # of a loop within the tile, which stays in a cache that the whole tile overflows
    inner_share: float = 0  # of the work: that in the inner loop's turns after the first
    code_bytes: float = 0  # of all its code, which a cache must be given once; a Step fills it in

    def __add__(self, work: Work) -> "Cost":
        return replace(self, work=self.work + work)


class Flash(TomlTable, frozen=True, kw_only=True):
    """How a chip reads its flash."""

    name: str = "the board"  # its table's, in firmware/flash.toml
    mhz: float | None = None  # the clock that has these wait states
    line_bytes: Literal[4, 8, 16, 32, 64, 128, 256]  # of one read
    wait_states: Annotated[int, Meta(ge=0, le=1000)]  # of that read
    code_cache_bytes: CacheBytes = 0
    data_cache_bytes: CacheBytes = 0
    shared_cache: bool = False  # constants go through the code's
    ways: Annotated[int, Meta(ge=1, le=64)] | None = None  # lines in a set; None: a line may lie anywhere
    prefetch: bool = False  # the next line of straight code is read while this one runs

    def missed(self, swept_bytes: float, cache_bytes: int) -> float:
        """The share of a loop's lines that miss. A set with one line too many drops each just before its use."""
        if swept_bytes <= cache_bytes:
            return 0
        return min(((self.ways or cache_bytes // self.line_bytes) + 1) * (1 - cache_bytes / swept_bytes), 1)

    def waits(self, cost: Cost, cycles: float, instruction_bytes: float) -> float:
        """The cycles that it adds to those of the work. The core stalls for what was not prefetched, and never
        outruns the flash's one port."""
        reused = cost.reused_bytes or cost.flash_bytes
        tile, inner = (self.missed(size, self.code_cache_bytes) for size in (cost.loop_bytes, cost.inner_bytes))
        code = 1 if self.code_cache_bytes < LEAST_LOOP_BYTES else tile + (inner - tile) * cost.inner_share
        if self.shared_cache:
            again = self.missed(reused + cost.loop_bytes, self.code_cache_bytes)
            code = min(code, again)
        else:
            again = self.missed(reused, self.data_cache_bytes)
        if self.shared_cache or self.data_cache_bytes:
            constants = (reused + max(cost.flash_bytes - reused, 0) * again) / self.line_bytes
        else:
            constants = cost.flash_bytes / cost.load_bytes
        lines = max(code * cost.work.instructions * instruction_bytes, cost.loop_bytes, cost.code_bytes)
        lines /= self.line_bytes
        stalls = constants + (code * (cost.work.branch + 2 * cost.work.call) if self.prefetch else lines)
        starved = (lines + constants) * (self.wait_states + 1) - cycles
        return max(stalls * self.wait_states, starved) if self.wait_states else 0
