"""Chooses among each stage's kernels and among schedules, by their estimated cycles, flash and RAM."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from mcugen.backend.options import Options
from mcugen.backend.plan.baseline import plain_flash, plain_ram
from mcugen.backend.plan.footprint import DRIVER_STACK, flash_bytes, stack_bytes
from mcugen.backend.plan.polish import polished
from mcugen.backend.plan.schedule import Pipeline, Scheduler
from mcugen.backend.step import Step
from mcugen.backend.storage import Storage
from mcugen.ir.graph import Graph
from mcugen.ir.ops import Linear

FREE_RAM, FREE_FLASH = 1024, 4096  # bytes that any model may take
PENALTY = 8  # the exponent of RAM or time past what is allowed
FLASH_FOR_E = 8000  # bytes of flash past what is allowed must buy a factor of e in speed
TIE_BREAK = 0.02  # the exponent of memory that is there to be used
FLASH_EXPONENT = 0.1  # of flash within a library's: a tenth more must save a hundredth of the time
FEW_BITS_EXPONENT = 0.8  # in its place, as whoever trains with few bits minds flash
FLASH_PRICES = (0.05, 0.15, 0.5, 1, 2, 4, 8, 1000)  # shares of the time that a share of the flash is worth
MOST_SLOWDOWN = 1.8  # that the memory goal accepts
RAM_DOUBT = 1.25  # how far too high an offer's RAM may be
MOST_CAPS = 16
OTHER_RAM = 192  # bytes beside tensors, scratch and the steps' own stack


@dataclass(frozen=True)
class Goal:
    """The least cycles * flash**flash_exponent * ram**ram_exponent, with steep penalties past what is allowed."""

    flash_exponent: float
    ram_exponent: float
    flash: float
    ram: float
    cycles: float = math.inf

    @classmethod
    def of(cls, graph: Graph, options: Options, least_cycles: float) -> "Goal":
        """Speed may take a kernel library's memory, or the user's limits. The memory goal halves that RAM."""
        flash, ram = max(plain_flash(graph, options.target.code.density), FREE_FLASH), plain_ram(graph)
        if options.optimize == "memory":
            return cls(0.5, 1.8, flash, max(ram / 2, FREE_RAM), MOST_SLOWDOWN * least_cycles)
        few_bits = any(isinstance(node.op, Linear) and node.op.rescale and node.op.bits < 8 for node in graph.nodes)
        return cls(
            TIE_BREAK if options.flash_limit else FEW_BITS_EXPONENT if few_bits else FLASH_EXPONENT,
            0,
            options.flash_limit or flash,
            options.ram_limit or max(ram, FREE_RAM),
        )

    def badness(self, cycles: float, flash: float, ram: int) -> float:
        """A logarithm."""
        factors = [
            (cycles, 1),
            (max(flash, FREE_FLASH), self.flash_exponent),
            (flash, TIE_BREAK / 2),
            (max(ram, FREE_RAM), self.ram_exponent),
            (ram, TIE_BREAK),
            (max(flash / self.flash, 1), max(self.flash / FLASH_FOR_E, 2)),
            (max(ram / self.ram, 1), PENALTY),
            (max(cycles / self.cycles, 1), PENALTY),
        ]
        return sum(exponent * math.log(factor) for factor, exponent in factors)


class Offer(NamedTuple):
    step: Step
    ram: int  # about what is in use while it runs
    flash: int


def least_cycles(candidates: list[list[Step]]) -> float:
    return sum(min(step.cycles for step in steps) for steps in candidates)


class Selector:
    def __init__(self, candidates: list[list[Step]], scores: Storage, goal: Goal, options: Options) -> None:
        self.scores, self.goal, self.options = scores, goal, options
        leanest = [min(steps, key=_leanness) for steps in candidates]
        floor = max(pipeline.bytes for pipeline in Scheduler(leanest, scores, frugal=True).pipelines())
        self.offers = [[Offer(step, _ram(step, floor), flash_bytes([step])) for step in steps] for steps in candidates]
        self.cycles_per_byte = least_cycles(candidates) / flash_bytes(leanest)

    def schedules(self) -> Iterator[tuple[float, list[Pipeline]]]:
        """With their badness, the best first. Only those that reach the front are scheduled, as that is slow."""
        queue: list[tuple[float, int, list[Step], list[Pipeline] | None]] = []
        for order, choice in enumerate(self._choices()):
            steps, ram = [offer.step for offer in choice], max(offer.ram for offer in choice)
            guess = self.goal.badness(sum(step.cycles for step in steps), flash_bytes(steps), ram)
            heapq.heappush(queue, (guess, 2 * order, steps, None))
        is_polished = False
        while queue:
            badness, order, steps, pipelines = heapq.heappop(queue)
            if pipelines and is_polished:
                yield badness, pipelines
                continue
            if pipelines:  # the best so far
                heapq.heappush(queue, (badness, order, steps, pipelines))
                order, steps, is_polished = -2, self._polished(steps), True
            room = self.goal.ram - max(step.stack for step in steps) - OTHER_RAM
            for frugal in (False, True):
                pipelines = Scheduler(steps, self.scores, frugal, room).pipelines()
                ram = max(pipeline.bytes for pipeline in pipelines) + stack_bytes(pipelines)
                badness = self.goal.badness(sum(pipeline.cycles for pipeline in pipelines), flash_bytes(steps), ram)
                heapq.heappush(queue, (badness, order + frugal, steps, pipelines))

    def _polished(self, steps: list[Step]) -> list[Step]:
        candidates = [[offer.step for offer in offers] for offers in self.offers]
        return polished(steps, candidates, lambda cycles, flash: self.goal.badness(max(cycles, 1), flash, 1))

    def _choices(self) -> list[tuple[Offer, ...]]:
        """Sets of one step for each stage. Only the largest need for RAM matters, so try caps on it."""
        least = max(min(offer.ram for offer in offers) for offers in self.offers)
        needs = sorted({offer.ram for offers in self.offers for offer in offers if offer.ram >= least})
        choices: dict[tuple[Offer, ...], None] = {}
        needs = [need for need in needs if need <= max((self.options.ram_limit or need) * RAM_DOUBT, least)]
        for cap in [*needs[:: -(-len(needs) // MOST_CAPS)], needs[-1], max(self.goal.ram, least)]:
            fitting = [[offer for offer in offers if offer.ram <= cap] for offers in self.offers]
            by_rows = [[offer for offer in offers if offer.step.reach] or offers for offers in fitting]
            granules = sorted({offer.step.granule for offers in by_rows for offer in offers})[1:-1]
            in_short_rings = ([[o for o in each if o.step.granule <= g] or each for each in by_rows] for g in granules)
            for allowed in (fitting, by_rows, *in_short_rings):
                choices |= dict.fromkeys(_cheapest(allowed, price * self.cycles_per_byte) for price in FLASH_PRICES)
        flash_limit = self.options.flash_limit or math.inf
        flash = {choice: flash_bytes([offer.step for offer in choice]) for choice in choices}
        return [choice for choice in choices if flash[choice] <= flash_limit] or [min(choices, key=flash.__getitem__)]


def _leanness(step: Step) -> tuple[bool, bool, int]:
    return step.reach is None, not step.reduces, step.scratch_bytes


def _cheapest(stages: list[list[Offer]], cycles_per_byte: float) -> tuple[Offer, ...]:
    return tuple(min(offers, key=lambda offer: offer.step.cycles + cycles_per_byte * offer.flash) for offers in stages)


def _ram(step: Step, ring_bytes: int) -> int:
    """`ring_bytes`: the least that the tensors take, where layers run as pipelines."""
    whole = sum({view.storage: view.storage.ram for view in (*step.stage.inputs, *step.stage.outputs)}.values())
    at_once = step.reach is None or (step.rows == 1 and not step.reduces)
    return (whole if at_once else ring_bytes) + step.scratch_bytes + step.stack + DRIVER_STACK
