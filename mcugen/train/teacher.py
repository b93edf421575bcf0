"""Distillation: a small network also learns a larger model's answers, which say more than the labels do."""

import math

import numpy as np

from mcugen.data import Dataset
from mcugen.data.digests import digests
from mcugen.errors import UsageError
from mcugen.ir import interpreter
from mcugen.ir.graph import Graph
from mcugen.ir.model import Model
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Softmax
from mcugen.train.recipe import Recipe
from mcugen.train.scaling import Scaler

LEAST_SHARE = 0.002  # of a class for which no tree of a forest votes
SWAPPED_VALUES = 0.2  # the share of a made-up row's values that come from other rows


class Teacher:
    """It sees each batch as the student does, warps included."""

    def __init__(self, model: Model, data: Dataset, recipe: Recipe, targets: Scaler | None) -> None:
        _check(model, data)
        self.graph, self.recipe, self.targets = model.graph, recipe, targets
        self._tensor = self.graph.output if targets else self.graph.scores

    def with_made_up_rows(self, samples: Array, everything: Array, random: np.random.Generator) -> Array:
        """A table's batch, and after it as many rows that lie between the real ones. Only the teacher labels those."""
        if samples.ndim != 2:
            return samples
        others = np.take_along_axis(everything, random.integers(len(everything), size=samples.shape), axis=0)
        return np.concatenate([samples, np.where(random.random(samples.shape) < SWAPPED_VALUES, others, samples)])

    def blend(self, samples: Array, results: Array, from_labels: Array) -> Array:
        """The gradient of `results`, given the labels' own for the first samples."""
        stored = interpreter.quantize_input(self.graph, samples.reshape(-1, *self.graph.input_shape))
        found = interpreter.tensors(self.graph, stored, {self._tensor})[self._tensor]
        answers = interpreter.dequantize(self.graph, self._tensor, found).reshape(len(samples), -1)
        gradient = self.recipe.teacher_share * self._gradient(results, answers)
        gradient[:, : from_labels.shape[1]] += (1 - self.recipe.teacher_share) * from_labels
        return gradient

    def _gradient(self, results: Array, answers: Array) -> Array:
        if self.targets:
            return np.asarray(results - ((answers - self.targets.center) / self.targets.spread).T, results.dtype)
        answers = logits(self.graph, answers)
        scores = np.vstack([np.zeros(len(answers)), answers.T]) if answers.shape[1] == 1 else answers.T
        soften = Softmax(beta=1 / self.recipe.temperature).forward
        return np.asarray(self.recipe.temperature * (soften([results]) - soften([scores])), results.dtype)


def logits(graph: Graph, scores: Array) -> Array:
    """A classifier's scores, as what a softmax turns into probabilities."""
    return np.log(np.maximum(scores, 0) + LEAST_SHARE) if graph.scores_are_probabilities else scores


def _check(model: Model, data: Dataset) -> None:
    graph = model.graph
    if len(graph.inputs) > 1 or len(graph.outputs) > 1 or graph.states:
        raise UsageError("a teacher must have one input, one output and no state")
    answers = model.class_count if data.classes else graph.output_tensors[0].size
    if (graph.inputs[0].size, answers) != (math.prod(data.input_shape), data.outputs):
        raise UsageError(
            f"the teacher takes {graph.inputs[0].size:,} values and has {answers} answers, "
            f"but this data has {math.prod(data.input_shape):,} and {data.outputs}"
        )
    if not model.training:
        raise UsageError("a teacher must be a model that mcugen trained, so that it reads the data in the same way")
    known, own = model.reading, data.reading
    if (model.classes, known.columns, known.categories) != (data.classes, own.columns, own.categories):
        raise UsageError("the teacher was trained on other classes or columns than this data has")
    split_anew = known.fingerprint == own.fingerprint and known.test_mask != own.test_mask
    if data.test and (split_anew or _only_teacher_knows(known.trained, own.trained, digests(data.test.x))):
        raise UsageError(
            "the teacher was trained on this run's test samples, so the score would be untrue: "
            "give both the same --seed and data options"
        )


def _only_teacher_knows(teachers: Array | None, students: Array | None, tested: Array) -> bool:
    if teachers is None or students is None:
        return False
    return bool(np.any(np.isin(tested, teachers) & ~np.isin(tested, students)))
