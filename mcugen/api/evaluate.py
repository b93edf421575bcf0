"""Scoring a model on labelled data."""

from dataclasses import dataclass, replace

import numpy as np

from mcugen import limits, metrics
from mcugen.api.decision_scores import DecisionScores, score_decisions
from mcugen.api.decisions import with_decision
from mcugen.api.inference import Inferred, decide
from mcugen.api.load import load_model
from mcugen.data import DataOptions
from mcugen.data.fitting import class_names, fit_source
from mcugen.data.numbered import Data
from mcugen.files import PathLike
from mcugen.ir.model import Model
from mcugen.ir.numerics import Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Evaluation(DecisionScores):
    """A classifier has an accuracy and a confusion matrix; a regression has the three errors."""

    samples: int
    precision: str
    notes: tuple[str, ...]
    accuracy: float | None = None  # 0 to 1
    classes: tuple[str, ...] = ()
    confusion: Array | None = None  # true classes by predicted classes
    mae: float | None = None
    rmse: float | None = None
    r2: float | None = None
    score: metrics.Score | None = None  # the accuracy with its interval, baseline and figures by class
    output: str | None = None  # its name, in a model with several
    further: tuple["Evaluation", ...] = ()  # of the labelled outputs after this first one


def evaluate(
    model: Model | PathLike, data: Data, options: DataOptions | None = None, *, all_samples: bool = False
) -> Evaluation:
    """Score a model on the data's test part, or on all of it if it has none.

    Given the data that the model was trained on, it scores the samples that training held out, unless `all_samples`.
    """
    model = with_decision(load_model(model))
    fitted = fit_source(data, model, "all" if all_samples else "test", options, "wanted" if model.alarm else "needed")
    samples, notes = fitted.samples, fitted.notes
    if model.alarm and samples.y is None:
        samples = replace(samples, y=np.zeros(len(samples), np.int64))
        notes += ("the data has no labels, so all of it counts as normal",)
    elif model.alarm and np.all(samples.y):
        notes += ("no normal sample is left, and an AUC needs some: give new ones, or add --all",)
    results, decisions = decide(model, samples.x)
    outputs = zip(model.by_output(), samples.labels, results, strict=False)
    first, *further = (
        replace(_scored(alone, truth, found), output=alone.graph.outputs[0].name if len(model.heads) > 1 else None)
        for alone, truth, found in outputs
        if truth is not None
    )
    if first.score and samples.y is not None:
        first = replace(first, **vars(score_decisions(model, results[0], decisions, samples.y)))
    return replace(first, notes=notes, further=tuple(further))


def _scored(model: Model, truth: Array, found: Inferred) -> Evaluation:
    (outputs, predicted), classes = found, class_names(model)
    basics = Evaluation(samples=len(truth), precision=model.graph.precision, notes=())
    if truth.ndim > 1:
        errors = metrics.regression_errors(truth, outputs)
        return replace(basics, mae=errors["mae"], rmse=errors["rmse"], r2=errors["r2"])
    confusion = metrics.confusion_matrix(truth, predicted, len(classes)) if len(classes) <= limits.CLASSES else None
    score = metrics.score(truth, predicted, len(classes))
    return replace(basics, accuracy=score.accuracy, classes=classes, confusion=confusion, score=score)
