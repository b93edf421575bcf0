"""How an exported graph compares with the model that it came from, and whether that is a collapse."""

from dataclasses import dataclass

import numpy as np

from mcugen import metrics
from mcugen.ir import interpreter
from mcugen.ir.graph import Graph
from mcugen.ir.model import Model, Samples
from mcugen.ir.numerics import Array
from mcugen.quantize.observe import outliers

ACCURACY_LIMIT, CHANGE_LIMIT, ERROR_LIMIT = 1.0, 2.0, 2.0  # percent
FEWEST_CHANGES = 5  # samples; fewer could be chance
NEAR_TIE = 0.05  # of the usual distance between a sample's highest and lowest score
NAMED_OUTPUTS = 16  # up to so many, a regression's outputs may have unlike units, so each is judged by its own range


@dataclass(frozen=True)
class Quality:
    """Shares are 0 to 1. A figure that does not apply is None."""

    samples: int
    accuracy_before: float | None = None
    accuracy_after: float | None = None
    lost: int | None = None  # right answers lost less those gained, near-ties aside
    changed: int | None = None  # answers, near-ties aside
    rms_error: float | None = None  # against the float outputs, as a share of their range
    outliers: int = 0  # samples left out of both that error and that range
    coarse_outputs: bool = False  # the task is unknown, and as a regression the model would have collapsed

    def collapse(self, max_loss: float | None = None) -> str | None:
        """What was lost, if that passes the limit. `max_loss` is in percent."""
        labelled = self.lost is not None
        count, limit = (self.lost, ACCURACY_LIMIT) if labelled else (self.changed, CHANGE_LIMIT)
        limit = limit if max_loss is None else max_loss
        if count is not None and count >= FEWEST_CHANGES and 100 * count > limit * self.samples:
            share = 100 * count / self.samples
            what = f"loses {share:.1f} points of accuracy" if labelled else f"changes {share:.1f}% of the answers"
            return f"{what} on {self.samples:,} samples (the limit is {limit:g})"
        limit = ERROR_LIMIT if max_loss is None else max_loss
        if self.rms_error is not None and 100 * self.rms_error > limit:
            return f"gives an RMS error of {self.rms_error:.1%} of the output's range (the limit is {limit:g})"
        return None


@dataclass(frozen=True, eq=False)
class _Results:
    outputs: Array  # real values, [samples, outputs]
    scores: Array

    @classmethod
    def of(cls, graph: Graph, natural: Array) -> "_Results":
        names = graph.output, graph.scores
        found = interpreter.tensors(graph, interpreter.quantize_input(graph, natural), names)
        real = (interpreter.dequantize(graph, name, found[name]).reshape(len(natural), -1) for name in names)
        return cls(*(values.astype(np.float64) for values in real))

    def with_two_classes(self) -> "_Results":
        """A lone score competes with 0."""
        lone = self.scores.shape[1] == 1
        return _Results(self.outputs, np.pad(self.scores, ((0, 0), (1, 0)))) if lone else self


def compare(model: Model, graph: Graph, samples: Samples) -> Quality:
    """An imported model that shows no sign of its task is held to the rules of both."""
    before = _Results.of(model.graph, samples.x)
    after = before if graph is model.graph else _Results.of(graph, samples.x)
    labels = _labels(model, samples)
    regresses = model.task == "regression" or (before.scores.shape[1] == 1 and not model.classifies)
    surely_classifies = labels is not None or model.classifies
    rms_error, left_out = None, 0
    if regresses or not surely_classifies:
        rms_error, left_out = _rms_error(before.outputs, after.outputs, model.task == "regression")
    if regresses:
        return Quality(len(samples), rms_error=rms_error, outliers=left_out)
    before, after = before.with_two_classes(), after.with_two_classes()
    old, new = before.scores.argmax(axis=1), after.scores.argmax(axis=1)
    margins = before.scores.max(axis=1) - before.scores[np.arange(len(new)), new]
    clear = margins > NEAR_TIE * np.median(np.ptp(before.scores, axis=1))
    if labels is None:
        coarse = rms_error is not None and 100 * _rms_error(before.outputs, after.outputs, True)[0] > ERROR_LIMIT
        return Quality(len(samples), None, None, None, int(clear.sum()), rms_error, left_out, coarse)
    lost = int(np.sum(clear & (old == labels)) - np.sum(clear & (new == labels)))
    return Quality(len(samples), metrics.accuracy(labels, old), metrics.accuracy(labels, new), lost, int(clear.sum()))


def _labels(model: Model, samples: Samples) -> Array | None:
    y = samples.y
    if y is None or model.task == "regression" or y.dtype.kind not in "iu" or y.size != len(samples):
        return None
    return y.ravel()


def _rms_error(expected: Array, found: Array, has_units: bool) -> tuple[float, int]:
    """An outlier would widen the range so far that no error counted."""
    far = outliers([(expected.min(axis=1), expected.max(axis=1))])
    expected, squares = expected[~far], np.square(found - expected)[~far]
    spans = np.ptp(expected, axis=0)
    if has_units and len(spans) <= NAMED_OUTPUTS and spans.all():
        return float(np.max(np.sqrt(squares.mean(axis=0)) / spans)), int(far.sum())
    return float(np.sqrt(squares.mean()) / (np.ptp(expected) or np.abs(expected).max() or 1.0)), int(far.sum())
