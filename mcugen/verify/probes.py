"""Inputs that try the C hard: stored samples, noise and extremes. They are the same on every run."""

import itertools
from collections.abc import Iterator

import numpy as np

from mcugen.ir import interpreter
from mcugen.ir.graph import Input
from mcugen.ir.model import Model
from mcugen.ir.numerics import Array
from mcugen.ir.tensor import Shape, Tensor, join_rows, split_rows

CONVERTED_VALUES, CONVERTED_ROWS = 2048, 32  # enough of either for each kind of argument of a conversion
FAR = 50  # times the usual range of a float input


def probe_inputs(model: Model, count: int) -> Array:
    """Rows of stored inputs. The kinds alternate, so that any first few are a mixture."""
    graph, random = model.graph, np.random.default_rng(0)
    stored: list[Array | None] = [None] * len(graph.inputs)
    if model.calibration:
        stored[:] = split_rows(interpreter.quantize_input(graph, model.calibration.x), graph.inputs)
    takes_bytes = [source.takes_bytes for source in model.sources]
    return join_rows([_probes(random, *each, count) for each in zip(graph.inputs, stored, takes_bytes, strict=True)])


def _probes(random: np.random.Generator, source: Input, stored: Array | None, takes_bytes: bool, count: int) -> Array:
    ends = _input_range(source, stored, takes_bytes)
    kinds = _noise(random, source.shape, *ends), () if stored is None else stored, _extremes(source, *ends)
    rows = itertools.islice((row for each in itertools.zip_longest(*kinds) for row in each if row is not None), count)
    values = np.array([np.broadcast_to(row, source.shape) for row in rows], np.float64)
    return source.quant.saturate(np.rint(values)) if source.quant else values.astype(np.float32)


def _input_range(source: Input, stored: Array | None, takes_bytes: bool) -> tuple[Array, Array, Array]:
    """The lowest input, the one that stands for nothing, and the highest."""
    if source.ranking:
        return np.array(0), np.array(0), np.diff(source.ranking.starts)
    if quant := source.quant:
        return np.array(quant.low), np.array(quant.zero_point), np.array(quant.high)
    if takes_bytes or stored is None:
        return np.array(0 if takes_bytes else -2), np.array(0), np.array(255 if takes_bytes else 2)
    return stored.min(axis=0), np.array(0), stored.max(axis=0)


def _noise(random: np.random.Generator, shape: Shape, low: Array, rest: Array, high: Array) -> Iterator[Array]:
    while True:
        values = low + (high - low) * random.random(shape)
        yield values
        yield np.where(random.random(shape) < random.random(), values, rest)  # kernels skip these in many ways
        yield np.where(random.random(shape) < 0.5, low, high)
        yield rest + (high - low) * random.normal(0, random.uniform(0.02, 0.2), shape)


def _extremes(source: Tensor, low: Array, rest: Array, high: Array) -> Iterator[Array]:
    index = np.arange(source.size).reshape(source.shape)
    yield from (high, low, rest)
    for chosen in (index % 2 == 0, index % 2 == 1, index < index.size / 2):
        yield np.where(chosen, high, low)
    for lone in (0, index.size - 1):
        yield np.where(index == lone, np.where(high == rest, low, high), rest)
    if not source.quant:
        yield from (FAR * high, FAR * np.where(index % 3 == 0, high, low), high / FAR)


def _rows(values: Array, size: int, random: np.random.Generator) -> Array:
    """Every value, in shuffled rows of this size."""
    count = -(-len(values) // size)
    return random.permutation(np.resize(values, count * size)).reshape(count, size)


def natural_values(source: Input) -> Array:
    """Arguments for `quantize_input`: on and beside the halves where rounding turns, out of range, and not finite."""
    random, size = np.random.default_rng(0), source.size
    with np.errstate(all="ignore"):
        values = _rows(random.normal(0, 100, min(CONVERTED_VALUES, CONVERTED_ROWS * size)), size, random)
        if quant := source.quant:
            steps = random.integers(2 * quant.low - 8, 2 * quant.high + 8, values.shape) / 2
            steps = np.where(random.random(values.shape) < 0.1, quant.zero_point + np.sign(values) / 2, steps)
            values = ((steps - quant.zero_point) * quant.scale).reshape(-1, *source.shape)
        if source.ranking:
            values = source.ranking.values(random.integers(1 << 15, size=values.shape))
        if scaling := source.scaling:
            values = values / scaling.gain + scaling.mean
        values = values.astype(np.float32).reshape(-1, size)
        beside = np.nextafter(values, random.choice(np.array([-np.inf, np.inf], np.float32), values.shape))
    wild = np.array([np.nan, np.inf, -np.inf, 3e38, -3e38, 3e9, -3e9, 7e4, -7e4, 0.0, -0.0, 1e-30], np.float32)
    return np.concatenate([values, beside, _rows(wild, size, random)])


def stored_values(output: Tensor) -> Array:
    """Arguments for `dequantize_output`: every 8-bit value, or as many wider ones."""
    random, quant = np.random.default_rng(0), output.quant
    values = (
        np.linspace(quant.low, quant.high, 256).round().astype(quant.dtype) if quant else random.normal(0, 100, 256)
    )
    return _rows(values if quant else values.astype(np.float32), output.size, random)
