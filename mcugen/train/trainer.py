"""One epoch at a time: batches, updates and validation."""

import math
from collections.abc import Callable

import numpy as np

from mcugen import metrics
from mcugen.data import Dataset
from mcugen.errors import McugenError, UsageError
from mcugen.ir import interpreter
from mcugen.ir.graph import Graph
from mcugen.ir.model import Model
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Dense
from mcugen.ir.ops.batch_norm import BatchNorm
from mcugen.train.architecture import Architecture
from mcugen.train.augment import Warps
from mcugen.train.build import build_graph
from mcugen.train.features import FeatureInput
from mcugen.train.losses import NO_CLASS, choose_objective, trained_tensor
from mcugen.train.mixing import Mixer
from mcugen.train.network import Network, frozen
from mcugen.train.optimizers import Optimizer
from mcugen.train.recipe import Recipe
from mcugen.train.scaling import in_natural_units, learn_scaler
from mcugen.train.teacher import Teacher

Figures = dict[str, float]
CAST_ELEMENTS = 2048  # NumPy's buffer for casts; the default overflows a first-level cache
LEAST_CLIPS = 1024  # in an epoch of sound: a few come several times, each time changed in another way
RASH_RATE = 0.1  # past this, Adam's steps can kill nearly every ReLU
DIVERGED = 25  # an epoch's loss of this many times the untrained network's, or of this much, is a divergence


class Trainer:
    def __init__(self, architecture: Architecture, data: Dataset, seed: int, teacher: Model | None = None) -> None:
        assert data.train.y is not None
        self.data, self.seed, self.recipe = data, seed, architecture.recipe
        self.signal = FeatureInput.of(architecture, data)  # its input has a scaling of its own
        self.inputs = None if self.signal else learn_scaler(data.train.x, architecture.scaling)
        self.targets = learn_scaler(data.train.y, "standard") if data.task == "regression" else None
        if self.targets:  # a last activation would keep the scaled targets out of reach
            architecture = architecture.without_last_activation()
        graph = build_graph(architecture, data.input_shape, data.outputs, seed, self.signal)
        if self.recipe.augment.warps and len(data.input_shape) != 3:
            raise UsageError("augmentation is for images and windows, and this data has rows: use --no-augment")
        if self.recipe.batch_size == 1 and any(isinstance(node.op, BatchNorm) for node in graph.nodes):
            raise UsageError("batch norm needs a --batch-size of 2 or more")
        self.mixer = _mixer(self.recipe, data, seed)
        self._checks = self.mixer and self.mixer.trial(data.validation, np.random.default_rng([seed, 0, 2]))
        self.objective = choose_objective(self.recipe, data)
        self.teacher = teacher and Teacher(teacher, data, self.recipe, self.targets)
        self.network = Network(graph, trained_tensor(graph, self.recipe))
        self.optimizer = Optimizer(self.network, self.recipe)
        self._scale_input = self.inputs.apply() if self.inputs else None
        self._starts_dense = isinstance(next(node.op for node in graph.nodes if node.op.trained), Dense)
        self._labels = self._scaled_truth(data.train.y)
        self._totals = np.zeros(2)  # of this epoch's losses and right answers
        self._worst_loss = 0.0
        # Once glibc has freed a block this large, it keeps smaller ones for reuse: no page faults in each batch.
        np.empty(30 << 20, np.uint8)

    def state(self) -> dict[str, Array]:
        return self.network.state() | self.optimizer.state()

    def graph(self) -> Graph:
        """The model as it is now."""
        return in_natural_units(frozen(self.network.graph), self.inputs, self.targets)

    def run_epoch(self, epoch: int, on_batch: Callable[[float], None]) -> Figures:
        """Train for an epoch (from 0). Its draws depend on the seed and the epoch alone, so a run can resume."""
        recipe, random, count = self.recipe, np.random.default_rng([self.seed, epoch + 1]), len(self.data.train)
        count = max(count, LEAST_CLIPS) if self.mixer else count
        order = random.permutation(count) % len(self.data.train)
        # Batches are evened out: a last one of a few samples would jolt the weights and the batch norms.
        batches = np.array_split(order, math.ceil(count / recipe.batch_size))
        warps = None if self.mixer else self._warps(random)
        self._totals[:] = 0
        with np.errstate(all="ignore"):  # a divergence is reported below
            np.setbufsize(CAST_ELEMENTS)  # until the block ends
            for index, chosen in enumerate(batches):
                progress = (epoch + (index + 0.5) / len(batches)) / recipe.epochs
                samples, truth = self.data.train.x.take(chosen, axis=0), self._labels[chosen]
                if self.mixer:
                    samples, truth = self.mixer.batch(chosen, truth, random)
                elif warps and progress < 1 - recipe.augment.fade:
                    samples = warps.apply(samples, random)
                self._learn(samples, truth, random)
                self.optimizer.step(recipe.rate(epoch, progress))
                if not math.isfinite(self._totals[0]):
                    break
                on_batch(progress)
        loss, accuracy = map(float, self._totals / count)
        if not (loss < self._worst_loss and all(np.isfinite(array).all() for array in self.state().values())):
            raise self.divergence(f"the loss is {loss:.3g}")
        return {"loss": loss} if self.targets else {"loss": loss, "accuracy": accuracy}

    def divergence(self, sign: str) -> McugenError:
        return McugenError(
            f"training diverged ({sign}): "
            f"try a lower rate, such as --learning-rate {min(self.recipe.learning_rate / 10, 0.01):.2g}"
        )

    def _warps(self, random: np.random.Generator) -> Warps | None:
        return Warps(self.recipe.augment, self.data.input_shape, random) if self.recipe.augment.warps else None

    def _learn(self, samples: Array, truth: Array, random: np.random.Generator) -> None:
        if self.teacher:
            samples = self.teacher.with_made_up_rows(samples, self.data.train.x, random)

        def loss(results: Array) -> Array:
            every = results.reshape(-1, len(samples))
            scores = every[:, : len(truth)]
            losses, gradient = self.objective.measure(scores, truth)
            self._worst_loss = self._worst_loss or DIVERGED * max(float(losses.mean()), 1)
            self._totals[0] += losses.mean() * np.count_nonzero(truth != NO_CLASS) if self.mixer else losses.sum()
            self._totals[1] += 0 if self.targets else np.count_nonzero(scores.argmax(axis=0) == truth)
            gradient = self.teacher.blend(samples, every, gradient) if self.teacher else gradient
            return (gradient / len(truth)).reshape(results.shape)

        self.network.backpropagate(self._batch_last(samples), loss, random)

    def _batch_last(self, samples: Array) -> Array:
        """Scaled. A dense layer takes a transposed view as it is, and finds its gradient faster from one."""
        if self.signal:
            return self.signal.seen(samples)
        assert self._scale_input
        rows = samples.reshape(len(samples), -1)
        if self._starts_dense:
            return self._scale_input.forward([rows.astype(np.float32).T.reshape(*samples.shape[1:], -1)])
        return self._scale_input.forward([rows.T.copy().astype(np.float32, copy=False).reshape(*samples.shape[1:], -1)])

    def _scaled_truth(self, truth: Array) -> Array:
        return np.asarray((truth - self.targets.center) / self.targets.spread, np.float32) if self.targets else truth

    def validate(self, graph: Graph) -> Figures:
        """The loss and the accuracy, or a regression's errors, on the validation part."""
        samples, trained = self.data.validation, self.network.output
        assert samples.y is not None
        trained = trained if trained in graph.by_name else graph.scores
        with np.errstate(all="ignore"):
            found = float_tensors(graph, samples.x, {trained, graph.scores, graph.output})
            losses, _ = self.objective.measure(found[trained].T, self._scaled_truth(samples.y))
            if (
                self._checks and self._checks.y is not None
            ):  # the best epoch must also be good at noise, and at words in it
                mixed = float_tensors(graph, self._checks.x, {trained})[trained]
                losses = np.append(losses, self.objective.measure(mixed.T, self._checks.y)[0])
        if not np.isfinite(losses).all():
            raise self.divergence("the validation loss is not finite")
        if (found[trained] == found[trained][0]).all() and (samples.x != samples.x[0]).any():
            raise self.divergence("every input now gives the same result")
        is_rash = self.recipe.optimizer != "sgd" and self.recipe.learning_rate > RASH_RATE
        if is_rash and 2 * len(np.unique(found[trained], axis=0)) < len(np.unique(samples.x, axis=0)):
            raise self.divergence("most inputs now give the same result")
        if self.targets:
            figures = {"mae": metrics.regression_errors(samples.y, found[graph.output])["mae"]}
        else:
            figures = {"accuracy": metrics.accuracy(samples.y, found[graph.scores].argmax(axis=1))}
        return {f"validation_{name}": value for name, value in ({"loss": float(losses.mean())} | figures).items()}


def _mixer(recipe: Recipe, data: Dataset, seed: int) -> Mixer | None:
    if data.reading.is_sound:
        return Mixer(recipe.augment, data, seed) if recipe.augment.mixes else None
    if recipe.augment.mixes and not recipe.augment.warps:
        raise UsageError("this recipe augments sound, and the data is no WAV or FLAC files: use --no-augment")
    return None


def float_tensors(graph: Graph, samples: Array, names: set[str]) -> dict[str, Array]:
    """Tensors as [samples, values]. Bytes become floats a batch at a time, not all at once."""
    parts = [
        interpreter.tensors(graph, interpreter.quantize_input(graph, batch), names)
        for batch in interpreter.batches(graph, samples)
    ]
    return {name: np.concatenate([part[name] for part in parts]).reshape(len(samples), -1) for name in names}
