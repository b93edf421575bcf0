"""Inputs that try the C hard: stored samples, noise and extremes. They are the same on every run."""

import itertools
from collections.abc import Iterator

import numpy as np

from mcugen.ir import interpreter
from mcugen.ir.graph import INPUT, Graph
from mcugen.ir.model import Model
from mcugen.ir.numerics import Array

CONVERTED_VALUES, CONVERTED_ROWS = 2048, 32  # enough of either for each kind of argument of a conversion
FAR = 50  # times the usual range of a float input


def probe_inputs(model: Model, count: int) -> Array:
    """Stored inputs. The kinds take turns, so that any first few are a mixture."""
    graph, random = model.graph, np.random.default_rng(0)
    stored = interpreter.quantize_input(graph, model.calibration.x[:count]) if model.calibration else ()
    low, rest, high = _input_range(model)
    turns = itertools.zip_longest(_noise(random, graph, low, rest, high), stored, _extremes(graph, low, rest, high))
    rows = itertools.islice((row for turn in turns for row in turn if row is not None), count)
    values = np.array([np.broadcast_to(row, graph.input_shape) for row in rows], np.float64)
    return graph.input_quant.saturate(np.rint(values)) if graph.input_quant else values.astype(np.float32)


def _input_range(model: Model) -> tuple[Array, Array, Array]:
    """The lowest input, the one that stands for nothing, and the highest."""
    if quant := model.graph.input_quant:
        return np.array(quant.low), np.array(quant.zero_point), np.array(quant.high)
    if model.takes_bytes or not model.calibration:
        return np.array(0 if model.takes_bytes else -2), np.array(0), np.array(255 if model.takes_bytes else 2)
    samples = interpreter.quantize_input(model.graph, model.calibration.x)
    return samples.min(axis=0), np.array(0), samples.max(axis=0)


def _noise(random: np.random.Generator, graph: Graph, low: Array, rest: Array, high: Array) -> Iterator[Array]:
    shape = graph.input_shape
    while True:
        values = low + (high - low) * random.random(shape)
        yield values
        yield np.where(random.random(shape) < random.random(), values, rest)  # kernels skip these in many ways
        yield np.where(random.random(shape) < 0.5, low, high)
        yield rest + (high - low) * random.normal(0, random.uniform(0.02, 0.2), shape)


def _extremes(graph: Graph, low: Array, rest: Array, high: Array) -> Iterator[Array]:
    index = np.arange(graph.size(INPUT)).reshape(graph.input_shape)
    yield from (high, low, rest)
    for chosen in (index % 2 == 0, index % 2 == 1, index < index.size / 2):
        yield np.where(chosen, high, low)
    for lone in (0, index.size - 1):
        yield np.where(index == lone, np.where(high == rest, low, high), rest)
    if not graph.input_quant:
        yield from (FAR * high, FAR * np.where(index % 3 == 0, high, low), high / FAR)


def _rows(values: Array, size: int, random: np.random.Generator) -> Array:
    """Every value, in shuffled rows of this size."""
    count = -(-len(values) // size)
    return random.permutation(np.resize(values, count * size)).reshape(count, size)


def natural_values(graph: Graph) -> Array:
    """Arguments for `quantize_input`: on and beside the halves where rounding turns, out of range, and not finite."""
    random, size = np.random.default_rng(0), graph.size(INPUT)
    with np.errstate(all="ignore"):
        values = _rows(random.normal(0, 100, min(CONVERTED_VALUES, CONVERTED_ROWS * size)), size, random)
        if quant := graph.input_quant:
            steps = random.integers(2 * quant.low - 8, 2 * quant.high + 8, values.shape) / 2
            steps = np.where(random.random(values.shape) < 0.1, quant.zero_point + np.sign(values) / 2, steps)
            values = ((steps - quant.zero_point) * quant.scale).reshape(-1, *graph.input_shape)
        if scaling := graph.input_scaling:
            values = values / scaling.gain + scaling.mean
        values = values.astype(np.float32).reshape(-1, size)
        beside = np.nextafter(values, random.choice(np.array([-np.inf, np.inf], np.float32), values.shape))
    wild = np.array([np.nan, np.inf, -np.inf, 3e38, -3e38, 3e9, -3e9, 7e4, -7e4, 0.0, -0.0, 1e-30], np.float32)
    return np.concatenate([values, beside, _rows(wild, size, random)])


def stored_outputs(graph: Graph) -> Array:
    """Arguments for `dequantize_output`: every 8-bit value, or as many wider ones."""
    random, quant = np.random.default_rng(0), graph.quants.get(graph.output)
    values = (
        np.linspace(quant.low, quant.high, 256).round().astype(quant.dtype) if quant else random.normal(0, 100, 256)
    )
    return _rows(values if quant else values.astype(np.float32), graph.size(graph.output), random)
