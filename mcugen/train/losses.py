"""What training minimises. Results come as [outputs, batch]; labels and targets as the data set has them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from mcugen.data import Dataset
from mcugen.errors import UsageError
from mcugen.ir.graph import Graph
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Softmax
from mcugen.train.recipe import Recipe

NO_CLASS = -1  # the label of silence and noise


class Objective(ABC):
    @abstractmethod
    def measure(self, results: Array, truth: Array) -> tuple[Array, Array]:
        """Each sample's loss, and its gradient as a new array."""


@dataclass(frozen=True, eq=False)
class CrossEntropy(Objective):
    """Of the scores' softmax."""

    smoothing: float

    def measure(self, results: Array, truth: Array) -> tuple[Array, Array]:
        targets = _one_hot(truth, results, self.smoothing / len(results), 1 - self.smoothing)
        logs = Softmax(log=True).forward([results])
        return -(targets * logs).sum(axis=0), np.exp(logs) - targets


class Squared(Objective):
    """Half the squared distance from the targets."""

    def measure(self, results: Array, truth: Array) -> tuple[Array, Array]:
        errors = results - truth.T
        return np.square(errors).sum(axis=0) / 2, errors


@dataclass(frozen=True, eq=False)
class SquaredClasses(Squared):
    """The targets are `reach` for the class and `-reach` for the rest."""

    reach: float

    def measure(self, results: Array, truth: Array) -> tuple[Array, Array]:
        return super().measure(results, _one_hot(truth, results, -self.reach, 2 * self.reach).T)


@dataclass(frozen=True, eq=False)
class ClassWeighted(Objective):
    plain: Objective
    class_weights: Array

    def measure(self, results: Array, truth: Array) -> tuple[Array, Array]:
        losses, gradient = self.plain.measure(results, truth)
        return losses * self.class_weights[truth], gradient * self.class_weights[truth]


@dataclass(frozen=True, eq=False)
class WithNoClass(Objective):
    """One more class, the last, has no output: its score is 0. So what belongs to it has all scores below 0."""

    plain: Objective

    def measure(self, results: Array, truth: Array) -> tuple[Array, Array]:
        losses, gradient = self.plain.measure(np.vstack([results, np.zeros_like(results[0])]), truth)
        return losses, gradient[:-1]


def _one_hot(labels: Array, like: Array, base: float, rise: float) -> Array:
    targets = np.full_like(like, base)
    targets[labels, np.arange(len(labels))] = base + rise
    return targets


def choose_objective(recipe: Recipe, data: Dataset) -> Objective:
    if data.task == "regression":
        sample_weights(recipe, data)
        return Squared()
    smoothing = recipe.label_smoothing
    plain: Objective = CrossEntropy(smoothing) if recipe.loss == "cross_entropy" else SquaredClasses(1 - smoothing)
    if recipe.class_weights:
        weights = np.append(_class_weights(recipe.class_weights, data), np.float32(1))  # for NO_CLASS
        plain = ClassWeighted(plain, weights)
    return WithNoClass(plain) if recipe.augment.background and data.reading.is_sound else plain


def sample_weights(recipe: Recipe, data: Dataset) -> Array | None:
    if recipe.class_weights and data.task == "regression":
        raise UsageError("a regression has no classes to weigh: leave out --class-weights")
    return _class_weights(recipe.class_weights, data)[data.train.y] if recipe.class_weights else None


def trained_tensor(graph: Graph, recipe: Recipe) -> str:
    """Cross-entropy has a softmax of its own, so it takes the scores from before a last tanh or softmax."""
    ends_in_softmax = isinstance(graph.nodes[-1].op, Softmax)
    return graph.scores if recipe.loss == "cross_entropy" or ends_in_softmax else graph.output


def _class_weights(wanted: str | dict[str, float], data: Dataset) -> Array:
    """Scaled so that the mean training sample weighs 1, which keeps the learning rate's meaning."""
    assert data.train.y is not None
    counts = np.bincount(data.train.y, minlength=len(data.classes))
    if isinstance(wanted, str):
        weights = 1 / np.maximum(counts, 1)
    elif unknown := sorted(set(wanted) - set(data.classes)):
        raise UsageError(f"there is no class {unknown[0]!r} to weigh; the classes are {', '.join(data.classes)}")
    else:
        weights = np.array([wanted.get(name, 1.0) for name in data.classes])
    return np.asarray(weights / np.average(weights, weights=counts), np.float32)
