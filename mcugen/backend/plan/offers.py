"""The steps among which selection chooses for each stage."""

import collections
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mcugen.backend.kernels import candidates
from mcugen.backend.lower.rings import RingRead
from mcugen.backend.step import Job, Step

WORTH_A_COPY = 1.15  # how much quicker a layer must be to get weights of its own
LARGER_PACKING = 1.25  # times the smallest


@dataclass(frozen=True)
class Part:
    """Says that a graph runs parts of the layers of another program, in the same C file."""

    prefix: str  # of its symbols
    origins: Mapping[str, str]  # the layer that each node is a part of
    layers: Mapping[str, Step]  # the other program's
    frugal: bool  # whether to use its weights even where that is slower

    def layer_of(self, job: Job) -> Step | None:
        found = self.layers.get(self.origins.get(job.stage.nodes[0].name, ""))
        return found if found and found.stage.op.kind == job.stage.op.kind else None

    def live(self, job: Job) -> float:
        return layer.job.live if (layer := self.layer_of(job)) else job.live


def offers(job: Job) -> list[Step]:
    """Steps that can run in a pipeline can read a ring. An AVR's walk through the rows, which must then touch."""
    source = job.stage.inputs[0]
    if not (place := source.wraps) or isinstance(job.stage.op, RingRead):
        return candidates(job)
    touching = place.pitch == source.row_size and not (place.start % place.pitch or place.ring.step % place.pitch)
    return [step for step in candidates(job) if step.reach and (touching or job.target.has("words"))]


def sharing_weights(stages: Sequence[list[Step]], part: Part) -> list[list[Step]]:
    """Narrowed so that the parts of a layer pack its weights alike, and as the other program does if that is quick."""
    narrowed, siblings = list(stages), collections.defaultdict(list)
    for at, steps in enumerate(stages):
        if layer := part.layer_of(steps[0].job):
            siblings[layer].append(at)
    for layer, indices in siblings.items():
        if not layer.stage.output.quant:  # the same kernel adds floats in the same order
            for at in indices:
                narrowed[at] = [step for step in stages[at] if step.kernel == layer.kernel] or stages[at]
        elif packing := _best_packing([stages[at] for at in indices], _packing(layer), part.frugal):
            for at in indices:
                narrowed[at] = [step for step in stages[at] if _packing(step) == packing]
    return narrowed


def _packing(step: Step) -> tuple[str, bytes]:
    """Its largest constant."""
    return max(
        (constant.content for constant in step.constants), key=lambda content: len(content[1]), default=("", b"")
    )


def _best_packing(stages: list[list[Step]], paid: tuple[str, bytes], frugal: bool) -> tuple[str, bytes] | None:
    """None where each stage may choose for itself."""
    least: list[dict[tuple[str, bytes], float]] = [
        {_packing(step): step.cycles for step in sorted(steps, key=lambda step: -step.cycles)} for steps in stages
    ]
    cycles = {packing: sum(each[packing] for each in least) for packing in least[0] if all(packing in e for e in least)}
    allowed = max(min((len(data) for _, data in cycles), default=0) * LARGER_PACKING, len(paid[1]))
    best = min((packing for packing in cycles if len(packing[1]) <= allowed), key=cycles.__getitem__, default=None)
    if best and paid in cycles and (frugal or cycles[paid] <= WORTH_A_COPY * cycles[best]):
        return paid
    return best if len(stages) > 1 else None
