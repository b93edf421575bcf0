"""A dense layer on a flattened map, added up as the map's rows are made, so that the map is never kept whole."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mcugen.backend.epilogue import Epilogue
from mcugen.backend.kernels.filters import Filters, padded, tiled
from mcugen.backend.step import EACH_ROW, Job, Kernel, Parameters, Step
from mcugen.backend.storage import Storage
from mcugen.ir.ops import Dense
from mcugen.targets.cost import Work

WEIGHT, INPUT = Work(load=1, load_run=0.75, mac=1, spill=0.2), Work(load=1, load_run=1, spill=0.5)
LOOP, TILE_ENDS = Work(alu=3, branch=1), Work(load=4, load_run=1, store=4, alu=8, branch=1, spill=4)


@dataclass(frozen=True)
class Running(Parameters):
    tile: int  # filters
    unroll: int  # inputs
    weights: Storage  # [rows, tiles, inputs of a row, tile]
    bias: Storage
    epilogue: Epilogue


def offer(job: Job) -> Iterator[Step]:
    filters = Filters.of(job.stage)
    row_size = filters.source.storage.row_size
    if not (
        filters.rescale and filters.on_bytes and filters.source.storage.home == "workspace" and not filters.is_wide
    ):
        return
    if not 0 < row_size < filters.length == filters.source.size:
        return
    rows, unroll = filters.length // row_size, next(each for each in (4, 3, 2, 1) if row_size % each == 0)

    def work(tile: int) -> Work:
        per_row = row_size * (tile * WEIGHT + INPUT) + row_size // unroll * LOOP + TILE_ENDS
        return rows * -(-filters.count // tile) * per_row

    tile, epilogue = min((4, 3, 2, 1), key=lambda tile: job.target.cycles(work(tile))), filters.epilogue(job)
    weights = tiled(filters.weight, tile).reshape(-1, rows, row_size, tile).swapaxes(0, 1)
    bias = padded(filters.bias_for(filters.source.zero), tile).astype(np.int32)  # sums wrap, and so may the bias
    in_rows = replace(filters.source, shape=(rows, 1, row_size), strides=None)
    code_bytes = 200 + 9 * tile * unroll
    cost = filters.cost(work(tile) + filters.count * epilogue.work, code_bytes, weights, 1)
    yield Step(
        replace(job, stage=replace(job.stage, inputs=(in_rows,))),
        "running",
        f"running {tile}",
        Running(tile, unroll, job.constant("weights", weights), job.constant("bias", bias), epilogue),
        replace(cost, load_bytes=1),
        code_bytes,
        stack=80,
        helpers=("settle",),
        scratch=(Storage("sums", "uint32", len(bias)),),
        reach=EACH_ROW,
        reduces=True,
    )


KERNEL = Kernel("running", (Dense,), offer, needs=("words",))
