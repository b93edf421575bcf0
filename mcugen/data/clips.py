"""Sound files as windows of one length: a short clip lies in the middle of one, and a long one is cut at its pauses."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mcugen import limits
from mcugen.data.activity import sounds
from mcugen.data.labels import encode
from mcugen.data.pool import Pool
from mcugen.data.progress import watched
from mcugen.data.request import Request
from mcugen.data.sound import is_silent, rate_and_seconds, read_sound
from mcugen.errors import McugenError, UsageError
from mcugen.ir.numerics import Array
from mcugen.ir.reading import Reading

HIGHEST_RATE = 16_000  # Hz, unless more is asked for
WINDOW_SECONDS = 1, 2  # the least and the most, by default
NOISE_FOLDER = re.compile(r"(?i)_(background_noise|background|noise|silence)_")
LISTS = {"testing_list.txt": "test", "validation_list.txt": "validation"}  # of Speech Commands
_SPEAKER = re.compile(r"(.+)_nohash_\d+")  # likewise


def read_clips(files: Mapping[Path, str | None], request: Request) -> Pool:
    """`files` gives each file's class, or None."""
    paths = list(files)
    headers = [rate_and_seconds(path) for path in paths]
    rates = Counter(rate for rate, _ in headers)
    rate = model_rate(request.reading, paths[0]) if request.shape else _training_rate(rates, request)
    recordings = _read_all(paths, rate, sum(seconds for _, seconds in headers))
    if not request.in_a_row and (silent := [p for p, sound in zip(paths, recordings, strict=True) if is_silent(sound)]):
        others = f" (as are {len(silent) - 1:,} more)" * (len(silent) > 1)
        raise McugenError(f"{silent[0]} is silent{others}: remove it, or record it again")
    window = math.prod(request.shape) if request.shape else request.window or _window(recordings, rate)
    limits.check("a window of sound", window, limits.TENSOR_ELEMENTS, "samples")
    stride = request.reading.stride or window
    pieces = [
        _calls(sound, window, stride) if request.in_a_row else _pieces(sound, window, rate) for sound in recordings
    ]
    places = [(file, piece) for file, found in enumerate(pieces) for piece in found]
    limits.check("the set of windows of sound", 2 * len(places) * window, limits.DATA_BYTES, "bytes")
    x = np.empty((len(places), 1, window, 1), np.int16)
    for row, (file, piece) in zip(x, places, strict=True):
        row[0, :, 0] = centred(recordings[file][piece.start : piece.stop], window)

    def origin(index: int) -> str:
        file, piece = places[index]
        return f"{paths[file]}" + f", from {piece.start / rate:.2f} s" * (len(pieces[file]) > 1)

    owners = np.array([file for file, _ in places])
    y, names = _classes(files, request)
    groups = _groups(paths)[owners]
    return Pool(
        x=x,
        kind="sound",
        y=None if y is None else y[owners],
        names=names,
        from_folders=True,
        origin=origin,
        recordings=groups if len(np.unique(groups)) < len(groups) else None,
        reading=Reading(window=window, stride=request.stride, rate_hz=float(rate)),
        notes=_notes(rates, rate, window, len(places), request),
    )


def model_rate(reading: Reading, path: Path) -> float:
    """The rate at which a model takes sound."""
    if not reading.is_sound:
        raise McugenError(
            f"{path} is sound, but the model does not say that it takes any: "
            "a wake word needs --features micro-frontend, and other models an array of their inputs"
        )
    assert reading.rate_hz
    return reading.rate_hz


def read_noise(paths: Sequence[Path], rate: float) -> tuple[Array, ...]:
    """Recordings of no class. A silent one adds nothing, as silence is always taught."""
    recordings = _read_all(paths, rate, sum(rate_and_seconds(path)[1] for path in paths))
    return tuple(sound for sound in recordings if not is_silent(sound))


def centred(sound: Array, window: int) -> Array:
    """With silence on both sides, if it is shorter than the window."""
    spare = max(window - len(sound), 0)
    return np.pad(sound, (spare // 2, spare - spare // 2)) if spare else sound


def _training_rate(rates: Counter[int], request: Request) -> int:
    return request.rate or Counter(min(rate, HIGHEST_RATE) for rate in rates.elements()).most_common(1)[0][0]


def _read_all(paths: Sequence[Path], rate: float, seconds: float) -> list[Array]:
    limits.check("the set of sound files", round(2 * seconds * rate), limits.DATA_BYTES, "bytes of samples")
    return [read_sound(path, rate) for path in watched(paths)]


def _words(sound: Array, rate: float, longest: float) -> list[range]:
    """Sounds that together are no longer than this are one phrase."""
    found = sounds(sound, rate)
    whole = range(found[0].start, found[-1].stop)
    return [whole] if len(whole) <= longest else found


def _window(recordings: Sequence[Array], rate: float) -> int:
    """Whole tenths of a second that hold nine words in ten. Of a longer sound, any part will do."""
    least, most = WINDOW_SECONDS
    lengths = [
        len(word) / rate
        for sound in recordings
        for word in (_words(sound, rate, most * rate) if len(sound) > least * rate else [range(len(sound))])
    ]
    usual = np.percentile([length for length in lengths if length <= most] or [least], 90)
    return round(max(math.ceil(usual * 10) / 10, least) * rate)


def _calls(sound: Array, window: int, stride: int) -> list[range]:
    return [range(start, start + window) for start in range(0, max(len(sound) - window, 0) + 1, stride)]


def _pieces(sound: Array, window: int, rate: float) -> list[range]:
    """Up to a window round each word, or as many as fit into a longer sound. No two share a sample."""
    if len(sound) <= window:
        return [range(len(sound))]
    words, pieces = _words(sound, rate, window), list[range]()
    borders = [0, *((before.stop + after.start) // 2 for before, after in itertools.pairwise(words)), len(sound)]
    for word, (low, high) in zip(words, itertools.pairwise(borders), strict=True):
        count = max(len(word) // window, 1)
        first = word.start + (len(word) - count * window) // 2
        if window < len(word) < 2 * window:
            first = word.start + _loudest(sound[word.start : word.stop], window)
        first = max(min(first, high - count * window), low)
        pieces += [range(start, min(start + window, high)) for start in range(first, first + count * window, window)]
    return pieces


def _loudest(sound: Array, window: int) -> int:
    step = max(window // 100, 1)
    return int(sliding_window_view(sound, window)[::step].var(axis=1).argmax()) * step


def _classes(files: Mapping[Path, str | None], request: Request) -> tuple[Array | None, tuple[str, ...]]:
    if request.in_a_row and request.labels == "needed":
        raise UsageError("this model listens to a stream, in which no call has a label: use `mcugen predict`")
    if None in files.values() or request.labels == "unread" or request.in_a_row:
        return None, ()
    return encode([str(name) for name in files.values()])


def _groups(paths: Sequence[Path]) -> Array:
    """Equal for files that must not be parted: one speaker's, where their names say so, or a take in two formats."""
    keys = [speaker[1] if (speaker := _SPEAKER.fullmatch(path.stem)) else str(path.with_suffix("")) for path in paths]
    return np.unique(keys, return_inverse=True)[1]


def _notes(rates: Counter[int], rate: float, window: int, windows: int, request: Request) -> tuple[str, ...]:
    files, notes = rates.total(), []
    if not request.shape:
        notes.append(f"{files:,} sound files give {windows:,} windows of {window / rate:.3g} s at {rate:,g} Hz")
    if changed := files - rates[int(rate)]:
        others = ", ".join(f"{other:,}" for other in sorted(rates.keys() - {rate})[:6])
        notes.append(f"{changed:,} of {files:,} sound files resampled from {others} to {rate:,g} Hz")
    return tuple(notes)
