"""Layer norm and L2 normalisation, along the last axis."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mcugen.backend.epilogue import INT32_LIMIT, Epilogue, epilogue_of
from mcugen.backend.floats import square_root
from mcugen.backend.kernels.softmax import MULTIPLY, Coefficients
from mcugen.backend.step import EACH_ROW, Job, Kernel, Parameters, Routine, Step
from mcugen.backend.storage import Storage
from mcugen.ir.numerics import Array
from mcugen.ir.ops import L2Normalize, LayerNorm, fixed_point
from mcugen.ir.ops.layer_norm import SHORT_SCORE, NormTerms
from mcugen.targets.cost import Cost, Work

ROOT = Routine("fixed_reciprocal_root", Coefficients((fixed_point.LOG.root_half,)), 280, (MULTIPLY,))
VALUE, ROW = Work(load=4, load_run=2, store=1, mac=3, alu=10, branch=2), Work(wide_multiply=24, alu=120, call=1)


@dataclass(frozen=True)
class Normalize(Parameters):
    epilogue: Epilogue
    squares_type: str
    gains: Storage | float = 1  # a number is the same for all channels
    offsets: Storage | float = 0
    terms: NormTerms | None = None
    short_score: int = SHORT_SCORE
    steps: tuple[int | None, int] = (None, 0)  # of an L2 result in 1, as any factor and a power of two


def offer(job: Job) -> Iterator[Step]:
    op, source, quant = job.stage.op, job.stage.inputs[0], job.stage.quant

    def shared(role: str, values: Array) -> Storage | float:
        return values[0].item() if np.all(values == values[0]) else job.constant(role, values)

    epilogue, squares_type = epilogue_of(job), "float32"
    if source.quant:
        squares_type = "int32" if source.channels << 16 * source.storage.itemsize < INT32_LIMIT else "int64"
    if isinstance(op, LayerNorm):
        terms = op.terms(source.quant, quant) if source.quant and quant else None
        gains, offsets = (terms.gains, terms.offsets) if terms else np.array([op.gain, op.offset], np.float32)
        parameters = Normalize(epilogue, squares_type, shared("gains", gains), shared("offsets", offsets), terms)
    else:
        parameters = Normalize(epilogue, squares_type, steps=fixed_point.steps_in_one(quant) if quant else (None, 0))
    cost, helpers = (
        Cost(source.size * VALUE + source.size // source.channels * ROW),
        (ROOT if quant else square_root(job.target),),
    )
    yield Step(
        job,
        op.kind,
        op.kind.replace("_", " "),
        parameters,
        cost,
        440 + 16 * job.unrolling,
        152,
        helpers,
        reach=EACH_ROW,
    )


KERNEL = Kernel("normalize", (LayerNorm, L2Normalize), offer)
