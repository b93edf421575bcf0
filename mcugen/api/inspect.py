"""Describing a model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mcugen.api.load import load_model
from mcugen.files import PathLike
from mcugen.ir.graph import Graph, Node
from mcugen.ir.model import Model, Task
from mcugen.ir.numerics import Quant
from mcugen.ir.ops import Activation, Affine, Constant, Conv, Linear
from mcugen.ir.ops.recurrent import Recurrent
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
class EdgeSummary:
    """An input, an output or a state."""

    name: str
    shape: Shape
    quant: Quant | None  # None: float32
    scales_columns: bool = False  # each has a scale of its own besides
    takes_bytes: bool = False
    channels_first: bool = False


@dataclass(frozen=True)
class Summary:
    """What speaks of one input or output speaks of the first."""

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
    inputs: tuple[EdgeSummary, ...]
    outputs: tuple[EdgeSummary, ...]
    states: tuple[EdgeSummary, ...]


def inspect_model(model: Model | PathLike) -> Summary:
    """What a model takes and gives, and the size of each layer.

    A file that cannot be imported raises `Refused`, whose `layers` say what blocks it.
    """
    model = load_model(model)
    graph, reading = model.graph, model.reading
    layers = tuple(_layer(graph, node) for node in graph.nodes)
    test = model.training.get("test")
    inputs = tuple(
        EdgeSummary(each.name, each.shape, each.quant, each.is_converted, source.takes_bytes, source.channels_first)
        for each, source in zip(graph.inputs, model.sources, strict=True)
    )
    outputs = tuple(
        EdgeSummary(output.name, tensor.shape, tensor.quant, bool(output.scaling))
        for output, tensor in zip(graph.outputs, graph.output_tensors, strict=True)
    )
    return Summary(
        task=model.task,
        precision=graph.precision,
        input_shape=inputs[0].shape,
        input_quant=inputs[0].quant,
        scales_columns=inputs[0].scales_columns,
        takes_bytes=model.takes_bytes,
        channels_first=model.channels_first,
        columns=reading.inputs,
        output_shape=outputs[0].shape,
        classes=next((head.classes for head in model.heads if head.classes), ()),
        targets=tuple(reading.label) if model.task == "regression" else (),
        parameters=sum(layer.parameters for layer in layers),
        macs=graph.macs(),
        calibration_samples=len(model.calibration or ()),
        test={key: value for key, value in test.items() if isinstance(value, int | float)}
        | ({"score": score} if (score := recorded_score(test)) else {})
        if isinstance(test, dict)
        else {},
        layers=layers,
        inputs=inputs,
        outputs=outputs,
        states=tuple(EdgeSummary(state.name, state.shape, state.quant) for state in graph.states),
    )


def _layer(graph: Graph, node: Node) -> LayerSummary:
    op, shape = node.op, graph.shapes[node.name]
    macs, parameters = op.macs(shape), op.parameter_count
    if isinstance(op, Linear):
        places = shape[0] * shape[1] if isinstance(op, Conv) else 1
        parameters = macs // places + op.bias.size
    elif isinstance(op, Affine | Constant | Recurrent):
        parameters = sum(value.size for value in vars(op).values() if isinstance(value, np.ndarray))
    kind = op.function if isinstance(op, Activation) else op.kind
    bits = op.bits if isinstance(op, Linear) else None
    return LayerSummary(node.name, kind, node.inputs, shape, parameters, macs, bits, node.quant)
