"""How well a classifier's decisions, or a detector's alarms, match labelled data."""

from dataclasses import dataclass

import numpy as np

from mcugen import metrics
from mcugen.api.inference import Decisions, Inferred
from mcugen.ir.model import Model
from mcugen.ir.numerics import Array
from mcugen.ir.ops.decide import UNKNOWN


@dataclass(frozen=True)
class DecisionScores:
    """Shares are 0 to 1. Each is None where it does not apply, or would be a share of nothing."""

    unknown: float | None = None  # of all samples
    accuracy_when_known: float | None = None  # of the others
    calibration_error: float | None = None  # the expected one, of their confidence
    auc: float | None = None  # of a detector's score
    false_alarms: float | None = None  # of the normal samples, those called anomalous
    detected: float | None = None  # of the anomalous ones

    @property
    def facts(self) -> dict[str, str]:
        lines = {
            "Unknown": (self.unknown, "{:.2%} of the samples"),
            "When known": (self.accuracy_when_known, "{:.2%} are right"),
            "Confidence": (self.calibration_error, "{:.2%} from the accuracy (expected calibration error)"),
            "AUC": (self.auc, "{:.4f}"),
            "False alarms": (self.false_alarms, "{:.2%} of the normal samples"),
            "Detected": (self.detected, "{:.2%} of the anomalous samples"),
        }
        return {title: text.format(value) for title, (value, text) in lines.items() if value is not None}


def score_decisions(model: Model, found: Inferred, decisions: Decisions | None, truth: Array) -> DecisionScores:
    if model.alarm or not decisions:
        return _score_alarms(found, truth) if model.alarm else DecisionScores()
    if not (known := decisions.indices != UNKNOWN).any():
        return DecisionScores(unknown=1.0)
    right = (decisions.indices == truth)[known]
    error = metrics.calibration_error(decisions.confidences[known], right)
    return DecisionScores(float(np.mean(~known)), float(right.mean()), error)


def _score_alarms(found: Inferred, truth: Array) -> DecisionScores:
    """`truth` is 1 for an anomaly."""
    normal, anomalous = (found.values[truth == kind, 0] for kind in (0, 1))
    false_alarms, detected = (float(np.mean(scores > 0)) if len(scores) else None for scores in (normal, anomalous))
    auc = metrics.auc(normal, anomalous) if len(normal) and len(anomalous) else None
    return DecisionScores(auc=auc, false_alarms=false_alarms, detected=detected)
