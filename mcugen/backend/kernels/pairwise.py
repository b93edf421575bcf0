"""Two tensors, element by element: division, extremes, squared differences, PReLU and powers."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mcugen.backend.epilogue import INT32_LIMIT, Epilogue, Rescaler, epilogue_of, rescaler_of
from mcugen.backend.floats import POWER
from mcugen.backend.kernels.loops import Loop, loop_nest, strides_of
from mcugen.backend.kernels.softmax import MULTIPLY, RECIPROCAL
from mcugen.backend.step import EACH_ROW, Job, Kernel, Parameters, Routine, Step
from mcugen.backend.storage import Storage
from mcugen.ir.numerics import Quant
from mcugen.ir.ops import Divide, Extremum, Power, PRelu, SquaredDifference, fixed_point
from mcugen.targets.cost import Cost, Work

BIT_LENGTH = Routine("bit_length", code_bytes=60)
EACH = Work(load=2, load_run=1, store=1, alu=8, branch=1)


@dataclass(frozen=True)
class Formula(Parameters):
    epilogue: Epilogue
    calls: tuple[Routine, ...] = ()
    product_type: str = "int32"
    rescalers: tuple[Rescaler, ...] = ()  # of a squared difference's inputs, or of a PReLU's two sides
    headroom: int = 0
    reciprocals: Storage | None = None  # by 8-bit divisor
    lengths: Storage | None = None  # in bits, of each byte
    factor: tuple[int, int] = (0, 0)  # a division's multiplier and shift


@dataclass(frozen=True)
class Pairwise(Parameters):
    formula: Formula
    loops: list[Loop]  # through a row, or through everything
    by_rows: bool


def offer(job: Job) -> Iterator[Step]:
    op, inputs, result = job.stage.op, job.stage.inputs, job.stage.output
    by_rows = result.rows > 1 and all(view.rows == result.rows or view.storage.home == "flash" for view in inputs)
    loops = loop_nest(result.shape[by_rows:], *(strides_of(view.shape)[by_rows:] for view in inputs))
    formula = _formula(job, [view.quant for view in inputs if view.quant], job.stage.quant)
    work = EACH + (len(formula.rescalers) + 2 * isinstance(op, Divide)) * Work(wide_multiply=1, alu=6)
    code_bytes = 90 + 30 * len(loops) + 90 * len(formula.rescalers) + 160 * isinstance(op, Divide)
    parameters, reach = Pairwise(formula, loops, by_rows), EACH_ROW if by_rows else None
    yield Step(job, "pairwise", op.kind, parameters, Cost(result.size * work), code_bytes, 120, reach=reach)


def _formula(job: Job, quants: list[Quant], result: Quant | None) -> Formula:
    op = job.stage.op
    if result is None or isinstance(op, Extremum):
        return Formula(epilogue_of(job), (POWER,) * isinstance(op, Power))
    reach = [max(map(abs, view.centered_range)) for view in job.stage.inputs]
    if isinstance(op, PRelu):
        (above, below), largest = op.rescales(quants, result), reach[0] * reach[1]
        sides = rescaler_of(job, above, reach[0], negatives=False), rescaler_of(job, below, largest)
        return Formula(epilogue_of(job), (), _holding(largest), sides)
    if isinstance(op, SquaredDifference):
        headroom, *to_common, to_result = op.rescales(quants, result)
        terms = tuple(rescaler_of(job, to_common[side], reach[side] << headroom) for side in (0, 1))
        largest = ((sum(reach) << headroom) // 2 + 2) ** 2
        return Formula(epilogue_of(job, to_result, largest), (), _holding(largest), terms, headroom)
    assert isinstance(op, Divide)
    if any(quant.dtype == "int16" for quant in quants):
        return Formula(epilogue_of(job), (RECIPROCAL, BIT_LENGTH), factor=op.rescale(quants, result))
    table = job.constant("reciprocals", op.reciprocals(np.arange(1, reach[1] + 1)).astype(np.int32))
    lengths = job.constant("lengths", fixed_point.bit_length(np.arange(max(reach) + 1)).astype(np.uint8))
    return Formula(epilogue_of(job), (MULTIPLY,), reciprocals=table, lengths=lengths, factor=op.rescale(quants, result))


def _holding(largest: int) -> str:
    return "int32" if largest < INT32_LIMIT else "int64"


KERNEL = Kernel("pairwise", (Divide, Extremum, Power, PRelu, SquaredDifference), offer, constant_inputs=True)
