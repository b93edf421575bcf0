"""Dense layers as one routine, straight from the input and through the epilogue, with no scratch.

Listing the inputs first, as `sparse` does, pays only where many filters share the list.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mcugen.backend.epilogue import Epilogue
from mcugen.backend.kernels.filters import Filters
from mcugen.backend.kernels.vector_tile import QUAD, FoursTile, PairedTile, VectorTile
from mcugen.backend.step import Helper, Job, Kernel, Parameters, Routine, Step
from mcugen.backend.storage import Storage
from mcugen.ir.ops import Linear
from mcugen.targets.cost import Cost, Work

MOST_FILTERS = 8  # in a tile
UNROLLS = (1, 2, 3, 4, 6, 8)  # steps
LARGEST_SUM, LARGEST_PACKED_SUM = 1 << 29, 1 << 23
LOOP, TILE = Work(alu=3, branch=1), Work(load=3, load_run=2, store=1, alu=4, branch=1)
SKIPPING = Routine("skipping", helpers=("skip_zeros",))


@dataclass(frozen=True)
class Vector(Parameters):
    multiply: Routine
    table: Storage | None
    weights: Storage


def offer(job: Job) -> Iterator[Step]:
    filters = Filters.of(job.stage)
    source = filters.source
    if not (job.target.assembly_guard and filters.rescale and filters.on_bytes and filters.reads_whole_input):
        return
    if filters.largest_sum >= LARGEST_SUM or not (epilogue := filters.epilogue(job)).fits_tile:
        return
    records = epilogue.records(filters.bias_for(source.zero))
    shared = bool(np.all(records[:, 1:] == records[0, 1:]))
    may_skip = source.zero == source.centered_range[0] == 0 and not job.options.constant_time
    for form, size in _forms(job, filters):
        plain = form(size, filters.count, filters.length, 1, source.dtype, False, shared, epilogue.in_tile)
        weights = job.constant("weights", plain.stream(filters.weight, records))
        for unroll, skips in itertools.product(UNROLLS, {False, may_skip and size > 1 and form is not PairedTile}):
            tile = replace(plain, unroll=unroll, skips=skips)
            if unroll == plain.steps or (tile.iterations and (tile.rest <= 1 or unroll.bit_count() == 1)):
                yield _step(job, filters, epilogue, tile, weights)


def _forms(job: Job, filters: Filters) -> Iterator[tuple[type[VectorTile], int]]:
    """With the filters in a tile: a whole number of words of weights, or an even share of the layer's."""
    count, share = filters.count, -(-filters.count // -(-filters.count // MOST_FILTERS))
    yield from ((VectorTile, size) for size in sorted({share, min(count, QUAD), min(count, MOST_FILTERS)}))
    if filters.largest_sum >= LARGEST_PACKED_SUM or job.target.isa != "thumb2":
        return
    if not job.target.has("dsp"):
        yield from ((FoursTile, size) for size in (QUAD, MOST_FILTERS) if size < count + 3)
    elif filters.length >= QUAD and filters.weight.min() > -128:
        yield from ((PairedTile, size) for size in sorted({2, QUAD, share + share % 2}) if size < count + 2)


def _step(job: Job, filters: Filters, epilogue: Epilogue, tile: VectorTile, weights: Storage) -> Step:
    target, tiles, live = job.target, -(-tile.count // tile.filters), job.live if tile.skips else 1
    narrow, products = target.isa == "thumb1", tile.products(target)
    test = Work(alu=narrow + live, branch=1 - live) * tile.skips
    reading = Work(load=1, load_run=1, alu=narrow and tile.dtype == "int8") + test
    loop = LOOP + Work(load=2 * (tile.form == "paired"))
    per_tile = tile.steps * (reading + live * products) + tile.iterations * loop + tile.unpacking + TILE * (tiles > 1)
    per_result = Work(load=1 - 2 * tile.shared, load_run=not tile.shared, spill=3.5)
    work = tiles * (per_tile + tile.stored * per_result) + epilogue.tile_work(target, tiles * tile.stored, tile.count)
    work += Work(branch=3, alu=6 + 2 * tile.sums, spill=6)

    steps = tile.rest + tile.unroll * bool(tile.iterations)
    code = steps * (products + reading) + tile.unpacking
    code_bytes = round(1.7 * code.instructions + 130 if narrow else 3.7 * code.instructions + 60 + 20 * tile.stored)
    helpers: tuple[Helper | Routine, ...] = ("assembly", *[SKIPPING] * tile.skips)
    multiply = Routine("multiply_vector", tile, code_bytes, helpers, f"multiply_{tile.filters}x1_k{tile.inputs}")
    return Step(
        job,
        "vector",
        f"vector {tile.filters}" + f", {tile.form}" * (tile.form != "single") + ", skipping" * tile.skips,
        Vector(multiply, epilogue.table, weights),
        Cost(work, code_bytes, live * weights.bytes, load_bytes=min(tile.stride, QUAD)),
        code_bytes=12 + 30 * bool(epilogue.table),
        stack=104 if narrow else 64,
        skips=tile.skips,
    )


KERNEL = Kernel("vector", (Linear,), offer, needs=("words",))
