"""What an export says about its C, so that `verify`, `bench`, `flash` and `report` need not read the C."""

from dataclasses import dataclass, replace

from mcugen.backend.options import Options
from mcugen.targets.cpus import find_cpu
from mcugen.targets.target import Target


@dataclass(frozen=True)
class Layer:
    """One step of the C: a function that is never inlined, for one or more fused nodes of the graph.

    Built with NAME_TRACE(layer, pointer, count) defined, the C calls it with this layer's index and with
    each run of results as it is made. One inference's runs, joined, are the tensor `nodes[-1]` in order,
    less the channels left out, each value plus `offset`, in elements of `dtype`.
    """

    name: str
    function: str  # the C symbol; the compiler may add a suffix after a dot
    nodes: tuple[str, ...]
    kernel: str
    macs: int
    constant_bytes: int
    dtype: str
    offset: int = 0
    channels: tuple[int, ...] | None = None  # the last axis's entries that are stored, in order; None: all


@dataclass(frozen=True)
class Buffer:
    """A part of the workspace, and the layers (by index) from which to which it is in use."""

    name: str
    offset: int
    size: int
    first: int
    last: int


@dataclass(frozen=True)
class StreamPlan:
    """The facts of `push`. Sizes are bytes."""

    stride: int
    static_bytes: int  # that it adds: the steps that it keeps, and any workspace of its own
    workspace_bytes: int
    flash: int  # these two bound a program that runs the model through `push` alone
    ram: int
    macs: int  # for each result


@dataclass(frozen=True)
class Plan:
    """The facts of a Program. Built with NAME_WORST_CASE defined, its C skips no work, whatever the data."""

    cpu: str
    layers: tuple[Layer, ...]
    buffers: tuple[Buffer, ...]
    workspace_bytes: int
    constant_bytes: int
    stack_estimate: int  # bytes
    code_estimate: int  # bytes
    skips: bool  # whether the time depends on the data
    state_bytes: int = 0
    static_bytes: int = 0  # of other RAM: whether the state was reset, an AVR's class names, a fallback's excess
    stream: StreamPlan | None = None
    decides: bool = False  # whether the C has `decide`
    fallback: "Plan | None" = None  # of the C that is built where `int` has 16 bits

    def on(self, cpu: Target) -> "Plan":
        """Of the C that this CPU's compiler keeps."""
        return self.fallback if self.fallback and not cpu.has("words") else self

    def covering(self, fallback: "Plan") -> "Plan":
        """With bounds that hold for the fallback too."""
        stream, other = self.stream, fallback.stream
        if stream and other:
            stream = replace(stream, flash=max(stream.flash, other.flash), ram=max(stream.ram, other.ram))
        return replace(
            self,
            code_estimate=self.code_estimate + max(fallback.flash - self.flash, 0),
            static_bytes=self.static_bytes + max(fallback.ram - self.ram, 0),
            skips=self.skips or fallback.skips,
            stream=stream,
            fallback=fallback,
        )

    @property
    def target(self) -> Target:
        return find_cpu(self.cpu)

    @property
    def ram(self) -> int:
        """The most bytes that the public functions take, without the caller's own arrays."""
        streaming = self.stream.static_bytes if self.stream else 0
        return self.workspace_bytes + self.state_bytes + self.static_bytes + streaming + self.stack_estimate

    @property
    def flash(self) -> int:
        """The most bytes of code and constants, with every public function and what it needs from libgcc."""
        return self.constant_bytes + self.code_estimate


def is_within(plan: Plan | StreamPlan, options: Options) -> bool:
    return plan.flash <= (options.flash_limit or plan.flash) and plan.ram <= (options.ram_limit or plan.ram)
