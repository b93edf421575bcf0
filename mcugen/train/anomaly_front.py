"""The start of a detector of anomalies: from its input to one row of standardised 16-bit values."""

import math

import numpy as np

from mcugen import limits
from mcugen.data import Dataset
from mcugen.data.pool import Pool
from mcugen.ir import ops
from mcugen.ir.graph import INPUT, Graph, InputScaling, Node
from mcugen.ir.model import Samples
from mcugen.ir.numerics import Quant
from mcugen.quantize.convert import convert
from mcugen.train import architecture as spec
from mcugen.train.features import FeatureInput
from mcugen.train.recipe import Recipe
from mcugen.train.scaling import learn_scaler

LEVELS, WIDE_ROW_LEVELS = 512, 1024  # for a standard deviation; and for all of a wide row's together
SQUASHED_SPREADS, SQUASHED = 6, Quant("int16", 2.0**-13, 0)  # mean distances from the median that count as 1
SHORTEST_SPECTRUM, MEL_BANDS = 16, 24


def front_of(pool: Pool) -> Graph:
    """A row or an image as it is; the statistics and bands of a sensor's window; the mel bands of sound."""
    shape = pool.x.shape[1:]
    if len(shape) == 3 and shape[0] == 1 < shape[1]:
        return _features(pool)
    limits.check("a sample", math.prod(shape), limits.ANOMALY_VALUES, "values")
    scaler, rows = learn_scaler(pool.x, "standard"), pool.x.reshape(-1, shape[-1])
    reach = np.max(np.abs([rows.min(axis=0), rows.max(axis=0)] - scaler.center) / scaler.spread)
    quant = _standard(math.prod(shape), 2 * float(reach))
    scaling = InputScaling(scaler.center.astype(np.float32), (1 / scaler.spread).astype(np.float32))
    return Graph.chain(shape, [Node.of("row", ops.Reshape((math.prod(shape),)), [INPUT], quant)], quant, scaling)


def squashed_front(pool: Pool) -> Graph:
    """For rows that drift: a column counts for only so much, however far it has wandered from its median."""
    median, shape = np.median(pool.x, axis=0), pool.x.shape[1:]
    spread = np.abs(pool.x - median).mean(axis=0)
    spread = SQUASHED_SPREADS * np.where(spread > 0, spread, np.maximum(np.abs(median), 1))
    scaling = InputScaling(median.astype(np.float32), (1 / spread).astype(np.float32))
    graph = Graph.chain(shape, [Node.of("row", ops.Activation("tanh"), [INPUT])])
    return convert(graph, dict.fromkeys(graph.tensors, SQUASHED), {INPUT: scaling}, {}, {})


def _standard(width: int, reach: float = 0) -> Quant:
    step = max(1 / LEVELS, math.sqrt(width) / WIDE_ROW_LEVELS * (width > limits.WHITENED_VALUES), reach / 32767)
    return Quant("int16", float(np.float32(step)), 0)


def _features(pool: Pool) -> Graph:
    frame = min(pool.x.shape[2], limits.FRAME_STEPS)
    layers: list[spec.FeatureLayer] = [spec.StatisticsLayer(frame=frame)]
    layers += [spec.BandsLayer(frame=frame)] * (frame >= SHORTEST_SPECTRUM)
    layers = [spec.LogMelLayer(bands=MEL_BANDS, low=60, floor=1)] if pool.kind == "sound" else layers
    samples = Samples(pool.x)
    data = Dataset(samples, samples, None, "classification", (), False, pool.reading)
    signal = FeatureInput.of(spec.Architecture("anomaly", tuple(layers), None, None, Recipe()), data)
    assert signal
    nodes = [Node.of(layer.type, signal.operator(layer), [INPUT]) for layer in layers]
    if nodes[1:]:
        nodes.append(Node.of("features", ops.Concat(2), [node.name for node in nodes]))
    graph = Graph.chain(signal.source.shape, nodes, signal.quant, signal.source.scaling)
    if (frames := graph.output_shape[1]) > 1:  # a steady change shows in the mean, and a knock in the peak
        pools = {"mean": ops.AveragePool(ops.Window((1, frames))), "peak": ops.MaxPool(ops.Window((1, frames)))}
        nodes += [Node.of(name, op, [graph.output]) for name, op in pools.items()]
        graph = graph.ending_with([*nodes, Node.of("over_time", ops.Concat(2), pools)])
    width = math.prod(graph.output_shape)
    limits.check("a window's features", width, limits.ANOMALY_VALUES, "values")
    graph = graph.ending_with([*graph.nodes, Node.of("row", ops.Reshape((width,)), [graph.output])])
    return convert(graph, dict.fromkeys(graph.tensors, _standard(width)) | graph.quants, {}, {}, {})
