"""Running a model in Python, for the calls that score it or show its results."""

from typing import NamedTuple

from mcugen.ir import interpreter
from mcugen.ir.model import Model
from mcugen.ir.numerics import Array


class Inferred(NamedTuple):
    """One output's results."""

    values: Array  # in real units, a row each
    indices: Array  # of the classes


def infer(model: Model, x: Array) -> list[Inferred]:
    """For samples in natural units, or a model with state's calls in a row: each output's results."""
    graph = model.graph
    pairs = [(output.tensor, graph.scores_of(output.tensor)) for output in graph.outputs]
    found = interpreter.tensors(graph, interpreter.quantize_input(graph, x), {name for pair in pairs for name in pair})
    return [
        Inferred(
            interpreter.dequantize(graph, name, found[name]).reshape(len(x), -1),
            interpreter.classes(graph, found[scores], output),
        )
        for output, (name, scores) in zip(graph.outputs, pairs, strict=True)
    ]
