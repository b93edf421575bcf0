"""The scale and zero point of every tensor."""

from dataclasses import replace
from typing import Literal

import numpy as np

from mcugen.ir.graph import INPUT, Graph, Node
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.ops import Activation, Clip, Linear, MaxPool, Pad, Reshape, Softmax, Transpose
from mcugen.quantize.observe import Seen
from mcugen.quantize.regions import regions

Activations = Literal["int8", "int16"]
Range = tuple[float, float]

BYTES = Quant("uint8", 1.0, 0)
EVERYTHING = (-np.inf, np.inf)
HEADROOM_INT16 = 2.0  # one bit of sixteen is kept for values past those of the calibration
ROOM, ROOM_TO_DRIFT = 0.1, 0.5  # a range grows by this share of the way from a usual sample's extreme to the furthest
FEW_SAMPLES = 32  # with so many, it grows by that whole way besides
ROOM_TO_MEASURE = 3  # a regression's int8 ranges grow so many times as much: a saturated value is a wrong result there
SILENT_RANGE = 2.0**-10  # for a tensor that was always 0
NARROWEST_RANGE = 1e-30  # keeps the scale a normal float32
TANH_REACH = {"int8": 3.1, "int16": 5.6}  # from here on, tanh is within half a step of 1


def free_fixed_scales(graph: Graph, takes_bytes: bool) -> Graph:
    """Raw bytes and softmax results have fixed scales: convert them for each reader that needs another."""
    fixed = {INPUT: (0.0, 255.0)} if takes_bytes else {}
    names, nodes, converted = set(graph.shapes), [], dict[str, str]()
    for node in graph.nodes:
        sources = [name for name in node.inputs if name in fixed]
        if sources and _carries(node, fixed[sources[0]]):
            fixed[node.name] = fixed[sources[0]]
        elif sources and not isinstance(node.op, Linear | Activation):
            for source in sources:
                if source not in converted:
                    name = f"{source}_rescaled"
                    while name in names:
                        name += "_"
                    names.add(converted.setdefault(source, name))
                    nodes.append(Node.of(name, Activation("identity"), (source,)))
            node = replace(node, inputs=tuple(converted[name] if name in sources else name for name in node.inputs))
        if isinstance(node.op, Softmax):
            fixed[node.name] = (0.0, 0.0)
        nodes.append(node)
    return graph.with_nodes(nodes)


def _carries(node: Node, span: Range) -> bool:
    if isinstance(node.op, Pad):
        return span[0] <= node.op.value <= span[1]
    return isinstance(node.op, Reshape | Transpose | MaxPool)


def choose_quants(
    graph: Graph, seen: dict[str, Seen], dtype: Activations, takes_bytes: bool, classifies: bool, room: float
) -> dict[str, Quant]:
    """Tensors joined by clips, pools and the like share a scale, which only has to fit what leaves them.

    Saturation commutes with those operators, so a layer before a ReLU or a max pool takes the range after it.
    """
    quants: dict[str, Quant] = {}
    spans = useful_ranges(graph, dtype, classifies)
    few = FEW_SAMPLES * (1 if classifies or dtype == "int16" else ROOM_TO_MEASURE)
    for region in regions(graph, lambda node: node.op.keeps_quant):
        first = graph.by_name.get(region[0])
        if first is None and takes_bytes:
            quant = BYTES
        elif first and isinstance(first.op, Softmax):
            quant = first.op.result_quant(quants[first.inputs[0]], graph.shapes[first.name][-1])
        else:
            headroom = HEADROOM_INT16 if dtype == "int16" else 1
            grown = {name: np.clip(_expected_range(seen[name], room, few), *_bounds(graph, name)) for name in region}
            ends = [np.clip(grown[name] * headroom, *spans[name]) for name in region if name in spans]
            quant = _covering(float(np.min(ends)), float(np.max(ends)), dtype)
        quants.update(dict.fromkeys(region, quant))
    return quants


def _expected_range(seen: Seen, room: float, few: int) -> Array:
    """The fewer the samples, the further new ones will pass their extremes."""
    ends = np.array([seen.lows.min(), seen.highs.max()], np.float64)
    usual = np.array([np.median(seen.lows), np.median(seen.highs)])
    return np.asarray(ends + (ends - usual) * min(2, room + few / len(seen.lows)))


def _bounds(graph: Graph, name: str) -> Range:
    """The values that a tensor cannot pass, whatever the input."""
    node = graph.by_name.get(name)
    while node and isinstance(node.op, Reshape | Transpose | MaxPool):
        node = graph.by_name.get(node.inputs[0])
    if node and isinstance(node.op, Activation):
        return {"tanh": (-1.0, 1.0), "sigmoid": (0.0, 1.0)}.get(node.op.function, EVERYTHING)
    return node.op.bounds if node and isinstance(node.op, Clip) else EVERYTHING


def useful_ranges(graph: Graph, dtype: str, classifies: bool) -> dict[str, Range]:
    """For each tensor that is computed with, or is the output: the values that its readers can tell apart."""
    spans = {graph.output: EVERYTHING}
    for node in graph.nodes:
        low, high = _tells_apart(node, dtype)
        for name in () if node.op.keeps_quant else node.inputs:
            known = spans.get(name, (low, high))
            spans[name] = min(low, known[0]), max(high, known[1])
    name = graph.output
    while classifies and name != graph.scores:  # saturated scores would tie, and lose the class
        name = graph.by_name[name].inputs[0]
        if name in spans:
            spans[name] = EVERYTHING
    return spans


def _tells_apart(node: Node, dtype: str) -> Range:
    reach = TANH_REACH[dtype]
    spans = {"tanh": (-reach, reach), "sigmoid": (-2 * reach, 2 * reach), "hard_swish": (-3.0, np.inf)}
    return spans.get(node.op.function, EVERYTHING) if isinstance(node.op, Activation) else EVERYTHING


def _covering(low: float, high: float, dtype: Activations) -> Quant:
    """The finest steps that reach both ends and have 0 among them. int16 is symmetric."""
    low, high = min(low, 0.0), max(high, 0.0)
    if high - low < NARROWEST_RANGE:
        low, high = -SILENT_RANGE, SILENT_RANGE
    if dtype == "int16":
        return Quant(dtype, float(np.float32(max(high, -low) / 32767)), 0)
    scale = float(np.float32((high - low) / 255))
    return Quant(dtype, scale, round(-low / scale) - 128)
