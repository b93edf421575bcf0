"""Running a model in Python, for the calls that score it or show its results."""

from typing import NamedTuple

from mcugen.ir import interpreter
from mcugen.ir.model import Model
from mcugen.ir.numerics import Array


class Inferred(NamedTuple):
    """One output's results."""

    values: Array  # in real units, a row each
    indices: Array  # of the classes


class Decisions(NamedTuple):
    """What `nerve_decide` adds."""

    indices: Array  # of the classes; -1 is unknown
    confidences: Array  # 0 to 100


def infer(model: Model, x: Array) -> list[Inferred]:
    """For samples in natural units, or a model with state's calls in a row: each output's results."""
    return decide(model, x)[0]


def decide(model: Model, x: Array) -> tuple[list[Inferred], Decisions | None]:
    """As `infer`, and the decisions of a model that has a Decision: an export, or what `with_decision` gives."""
    graph, decision = model.graph, model.decision
    pairs = [(output.tensor, graph.scores_of(output.tensor)) for output in graph.outputs]
    whole = decision.added_to(graph) if decision else graph
    verdict = whole.outputs[-1].tensor
    found = interpreter.tensors(whole, interpreter.quantize_input(graph, x), {verdict}.union(*pairs))
    results = [
        Inferred(
            interpreter.dequantize(graph, name, found[name]).reshape(len(x), -1),
            interpreter.classes(graph, found[scores], output),
        )
        for output, (name, scores) in zip(graph.outputs, pairs, strict=True)
    ]
    return results, Decisions(*found[verdict].T) if decision else None
