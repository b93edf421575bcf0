"""Large dense layers for SMLAD: three products give four filters' sums.

Two words hold four filters' weights for two inputs, as a + 256 b and c + 256 d. Two instructions make b + 256 c of
them, where unpacking would take two and need a fourth product. As in `chains`, the three sums give all four.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mcugen.backend.epilogue import Epilogue
from mcugen.backend.kernels.chains_tile import SUM_BITS
from mcugen.backend.kernels.filters import Filters, overlapped, packed
from mcugen.backend.kernels.pairs import QUAD
from mcugen.backend.step import Job, Kernel, Parameters, Routine, Step
from mcugen.backend.storage import Storage
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Linear
from mcugen.targets.cost import Work

TILE = 8  # filters
UNROLLS = (2, 5)  # quads
LEAST_QUADS = 10
QUAD_WORK, QUAD_BYTES = Work(load=9, load_run=4, alu=10, mac=12), 116  # in a tile
ITERATION, TILE_ENDS = Work(alu=3, branch=1), Work(load=10, load_run=8, alu=24, branch=1)
TOTALLING = Work(load=1, load_run=1, alu=2, branch=1)  # of a quad


@dataclass(frozen=True)
class LinkedTile(Parameters):
    quads: int
    unroll: int
    overlap: int  # inputs that the last quad shares with the one before
    dtype: str
    epilogue: Epilogue

    @property
    def iterations(self) -> int:
        return (self.quads - bool(self.overlap)) // self.unroll

    @property
    def rest(self) -> int:
        return self.quads - self.iterations * self.unroll


@dataclass(frozen=True)
class Linked(Parameters):
    filters: Filters
    multiply: Routine
    table: Storage | None
    weights: Storage


def offer(job: Job) -> Iterator[Step]:
    filters = Filters.of(job.stage)
    window, length, epilogue = filters.window, filters.length, filters.on_bytes and filters.epilogue(job)
    whole_input = length == filters.source.size and window.span == window.size and not any(window.padding)
    if not (epilogue and epilogue.fits_tile and whole_input and filters.count >= TILE and length >= QUAD * LEAST_QUADS):
        return
    if filters.largest_sum >= 1 << SUM_BITS - 1 or filters.weight.min() == -128 or filters.source.wraps:
        return
    overlap, quads = -length % QUAD, -(-length // QUAD)
    flat = np.insert(filters.weight.reshape(filters.count, -1), [length - length % QUAD] * overlap, 0, axis=1)
    weights = _stream(flat, epilogue.records(filters.bias_for(filters.source.zero)), epilogue)
    for unroll in UNROLLS:
        tile = LinkedTile(quads, unroll, overlap, filters.source.dtype, epilogue.in_tile)
        work = (
            len(weights) * (quads * QUAD_WORK + tile.iterations * ITERATION + TILE_ENDS)
            + quads * TOTALLING
            + Work(call=1)
        )
        work += epilogue.tile_work(job.target, filters.count, filters.count)
        code_bytes = 400 + QUAD_BYTES * (unroll + tile.rest)
        multiply = Routine("multiply_linked", tile, code_bytes, ("assembly",), f"multiply_linked_k{QUAD * quads}")
        parameters = Linked(filters, multiply, epilogue.table, job.constant("weights", weights))
        cost = filters.cost(work, QUAD_BYTES * unroll, weights, 1)
        yield Step(job, "linked", f"linked {TILE}", parameters, cost, 40, 88)


def _stream(flat: Array, records: Array, epilogue: Epilogue) -> Array:
    """For each tile: its six starting values, its weights, then each filter's rescale.

    The first of four filters is stored 128 higher, so that it borrows nothing from the second.
    """
    fields = overlapped(flat, TILE).astype(np.int64).reshape(-1, 2, 2, 2, flat.shape[1] // QUAD, 2, 2)
    fields[:, :, 0, 0] += 128
    # [tiles, quads, 2, fours, pairs of filters]: a quad's inputs 0 and 2 are one operand, and 1 and 3 the other.
    weights = packed(packed(fields.transpose(0, 4, 6, 1, 2, 5, 3), 8, np.uint16), 16, np.uint32)
    records = overlapped(records, TILE).astype(np.int64).reshape(len(weights), 2, 4, 3)
    records[..., 2] <<= 8 * bool(epilogue.line)  # as the sums are
    starts = records[:, :, :3, 0] + 256 * records[:, :, 1:, 0]
    return np.hstack([part.reshape(len(weights), -1) for part in (starts, weights, records[..., 1:])]).astype(np.int32)


KERNEL = Kernel("linked", (Linear,), offer, needs=("dsp",), isa="thumb2")
