"""The flash and RAM that an export states: what a program takes at most when it calls every public function.

benchmarks/footprints.py holds these against real links and stacks at -O2 and -Os.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from mcugen.backend.lower.stages import Lowered
from mcugen.backend.plan import avr_footprint, footprint
from mcugen.backend.plan.memory import ALIGNMENT, state_offsets
from mcugen.backend.plan.schedule import Pipeline
from mcugen.backend.ports import ranks_unrolled
from mcugen.backend.step import Step
from mcugen.backend.storage import narrowest
from mcugen.ir.graph import Graph
from mcugen.targets.cpus import CPUS
from mcugen.targets.target import Target

CODE_MARGIN = 1.25  # over the estimates that choose kernels
INTEGER_API_BYTES, FLOAT_API_BYTES, SCALING_BYTES, CLASS_NAME_BYTES = 330, 160, 70, 30  # of Thumb-2
PORT_BYTES, STATE_API_BYTES, STATE_BYTES = 170, 120, 40  # for each further input or output, and for each state
RANKING_BYTES, SEARCH_BYTES, LEVEL_BYTES = 480, 70, 16
PUSH_BYTES, SEGMENT_BYTES, MOVING_BYTES = 300, 200, 300  # the last for a C library's memmove
PUSH_STACK, AVR_PUSH_STACK = 88, 40
DECIDE_BYTES, EVENT_BYTES, EVENT_RAM = 90, 150, 16
PARAMETER_STACK = 16  # for each further pointer that the functions pass on
AVR_GROWTH = 2.1  # of those, where a float takes four registers
CLASSIFY_STACK, CONVERSION_STACK = 16, 96
AVR_CONVERSION_STACK = 48
SHARING_STACK = 48  # a layer's own frame, and the addresses of its constants, where it calls a shared body
HOLDING_STACK = 16  # more registers to save, where `classify` holds the output
UNTUNED_STACK = 48  # the steps of untuned code count on more registers than some CPUs have
LARGE_TILE_BYTES = 700


class Bounds(NamedTuple):
    code: int = 0
    constants: int = 0
    static: int = 0  # RAM, beside the workspace and the state
    stack: int = 0


@dataclass(frozen=True)
class PublicFunctions:
    """What those beside `calc` need."""

    integer: bool
    columns: tuple[int, ...]  # of each scaling
    divides: bool  # whether a scaling finds its column by a division
    classes: tuple[str, ...]
    held_output: int  # bytes that `classify` keeps on its stack
    further_ports: int  # past one input and one output
    states: int
    state_bytes: int
    state_images: int  # bytes of flash, for the states that do not start as one value
    start_flag: bool  # whether a state starts as other than zeros, so that the first call must reset it
    cut_bytes: int = 0  # of the tables that rank inputs
    searches: int = 0  # bytes of code, for the columns that have one of their own
    segments: int = 0  # of `push`
    repeated: int = 0  # bytes of calls of the layers of `calc`, which `push` and `decide` make too
    decides: bool = False
    events: bool = False

    @classmethod
    def of(cls, graph: Graph, lowered: Lowered, classes: Sequence[str]) -> Self:
        scaled = [(each.scaling.mean.size, each.size) for each in graph.inputs if each.scaling]
        scaled += [(each.scaling.scales.size, graph.size(each.tensor)) for each in graph.outputs if each.scaling]
        ranked = [(each.ranking, each.shape[-1], each.size) for each in graph.inputs if each.ranking]
        spread = scaled + [(columns, size) for _, columns, size in ranked]
        states, (output, *others) = lowered.states, lowered.outputs
        holds_output = not others and (states or lowered.scores.storage is output)
        return cls(
            integer=any(tensor.quant for tensor in (*graph.inputs, *graph.output_tensors)),
            columns=tuple(columns for columns, _ in scaled),
            divides=any(columns < size and columns.bit_count() > 1 for columns, size in spread),
            classes=tuple(classes),
            held_output=-(-output.bytes // 8) * 8 + HOLDING_STACK if holds_output else 0,
            further_ports=len(graph.inputs) - 1 + len(others),
            states=len(states),
            state_bytes=state_offsets(states)[-1],
            state_images=sum(state.bytes for state in states if state.fill is None),
            start_flag=any(state.fill != 0 for state in states),
            searches=sum(
                SEARCH_BYTES * n + LEVEL_BYTES * int(each.levels.sum())
                for each, n, size in ranked
                if ranks_unrolled(each, size)
            ),
            cut_bytes=sum(each.cuts.nbytes + narrowest(each.starts).nbytes + n + 12 for each, n, _ in ranked),
        )

    @staticmethod
    def for_push(segments: int, chip: Target) -> Bounds:
        own = PUSH_BYTES + SEGMENT_BYTES * segments
        if chip.isa == "avr":
            return Bounds(code=round(own * AVR_GROWTH), stack=AVR_PUSH_STACK)
        return Bounds(code=round(own * chip.code.density) + MOVING_BYTES, stack=PUSH_STACK)

    def on(self, chip: Target) -> Bounds:
        """What they add to `calc`."""
        is_avr, sizes = chip.isa == "avr", chip.code
        own = INTEGER_API_BYTES if self.integer else FLOAT_API_BYTES
        own += SCALING_BYTES * len(self.columns) + CLASS_NAME_BYTES * bool(self.classes)
        own += RANKING_BYTES * bool(self.cut_bytes) + self.searches * (not is_avr)
        own += PORT_BYTES * self.further_ports + STATE_API_BYTES * bool(self.states) + STATE_BYTES * self.states
        own += DECIDE_BYTES * self.decides + EVENT_BYTES * self.events + self.repeated
        library = sizes.conversion_bytes * self.integer + sizes.division_bytes * self.divides
        passing = PARAMETER_STACK * (self.further_ports + 2 * bool(self.states))
        push = self.for_push(self.segments, chip) if self.segments else Bounds()
        return Bounds(
            code=round(own * (AVR_GROWTH if is_avr else sizes.density)) + library + push.code,
            constants=_class_names_bytes(self.classes, chip)
            + 8 * sum(self.columns)
            + self.state_images
            + self.cut_bytes,
            static=class_names_ram(self.classes, chip) + ALIGNMENT * self.start_flag,
            stack=max(self.held_output, push.stack) + passing + (0 if is_avr else CLASSIFY_STACK + sizes.spill_bytes),
        )


def _class_names_bytes(classes: Sequence[str], chip: Target) -> int:
    each = 1 + (2 if chip.isa == "avr" else 4 + 3)  # the closing zero, a pointer, and what aligns a string
    total = sum(len(name.encode(errors="replace")) + each for name in classes)
    return total + total % 2


def class_names_ram(classes: Sequence[str], chip: Target) -> int:
    """An AVR's plain pointers reach only RAM."""
    return _class_names_bytes(classes, chip) if chip.isa == "avr" else 0


def _sharing_stack(steps: list[Step]) -> int:
    alike = Counter(step.likeness for step in steps if step.may_share)
    return max(step.stack + SHARING_STACK * (alike[step.likeness] > 1) for step in steps) - max(s.stack for s in steps)


def _spill_code(steps: list[Step], chip: Target) -> int:
    """The compiler makes about twice the estimate of a large tile in C."""
    large = (step.code_bytes for step in steps if step.template == "sliding" and step.code_bytes > LARGE_TILE_BYTES)
    return round(sum(large) * chip.code.density)


def bounds(layers: list[Pipeline], functions: PublicFunctions, decision: Pipeline | None = None) -> Bounds:
    """Code that is tuned for no CPU gets the most that any 32-bit one takes."""
    calls = [layers, [decision]] if decision else [layers]  # that are made from different frames
    pipelines = [pipeline for each in calls for pipeline in each]
    steps = [step for pipeline in pipelines for step in pipeline.steps]
    target, found = steps[0].job.target, []
    others = [chip for chip in CPUS.values() if chip.is_tuned and chip.has("words")]
    for chip in [target] if target.is_tuned else others:
        if chip.isa == "avr":
            code = avr_footprint.code_bytes(steps, pipelines)
            stack = max(map(avr_footprint.stack_bytes, calls))
        else:
            code = footprint.word_code_bytes(steps, pipelines, chip, CODE_MARGIN) + _spill_code(steps, chip)
            stack = max(map(footprint.stack_bytes, calls)) + _sharing_stack(steps)
        stack += 0 if target.is_tuned else UNTUNED_STACK
        added = functions.on(chip)
        least_stack = AVR_CONVERSION_STACK if chip.isa == "avr" else CONVERSION_STACK
        found.append(Bounds(code + added.code, added.constants, added.static, max(stack + added.stack, least_stack)))
    return Bounds(*map(max, zip(*found, strict=True)))
