"""Additions and products of two tensors, four elements at a time; and activations and rescaling, sixteen at a time."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mcugen.backend.epilogue import Rescaler
from mcugen.backend.kernels import binary
from mcugen.backend.kernels.binary import Combination
from mcugen.backend.kernels.helium import lanes
from mcugen.backend.kernels.helium.lanes import INSTRUCTION_BYTES, SUMS, LaneEpilogue, rescale_instructions, vectors_in
from mcugen.backend.kernels.loops import Loop
from mcugen.backend.step import EACH_ROW, Job, Kernel, Parameters, Routine, Step
from mcugen.backend.storage import Storage
from mcugen.ir.ops import Activation, Add, Clip, Multiply
from mcugen.targets.cost import Cost, Work


@dataclass(frozen=True)
class Combine(Parameters):
    """A routine that gets its numbers from a table, so that layers share it."""

    sign: str
    dtypes: tuple[str, ...]
    moves: tuple[int, ...]  # for each input, 0 where one value of it serves for all
    blends: bool  # two gains, an offset and a shift; otherwise three zero points, then each multiplier and shift
    terms: tuple[Rescaler, ...]
    headroom: int
    epilogue: LaneEpilogue  # without its zero point


@dataclass(frozen=True)
class Combined(Parameters):
    combine: Routine
    numbers: Storage
    loops: list[Loop] | None  # of which the routine is the last; None: row by row
    table: Storage | None
    look_up: Routine | None


@dataclass(frozen=True)
class LookedUp(Parameters):
    table: Storage  # by the input's byte, taken as unsigned
    look_up: Routine = lanes.LOOK_UP


def offer_binary(job: Job) -> Iterator[Step]:
    inputs, result = job.stage.inputs, job.stage.output
    if not lanes.holds_bytes(*inputs, result):
        return
    scalar = next(binary.offer(job))
    plain = scalar.parameters
    assert isinstance(plain, Combination)
    rescalers = [each for each in (plain.epilogue.rescaler, *plain.terms) if each]
    if plain.loops == [] or any(each.product == "wide" for each in rescalers):
        return
    run, moves = (plain.loops[-1].size, plain.loops[-1].strides[:2]) if plain.loops else (result.row_size, (1, 1))
    if blend := plain.blend:  # its offset has the zero point
        numbers, arithmetic = [*blend.gains, blend.offset, -blend.shift], 3
        reach = float((256 * sum(map(abs, blend.gains)) + abs(blend.offset)) >> blend.shift)
    else:
        numbers = [*(view.zero for view in inputs), plain.epilogue.zero, *itertools.chain(*map(_factor, rescalers))]
        reach, arithmetic = math.inf, 4 + sum(1 + rescale_instructions(term) for term in plain.terms)
    rescaler, table = plain.epilogue.rescaler, plain.epilogue.table
    epilogue = LaneEpilogue.of(replace(plain.epilogue, rescaler=rescaler and lanes.bare(rescaler), zero=0), reach)
    dtypes, terms = tuple(view.dtype for view in inputs), tuple(map(lanes.bare, plain.terms))
    combine = Combine(plain.sign, dtypes, moves, bool(blend), terms, plain.headroom, epilogue)
    iteration = epilogue.work(1) + Work(vector=2 + arithmetic, alu=1)
    work = Work(call=1, alu=12) + vectors_in(run, SUMS) * iteration + bool(table) * lanes.look_up_work(run)
    code_bytes = 28 + INSTRUCTION_BYTES * int(iteration.instructions)
    routine = Routine("helium_combine", combine, code_bytes, ("assembly",), f"{job.stage.op.kind}_bytes")
    constant = job.constant("numbers", np.array(numbers, np.int32))
    parameters = Combined(routine, constant, plain.loops, table, lanes.LOOK_UP if table else None)
    cost = Cost(result.size // run * work)
    yield Step(job, "helium_binary", f"helium {scalar.kernel}", parameters, cost, 60, 88, reach=scalar.reach)


def _factor(rescaler: Rescaler) -> tuple[int, int]:
    """The multiplier, and the shift to the left."""
    assert isinstance(rescaler.multiplier, int) and isinstance(rescaler.shift, int)
    return rescaler.multiplier, -rescaler.shift


def offer(job: Job) -> Iterator[Step]:
    stage, source, result = job.stage, job.stage.inputs[0], job.stage.output
    if not (stage.op.pointwise and lanes.holds_bytes(source, result)):
        return
    parameters, cost = LookedUp(lanes.table_of(job)), Cost(result.rows * lanes.look_up_work(result.row_size))
    yield Step(job, "helium_elementwise", "helium elementwise", parameters, cost, 50, 32, reach=EACH_ROW)


BINARY_KERNEL = Kernel("helium binary", (Add, Multiply), offer_binary, needs=("mve",), constant_inputs=True)
KERNEL = Kernel("helium elementwise", (Activation, Clip), offer, needs=("mve",))
