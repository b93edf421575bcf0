"""Convolutions for SMLAD, which multiplies two pairs of 16-bit values.

A half-word holds two filters' weights, low + 256 * high. SMLAD on it and on its low bytes alone gives
both sums, as long as the high filter's fits 24 bits. So weights come straight from flash, a byte each.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mcugen.backend.epilogue import Epilogue
from mcugen.backend.kernels.filters import Filters, overlapped, packed, padded
from mcugen.backend.step import Job, Kernel, Parameters, Routine, Step
from mcugen.backend.storage import Storage
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Linear
from mcugen.targets.cost import Work

QUAD = 4  # inputs in a word of bytes
SUM_BITS = 24
PIXELS, TILES = 2, (4, 2)  # and filters in a tile: eight sums fit the registers
UNROLLS = (1, 2, 4, 8)  # quads
MOST_LOOP_BYTES = 1024  # a common size of instruction cache
MOST_UNROLLED_QUADS, MOST_UNROLLED_COPIES = 16, 16  # in making patches
LOOP, TILE, CALL = Work(load=1, load_run=1, alu=3, branch=1), Work(load=3, alu=10, branch=1), Work(call=1, alu=19)
WIDENING, RUN = Work(load=1, load_run=1, store=2, alu=2), Work(alu=16, branch=3)  # of a quad; around a run of them


@dataclass(frozen=True)
class PairsTile(Parameters):
    filters: int
    stored: int  # filters whose results are kept: fewer, where the layer has fewer
    quads: int  # of inputs
    unroll: int  # quads in the loop; straight code does the rest
    epilogue: Epilogue

    @property
    def iterations(self) -> int:
        return 0 if self.quads < 2 * self.unroll else self.quads // self.unroll

    @property
    def rest(self) -> int:
        return self.quads - self.iterations * self.unroll


@dataclass(frozen=True)
class Widen(Parameters):
    dtype: str
    count: int | None  # bytes; None: its caller gives a number of quads


@dataclass(frozen=True)
class Patches(Parameters):
    """How two pixels' inputs are widened to 16 bits."""

    run: int | None  # the bytes that are read as words at a stretch; None: the patch is first copied into `staged`
    quads: int
    unrolls_copies: bool
    looped: int  # quads of a long run
    widen: Routine | None  # a whole run, or a long one's overlapping quad
    widen_any: Routine | None


@dataclass(frozen=True)
class Pairs(Parameters):
    filters: Filters
    multiply: Routine
    table: Storage | None
    weights: Storage
    patches: Patches | None = None


def offer(job: Job) -> Iterator[Step]:
    filters = Filters.of(job.stage)
    if not (filters.on_bytes and filters.largest_sum < 1 << SUM_BITS - 1 and filters.weight.min() > -128):
        return
    if not (epilogue := filters.epilogue(job)).fits_tile:
        return
    run = filters.length // filters.runs
    if run >= QUAD:
        yield from _steps(job, filters, epilogue, run)
    if run % QUAD:
        yield from _steps(job, filters, epilogue, None)


def _quad_work(filters: int) -> Work:
    """A tile's, for a quad of inputs."""
    return Work(load=4 + filters, alu=filters, mac=2 * filters * PIXELS, load_run=2 * -(-filters // 4))


def _quad_bytes(filters: int) -> int:
    work = _quad_work(filters)
    return int(4 * (work.load + work.alu + work.mac))


def _steps(job: Job, filters: Filters, epilogue: Epilogue, run: int | None) -> Iterator[Step]:
    flat = filters.weight.reshape(filters.count, -1, run or filters.length)
    if run and (extra := run % QUAD):
        # A run's last word overlaps the one before, so as to stay inside the input.
        flat = np.insert(flat, [run - extra] * (QUAD - extra), 0, axis=2)
    flat = padded(flat.reshape(filters.count, -1), QUAD, axis=1)
    quads, together = flat.shape[1] // QUAD, filters.group_size
    size = min(
        (size for size in TILES if size < together + 2),
        key=lambda size: -(-together // size) * job.target.cycles(quads * _quad_work(size) + size * Work(alu=12)),
    )
    weights = _stream(flat, epilogue.records(filters.bias_for(filters.source.zero)), size, filters.groups)
    longest = MOST_LOOP_BYTES // _quad_bytes(size)
    for unroll in {min(unroll, longest) for unroll in UNROLLS if unroll < 2 * quads}:
        tile = PairsTile(size, min(size, together), quads, unroll, epilogue.in_tile)
        yield _step(job, filters, epilogue, tile, weights, run)


def _stream(flat: Array, records: Array, size: int, groups: int) -> Array:
    """For each tile of filters: their biases, their weights, then each one's multiplier and shift."""
    # [tiles, quads, 2, pairs of filters]: a quad's inputs 0 and 2 are one operand, and 1 and 3 the other.
    fields = overlapped(flat, size, groups).reshape(-1, size // 2, 2, flat.shape[1] // QUAD, 2, 2)
    weights = packed(packed(fields.transpose(0, 3, 5, 1, 4, 2), 8, np.uint16), 16, np.uint32).view(np.int32)
    records = overlapped(records, size, groups).reshape(len(weights), -1, 2, 3)
    biases = np.stack([records[..., 0, 0], records[..., 0, 0] + (records[..., 1, 0] << 8)], axis=-1)
    return np.hstack([part.reshape(len(weights), -1) for part in (biases, weights, records[..., 1:])])


def _step(job: Job, filters: Filters, epilogue: Epilogue, tile: PairsTile, weights: Array, run: int | None) -> Step:
    shape, passes = f"{tile.filters}x{PIXELS}", -(-filters.pixels // PIXELS) * filters.pool.area
    per_tile = tile.quads * _quad_work(tile.filters) + tile.iterations * LOOP + TILE
    work = passes * (len(weights) * per_tile + filters.groups * CALL)
    work += epilogue.tile_work(job.target, filters.placements * filters.count, filters.result.size)
    products = _quad_bytes(tile.filters) * (tile.rest + tile.unroll * bool(tile.iterations))
    code_bytes, symbol = 70 + 28 * tile.filters * PIXELS + products, f"multiply_{shape}_k{QUAD * tile.quads}"
    multiply = Routine("multiply_pairs", tile, code_bytes, ("assembly",), symbol)
    parameters = Pairs(filters, multiply, epilogue.table, job.constant("weights", weights))
    step = Step(job, "pairs", f"pairs {shape}", parameters, filters.cost(work, code_bytes, weights, passes), 40, 80)
    return _with_patches(step, parameters, tile.quads, run)


def border_work(filters: Filters, clearing: Work | None, stages: bool) -> Work:
    """For a patch, on average: where it passes the map it is cleared, and runs that are cut are copied by bytes."""
    if not any(filters.window.padding):
        return Work()
    share = float(np.mean(filters.window.taps_inside(filters.source.shape) < filters.window.area))
    copying = filters.length * filters.share_on_map * Work(load=1, load_run=1, store=1, alu=1, branch=1)
    return share * ((clearing or filters.length * Work(store=1)) + 0.6 * stages * filters.borders_cut_runs * copying)


def _with_patches(step: Step, parameters: Pairs, quads: int, run: int | None) -> Step:
    """Runs that a border cuts inside a word go by way of `staged` too. A pool's rivals wait in scratch."""
    filters, dtype, pools = parameters.filters, parameters.filters.source.dtype, parameters.filters.pool.area > 1
    cut, length = bool(run) and filters.borders_cut_runs, run or QUAD * quads
    staged = length if not run or (cut and filters.depth % QUAD) else 0
    looped = length // QUAD if length > MOST_UNROLLED_QUADS * QUAD else 0
    unrolled = QUAD * (length % QUAD > 0) if looped else length
    unrolls_copies = filters.length // filters.runs <= MOST_UNROLLED_COPIES
    widen = Routine("widen", Widen(dtype, unrolled), 5 * unrolled, ("assembly",), f"widen_{unrolled}_{dtype}")
    widen_any = Routine("widen", Widen(dtype, None), 160, ("assembly",), f"widen_{dtype}")
    any_length = looped or (cut and not staged)
    patches = Patches(
        run, quads, unrolls_copies, looped, widen if unrolled else None, widen_any if any_length else None
    )
    copy = Work(load=1, load_run=1, store=1, alu=2 - unrolls_copies, branch=not unrolls_copies)
    per_patch = quads * WIDENING + filters.runs * RUN + (filters.length * copy + RUN) * (not run)
    per_patch += border_work(filters, quads * Work(store=4, alu=2, branch=1) if run else None, bool(staged))
    work = filters.placements * (filters.groups * per_patch + pools * filters.count * Work(load=2, alu=5, branch=1))
    scratch = [
        ("patches", "int16", 2 * QUAD * quads),
        ("staged", dtype, staged),
        ("rivals", "uint8", 2 * filters.count * pools),
    ]
    return replace(
        step,
        parameters=replace(parameters, patches=patches),
        cost=replace(step.cost, work=step.cost.work + work),
        code_bytes=140 + 160 * (filters.window.area > 1) + 100 * bool(staged) + 90 * pools,
        stack=168,
        scratch=tuple(Storage(*part) for part in scratch if part[2]),
        reach=filters.reach,
        granule=1 + filters.result.width % 2,
    )


KERNEL = Kernel("pairs", (Linear,), offer, needs=("dsp",), isa="thumb2")
