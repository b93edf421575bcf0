"""Small dense layers: one product for each weight, straight from the input, with the epilogue in the same routine.

The other kernels first list or widen the inputs, and then take packed sums apart, which a small layer never earns back.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mcugen.backend.epilogue import Epilogue
from mcugen.backend.kernels.filters import Filters, overlapped, padded, tiled
from mcugen.backend.step import Helper, Job, Kernel, Parameters, Routine, Step
from mcugen.backend.storage import Storage
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Linear
from mcugen.targets.cost import Cost, Work
from mcugen.targets.target import Target

MOST_FILTERS = 8  # in a tile
UNROLLS = (2, 4, 8)  # inputs
LARGEST_SUM = 1 << 29
LOOP, TILE = Work(alu=3, branch=1), Work(load=3, load_run=2, store=1, alu=4, branch=1)
SKIPPING = Routine("skipping", helpers=("skip_zeros",))


@dataclass(frozen=True)
class VectorTile(Parameters):
    filters: int  # in a tile
    count: int  # in the layer
    inputs: int
    unroll: int
    dtype: str  # of the inputs
    skips: bool  # over inputs of 0
    shared: bool  # whether all filters have one rescale
    epilogue: Epilogue

    @property
    def stride(self) -> int:
        """Bytes of weights for one input. From three filters on, they are read as words."""
        return self.filters if self.filters < 3 else -(-self.filters // 4) * 4

    @property
    def iterations(self) -> int:
        return self.inputs // self.unroll if self.inputs >= 2 * self.unroll else 0

    @property
    def rest(self) -> int:
        return self.inputs - self.iterations * self.unroll

    def products(self, target: Target) -> Work:
        """For one input that is not skipped, after its load."""
        words = self.stride // 4
        if target.isa == "thumb1":
            return Work(load=words or self.filters, alu=4 * self.filters - 2 * words if words else 3 * self.filters)
        unpacking = 2 * words if target.has("dsp") else self.filters * bool(words)
        return Work(
            load=words or self.filters, load_run=max(words - 1, 0) + self.skips, alu=unpacking, mac=self.filters
        )


@dataclass(frozen=True)
class Vector(Parameters):
    multiply: Routine
    table: Storage | None
    weights: Storage


def offer(job: Job) -> Iterator[Step]:
    filters = Filters.of(job.stage)
    source, count = filters.source, filters.count
    if not (job.target.assembly_guard and filters.rescale and filters.on_bytes and filters.reads_whole_input):
        return
    if filters.largest_sum >= LARGEST_SUM or not (epilogue := filters.epilogue(job)).fits_tile:
        return
    records = epilogue.records(filters.bias_for(source.zero))
    shared = bool(np.all(records[:, 1:] == records[0, 1:]))
    may_skip = source.zero == source.centered_range[0] == 0 and not job.options.constant_time
    for size in sorted({-(-count // -(-count // MOST_FILTERS)), min(count, 4), min(count, MOST_FILTERS)}):
        tiles = [
            VectorTile(size, count, filters.length, unroll, source.dtype, skips, shared, epilogue.in_tile)
            for unroll, skips in itertools.product(UNROLLS, {False, may_skip and size > 1})
            if unroll <= max(filters.length, UNROLLS[0])
        ]
        weights = job.constant("weights", _stream(filters.weight, records, tiles[0]))
        yield from (_step(job, filters, epilogue, tile, weights) for tile in tiles)


def _stream(weight: Array, records: Array, tile: VectorTile) -> Array:
    """For each tile: its biases, each input's weights, then each filter's rescale, or the one that they share."""
    by_input = padded(tiled(overlapped(weight, tile.filters), tile.filters), tile.stride, axis=2)
    words = padded(by_input.reshape(len(by_input), -1), 4, axis=1).astype(np.int8).view("<i4")
    records = overlapped(records, tile.filters).reshape(len(words), tile.filters, -1)
    rescales = records[:, : 1 if tile.shared else None, 1:]
    return np.hstack([records[..., 0], words, rescales.reshape(len(words), -1)])


def _step(job: Job, filters: Filters, epilogue: Epilogue, tile: VectorTile, weights: Storage) -> Step:
    target, tiles, live = job.target, -(-tile.count // tile.filters), job.live if tile.skips else 1
    narrow, products = target.isa == "thumb1", tile.products(target)
    test = (Work(alu=narrow + live, branch=1 - live)) * tile.skips
    reading = Work(load=1, load_run=1, alu=narrow and tile.dtype == "int8") + test
    per_tile = tile.inputs * (reading + live * products) + tile.iterations * LOOP + TILE * (tiles > 1)
    per_result = Work(load=1 - 2 * tile.shared, load_run=not tile.shared, spill=3.5)
    work = tiles * (per_tile + tile.filters * per_result) + epilogue.tile_work(target, tiles * tile.filters, tile.count)
    work += Work(branch=3, alu=6 + 2 * tile.filters, spill=6)

    width = 2 if narrow else 3.7  # bytes of an instruction
    inputs = tile.rest + tile.unroll * bool(tile.iterations)
    code_bytes = round(width * inputs * (products + reading).instructions) + (170 if narrow else 50 + 20 * tile.filters)
    helpers: tuple[Helper | Routine, ...] = ("assembly", *[SKIPPING] * tile.skips)
    multiply = Routine("multiply_vector", tile, code_bytes, helpers, f"multiply_{tile.filters}x1_k{tile.inputs}")
    return Step(
        job,
        "vector",
        f"vector {tile.filters}" + ", skipping" * tile.skips,
        Vector(multiply, epilogue.table, weights),
        Cost(work, code_bytes, live * weights.bytes, load_bytes=4 if tile.filters > 2 else 1),
        code_bytes=12 + 30 * bool(epilogue.table),
        stack=104 if narrow else 64,
        skips=tile.skips,
    )


KERNEL = Kernel("vector", (Linear,), offer, needs=("words",))
