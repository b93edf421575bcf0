"""Float and 16-bit dense layers and convolutions of any kind, a tile at a time and with no scratch."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mcugen.backend.epilogue import Epilogue
from mcugen.backend.kernels.filters import Filters
from mcugen.backend.kernels.sliding_tile import TapProduct, Tile, channels_read, channels_used, packed_weights
from mcugen.backend.step import Helper, Job, Kernel, Parameters, Routine, Step
from mcugen.backend.storage import Storage, narrowest
from mcugen.ir.ops import Linear
from mcugen.targets.cost import Cost, Work

FLASH_PRICES = (0.5, 8, 120)  # cycles that a byte is worth; each gives an offer
SAFE_PRODUCTS = 255  # of 8 by 16 bits, whose sum fits 32 bits


@dataclass(frozen=True)
class TileCosts:
    """Its limits on a tile, its estimated cycles and its bytes of code. All count in vectors of `lanes`."""

    registers: int  # for sums, values and weights
    most_products: int  # in an iteration
    product: float
    load: float
    loop: float  # the loop around the products, or one test
    result: float
    product_bytes: int
    result_bytes: int
    lanes: int = 1
    latency: float = 0  # the least for an iteration's tap
    skips: bool = True
    live: float = 1.0  # the share of the inputs that skipping leaves
    primitives: str | None = None  # the routine that keeps loads and products in order
    channels: int = 1  # in a register


# 100 products fit an instruction cache of 1 KB. Of the 32 registers, two hold products and two are the compiler's.
FPU = TileCosts(28, 100, 2, 1, 5, 7, product_bytes=8, result_bytes=26, primitives="fpu")
SOFT_FLOAT = TileCosts(6, 4, 120, 3, 12, 60, product_bytes=20, result_bytes=26)
# Portable code also runs on small chips, so its tile is smaller than a desktop CPU would like.
SCALARS = TileCosts(8, 12, 2, 1.5, 3, 8, product_bytes=12, result_bytes=26, latency=12, skips=False)
VECTORS = replace(SCALARS, registers=12, product_bytes=36, result_bytes=40, lanes=4)
MOST_VECTORS = 5  # of sums
THUMB2 = TileCosts(10, 40, 1, 1, 6, 20, product_bytes=4, result_bytes=50, primitives="in_order")
COMPILED = TileCosts(8, 16, 2, 1, 3, 16, product_bytes=7, result_bytes=110)
INTEGERS = {
    "thumb1": [TileCosts(6, 24, 4, 4, 12, 55, product_bytes=7, result_bytes=110)],
    "thumb2": [replace(THUMB2, product=2, result=24)],
    "dsp": [THUMB2, replace(THUMB2, channels=2)],
    "c": [COMPILED],
    "xtensa": [COMPILED],
    "riscv": [TileCosts(14, 24, 2, 1, 3, 16, product_bytes=6, result_bytes=56)],
}


class Estimate(NamedTuple):
    tile: Tile
    machine: TileCosts
    cycles: float
    code_bytes: int
    weight_bytes: int


@dataclass(frozen=True)
class Lanes(Parameters):
    lanes: int
    function: Routine | None = None


@dataclass(frozen=True)
class Sliding(Parameters):
    tile: Tile
    lanes: int
    batches: list[list[TapProduct]]
    safe_iterations: int | None
    weights: Storage
    bias: Storage
    channels: Storage | None
    lists: Storage | None
    epilogue: Epilogue
    passes: list[Routine]


def offer(job: Job) -> Iterator[Step]:
    if job.stage.output.storage.itemsize == 1:
        return
    layer, target = Filters.of(job.stage), job.target
    if not layer.weight.any() or (layer.source.width == 1 and any(layer.window.padding[2:])):
        return
    floats = [FPU] if target.has("fpu") else [VECTORS, SCALARS] if target.has("vectors") else [SOFT_FLOAT]
    machines = INTEGERS.get("dsp" if target.has("dsp") else target.isa, []) if layer.rescale else floats
    machines = [replace(each, skips=each.skips and not job.options.constant_time, live=job.live) for each in machines]
    if estimates := [estimate for machine in machines for estimate in _estimates(layer, machine)]:
        best = (
            min(estimates, key=lambda each: each.cycles + price * (each.code_bytes + each.weight_bytes))
            for price in FLASH_PRICES
        )
        yield from (_step(job, estimate) for estimate in dict.fromkeys(best))


def _estimates(layer: Filters, machine: TileCosts) -> Iterator[Estimate]:
    width, reads = layer.window.size[1], channels_read(layer)
    taps = [count for count in range(1, min(width, machine.most_products) + 1) if width % count == 0]
    most_sums = MOST_VECTORS if machine.lanes > 1 else machine.registers
    for vectors in range(1, min(most_sums, layer.count // machine.lanes) + 1):
        used = channels_used(reads, vectors * machine.lanes)
        pixels = range(1, min(most_sums // vectors // layer.pool.size[1], layer.result.width) + 1)
        for shape in itertools.product(pixels, taps, {False, not used.all() and not layer.is_wide}):
            tile = Tile(layer, vectors * machine.lanes, *shape, machine.channels)
            if vectors * tile.places * tile.taps <= machine.most_products and _fits(tile, machine):
                yield _estimate(tile, machine, int(used.sum()) if tile.listed else used.size)


def _fits(tile: Tile, machine: TileCosts) -> bool:
    if tile.crosses_groups and not (tile.layer.depth == 1 and tile.layer.groups == tile.layer.count):
        return False
    if tile.crosses_groups and tile.filters != machine.lanes:
        return False  # only the lanes of one vector may read a channel each
    if tile.channels > 1 and not _pairs_up(tile):
        return False
    return bool(tile.columns) and _spare_registers(tile, machine) >= tile.channels


def _pairs_up(tile: Tile) -> bool:
    source = tile.layer.source
    even = not any(count % 2 for count in (tile.layer.depth, tile.filters, tile.pitch))
    return even and source.dtype == "int16" and source.zero == 0 and not tile.listed


def _spare_registers(tile: Tile, machine: TileCosts) -> int:
    return machine.registers - tile.filters // machine.lanes * tile.places - len(tile.columns)


def _skips(tile: Tile, machine: TileCosts) -> bool:
    """Where other pixels could share the weights instead, testing a value pays only if products are slow."""
    pays = tile.layer.pixels == 1 or machine.product > machine.result
    return machine.skips and pays and tile.places == tile.taps == 1


def _estimate(tile: Tile, machine: TileCosts, channels: int) -> Estimate:
    """`channels` are those that the tiles of filters visit, in all."""
    layer, vectors = tile.layer, tile.filters // machine.lanes
    products, weights, sums = len(tile.products) / machine.lanes, vectors * tile.taps, vectors * tile.places
    guards = sum(column.guarded for column in tile.columns)
    batches = -(-weights // _batch_size(tile, machine)) if machine.primitives else 0
    loads = weights * (1 if tile.channels == 1 else 1.5) + batches
    work = max(products * machine.product + loads * machine.load, machine.latency * tile.taps)
    if _skips(tile, machine):
        work = work * machine.live + min(machine.product + 2, machine.result / 2)
    iteration = work + len(tile.columns) * machine.load + (1 + tile.listed + guards / 2) * machine.loop
    per_tile = tile.steps.area * machine.loop * 3 + sums * machine.result + 4 * machine.loop
    visits = layer.result.rows * layer.pool.size[0] * -(-layer.result.width // tile.pixels)
    loops = channels / tile.channels * tile.steps.area * iteration
    cycles = visits * (loops + -(-layer.count // tile.filters) * per_tile)
    code = 90 + products * machine.product_bytes + 4 * (weights + len(tile.columns)) + 14 * guards
    code += vectors * tile.pixels * machine.result_bytes + sums * 24 * (layer.pool.area > 1 or layer.is_wide)
    code += 60 * (layer.window.area > 1) + 40 * tile.listed
    listed_bytes = channels * (tile.filters * layer.window.area * layer.weight.itemsize + 1)
    return Estimate(tile, machine, cycles, round(code), listed_bytes if tile.listed else layer.weight.nbytes)


def _step(job: Job, estimate: Estimate) -> Step:
    tile, machine, layer = estimate.tile, estimate.machine, estimate.tile.layer
    skips = _skips(tile, machine)
    kernel = f"sliding {tile.filters}x{tile.places}x{tile.taps}" + ", listed" * tile.listed + ", skipping" * skips
    stack = 150 + (12 if layer.is_wide else 0 if machine.primitives else 4) * tile.filters * tile.places
    used = channels_used(channels_read(layer), tile.filters) | (not tile.listed)
    # A clip is cheapest while the sum is in a register. Longer functions get loops that all layers share.
    epilogue, lanes = layer.epilogue(job), VECTORS.lanes if job.target.has("vectors") else 1
    clips = tuple(itertools.takewhile(lambda function: function.name == "clip", epilogue.functions))
    parameters = Sliding(
        tile,
        machine.lanes,
        batches=_batches(tile, machine) if machine.primitives else [],
        safe_iterations=SAFE_PRODUCTS // (tile.taps * tile.channels) if layer.is_wide else None,
        weights=job.constant("weights", packed_weights(tile, used)),
        bias=job.constant("bias", narrowest(layer.bias) if layer.rescale else layer.bias.astype(np.float32)),
        channels=job.constant("channels", narrowest(np.nonzero(used)[1])) if tile.listed else None,
        lists=job.constant("lists", narrowest(np.cumsum([0, *used.sum(axis=1)]))) if tile.listed else None,
        epilogue=replace(epilogue, functions=clips),
        passes=[Routine("apply", Lanes(lanes, function), 40) for function in epilogue.functions[len(clips) :]],
    )
    helpers: list[Helper | Routine] = ["is_skipped"] if skips else []
    if machine.primitives:
        helpers.append(Routine(machine.primitives, helpers=("assembly",)))
    elif machine.lanes > 1:
        helpers.append(Routine("lanes", Lanes(machine.lanes)))
    cost, code_bytes = Cost(Work(cycle=estimate.cycles)), estimate.code_bytes
    return Step(job, "sliding", kernel, parameters, cost, code_bytes, stack, tuple(helpers), (), skips, layer.reach)


def _batch_size(tile: Tile, machine: TileCosts) -> int:
    """Weights that are loaded together: an even number where they, or their products, go in pairs."""
    size = _spare_registers(tile, machine)
    in_pairs = tile.channels > 1 or (machine.primitives == "fpu" and tile.places % 2 and size > 1)
    return size - size % 2 if in_pairs else size


def _batches(tile: Tile, machine: TileCosts) -> list[list[TapProduct]]:
    """The products, split so that the registers hold each part's weights."""
    size = _batch_size(tile, machine)
    parts = itertools.groupby(tile.products, lambda product: (product.tap * tile.filters + product.filter) // size)
    return [list(part) for _, part in parts]


KERNEL = Kernel("sliding", (Linear,), offer)
