"""WAV and FLAC files as one channel of 16-bit samples, at any rate."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mcugen import limits
from mcugen.errors import McugenError, require
from mcugen.ir.numerics import Array

SUFFIXES = {".wav", ".wave", ".flac"}
FULL_SCALE = 1 << 15
BLOCK_SAMPLES = 1 << 18  # read or made at once
LOUDEST = 8  # times full scale. Floats may pass it a little; far more means that they are on another scale
DITHER_STEPS = 2  # from peak to peak
RINGING_SAMPLES = 128  # at each end, where resampling turns an offset into ripples
OPEN_ENDED = 0x7FFF0000  # a recorder that writes to a pipe declares this many bytes, or more
_SHORTFALL = re.compile(r"^data : (\d+) \(should be (\d+)\)", re.MULTILINE)  # in libsndfile's log


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    soundfile = require("soundfile", "sound")
    with path.open("rb") as stream:  # whose error says why, if it cannot be opened
        if not stream.read(1):
            raise McugenError(f"{path} is empty")
    try:
        with soundfile.SoundFile(str(path) if os.name == "nt" else bytes(path)) as file:
            _check(path, file)
            yield file
    except soundfile.SoundFileError as error:
        raise McugenError(f"{path} is damaged, or is not a WAV or FLAC file") from error


def _check(path: Path, file: Any) -> None:
    if (sizes := _SHORTFALL.search(file.extra_info)) and int(sizes[2]) + 1 < int(sizes[1]) < OPEN_ENDED:
        raise McugenError(f"{path} is cut short: it has {int(sizes[2]):,} of its {int(sizes[1]):,} bytes of sound")
    if not file.frames:
        raise McugenError(f"{path} is empty: it has a header, but no sound")
    if file.frames == np.iinfo(np.int64).max:
        raise McugenError(f"{path} does not state its length, as when it is written to a pipe: save it again")
    limits.check(str(path), -(-file.frames // file.samplerate), limits.SOUND_SECONDS, "seconds of sound")


def rate_and_seconds(path: Path) -> tuple[int, float]:
    """From the header alone."""
    with _opened(path) as file:
        return file.samplerate, file.frames / file.samplerate


def read_sound(path: Path, rate: float) -> Array:
    """The mean of the channels. A 16-bit mono file at this rate gives its very samples."""
    with _opened(path) as file:
        blocks = _blocks(path, file, max(int(BLOCK_SAMPLES / max(file.channels, rate / file.samplerate)), 1))
        if file.samplerate != rate:
            blocks = _resampled(blocks, file.samplerate, rate)
        sound = np.concatenate([as_samples(block * FULL_SCALE) for block in blocks])
    if not len(sound):
        raise McugenError(f"{path} is empty: it is shorter than one sample at {rate:g} Hz")
    return sound


def as_samples(values: Array) -> Array:
    """Rounded, and clipped as a microphone's converter would."""
    return np.asarray(np.clip(np.rint(values), -FULL_SCALE, FULL_SCALE - 1), np.int16)


def is_silent(sound: Array) -> bool:
    """Whether it holds no more than an offset and dither."""
    edge = min(len(sound) // 4, RINGING_SAMPLES)
    inner = sound[edge : len(sound) - edge]
    return int(inner.max()) - int(inner.min()) <= DITHER_STEPS


def _blocks(path: Path, file: Any, size: int) -> Iterator[Array]:
    for start in range(0, file.frames, size):
        block = file.read(size, "float32", always_2d=True)
        if len(block) < min(size, file.frames - start) or not np.isfinite(block).all():
            raise McugenError(f"{path} is damaged: some of its samples are missing, or are no numbers")
        if (peak := np.abs(block).max()) > LOUDEST:
            raise McugenError(f"{path} holds floats up to {peak:g}, where full scale is 1: save it as 16-bit PCM")
        yield block.mean(axis=1)


def _resampled(blocks: Iterator[Array], old: float, new: float) -> Iterator[Array]:
    stream = require("soxr", "sound").ResampleStream(old, new, 1)
    yield from map(stream.resample_chunk, blocks)
    yield stream.resample_chunk(np.zeros(0, np.float32), last=True)
