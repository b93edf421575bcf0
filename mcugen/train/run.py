"""A whole run: epochs, the best model so far, early stopping, and going on from an earlier run."""

import math
import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

from mcugen import metrics
from mcugen.data import Dataset
from mcugen.errors import McugenError, UsageError
from mcugen.ir.graph import Graph
from mcugen.ir.model import Model, Samples
from mcugen.train.architecture import Architecture
from mcugen.train.calibration import HELD_OUT, stored_samples
from mcugen.train.recipe import Count, Recipe
from mcugen.train.trainer import Figures, Trainer, float_tensors

CONFUSION_CLASSES = 1000  # a larger matrix would not fit the model file's description


@dataclass(frozen=True)
class Listener:
    """Calls from a run in progress."""

    on_batch: Callable[[float], None] = lambda _: None  # with the share of the run that is done
    on_epoch: Callable[[Figures, int], None] = lambda *_: None  # with its figures, and the run's number of epochs
    on_note: Callable[[str], None] = lambda _: None  # with each remark on how the data was read


class Record(msgspec.Struct, kw_only=True):
    """What `Model.training` holds."""

    architecture: str
    seed: int
    recipe: Recipe
    fingerprint: int  # of the untrained network and the training samples
    history: list[dict[str, int | float]]
    best_epoch: Count
    held_out_samples: int = 0  # so many of the first stored samples were never trained on
    stopped: str | None = None  # "finished", "early" or "interrupted"; None while the run goes on
    test: dict[str, Any] | None = None


def record_of(model: Model) -> Record:
    try:
        return msgspec.convert(model.training, Record)
    except msgspec.ValidationError as error:
        raise McugenError("this model holds no run of `mcugen train` to resume") from error


class Run:
    def __init__(self, architecture: Architecture, data: Dataset, seed: int, teacher: Model | None = None) -> None:
        self.data, self.recipe = data, architecture.recipe
        self.trainer = Trainer(architecture, data, seed, teacher)
        self.model: Model | None = None  # the best epoch's graph, and the last epoch's checkpoint
        self._best_loss = math.inf
        graph = self.trainer.graph()  # the weights will change, so until the end only the inputs' extremes are sought
        mixer = self.trainer.mixer
        self._typical = mixer.as_heard(data, np.random.default_rng([seed, 0, 3])) if mixer else data
        self._samples, fair = stored_samples(graph.ending_with(graph.nodes[:1]), self._typical)
        self._record = Record(
            architecture=architecture.name,
            seed=seed,
            recipe=self.recipe,
            fingerprint=self._fingerprint(),
            history=[],
            best_epoch=1,
            held_out_samples=fair if self.recipe.hold_out else 0,
        )

    def _fingerprint(self) -> int:
        graph = self.trainer.network.graph
        layers = [(node.op.kind, node.inputs, graph.shapes[node.name]) for node in graph.nodes]
        total = zlib.crc32(repr((layers, self.data.classes)).encode())
        for array in (self.data.train.x, self.data.train.y):
            total = zlib.crc32(np.ascontiguousarray(array).data, total)
        return total

    def resume(self, earlier: Model) -> None:
        record, state = record_of(earlier), self.trainer.state()
        shapes = [{name: array.shape for name, array in arrays.items()} for arrays in (state, earlier.checkpoint)]
        if record.fingerprint != self._record.fingerprint or shapes[0] != shapes[1]:
            raise UsageError("--resume needs the architecture, data, data options and seed of the earlier run")
        if len(record.history) >= self.recipe.epochs:
            done = len(record.history)
            raise UsageError(f"the earlier run has done {done} epochs: to go on, give --epochs above {done}")
        for name, array in state.items():
            array[...] = earlier.checkpoint[name]
        self.trainer.network.refresh()
        self.model = earlier
        self._record.history, self._record.best_epoch = record.history, record.best_epoch
        if _weight_bits(earlier.graph) == _weight_bits(self.trainer.graph()):
            self._best_loss = self.trainer.validate(earlier.graph)["validation_loss"]

    def epochs(self, listener: Listener) -> Iterator[Model]:
        """Train, and give the model after each epoch."""
        record = self._record
        for epoch in range(len(record.history), self.recipe.epochs):
            start = time.perf_counter()
            figures: Figures = {"epoch": epoch + 1, **self.trainer.run_epoch(epoch, listener.on_batch)}
            graph = self.trainer.graph()
            figures |= self.trainer.validate(graph)
            figures["seconds"] = round(time.perf_counter() - start, 3)
            record.history.append(figures)
            if self.model is None or figures["validation_loss"] < self._best_loss:
                self._best_loss, record.best_epoch = figures["validation_loss"], epoch + 1
            else:
                graph = self.model.graph
            self.model = self._snapshot(graph)
            listener.on_epoch(figures, self.recipe.epochs)
            yield self.model
            if self.recipe.patience and epoch + 1 - record.best_epoch >= self.recipe.patience:
                return

    def _snapshot(self, graph: Graph) -> Model:
        data, bare = self.data, msgspec.structs.replace(self._record, history=[])  # epochs are plain already
        return Model.of(
            graph,
            data.task,
            data.classes,
            takes_bytes=data.takes_bytes,
            calibration=self._samples,
            reading=data.reading,
            training=msgspec.to_builtins(bare) | {"history": list(self._record.history)},
            checkpoint={name: array.copy() for name, array in self.trainer.state().items()},
        )

    def result(self, interrupted: bool) -> Model:
        """The best model, scored on the test data. Nothing before this looks at that data."""
        assert self.model
        ending = "early" if len(self.model.training["history"]) < self.recipe.epochs else "finished"
        scores = scores_on(self.model, self.data.test) if self.data.test else None
        outcome = {"stopped": "interrupted" if interrupted else ending, "test": scores}
        training = self.model.training | outcome | {HELD_OUT: self._record.held_out_samples}
        return replace(self.model, calibration=stored_samples(self.model.graph, self._typical)[0], training=training)


def _weight_bits(graph: Graph) -> list[int | None]:
    return [getattr(node.op, "bits", None) for node in graph.nodes]


def scores_on(model: Model, samples: Samples) -> dict[str, Any]:
    assert samples.y is not None
    name = model.graph.output if model.task == "regression" else model.graph.scores
    results = float_tensors(model.graph, samples.x, {name})[name]
    if model.task == "regression":
        errors = metrics.regression_errors(samples.y, results)
        return {"samples": len(samples)} | {key: value for key, value in errors.items() if math.isfinite(value)}
    predicted = results.argmax(axis=1)
    scores: dict[str, Any] = {"samples": len(samples), "accuracy": metrics.accuracy(samples.y, predicted)}
    score = metrics.score(samples.y, predicted, len(model.classes))
    scores["score"] = msgspec.json.decode(msgspec.json.encode(score))  # as a model file gives it back
    if len(model.classes) <= CONFUSION_CLASSES:
        scores["confusion"] = metrics.confusion_matrix(samples.y, predicted, len(model.classes)).tolist()
    return scores
