"""What the user asks of the backend."""

from dataclasses import dataclass
from typing import Literal

from mcugen.targets.cost import Flash
from mcugen.targets.cpus import DEFAULT_CPU, find_cpu
from mcugen.targets.target import Target


@dataclass(frozen=True)
class Options:
    cpu: str = DEFAULT_CPU
    optimize: Literal["speed", "memory"] = "speed"
    constant_time: bool = False  # skip no work that depends on the data
    ram_limit: int | None = None  # bytes, stack included
    flash_limit: int | None = None  # bytes
    flash: Flash | None = None  # a board's; None: that of the CPU's common chips
    stride: int = 0  # readings from one result of `push` to the next; 0: there is no `push`

    @property
    def target(self) -> Target:
        return find_cpu(self.cpu).behind(self.flash)
