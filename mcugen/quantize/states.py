"""Calls in a row as samples that stand alone: each takes along what the states held when it began."""

from dataclasses import replace

import numpy as np

from mcugen.ir import interpreter
from mcugen.ir.graph import Graph, Input
from mcugen.ir.model import Samples
from mcugen.ir.numerics import Array
from mcugen.ir.tensor import join_rows, split_rows
from mcugen.quantize.coverage import covering

PENDING_ELEMENTS = 1 << 24  # of the calls that are held before the telling ones are chosen


def opened(graph: Graph) -> Graph:
    """The graph with its states as further inputs."""
    states = tuple(Input(state.name, state.shape, state.quant) for state in graph.states)
    return replace(graph, inputs=graph.inputs + states, states=()) if states else graph


def covering_calls(graph: Graph, natural: Array, most: int) -> Array:
    """About so many rows for the `opened` graph, on which its tensors have the ranges of the whole run."""
    alone, memory = opened(graph), interpreter.Memory()
    chosen, pending, states = list[Array](), list[Array](), [state.name for state in graph.states]
    for batch in interpreter.batches(graph, natural):
        with np.errstate(all="ignore"):
            found = dict(interpreter.walk(graph, interpreter.quantize_input(graph, batch), memory))
        held = [interpreter.dequantize(alone, name, found[name]) for name in states]
        pending.append(join_rows([*split_rows(batch, graph.inputs), *held]))
        if sum(rows.size for rows in pending) > PENDING_ELEMENTS:
            chosen.append(covering(alone, Samples(np.concatenate(pending)), most).x)
            pending = []
    return covering(alone, Samples(np.concatenate(chosen + pending)), most).x
