"""Quantising a model: try each remedy on the calibration samples, and keep those that measure better."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from mcugen.ir import interpreter
from mcugen.ir.graph import INPUT, Graph
from mcugen.ir.model import Model, Samples
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Linear
from mcugen.quantize.convert import convert
from mcugen.quantize.coverage import covering
from mcugen.quantize.equalize import equalize
from mcugen.quantize.inputs import Scaled, scale_columns, split_scaling
from mcugen.quantize.layer_errors import LayerError, layer_errors
from mcugen.quantize.observe import MOST_COLUMNS, Seen, channel_ends, observe, outliers
from mcugen.quantize.outputs import center_outputs
from mcugen.quantize.quality import Results, harmed, regresses
from mcugen.quantize.ranges import ROOM, ROOM_TO_DRIFT, Activations, choose_quants, free_fixed_scales, useful_ranges
from mcugen.quantize.rounding import error_spreads

FIT_ELEMENTS = 1 << 24  # of all tensors together, over the samples that ranges are fitted to
FEWEST_FIT_SAMPLES = 128

COLUMNS = "input columns scaled"
OUTPUTS = "outputs scaled"
OUTLIERS = "outliers left out"
EQUALIZED = "channels equalised"
BIASES = "biases corrected"
ROUNDING = "rounding errors cancelled"
REMEDIES = (BIASES, ROUNDING, EQUALIZED, COLUMNS)  # in the order in which each has to prove itself


@dataclass(frozen=True, eq=False)
class Quantized:
    graph: Graph
    remedies: tuple[str, ...] = ()
    layer_errors: tuple[LayerError, ...] = ()


@dataclass(frozen=True, eq=False)
class _Setup:
    """A float graph that is ready for rounding, and the samples that set its ranges."""

    scaled: Scaled
    natural: Array

    @functools.cached_property
    def seen(self) -> dict[str, Seen]:
        return observe(self.scaled.graph, self.scaled.inputs(self.natural))

    @functools.cached_property
    def spreads(self) -> dict[str, Array]:
        return error_spreads(self.scaled.graph, self.scaled.inputs(self.natural))

    @functools.cached_property
    def with_columns_scaled(self) -> "_Setup":
        scaled = scale_columns(self.scaled, self.natural)
        return self if scaled is self.scaled else _Setup(scaled, self.natural)

    @functools.cached_property
    def equalized(self) -> "_Setup":
        graph = equalize(self.scaled.graph, self.seen)
        return self if graph is self.scaled.graph else _Setup(replace(self.scaled, graph=graph), self.natural)


def quantize(model: Model, natural: Array, dtype: Activations, labels: Array | None = None) -> Quantized:
    """The integer graph of a float model, calibrated on one or more samples in natural units.

    Its ranges cover every sample, but for outliers that cost the rest precision and gain nothing themselves.
    """
    most = max(FEWEST_FIT_SAMPLES, FIT_ELEMENTS // sum(map(model.graph.size, model.graph.shapes)))
    samples = covering(model.graph, Samples(natural, labels), most)
    search = _Search(model, samples.x, dtype)
    whole, far = search.best(), search.outliers()
    if not far.any():
        return whole
    exact = Results.of(model.graph, samples.x)
    for _ in range(2):  # the second time, without a rare regime that the first showed to be real
        trimmed = _Search(model, samples.x[~far], dtype).best()
        found = Results.of(trimmed.graph, samples.x)
        if not (real := harmed(model, samples, exact, found, far)).any():
            errors = [_distance(each, exact, search.classifies) for each in (found, Results.of(whole.graph, samples.x))]
            return replace(trimmed, remedies=(OUTLIERS, *trimmed.remedies)) if errors[0] < errors[1] else whole
        if not (far := far & ~real).any():
            break
    return whole


def _distance(found: Results, exact: Results, classifies: bool) -> float:
    if classifies:
        return _relative_error(found.scores, exact.scores)
    units = np.median(np.abs(exact.outputs - np.median(exact.outputs, axis=0)), axis=0)
    units = np.where(units > 0, units, units.max() or 1.0)
    return _relative_error(found.outputs / units, exact.outputs / units)


def _relative_error(found: Array, expected: Array) -> float:
    """The mean over the samples, each capped so that a wild one cannot outvote the rest."""
    sizes = np.linalg.norm(expected - np.median(expected, axis=0), axis=1)
    relative = np.linalg.norm(found - expected, axis=1) / (sizes + (np.median(sizes) or 1.0))
    return float(np.minimum(relative, 1).mean())


class _Search:
    """The remedies for one set of samples, all of which stay in range."""

    def __init__(self, model: Model, natural: Array, dtype: Activations) -> None:
        self.dtype, self.takes_bytes, self.classifies = dtype, model.takes_bytes, not regresses(model)
        self.room = ROOM_TO_DRIFT if model.training and not model.takes_bytes else ROOM  # sensors drift; pixels do not
        self.centered = None if self.classifies else center_outputs(model.graph, natural)
        scaled = split_scaling(self.centered.graph if self.centered else model.graph, self.takes_bytes)
        self.plain = _Setup(replace(scaled, graph=free_fixed_scales(scaled.graph, self.takes_bytes)), natural)
        self.errors: dict[tuple[_Setup, bool, bool], float] = {}

    def best(self) -> Quantized:
        """Start with every remedy and drop those that do not help, since one fault can hide the cure of another."""
        chosen = set(REMEDIES) - ({ROUNDING} if self.dtype == "int8" else set())  # 8-bit activations drown its gain
        for remedy in REMEDIES:
            if self.error(chosen - {remedy}) <= self.error(chosen):
                chosen.discard(remedy)
        setup, graph = self.setup(chosen), self.graph(chosen)
        spans = useful_ranges(setup.scaled.graph, self.dtype, self.classifies)
        errors = layer_errors(setup.scaled, graph, setup.natural, spans)
        kept = tuple(remedy for remedy in REMEDIES[::-1] if remedy in chosen)
        if self.centered:
            return Quantized(self.centered.undone(graph), (OUTPUTS, *kept), errors)
        return Quantized(graph, kept, errors)

    def outliers(self) -> Array:
        """A mask of the samples that reach far past the rest in the input, one of its columns, or a layer."""
        graph, seen = self.plain.scaled.graph, self.plain.seen
        names = [INPUT, *(node.name for node in graph.nodes if isinstance(node.op, Linear))]
        extremes = [(seen[name].lows, seen[name].highs) for name in names]
        if not self.takes_bytes and graph.input_shape[-1] <= MOST_COLUMNS:
            extremes += zip(*channel_ends(self.plain.scaled.inputs(self.plain.natural)), strict=True)
        return outliers(extremes)

    def setup(self, remedies: set[str]) -> _Setup:
        setup = self.plain.with_columns_scaled if COLUMNS in remedies and not self.takes_bytes else self.plain
        return setup.equalized if EQUALIZED in remedies else setup

    def graph(self, remedies: set[str]) -> Graph:
        setup = self.setup(remedies)
        quants = choose_quants(setup.scaled.graph, setup.seen, self.dtype, self.takes_bytes, self.classifies, self.room)
        means = {name: seen.mean for name, seen in setup.seen.items()} if BIASES in remedies else {}
        return convert(
            setup.scaled.graph, quants, setup.scaled.scaling, means, setup.spreads if ROUNDING in remedies else {}
        )

    def error(self, remedies: set[str]) -> float:
        key = self.setup(remedies), BIASES in remedies, ROUNDING in remedies
        if key not in self.errors:
            graph = self.graph(remedies)
            found = self._results(graph, interpreter.quantize_input(graph, self.plain.natural))
            self.errors[key] = _relative_error(found, self._expected)
        return self.errors[key]

    @functools.cached_property
    def _expected(self) -> Array:
        return self._results(self.plain.scaled.graph, self.plain.scaled.inputs(self.plain.natural))

    def _results(self, graph: Graph, inputs: Array) -> Array:
        name = graph.scores if self.classifies and graph.scores != INPUT else graph.output
        stored = interpreter.tensors(graph, inputs, {name})[name]
        return interpreter.dequantize(graph, name, stored).reshape(len(inputs), -1).astype(np.float64)
