"""A source as samples for a model that exists: in its input's shape and units, and with its class indices."""

import base64
import binascii
import contextlib
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from mcugen.data import digests
from mcugen.data.arrays import samples_pool
from mcugen.data.dataset import DataOptions
from mcugen.data.fitted_labels import labels_for
from mcugen.data.normal_labels import as_anomalies
from mcugen.data.numbered import Data, Numbered, numbered_arrays
from mcugen.data.pool import Pool
from mcugen.data.request import Request
from mcugen.data.sources import Reader, find_parts
from mcugen.errors import McugenError, UsageError
from mcugen.files import PathLike
from mcugen.ir.model import Model, Samples
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.reading import Reading
from mcugen.ir.tensor import Shape, join_rows, shape_text

Part = Literal["test", "calibration", "all"]
Labels = Literal["needed", "wanted", "unread"]
USUAL_RANGES = ((0, 1), (-1, 1), (0, 255))  # of pixels
_ORDER = {
    "test": ("test", "all", "validation", "train"),
    "all": ("all", "test", "validation", "train"),
    "calibration": ("train", "all", "validation"),
}


@dataclass(frozen=True, eq=False)
class Fitted:
    samples: Samples  # y: class indices, or float32 targets with a second axis
    origin: Callable[[int], str]  # where a sample stands in the user's files
    notes: tuple[str, ...]


def load_samples(source: Data, model: Model, part: Part = "test", options: DataOptions | None = None) -> Samples:
    """Samples in the model's natural units; y is None unless there are labels that suit the model.

    `test` is the source's test part, or else all of it, less the samples that the model was trained on.
    `calibration` is never a test part, and `all` includes the rows that were trained on.
    """
    samples = fit_source(source, model, part, options).samples
    first, *further = (
        None if head.task is None and y is not None and y.ndim > 1 else y
        for y, head in zip(samples.labels, model.heads, strict=False)
    )
    return Samples(samples.x, first, tuple(further))


def fit_source(
    source: Data,
    model: Model,
    part: Part,
    options: DataOptions | None = None,
    labels: Labels = "wanted",
    reframe: bool = False,
) -> Fitted:
    """Without `reframe`, image files are only resized, as the training images were: a device gets these bytes."""
    fit = functools.partial(_fit, part=part, options=options, reframe=reframe, is_file=not isinstance(source, Samples))
    if numbered := numbered_arrays(source, model.graph, _ORDER[part]):
        return _fit_each(numbered, model, fit, labels)
    assert not isinstance(source, Mapping)
    if isinstance(source, Samples):
        names = () if model.alarm else class_names(model)
        return fit(lambda request: samples_pool(source, request, names), model, labels=labels)
    parts = find_parts(source)
    fitted = fit(first_part(parts, _ORDER[part], source), model, labels=labels)
    if part == "test" and not {"test", "all"} & parts.keys():
        return replace(fitted, notes=(f"{source} has no test part: using its training data", *fitted.notes))
    return fitted


def _fit_each(numbered: Numbered, model: Model, fit: Callable[..., Fitted], labels: Labels) -> Fitted:
    """Each input is fitted by itself, and each output's labels beside the first input."""
    if labels == "needed" and all(y is None for y in numbered.y):
        raise McugenError(f"{numbered.source} has no labels y0, y1, …: use `mcugen predict` for unlabelled data")
    inputs = [
        fit(functools.partial(numbered.pool, index, None, classes=()), model, index=index, labels="unread")
        for index in range(len(numbered.x))
    ]
    first, *further = (
        None
        if labels == "unread" or numbered.y[at] is None
        else fit(functools.partial(numbered.pool, 0, at, classes=class_names(alone)), alone, labels=labels).samples.y
        for at, alone in enumerate(model.by_output())
    )
    samples = Samples(join_rows([each.samples.x for each in inputs]), first, tuple(further))
    notes = tuple(dict.fromkeys(note for each in inputs for note in each.notes))
    return Fitted(samples, lambda index: inputs[0].origin(index).removeprefix("x0 of "), notes)


def _fit(
    read: Reader,
    model: Model,
    *,
    part: Part,
    options: DataOptions | None,
    labels: Labels,
    reframe: bool,
    is_file: bool,
    index: int = 0,
) -> Fitted:
    """For the input of this index, and the first output."""
    is_one_value = model.graph.output_tensors[0].size == 1
    if model.task is None and model.classifies and is_one_value:
        with contextlib.suppress(McugenError):  # one sigmoid output is a measure only if the labels are not two classes
            sure = model.with_head(task="classification")
            return _fit(
                read, sure, part=part, options=options, labels=labels, reframe=reframe, is_file=is_file, index=index
            )
    shape, source = model.graph.inputs[index].shape, model.sources[index]
    request = Request.of(options, source.reading)
    task = model.task or ("regression" if is_one_value or len(request.label) > 1 else request.task)
    channels_last = (*shape[1:], shape[0]) if source.channels_first else shape
    request = replace(request, task=task, labels=labels, shape=channels_last, classes=model.classes, reframe=reframe)
    if request.normal and not model.alarm:
        raise UsageError("--normal is for a detector of anomalies, and this model is none")
    pool = read(replace(request, in_a_row=bool(model.graph.states), anomalies=bool(model.alarm)))
    has_planes = pool.kind == "pictures" and len(shape) == 3 and shape[0] == 3 < shape[2]  # red, green and blue
    x, notes = _natural(pool, fit_shape(pool, shape, source.channels_first or has_planes), model, index, request)
    pool = replace(pool, x=x, notes=pool.notes + notes)
    if model.alarm:
        samples = Samples(x, None if part == "calibration" else as_anomalies(pool, request.normal, model.alarm.normal))
    else:
        samples = Samples(x, labels_for(pool, model, strict=part != "calibration"))
    if labels == "needed" and samples.y is None:
        raise McugenError(f"{pool.origin(0)} has no label: use `mcugen predict` for unlabelled data")
    kept, notes = _kept(pool, source.reading, part)
    if not len(kept):
        if labels == "needed" and is_file:  # whoever passes `dataset.train` means it
            raise McugenError(
                f"the model was trained on every sample of {pool.origin(0)} onwards, so a score would be too good: "
                "give other data, or score these anyway with `mcugen eval --all`"
            )
        kept, notes = np.arange(len(x)), ("training or validation used every one of these samples",)
    chosen = samples if len(kept) == len(x) else samples.take(kept)
    return Fitted(chosen, lambda place: pool.origin(kept[place]), pool.notes + notes)


def _kept(pool: Pool, reading: Reading, part: Part) -> tuple[Array, tuple[str, ...]]:
    """The indices of the samples that belong to the part, and a note if they are not all."""
    count = len(pool.x)
    if part != "all" and reading.fingerprint and reading.fingerprint == pool.fingerprint():
        kept = np.flatnonzero(_test_mask(reading, count) == (part == "test"))
        note = (
            f"the model was trained on this data: using the {len(kept):,} of {count:,} samples held out for testing, "
            f"and leaving out {count - len(kept):,}"
        )
        return kept, (note,) * (part == "test")
    if part != "test" or reading.trained is None:
        note = "the model has no record of its training samples: any of them that are here make its score too good"
        return np.arange(count), (note,) * (part == "test" and bool(reading.fingerprint))
    kept = np.flatnonzero(~digests.seen(pool, reading.trained))
    note = f"left out {count - len(kept):,} of {count:,} samples that the model was trained on; {len(kept):,} are new"
    return kept, (note,) * (len(kept) < count)


def class_names(model: Model) -> tuple[str, ...]:
    """The model's classes, or their indices where it has no names for them."""
    return model.classes or tuple(map(str, range(model.class_count)))


def first_part(parts: dict[str, Reader], order: Sequence[str], source: PathLike) -> Reader:
    for part in order:
        if part in parts:
            return parts[part]
    raise McugenError(f"{source} has no {order[0]} part, only {' and '.join(parts)}")


def _test_mask(reading: Reading, count: int) -> Array:
    try:
        mask = np.unpackbits(np.frombuffer(base64.b64decode(reading.test_mask), np.uint8), count=count)
    except (binascii.Error, ValueError) as error:
        raise McugenError("the model's record of its test samples is damaged: train it again") from error
    return mask.astype(bool)


def _axes(shape: Shape) -> Shape:
    return tuple(side for side in shape if side > 1)


def fit_shape(pool: Pool, shape: Shape, channels_first: bool) -> Array:
    """Add or drop axes of length 1, flatten, or move the channels: never anything that would scramble values."""
    x, size = pool.x, math.prod(shape)
    if pool.kind == "arrays" and x.size == size and pool.y is None and x.shape[0] > 1:
        x = x[None]  # one sample, saved without a batch axis
    found, wanted = _axes(x.shape[1:]), _axes(shape)
    as_saved = pool.kind == "arrays" and found == wanted
    if channels_first and not as_saved and x.ndim > 2 and found == _axes((*shape[1:], shape[0])):
        return np.ascontiguousarray(np.moveaxis(x.reshape(len(x), *shape[1:], shape[0]), -1, 1))
    if x[0].size == size and (found == wanted or len(found) == 1 or len(wanted) == 1):
        return x.reshape(len(x), *shape)
    raise McugenError(
        f"{pool.origin(0)} has the shape {shape_text(x.shape[1:] or (1,))}, but the model takes {shape_text(shape)}"
    )


def _natural(pool: Pool, x: Array, model: Model, index: int, request: Request) -> tuple[Array, tuple[str, ...]]:
    """The values in the units that the graph takes, and a note of any scaling that was inferred."""
    if (source := model.sources[index]).takes_bytes:
        span = source.reading.pixel_range  # of an imported model, whose export has that scaling inside
        if span and x.dtype.kind == "f" and min(span) <= x.min() and x.max() <= max(span):
            return np.rint((x - span[0]) * (255 / (span[1] - span[0]))).astype(np.uint8), ()
        return x if x.dtype == np.uint8 else _unscaled_pixels(pool, x), ()
    if pool.kind == "sound":
        return x, ()
    edge = model.graph.inputs[index]
    quant = None if model.training or edge.ranking else edge.quant  # an imported model's own
    if quant and pool.saved_as == quant.dtype and (source.quantized or x.itemsize == 1):
        return quant.dequantize(x), ()  # already quantised
    saved_shape = pool.x.shape[1:] if len(x) > 1 else pool.x.shape  # a lone sample may lack the batch axis
    is_picture = pool.kind == "pictures" or sum(side >= 8 for side in saved_shape) > 1
    if x.dtype != np.uint8 or not (is_picture or quant or request.pixel_range):
        return x.astype(np.float32, copy=False), ()
    if not (span := request.pixel_range or _evident_range(model, quant)):
        raise McugenError(
            f"{pool.origin(0)} holds pixels, and the model does not say how it scales them: give the values of "
            "black and white, such as --pixel-range 0 1, or floats that are already scaled"
        )
    note = f"pixels span the model's input range, {span[0]:.3g} to {span[1]:.3g}; --pixel-range sets another"
    return np.linspace(*span, 256, dtype=np.float32)[x], () if request.pixel_range else (note,)


def _evident_range(model: Model, quant: Quant | None) -> tuple[float, float] | None:
    """Black and white, as the model's stored samples or its quantised input show them."""
    if model.calibration and (span := (model.calibration.x.min(), model.calibration.x.max())) in USUAL_RANGES:
        return span
    if quant is None:
        return None
    return (quant.low - quant.zero_point) * quant.scale, (quant.high - quant.zero_point) * quant.scale


def _unscaled_pixels(pool: Pool, x: Array) -> Array:
    low, high, whole = x.min(), x.max(), np.all(x == x.round())
    if low < 0 or high > 255 or (high <= 1 and not whole):
        raise McugenError(
            f"{pool.origin(0)} onwards has values from {low:g} to {high:g}, "
            "but the model takes 0 to 255: leave the pixels unscaled"
        )
    return x.astype(np.uint8 if whole else np.float32)
