"""How well predictions match the truth."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import msgspec
import numpy as np

from mcugen.ir.numerics import Array

Z_95 = NormalDist().inv_cdf(0.975)
Z_RUNS = 3  # standard errors of the correlation between neighbours' mistakes, past which it is no accident


@dataclass(frozen=True)
class ClassScore:
    """A share is None where it would be a share of nothing."""

    samples: int
    precision: float | None  # of the samples given this class, those that have it
    recall: float | None  # of the samples that have this class, those given it
    f1: float | None


@dataclass(frozen=True)
class Score:
    """A classifier's accuracy, with what is needed to judge it. Shares are 0 to 1."""

    samples: int
    accuracy: float
    interval: tuple[float, float]  # Wilson's, at 95%; wider where mistakes come in runs
    baseline: float  # the accuracy of always naming the samples' commonest class
    by_class: tuple[ClassScore, ...]

    @property
    def margin(self) -> str:
        return f"95% interval {self.interval[0]:.2%} to {self.interval[1]:.2%}"

    @property
    def context(self) -> str:
        return f"{self.margin}; always naming the commonest class scores {self.baseline:.2%}"

    def __str__(self) -> str:
        return f"{self.accuracy:.2%} ({self.context})"


def score(truth: Array, predicted: Array, classes: int = 0) -> Score:
    """From class indices, of at least one sample, in the data's order. `by_class` has at least `classes` entries."""
    truth, predicted = (np.asarray(indices, np.int64) for indices in (truth, predicted))
    classes = max(classes, int(truth.max()) + 1, int(predicted.max()) + 1)
    having, given, right = (
        np.bincount(each, minlength=classes) for each in (truth, predicted, truth[truth == predicted])
    )
    surprises = (truth == predicted) - right[truth] / having[truth]  # a hard class in sorted data is no run
    return _score(having, given, right, _correlation_time(surprises))


def _correlation_time(series: Array) -> float:
    """How many neighbouring values, of mean 0, tell as much as one independent value. In a log that is many.

    It is Geyer's estimate: the autocorrelations are summed in pairs, up to the first pair that is not positive.
    """
    count = len(series)
    if series[1:] @ series[:-1] * count**0.5 <= Z_RUNS * (series @ series):
        return 1.0
    covariances = np.fft.irfft(np.abs(np.fft.rfft(series, 2 * count)) ** 2)[: count // 2 * 2]
    pairs = covariances.reshape(-1, 2).sum(axis=1)
    return max(float(2 * pairs[np.logical_and.accumulate(pairs > 0)].sum() / covariances[0] - 1), 1.0)


def score_of_confusion(confusion: Array) -> Score:
    return _score(confusion.sum(axis=1), confusion.sum(axis=0), confusion.diagonal())


def recorded_score(test: Mapping[str, Any] | None) -> Score | None:
    """From training's record of its test. In a model file of version 1, that has only the confusion matrix."""
    try:
        if test and "score" in test:
            return msgspec.convert(test["score"], Score)
        return score_of_confusion(np.array(test["confusion"], np.int64)) if test else None
    except (KeyError, TypeError, ValueError, ArithmeticError, msgspec.ValidationError):
        return None


def _score(having: Array, given: Array, right: Array, correlation_time: float = 1.0) -> Score:
    """From counts by class."""
    by_class = tuple(
        ClassScore(true, _share(hits, named), _share(hits, true), _share(2 * hits, true + named))
        for true, named, hits in zip(having.tolist(), given.tolist(), right.tolist(), strict=True)
    )
    samples = int(having.sum())
    share = int(right.sum()) / samples
    interval = wilson_interval(share, samples / correlation_time)
    return Score(samples, share, interval, int(having.max()) / samples, by_class)


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def wilson_interval(share: float, samples: float) -> tuple[float, float]:
    """The 95% interval of a share. Unlike the normal approximation, it holds for few samples and near 0 and 1."""
    pull = Z_95**2 / samples
    middle, reach = share + pull / 2, math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return (middle - reach) / (1 + pull) if share > 0 else 0.0, (middle + reach) / (1 + pull) if share < 1 else 1.0


def accuracy(truth: Array, predicted: Array) -> float:
    return float(np.mean(truth == predicted))


def confusion_matrix(truth: Array, predicted: Array, classes: int) -> Array:
    """Counts by true class (rows) and predicted class (columns)."""
    pairs = truth.astype(np.int64) * classes + predicted
    return np.bincount(pairs, minlength=classes * classes).reshape(classes, classes)


def regression_errors(truth: Array, predicted: Array) -> dict[str, float]:
    """`mae` and `rmse` in the targets' units, and `r2`: the mean of each target's own, NaN if none varies."""
    targets = truth.reshape(len(truth), -1).astype(np.float64)
    errors = predicted.reshape(targets.shape) - targets
    squares, varies = np.mean(errors**2, axis=0), np.ptp(targets, axis=0) > 0
    return {
        "mae": float(np.abs(errors).mean()),
        "rmse": float(squares.mean()) ** 0.5,
        "r2": float(np.mean(1 - squares[varies] / targets.var(axis=0)[varies])) if varies.any() else np.nan,
    }


def auc(normal: Array, anomalous: Array) -> float:
    """The area under the ROC curve: how often an anomalous score lies above a normal one, with ties as a half."""
    ranked = np.sort(normal)
    below = np.searchsorted(ranked, anomalous, "left") + np.searchsorted(ranked, anomalous, "right")
    return float(below.mean() / 2 / len(ranked))


def calibration_error(confidences: Array, right: Array) -> float:
    """The expected one: how far the accuracy lies from the confidence (0 to 100), over ten bins of equal width."""
    excess = np.bincount(np.minimum(confidences // 10, 9), confidences / 100 - right)
    return float(np.abs(excess).sum() / len(right))
