"""Scoring a model on labelled data."""

from dataclasses import dataclass

from mcugen import limits, metrics
from mcugen.api.inference import as_model, infer
from mcugen.data import DataOptions
from mcugen.data.fitting import class_names, fit_source
from mcugen.files import PathLike
from mcugen.ir.model import Model, Samples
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


def evaluate(
    model: Model | PathLike, data: PathLike | Samples, options: DataOptions | None = None, *, all_samples: bool = False
) -> Evaluation:
    """Score a model on the data's test part, or on all of it if it has none.

    Given the data that the model was trained on, it scores the samples that training held out, unless `all_samples`.
    """
    model = as_model(model)
    fitted = fit_source(data, model, "all" if all_samples else "test", options, labels="needed")
    truth, classes = fitted.samples.y, class_names(model)
    assert truth is not None
    outputs, predicted = infer(model, fitted.samples.x)
    basics = len(truth), model.graph.precision, fitted.notes
    if truth.ndim > 1:
        errors = metrics.regression_errors(truth, outputs)
        return Evaluation(*basics, mae=errors["mae"], rmse=errors["rmse"], r2=errors["r2"])
    confusion = metrics.confusion_matrix(truth, predicted, len(classes)) if len(classes) <= limits.CLASSES else None
    score = metrics.score(truth, predicted, len(classes))
    return Evaluation(*basics, score.accuracy, classes, confusion, score=score)
