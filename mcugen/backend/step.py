"""One way to run a stage: a template, its parameters and constants, and what it costs."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mcugen.backend.lower.fuse import Stage
from mcugen.backend.options import Options
from mcugen.backend.storage import Storage
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Window
from mcugen.targets.target import Target

EACH_ROW = Window((1, 1))


@dataclass(frozen=True)
class Routine:
    """A helper function that layers share: routines/NAME.c.j2 with these parameters, which must be hashable."""

    name: str
    parameters: tuple[tuple[str, object], ...] = ()
    code_bytes: int = field(default=0, compare=False)  # estimate


@dataclass(frozen=True, eq=False)
class Job:
    """What a kernel is asked to run."""

    index: int
    stage: Stage
    options: Options
    live: float = 1.0  # the share of its inputs that are expected not to be zero

    @property
    def target(self) -> Target:
        return self.options.target

    @property
    def symbol(self) -> str:
        words = re.findall(r"[a-z0-9]+", self.stage.nodes[0].name.lower())
        return "_".join([f"layer{self.index}", *(word[:16] for word in words[-2:])])


@dataclass(eq=False)
class Step:
    job: Job
    template: str  # kernels/TEMPLATE.c.j2
    kernel: str  # for reports
    cycles: float  # estimate
    code_bytes: int  # estimate, without routines
    stack: int = 32  # bytes, estimate
    skips: bool = False  # whether its time depends on the data
    # Which input rows an output row needs. None: it runs at once, on whole tensors.
    reach: Window | None = None
    granule: int = 1  # rows that it would rather make at a time
    reduces: bool = False  # its rows are the input's; the output is made with the last
    parameters: dict[str, Any] = field(default_factory=dict)
    constants: list[Storage] = field(default_factory=list)
    scratch: list[Storage] = field(default_factory=list)  # kept between rows only if it `reduces`
    routines: list[Routine] = field(default_factory=list)

    @property
    def stage(self) -> Stage:
        return self.job.stage

    @property
    def rows(self) -> int:
        return (self.stage.inputs[0] if self.reduces else self.stage.output).rows

    @property
    def constant_bytes(self) -> int:
        return sum(constant.bytes for constant in self.constants)

    @property
    def scratch_bytes(self) -> int:
        return sum(-(-part.bytes // 4) * 4 for part in self.scratch)

    def constant(self, role: str, values: Array) -> Storage:
        self.constants.append(Storage.constant(f"{self.job.symbol}_{role}", np.ascontiguousarray(values)))
        return self.constants[-1]

    def reserve(self, name: str, dtype: str, size: int) -> None:
        """Ask for scratch memory, which the function gets as its parameter `name`."""
        self.scratch.append(Storage(name, dtype, size))

    def routine(self, name: str, code_bytes: int = 0, /, **parameters: object) -> Routine:
        """Use a shared function. A parameter that is itself a Routine is emitted first."""
        self.routines.append(Routine(name, tuple(parameters.items()), code_bytes))
        return self.routines[-1]
