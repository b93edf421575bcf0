"""The report's pictures of what the layers of features make of a sample."""

from dataclasses import dataclass

import numpy as np

from mcugen.emit import figures
from mcugen.emit.report_facts import Scored
from mcugen.ir import interpreter
from mcugen.ir.model import Model
from mcugen.ir.ops.features import Features

CLASSES = 12  # the most that are shown


@dataclass(frozen=True)
class Picture:
    layer: str
    label: str  # the sample's class, if it has one
    figure: str


def feature_pictures(model: Model, scored: Scored | None) -> list[Picture]:
    """For the first sample of each class, or else the very first, as the exported model computes them."""
    graph, samples = model.graph, scored.samples if scored else model.calibration
    layers = {node.name: node.op for node in graph.nodes if isinstance(node.op, Features)}
    if not (layers and samples):
        return []
    chosen, labels = np.zeros(1, int), [""]
    if scored and scored.predicted is not None and samples.y is not None:
        classes, chosen = (part[:CLASSES] for part in np.unique(samples.y, return_index=True))
        labels = [scored.names[index] for index in classes]
    stored = interpreter.tensors(graph, interpreter.quantize_input(graph, samples.x[chosen]), layers)
    pictures = []
    for name, op in layers.items():
        values = interpreter.dequantize(graph, name, stored[name])[:, 0]
        reach = float(np.abs(values).max())
        by_channel = values.shape[1] == 1
        for label, sample in zip(
            labels, values.reshape(len(values), -1, op.count) if by_channel else values, strict=True
        ):
            pictures.append(Picture(name, label, figures.features(sample, "channel" if by_channel else "frame", reach)))
    return pictures
