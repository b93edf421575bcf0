"""The frame that kernels are written in: a Kernel is given a Job, and offers Steps."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Literal

import numpy as np

from mcugen.backend.lower.fuse import Stage
from mcugen.backend.options import Options
from mcugen.backend.storage import Storage
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Conv, Reshape, Window
from mcugen.targets.cost import Cost
from mcugen.targets.target import Feature, Isa, Target

EACH_ROW = Window((1, 1))
# The macros and small functions of prelude.c.j2.
Helper = Literal["assembly", "clamp", "is_skipped", "settle", "shift_right", "skip_zeros"]


@dataclass(frozen=True)
class Parameters:
    """A template gets each field by its name. Constants and routines in the fields are emitted ahead of it."""

    @property
    def helpers(self) -> tuple[Helper, ...]:
        """Those that any C written from these parameters uses."""
        return ()

    def by_name(self) -> dict[str, object]:
        return {each.name: getattr(self, each.name) for each in fields(self)}


@dataclass(frozen=True)
class Routine:
    """C that layers share: routines/NAME.c.j2. Equal routines are emitted once."""

    name: str
    parameters: Parameters = Parameters()
    code_bytes: int = field(default=0, compare=False)  # estimate
    helpers: "tuple[Helper | Routine, ...]" = ()
    symbol: str = field(default="", compare=False)  # in C, if not its name; a number tells apart any that are alike
    exact_bytes: int = field(default=0, compare=False)  # of assembly that Python wrote, beside `code_bytes`


def _declared(part: object) -> Iterator[Helper | Routine | Storage]:
    """Each use of a helper, routine or constant, after all that it needs itself."""
    if isinstance(part, Storage):
        yield part
    elif isinstance(part, Parameters):
        yield from part.helpers
        for value in part.by_name().values():
            yield from _declared(value)
    elif isinstance(part, Routine | Step):
        for helper in part.helpers:
            yield from _declared(helper) if isinstance(helper, Routine) else [helper]
        yield from _declared(part.parameters)
        if isinstance(part, Routine):
            yield part
    elif isinstance(part, tuple | list):
        for each in part:
            if isinstance(each, Storage | Parameters | Routine):
                yield from _declared(each)


@dataclass(frozen=True, eq=False)
class Job:
    """What a kernel is asked to run."""

    index: int
    stage: Stage
    options: Options
    live: float = 1.0  # the share of its inputs that are expected not to be zero
    prefix: str = ""  # of its symbols, where a file holds several programs

    @cached_property
    def target(self) -> Target:
        return self.options.target

    @property
    def symbol(self) -> str:
        """Of the layer's function: what it does, and its place in the running order."""
        op = self.stage.op
        is_depthwise = isinstance(op, Conv) and op.groups > 1 and op.weight.shape[-1] == 1
        role = "depthwise" if is_depthwise else "copy" if isinstance(op, Reshape) else op.kind
        return f"{self.prefix}{role}{self.index}"

    @property
    def unrolling(self) -> int:
        """How many times a loop of a few instructions is worth writing out."""
        return 4 if self.target.has("words") and self.options.optimize == "speed" else 1

    def constant(self, role: str, values: Array) -> Storage:
        return Storage.constant(f"{self.symbol}_{role}", np.ascontiguousarray(values))


@dataclass(frozen=True, eq=False)
class Step:
    """One way to run a stage."""

    job: Job
    template: str  # kernels/TEMPLATE.c.j2
    kernel: str  # for reports
    parameters: Parameters
    cost: Cost
    code_bytes: int  # estimate, without routines
    stack: int = 32  # bytes, estimate
    helpers: tuple[Helper | Routine, ...] = ()  # beyond those in the parameters
    scratch: tuple[Storage, ...] = ()  # the function gets each by its name; kept between rows only if it `reduces`
    skips: bool = False  # whether its time depends on the data
    reach: Window | None = None  # the input rows that an output row needs; None: it runs at once, on whole tensors
    upsampling: int = 1  # `reach` is into the input with each of its rows repeated this many times
    granule: int = 1  # rows that it would rather make at a time
    pixels: int = 2  # that it makes at a time, where that is why it has a granule
    reduces: bool = False  # its rows are the input's; the output is made with the last

    @property
    def stage(self) -> Stage:
        return self.job.stage

    @property
    def rows(self) -> int:
        return (self.stage.inputs[0] if self.reduces else self.stage.output).rows

    @property
    def further_inputs(self) -> int:
        """Past the two for which `stack` allows."""
        return max(len(self.stage.inputs) - 2, 0)

    @property
    def may_share(self) -> bool:
        """Whether its function may pass its constants to a shared body. An AVR finds far ones only by their names."""
        return self.job.target.has("words") and bool(self.constants)

    @property
    def likeness(self) -> tuple[object, ...]:
        """Equal for all steps that share a body."""
        return self.kernel, *(view.shape for view in (*self.stage.inputs, self.stage.output))

    @cached_property
    def cycles(self) -> float:
        code = self.code_bytes + sum(routine.code_bytes for routine in self.routines)
        return self.job.target.cycles(replace(self.cost, code_bytes=code * self.job.target.code.density))

    @cached_property
    def _uses(self) -> tuple[Helper | Routine | Storage, ...]:
        return tuple(_declared(self))

    @cached_property
    def constants(self) -> tuple[Storage, ...]:
        return tuple(dict.fromkeys(each for each in self._uses if isinstance(each, Storage)))

    @cached_property
    def routines(self) -> tuple[Routine, ...]:
        """One for each use, as a compiler may copy it there."""
        return tuple(each for each in self._uses if isinstance(each, Routine))

    @property
    def prelude(self) -> set[Helper]:
        return {each for each in self._uses if isinstance(each, str)}

    @cached_property
    def constant_bytes(self) -> int:
        return sum(constant.bytes for constant in self.constants)

    @property
    def scratch_bytes(self) -> int:
        return sum(-(-part.bytes // 4) * 4 for part in self.scratch)


@dataclass(frozen=True)
class Kernel:
    """What a kernel runs, and where. `offer` gives a step for each way, and none where it would not be exact."""

    name: str
    operators: tuple[type, ...]
    offer: Callable[[Job], Iterable[Step]]
    needs: tuple[Feature, ...] = ()
    isa: Isa | None = None  # None: any
    epilogue: bool = True  # it applies the activations that follow
    strides: bool = False  # it reads any view, not only a packed one
    constant_inputs: bool = False  # its first input may be in flash

    def suits(self, target: Target) -> bool:
        return self.isa in (None, target.isa) and target.has(*self.needs)
