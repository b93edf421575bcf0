"""Any dense layer or convolution, in any precision, straight from the input with no scratch."""

from collections.abc import Iterator

import numpy as np

from mcugen.backend.finish import finish, scaler
from mcugen.backend.kernels.filters import Filters, packed, padded, tiled
from mcugen.backend.step import Job, Step
from mcugen.backend.storage import narrowest
from mcugen.targets.cost import Work

WIDE_SLOWDOWN = 2.5  # of a product that goes into a 64-bit sum
RUN_CYCLES = 4  # turns of the inner loop that starting one costs


def offer(job: Job) -> Iterator[Step]:
    filters = Filters.of(job.stage)
    mac = job.target.cycles(
        Work(load=1, load_run=0.3, spill=0.8) + (Work(mac=1) if filters.rescale else Work(float_mac=1))
    )
    turn = job.target.cycles(Work(load=1, load_run=1, spill=1, alu=3, branch=1))
    result = job.target.cycles(Work(load=4, load_run=3, store=1, spill=3, alu=13, wide_multiply=1))
    mac *= WIDE_SLOWDOWN if filters.is_wide else 1

    def cycles(tile: int) -> float:
        per_tile = filters.length * (tile * mac + turn) + filters.runs * RUN_CYCLES * turn
        return filters.placements * -(-filters.count // tile) * per_tile + filters.result.size * result

    tiles = [tile for tile in (4, 3, 2, 1) if filters.groups == 1 or filters.group_size % tile == 0]
    plain = min(tiles, key=cycles)
    yield _step(job, filters, plain, None, cycles(plain))
    for bits in (2, 4) if filters.rescale else ():
        if filters.bits <= bits and (fitting := [tile for tile in tiles if tile * bits % 8 == 0]):
            tile = min(fitting, key=cycles)
            yield _step(job, filters, tile, bits, cycles(tile) * 1.1)


def _step(job: Job, filters: Filters, tile: int, bits: int | None, cycles: float) -> Step:
    kernel = f"direct {tile}" + (f", {bits}-bit" if bits else "")
    code_bytes = 170 + 20 * tile + 70 * (filters.window.area > 1) + 70 * (filters.pool.area > 1)
    roomy = job.target.isa != "avr" and (filters.is_wide or not filters.rescale or job.target.code.density > 1)
    step = Step(job, "direct", kernel, cycles, code_bytes + 150 * roomy, stack=110 + 100 * roomy, reach=filters.reach)
    weights, ending = tiled(filters.weight, tile), finish(step)
    if bits:
        weights = packed((weights + (1 << bits - 1)).reshape(-1, 8 // bits), bits, np.uint8)
    step.parameters = {"filters": filters, "tile": tile, "bits": bits, "finish": ending, "scaler": None}
    step.parameters["weights"] = step.constant("weights", weights)
    if filters.rescale:
        bias, sum_type = narrowest(filters.bias), "int64" if filters.is_wide else "int32"
        step.parameters["scaler"] = scaler(step, filters.rescale, filters.largest_sum, ending.keeps_negatives)
    else:
        bias, sum_type = filters.bias.astype(np.float32), "float32"
    step.parameters |= {"bias": step.constant("bias", padded(bias, tile)), "sum_type": sum_type}
    return step
