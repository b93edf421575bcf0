"""Improves a choice of steps one stage at a time, where the plan's RAM and order can stay as they are.

One price of flash for all stages cannot see that a routine is free once another stage has it.
"""

from collections import Counter
from collections.abc import Callable, Sequence

from mcugen.backend.plan.footprint import flash_bytes
from mcugen.backend.step import Routine, Step


def _fits_in_place(other: Step, step: Step, stack: int) -> bool:
    same_order = (other.reach, other.reduces, other.granule) == (step.reach, step.reduces, step.granule)
    return same_order and other.scratch_bytes <= step.scratch_bytes and other.stack <= stack


def polished(
    steps: Sequence[Step], candidates: Sequence[Sequence[Step]], badness: Callable[[float, float], float]
) -> list[Step]:
    """`badness` takes cycles and flash."""
    chosen, density, stack = list(steps), steps[0].job.target.code.density, max(step.stack for step in steps)
    users = Counter[Routine](routine for step in steps for routine in set(step.routines))
    cycles, flash = sum(step.cycles for step in steps), float(flash_bytes(chosen))

    def own_flash(step: Step) -> float:
        unshared = sum(routine.code_bytes for routine in set(step.routines) if not users[routine])
        return step.constant_bytes + density * (step.code_bytes + unshared)

    for at, (step, others) in enumerate(zip(steps, candidates, strict=True)):
        users.subtract(set(step.routines))
        cycles, flash = cycles - step.cycles, flash - own_flash(step)
        rivals = (other for other in (step, *others) if _fits_in_place(other, step, stack))
        scores = {rival: badness(cycles + rival.cycles, flash + own_flash(rival)) for rival in rivals}
        best = chosen[at] = min(scores, key=scores.__getitem__)
        cycles, flash = cycles + best.cycles, flash + own_flash(best)
        users.update(set(best.routines))
    return chosen
