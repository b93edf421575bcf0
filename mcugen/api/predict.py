"""Running a model on new samples."""

import os
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from mcugen.api.inference import as_model, infer
from mcugen.data import DataOptions
from mcugen.data.fitting import class_names, fit_source
from mcugen.errors import UsageError
from mcugen.files import PathLike
from mcugen.ir.model import Model, Samples
from mcugen.ir.numerics import Array


@dataclass(frozen=True, eq=False)
class Predictions:
    """An entry for each image, row, window or array element, in the order given."""

    sources: tuple[str, ...]  # such as "log.csv, row 12"
    outputs: Array  # in real units, a row each
    indices: Array | None  # None for a regression, or one output that is no sigmoid
    classes: tuple[str, ...] | None
    notes: tuple[str, ...]


def predict(
    model: Model | PathLike, *inputs: PathLike | Samples | ArrayLike, options: DataOptions | None = None
) -> Predictions:
    """Run a model on files, folders, or arrays in natural units. Labels in them are not read."""
    if not inputs:
        raise UsageError("there is nothing to predict: give files or arrays")
    model = as_model(model)
    sources = (
        given if isinstance(given, str | os.PathLike | Samples) else Samples(np.asarray(given)) for given in inputs
    )
    parts = [fit_source(source, model, "all", options, labels="unread", reframe=True) for source in sources]
    outputs, indices = infer(model, np.concatenate([part.samples.x for part in parts]))
    origins = tuple(part.origin(index) for part in parts for index in range(len(part.samples)))
    notes = tuple(dict.fromkeys(note for part in parts for note in part.notes))
    if model.task == "regression" or (outputs.shape[1] == 1 and not model.classifies):
        return Predictions(origins, outputs, None, None, notes)
    names = class_names(model)
    if not model.classifies:
        notes += ("the model does not say that it classifies: showing its largest output; --outputs shows all",)
    return Predictions(origins, outputs, indices, tuple(names[index] for index in indices), notes)
