"""Scoring a model on labelled data."""

from dataclasses import dataclass, replace

from mcugen import limits, metrics
from mcugen.api.inference import Inferred, infer
from mcugen.api.load import load_model
from mcugen.data import DataOptions
from mcugen.data.fitting import class_names, fit_source
from mcugen.data.numbered import Data
from mcugen.files import PathLike
from mcugen.ir.model import Model
from mcugen.ir.numerics import Array


@dataclass(frozen=True, eq=False)
class Evaluation:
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
    model = load_model(model)
    fitted = fit_source(data, model, "all" if all_samples else "test", options, labels="needed")
    outputs = zip(model.by_output(), fitted.samples.labels, infer(model, fitted.samples.x), strict=False)
    first, *further = (
        replace(_scored(alone, truth, found), output=alone.graph.outputs[0].name if len(model.heads) > 1 else None)
        for alone, truth, found in outputs
        if truth is not None
    )
    return replace(first, notes=fitted.notes, further=tuple(further))


def _scored(model: Model, truth: Array, found: Inferred) -> Evaluation:
    (outputs, predicted), classes = found, class_names(model)
    basics = len(truth), model.graph.precision, ()
    if truth.ndim > 1:
        errors = metrics.regression_errors(truth, outputs)
        return Evaluation(*basics, mae=errors["mae"], rmse=errors["rmse"], r2=errors["r2"])
    confusion = metrics.confusion_matrix(truth, predicted, len(classes)) if len(classes) <= limits.CLASSES else None
    score = metrics.score(truth, predicted, len(classes))
    return Evaluation(*basics, score.accuracy, classes, confusion, score=score)
