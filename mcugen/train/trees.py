"""Training an architecture that ends in trees."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from mcugen import metrics
from mcugen.data import Dataset
from mcugen.errors import McugenError, UsageError
from mcugen.ir import interpreter
from mcugen.ir.graph import INPUT, Graph, Node
from mcugen.ir.model import Model, Samples
from mcugen.ir.names import Names
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.ops import Dequantize
from mcugen.train import architecture as spec
from mcugen.train.build import front_graph
from mcugen.train.calibration import HELD_OUT, stored_samples
from mcugen.train.features import FeatureInput
from mcugen.train.learners import Lesson, grow_boosted, grow_forest
from mcugen.train.losses import CrossEntropy, Squared, sample_weights
from mcugen.train.recipe import Recipe
from mcugen.train.run import Listener, scores_on
from mcugen.train.scaling import learn_scaler
from mcugen.train.teacher import logits
from mcugen.train.trainer import Figures, float_tensors

SETTINGS = ("class_weights", "hold_out")  # of a recipe, all that trees heed
FEATURES = Quant("int16", 2**-10, 0)  # up to 32 deviations; trees learn from these very integers
SCORED_SAMPLES = 500  # of the training part


def check_for_trees(design: spec.Architecture, settings: Mapping[str, Any], resume: bool) -> None:
    *front, last = design.layers
    is_front = all(isinstance(layer, spec.FeatureLayer | spec.ConcatLayer) for layer in front)
    if not is_front or last.input is not None or any(layer.activation for layer in design.layers):
        raise McugenError(f"{design.name}: trees must come last, after only features and concat, with no activation")
    changed = [name for name in Recipe.__struct_fields__ if getattr(design.recipe, name) != getattr(Recipe(), name)]
    given = [*(name for name, value in settings.items() if value), *changed, *["resume"] * resume]
    if unheeded := [name for name in given if name not in SETTINGS]:
        raise UsageError(
            f"{design.name} grows trees, which have no {unheeded[0].replace('_', ' ')}: "
            "leave that out, and set their number and size in a TOML file"
        )


def train_trees(design: spec.Architecture, data: Dataset, seed: int, listener: Listener) -> Model:
    start, layer, front = time.perf_counter(), design.layers[-1], _front(design, data)
    assert data.train.y is not None and isinstance(layer, spec.ForestLayer | spec.BoostingLayer)
    rows, weights = _rows(front, data.train.x), sample_weights(design.recipe, data)
    lesson = Lesson(rows, data.train.y, weights, len(data.classes), seed % 2**32, listener.on_batch)
    op = grow_forest(layer, lesson) if isinstance(layer, spec.ForestLayer) else grow_boosted(layer, lesson)
    name = Names(front.tensors if front else [INPUT]).fresh(layer.name or f"{layer.type}1")
    node = Node.of(name, op, [front.output if front else INPUT])
    graph = front.ending_with([*front.nodes, node]) if front else Graph.chain(data.input_shape, [node])

    figures = {"epoch": 1} | _figures(graph, data, data.train.spread(SCORED_SAMPLES))
    figures |= {f"validation_{key}": value for key, value in _figures(graph, data, data.validation).items()}
    samples, fair = stored_samples(graph, data)
    source = {"takes_bytes": data.takes_bytes, "reading": data.reading}
    model = Model.of(graph, data.task, data.classes, calibration=samples, **source)
    training = {
        "architecture": design.name,
        "seed": seed,
        "recipe": msgspec.to_builtins({key: getattr(design.recipe, key) for key in SETTINGS}),
        "trees": len(op.targets),
        "splits": len(op.splits.features),
        "history": [figures | {"seconds": round(time.perf_counter() - start, 3)}],
        "best_epoch": 1,
        HELD_OUT: fair if design.recipe.hold_out else 0,
        "stopped": "finished",
        "test": scores_on(model, data.test) if data.test else None,
    }
    return replace(model, training=training)


def _front(design: spec.Architecture, data: Dataset) -> Graph | None:
    """The features, in integers."""
    if len(design.layers) == 1:
        return None
    graph = front_graph(design, data.input_shape, FeatureInput.of(design, data))
    if not graph.inputs[0].quant or any(isinstance(node.op, Dequantize) for node in graph.nodes):
        raise McugenError(f"{design.name}: before trees, concat joins only features")
    return graph.ending_with(Node.of(node.name, node.op, node.inputs, FEATURES) for node in graph.nodes)


def _rows(front: Graph | None, x: Array) -> Array:
    if front is None:
        return x.reshape(len(x), -1).astype(np.float32)
    return interpreter.dequantize(front, front.output, float_tensors(front, x, {front.output})[front.output])


def _figures(graph: Graph, data: Dataset, samples: Samples) -> Figures:
    """As a network's, so that they can be compared."""
    assert samples.y is not None and data.train.y is not None
    results = float_tensors(graph, samples.x, {graph.output})[graph.output]
    if data.task == "regression":
        spread = learn_scaler(data.train.y, "standard").spread
        losses, _ = Squared().measure((results / spread).T, samples.y / spread)
        return {"loss": float(losses.mean()), "mae": metrics.regression_errors(samples.y, results)["mae"]}
    losses, _ = CrossEntropy(0).measure(logits(graph, results).T, samples.y)
    return {"loss": float(losses.mean()), "accuracy": metrics.accuracy(samples.y, results.argmax(axis=1))}
