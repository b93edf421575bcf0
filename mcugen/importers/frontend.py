"""Putting TFLite Micro's audio front end before a model that was trained on its features."""

import math
from dataclasses import replace
from typing import Literal, get_args

import numpy as np

from mcugen.errors import UsageError
from mcugen.ir import ops
from mcugen.ir.graph import Graph, Input, Node, Result, State
from mcugen.ir.model import Model, Source
from mcugen.ir.names import Names
from mcugen.ir.numerics import Quant
from mcugen.ir.ops.features import SAMPLES
from mcugen.ir.ops.micro_frontend import BANDS, FEATURES, FRAME, NOISE, RATE_HZ
from mcugen.ir.reading import Reading
from mcugen.ir.tensor import shape_text

Frontend = Literal["micro-frontend", "micro-frontend-10ms", "micro-frontend-20ms"]
FRONTENDS: tuple[Frontend, ...] = get_args(Frontend)
HOPS = {"micro-frontend-10ms": 160, "micro-frontend-20ms": 320}  # samples
BYTE_SCALE = 26 / 255  # of the models that TFLite Micro's own mapping to bytes is meant for


def with_frontend(model: Model, frontend: str | None) -> Model:
    """The model from raw sound. A call takes the samples of its new frames; earlier frames are kept as a state."""
    if frontend is None:
        return model
    if frontend not in FRONTENDS:
        raise UsageError(f"--features must be one of {', '.join(FRONTENDS)}, not {frontend!r}")
    graph, names = model.graph, Names(model.graph.tensors)
    taken = _features_input(graph)
    frames = taken.size // BANDS
    new = frames if graph.states else 1
    # ESPHome's streaming models take several frames a call since version 2, which also halved the hop.
    hop = HOPS.get(frontend, 160 if new > 1 else 320)
    quant = taken.quant if _takes_published_bytes(taken.quant) else FEATURES
    assert quant

    sound = Input(names.fresh("sound"), (1, FRAME + (new - 1) * hop, 1), SAMPLES)
    results = Result(names.fresh("features"), quant), Result(names.fresh("next_noise"), NOISE)
    states = [State(names.fresh("noise"), (BANDS,), NOISE, initial=np.zeros(BANDS, np.int32), update=results[1].name)]
    nodes = [Node(ops.MicroFrontend(hop), (sound.name, states[0].name), results)]
    if new < frames:
        earlier, window, later = map(names.fresh, ("earlier_features", "feature_window", "later_features"))
        silence = np.full((1, frames - new, BANDS), quant.zero_point, quant.dtype)
        states.append(State(earlier, silence.shape, quant, initial=silence, update=later))
        nodes.append(Node.of(window, ops.Concat(1), (earlier, results[0].name), quant))
        nodes.append(Node.of(later, ops.Slice((0, new, 0), silence.shape, (1, 1, 1)), (window,), quant))
    last = window if new < frames else results[0].name
    if quant != taken.quant:
        nodes.append(Node.of(names.fresh("real_features"), ops.Dequantize(), (last,)))
        if taken.quant:
            nodes.append(Node.of(names.fresh("scaled_features"), ops.Quantize(), (nodes[-1].name,), taken.quant))
        last = nodes[-1].name
    nodes.append(Node.of(taken.name, ops.Reshape(taken.shape), (last,), taken.quant))
    graph = replace(graph, inputs=(sound,), nodes=(*nodes, *graph.nodes), states=(*states, *graph.states))
    reading = Reading(window=sound.size, stride=new * hop, rate_hz=float(RATE_HZ))
    return Model(graph, (Source(reading=reading),), model.heads)


def _features_input(graph: Graph) -> Input:
    if any(isinstance(node.op, ops.MicroFrontend) for node in graph.nodes):
        raise UsageError("this model already has the front end: leave out --features")
    taken, *others = graph.inputs
    sizes = [size for size in taken.shape if size > 1]
    if others or taken.size % BANDS or len(sizes) > 2 or sizes[1:] not in ([], [BANDS]):
        shapes = " and ".join(shape_text(source.shape) for source in graph.inputs)
        raise UsageError(f"--features needs a model whose one input is frames of {BANDS} values, not {shapes}")
    if taken.scaling:
        raise UsageError("--features needs the model's own file, not one that is already quantised by column")
    return taken


def _takes_published_bytes(quant: Quant | None) -> bool:
    if quant is None or quant.dtype not in ("int8", "uint8"):
        return False
    return quant.zero_point == quant.low and math.isclose(quant.scale, BYTE_SCALE, rel_tol=0.02)
