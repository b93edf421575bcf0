"""Which tensors tell a known input from an unknown one, and what is usual in them for each class."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mcugen.decisions.thresholds import stretches, upper_limit
from mcugen.ir.graph import Graph
from mcugen.ir.model import Model
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.ops import Linear, Reshape
from mcugen.ir.ops.features import SAMPLES
from mcugen.ir.probe import DEVIATION, MOST_LEVEL, MOST_STEPS, SUMMARY, ChannelSummary, Probe, measured

WIDEST_ROW, MOST_CHANNELS = 256, 64  # a larger input is summarised, and with more channels as if it had one
MOST_CENTERS = 4096  # values; past that, all classes share one row
FOLDS, LEAST_HELD_OUT = 5, 20
PRIOR_SAMPLES = 5  # a class's own spread counts half when it has so many
BETWEEN_CLASSES = 0.05  # of the whole set's variance, which each class's gains
FINEST_OCTAVES = 2  # sixteenths: the least spread of a summary's logarithms
FLOAT_LEVELS = 4096  # that the known floats span
SPAN_MARGIN, AT_THE_END = 0.5, 0.005  # of a column's span; and the share of samples that may saturate it unremarked


@dataclass(frozen=True, eq=False)
class Known:
    """Samples that are like the training data."""

    classes: Array  # as the model gives them
    held_out: int  # so many of the first were not trained on
    class_count: int

    def limit(self, scores: Array, share: float) -> float:
        """Validation may be only some stretches of a log, so the other samples have their say too."""
        parts = [scores, scores[: self.held_out]] if self.held_out >= LEAST_HELD_OUT else [scores]
        return max(upper_limit(part, share) for part in parts)


def inner_tensor(graph: Graph) -> str | None:
    """The last layer's input if that is one row, which is still whole when the scores are made; or else the scores."""
    last = graph.by_name.get(graph.scores)
    if last and isinstance(last.op, Linear) and last.op.mixes_channels:
        name = origin = last.inputs[0]
        while (node := graph.by_name.get(origin)) and isinstance(node.op, Reshape):
            origin = node.inputs[0]
        if (
            node
            and node.inputs
            and graph.shapes[origin][-1] == graph.shapes[name][-1] == graph.size(name) <= WIDEST_ROW
        ):
            return name
    return graph.scores if 1 < graph.size(graph.scores) <= WIDEST_ROW else None


def input_tensor(model: Model) -> str | None:
    """Not for sound, whose loudness says nothing, and of which a stream keeps only a frame."""
    source, *others = model.graph.inputs
    is_sound = source.quant == SAMPLES and not source.is_converted
    return None if others or is_sound or source.size // _channels(model) > MOST_STEPS else source.name


def _channels(model: Model) -> int:
    source = model.graph.inputs[0]
    channels = source.shape[0 if model.channels_first else -1]
    return channels if channels <= (WIDEST_ROW if channels == source.size else MOST_CHANNELS) else 1


def fit_probe(model: Model, name: str, rows: Array, known: Known, share: float, margin: float) -> Probe:
    """`rows` are the tensor's, for the known samples. The limit lies `margin` times as far out as the share asks."""
    graph, quant = model.graph, model.graph.quants.get(name)
    is_input, summary = name == graph.inputs[0].name, None
    finest = np.full(rows.shape[1], max((float(rows.max()) - float(rows.min()) if quant else FLOAT_LEVELS) / 256, 1))
    if is_input and (channels := _channels(model)) < rows.shape[1]:
        steps, most = rows.shape[1] // channels, max(-quant.low, quant.high) if quant else MOST_LEVEL
        summary = ChannelSummary(channels, model.channels_first, max((steps * most).bit_length() - 15, 0))
        finest = np.tile([finest[0] * steps / 2**summary.shift, *[FINEST_OCTAVES] * (SUMMARY - 1)], channels)
    by_channel = summary.by_channel(rows) if summary else rows[..., None]
    scaling = None if quant else _scaling(by_channel, apart=is_input)
    values = measured(rows, scaling, summary)
    dtype = quant.dtype if quant and not summary else "int16"
    fitter = _Fitter(values, known, np.maximum(finest, 1), _read_channels(graph, name), dtype, by_class=is_input)
    probe, distances = fitter.fitted(slice(None)), np.zeros(len(values))
    for held in _folds(known):
        distances[held] = fitter.fitted(~held).distances(values[held], known.classes[held])
    limit = math.ceil(min(margin * known.limit(np.sqrt(distances), share), MOST_LEVEL) ** 2)
    bounds = None
    if is_input and not model.takes_bytes:
        readings = measured(by_channel.swapaxes(1, 2).reshape(-1, by_channel.shape[1]), scaling, None)
        ranking = None if summary else graph.inputs[0].ranking
        bounds = _inner_ranks(readings, np.diff(ranking.starts)) if ranking else _bounds(readings, quant)
        bounds = (bounds.astype(np.int64) * by_channel.shape[2] >> (summary.shift if summary else 0)).astype(dtype)
    return replace(probe, limit=limit, scaling=scaling, summary=summary, bounds=bounds)


def _scaling(steps: Array, apart: bool) -> Array:
    """For floats by channel. An input's channels have units of their own, so each gets its own range."""
    steps = np.nan_to_num(steps, posinf=0, neginf=0).astype(np.float64)
    low, high = steps.min(axis=(0, 2)), steps.max(axis=(0, 2))
    spans = high - low if apart else np.full(len(low), np.max(high - low))
    spans = np.clip(np.where(spans > 0, spans, np.maximum(np.abs(high), 1)), 1e-30, 1e30)
    return np.array([(low + high) / 2, FLOAT_LEVELS / spans], np.float32)


def _folds(known: Known) -> Iterator[Array]:
    """Masks: the samples that were held out, and then stretches of each class's others."""
    folds = np.append(np.full(known.held_out, -1), stretches(known.classes[known.held_out :], FOLDS))
    return (held for fold in np.unique(folds) if not (held := folds == fold).all())


def _read_channels(graph: Graph, name: str) -> Array | bool:
    """A channel that the last layer does not read may be pruned."""
    last = graph.by_name.get(graph.scores)
    if last and isinstance(last.op, Linear) and last.op.mixes_channels and last.inputs[0] == name in graph.by_name:
        return np.asarray(last.op.by_input_channel().any(axis=(0, 1)))
    return True


def _bounds(values: Array, quant: Quant | None) -> Array:
    """Short of the type's ends, as a reading far outside the data saturates there."""
    low, high = (quant.low, quant.high) if quant else (-MOST_LEVEL, MOST_LEVEL)
    margin = np.ceil(SPAN_MARGIN * np.ptp(values, axis=0)) + 1
    lowest, highest = (np.mean(values == end, axis=0) <= AT_THE_END for end in (low, high))
    ends = np.array([values.min(axis=0) - margin, values.max(axis=0) + margin])
    return np.asarray(np.clip(ends, low + lowest, high - highest))


def _inner_ranks(ranks: Array, highest: Array) -> Array:
    """All but each column's first and last, which readings far outside the data have, unless known ones have too."""
    return np.array([np.minimum(ranks.min(axis=0), 1), np.maximum(ranks.max(axis=0), highest - 1)])


@dataclass(frozen=True, eq=False)
class _Fitter:
    values: Array
    known: Known
    finest: Array  # the least spread of each value
    counted: Array | bool  # which values add to the distance
    dtype: str  # of the centers
    by_class: bool  # whether each class has spreads of its own

    def fitted(self, chosen: Array | slice) -> Probe:
        values, classes, count = self.values[chosen], self.known.classes[chosen], self.known.class_count
        if count * values.shape[1] > MOST_CENTERS:
            classes, count = 0 * classes, 1
        members = classes == np.arange(count)[:, None]
        sizes, whole = members.sum(axis=1, keepdims=True), values.var(axis=0)
        centers = np.where(sizes, members @ values.astype(np.float64) / np.maximum(sizes, 1), values.mean(axis=0))
        squares = members @ np.square(values - centers[classes])
        variances = squares.sum(axis=0, keepdims=True) / max(len(values) - np.count_nonzero(sizes), 1)
        if self.by_class:
            variances = np.where(sizes, (squares + PRIOR_SAMPLES * variances) / (sizes - 1 + PRIOR_SAMPLES), whole)
        else:  # a unit that is nearly always silent must not decide alone
            variances += BETWEEN_CLASSES * variances.mean()
        gains = DEVIATION / np.sqrt(variances + BETWEEN_CLASSES * whole + np.square(self.finest))
        kind = np.iinfo(np.uint8 if gains.max() < 32 * gains.min() else np.uint16)
        shift = min(math.floor(math.log2(kind.max / gains.max())), 30)
        gains = np.rint(gains * 2**shift * self.counted).astype(kind.dtype)
        return Probe(centers=np.rint(centers).astype(self.dtype), gains=gains, shift=shift, limit=0)
