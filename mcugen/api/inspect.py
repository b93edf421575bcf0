"""Describing a model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mcugen.api.inference import as_model
from mcugen.files import PathLike
from mcugen.ir.graph import INPUT, Graph, Node
from mcugen.ir.model import Model, Task
from mcugen.ir.numerics import Quant
from mcugen.ir.ops import Activation, Affine, Constant, Conv, Linear
from mcugen.ir.tensor import Shape
from mcugen.metrics import recorded_score


@dataclass(frozen=True)
class LayerSummary:
    name: str
    kind: str
    inputs: tuple[str, ...]
    shape: Shape
    parameters: int  # weights and biases, without those of unconnected maps
    macs: int
    weight_bits: int | None  # in an integer export
    quant: Quant | None


@dataclass(frozen=True)
class Summary:
    task: Task | None  # None: an imported model that does not say
    precision: str
    input_shape: Shape
    input_quant: Quant | None
    scales_columns: bool  # natural units get a mean and a gain before `input_quant` applies
    takes_bytes: bool
    channels_first: bool
    columns: tuple[str, ...]  # a table's inputs, in order
    output_shape: Shape
    classes: tuple[str, ...]
    targets: tuple[str, ...]  # the columns that a regression predicts
    parameters: int
    macs: int
    calibration_samples: int
    test: dict[str, Any]  # the scores at the end of training, if any
    layers: tuple[LayerSummary, ...]


def inspect_model(model: Model | PathLike) -> Summary:
    """What a model takes and gives, and the size of each layer."""
    model = as_model(model)
    graph, reading = model.graph, model.reading
    layers = tuple(_layer(graph, node) for node in graph.nodes)
    test = model.training.get("test")
    return Summary(
        task=model.task,
        precision=graph.precision,
        input_shape=graph.input_shape,
        input_quant=graph.quants.get(INPUT),
        scales_columns=graph.input_scaling is not None,
        takes_bytes=model.takes_bytes,
        channels_first=model.channels_first,
        columns=reading.inputs,
        output_shape=graph.output_shape,
        classes=model.classes,
        targets=tuple(reading.label) if model.task == "regression" else (),
        parameters=sum(layer.parameters for layer in layers),
        macs=graph.macs(),
        calibration_samples=len(model.calibration or ()),
        test={key: value for key, value in test.items() if isinstance(value, int | float)}
        | ({"score": score} if (score := recorded_score(test)) else {})
        if isinstance(test, dict)
        else {},
        layers=layers,
    )


def _layer(graph: Graph, node: Node) -> LayerSummary:
    op, shape = node.op, graph.shapes[node.name]
    macs, parameters = op.macs(shape), 0
    if isinstance(op, Linear):
        places = shape[0] * shape[1] if isinstance(op, Conv) else 1
        parameters = macs // places + op.bias.size
    elif isinstance(op, Affine | Constant):
        parameters = sum(value.size for value in vars(op).values() if isinstance(value, np.ndarray))
    kind = op.function if isinstance(op, Activation) else op.kind
    bits = op.bits if isinstance(op, Linear) else None
    return LayerSummary(node.name, kind, node.inputs, shape, parameters, macs, bits, node.quant)
