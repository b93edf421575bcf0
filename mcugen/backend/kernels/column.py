"""Filters that each read one channel, for a result one pixel wide: four channels to a word, two taps to an SMLAD.

A stream's step has no neighbouring pixels with which to share its loads.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mcugen.backend.epilogue import Epilogue
from mcugen.backend.kernels.filters import Filters, padded
from mcugen.backend.step import Job, Kernel, Parameters, Routine, Step
from mcugen.backend.storage import Storage
from mcugen.ir.ops import Linear
from mcugen.targets.cost import Cost, Work

LANES, MOST_TAPS, MOST_CHANNELS = 4, 62, 65532
PAIR = Work(load=6, load_run=1, alu=11, mac=4, branch=1)  # of taps, in each lane
GROUP = Work(load=6, load_run=2, store=1, alu=4, branch=1)
TAP = Work(store=1, alu=6, branch=1)  # to find its row
TILE_BYTES = 260


@dataclass(frozen=True)
class ColumnTile(Parameters):
    pairs: int  # of taps
    channels: int
    dtype: str
    epilogue: Epilogue


@dataclass(frozen=True)
class ColumnParameters(Parameters):
    filters: Filters
    routine: Routine
    table: Storage | None
    weights: Storage  # words: [channels / 4, pairs of taps, 2], each with 2 taps of 2 channels
    records: Storage


def offer(job: Job) -> Iterator[Step]:
    filters = Filters.of(job.stage)
    window, result = filters.window, filters.result
    is_depthwise = filters.depth == filters.group_size == filters.pool.area == 1 and filters.count % LANES == 0
    if not (is_depthwise and filters.on_bytes and result.width == 1 and not any(window.padding)):
        return
    if window.area > MOST_TAPS or filters.count > MOST_CHANNELS or not (epilogue := filters.epilogue(job)).fits_tile:
        return
    taps = padded(filters.weight.reshape(filters.count, -1), 2, axis=1)
    pairs = taps.shape[1] // 2
    by_word = taps.reshape(-1, 2, 2, pairs, 2).transpose(0, 3, 1, 4, 2)
    weights = job.constant("weights", np.ascontiguousarray(by_word, np.int8).reshape(-1).view("<u4"))
    records = job.constant("records", epilogue.records(filters.bias_for(filters.source.zero)))
    tile = ColumnTile(pairs, filters.count, filters.source.dtype, epilogue.in_tile)
    routine = Routine("column_tile", tile, TILE_BYTES, ("assembly",), f"column_{2 * pairs}x{filters.count}")
    row = filters.count // LANES * (GROUP + pairs * PAIR) + window.area * TAP + Work(call=1, alu=20)
    work, read = (
        result.rows * row + epilogue.tile_work(job.target, result.size, result.size),
        weights.bytes + records.bytes,
    )
    yield Step(
        job,
        "column",
        "column",
        ColumnParameters(filters, routine, epilogue.table, weights, records),
        Cost(work, TILE_BYTES, result.rows * read, read),
        code_bytes=110,
        stack=90 + 8 * pairs,
        reach=filters.reach,
    )


KERNEL = Kernel("column", (Linear,), offer, needs=("dsp", "unaligned"), isa="thumb2")
