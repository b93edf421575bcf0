"""Running a model over recordings of any length, as `nerve_push` would, and finding what it hears."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mcugen.api.inference import Decisions, Inferred, decide
from mcugen.data.clips import centred, model_rate
from mcugen.data.fitting import class_names
from mcugen.data.sound import is_silent, read_sound
from mcugen.ir.events import find_events, first_event_class
from mcugen.ir.model import Model
from mcugen.ir.signal import check_stride, default_stride


@dataclass(frozen=True)
class Heard:
    name: str  # the class
    seconds: float | None  # from the start to when a device would know it; None for a clip that one window holds
    confidence: int | None  # 0 to 100; None for an anomaly


@dataclass(frozen=True, eq=False)
class Recording:
    source: str
    seconds: float
    heard: tuple[Heard, ...]


@dataclass(frozen=True, eq=False)
class Listened:
    recording: Recording
    origins: list[str]  # of each window
    results: list[Inferred]  # by output
    decisions: Decisions | None
    is_silent: bool


def listen(model: Model, path: Path, stride: int | None) -> Listened:
    rate, window = model_rate(model.reading, path), math.prod(model.graph.input_shape)
    check_stride(model, stride or 0)
    sound, stride = read_sound(path, rate), stride or default_stride(model)
    is_clip = len(sound) <= window
    # With silence round it, a word at either end of a recording passes through as many windows as any other.
    margin = 0 if is_clip or model.graph.states or model.alarm else window // 2 // stride * stride
    windows = sliding_window_view(centred(np.pad(sound, margin), window), window)[::stride]
    windows = windows.reshape(len(windows), *model.graph.input_shape)
    ends = np.minimum(np.arange(len(windows)) * stride + window - margin, len(sound)) / rate
    results, decisions = decide(model, windows)
    names = class_names(model)
    heard = (
        Heard(names[index], None if is_clip else float(ends[at]), sure)
        for at, index, sure in _events(model, results[0], decisions, stride)
    )
    origins = [str(path)] if is_clip else [f"{path}, until {end:.2f} s" for end in ends]
    return Listened(
        Recording(str(path), len(sound) / rate, tuple(heard)), origins, results, decisions, is_silent(sound)
    )


def _events(
    model: Model, found: Inferred, decisions: Decisions | None, stride: int
) -> list[tuple[int, int, int | None]]:
    """The window, the class and the confidence of each. A clip's one window decides alone."""
    if model.alarm:
        return [(at, 1, None) for at in np.flatnonzero(np.diff(found.indices, prepend=0) > 0).tolist()]
    if not (decisions and model.classifies):
        return []
    is_clip = len(found.indices) == 1
    events = decisions.indices if is_clip else find_events(model, stride, *decisions)
    places = np.flatnonzero(events >= first_event_class(model)).tolist()
    return [(at, int(events[at]), int(decisions.confidences[at])) for at in places]
