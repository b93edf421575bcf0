"""Activations that are not fused into another layer."""

from collections.abc import Iterator

from mcugen.backend.finish import finish
from mcugen.backend.step import EACH_ROW, Job, Step
from mcugen.ir.ops import Activation
from mcugen.ir.ops.activation import KNOT_BITS


def offer(job: Job) -> Iterator[Step]:
    op, source, result = job.stage.op, job.stage.inputs[0], job.stage.output
    step = Step(job, "elementwise", "elementwise", result.size * 12, 50, 16, reach=EACH_ROW)
    if isinstance(op, Activation) and op.table is not None and source.dtype == "int16":
        knots = (op.table.astype("int32") + result.offset).astype(result.dtype)
        step.parameters = {"knots": step.constant("knots", knots), "knot_bits": KNOT_BITS}
    else:
        step.parameters = {"knots": None, "finish": finish(step)}
    yield step
