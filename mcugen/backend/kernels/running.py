"""A dense layer on a flattened map, added up as the map's rows are made, so that the map is never kept whole."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mcugen.backend.epilogue import Epilogue
from mcugen.backend.kernels import vector
from mcugen.backend.kernels.filters import Filters, padded, tiled
from mcugen.backend.step import EACH_ROW, Job, Kernel, Parameters, Routine, Step
from mcugen.backend.storage import Storage
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Dense
from mcugen.targets.cost import Cost, Work

WEIGHT, INPUT = Work(load=1, mac=1), Work(load=1, alu=0.5, branch=0.25)  # in C
ADDING, ROW = Work(load=1, load_run=1, alu=1, store=1), Work(alu=12, branch=2)


@dataclass(frozen=True)
class Running(Parameters):
    multiply: Routine | None  # None: plain C
    tile: int  # filters
    weights: Storage  # row by row, and within a row tile by tile
    bias: Storage
    epilogue: Epilogue


def offer(job: Job) -> Iterator[Step]:
    filters = Filters.of(job.stage)
    source, row_size = filters.source, filters.source.storage.row_size
    if not (filters.rescale and filters.on_bytes and source.storage.home == "workspace" and not filters.is_wide):
        return
    if not 0 < row_size < filters.length == source.size:
        return
    in_rows = replace(source, shape=(filters.length // row_size, 1, row_size), strides=None)
    job = replace(job, stage=replace(job.stage, inputs=(in_rows,)))
    yield from (_in_assembly if job.target.assembly_guard else _in_c)(job, filters, filters.epilogue(job), row_size)


def _in_assembly(job: Job, filters: Filters, epilogue: Epilogue, row_size: int) -> Iterator[Step]:
    """Products are shared wherever one row's sums allow that, however long the whole layer is."""
    largest_sum = 255 * int(np.abs(filters.weight.reshape(-1, row_size).astype(np.int64)).sum(axis=1).max())
    for plain in vector.forms(job, filters, row_size, largest_sum):
        plain = replace(plain, count=plain.tiles * plain.filters)
        by_row = _by_row(filters, plain.filters, row_size).reshape(-1, row_size, plain.filters)
        weights = job.constant("weights", plain.words(by_row.astype(np.int64)).astype(np.int32))
        for tile in vector.variants(job, plain):
            multiply, work = vector.routine_of(job, tile)
            parameters = Running(multiply, tile.filters, weights, _bias(job, filters, tile.filters), epilogue)
            yield replace(_step(job, parameters, work, tile.description), skips=tile.skips)


def _in_c(job: Job, filters: Filters, epilogue: Epilogue, row_size: int) -> Iterator[Step]:
    for tile in range(1, min(filters.count, 4) + 1):
        weights = job.constant("weights", _by_row(filters, tile, row_size))
        work = -(-filters.count // tile) * row_size * (tile * WEIGHT + INPUT)
        yield _step(job, Running(None, tile, weights, _bias(job, filters, tile), epilogue), work, str(tile))


def _by_row(filters: Filters, tile: int, row_size: int) -> Array:
    """[rows, tiles, inputs of a row, tile]"""
    return tiled(filters.weight, tile).reshape(-1, filters.length // row_size, row_size, tile).swapaxes(0, 1)


def _bias(job: Job, filters: Filters, tile: int) -> Storage:
    """Sums wrap, and so may the bias."""
    return job.constant("bias", padded(filters.bias_for(filters.source.zero), tile).astype(np.int32))


def _step(job: Job, parameters: Running, per_row: Work, description: str) -> Step:
    multiply, sums = parameters.multiply, parameters.bias.size
    work = job.stage.inputs[0].rows * (per_row + sums * ADDING + ROW) + sums * parameters.epilogue.work
    code_bytes = 170 if multiply else 200 + 36 * parameters.tile
    return Step(
        job,
        "running",
        f"running {description}",
        parameters,
        Cost(work, code_bytes + (multiply.code_bytes if multiply else 0), parameters.weights.bytes),
        code_bytes,
        stack=150 if job.target.isa == "thumb1" else 104,
        scratch=(Storage("sums", "uint32", sums),),
        reach=EACH_ROW,
        reduces=True,
    )


KERNEL = Kernel("running", (Dense,), offer, needs=("words",))
