"""A source as training, validation and test samples."""

import base64
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
import numpy as np

from mcugen import limits
from mcugen.data import framing
from mcugen.data.arrays import IN_MEMORY, samples_pool
from mcugen.data.dataset import DataOptions, Dataset
from mcugen.data.fitting import class_indices, first_part, fit_shape
from mcugen.data.labels import listing
from mcugen.data.pool import Pool
from mcugen.data.request import Request
from mcugen.data.sources import Reader, find_parts
from mcugen.data.split import hold_out
from mcugen.errors import McugenError, UsageError
from mcugen.files import PathLike
from mcugen.ir.model import Samples
from mcugen.ir.numerics import Array
from mcugen.ir.reading import Reading
from mcugen.ir.tensor import shape_text

VALIDATION_SHARE, VALIDATION_SAMPLES = 0.15, 3000  # whichever is less


def load_dataset(source: PathLike | Samples, options: DataOptions | None = None, seed: int = 0) -> Dataset:
    """Read a source, and hold out whichever of a validation and a test part it lacks."""
    request = Request.of(options)
    parts: dict[str, Reader] = (
        {"all": partial(samples_pool, source)} if isinstance(source, Samples) else find_parts(source)
    )
    source = IN_MEMORY if isinstance(source, Samples) else source
    if request.test_data is not None:
        parts["test"] = first_part(find_parts(request.test_data), ("test", "all"), request.test_data)
    pool = _learnable(source, first_part(parts, ("train", "all"), source)(request), request)
    later = replace(request.like(pool.reading), shape=pool.x.shape[1:])
    given: dict[str, Samples] = {
        part: _like(parts[part](later), pool) for part in ("validation", "test") if part in parts
    }
    reading = pool.reading | framing.study(pool.x, from_files="image_size" in pool.reading)
    notes = pool.notes + _column_notes(reading)
    everything, rest, random = Samples(pool.x, pool.y), np.arange(len(pool.x)), np.random.default_rng(seed)
    if "test" not in given and request.test_share:
        rest, held = hold_out(pool, rest, request.test_share, random)
        given["test"] = everything.take(held)
        reading |= _test_record(pool, held)
        if pool.groups and np.ptp(pool.groups[0]) and np.isin(pool.groups[0][held], pool.groups[0][rest]).any():
            notes += ("there are too few recordings to hold whole ones out, so a new one may score lower",)
    if "validation" not in given and len(rest):
        share = request.validation_share or min(VALIDATION_SHARE, VALIDATION_SAMPLES / len(rest))
        rest, held = hold_out(pool, rest, share, random)
        given["validation"] = everything.take(held)
    train = everything.take(rest)
    _check_enough(source, pool, train, given)
    takes_bytes = pool.x.dtype == np.uint8
    record = msgspec.convert(reading, Reading)
    return Dataset(train, given["validation"], given.get("test"), request.task, pool.names, takes_bytes, record, notes)


def _learnable(source: PathLike, pool: Pool, request: Request) -> Pool:
    if pool.kind != "table" and (request.window or request.label or request.ignore or request.recording):
        raise UsageError(f"--window, --label, --ignore and --recording are for tables, and {source} is not one")
    if pool.y is None:
        raise McugenError(f"{source} has no labels: put images in a subfolder for each class, or add y to an .npz")
    if request.task == "classification":
        limits.check(f"{source} (is --task regression meant?)", len(pool.names), limits.CLASSES, "classes")
        if len(np.unique(pool.y)) < 2:
            remedy = "add another" + ", or name the column of classes with --label" * (pool.kind == "table")
            raise McugenError(f"{source} has only the class {pool.names[pool.y[0]][:40]!r}: {remedy}")
    return replace(pool, x=_channels_last(source, pool.x)) if pool.kind == "arrays" else pool


def _channels_last(source: PathLike, x: Array) -> Array:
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


def _like(other: Pool, pool: Pool) -> Samples:
    """A given validation or test part, in the training part's shape, type and classes."""
    assert pool.y is not None
    x = fit_shape(other, pool.x.shape[1:], channels_first=False)
    if other.y is None or other.y.shape[1:] != pool.y.shape[1:]:
        raise McugenError(f"{other.origin(0)} has no labels like those of the training data")
    if pool.x.dtype == np.uint8 and x.dtype != np.uint8:
        raise McugenError(f"{other.origin(0)} holds {x.dtype} values, but the training data holds bytes")
    return Samples(x.astype(pool.x.dtype, copy=False), class_indices(other, pool.names) if pool.names else other.y)


def _test_record(pool: Pool, held: Array) -> dict[str, str]:
    """What lets `eval`, given the same data again, score only the samples that training never saw."""
    mask = np.zeros(len(pool.x), bool)
    mask[held] = True
    return {"fingerprint": pool.fingerprint(), "test_mask": base64.b64encode(np.packbits(mask).data).decode()}


def _check_enough(source: PathLike, pool: Pool, train: Samples, given: dict[str, Samples]) -> None:
    assert pool.y is not None and train.y is not None
    remedy = "add data" + ", or use a shorter --window" * (pool.starts is not None)
    if pool.names and (absent := [pool.names[index] for index in np.setdiff1d(pool.y, train.y)]):
        raise McugenError(f"{source} has too little of {listing(absent)} to both train and test on: {remedy}")
    if not all(map(len, (train, *given.values()))):
        raise McugenError(f"{source} has only {len(pool.x)} samples, too few to both train and test on: {remedy}")


def _column_notes(reading: dict[str, Any]) -> tuple[str, ...]:
    if "columns" not in reading:
        return ()
    label = listing(reading["label"]) or "the folders' names"
    return (f"predicting {label} from {listing(reading['columns'])}",)
