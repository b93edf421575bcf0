"""Where in the network the integers drift from the floats."""

from dataclasses import dataclass

import numpy as np

from mcugen.ir import interpreter
from mcugen.ir.graph import INPUT, Graph
from mcugen.ir.numerics import Array
from mcugen.quantize.inputs import Scaled
from mcugen.quantize.ranges import Range

STEADY = 1e-3  # steps; a tensor that varies less is a constant, whose error is given in steps


@dataclass(frozen=True)
class LayerError:
    name: str
    kind: str
    error: float  # RMS error of its result, after any clip or pool, over that result's standard deviation
    added: float  # how much of that its inputs did not have


def layer_errors(scaled: Scaled, graph: Graph, natural: Array, spans: dict[str, Range]) -> tuple[LayerError, ...]:
    """The input and each layer that rounds. Values past a tensor's span in `spans` count as equal."""
    errors = _tensor_errors(scaled, graph, natural, spans)
    for node in reversed(graph.nodes):
        for source in node.inputs if node.op.keeps_quant else ():
            errors.setdefault(source, errors[node.name])
    rows = [LayerError(INPUT, INPUT, errors[INPUT], errors[INPUT])]
    for node in graph.nodes:
        if not node.op.keeps_quant:
            inherited = max((errors[source] for source in node.inputs), default=0.0)
            rows.append(LayerError(node.name, node.op.kind, errors[node.name], max(errors[node.name] - inherited, 0.0)))
    return tuple(rows)


def _tensor_errors(scaled: Scaled, graph: Graph, natural: Array, spans: dict[str, Range]) -> dict[str, float]:
    totals = {name: np.zeros(3) for name in spans}  # of the squared error, the value and its square
    for batch in interpreter.batches(graph, natural):
        floats = interpreter.walk(scaled.graph, scaled.inputs(batch))
        integers = interpreter.walk(graph, interpreter.quantize_input(graph, batch))
        for (name, exact), (_, stored) in zip(floats, integers, strict=True):
            if name in spans:
                values = np.clip(exact, *spans[name]).astype(np.float64)
                drift = np.clip(interpreter.dequantize(graph, name, stored), *spans[name]) - values
                totals[name] += np.square(drift).sum(), values.sum(), np.square(values).sum()
    errors = {}
    for name, total in totals.items():
        drift, mean, square = total / (len(natural) * graph.size(name))
        variance, step = square - mean**2, graph.quants[name].scale
        errors[name] = float(np.sqrt(drift / (variance if variance > (STEADY * step) ** 2 else step**2)))
    return errors
