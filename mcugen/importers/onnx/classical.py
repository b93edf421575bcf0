"""The ai.onnx.ml operators that scikit-learn's pipelines use, and the label tail after a classifier."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from mcugen.errors import McugenError
from mcugen.importers import layers
from mcugen.importers.builder import Computed, Fixed, Operand
from mcugen.importers.onnx.call import Call, Handler
from mcugen.ir.ops import Activation, Dense, Softmax

TAIL = {"ArrayFeatureExtractor", "Cast", "Identity", "Reshape", "Squeeze"}


@dataclass(frozen=True)
class Label:
    """The best class. `nerve_classify` gives it, so only the names are kept."""

    classes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Standardized(Computed):
    """A Scaler's result. The file subtracts the mean first, which rounds otherwise than the graph's Affine."""

    made: str  # that Affine's name
    mean: tuple[float, ...]


def class_names(labels: Iterable[object]) -> tuple[str, ...]:
    return tuple(label.decode(errors="replace") if isinstance(label, bytes) else str(label) for label in labels)


def follow_label(kind: str, inputs: Sequence[Operand | Label | None]) -> Label:
    first = inputs[0]
    if kind not in TAIL or not isinstance(first, Fixed | Label):
        raise McugenError("it works on a class index, which is not supported")
    return first if isinstance(first, Label) else Label(class_names(first.values.ravel().tolist()))


def _scaler(call: Call) -> Computed:
    gain, mean = np.array(call.get("scale", [1.0])), np.array(call.get("offset", [0.0]))
    value = layers.affine(call.builder, call.value, gain, -mean * gain, call.value.axis(-1))
    return Standardized(value.name, value.shape, value.order, value.name, tuple(mean))


def _linear(call: Call) -> Computed:
    weight = np.array(call.get("coefficients"), np.float32).reshape(-1, call.value.shape[-1])
    bias = np.array(call.get("intercepts", [0.0] * len(weight)), np.float32)
    call.ignore("targets", "multi_class")
    transform = call.choice("post_transform", "NONE", "LOGISTIC", "SOFTMAX")
    value = layers.dense(call.builder, Dense(weight=weight, bias=bias), call.value)
    if transform == "SOFTMAX":
        return layers.softmax(call.builder, Softmax(), value, -1)
    return call.builder.apply(Activation("sigmoid"), value) if transform == "LOGISTIC" else value


def linear_classifier(call: Call) -> tuple[Label, Computed]:
    label, scores = Label(class_names(call.get("classlabels_strings") or call.get("classlabels_ints"))), _linear(call)
    if scores.shape[-1] != len(label.classes):
        raise McugenError("it needs a row of coefficients for each class")
    return label, scores


def _normalizer(call: Call) -> Computed:
    """Only where it changes nothing: after a softmax, or after the logistics of a score and its negative."""
    nodes = call.builder.nodes
    node = nodes.get(call.value.name)
    sums_to_one = node and isinstance(node.op, Softmax) and not node.op.log
    if node and isinstance(node.op, Activation) and node.op.function == "sigmoid" and node.inputs[0] in nodes:
        dense = nodes[node.inputs[0]].op
        sums_to_one = (
            isinstance(dense, Dense) and len(dense.bias) == 2 and not (dense.weight.sum(0).any() or dense.bias.sum())
        )
    if not (call.get("norm") == "L1" and sums_to_one and call.value.order[-1:] == (call.value.axis(-1),)):
        raise McugenError("it is supported on a classifier's probabilities only")
    return call.value


def _zip_map(call: Call) -> Computed:
    call.ignore("classlabels_strings", "classlabels_int64s")
    return call.value


HANDLERS: dict[str, Handler] = {
    "LinearRegressor": _linear,
    "Normalizer": _normalizer,
    "Scaler": _scaler,
    "ZipMap": _zip_map,
}
