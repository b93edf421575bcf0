"""What the C of `push` is made of."""

from dataclasses import dataclass

from mcugen.backend import Program
from mcugen.backend.interface import Interface
from mcugen.backend.storage import View
from mcugen.emit.driver import INT16_MAX, VERDICT, Driver


@dataclass(frozen=True)
class NamedSegment:
    """A buffer of steps, NAME_steps, and the function NAME_run that is called on it whenever it is full."""

    name: str
    dtype: str
    size: int  # elements
    steps: int
    row: int  # elements from one step to the next
    stride: int
    head_start: int  # steps that count as there after a reset; NAME_count is the rest
    warm_up: int  # runs that give no result
    phases: int  # sets of rings, which take turns
    driver: Driver
    scores: View
    outputs: tuple[str, ...]  # what its driver calls them
    state_bytes: int  # of its own

    @property
    def count_type(self) -> str:
        return "int32_t" if max(self.steps, self.stride, self.warm_up) >= INT16_MAX else "int"


def named_segments(program: Program, interface: Interface, calc: Driver) -> list[NamedSegment]:
    if not (stream := program.stream):
        return []
    named = []
    for at, (segment, own) in enumerate(zip(stream.segments, stream.programs or [None], strict=True)):
        name, source = f"push{at}", segment.graph.inputs[0]
        outputs = [port.name for port in interface.outputs]
        if own:
            outputs = [f"{name}_{each}" for each in (outputs if segment is stream.segments[-1] else ["output"])]
        verdict = [VERDICT] * (segment is stream.segments[-1] and interface.result.has_confidence)
        named.append(
            NamedSegment(
                name=name,
                dtype=source.dtype,
                size=source.size,
                steps=segment.steps,
                row=source.size // segment.steps if at else stream.signal.row,
                stride=segment.stride,
                head_start=segment.steps - segment.lead,
                warm_up=segment.warm_up,
                phases=segment.phases,
                driver=Driver.of(own, ["input", *outputs, *verdict]) if own else calc,
                scores=(own or program).lowered.scores,
                outputs=tuple(outputs),
                state_bytes=own.plan.state_bytes if own else 0,
            )
        )
    return named
