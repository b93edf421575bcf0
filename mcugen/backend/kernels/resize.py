"""Bilinear resizing: four weights for each pixel serve all of its channels."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mcugen.backend.kernels.copies import LOOP, WORD_BYTES, takes_words, word_routine
from mcugen.backend.kernels.lookup import Lookup, RowReach
from mcugen.backend.step import Job, Kernel, Parameters, Step
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Resize
from mcugen.ir.ops.resize import FRACTION_BITS, fixed_positions
from mcugen.targets.cost import Cost, Work

LANE_BITS = 8  # of the weights, up to which a byte's sum fits half a word
PIXEL = Work(load=1, load_run=1, alu=14, spill=3)


@dataclass(frozen=True)
class Positions(Parameters):
    lookup: Lookup
    bits: int  # of the fraction; 0 in floats
    mixes: bool  # whether any lies between two


@dataclass(frozen=True)
class Bilinear(Parameters):
    rows: Positions
    columns: Positions
    sum_type: str
    lanes: bool  # four channels at a time, in the halves of two words


def offer(job: Job) -> Iterator[Step]:
    op, source, result = job.stage.op, job.stage.inputs[0], job.stage.output
    assert isinstance(op, Resize)
    rows, columns = _positions(job, "rows", op.rows), _positions(job, "columns", op.columns)
    bits, taps = rows.bits + columns.bits, (1 + rows.mixes) * (1 + columns.mixes)
    sum_type = "float32" if not source.quant else "int32" if bits + 8 * source.storage.itemsize < 32 else "int64"
    lanes = bool(source.quant and source.quant.dtype == "int8" and 0 < bits <= LANE_BITS)
    lanes &= result.channels % WORD_BYTES == 0 and all(takes_words(job, view, []) for view in (source, result))
    tap = Work(load=1, load_run=1, spill=1) + (Work(mac=1) if source.quant else Work(float_mac=1))
    each = LOOP + Work(store=1, alu=5) + taps * tap
    each = (each + Work(alu=8) + taps * Work(mac=1, alu=3)) * (1 / WORD_BYTES) if lanes else each
    at = fixed_positions(op.rows) / (1 << FRACTION_BITS) if source.quant else op.rows.astype(np.float32)
    reach = RowReach.of(np.floor(at).astype(np.int64), np.ceil(at).astype(np.int64), source.rows)
    yield Step(
        job,
        "resize",
        "bilinear" + ", lanes" * lanes,
        Bilinear(rows, columns, sum_type, lanes),
        Cost(result.size * each + result.rows * result.width * PIXEL),
        code_bytes=72
        + rows.lookup.code_bytes
        + columns.lookup.code_bytes
        + taps * (50 if sum_type == "int32" and not lanes else 80),
        stack=64 + taps * (12 if sum_type == "int32" else 20),
        helpers=(word_routine(job),) * lanes,
        reach=reach.window,
        upsampling=reach.upsampling,
    )


def _positions(job: Job, role: str, positions: Array) -> Positions:
    if job.stage.output.quant:
        fixed = fixed_positions(positions)
        spare = int(np.gcd.reduce(fixed, initial=1 << FRACTION_BITS)).bit_length() - 1
        return Positions(Lookup.of(job, role, fixed >> spare), FRACTION_BITS - spare, spare < FRACTION_BITS)
    if np.any(positions % 1):
        return Positions(Lookup(table=job.constant(role, positions.astype(np.float32))), 0, True)
    return Positions(Lookup.of(job, role, positions), 0, False)


KERNEL = Kernel("resize", (Resize,), offer, epilogue=False)
