"""Training a model, or building one around weights from elsewhere."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from mcugen.api.anomaly import train_anomaly
from mcugen.api.load import load_model
from mcugen.data import DataOptions, Dataset, load_dataset
from mcugen.errors import UsageError
from mcugen.files import PathLike
from mcugen.ir.model import Model, Samples
from mcugen.ir.tensor import Shape
from mcugen.train.architecture import ANOMALY, Architecture, read_architecture
from mcugen.train.build import build_graph
from mcugen.train.given_weights import with_weights
from mcugen.train.recipe import CLASSIC
from mcugen.train.run import Listener, Run, record_of
from mcugen.train.saving import Destination
from mcugen.train.scaling import in_natural_units, learn_scaler
from mcugen.train.trees import check_for_trees, train_trees


def train_model(
    architecture: PathLike,
    data: PathLike | Samples | Dataset,
    output: PathLike | None = None,
    *,
    options: DataOptions | None = None,
    seed: int | None = None,
    recipe: Literal["default", "classic"] = "default",
    hidden: Sequence[int] | None = None,
    weight_bits: int | None = None,
    resume: bool = False,
    listener: Listener | None = None,
    **settings: Any,
) -> Model:
    """Train a preset or a TOML architecture, and return the epoch with the lowest validation loss.

    `settings` replace keys of the architecture's [training] table, such as `epochs=3`. The model is saved if
    `output` is given, and `resume` goes on from the run there. Ctrl-C after the first epoch returns the best
    model so far, with `training["stopped"]` as "interrupted". The seed is 0 unless given or resumed.
    `anomaly` learns from normal data alone; its one setting is `false_alarms`, in percent.
    """
    if architecture == ANOMALY:
        others = {"recipe": recipe != "default", "hidden": hidden, "weight_bits": weight_bits, "resume": resume}
        settings |= {name: value for name, value in others.items() if value}
        return train_anomaly(data, output, options, seed or 0, listener or Listener(), **settings)
    if "false_alarms" in settings or (options and options.normal):
        raise UsageError("--false-alarms and --normal are for `train anomaly`")
    design, options = _design(architecture, recipe, hidden, weight_bits), options or DataOptions()
    sources = [source for source in (data, options.test_data) if source and not isinstance(source, Samples | Dataset)]
    destination = None if output is None else Destination(output, sources)
    earlier = None
    if design.has_trees:
        check_for_trees(design, settings, resume)
    if resume:
        if destination is None:
            raise UsageError("resuming needs the output file of the earlier run")
        earlier = destination.earlier_run()
        record = record_of(earlier)
        design, seed = replace(design, recipe=record.recipe), record.seed if seed is None else seed
    seed = seed or 0
    if seed < 0:
        raise UsageError("--seed must be 0 or more")
    if settings.get("teacher"):
        settings["teacher"] = os.fspath(settings["teacher"])
    chosen = design.recipe.changed(settings)
    dataset = _load(data, options, design, seed)
    dataset, listener = dataset if chosen.hold_out else _holding_nothing_out(dataset), listener or Listener()
    for note in dataset.notes:
        listener.on_note(note)
    if design.has_trees:
        model = train_trees(replace(design, recipe=chosen), dataset, seed, listener)
        if destination:
            destination.finish(model)
        return model
    # One BLAS thread is fastest for these small products, and keeps the sums independent of the number of cores.
    with threadpool_limits(1, "blas"):
        teacher = _teacher(chosen.teacher, dataset, seed, listener) if chosen.teacher else None
        run = Run(replace(design, recipe=chosen.for_samples(len(dataset.train))), dataset, seed, teacher)
        if earlier:
            run.resume(earlier)
        return _complete(run, destination, listener)


def _teacher(source: str, dataset: Dataset, seed: int, listener: Listener) -> Model:
    if Path(source).suffix not in ("", ".toml"):
        return load_model(source)
    listener.on_note(f"training the teacher, {source}, first")
    model = train_model(source, replace(dataset, notes=(), test=None), seed=seed, listener=listener, teacher=None)
    if model.training["stopped"] == "interrupted":
        raise KeyboardInterrupt
    return model


def _design(source: PathLike, recipe: str, hidden: Sequence[int] | None, weight_bits: int | None) -> Architecture:
    if recipe not in ("default", "classic"):
        raise UsageError(f"the recipe is default or classic, not {recipe!r}")
    design = read_architecture(source)
    design = design if hidden is None else design.with_hidden(hidden)
    design = design if weight_bits is None else design.with_bits(weight_bits)
    return replace(design, recipe=CLASSIC) if recipe == "classic" else design


def _load(data: PathLike | Samples | Dataset, options: DataOptions, design: Architecture, seed: int) -> Dataset:
    size = options.image_size or design.image_size
    dataset = data if isinstance(data, Dataset) else load_dataset(data, replace(options, image_size=size), seed)
    if size is None or dataset.input_shape != (math.prod(size),):
        return dataset

    def as_images(rows: Samples) -> Samples:
        return Samples(rows.x.reshape(-1, *size, 1), rows.y)

    test = dataset.test and as_images(dataset.test)
    return replace(dataset, train=as_images(dataset.train), validation=as_images(dataset.validation), test=test)


def _holding_nothing_out(dataset: Dataset) -> Dataset:
    train, validation = dataset.train, dataset.validation
    assert train.y is not None and validation.y is not None
    everything = Samples(np.concatenate([train.x, validation.x]), np.concatenate([train.y, validation.y]))
    note = "this recipe trains on the validation samples too, so only the test figures show how well it generalises"
    return replace(dataset, train=everything, notes=(*dataset.notes, note))


def _complete(run: Run, destination: Destination | None, listener: Listener) -> Model:
    interrupted = False
    try:
        for model in run.epochs(listener):
            if destination:
                destination.checkpoint(model)
    except KeyboardInterrupt:
        if run.model is None:
            raise
        interrupted = True
    model = run.result(interrupted)
    if destination:
        destination.finish(model)
    return model


def build_model(
    architecture: PathLike,
    weights: Mapping[str, ArrayLike],
    classes: Sequence[str],
    input_shape: Shape = (28, 28, 1),
    calibration: Samples | None = None,
) -> Model:
    """A classifier of byte images with weights that were trained elsewhere.

    The keys are `LAYER.weight` and `LAYER.bias`, or `LAYER.gain` and `LAYER.offset` for a trained pool or a
    batch norm with its statistics folded in. Weights are [outputs, inputs] for a dense layer, and
    [outputs, rows, columns, inputs] for a convolution, whose unconnected pairs are ignored.
    """
    design = read_architecture(architecture)
    if design.scaling == "standard":
        raise UsageError(f"{design.name} learns its scaling from data: set `scaling` to unit, symmetric or none")
    graph = with_weights(build_graph(design, input_shape, len(classes), seed=0), weights)
    scaler = learn_scaler(np.zeros(input_shape, np.uint8), design.scaling)
    graph = in_natural_units(graph, scaler, None)
    return Model.of(graph, "classification", tuple(classes), takes_bytes=True, calibration=calibration)
