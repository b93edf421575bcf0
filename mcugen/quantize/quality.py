"""How an exported graph compares with the model that it came from, and whether that is a collapse."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from mcugen import metrics
from mcugen.errors import McugenError
from mcugen.ir import interpreter
from mcugen.ir.graph import Graph
from mcugen.ir.model import Model, Samples
from mcugen.ir.numerics import Array
from mcugen.metrics import Score
from mcugen.quantize.observe import outliers

ACCURACY_LIMIT, CHANGE_LIMIT, ERROR_LIMIT = 1.0, 2.0, 2.0  # percent
CLASS_LIMIT = 10.0  # percent of one class's samples
OWN_ERROR_LIMIT = 10.0  # percent by which a regression's mean error may grow
FEWEST_CHANGES = 5  # samples; fewer could be chance
FEWEST_OF_A_CLASS = 3  # samples, where they are half of their class
NEAR_TIE = 0.05  # of the usual distance between a sample's highest and lowest score
NAMED_OUTPUTS = 16  # up to so many, a regression's outputs may have unlike units, so each is judged by its own range


@dataclass(frozen=True)
class ClassLoss:
    name: str
    samples: int
    lost: int  # right answers lost less those gained, near-ties aside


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
    score_before: Score | None = None  # as the accuracies: on the samples that were not trained on, if any are known
    score_after: Score | None = None
    held_out: Score | None = None  # `score_after`, if its samples were not trained on
    lost_with_ties: int | None = None
    worst_class: ClassLoss | None = None  # of those that lose too many samples for chance
    mae_before: float | None = None  # against the targets, of the output whose error grows most
    mae_after: float | None = None
    spans: tuple[float, ...] = ()  # the ranges behind `rms_error`: each output's, or one for all
    output: str | None = None  # its name, in a model with several
    further: tuple["Quality", ...] = ()  # of the outputs after the first

    @property
    def by_output(self) -> tuple["Quality", ...]:
        return self, *self.further

    def collapse(self, max_loss: float | None = None) -> str | None:
        """What any output lost, if that passes the limit. `max_loss` is in percent."""
        return self._first(each._collapse(max_loss) for each in self.by_output)

    def cost(self, max_loss: float | None = None) -> str | None:
        """What any output lost, if a finer precision is worth its time and memory. Every collapse is such a cost."""
        if (collapse := self.collapse(max_loss)) or max_loss is not None:
            return collapse
        return self._first(each._cost() for each in self.by_output)

    def _first(self, losses: Iterable[str | None]) -> str | None:
        for each, loss in zip(self.by_output, losses, strict=True):
            if loss:
                return loss if each.output is None else f"{loss}, in the output {each.output!r}"
        return None

    def _collapse(self, max_loss: float | None) -> str | None:
        labelled = self.lost is not None
        count, limit = (self.lost, ACCURACY_LIMIT) if labelled else (self.changed, CHANGE_LIMIT)
        limit = limit if max_loss is None else max_loss
        if count is not None and count >= FEWEST_CHANGES and 100 * count > limit * self.samples:
            share = 100 * count / self.samples
            what = f"loses {share:.1f} points of accuracy" if labelled else f"changes {share:.1f}% of the answers"
            return f"{what} on {self.samples:,} samples (the limit is {limit:g})"
        if max_loss is None and (worst := self.worst_class) and 100 * worst.lost > CLASS_LIMIT * worst.samples:
            return f"loses {worst.lost:,} of the {worst.samples:,} samples of class {worst.name[:40]!r}"
        limit = ERROR_LIMIT if max_loss is None else max_loss
        if self.rms_error is not None and 100 * self.rms_error > limit:
            return f"gives an RMS error of {self.rms_error:.1%} of the output's range (the limit is {limit:g})"
        return None

    def _cost(self) -> str | None:
        if (lost := self.lost_with_ties or 0) > 1 and 100 * lost > ACCURACY_LIMIT * self.samples:
            return f"loses {100 * lost / self.samples:.1f} points of accuracy on {self.samples:,} samples"
        if self.mae_after and 100 * self.mae_after > (100 + OWN_ERROR_LIMIT) * (self.mae_before or 0):
            return f"raises the mean error from {self.mae_before:.3g} to {self.mae_after:.3g}"
        return "leaves some outputs only a few steps" if self.coarse_outputs else None


@dataclass(frozen=True, eq=False)
class Results:
    """One output in real values, a row for each sample."""

    outputs: Array
    scores: Array  # one for each class: a lone score competes with 0

    @classmethod
    def of(cls, graph: Graph, natural: Array) -> list["Results"]:
        """For each output."""
        pairs = [(output.tensor, graph.scores_of(output.tensor)) for output in graph.outputs]
        names = {name for pair in pairs for name in pair}
        real = {
            name: interpreter.dequantize(graph, name, stored).reshape(len(natural), -1).astype(np.float64)
            for name, stored in interpreter.tensors(graph, interpreter.quantize_input(graph, natural), names).items()
        }
        return [
            cls(real[output], np.pad(real[scores], ((0, 0), (int(graph.size(scores) == 1), 0))))
            for output, scores in pairs
        ]


def regresses(model: Model) -> bool:
    """Of a model with one output."""
    return model.task == "regression" or (model.graph.size(model.graph.output) == 1 and not model.classifies)


def compare(model: Model, graph: Graph, samples: Samples, held_out: int = 0, earlier: Quality | None = None) -> Quality:
    """Each output by its own task. One that shows no sign of its task is held to the rules of both.

    The first `held_out` samples were not trained on. The outputs' ranges are at least those of `earlier`.
    """
    before = Results.of(model.graph, samples.x)
    after = before if graph is model.graph else Results.of(graph, samples.x)
    spans = [each.spans for each in earlier.by_output] if earlier else [()] * len(before)
    found = [
        _compare(alone, before[index], after[index], samples.of_output(index), held_out, spans[index])
        for index, alone in enumerate(model.by_output())
    ]
    if len(found) > 1:
        found = [replace(each, output=output.name) for each, output in zip(found, graph.outputs, strict=True)]
    return replace(found[0], further=tuple(found[1:]))


def _compare(
    model: Model, before: Results, after: Results, samples: Samples, held_out: int, spans: tuple[float, ...]
) -> Quality:
    if model.graph.output_tensors[0].dtype == "int32":  # indices are equal or wrong, and never near
        return Quality(len(samples), changed=round(np.mean(before.outputs != after.outputs, axis=1).sum()))
    if regresses(model):
        targets = _targets(samples, before)
        return _compare_values(before.outputs, after.outputs, targets, model.task == "regression", spans)
    if (labels := _labels(samples)) is not None:
        if not 0 <= labels.min() <= labels.max() < model.class_count:
            raise McugenError(f"the labels must be class indices from 0 to {model.class_count - 1}")
        return _compare_classes(model, before, after, labels, held_out)
    changed = int(_clearly_changed(before, after).sum())
    if model.classifies:
        return Quality(len(samples), changed=changed)
    together, apart = (_compare_values(before.outputs, after.outputs, None, each, spans) for each in (False, True))
    return replace(together, changed=changed, coarse_outputs=bool(apart.collapse()))


def scores_lower(after: Score, before: Score, max_loss: float | None) -> bool:
    """Whether the accuracy, or a class's recall, has fallen as far as in a collapse."""
    if 100 * (before.accuracy - after.accuracy) > (ACCURACY_LIMIT if max_loss is None else max_loss):
        return True
    pairs = zip(before.by_class, after.by_class, strict=True)
    return any(100 * ((old.recall or 0) - (new.recall or 0)) > CLASS_LIMIT for old, new in pairs)


def harmed(model: Model, samples: Samples, before: Results, after: Results, far: Array) -> Array:
    """Which of the far samples are no glitches, and yet lose their results: a rare regime that needs its range."""
    hurt, targets = np.zeros(len(samples), bool), _targets(samples, before) if regresses(model) else None
    labels = None if regresses(model) else _labels(samples)
    if labels is None and not model.classifies:
        errors = np.abs(after.outputs - before.outputs)
        hurt = np.any(100 * errors > ERROR_LIMIT * _reaches(before.outputs, np.ptp(before.outputs[~far], axis=0)), 1)
    if not regresses(model):
        hurt |= _clearly_changed(before, after)
    if labels is not None:
        hurt &= before.scores.argmax(axis=1) == labels
    return _real(far & hurt, before.outputs, after.outputs, targets)


def _real(odd: Array, expected: Array, found: Array, targets: Array | None) -> Array:
    """An odd sample is real if its target bears the float model out. Without targets, a lone one is a glitch."""
    if targets is None:
        return np.asarray(odd & (odd.sum() > 1))
    return np.asarray(odd & np.any(np.abs(found - targets) > 2 * np.abs(expected - targets), axis=1))


def _reaches(expected: Array, spans: Array) -> Array:
    """What each value's error is a share of: its output's range, or its own distance if it lies further out."""
    return np.asarray(np.maximum(spans, np.abs(expected - np.median(expected, axis=0))))


def _labels(samples: Samples) -> Array | None:
    y = samples.y
    return None if y is None or y.dtype.kind not in "iu" or y.size != len(samples) else y.ravel()


def _targets(samples: Samples, results: Results) -> Array | None:
    y = samples.y
    return None if y is None or y.size != results.outputs.size else y.reshape(results.outputs.shape)


def _clearly_changed(before: Results, after: Results) -> Array:
    new = after.scores.argmax(axis=1)
    margins = before.scores.max(axis=1) - before.scores[np.arange(len(new)), new]
    return np.asarray(margins > NEAR_TIE * np.median(np.ptp(before.scores, axis=1)))


def _compare_classes(model: Model, before: Results, after: Results, labels: Array, held_out: int) -> Quality:
    old, new, clear = before.scores.argmax(axis=1), after.scores.argmax(axis=1), _clearly_changed(before, after)
    losses, scored = (old == labels).astype(np.int64) - (new == labels), slice(held_out or None)
    score_before, score_after = (metrics.score(labels[scored], each[scored], model.class_count) for each in (old, new))
    return Quality(
        len(labels),
        score_before.accuracy,
        score_after.accuracy,
        lost=int(losses[clear].sum()),
        changed=int(clear.sum()),
        score_before=score_before,
        score_after=score_after,
        held_out=score_after if held_out else None,
        lost_with_ties=int(losses.sum()),
        worst_class=_worst_class(model, labels, losses * clear),
    )


def _worst_class(model: Model, labels: Array, losses: Array) -> ClassLoss | None:
    classes, indices, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    lost = np.bincount(indices, losses)
    beyond_chance = (lost >= FEWEST_CHANGES) | ((lost >= FEWEST_OF_A_CLASS) & (2 * lost >= sizes))
    if not beyond_chance.any():
        return None
    worst = np.argmax(beyond_chance * lost / sizes)
    name = model.classes[classes[worst]] if model.classes else str(classes[worst])
    return ClassLoss(name, int(sizes[worst]), int(lost[worst]))


def _compare_values(
    expected: Array, found: Array, targets: Array | None, has_units: bool, least_spans: tuple[float, ...]
) -> Quality:
    """Far outputs would widen the range until no error counted, so each is judged by its own size, if it is real."""
    far = outliers([(expected.min(axis=1), expected.max(axis=1))])
    usual, kept = expected[~far], ~far | _real(far, expected, found, targets)
    spans = np.ptp(usual, axis=0)
    if len(least_spans) == len(spans):
        spans = np.maximum(spans, least_spans)
    apart = has_units and len(spans) <= NAMED_OUTPUTS and spans.all()
    if not apart:
        spans = np.array([max(np.ptp(usual), *least_spans, 0) or np.abs(usual).max() or 1.0])
    squares = np.square((found - expected) / _reaches(expected, spans))[kept].mean(axis=0)
    rms_error = float(np.sqrt(squares.max() if apart else squares.mean()))
    quality = Quality(len(expected), rms_error=rms_error, outliers=int(np.sum(~kept)), spans=tuple(spans.tolist()))
    if targets is None:
        return quality
    before, after = (np.abs(values - targets)[kept].mean(axis=0) for values in (expected, found))
    worst = np.argmax(after / np.maximum(before, np.finfo(np.float32).tiny))
    return replace(quality, mae_before=float(before[worst]), mae_after=float(after[worst]))
