"""Activations that are not fused into another layer."""

from collections.abc import Iterator
from dataclasses import dataclass

from mcugen.backend.epilogue import LOOK_UP, Epilogue, epilogue_of
from mcugen.backend.step import EACH_ROW, Job, Kernel, Parameters, Step
from mcugen.backend.storage import Storage
from mcugen.ir.ops import Activation, Clip
from mcugen.ir.ops.activation import KNOT_BITS, OCTAVE_BITS
from mcugen.targets.cost import Cost, Work

SHORTEST_UNROLLED = 24  # elements of a row


@dataclass(frozen=True)
class Elementwise(Parameters):
    epilogue: Epilogue | None = None
    knots: Storage | None = None  # in its place, for int16: the ends of straight pieces
    knot_bits: int = KNOT_BITS
    octave_bits: int | None = None  # where the knots lie by octaves
    unrolled: int = 1


def offer(job: Job) -> Iterator[Step]:
    op, source, result = job.stage.op, job.stage.inputs[0], job.stage.output
    if not op.pointwise:
        return
    is_long = source.quant and source.storage.home != "flash" and source.row_size >= SHORTEST_UNROLLED
    if isinstance(op, Activation) and op.table is not None and source.dtype == "int16":
        knots = (op.table.astype("int32") + result.offset).astype(result.dtype)
        octave_bits, unrolled = (OCTAVE_BITS, 1) if op.by_octaves else (None, job.unrolling if is_long else 1)
        parameters = Elementwise(knots=job.constant("knots", knots), octave_bits=octave_bits, unrolled=unrolled)
    else:
        parameters = Elementwise(epilogue_of(job), unrolled=job.unrolling if is_long else 1)
    cost = Cost(result.size * (LOOK_UP + Work(alu=3)))
    yield Step(
        job,
        "elementwise",
        "elementwise",
        parameters,
        cost,
        code_bytes=20 + (70 if parameters.knots else 30) * parameters.unrolled + 60 * bool(parameters.octave_bits),
        stack=16,
        reach=EACH_ROW,
    )


KERNEL = Kernel("elementwise", (Activation, Clip), offer, constant_inputs=True)
