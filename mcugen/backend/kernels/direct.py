"""Any dense layer or convolution, in any precision, straight from the input with no scratch: the fallback."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mcugen.backend.epilogue import Epilogue
from mcugen.backend.kernels.filters import Filters, packed, padded, tiled
from mcugen.backend.step import Job, Kernel, Parameters, Step
from mcugen.backend.storage import Storage, narrowest
from mcugen.ir.ops import Linear
from mcugen.targets.cost import Work

WEIGHT = Work(load=1, load_run=0.3, spill=0.1)
INPUT = Work(load=1, load_run=1, spill=1, alu=3, branch=1)  # with the loop around it
RUN = 4 * INPUT  # starting that loop
WIDE_SLOWDOWN = 2.5  # of a product that goes into a 64-bit sum
UNPACKING_SLOWDOWN = 1.1


@dataclass(frozen=True)
class Direct(Parameters):
    filters: Filters
    tile: int  # filters
    bits: int  # of a weight: under 8, several share a byte, each plus half its range
    sum_type: str
    weights: Storage  # [tiles, inputs, tile]
    bias: Storage
    epilogue: Epilogue


def offer(job: Job) -> Iterator[Step]:
    filters = Filters.of(job.stage)
    epilogue = filters.epilogue(job)
    mac = (WEIGHT + (Work(mac=1) if filters.rescale else Work(float_mac=1))) * (WIDE_SLOWDOWN if filters.is_wide else 1)

    def work(tile: int) -> Work:
        per_tile = filters.length * (tile * mac + INPUT) + filters.runs * RUN
        results = filters.result.size * (epilogue.work + Work(alu=6))
        return filters.placements * -(-filters.count // tile) * per_tile + results

    tiles = [tile for tile in (4, 3, 2, 1) if filters.groups == 1 or filters.group_size % tile == 0]
    for bits in (8, *(bits for bits in (2, 4) if filters.rescale and filters.bits <= bits)):
        if fitting := [tile for tile in tiles if tile * bits % 8 == 0]:
            tile = min(fitting, key=lambda tile: job.target.cycles(work(tile)))
            yield _step(job, filters, epilogue, tile, bits, work(tile) * (UNPACKING_SLOWDOWN if bits < 8 else 1))


def _step(job: Job, filters: Filters, epilogue: Epilogue, tile: int, bits: int, work: Work) -> Step:
    weights = tiled(filters.weight, tile)
    if bits < 8:
        weights = packed((weights + (1 << bits - 1)).reshape(-1, 8 // bits), bits, np.uint8)
    bias = padded(narrowest(filters.bias) if filters.rescale else filters.bias.astype(np.float32), tile)
    sum_type = "int64" if filters.is_wide else "int32" if filters.rescale else "float32"
    roomy = job.target.isa != "avr" and (sum_type != "int32" or job.target.code.density > 1)
    code_bytes = 170 + 20 * tile + 70 * (filters.window.area > 1) + 70 * (filters.pool.area > 1) + 150 * roomy
    cost = filters.cost(work, code_bytes, weights, filters.placements)
    return Step(
        job,
        "direct",
        f"direct {tile}" + f", {bits}-bit" * (bits < 8),
        Direct(filters, tile, bits, sum_type, job.constant("weights", weights), job.constant("bias", bias), epilogue),
        replace(cost, load_bytes=weights.itemsize),
        code_bytes,
        stack=110 + 100 * roomy,
        reach=filters.reach,
    )


KERNEL = Kernel("direct", (Linear,), offer)
