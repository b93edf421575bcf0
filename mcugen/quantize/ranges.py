"""The scale and zero point of every tensor."""

from collections.abc import Collection
from typing import Literal

import numpy as np

from mcugen.ir.graph import Graph
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.op import EVERYTHING, Range
from mcugen.quantize.fixed_scales import BYTES, dictated
from mcugen.quantize.observe import Seen
from mcugen.quantize.regions import regions

Activations = Literal["int8", "int16"]

HEADROOM_INT16 = 2.0  # one bit of sixteen is kept for values past those of the calibration
ROOM, ROOM_TO_DRIFT = 0.1, 0.5  # a range grows by this share of the way from a usual sample's extreme to the furthest
USUAL_IN_A_ROW = 0.2  # of the furthest value: the most that counts as usual, though flags put every row at an end
FEW_SAMPLES = 32  # with so many, it grows by that whole way besides
ROOM_TO_MEASURE = 3  # a regression's int8 ranges grow so many times as much: a saturated value is a wrong result there
SILENT_RANGE = 2.0**-10  # for a tensor that was always 0
NARROWEST_RANGE = 1e-30  # keeps the scale a normal float32


def choose_quants(
    graph: Graph,
    seen: dict[str, Seen],
    dtype: Activations,
    takes_bytes: Collection[str],
    classifiers: Collection[str],
    room: float,
) -> dict[str, Quant]:
    """Tensors joined by clips, pools and the like share a scale, which only has to fit what leaves them.

    Saturation commutes with those operators, so a layer before a ReLU or a max pool takes the range after it.
    `takes_bytes` names inputs, and `classifiers` outputs.
    """
    quants, region_of = dict(graph.quants), dict[str, list[str]]()
    spans, headroom = useful_ranges(graph, dtype, classifiers), HEADROOM_INT16 if dtype == "int16" else 1
    few = FEW_SAMPLES * (1 if len(classifiers) == len(graph.outputs) or dtype == "int16" else ROOM_TO_MEASURE)
    for region in regions(graph, lambda node: node.op.keeps_quant):
        used = [name for name in region if name in spans] or region
        is_row = any(source.name in region and len(source.shape) == 1 for source in graph.inputs)
        spare = bool(is_row and classifiers)
        grown = {name: np.clip(_expected_range(seen[name], room, few, spare), *_bounds(graph, name)) for name in used}
        ends = [np.clip(grown[name] * headroom, *spans.get(name, EVERYTHING)) for name in used]
        quant = BYTES if region[0] in takes_bytes else _covering(float(np.min(ends)), float(np.max(ends)), dtype)
        quants |= dict.fromkeys(region, quant)
        region_of |= dict.fromkeys(region, region)
    for node in graph.nodes:
        for name, quant in dictated(graph, node, quants).items():
            quants |= dict.fromkeys(region_of[name], quant)
    return quants


def _expected_range(seen: Seen, room: float, few: int, spare: bool) -> Array:
    """The fewer the samples, the further new ones will pass their extremes.

    `spare` is for a classifier's row of inputs: one that saturates is called unknown, so a near miss must not.
    """
    ends = np.array([seen.lows.min(), seen.highs.max()], np.float64)
    usual = np.array([np.median(seen.lows), np.median(seen.highs)])
    usual = np.clip(usual, *np.sort(ends * USUAL_IN_A_ROW)) if spare else usual
    return np.asarray(ends + (ends - usual) * min(2, room + few / len(seen.lows)))


def _bounds(graph: Graph, name: str) -> Range:
    """The values that a tensor cannot pass, whatever the input."""
    node = graph.by_name.get(name)
    while node and node.op.fills == ():
        name = node.inputs[0]
        node = graph.by_name.get(name)
    return node.op.result_range if node and node.name == name else EVERYTHING


def useful_ranges(graph: Graph, dtype: str, classifiers: Collection[str]) -> dict[str, Range]:
    """For each tensor that is computed with, or is an output: the values that its readers can tell apart."""
    spans = {output.tensor: EVERYTHING for output in graph.outputs}
    for node in graph.nodes:
        low, high = node.op.tells_apart(dtype)
        for name in () if node.op.keeps_quant else node.inputs:
            known = spans.get(name, (low, high))
            spans[name] = min(low, known[0]), max(high, known[1])
    for name in (output.tensor for output in graph.outputs if output.name in classifiers):
        for _ in graph.tail(name):  # saturated scores would tie, and lose the class
            name = graph.by_name[name].inputs[0]
            if name in spans:
                spans[name] = EVERYTHING
    return spans


def _covering(low: float, high: float, dtype: Activations) -> Quant:
    """The finest steps that reach both ends and have 0 among them. int16 is symmetric."""
    low, high = min(low, 0.0), max(high, 0.0)
    if high - low < NARROWEST_RANGE:
        low, high = -SILENT_RANGE, SILENT_RANGE
    if dtype == "int16":
        return Quant(dtype, float(np.float32(max(high, -low) / 32767)), 0)
    scale = float(np.float32((high - low) / 255))
    return Quant(dtype, scale, round(-low / scale) - 128)
