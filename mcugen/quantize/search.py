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
from mcugen.quantize.equalize import equalize
from mcugen.quantize.inputs import Scaled, scale_columns, split_scaling
from mcugen.quantize.layer_errors import LayerError, layer_errors
from mcugen.quantize.observe import Seen, observe, outliers
from mcugen.quantize.outputs import center_outputs
from mcugen.quantize.ranges import Activations, choose_quants, free_fixed_scales, useful_ranges
from mcugen.quantize.rounding import error_spreads

FIT_ELEMENTS = 1 << 24  # of all tensors together, over the samples that ranges are fitted to
FEWEST_FIT_SAMPLES = 128

COLUMNS = "input columns scaled"
OUTPUTS = "outputs scaled"
OUTLIERS = "outliers left out"
EQUALIZED = "channels equalised"
BIASES = "biases corrected"
ROUNDING = "rounding errors cancelled"
REMEDIES = (BIASES, ROUNDING, EQUALIZED, OUTLIERS, COLUMNS)  # in the order in which each has to prove itself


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
    def without_outliers(self) -> "_Setup":
        names = [INPUT, *(node.name for node in self.scaled.graph.nodes if isinstance(node.op, Linear))]
        far = outliers([(self.seen[name].lows, self.seen[name].highs) for name in names])
        return _Setup(self.scaled, self.natural[~far]) if far.any() else self

    @functools.cached_property
    def equalized(self) -> "_Setup":
        graph = equalize(self.scaled.graph, self.seen)
        return self if graph is self.scaled.graph else _Setup(replace(self.scaled, graph=graph), self.natural)


def quantize(model: Model, natural: Array, dtype: Activations) -> Quantized:
    """The integer graph of a float model, calibrated on one or more samples in natural units.

    It starts with every remedy and drops those that do not help, since one fault can hide the cure of another.
    """
    classifies = model.classifies or (model.task is None and model.graph.size(model.graph.output) > 1)
    centered = None if classifies else center_outputs(model.graph, _fit_samples(model.graph, natural))
    search = _Search(centered.graph if centered else model.graph, natural, dtype, model.takes_bytes, classifies)
    chosen = set(REMEDIES) - ({ROUNDING} if dtype == "int8" else set())  # 8-bit activations drown what it gains
    for remedy in REMEDIES:
        if search.error(chosen - {remedy}) <= search.error(chosen):
            chosen.discard(remedy)
    setup, graph = search.setup(chosen), search.graph(chosen)
    spans = useful_ranges(setup.scaled.graph, dtype, classifies)
    errors = layer_errors(setup.scaled, graph, setup.natural, spans)
    kept = tuple(remedy for remedy in REMEDIES[::-1] if remedy in chosen)
    return Quantized(centered.undone(graph), (OUTPUTS, *kept), errors) if centered else Quantized(graph, kept, errors)


def _fit_samples(graph: Graph, natural: Array) -> Array:
    return Samples(natural).spread(max(FEWEST_FIT_SAMPLES, FIT_ELEMENTS // sum(map(graph.size, graph.shapes)))).x


class _Search:
    def __init__(self, graph: Graph, natural: Array, dtype: Activations, takes_bytes: bool, classifies: bool) -> None:
        self.dtype, self.takes_bytes, self.classifies = dtype, takes_bytes, classifies
        scaled = split_scaling(graph, takes_bytes)
        graph = free_fixed_scales(scaled.graph, takes_bytes)
        self.plain = _Setup(replace(scaled, graph=graph), _fit_samples(graph, natural))
        self.errors: dict[tuple[_Setup, bool, bool], float] = {}

    def setup(self, remedies: set[str]) -> _Setup:
        setup = self.plain.with_columns_scaled if COLUMNS in remedies and not self.takes_bytes else self.plain
        setup = setup.without_outliers if OUTLIERS in remedies else setup
        return setup.equalized if EQUALIZED in remedies else setup

    def graph(self, remedies: set[str]) -> Graph:
        setup = self.setup(remedies)
        quants = choose_quants(setup.scaled.graph, setup.seen, self.dtype, self.takes_bytes, self.classifies)
        means = {name: seen.mean for name, seen in setup.seen.items()} if BIASES in remedies else {}
        return convert(
            setup.scaled.graph, quants, setup.scaled.scaling, means, setup.spreads if ROUNDING in remedies else {}
        )

    def error(self, remedies: set[str]) -> float:
        """The mean of each sample's relative error, capped so that one wild sample cannot outvote the rest."""
        key = self.setup(remedies), BIASES in remedies, ROUNDING in remedies
        if key not in self.errors:
            graph = self.graph(remedies)
            found = self._results(graph, interpreter.quantize_input(graph, self.plain.natural))
            sizes = np.linalg.norm(self._expected - np.median(self._expected, axis=0), axis=1)
            relative = np.linalg.norm(found - self._expected, axis=1) / (sizes + (np.median(sizes) or 1.0))
            self.errors[key] = float(np.minimum(relative, 1).mean())
        return self.errors[key]

    @functools.cached_property
    def _expected(self) -> Array:
        return self._results(self.plain.scaled.graph, self.plain.scaled.inputs(self.plain.natural))

    def _results(self, graph: Graph, inputs: Array) -> Array:
        name = graph.scores if self.classifies and graph.scores != INPUT else graph.output
        stored = interpreter.tensors(graph, inputs, {name})[name]
        return interpreter.dequantize(graph, name, stored).reshape(len(inputs), -1).astype(np.float64)
