"""Dense layers and convolutions for SMLAD, which multiplies two pairs of 16-bit values.

A half-word holds two filters' weights, low + 256 * high. SMLAD on it and on its low bytes alone gives
both sums, as long as the high filter's fits 24 bits. So weights come straight from flash, a byte each.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mcugen.backend.finish import finish
from mcugen.backend.kernels.channel_numbers import can_end, ending_cycles, ending_of
from mcugen.backend.kernels.filters import Filters, overlapped, packed, padded
from mcugen.backend.step import Job, Step
from mcugen.ir.numerics import Array

QUAD = 4  # inputs in a word of bytes
SUM_BITS = 24
TILES = {1: (8, 6, 4, 2), 2: (4, 2)}  # filters, by the pixels in a tile: eight sums fit the registers
UNROLLS = (1, 2, 4, 8)  # quads
MOST_LOOP_BYTES = 1024  # a common size of instruction cache
LOOP_CYCLES, TILE_CYCLES, CALL_CYCLES = 8, 16, 45
MOST_UNROLLED_QUADS, MOST_UNROLLED_COPIES = 16, 16  # in making patches


@dataclass(frozen=True)
class Tile:
    filters: int
    pixels: int

    @property
    def instructions(self) -> int:
        """For a quad of inputs: loads, extensions and products."""
        return 2 * self.filters * (1 + self.pixels) + (3 if self.pixels == 1 else 4)

    @property
    def cycles(self) -> int:
        """The first load of each run waits."""
        return self.instructions + 2 * -(-self.filters // 4)


def offer(job: Job) -> Iterator[Step]:
    filters = Filters.of(job.stage)
    if not (can_end(filters) and filters.largest_sum < 1 << SUM_BITS - 1 and filters.weight.min() > -128):
        return
    window, run = filters.window, filters.length // filters.runs
    whole_input = filters.length == filters.source.size and window.span == window.size and not any(window.padding)
    if whole_input and filters.length >= QUAD:
        yield from _steps(job, filters, 1, filters.length)
        return
    if run >= QUAD:
        yield from _steps(job, filters, 2, run)
    if run % QUAD:
        yield from _steps(job, filters, 2, None)


def _steps(job: Job, filters: Filters, pixels: int, run: int | None) -> Iterator[Step]:
    """`run`: the bytes that are read as words at a stretch. None: the patch is first copied into one stretch."""
    flat = filters.weight.reshape(filters.count, -1, run or filters.length)
    if run and (extra := run % QUAD):
        # A run's last word overlaps the one before, so as to stay inside the input.
        flat = np.insert(flat, [run - extra] * (QUAD - extra), 0, axis=2)
    flat = padded(flat.reshape(filters.count, -1), QUAD, axis=1)
    quads = flat.shape[1] // QUAD
    tile = min(
        (Tile(size, pixels) for size in TILES[pixels] if size < filters.group_size + 2),
        key=lambda tile: -(-filters.group_size // tile.filters) * (quads * tile.cycles + 12 * tile.filters),
    )
    # [tiles, quads, 2, pairs of filters]: a quad's inputs 0 and 2 are one operand, and 1 and 3 the other.
    fields = overlapped(flat, tile.filters, filters.groups).reshape(-1, tile.filters // 2, 2, quads, 2, 2)
    weights = packed(packed(fields.transpose(0, 3, 5, 1, 4, 2), 8, np.uint16), 16, np.uint32).view(np.int32)
    for unroll in {min(unroll, MOST_LOOP_BYTES // (4 * tile.instructions)) for unroll in UNROLLS if unroll < 2 * quads}:
        step = _step(job, filters, tile, weights, unroll)
        if pixels == 2:
            _add_patches(step, filters, quads, run)
        yield step


def _step(job: Job, filters: Filters, tile: Tile, weights: Array, unroll: int) -> Step:
    tiles, quads = weights.shape[:2]
    overlap = -filters.length % QUAD * (tile.pixels == 1)
    # `turns` of a loop, then straight code for the rest, which holds any overlapping word.
    turns = 0 if quads < 2 * unroll else (quads - bool(overlap)) // unroll
    rest = quads - turns * unroll
    per_pass = tiles * (quads * tile.cycles + turns * LOOP_CYCLES + TILE_CYCLES) + filters.groups * CALL_CYCLES
    passes = -(-filters.pixels // tile.pixels) * filters.pool.area
    step = Step(job, "pairs", f"pairs {tile.filters}x{tile.pixels}", passes * per_pass, 40, 80)
    last = finish(step)
    ending, numbers = ending_of(step, filters, last, filters.bias_for(filters.source.zero))
    step.cycles += ending_cycles(job.target, filters, last, ending)
    numbers = overlapped(numbers, tile.filters, filters.groups).reshape(tiles, -1, 2, 3)
    starts = np.stack([numbers[..., 0, 0], numbers[..., 0, 0] + (numbers[..., 1, 0] << 8)], axis=-1)
    stream = np.hstack([part.reshape(tiles, -1) for part in (starts, weights, numbers[..., 1:])])
    multiply = step.routine(
        "multiply_pairs",
        70 + 28 * tile.filters * tile.pixels + 4 * tile.instructions * (rest + unroll * bool(turns)),
        filters=tile.filters,
        pixels=tile.pixels,
        stored=min(tile.filters, filters.group_size),
        unroll=unroll,
        turns=turns,
        rest=rest,
        overlap=overlap,
        dtype=filters.source.dtype if tile.pixels == 1 else "int16",
        ending=ending,
    )
    step.parameters = {"filters": filters, "finish": last, "multiply": multiply, "pixels": tile.pixels}
    step.parameters["weights"] = step.constant("weights", stream)
    return step


def _add_patches(step: Step, filters: Filters, quads: int, run: int | None) -> None:
    """Two pixels' inputs are widened to 16 bits. Runs that a border cuts inside a word go by way of `staged`."""
    cut = bool(run) and filters.borders_cut_runs
    staged = QUAD * quads if not run else run if cut and filters.depth % QUAD else 0
    copying = 0 if run else filters.length * (4 if filters.length // filters.runs <= MOST_UNROLLED_COPIES else 8) + 25
    step.cycles += filters.placements * filters.groups * (quads * 6 + filters.runs * 25 + copying)
    step.cycles += 10 * filters.result.size * filters.pool.area * (filters.pool.area > 1)
    step.code_bytes += 100 + 160 * (filters.window.area > 1) + 100 * bool(staged) + 90 * (filters.pool.area > 1)
    step.reach, step.granule, step.stack = filters.reach, 1 + filters.result.width % 2, 168
    step.reserve("patches", "int16", 2 * QUAD * quads)
    if staged:
        step.reserve("staged", filters.source.dtype, staged)
    if filters.pool.area > 1:
        step.reserve("rivals", "uint8", 2 * filters.count)
    # Widening is unrolled for a whole run; for a long one, only its overlapping word is.
    length, dtype = run or QUAD * quads, filters.source.dtype
    looped = length // QUAD if length > MOST_UNROLLED_QUADS * QUAD else 0
    unrolled = QUAD * (length % QUAD > 0) if looped else length
    step.parameters |= {
        "run": run,
        "quads": quads,
        "looped": looped,
        "most_copies": MOST_UNROLLED_COPIES,
        "widen": step.routine("widen", 5 * unrolled, dtype=dtype, count=unrolled) if unrolled else None,
        "widen_any": step.routine("widen", 160, dtype=dtype, count=None) if looped or (cut and not staged) else None,
    }
