"""What a report shows beyond the export itself."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from mcugen.ir.model import Samples
from mcugen.ir.numerics import Array
from mcugen.metrics import Score


@dataclass(frozen=True)
class Epoch:
    epoch: int
    loss: float
    validation_loss: float
    accuracy: float | None = None
    validation_accuracy: float | None = None


@dataclass(frozen=True)
class TestScores:
    samples: int
    accuracy: float | None = None
    confusion: list[list[int]] | None = None
    mae: float | None = None


@dataclass(frozen=True)
class CandidateRow:
    """One that `train auto` tried."""

    name: str
    accuracy: float | None = None
    rmse: float | None = None
    flash: int | None = None
    ram: int | None = None
    cycles: int | None = None
    milliseconds: float | None = None
    measured: bool = False
    problem: str | None = None
    chosen: bool = False


@dataclass(frozen=True)
class Training:
    """The parts of `Model.training` that are shown."""

    history: tuple[Epoch, ...] = ()
    best_epoch: int | None = None
    trees: int | None = None  # which are grown at once, with no curve
    test: TestScores | None = None
    candidates: tuple[CandidateRow, ...] = ()


@dataclass(frozen=True, eq=False)
class Scored:
    """Labelled samples, and what the exported model makes of them."""

    samples: Samples
    outputs: Array
    columns: tuple[str, ...]  # the inputs' names, where they came from a table
    origin: Callable[[int], str] | None  # None for the samples that the export keeps
    names: tuple[str, ...] = ()  # of the classes, or of a regression's targets
    predicted: Array | None = None  # None for a regression
    wrong: Array = field(default_factory=lambda: np.zeros(0, np.int64))  # indices of the misclassified samples
    errors: dict[str, float] = field(default_factory=dict)  # a regression's
    score: Score | None = None  # a classifier's
    decisions: dict[str, str] = field(default_factory=dict)  # how `decide` fares on them


@dataclass(frozen=True)
class Cycles:
    cpu: str
    method: str
    total: int
    by_layer: tuple[int, ...]
    flash: int
    ram: int
