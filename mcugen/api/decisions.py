"""A classifier's Decision: the samples that it is fitted to, its events, and the best that fits the limits."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from mcugen.decisions.fit import UNKNOWN_SHARE, Evidence, fit_decisions, may_decide
from mcugen.errors import McugenError, UsageError
from mcugen.ir.decision import Decision, EventRule
from mcugen.ir.events import usual_rule
from mcugen.ir.model import Model, Samples
from mcugen.train.calibration import held_out_count, knows_silence

MOST_SAMPLES, FEWEST_SAMPLES, MOST_MACS = 2000, 200, 1 << 30  # of the held-out ones, and of the others
Built = TypeVar("Built")


def decisions_for(model: Model, given: Samples | None = None, unknown: float | None = None) -> list[Decision]:
    """The best first; none unless the model may classify. `given` samples take the place of those that were trained on.

    `unknown` is the percentage of known samples that may be called unknown.
    """
    if unknown is not None and not 0 <= unknown <= 50:
        raise UsageError(f"--unknown is a percentage from 0 to 50, not {unknown}")
    if not may_decide(model):
        return []
    share = UNKNOWN_SHARE if unknown is None else unknown / 100
    return fit_decisions(model, _evidence(model, given), share, knows_silence(model))


def with_decision(model: Model) -> Model:
    """A classifier that is no export gets the thresholds that an export would, fitted to its own graph."""
    return model if model.decision else replace(model, decision=next(iter(decisions_for(model)), None))


def event_rule(
    model: Model, stride: int, earlier: Decision | None, smoothing: int | None, hold_off: int | None, least: int | None
) -> EventRule | None:
    asked = {"smoothing": smoothing, "hold_off": hold_off, "confidence": least}
    given = {name: value for name, value in asked.items() if value is not None}
    if stride and may_decide(model):
        return replace((earlier and earlier.events) or usual_rule(model, stride), **given)
    if given:
        raise UsageError("--smoothing, --hold-off and --min-confidence are for a classifier that streams: see --stride")
    return None


def best_that_fits(
    model: Model, decisions: Sequence[Decision], rule: EventRule | None, build: Callable[[Model], Built]
) -> tuple[Model, Built, int]:
    """The model with the first decision that builds, or with none; what was built; and how many were passed over."""
    bare = None
    for rank, decision in enumerate(decisions):
        with contextlib.suppress(McugenError):
            deciding = replace(model, decision=replace(decision, events=rule))
            return deciding, build(deciding), rank
        bare = bare or build(model)  # says what is wrong, if the model does not fit even alone
    return model, bare or build(model), len(decisions)


def _evidence(model: Model, given: Samples | None) -> Evidence | None:
    most = int(np.clip(MOST_MACS // (model.graph.macs() + 1), FEWEST_SAMPLES, MOST_SAMPLES))
    own, count = model.calibration, held_out_count(model)
    others = given or (own and own.take(slice(count, None)))
    parts = [part.spread(most) for part in (own and own.take(slice(count)), others) if part]
    if not parts:
        return None
    x = np.concatenate([part.x.reshape(len(part), *model.graph.input_shape) for part in parts])
    labels = parts[0].y
    return Evidence(x, len(parts[0]) if count else 0, labels if labels is not None and labels.ndim == 1 else None)
