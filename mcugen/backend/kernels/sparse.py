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
from mcugen.backend.step import Helper, Job, Kernel, Parameters, Routine, Step
from mcugen.backend.storage import Storage, narrowest
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Linear
from mcugen.targets.cost import Work

TILE = 8  # filters
SUM_BITS = 24
LONGEST_LIST = 4096  # an entry's offset into the weights has 16 bits
PIECES = (256, 128, 64, 32)  # 256 * 255 * 128 < 2**23
BATCHES = (128, 64, 32, 16, 8)  # filters whose sums are in RAM at once
STRIPS, UNROLLS = (8, 32), (4, 8, 16)
LONGEST_UNROLLED_RUN = 16
HEADER = 2  # words ahead of a list: its length and the sum of its values
# Which field of an input's packed weights each filter has, so that a shift and a mask give four of them as bytes.
FIELDS = {8: range(8), 4: (0, 4, 1, 5, 2, 6, 3, 7), 2: (0, 4, 2, 6, 1, 5, 3, 7)}

ENTRY = Work(mac=6, load=3, load_run=2, alu=2)  # of a list, in a tile
ITERATION = Work(alu=2, branch=1)
TILE_ENDS = Work(alu=36, load=8, load_run=4, store=8, spill=17, branch=4)  # its parts are started and taken apart
LISTING = Work(load=1, load_run=0.5, store=1, alu=3.5, branch=0.5, spill=1)  # of an input
CALL = Work(call=1, branch=4, alu=2)


class Cut(NamedTuple):
    """As in `Sparse`."""

    batch: int
    piece: int | None
    strip: int | None


@dataclass(frozen=True)
class ListInputs(Parameters):
    dtype: str
    at_zero: bool
    skips: bool
    row_bytes: int
    count: int | None = None  # None: it is an argument


@dataclass(frozen=True)
class SparseTile(Parameters):
    bits: int
    epilogue: Epilogue | None  # None: it gives sums
    stored: int  # filters of the tile that exist
    adds: bool  # to the sums of earlier pieces
    unroll: int = 4  # entries in an iteration of Thumb-2's loop
    bias_type: str | None = None  # where only the biases differ: the rest of their record is then passed


@dataclass(frozen=True)
class Sparse(Parameters):
    filters: Filters
    batch: int  # filters whose sums are made together
    piece: int | None  # inputs in a list; None: the whole patch
    strip: int | None  # neighbouring pixels that share a list, in which each one's patch is a stretch
    weights: Storage
    list_run: Routine | None  # unrolled, for a whole run
    list_any: Routine | None
    multiply: Routine
    epilogue: Epilogue
    bias: Storage  # or the records, where the tile applies the epilogue
    shared: tuple[int, ...] = ()  # the rest of the record, where the tile has a `bias_type`


def offer(job: Job) -> Iterator[Step]:
    filters = Filters.of(job.stage)
    if not (filters.rescale and filters.on_bytes and not filters.is_wide):
        return
    epilogue = filters.epilogue(job)
    if filters.placements == 1 and job.target.assembly_guard and (plain := replace(epilogue, line=None)).fits_tile:
        epilogue = plain  # few results gain little from a line, whose shift would keep layers from sharing a tile
    whole = filters.length <= LONGEST_LIST and filters.sums_fit(SUM_BITS, *filters.source.centered_range)
    everything = -(-filters.group_size // TILE) * TILE
    batches = [everything, *(batch for batch in BATCHES if batch < everything)]
    pieces = [None] * whole + [piece for piece in PIECES if piece < filters.length]
    in_tile = whole and job.target.isa != "thumb1" and epilogue.fits_tile and filters.pool.area == 1
    for bits, strip in itertools.product({filters.bits, 8}, [None, *_strips(filters) * whole]):
        weight = filters.weight.swapaxes(1, 2) if strip else filters.weight
        if in_tile:
            weights = _packed(overlapped(weight, TILE, filters.groups), bits)
            for unroll in UNROLLS if job.target.assembly_guard else UNROLLS[:1]:
                tile = SparseTile(bits, epilogue.in_tile, min(TILE, filters.group_size), False, unroll)
                yield _step(job, filters, epilogue, tile, weights, Cut(filters.group_size, None, strip))
        by_group = weight.reshape(filters.groups, filters.group_size, -1)
        weights = _packed(padded(by_group, TILE, axis=1).reshape(-1, filters.length), bits)
        for batch, piece in [(everything, None)] if strip else itertools.product(batches, pieces):
            tile = SparseTile(bits, None, TILE, bool(piece))
            yield _step(job, filters, epilogue, tile, weights, Cut(batch, piece, strip))


def _columns(filters: Filters, strip: int) -> int:
    return (strip - 1) * filters.window.stride[1] + filters.window.size[1]


def _strips(filters: Filters) -> list[int]:
    """Where neighbouring patches overlap. Their inputs are listed column by column, and so are the weights."""
    window = filters.window
    if filters.groups > 1 or filters.pool.area > 1 or not window.stride[1] < window.span[1] == window.size[1]:
        return []
    strips = sorted({min(strip, filters.result.width) for strip in STRIPS} - {1})
    return [strip for strip in strips if _columns(filters, strip) * filters.length // window.size[1] <= LONGEST_LIST]


def _packed(weight: Array, bits: int) -> Array:
    """[tiles, inputs, words]: unsigned fields, each weight plus half its range."""
    fields = tiled(weight, TILE)[..., FIELDS[bits]].astype(np.int16) + (1 << bits - 1)
    if bits == 8:
        fields[..., 3::4] -= 128  # a signed top half is an operand of SMLABT as it is
    per_word = min(32 // bits, TILE)
    return packed(fields.reshape(*fields.shape[:2], -1, per_word), bits, np.uint16 if bits == 2 else np.uint32)


def _step(job: Job, filters: Filters, epilogue: Epilogue, tile: SparseTile, weights: Array, cut: Cut) -> Step:
    (batch, piece, strip), target, source, pooled = cut, job.target, filters.source, filters.pool.area > 1
    run = filters.depth if strip else filters.length // filters.runs
    skips = not job.options.constant_time and source.centered_range[0] == 0
    unrolled = not piece and filters.placements > 1 and run <= LONGEST_UNROLLED_RUN
    unrolled &= filters.window.size[1] <= source.width
    lists, batches = filters.runs * -(-run // piece) if piece else 1, -(-filters.group_size // batch)
    entries = filters.length * filters.share_on_map * (job.live if skips else 1)
    unpacking = Work(alu=2 * (tile.bits < 8) + 2 * (not target.has("dsp")) + 7 * (not target.assembly_guard))
    per_tile = (
        entries * (ENTRY + unpacking + ITERATION * (1 / tile.unroll))
        + lists * TILE_ENDS
        + Work(store=-2 * TILE * bool(tile.epilogue))
    )
    per_listing = filters.length * LISTING + max(filters.runs, lists) * (Work(alu=10) if unrolled else CALL)
    listed = piece or filters.length
    if strip:
        taps = _columns(filters, strip) * filters.window.size[0]
        listed, per_tap = taps * run, run * LISTING + (Work(alu=12) if unrolled else CALL + Work(alu=8))
        per_listing = per_tap * (taps / strip) + Work(load=4, store=4, alu=10)
    per_group = batches * (lists + 1) * CALL + (batches if piece or pooled else 1) * per_listing
    work = filters.placements * (len(weights) * per_tile + filters.groups * per_group)
    code_bytes = (
        90 + 140 * (filters.window.area > 1) + 90 * pooled + 60 * bool(piece) + 20 * run * unrolled + 80 * bool(strip)
    )
    scratch = [Storage("list", "uint32", HEADER + listed)]
    scratch += [Storage("marks", "uint32", 2 * _columns(filters, strip) + 2)] if strip else []
    shared: tuple[int, ...] = ()
    if tile.epilogue:
        work += epilogue.tile_work(target, filters.result.size, filters.result.size)
        work *= 0.7 if tile.stored <= TILE // 2 else 1  # the second word of weights is left out
        records = overlapped(epilogue.records(filters.bias), tile.stored, filters.groups)
        if not np.ptp(records[:, 1:], axis=0).any():
            shared, records = tuple(records[0, 1:].tolist()), narrowest(records[:, 0])
            tile, work = replace(tile, bias_type=records.dtype.name), work + Work(load=-filters.result.size)
        bias = job.constant("records", records)
        epilogue = replace(epilogue, rescaler=None)
    else:
        work += filters.result.size * (epilogue.work + (filters.pool.area - 1) * Work(alu=12))
        bias = job.constant("bias", narrowest(filters.bias))
        scratch += [Storage(name, "int32", batch) for name in ("sums", "largest")[: 1 + pooled]]
        code_bytes += 170 if target.isa == "thumb1" else 70

    inputs = ListInputs(source.dtype, source.zero == 0, skips, tile.bits)
    helpers: tuple[Helper, ...] = ("is_skipped", "settle") * skips
    list_run = Routine("list_inputs", replace(inputs, count=run), 0, helpers, f"list_{run}") if unrolled else None
    list_any = (
        Routine("list_inputs", inputs, 190, helpers)
        if (filters.borders_cut_runs and not strip) or not unrolled
        else None
    )
    symbol = f"multiply_list_{tile.stored}x1_w{tile.bits}"
    multiply = Routine("multiply_list", tile, 480 + 50 * tile.unroll if tile.epilogue else 450, ("assembly",), symbol)
    stored = job.constant("weights", weights)
    return Step(
        job,
        "sparse",
        f"sparse {TILE}" + f", {tile.bits}-bit" * (tile.bits < 8) + ", by columns" * bool(strip),
        Sparse(filters, batch, piece, strip, stored, list_run, list_any, multiply, epilogue, bias, shared),
        filters.cost(work, multiply.code_bytes, weights, filters.placements * entries / filters.length),
        code_bytes,
        stack=(136 if target.isa == "thumb2" else 216) + 72 * (filters.placements > 1),
        helpers=(Routine("list_end"),),
        scratch=tuple(scratch),
        skips=skips,
        reach=filters.reach,
    )


KERNEL = Kernel("sparse", (Linear,), offer, needs=("words",))
