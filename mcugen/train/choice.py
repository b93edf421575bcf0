"""What `train auto` records of each candidate, and how it chooses among them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

# Scores are equal within a fifth of the accuracy's standard error, but no more than this; or this share of an error.
EQUAL_ERRORS, EQUAL_ACCURACY, EQUAL_RMSE = 0.2, 0.003, 0.005


@dataclass(frozen=True)
class Outcome:
    """Sizes are export's own figures, in bytes."""

    name: str
    accuracy: float | None = None
    rmse: float | None = None
    samples: int = 0  # on which that was found
    precision: str | None = None
    flash: int | None = None
    ram: int | None = None
    cycles: int | None = None
    milliseconds: float | None = None
    measured: bool = False  # the time is the emulator's worst case; otherwise the cost model's typical one
    problem: str | None = None  # why it cannot be chosen
    chosen: bool = False

    @property
    def merit(self) -> float:
        if self.problem:
            return -math.inf
        return self.accuracy if self.accuracy is not None else -(self.rmse or 0)

    @property
    def doubt(self) -> float:
        """The difference in merit that means nothing."""
        if self.accuracy is None:
            return EQUAL_RMSE * (self.rmse or 0)
        return min(EQUAL_ERRORS * math.sqrt(self.accuracy * (1 - self.accuracy) / self.samples), EQUAL_ACCURACY)


def choose(outcomes: Sequence[Outcome]) -> Outcome | None:
    """Of those that fit and are as good as the best, the one with the least flash."""
    if not (fitting := [each for each in outcomes if not each.problem]):
        return None
    best = max(fitting, key=lambda each: each.merit)
    equals = (each for each in fitting if each.merit >= best.merit - best.doubt)
    return min(equals, key=lambda each: (each.flash, each.ram, each.name))
