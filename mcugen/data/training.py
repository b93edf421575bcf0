"""A source as training, validation and test samples."""

import base64
from dataclasses import replace
from functools import partial

import numpy as np
from msgspec.structs import replace as amended

from mcugen import limits
from mcugen.data import digests, framing
from mcugen.data.arrays import IN_MEMORY, samples_pool
from mcugen.data.clips import read_noise
from mcugen.data.dataset import DataOptions, Dataset
from mcugen.data.fitted_labels import class_indices
from mcugen.data.fitting import first_part, fit_shape
from mcugen.data.labels import listing
from mcugen.data.pool import Pool
from mcugen.data.request import Request
from mcugen.data.sources import Reader, find_parts, noise_files
from mcugen.data.split import Splitter, is_serial
from mcugen.errors import McugenError, UsageError
from mcugen.files import PathLike
from mcugen.ir.model import Samples
from mcugen.ir.numerics import Array
from mcugen.ir.reading import Reading
from mcugen.ir.tensor import shape_text

VALIDATION_SHARE, VALIDATION_SAMPLES = 0.15, 3000  # whichever is less
FOLDS, SCARCE_ROWS, SCARCE_SAMPLES = 5, 10_000, 1000  # rows of a table; windows, images or clips
MOST_FOR_TEST, MOST_FOR_VALIDATION = 0.5, 0.35  # of a class, where that lets whole recordings be held out


def load_dataset(
    source: PathLike | Samples, options: DataOptions | None = None, seed: int = 0, folds: bool = False
) -> Dataset:
    """Read a source, and hold out whichever of a validation and a test part it lacks.

    With `folds`, data too scarce for one validation part to rank models is also split for cross-validation.
    """
    request = Request.of(options)
    parts: dict[str, Reader] = (
        {"all": partial(samples_pool, source)} if isinstance(source, Samples) else find_parts(source)
    )
    source = IN_MEMORY if isinstance(source, Samples) else source
    if request.test_data is not None:
        parts["test"] = first_part(find_parts(request.test_data), ("test", "all"), request.test_data)
    pool = _learnable(source, first_part(parts, ("train", "all"), source)(request), request)
    later = replace(request.like(pool.reading), shape=pool.x.shape[1:], classes=pool.names)
    reading = framing.study(pool.x, pool.reading)
    notes = [*pool.notes, *_column_notes(pool)]
    everything, rest = Samples(pool.x, pool.y), np.arange(len(pool.x))
    ids, trained = digests.identities(pool), digests.record(pool, rest[:0])
    if enumerated := digests.is_enumerated(pool, ids):
        notes.append(f"the inputs have only {len(trained):,} combinations, so the test repeats those trained on")
        ids, trained = rest, trained[:0]
    given: dict[str, Samples] = {}
    for part in (part for part in ("validation", "test") if part in parts):
        other = _like(parts[part](later), pool)
        notes += [f"in the {part} part, {note}" for note in other.notes if other.kind in ("table", "sound")]
        if len(new := np.flatnonzero(~digests.seen(other, trained))) < len(other.x):
            notes.append(f"left out {len(other.x) - len(new):,} of {len(other.x):,} {part} samples that training has")
        if len(new):
            given[part] = Samples(other.x, other.y).take(new)
            if part == "validation" and not enumerated:
                trained = np.union1d(trained, digests.record(other, rest[:0]))
    splitter = Splitter(pool, ids, not enumerated and is_serial(pool), np.random.default_rng(seed))
    if "test" not in given and request.test_share:
        rest, held = splitter.hold_out(rest, request.test_share, MOST_FOR_TEST)
        given["test"] = everything.take(held)
        reading = _with_test_part(reading, pool, held)
        only_held = np.setdiff1d(digests.record(pool, held[:0]), digests.record(pool, held), assume_unique=True)
        trained = np.setdiff1d(trained, only_held, assume_unique=True)
        notes += _split_notes(splitter, rest, held)
    untested = rest[:0] if "validation" in given else rest
    if len(untested):
        share = request.validation_share or min(VALIDATION_SHARE, VALIDATION_SAMPLES / len(rest))
        rest, held = splitter.hold_out(rest, share, max(MOST_FOR_VALIDATION, share))
        given["validation"] = everything.take(held)
    train = everything.take(rest)
    _check_enough(source, pool, train, given)
    takes_bytes, reading = pool.x.dtype == np.uint8, amended(reading, trained=trained)
    noise = read_noise(noise_files(source), reading.rate_hz or 0) if pool.kind == "sound" else ()
    notes += [f"{len(noise):,} recordings of background noise belong to no class"] * bool(noise)
    validation, test = given["validation"], given.get("test")
    data = Dataset(train, validation, test, request.task, pool.names, takes_bytes, reading, tuple(notes), noise)
    is_scarce = 0 < len(untested) <= (SCARCE_ROWS if pool.x.ndim == 2 else SCARCE_SAMPLES)
    return replace(data, folds=_folds(data, splitter, untested)) if folds and is_scarce else data


def _folds(data: Dataset, splitter: Splitter, among: Array) -> tuple[Dataset, ...]:
    """Each is split as the whole was, with a validation part of its own. One that lacks samples is left out."""
    everything, found = Samples(splitter.pool.x, splitter.pool.y), []
    for rest, held in splitter.folds(among, FOLDS):
        parts = *splitter.hold_out(rest, VALIDATION_SHARE, MOST_FOR_VALIDATION), held
        train, validation, test = map(everything.take, parts)
        if all(map(len, parts)):
            found.append(replace(data, train=train, validation=validation, test=test, notes=()))
    return tuple(found) if len(found) > 1 else ()


def _learnable(source: PathLike, pool: Pool, request: Request) -> Pool:
    window = request.window and pool.kind != "sound"
    if pool.kind != "table" and (window or request.label or request.ignore or request.keep or request.recording):
        raise UsageError(f"--window, --label, --ignore, --keep and --recording are for tables, and {source} is not one")
    if request.rate and pool.kind != "sound":
        raise UsageError(f"--rate is for WAV and FLAC files, and {source} has none")
    if pool.y is None:
        raise McugenError(f"{source} has no labels: put files in a subfolder for each class, or add y to an .npz")
    if request.task == "classification":
        limits.check(f"{source} (is --task regression meant?)", len(pool.names), limits.CLASSES, "classes")
        if len(np.unique(pool.y)) < 2:
            remedy = "add another" + ", or name the column of classes with --label" * (pool.kind == "table")
            raise McugenError(f"{source} has only the class {pool.names[pool.y[0]][:40]!r}: {remedy}")
    return replace(pool, x=channels_last(source, pool.x)) if pool.kind == "arrays" else pool


def channels_last(source: PathLike, x: Array) -> Array:
    """Two axes to a sample are a grey image if they are square or wide rows of bytes, else a window."""
    x = x if x.dtype == np.uint8 else x.astype(np.float32, copy=False)
    if x.ndim == 4 and x.shape[1] in (1, 3) and x.shape[2] == x.shape[3] > 4:
        if x.shape[1] == 3:
            raise McugenError(f"{source} has its channels first: save x.transpose(0, 2, 3, 1)")
        x = x[:, 0]
    if x.ndim > 4:
        raise McugenError(f"{source} has samples of {shape_text(x.shape[1:])}: the most is height, width and channels")
    if x.ndim == 3:
        is_image = x.shape[1] == x.shape[2] or (x.dtype == np.uint8 and x.shape[2] >= 16)
        return x[..., None] if is_image else x[:, None]
    return x[:, None] if x.ndim == 1 else x


def _like(other: Pool, pool: Pool) -> Pool:
    """A given validation or test part, in the training part's shape, type and classes."""
    assert pool.y is not None
    x = fit_shape(other, pool.x.shape[1:], channels_first=False)
    if other.y is None or other.y.shape[1:] != pool.y.shape[1:]:
        raise McugenError(f"{other.origin(0)} has no labels like those of the training data")
    if pool.x.dtype == np.uint8 and x.dtype != np.uint8:
        raise McugenError(f"{other.origin(0)} holds {x.dtype} values, but the training data holds bytes")
    y = class_indices(other, pool.names) if pool.names else other.y
    return replace(other, x=x.astype(pool.x.dtype, copy=False), y=y)


def _with_test_part(reading: Reading, pool: Pool, held: Array) -> Reading:
    """What lets `eval`, given the same data again, score the very samples that training was tested on."""
    mask = np.zeros(len(pool.x), bool)
    mask[held] = True
    return amended(reading, fingerprint=pool.fingerprint(), test_mask=base64.b64encode(np.packbits(mask).data).decode())


def _split_notes(splitter: Splitter, rest: Array, held: Array) -> list[str]:
    recordings = splitter.pool.recordings
    if recordings is None or not np.ptp(recordings):
        return ["neighbouring rows are alike, as in a log, so whole stretches are held out"] * splitter.serial
    is_shared = bool(np.isin(recordings[held], recordings[rest]).any())
    return ["there are too few recordings to hold whole ones out, so a new one may score lower"] * is_shared


def _check_enough(source: PathLike, pool: Pool, train: Samples, given: dict[str, Samples]) -> None:
    assert pool.y is not None and train.y is not None
    remedy = "add data that differs from these" + ", or use a shorter --window" * (pool.starts is not None)
    if pool.names and (absent := [pool.names[index] for index in np.setdiff1d(pool.y, train.y)]):
        raise McugenError(f"{source} has too little of {listing(absent)} to both train and test on: {remedy}")
    if not all(map(len, (train, *given.values()))):
        raise McugenError(f"{source} has only {len(pool.x)} samples, too few to both train and test on: {remedy}")


def _column_notes(pool: Pool) -> list[str]:
    reading = pool.reading
    if not reading.columns:
        return []
    label = listing(reading.label) or "the names of the folders or files"
    notes = [f"predicting {label} from {listing(reading.columns)}"]
    notes += [f"{name[:40]!r} is a category: {listing(values)}" for name, values in reading.categories.items()]
    rows = pool.x.reshape(-1, pool.x.shape[-1])
    if constant := [name for name, spread in zip(reading.inputs, np.ptp(rows, axis=0), strict=True) if not spread]:
        notes.append(f"{listing(constant)} never changes, so nothing is learnt from it: --ignore leaves it out")
    return notes
