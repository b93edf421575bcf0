"""Dense layers and convolutions on bytes, for AVR: C places the window, and two assembly routines do the rest."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mcugen.backend.epilogue import Epilogue
from mcugen.backend.kernels.avr.rescale import rescale_records
from mcugen.backend.kernels.avr.tile import LONGEST_COUNT, AvrTile
from mcugen.backend.kernels.filters import Filters, tiled
from mcugen.backend.step import Job, Kernel, Parameters, Routine, Step
from mcugen.backend.storage import UNSIGNED_OFFSET, Storage, narrowest
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Linear
from mcugen.targets.cost import Cost, Work

OBJECT_BYTES = 32_760  # the most that avr-gcc allows in one array
BATCHES = (1, 16, 64)  # filters whose sums wait in RAM; each batch walks the window once more
TILES_TRIED = 2
C_RESCALE_CYCLES = 700
STACK_BYTES, CLEAR_BYTES = 100, 60


@dataclass(frozen=True, eq=False)
class WindowWalk:
    """How windows are read: where they lie, or from a copy."""

    filters: Filters
    gathers: bool

    @property
    def zero(self) -> int:
        """The input that means 0, once int8 is moved up to unsigned."""
        return self.filters.source.zero + UNSIGNED_OFFSET * (self.filters.source.dtype == "int8")

    @property
    def depthwise(self) -> bool:
        return self.filters.groups > 1 and not self.gathers

    @property
    def clipped(self) -> bool:
        return any(self.filters.window.padding) and not self.gathers

    @property
    def center(self) -> int:
        """What is taken off each input. The bias does that where it can: padding that is left out gives no input."""
        return self.zero if self.clipped else 0

    @property
    def runs(self) -> int:
        return 1 if self.gathers else self.filters.window.size[0]

    @property
    def is_possible(self) -> bool:
        filters, window = self.filters, self.filters.window
        if self.gathers:
            return window.area > 1 or filters.groups > 1 or any(window.padding)
        borders = [max(window.padding[2 * axis : 2 * axis + 2]) for axis in (0, 1)]
        cuts_simply = all(
            not border or (border < size and span == size)
            for border, size, span in zip(borders, window.size, window.span, strict=True)
        )
        one_each = filters.depth == 1 and filters.groups == filters.count
        unbroken = one_each if self.depthwise else filters.rows_are_runs and not self.center
        return cuts_simply and unbroken and self.runs <= LONGEST_COUNT

    @property
    def bias(self) -> Array:
        return np.asarray(self.filters.bias - (self.zero - self.center) * sum(self.filters.weight_sums))

    @property
    def sum_bytes(self) -> int:
        """Enough for a sum before and after its bias, for any input. On the way there it may wrap around."""
        least, greatest = self.filters.sum_range(-self.center, 255 - self.center)
        largest = max(int(np.abs(bound).max()) for bound in (least, greatest, least + self.bias, greatest + self.bias))
        return max(largest.bit_length() // 8 + 1, 3)


@dataclass(frozen=True)
class AvrSums(Parameters):
    tile: AvrTile


@dataclass(frozen=True)
class Avr(Parameters):
    filters: Filters
    tile: AvrTile
    batch: int
    gathers: bool
    zero: int
    add_up: Routine
    firsts: tuple[int, ...]  # the first filter of each part
    parts: tuple[Storage, ...]
    epilogue: Epilogue
    records: Storage | None = None
    rescale: Routine | None = None
    bias: Storage | None = None


def offer(job: Job) -> Iterator[Step]:
    filters = Filters.of(job.stage)
    if not (filters.rescale and filters.on_bytes and max(filters.source.size, filters.length) <= OBJECT_BYTES):
        return
    for walk in (WindowWalk(filters, gathers) for gathers in (False, True)):
        if walk.is_possible and walk.sum_bytes <= (3 if walk.depthwise else 4):
            for tile in _tiles(job, walk):
                yield from (_step(job, walk, tile, batch) for batch in _batches(walk, tile))


def _tiles(job: Job, walk: WindowWalk) -> list[AvrTile]:
    """The fastest few, and the fastest of those that store the fewest bytes."""
    filters = walk.filters
    single = AvrTile(
        filters=1,
        bits=8,
        sum_bytes=walk.sum_bytes,
        depthwise=walk.depthwise,
        center=walk.center,
        signed=filters.source.dtype == "int8" and not walk.gathers,
        skips=walk.zero == 0 and not (walk.depthwise or job.options.constant_time),
        long=filters.length // walk.runs > LONGEST_COUNT,
        rows=walk.runs > 1,
        wraps=walk.runs > 1 and (filters.source.storage.home == "workspace" or bool(filters.source.wraps)),
        clipped=walk.clipped,
        pools=filters.pool.area > 1,
    )
    widths = [8] if walk.depthwise or filters.bits == 8 else [bits for bits in (2, 4) if bits >= filters.bits]
    tiles = [replace(single, filters=count, bits=bits) for bits in widths for count in range(1, 9)]
    tiles = [tile for tile in tiles if tile.fits and _batches(walk, tile)]
    tiles.sort(key=lambda tile: tile.cycles(-(-filters.count // tile.filters), walk.runs, filters.length))
    smallest = sorted(tiles, key=lambda tile: -(-filters.count // tile.filters) * tile.stride)
    return list(dict.fromkeys(tiles[:TILES_TRIED] + smallest[:1]))


def _batches(walk: WindowWalk, tile: AvrTile) -> list[int]:
    """Numbers of filters for one call: whole tiles, whose weights fit one array, and which stay within a group."""
    filters = walk.filters
    together = filters.count if walk.depthwise else filters.count // filters.groups
    needed = -(-together // tile.filters)
    most = min(needed, OBJECT_BYTES // (filters.length * tile.stride))
    if not most or (filters.groups > 1 and together % tile.filters):
        return []
    counts = {min(-(-batch // tile.filters), most) for batch in BATCHES}
    return [
        count * tile.filters for count in sorted(counts) if walk.depthwise or filters.groups == 1 or needed % count == 0
    ]


def _step(job: Job, walk: WindowWalk, tile: AvrTile, batch: int) -> Step:
    filters = walk.filters
    kernel = f"avr {'depthwise ' * tile.depthwise}{tile.filters}"
    kernel += f", {tile.bits}-bit" * (tile.bits < 8) + ", gathered" * walk.gathers
    code_bytes = 150 + 80 * walk.gathers + 160 * tile.pools + 130 * (filters.count > batch)
    scratch = [
        Storage("sums", "uint8", batch * tile.sum_bytes),
        *[Storage("patch", "uint8", filters.length)] * walk.gathers,
    ]
    batches, tiles = -(-filters.count // batch), -(-filters.count // tile.filters)
    runs = filters.window.size[0] if filters.rows_are_runs else filters.window.area
    placing = 50 + 70 * walk.clipped + walk.gathers * (50 * runs + 8 * filters.length)
    cycles = filters.placements * batches * (placing + tile.cycles(tiles / batches, walk.runs, filters.length))
    symbol = f"{'depthwise' if tile.depthwise else 'multiply'}_{tile.filters}x1_w{tile.bits}"
    add_up = Routine("avr_sums", AvrSums(tile), tile.code_bytes, ("assembly", "skip_zeros"), symbol)
    parts, epilogue, skips = _weights(job, filters, tile, batch), filters.epilogue(job), tile.skips
    parameters = Avr(
        filters, tile, batch, walk.gathers, walk.zero, add_up, tuple(parts), tuple(parts.values()), epilogue
    )
    assert filters.rescale
    found = rescale_records(filters.rescale, walk.bias, walk.sum_bytes, epilogue, not job.options.constant_time)
    if found and found[1].size <= OBJECT_BYTES:
        rescale, records = found
        symbol = f"rescale_{8 * rescale.sum_bytes}x{8 * rescale.factor_bytes}"
        parameters = replace(
            parameters,
            epilogue=replace(epilogue, rescaler=None),
            records=job.constant("records", records),
            rescale=Routine("avr_rescale", rescale, rescale.code_bytes, ("assembly", "skip_zeros"), symbol),
        )
        cycles += filters.result.size * (rescale.cycles(batch) + 30) / batch
        skips |= rescale.skips
    else:
        parameters = replace(parameters, bias=job.constant("bias", narrowest(walk.bias)))
        cycles += filters.result.size * C_RESCALE_CYCLES
    cost, helpers = Cost(Work(cycle=cycles)), (Routine("avr_types", code_bytes=CLEAR_BYTES),)
    return Step(
        job, "avr", kernel, parameters, cost, code_bytes, STACK_BYTES, helpers, tuple(scratch), skips, filters.reach
    )


def _weights(job: Job, filters: Filters, tile: AvrTile, batch: int) -> dict[int, Storage]:
    """In arrays of whole batches, each under the number of its first filter."""
    weights = tiled(filters.weight, tile.filters).astype(np.int16)
    fields = weights if tile.depthwise else tile.ceiling - weights
    stored = (fields.reshape(len(fields), -1, len(tile.shifts)) << tile.shifts).sum(axis=-1).astype(np.uint8)
    in_batch = batch // tile.filters
    in_part = OBJECT_BYTES // (stored.shape[1] * in_batch) * in_batch
    return {
        first * tile.filters: job.constant(f"weights{first // in_part or ''}", stored[first : first + in_part])
        for first in range(0, len(stored), in_part)
    }


KERNEL = Kernel("avr", (Linear,), offer, isa="avr")
