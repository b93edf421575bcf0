"""Dense layers as one routine, straight from the input and through the epilogue, with no scratch.

Listing the inputs first, as `sparse` does, pays only where many filters share the list.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mcugen.backend.epilogue import Epilogue
from mcugen.backend.kernels.filters import Filters
from mcugen.backend.kernels.vector_tile import QUAD, CompiledTile, FoursTile, PairedTile, VectorTile
from mcugen.backend.step import Helper, Job, Kernel, Parameters, Routine, Step
from mcugen.backend.storage import Storage
from mcugen.ir.ops import Linear
from mcugen.targets.cost import Cost, Work

MOST_FILTERS = 8  # in a tile
MOST_COUNT = 16000  # filters and inputs: the assembly's constants have 16 bits
UNROLLS = (1, 2, 3, 4, 6, 8)  # steps
LARGEST_SUM, LARGEST_PACKED_SUM = 1 << 29, 1 << 23
LOOP, TILE = Work(alu=3, branch=1), Work(load=3, load_run=2, store=1, alu=4, branch=1)
LINE_BYTES = 8  # the least that a flash reads at once
SKIPPING = Routine("skipping", helpers=("skip_zeros",))


@dataclass(frozen=True)
class Vector(Parameters):
    multiply: Routine
    table: Storage | None
    weights: Storage


def offer(job: Job) -> Iterator[Step]:
    filters = Filters.of(job.stage)
    if not (filters.rescale and filters.on_bytes and filters.reads_whole_input):
        return
    if filters.largest_sum >= LARGEST_SUM or not (epilogue := filters.epilogue(job)).fits_tile:
        return
    records = epilogue.records(filters.bias_for(filters.source.zero))
    shared = bool(np.all(records[:, 1:] == records[0, 1:]))
    in_assembly = forms(job, filters, filters.length, filters.largest_sum) if job.target.assembly_guard else ()
    for plain in (*in_assembly, *_compiled_forms(job, filters)):
        plain = replace(plain, shared=shared, epilogue=epilogue.in_tile)
        weights = job.constant("weights", plain.stream(filters.weight, records))
        yield from (_step(job, epilogue, tile, weights) for tile in variants(job, plain))


def forms(job: Job, filters: Filters, inputs: int, largest_sum: int) -> Iterator[VectorTile]:
    """Tiles of a whole number of words of weights, or of an even share of the layer's filters."""
    count, share = filters.count, -(-filters.count // -(-filters.count // MOST_FILTERS))
    found = [(VectorTile, size) for size in sorted({share, min(count, QUAD), min(count, MOST_FILTERS)})]
    packs = largest_sum < LARGEST_PACKED_SUM and job.target.isa == "thumb2"
    if packs and not job.target.has("dsp"):
        found += [(FoursTile, size) for size in (QUAD, MOST_FILTERS) if size < count + 3]
    elif packs and inputs >= QUAD and filters.weight.min() > -128:
        found += [(PairedTile, size) for size in sorted({2, QUAD, share + share % 2}) if size < count + 2]
    return (form(size, count, inputs, filters.source.dtype) for form, size in found if max(count, inputs) <= MOST_COUNT)


def _compiled_forms(job: Job, filters: Filters) -> Iterator[VectorTile]:
    """Where there is no assembly: for the CPU, or for weights of so few bits."""
    widths = {filters.bits, 8} - ({8} if job.target.assembly_guard else set())
    for bits in sorted(widths) * (filters.largest_sum < LARGEST_PACKED_SUM):
        yield CompiledTile(QUAD, filters.count, filters.length, filters.source.dtype, bits=bits)


def variants(job: Job, plain: VectorTile) -> Iterator[VectorTile]:
    """The ways to unroll it, with and without skipping zeros."""
    source = job.stage.inputs[0]
    may_skip = source.zero == source.centered_range[0] == 0 and not job.options.constant_time
    for unroll, skips in itertools.product(UNROLLS, {False, may_skip and plain.filters > 1 and plain.step_inputs == 1}):
        tile = replace(plain, unroll=unroll, skips=skips)
        in_a_word = tile.word_inputs if isinstance(tile, CompiledTile) else 1
        loops = tile.iterations and unroll % in_a_word == 0 and (tile.rest <= 1 or unroll.bit_count() == 1)
        if loops or unroll == plain.steps or (unroll == in_a_word and not tile.iterations):
            yield tile


def routine_of(job: Job, tile: VectorTile) -> tuple[Routine, Work]:
    """With the work of one call, up to the sums."""
    narrow, products, live = job.target.isa == "thumb1", tile.products(job.target), job.live if tile.skips else 1
    test = Work(alu=narrow + live, branch=1 - live) * tile.skips
    reading = Work(load=1, load_run=1, alu=narrow and tile.dtype == "int8") + test
    loop = LOOP + Work(load=2 * (tile.form == "paired"))
    per_tile = tile.steps * (reading + live * products) + tile.iterations * loop + tile.unpacking
    per_tile += TILE * (tile.tiles > 1) + tile.stored * Work(spill=3.5)
    code = (tile.rest + tile.unroll * bool(tile.iterations)) * (products + reading) + tile.unpacking
    code_bytes = 1.7 * code.instructions + 130 if narrow else 3.7 * code.instructions + 60 + 20 * tile.stored
    helpers: tuple[Helper | Routine, ...] = ("assembly", *[SKIPPING] * tile.skips)
    routine = Routine("multiply_vector", tile, round(code_bytes), helpers, f"multiply_{tile.filters}x1_k{tile.inputs}")
    work = tile.tiles * per_tile + Work(branch=3, alu=6 + 2 * tile.sums, spill=6)
    if not isinstance(tile, CompiledTile):
        return routine, work
    helpers = ("settle", "is_skipped") if tile.skips else ("settle",)
    routine = Routine("compiled_vector", tile, routine.code_bytes + 90 + 20 * tile.stored, helpers, routine.symbol)
    return routine, work + tile.inputs * Work(load=1, alu=1.3) + tile.tiles * tile.stored * Work(spill=-3)


def _step(job: Job, epilogue: Epilogue, tile: VectorTile, weights: Storage) -> Step:
    (multiply, work), sums = routine_of(job, tile), tile.tiles * tile.stored
    work += sums * Work(load=1 - 2 * tile.shared, load_run=not tile.shared)
    work += epilogue.tile_work(job.target, sums, tile.count)
    in_a_line = LINE_BYTES * tile.word_inputs // QUAD if isinstance(tile, CompiledTile) else 1  # inputs
    read = weights.bytes * (1 - (1 - job.live) ** in_a_line if tile.skips else 1)
    return Step(
        job,
        "vector",
        f"vector {tile.description}",
        Vector(multiply, epilogue.table, weights),
        Cost(work, multiply.code_bytes, read, load_bytes=min(tile.stride, QUAD)),
        code_bytes=12 + 70 * bool(epilogue.table),
        stack=64 if job.target.isa == "thumb2" and not isinstance(tile, CompiledTile) else 104,
        skips=tile.skips,
    )


KERNEL = Kernel("vector", (Linear,), offer, needs=("words",))
