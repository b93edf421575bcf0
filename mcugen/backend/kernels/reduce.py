"""Along one axis: the sum, the least, and where the largest lies."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from mcugen.backend.epilogue import INT32_LIMIT, Epilogue, epilogue_of
from mcugen.backend.kernels.loops import Loop, loop_nest
from mcugen.backend.step import EACH_ROW, Job, Kernel, Parameters, Step
from mcugen.ir.ops import ArgMax, Least, Sum
from mcugen.targets.cost import Cost, Work

VALUE, RESULT = Work(load=1, load_run=1, alu=3, branch=1), Work(store=1, alu=12, branch=1)


@dataclass(frozen=True)
class Reduce(Parameters):
    loops: list[Loop]  # to each result's first value: within a row, or within everything
    by_rows: bool
    along: Loop
    held_type: str  # of the sum, or of the best value so far
    epilogue: Epilogue | None  # None: the result is an index


def offer(job: Job) -> Iterator[Step]:
    op, source, result, quant = job.stage.op, job.stage.inputs[0], job.stage.output, job.stage.quant
    axis = op.axis if isinstance(op, Sum | Least) else len(source.shape) - 1
    by_rows = result.rows > 1 and source.storage.home != "flash"
    strides, count = source.layout.strides, source.shape[axis]
    held_type, epilogue = "int32" if source.quant else "float32", None
    if isinstance(op, Sum) and source.quant and quant:
        largest = count << 8 * source.storage.itemsize
        held_type = "int32" if largest < INT32_LIMIT else "int64"
        epilogue = epilogue_of(job, op.rescale(source.quant, quant), largest)
    elif not isinstance(op, ArgMax):
        epilogue = epilogue_of(job)
    loops, along = (
        loop_nest(result.shape[by_rows:], strides[by_rows:]),
        Loop(count, (math.prod(source.shape[axis + 1 :]),)),
    )
    parameters, cost = (
        Reduce(loops, by_rows, along, held_type, epilogue),
        Cost(source.size * VALUE + result.size * RESULT),
    )
    yield Step(
        job, "reduce", op.kind, parameters, cost, 140 + 30 * job.unrolling, 72, reach=EACH_ROW if by_rows else None
    )


KERNEL = Kernel("reduce", (Sum, Least), offer, constant_inputs=True)
INDEX_KERNEL = Kernel("arg max", (ArgMax,), offer, epilogue=False, constant_inputs=True)
