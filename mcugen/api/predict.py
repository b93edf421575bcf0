"""Running a model on new samples."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from mcugen.api.inference import Inferred, infer
from mcugen.api.load import load_model
from mcugen.data import DataOptions
from mcugen.data.fitting import class_names, fit_source
from mcugen.data.numbered import Data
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

    @property
    def by_output(self) -> tuple[Predicted, ...]:
        return self, *self.further


def predict(model: Model | PathLike, *inputs: Data | ArrayLike, options: DataOptions | None = None) -> Predictions:
    """Run a model on files, folders, or arrays in natural units. Labels in them are not read.

    Several inputs come as a dict of x0, x1, …, or of their names. Any state is reset before each of `inputs`.
    """
    if not inputs:
        raise UsageError("there is nothing to predict: give files or arrays")
    model = load_model(model)
    sources = (
        given if isinstance(given, str | os.PathLike | Samples | Mapping) else Samples(np.asarray(given))
        for given in inputs
    )
    parts = [fit_source(source, model, "all", options, labels="unread", reframe=True) for source in sources]
    runs = [part.samples.x for part in parts]
    results = [infer(model, x) for x in (runs if model.graph.states else [np.concatenate(runs)])]
    first, *further = (
        _predicted(alone, Inferred(*map(np.concatenate, zip(*found, strict=True))), lone=len(model.heads) == 1)
        for alone, *found in zip(model.by_output(), *results, strict=True)
    )
    origins = tuple(part.origin(index) for part in parts for index in range(len(part.samples)))
    notes = tuple(dict.fromkeys(note for part in parts for note in part.notes))
    if first.classes and not model.classifies:
        notes += ("the model does not say that it classifies: showing its largest output; --outputs shows all",)
    return Predictions(**vars(first), sources=origins, notes=notes, further=tuple(further))


def _predicted(model: Model, found: Inferred, *, lone: bool) -> Predicted:
    """A lone output that does not say what it is may well be scores. One of several is as often a box or a state."""
    name, may_classify = model.graph.outputs[0].name, lone and model.task is None and found.values.shape[1] > 1
    if not (model.classifies or may_classify):
        return Predicted(name, found.values, None, None)
    names = class_names(model)
    return Predicted(name, found.values, found.indices, tuple(names[index] for index in found.indices))
