"""Dense layers and convolutions on bytes: list a patch's non-zero inputs, then run 8 filters at a time over the list.

Four filters' weights share a word, and three products of overlapping parts of it give their four sums,
as long as each sum fits 24 bits. Longer patches are cut into pieces, which always do.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mcugen.backend.finish import finish, scaler
from mcugen.backend.kernels.channel_numbers import can_end, ending_cycles, ending_of
from mcugen.backend.kernels.filters import Filters, overlapped, packed, padded, tiled
from mcugen.backend.step import Job, Step
from mcugen.backend.storage import narrowest
from mcugen.ir.numerics import Array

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


def offer(job: Job) -> Iterator[Step]:
    filters = Filters.of(job.stage)
    if not (filters.rescale and filters.on_bytes and not filters.is_wide):
        return
    whole = filters.length <= LONGEST_LIST and filters.sums_fit(SUM_BITS, *filters.source.centered_range)
    everything = -(-filters.group_size // TILE) * TILE
    batches = [everything, *(batch for batch in BATCHES if batch < everything)]
    pieces = [None] * whole + [piece for piece in PIECES if piece < filters.length]
    for bits in {filters.bits, 8}:
        if whole and job.target.isa == "thumb2" and can_end(filters) and filters.pool.area == 1:
            yield _ending_in_tile(job, filters, bits)
        by_group = filters.weight.reshape(filters.groups, filters.group_size, -1)
        weights = _packed(padded(by_group, TILE, axis=1).reshape(-1, filters.length), bits)
        for batch, piece in itertools.product(batches, pieces):
            yield _ending_in_c(job, filters, bits, weights, Split(batch, piece))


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
    step = Step(
        job,
        "sparse",
        f"sparse {TILE}" + (f", {bits}-bit" if bits < 8 else ""),
        cycles=filters.placements * (len(weights) * per_tile + filters.groups * per_group),
        code_bytes=90 + 140 * (filters.window.area > 1) + 90 * (filters.pool.area > 1) + 60 * bool(split.piece),
        stack=(136 if isa == "thumb2" else 216) + 72 * (filters.placements > 1),
        skips=skips,
        reach=filters.reach,
    )
    step.code_bytes += 20 * run * unrolled
    step.reserve("list", "uint32", HEADER + (split.piece or filters.length))
    step.routine("list_end")
    kind = {"dtype": source.dtype, "at_zero": source.zero == 0, "skips": skips, "row_bytes": bits}
    any_length = filters.borders_cut_runs or not unrolled
    step.parameters = {
        "filters": filters,
        "batch": split.batch,
        "piece": split.piece,
        "finish": finish(step),
        "weights": step.constant("weights", weights),
        "unrolled": step.routine("list_inputs", **kind, count=run) if unrolled else None,
        "list_inputs": step.routine("list_inputs", 190, **kind, count=None) if any_length else None,
    }
    return step


def _ending_in_tile(job: Job, filters: Filters, bits: int) -> Step:
    weights = _packed(overlapped(filters.weight, TILE, filters.groups), bits)
    step, stored = _step(job, filters, bits, weights, Split(filters.group_size)), min(TILE, filters.group_size)
    ending, numbers = ending_of(step, filters, step.parameters["finish"], filters.bias)
    step.cycles += ending_cycles(job.target, filters, step.parameters["finish"], ending)
    step.cycles -= filters.placements * len(weights) * 2 * TILE
    if stored <= TILE // 2:  # the second word of weights is left out
        step.cycles *= 0.7
    step.parameters["numbers"] = step.constant("numbers", overlapped(numbers, stored, filters.groups))
    step.parameters["multiply"] = step.routine("multiply_list", 700, bits=bits, ending=ending, stored=stored)
    return step


def _ending_in_c(job: Job, filters: Filters, bits: int, weights: Array, split: Split) -> Step:
    assert filters.rescale
    step = _step(job, filters, bits, weights, split)
    step.cycles += filters.result.size * (_costs(job).result + 12 * (filters.pool.area - 1))
    step.code_bytes += 170 if job.target.isa == "thumb1" else 70
    step.reserve("sums", "int32", split.batch)
    if filters.pool.area > 1:
        step.reserve("largest", "int32", split.batch)
    step.parameters |= {
        "numbers": None,
        "bias": step.constant("bias", narrowest(filters.bias)),
        "scaler": scaler(step, filters.rescale, filters.largest_sum, step.parameters["finish"].keeps_negatives),
        "multiply": step.routine("multiply_list", 450, bits=bits, ending=None, stored=TILE, adds=bool(split.piece)),
    }
    return step
