"""What `bench` finds."""

from dataclasses import dataclass

from mcugen.api.push_cost import PushCost


@dataclass(frozen=True)
class LayerCost:
    name: str
    kernel: str
    macs: int
    cycles: int | None
    worst_cycles: int | None
    cycles_per_mac: float | None
    flash: int  # its constants and its own function, without the kernels that it shares
    ram: int  # the workspace in use while it runs


@dataclass(frozen=True)
class ChipCost:
    """The time behind one common chip's flash, wait states included."""

    name: str
    mhz: float | None
    cycles: int
    worst_cycles: int
    milliseconds: float | None


@dataclass(frozen=True)
class Benchmark:
    """The time is `calc`'s, and the bytes are of all public functions. RAM leaves out the caller's own arrays."""

    cpu: str
    level: str
    method: str  # where the cycles come from
    estimated: bool
    samples: int
    cycles: int | None  # the mean; None if nothing could run the C
    worst_cycles: int | None  # with nothing skipped
    macs: int
    flash: int
    ram: int  # with the stack
    stack: int
    layers: tuple[LayerCost, ...]
    notes: tuple[str, ...] = ()
    cycles_per_mac: float | None = None
    mhz: float | None = None
    milliseconds: float | None = None
    worst_milliseconds: float | None = None
    calc_flash: int | None = None  # of a program that calls `calc` and nothing else
    calc_ram: int | None = None
    push: PushCost | None = None
    compiler: str | None = None  # its name and version, if anything was built
    decide_cycles: int | None = None  # the mean, where `decide` does more than `calc`
    chips: tuple[ChipCost, ...] = ()  # without a board; with one, all cycles include its waits
