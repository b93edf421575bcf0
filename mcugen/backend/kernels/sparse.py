"""Dense layers and convolutions on bytes: list a patch's non-zero inputs, then run 8 filters at a time over the list.

Four filters' weights share a word, and three products of overlapping parts of it give their four sums,
as long as each sum fits 24 bits. Longer patches are cut into pieces, which always do.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mcugen.backend.epilogue import Epilogue
from mcugen.backend.kernels.filters import Filters, overlapped, packed, padded, tiled
from mcugen.backend.step import Job, Kernel, Parameters, Routine, Step
from mcugen.backend.storage import Storage, narrowest
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Linear
from mcugen.targets.cost import Cost, Work

TILE = 8  # filters
SUM_BITS = 24
LONGEST_LIST = 4096  # an entry's offset into the weights has 16 bits
PIECES = (256, 128, 64, 32)  # 256 * 255 * 128 < 2**23
BATCHES = (128, 64, 32, 16, 8)  # filters whose sums are in RAM at once
LONGEST_UNROLLED_RUN = 16
HEADER = 2  # words ahead of a list: its length and the sum of its values
# Which field of an input's packed weights each filter has, so that a shift and a mask give four of them as bytes.
FIELDS = {8: range(8), 4: (0, 4, 1, 5, 2, 6, 3, 7), 2: (0, 4, 2, 6, 1, 5, 3, 7)}


class Costs(NamedTuple):
    """Estimated cycles."""

    entry: float  # of a list, in a tile
    tile: float  # its start and end
    listing: float  # of an input
    call: float
    result: float  # finished in C


COSTS = {
    "thumb1": Costs(28, 150, 13, 50, 55),
    "thumb2": Costs(22.3, 68, 7.5, 40, 22),
    "dsp": Costs(14.3, 68, 7.5, 40, 17),
    "riscv": Costs(27, 60, 6, 20, 20),
}


@dataclass(frozen=True)
class Split:
    """How the work for one pixel and group is cut up, to bound its RAM."""

    batch: int  # filters whose sums are made together
    piece: int | None = None  # inputs in a list; None: the whole patch


@dataclass(frozen=True)
class ListInputs(Parameters):
    dtype: str
    at_zero: bool
    skips: bool
    row_bytes: int
    count: int | None


@dataclass(frozen=True)
class SparseTile(Parameters):
    bits: int
    epilogue: Epilogue | None
    stored: int
    adds: bool = False


@dataclass(frozen=True)
class Sparse(Parameters):
    filters: Filters
    batch: int
    piece: int | None
    weights: Storage
    unrolled: Routine | None
    list_inputs: Routine | None
    multiply: Routine | None = None
    table: Storage | None = None
    records: Storage | None = None
    bias: Storage | None = None
    epilogue: Epilogue | None = None


def offer(job: Job) -> Iterator[Step]:
    filters = Filters.of(job.stage)
    if not (filters.rescale and filters.on_bytes and not filters.is_wide):
        return
    epilogue = filters.epilogue(job)
    whole = filters.length <= LONGEST_LIST and filters.sums_fit(SUM_BITS, *filters.source.centered_range)
    everything = -(-filters.group_size // TILE) * TILE
    batches = [everything, *(batch for batch in BATCHES if batch < everything)]
    pieces = [None] * whole + [piece for piece in PIECES if piece < filters.length]
    for bits in {filters.bits, 8}:
        if whole and job.target.isa == "thumb2" and epilogue.fits_tile and filters.pool.area == 1:
            yield _ending_in_tile(job, filters, epilogue, bits)
        by_group = filters.weight.reshape(filters.groups, filters.group_size, -1)
        weights = _packed(padded(by_group, TILE, axis=1).reshape(-1, filters.length), bits)
        for batch, piece in itertools.product(batches, pieces):
            yield _ending_in_c(job, filters, epilogue, bits, weights, Split(batch, piece))


def _costs(job: Job) -> Costs:
    return COSTS["dsp" if job.target.has("dsp") else job.target.isa]


def _packed(weight: Array, bits: int) -> Array:
    """[tiles, inputs, words]: unsigned fields, each weight plus half its range."""
    fields = tiled(weight, TILE)[..., FIELDS[bits]].astype(np.int16) + (1 << bits - 1)
    if bits == 8:
        fields[..., 3::4] -= 128  # a signed top half is an operand of SMLABT as it is
    per_word = min(32 // bits, TILE)
    return packed(fields.reshape(*fields.shape[:2], -1, per_word), bits, np.uint16 if bits == 2 else np.uint32)


def _step(job: Job, filters: Filters, bits: int, weights: Array, split: Split) -> Step:
    isa, source, run = job.target.isa, filters.source, filters.length // filters.runs
    costs, skips = _costs(job), not job.options.constant_time and source.centered_range[0] == 0
    lists = filters.runs * -(-run // split.piece) if split.piece else 1
    rounds = -(-filters.group_size // split.batch)
    listings = rounds if split.piece or filters.pool.area > 1 else 1
    unrolled = not split.piece and filters.placements > 1 and run <= LONGEST_UNROLLED_RUN
    unrolled &= filters.window.size[1] <= source.width
    entries = filters.length * filters.share_on_map * (job.live if skips else 1)
    per_tile = entries * (costs.entry + 2 * (bits < 8)) + lists * costs.tile
    per_listing = filters.length * costs.listing + max(filters.runs, lists) * (10 if unrolled else costs.call)
    per_group = rounds * (lists + 1) * costs.call + listings * per_listing
    cycles = filters.placements * (len(weights) * per_tile + filters.groups * per_group)
    code_bytes = 90 + 140 * (filters.window.area > 1) + 90 * (filters.pool.area > 1) + 60 * bool(split.piece)
    inputs = ListInputs(source.dtype, source.zero == 0, skips, bits, None)
    list_any = Routine("list_inputs", inputs, 190, ("is_skipped",) if skips else ())
    parameters = Sparse(
        filters,
        split.batch,
        split.piece,
        job.constant("weights", weights),
        replace(list_any, parameters=replace(inputs, count=run), code_bytes=0) if unrolled else None,
        list_any if filters.borders_cut_runs or not unrolled else None,
    )
    return Step(
        job,
        "sparse",
        f"sparse {TILE}" + (f", {bits}-bit" if bits < 8 else ""),
        parameters,
        Cost(Work(cycle=cycles)),
        code_bytes + 20 * run * unrolled,
        stack=(136 if isa == "thumb2" else 216) + 72 * (filters.placements > 1),
        helpers=(Routine("list_end"),),
        scratch=(Storage("list", "uint32", HEADER + (split.piece or filters.length)),),
        skips=skips,
        reach=filters.reach,
    )


def _ending_in_tile(job: Job, filters: Filters, epilogue: Epilogue, bits: int) -> Step:
    weights = _packed(overlapped(filters.weight, TILE, filters.groups), bits)
    step, stored = _step(job, filters, bits, weights, Split(filters.group_size)), min(TILE, filters.group_size)
    assert isinstance(step.parameters, Sparse)
    work = step.cost.work + epilogue.tile_work(job.target, filters.result.size, filters.result.size)
    work += Work(cycle=-filters.placements * len(weights) * 2 * TILE)
    if stored <= TILE // 2:  # the second word of weights is left out
        work *= 0.7
    records = job.constant("records", overlapped(epilogue.records(filters.bias), stored, filters.groups))
    multiply = Routine("multiply_list", SparseTile(bits, epilogue.in_tile, stored), 700, ("assembly",))
    parameters = replace(step.parameters, multiply=multiply, table=epilogue.table, records=records)
    return replace(step, parameters=parameters, cost=Cost(work))


def _ending_in_c(job: Job, filters: Filters, epilogue: Epilogue, bits: int, weights: Array, split: Split) -> Step:
    step = _step(job, filters, bits, weights, split)
    assert isinstance(step.parameters, Sparse)
    multiply = Routine("multiply_list", SparseTile(bits, None, TILE, bool(split.piece)), 450, ("assembly",))
    bias = job.constant("bias", narrowest(filters.bias))
    scratch = [Storage(name, "int32", split.batch) for name in ("sums", "largest")[: 1 + (filters.pool.area > 1)]]
    cycles = filters.result.size * (_costs(job).result + 12 * (filters.pool.area - 1))
    return replace(
        step,
        parameters=replace(step.parameters, multiply=multiply, bias=bias, epilogue=epilogue),
        cost=Cost(step.cost.work + Work(cycle=cycles)),
        code_bytes=step.code_bytes + (170 if job.target.isa == "thumb1" else 70),
        scratch=(*step.scratch, *scratch),
    )


KERNEL = Kernel("sparse", (Linear,), offer, needs=("words",))
