"""A stream's results as events, so that one word is one event. This is the twin of `event` in the C's result."""

import numpy as np

from mcugen.ir.decision import MOST_RESULTS, EventRule
from mcugen.ir.model import Model
from mcugen.ir.numerics import Array
from mcugen.ir.ops.decide import UNKNOWN
from mcugen.ir.signal import Signal

FOR_SENSORS = EventRule(smoothing=2, hold_off=0, confidence=50)
FOR_WORDS, FOR_WAKE_WORDS = (0.2, 0.5, 80), (0.12, 1.0, 95)  # seconds of smoothing and of hold-off; the confidence


def usual_rule(model: Model, stride: int) -> EventRule:
    signal = Signal.of(model)
    if not (signal.is_sound and signal.rate_hz):
        return FOR_SENSORS
    *seconds, confidence = FOR_WAKE_WORDS if first_event_class(model) else FOR_WORDS
    smoothing, hold_off = (min(round(each * signal.rate_hz / stride), MOST_RESULTS) for each in seconds)
    return EventRule(max(smoothing, 1), hold_off, confidence)


def first_event_class(model: Model) -> int:
    """A lone score says whether one thing is there, so its class 0 is no event."""
    return int(model.graph.size(model.graph.scores) == 1)


def find_events(model: Model, stride: int, indices: Array, confidences: Array) -> Array:
    """For results in a row from a reset: the class that begins at each, or UNKNOWN. An export has its own rule."""
    rule = (model.decision and model.decision.events) or usual_rule(model, stride)
    events = np.full(len(indices), UNKNOWN)
    last, settled, run, quiet = UNKNOWN, UNKNOWN, 0, 0
    counts = (confidences >= rule.confidence) & (indices >= first_event_class(model))
    for at, answer in enumerate(np.where(counts, indices, UNKNOWN).tolist()):
        run, last = run + 1 if answer == last else 1, answer
        if quiet:
            quiet -= 1
        elif run >= rule.smoothing and answer != settled:
            events[at] = settled = answer
            quiet = rule.hold_off * (answer != UNKNOWN)
    return events
