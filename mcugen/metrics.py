"""How well predictions match the truth."""

import numpy as np

from mcugen.ir.numerics import Array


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
