"""The product of two tensors. It reads any view, so attention's transposes cost nothing."""

from collections.abc import Iterator
from dataclasses import dataclass

from mcugen.backend.epilogue import INT32_LIMIT, Epilogue, epilogue_of
from mcugen.backend.kernels.loops import Loop, loop_nest
from mcugen.backend.step import Helper, Job, Kernel, Parameters, Step
from mcugen.ir.ops import MatMul
from mcugen.targets.cost import Cost, Work

TILE = 4  # columns whose sums are kept in registers
UNROLLED = 4  # steps along the depth in each round of the loop


@dataclass(frozen=True)
class MatMulParameters(Parameters):
    loops: list[Loop]  # to each row of the first input, and its matrix in the second
    along: Loop  # the depth
    unrolled: int
    column_stride: int
    tiles: list[tuple[int, int, int]]  # the first column, the end, and the columns at a time
    sum_type: str
    epilogue: Epilogue
    settles: bool
    loads_first: bool  # loads in a row are cheaper, where there are registers for them

    @property
    def helpers(self) -> tuple[Helper, ...]:
        return ("settle",) if self.settles else ()


def offer(job: Job) -> Iterator[Step]:
    op, inputs, result = job.stage.op, job.stage.inputs, job.stage.output
    assert isinstance(op, MatMul)
    first, second = ([s * (n > 1) for n, s in zip(view.shape, view.layout.strides, strict=True)] for view in inputs)
    if quant := job.stage.quant:
        quants = [view.quant for view in inputs if view.quant]
        largest = op.largest_sum(quants)
        sum_type = "int32" if 4 * largest < INT32_LIMIT else "int64"  # partial sums lack one zero point
        epilogue = epilogue_of(job, op.rescale(quants, quant), largest)
    else:
        sum_type, epilogue = "float32", epilogue_of(job)
    loops, along = loop_nest(result.shape[:-1], first[:-1], [*second[:-2], 0]), Loop(op.depth, (first[-1], second[-2]))
    in_registers = job.target.has("words") and sum_type != "int64"
    columns, tile = result.channels, TILE if in_registers else 1
    whole = columns - columns % tile
    tiles = [each for each in ((0, whole, tile), (whole, columns, 1)) if each[0] < each[1]]
    unrolled = next(n for n in (UNROLLED, 2, 1) if op.depth % n == 0) if in_registers else 1
    product = Work(mac=1) if quant else Work(float_mac=1)
    macs = op.macs(result.shape) * (product + Work(load=1 + 1 / tile, alu=1 / tile, branch=1 / tile / unrolled))
    sums = sum(width for *_, width in tiles)
    settles = in_registers and bool(quant)
    parameters = MatMulParameters(
        loops, along, unrolled, second[-1], tiles, sum_type, epilogue, settles, job.target.timings.load_run > 0
    )
    code_bytes = 160 + 30 * len(loops) + sums * (24 * unrolled + 110)
    yield Step(job, "matmul", "matmul", parameters, Cost(macs + result.size * epilogue.work), code_bytes, 160)


KERNEL = Kernel("matmul", (MatMul,), offer, strides=True, constant_inputs=True)
