"""Where in the network the integers drift from the floats."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from mcugen.ir import interpreter
from mcugen.ir.graph import Graph
from mcugen.ir.numerics import Array
from mcugen.ir.op import Range
from mcugen.quantize.inputs import Scaled

STEADY = 1e-3  # steps; a tensor that varies less is a constant, whose error is given in steps


@dataclass(frozen=True)
class LayerError:
    name: str
    kind: str
    error: float  # RMS error of its result, after any clip or pool, over that result's standard deviation
    added: float  # how much of that its inputs did not have


def layer_errors(scaled: Scaled, graph: Graph, natural: Array, spans: dict[str, Range]) -> tuple[LayerError, ...]:
    """Each input and each layer that rounds. Values past a tensor's span in `spans` count as equal."""
    errors = _tensor_errors(scaled, graph, natural, spans)

    def largest(names: Iterable[str]) -> float:
        return max((errors.get(name, 0.0) for name in names), default=0.0)

    links = [(n.inputs, name) for n in reversed(graph.nodes) if n.op.keeps_quant for name, _ in n.outputs]
    for sources, result in (*links, *(((state.update,), state.name) for state in graph.states), *links):
        for source in sources if result in errors else ():
            errors.setdefault(source, errors[result])
    rows = [LayerError(each.name, "input", largest([each.name]), largest([each.name])) for each in graph.inputs]
    for node in graph.nodes:
        if not node.op.keeps_quant:
            error = largest(name for name, _ in node.outputs)
            rows.append(LayerError(node.name, node.op.kind, error, max(error - largest(node.inputs), 0.0)))
    return tuple(rows)


def _tensor_errors(scaled: Scaled, graph: Graph, natural: Array, spans: dict[str, Range]) -> dict[str, float]:
    totals = {name: np.zeros(3) for name in spans}  # of the squared error, the value and its square
    memories = interpreter.Memory(), interpreter.Memory()
    for batch in interpreter.batches(graph, natural):
        floats = interpreter.walk(scaled.graph, scaled.inputs(batch), memories[0])
        integers = interpreter.walk(graph, interpreter.quantize_input(graph, batch), memories[1])
        for (name, exact), (_, stored) in zip(floats, integers, strict=True):
            if name in spans:
                values = np.clip(interpreter.dequantize(scaled.graph, name, exact), *spans[name]).astype(np.float64)
                drift = np.clip(interpreter.dequantize(graph, name, stored), *spans[name]) - values
                totals[name] += np.square(drift).sum(), values.sum(), np.square(values).sum()
    errors = {}
    for name, total in totals.items():
        drift, mean, square = total / (len(natural) * graph.size(name))
        variance, step = square - mean**2, graph.quants[name].scale
        errors[name] = float(np.sqrt(drift / (variance if variance > (STEADY * step) ** 2 else step**2)))
    return errors
