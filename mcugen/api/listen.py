"""Running a model over recordings of any length, as `nerve_push` would, and finding what it hears."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mcugen.api.inference import Inferred, infer
from mcugen.data.clips import centred, model_rate
from mcugen.data.fitting import class_names
from mcugen.data.sound import is_silent, read_sound
from mcugen.ir.model import Model
from mcugen.ir.signal import check_stride, default_stride


@dataclass(frozen=True)
class Heard:
    name: str  # the class
    seconds: float | None  # from the start to when a device would know it; None for a clip that one window holds
    confidence: int  # 0 to 100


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
    is_silent: bool


def listen(model: Model, path: Path, stride: int | None) -> Listened:
    rate, window = model_rate(model.reading, path), math.prod(model.graph.input_shape)
    check_stride(model, stride or 0)
    sound, stride = read_sound(path, rate), stride or default_stride(model)
    is_clip = len(sound) <= window
    # With silence round it, a word at either end of a recording passes through as many windows as any other.
    margin = 0 if is_clip or model.graph.states else window // 2 // stride * stride
    windows = sliding_window_view(centred(np.pad(sound, margin), window), window)[::stride]
    windows = windows.reshape(len(windows), *model.graph.input_shape)
    ends = np.minimum(np.arange(len(windows)) * stride + window - margin, len(sound)) / rate
    results = infer(model, windows)
    names = class_names(model)
    heard = (
        Heard(names[index], None if is_clip else float(ends[at]), sure)
        for at, index, sure in _events(model, results[0], is_clip)
    )
    origins = [str(path)] if is_clip else [f"{path}, until {end:.2f} s" for end in ends]
    return Listened(Recording(str(path), len(sound) / rate, tuple(heard)), origins, results, is_silent(sound))


def _events(model: Model, found: Inferred, is_clip: bool) -> list[tuple[int, int, int]]:
    """The window, the class and the confidence of each. A lone output is a wake word's."""
    if not model.classifies:
        return []
    if found.values.shape[1] == 1:
        shares, first = found.values, 1
    else:
        odds = np.exp(found.values.clip(max=50))
        shares, first = odds / (1 + odds.sum(axis=1, keepdims=True)), 0
    span = 1 if is_clip else 3
    means = sliding_window_view(np.pad(shares, ((span - 1, 0), (0, 0))), span, axis=0).mean(axis=2)
    classes = np.where(means.max(axis=1) > (0.5 if is_clip else 0.8), means.argmax(axis=1), -1)
    starts = np.flatnonzero((classes >= 0) & (np.diff(classes, prepend=-1) != 0))
    return [(at, int(classes[at]) + first, round(100 * float(means[at].max()))) for at in starts.tolist()]
