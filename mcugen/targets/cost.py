"""The one cost model. Kernels count their work, and a CPU's timings and a chip's flash turn the counts into cycles."""

import operator
from dataclasses import dataclass, field
from typing import Annotated

from msgspec import Meta
from msgspec.structs import astuple

from mcugen.toml_file import TomlTable

CODE_BYTES_PER_CYCLE = 3  # that an unrolled loop runs through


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


@dataclass(frozen=True)
class Cost:
    """Of one layer, for one inference."""

    work: Work = field(default_factory=Work)
    loop_bytes: int = 0  # of the code in which it spends its time
    flash_bytes: float = 0  # of constants that it reads, counted each time
    reused_bytes: int = 0  # of those, how many it goes through before it reads the same again


class Flash(TomlTable, frozen=True, kw_only=True):
    """How a chip reads its flash."""

    line_bytes: Annotated[int, Meta(ge=1)]  # of one read
    wait_states: Annotated[int, Meta(ge=0)]  # of that read
    code_cache_bytes: int = 0
    data_cache_bytes: int = 0
    prefetch: bool = False  # the next line of straight code is read while this one runs

    def waits(self, cost: Cost, cycles: float) -> float:
        """The cycles that it adds to those of the work."""
        constants = cost.reused_bytes if 0 < cost.reused_bytes <= self.data_cache_bytes else cost.flash_bytes
        if cost.loop_bytes <= self.code_cache_bytes:
            return (constants + cost.loop_bytes) / self.line_bytes * self.wait_states
        lines = cycles * CODE_BYTES_PER_CYCLE / self.line_bytes
        straight = max(lines * (self.wait_states + 1) - cycles, 0) if self.prefetch else lines * self.wait_states
        return straight + (constants / self.line_bytes + cost.work.branch + 2 * cost.work.call) * self.wait_states
