"""From floats to integers and back, between layers."""

from collections.abc import Iterator

from mcugen.backend.step import EACH_ROW, Job, Kernel, Parameters, Step
from mcugen.ir.ops import Dequantize, Quantize
from mcugen.targets.cost import Cost, Work

SOFT_FLOAT_STACK = 96  # bytes


def offer(job: Job) -> Iterator[Step]:
    rounds = isinstance(job.stage.op, Quantize)
    cost = Cost(job.stage.output.size * Work(load=1, load_run=1, store=1, branch=1, float_mac=8 if rounds else 1))
    code_bytes = 220 if rounds else 70
    yield Step(job, "conversion", "conversion", Parameters(), cost, code_bytes, SOFT_FLOAT_STACK, reach=EACH_ROW)


KERNEL = Kernel("conversion", (Quantize, Dequantize), offer, epilogue=False)
