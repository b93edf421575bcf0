"""Puts a ring's values in order, for a reader that cannot look into it."""

from collections.abc import Iterator

from mcugen.backend.lower.rings import RingRead
from mcugen.backend.step import Job, Kernel, Parameters, Step
from mcugen.targets.cost import Cost, Work


def offer(job: Job) -> Iterator[Step]:
    source = job.stage.inputs[0]
    work = source.size * Work(load=1, store=1, alu=0.5, branch=0.25) + source.rows * Work(alu=8, branch=2)
    yield Step(job, "ring_read", "copy", Parameters(), Cost(work), code_bytes=120)


KERNEL = Kernel("ring read", (RingRead,), offer, epilogue=False, strides=True, constant_inputs=True)
