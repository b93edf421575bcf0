"""Operators that only move values: concatenation, padding, and packing a view."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from mcugen.backend.kernels.loops import Loop, loop_nest, strides_of
from mcugen.backend.step import Job, Kernel, Parameters, Step
from mcugen.ir.ops import Concat, Pad, Reshape
from mcugen.targets.cost import Cost, Work


class Move(NamedTuple):
    """Copies one input. Each loop strides through the input, then the output."""

    start: int  # in the output
    loops: list[Loop]


@dataclass(frozen=True)
class Moves(Parameters):
    moves: list[Move]
    fill: float | None  # for the padding


def offer(job: Job) -> Iterator[Step]:
    op, inputs, result = job.stage.op, job.stage.inputs, job.stage.output
    into, fill, moves = strides_of(result.shape), None, []
    if isinstance(op, Reshape):
        moves.append(Move(0, loop_nest(result.shape, inputs[0].layout.strides, into)))
    elif isinstance(op, Pad):
        fill = int(result.quant.quantize(op.value)) + result.offset if result.quant else op.value
        start = sum(before * stride for (before, _), stride in zip(op.widths, into, strict=True))
        moves.append(Move(start, loop_nest(inputs[0].shape, inputs[0].layout.strides, into)))
    elif isinstance(op, Concat):
        start = 0
        for view in inputs:
            moves.append(Move(start, loop_nest(view.shape, view.layout.strides, into)))
            start += view.shape[op.axis] * into[op.axis]
    cost = Cost(result.size * Work(load=1, load_run=1, store=1, alu=2, branch=1))
    yield Step(job, "moves", "copy", Moves(moves, fill), cost, code_bytes=30 + 50 * len(moves))


KERNEL = Kernel("moves", (Concat, Pad, Reshape), offer, epilogue=False, strides=True, constant_inputs=True)
