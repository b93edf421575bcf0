"""What a float graph's tensors hold on calibration samples."""

from dataclasses import dataclass

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir import interpreter
from mcugen.ir.graph import Graph
from mcugen.ir.numerics import Array

OUTLIER_REACH = 4.0  # an outlier lies this many times as far out as the rest
OUTLIER_SHARE = 50  # at most one sample in so many is an outlier
FEWEST_FOR_OUTLIERS = 5  # samples
MOST_COLUMNS = 64  # up to so many places of a last axis are columns, each with its own unit
UNLIKE = 4.0  # a column so many times narrower than its tensor's range is worth a scale of its own


@dataclass(frozen=True, eq=False)
class Seen:
    """One tensor's statistics."""

    lows: Array  # for each sample
    highs: Array
    peaks: Array  # the largest magnitude in each channel
    mean: Array  # for each element


def channel_ends(tensor: Array) -> tuple[Array, Array]:
    """Each channel's lowest and highest value in each sample of a batch, as [channels, samples]."""
    rows = np.moveaxis(tensor, 0, -1).reshape(-1, tensor.shape[-1], len(tensor))
    return rows.min(axis=0), rows.max(axis=0)


def observe(graph: Graph, inputs: Array) -> dict[str, Seen]:
    """Of a graph without states."""
    lows: dict[str, list[Array]] = {name: [] for name in graph.shapes}
    highs: dict[str, list[Array]] = {name: [] for name in graph.shapes}
    peaks = {name: np.zeros(shape[-1]) for name, shape in graph.shapes.items()}
    sums = {name: np.zeros(shape) for name, shape in graph.shapes.items()}
    with np.errstate(all="ignore"):
        for batch in interpreter.batches(graph, inputs):
            for name, stored in interpreter.walk(graph, batch):
                tensor = interpreter.dequantize(graph, name, stored)
                low, high = channel_ends(tensor)
                lows[name].append(low.min(axis=0))
                highs[name].append(high.max(axis=0))
                peaks[name] = np.maximum(peaks[name], np.maximum(high, -low).max(axis=1))
                sums[name] += np.moveaxis(tensor, 0, -1) @ np.full(len(batch), 1 / len(inputs), tensor.dtype)
                if not np.isfinite(peaks[name]).all():
                    raise McugenError(f"layer {name!r} overflows float32 on the calibration data: check its units")
    return {
        name: Seen(np.concatenate(lows[name]), np.concatenate(highs[name]), peaks[name], sums[name])
        for name in graph.shapes
    }


def most_outliers(samples: int) -> int:
    return max(1, samples // OUTLIER_SHARE) if samples >= FEWEST_FOR_OUTLIERS else 0


def outliers(extremes: list[tuple[Array, Array]]) -> Array:
    """A mask of the few samples that reach far past the rest, from each sample's low and high in some tensors."""
    allowed = most_outliers(len(extremes[0][0]))
    excess = np.zeros(len(extremes[0][0]))
    for lows, highs in extremes:
        middle = np.median(lows / 2 + highs / 2).astype(np.float64)
        reach = np.maximum(highs - middle, middle - lows)
        if (usual := np.sort(reach)[-allowed - 1]) > 0:
            excess = np.maximum(excess, reach / usual)
    return np.asarray(excess > max(OUTLIER_REACH, np.sort(excess)[-allowed - 1]))


def column_ranges(samples: Array) -> tuple[Array, Array]:
    """The lowest and highest value at each place of the last axis."""
    values = samples.reshape(-1, samples.shape[-1])
    return values.min(axis=0).astype(np.float64), values.max(axis=0).astype(np.float64)


def are_unlike(low: Array, high: Array) -> bool:
    """Whether one scale, which must include 0, would leave some column few of its steps."""
    spans, whole = high - low, max(high.max(), 0) - min(low.min(), 0)
    return bool(spans.any() and spans[spans > 0].min() * UNLIKE <= whole)
