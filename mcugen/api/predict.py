"""Running a model on new samples."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from mcugen.api.decisions import with_decision
from mcugen.api.inference import Decisions, Inferred, decide
from mcugen.api.listen import Recording, listen
from mcugen.api.load import load_model
from mcugen.data import DataOptions
from mcugen.data.fitting import class_names, fit_source
from mcugen.data.numbered import Data
from mcugen.data.progress import watched
from mcugen.data.sources import sound_files
from mcugen.errors import UsageError
from mcugen.files import PathLike
from mcugen.ir.model import Model, Samples
from mcugen.ir.numerics import Array


@dataclass(frozen=True, eq=False)
class Predicted:
    """One output, with an entry for each image, row, window or array element, in the order given."""

    output: str  # its name
    outputs: Array  # in real units, a row each
    indices: Array | None  # None unless it may classify
    classes: tuple[str, ...] | None


@dataclass(frozen=True, eq=False)
class Predictions(Predicted):
    """Of the first output."""

    sources: tuple[str, ...]  # such as "log.csv, row 12"
    notes: tuple[str, ...]
    further: tuple[Predicted, ...]  # the outputs after the first
    recordings: tuple[Recording, ...] = ()  # for sound files: what was heard in each, and when
    confidences: Array | None = None  # 0 to 100, as `nerve_decide` gives them
    unknown: Array | None = None  # True where that answers NERVE_UNKNOWN; `classes` still has the nearest
    scores: Array | None = None  # of a detector of anomalies

    @property
    def by_output(self) -> tuple[Predicted, ...]:
        return self, *self.further


def predict(model: Model | PathLike, *inputs: Data | ArrayLike, options: DataOptions | None = None) -> Predictions:
    """Run a model on files, folders, or arrays in natural units. Labels in them are not read.

    Several inputs come as a dict of x0, x1, …, or of their names. Any state is reset before each of `inputs`.
    Sound files of any length are heard as a stream, each from a reset.
    """
    if not inputs:
        raise UsageError("there is nothing to predict: give files or arrays")
    model = with_decision(load_model(model))
    recordings = [sound_files(given) if isinstance(given, str | os.PathLike) else [] for given in inputs]
    if all(recordings) and (model.reading.is_sound or all(Path(str(given)).is_file() for given in inputs)):
        paths, stride = [path for paths in recordings for path in paths], options.stride if options else None
        parts = [listen(model, path, stride) for path in watched(paths)]
        origins = tuple(origin for part in parts for origin in part.origins)
        notes = tuple(f"{part.recording.source} is silent" for part in parts if part.is_silent)
        found = _predictions(model, [(part.results, part.decisions) for part in parts], origins, notes)
        return replace(found, recordings=tuple(part.recording for part in parts))
    return _of_samples(model, inputs, options)


def _of_samples(model: Model, inputs: Sequence[Data | ArrayLike], options: DataOptions | None) -> Predictions:
    sources = (
        given if isinstance(given, str | os.PathLike | Samples | Mapping) else Samples(np.asarray(given))
        for given in inputs
    )
    parts = [fit_source(source, model, "all", options, labels="unread", reframe=True) for source in sources]
    runs = [part.samples.x for part in parts]
    results = [decide(model, x) for x in (runs if model.graph.states else [np.concatenate(runs)])]
    origins = tuple(part.origin(index) for part in parts for index in range(len(part.samples)))
    return _predictions(model, results, origins, tuple(dict.fromkeys(note for part in parts for note in part.notes)))


def _predictions(
    model: Model, runs: list[tuple[list[Inferred], Decisions | None]], origins: tuple[str, ...], notes: tuple[str, ...]
) -> Predictions:
    first, *further = (
        _predicted(alone, Inferred(*map(np.concatenate, zip(*found, strict=True))), lone=len(model.heads) == 1)
        for alone, *found in zip(model.by_output(), *(results for results, _ in runs), strict=True)
    )
    if first.classes and not model.classifies:
        notes += ("the model does not say that it classifies: showing its largest output; --outputs shows all",)
    found = Predictions(**vars(first), sources=origins, notes=notes, further=tuple(further))
    if model.alarm and (quant := model.graph.output_tensors[0].quant):
        return replace(found, scores=quant.quantize(first.outputs[:, 0]))
    if not (first.classes and model.decision):
        return found
    answers, confidences = np.hstack([np.array(decisions) for _, decisions in runs])
    return replace(found, confidences=confidences, unknown=answers < 0)


def _predicted(model: Model, found: Inferred, *, lone: bool) -> Predicted:
    """A lone output that does not say what it is may well be scores. One of several is as often a box or a state."""
    name, may_classify = model.graph.outputs[0].name, lone and model.task is None and found.values.shape[1] > 1
    if not (model.classifies or may_classify):
        return Predicted(name, found.values, None, None)
    names = class_names(model)
    return Predicted(name, found.values, found.indices, tuple(names[index] for index in found.indices))
