"""The kernel table. A kernel offers steps for the jobs that it can run exactly; selection picks among them."""

from mcugen.backend.kernels import (
    avr,
    binary,
    chains,
    column,
    conversion,
    decide,
    depthwise,
    direct,
    elementwise,
    features,
    helium,
    linked,
    matmul,
    micro_frontend,
    moves,
    normalize,
    pairs,
    pairwise,
    planes,
    pooling,
    recurrent,
    reduce,
    resize,
    ring_read,
    running,
    short,
    shorts,
    sliding,
    softmax,
    sparse,
    tree_code,
    trees,
    triples,
    vector,
)
from mcugen.backend.lower.stages import Abilities
from mcugen.backend.step import Job, Kernel, Step
from mcugen.errors import McugenError
from mcugen.ir.op import Op
from mcugen.ir.ops import Linear

UNPACKED_BYTES = 256  # that a small layer may take beyond its packed weights

KERNELS: list[Kernel] = [
    direct.KERNEL,
    avr.KERNEL,
    sparse.KERNEL,
    pairs.KERNEL,
    chains.KERNEL,
    linked.KERNEL,
    planes.KERNEL,
    triples.KERNEL,
    vector.KERNEL,
    running.KERNEL,
    depthwise.KERNEL,
    column.KERNEL,
    shorts.KERNEL,
    sliding.KERNEL,
    pooling.KERNEL,
    recurrent.KERNEL,
    elementwise.KERNEL,
    binary.KERNEL,
    pairwise.KERNEL,
    reduce.KERNEL,
    reduce.INDEX_KERNEL,
    matmul.KERNEL,
    normalize.KERNEL,
    softmax.KERNEL,
    moves.KERNEL,
    resize.KERNEL,
    conversion.KERNEL,
    ring_read.KERNEL,
    short.KERNEL,
    features.KERNEL,
    trees.KERNEL,
    tree_code.KERNEL,
    micro_frontend.KERNEL,
    decide.KERNEL,
    decide.NEAREST_KERNEL,
    *helium.KERNELS,
]


def abilities(op: Op) -> Abilities:
    """What all of an operator's kernels can do."""
    own = [kernel for kernel in KERNELS if isinstance(op, kernel.operators)]
    return Abilities(all(each.epilogue for each in own), all(each.strides for each in own)) if own else Abilities()


def candidates(job: Job) -> list[Step]:
    first, on_constant = job.stage.nodes[0], job.stage.inputs[0].storage.home == "flash"
    suited = (kernel for kernel in KERNELS if isinstance(first.op, kernel.operators) and kernel.suits(job.target))
    if steps := [step for kernel in suited if kernel.constant_inputs or not on_constant for step in kernel.offer(job)]:
        return _keeping_weights_packed(job, steps)
    raise McugenError(f"layer {first.name!r}: no kernel runs {first.op.kind}" + " on a constant" * on_constant)


def _keeping_weights_packed(job: Job, steps: list[Step]) -> list[Step]:
    """Whoever trained a layer with few bits wants its flash small, whatever a wider form would gain."""
    op = job.stage.op
    if not (isinstance(op, Linear) and op.rescale and op.bits < 8):
        return steps
    allowed = min(step.constant_bytes for step in steps) + UNPACKED_BYTES + 12 * len(op.bias)
    return [step for step in steps if step.constant_bytes <= allowed]
