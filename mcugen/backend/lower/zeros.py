"""How many of each layer's inputs are not zero, which says whether skipping the others pays."""

import numpy as np

from mcugen.backend.lower.fuse import Stage
from mcugen.ir import interpreter
from mcugen.ir.graph import Graph
from mcugen.ir.numerics import Array

MOST_SAMPLES = 16
# Without samples: what a ReLU leaves in typical models, and the input maps, which are mostly pictures.
VECTOR_SHARE, MAP_SHARE, INPUT_MAP_SHARE = 0.45, 0.55, 0.95
WORST_CASE_WEIGHT = 0.1  # so that a kernel does not win by little on the samples and lose by much on other data


def live_shares(graph: Graph, stages: list[Stage], inputs: Array | None) -> list[float]:
    """For each stage's first input, from a few stored `inputs` of the graph if there are any."""
    if inputs is not None:
        shares = _measured(graph, inputs[:: -(-len(inputs) // MOST_SAMPLES)])
        return [shares.get(stage.nodes[0].inputs[0], 1) for stage in stages]
    source, *others = graph.inputs
    on_noise = {}
    if graph.precision == "int8" and source.dtype in ("int8", "uint8") and not others and not graph.states:
        on_noise = _measured(
            graph, np.random.default_rng(0).integers(256, size=(1, *source.shape)).astype(source.dtype)
        )
    return [_assumed(stage, on_noise.get(stage.nodes[0].inputs[0], MAP_SHARE)) for stage in stages]


def _measured(graph: Graph, inputs: Array) -> dict[str, float]:
    shares = {}
    for name, tensor in interpreter.walk(graph, inputs):
        live = float(np.mean(tensor != (graph.quants[name].zero_point if name in graph.quants else 0)))
        shares[name] = live + (1 - live) * WORST_CASE_WEIGHT
    return shares


def _assumed(stage: Stage, on_noise: float) -> float:
    """Noise is unlike real data, but shows which maps the biases keep mostly at zero: it counts for half."""
    if stage.output.size == stage.output.channels:
        return VECTOR_SHARE
    return INPUT_MAP_SHARE if stage.inputs[0].storage.home == "input" else (MAP_SHARE + on_noise) / 2
