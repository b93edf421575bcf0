"""The kernel table. A kernel offers steps for the jobs that it can run exactly; selection picks among them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from mcugen.backend.kernels import (
    avr,
    binary,
    depthwise,
    direct,
    elementwise,
    moves,
    pairs,
    planes,
    pool,
    sliding,
    softmax,
    sparse,
)
from mcugen.backend.lower.stages import Abilities
from mcugen.backend.step import Job, Step
from mcugen.errors import McugenError
from mcugen.ir.op import Op
from mcugen.ir.ops import (
    Activation,
    Add,
    AveragePool,
    Clip,
    Concat,
    Linear,
    MaxPool,
    Multiply,
    Pad,
    Reshape,
    Softmax,
)
from mcugen.targets.target import Target

WITH_EPILOGUE = Abilities(epilogue=True)
UNPACKED_BYTES = 128  # that a small layer may take beyond its packed weights


@dataclass(frozen=True)
class Kernel:
    name: str
    operators: tuple[type, ...]
    suits: Callable[[Target], bool]
    offer: Callable[[Job], Iterable[Step]]
    abilities: Abilities = WITH_EPILOGUE


KERNELS = [
    Kernel("direct", (Linear,), lambda _: True, direct.offer),
    Kernel("avr", (Linear,), lambda target: target.isa == "avr", avr.offer),
    Kernel("sparse", (Linear,), lambda target: target.has("words"), sparse.offer),
    Kernel("pairs", (Linear,), lambda target: target.has("dsp"), pairs.offer),
    Kernel("planes", (Linear,), lambda target: target.has("words"), planes.offer),
    Kernel("depthwise", (Linear,), lambda target: target.has("words"), depthwise.offer),
    Kernel("sliding", (Linear,), lambda _: True, sliding.offer),
    Kernel("pool", (MaxPool, AveragePool), lambda _: True, pool.offer),
    Kernel("elementwise", (Activation, Clip), lambda _: True, elementwise.offer),
    Kernel("binary", (Add, Multiply), lambda _: True, binary.offer),
    Kernel("softmax", (Softmax,), lambda _: True, softmax.offer, Abilities()),
    Kernel("moves", (Concat, Pad, Reshape), lambda _: True, moves.offer, Abilities(strides=True)),
]


def abilities(op: Op) -> Abilities:
    """The kernels of one operator agree on these."""
    return next((kernel.abilities for kernel in KERNELS if isinstance(op, kernel.operators)), Abilities())


def candidates(job: Job) -> list[Step]:
    first = job.stage.nodes[0]
    if isinstance(first.op, Linear | MaxPool | AveragePool) and job.stage.inputs[0].storage.home == "flash":
        raise McugenError(f"layer {first.name!r}: no kernel runs {first.op.kind} on a constant")
    suited = (k for k in KERNELS if isinstance(job.stage.op, k.operators) and k.suits(job.target))
    if steps := [step for kernel in suited for step in kernel.offer(job)]:
        return _keeping_weights_packed(job, steps)
    raise McugenError(f"layer {first.name!r}: no kernel runs {first.op.kind}")


def _keeping_weights_packed(job: Job, steps: list[Step]) -> list[Step]:
    """Whoever trained a layer with few bits wants its flash small, whatever a wider form would gain."""
    op = job.stage.op
    if not (isinstance(op, Linear) and op.rescale and op.bits < 8):
        return steps
    allowed = min(step.constant_bytes for step in steps) + UNPACKED_BYTES + 12 * len(op.bias)
    return [step for step in steps if step.constant_bytes <= allowed]
