"""Quantising a model: try each remedy on the calibration samples, and keep those that measure better."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from mcugen.ir import interpreter
from mcugen.ir.graph import Graph
from mcugen.ir.model import Model, Samples
from mcugen.ir.numerics import Array
from mcugen.quantize.convert import convert
from mcugen.quantize.coverage import covering
from mcugen.quantize.equalize import equalize
from mcugen.quantize.fixed_scales import free_fixed_scales
from mcugen.quantize.inputs import Scaled, measured_inputs, scale_columns, split_scaling
from mcugen.quantize.layer_errors import LayerError, layer_errors
from mcugen.quantize.observe import MOST_COLUMNS, Seen, channel_ends, observe, outliers
from mcugen.quantize.outputs import center_outputs
from mcugen.quantize.quality import Results, harmed, regresses
from mcugen.quantize.ranges import ROOM, ROOM_TO_DRIFT, Activations, choose_quants, useful_ranges
from mcugen.quantize.rounding import error_spreads
from mcugen.quantize.states import covering_calls

FIT_ELEMENTS = 1 << 24  # of all tensors together, over the samples that ranges are fitted to
FEWEST_FIT_SAMPLES = 128
TRIAL_CALLS = 256  # of a model with states, which runs one call at a time: each remedy is tried on so many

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
    """A float graph that is ready for rounding, and the samples that set its ranges, each with its states."""

    scaled: Scaled
    natural: Array
    takes_bytes: frozenset[str]

    @functools.cached_property
    def seen(self) -> dict[str, Seen]:
        return observe(self.scaled.opened.graph, self.scaled.opened.inputs(self.natural))

    @functools.cached_property
    def spreads(self) -> dict[str, Array]:
        return error_spreads(self.scaled.opened.graph, self.scaled.opened.inputs(self.natural))

    @functools.cached_property
    def with_columns_scaled(self) -> "_Setup":
        scaled = scale_columns(self.scaled, self.natural, self.takes_bytes)
        return self if scaled is self.scaled else replace(self, scaled=scaled)

    @functools.cached_property
    def equalized(self) -> "_Setup":
        graph = equalize(self.scaled.graph, self.seen)
        return self if graph is self.scaled.graph else replace(self, scaled=replace(self.scaled, graph=graph))


def quantize(model: Model, natural: Array, dtype: Activations, labels: Array | None = None) -> Quantized:
    """The integer graph of a float model, calibrated on one or more samples in natural units.

    Its ranges cover every sample, but for outliers that cost the rest precision and gain nothing themselves.
    """
    most = max(FEWEST_FIT_SAMPLES, FIT_ELEMENTS // sum(map(model.graph.size, model.graph.shapes)))
    if model.graph.states:  # what one call leaves behind is part of the next, so none is an outlier
        model = replace(model, graph=model.graph.with_nodes(model.graph.nodes))
        return _Search(model, covering_calls(model.graph, natural, most), dtype, natural[:TRIAL_CALLS]).best()
    samples = covering(model.graph, Samples(natural, labels), most)
    search = _Search(model, samples.x, dtype)
    whole, far = search.best(), search.outliers()
    if not far.any():
        return whole
    exact, by_output = Results.of(model.graph, samples.x), model.by_output()
    for _ in range(2):  # the second time, without a rare regime that the first showed to be real
        trimmed = _Search(model, samples.x[~far], dtype).best()
        found = Results.of(trimmed.graph, samples.x)
        hurt = [harmed(alone, samples.of_output(at), exact[at], found[at], far) for at, alone in enumerate(by_output)]
        if not (real := np.any(hurt, axis=0)).any():
            errors = [
                sum(map(_distance, by_output, each, exact)) for each in (found, Results.of(whole.graph, samples.x))
            ]
            return replace(trimmed, remedies=(OUTLIERS, *trimmed.remedies)) if errors[0] < errors[1] else whole
        if not (far := far & ~real).any():
            break
    return whole


def _distance(model: Model, found: Results, exact: Results) -> float:
    if not regresses(model):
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
    """The remedies for one set of samples, all of which stay in range. With states, errors are those on `run`."""

    def __init__(self, model: Model, natural: Array, dtype: Activations, run: Array | None = None) -> None:
        self.dtype, self.run = dtype, natural if run is None else run
        inputs = zip(model.graph.inputs, model.sources, strict=True)
        takes_bytes = frozenset(each.name for each, source in inputs if source.takes_bytes and not each.quant)
        self.classifiers = {alone.graph.outputs[0].name for alone in model.by_output() if not regresses(alone)}
        self.room = ROOM_TO_DRIFT if model.training and not takes_bytes else ROOM  # sensors drift; pixels do not
        self.centered = center_outputs(model.graph, natural, self.classifiers)
        scaled = split_scaling(self.centered.graph, takes_bytes)
        scaled = replace(scaled, graph=free_fixed_scales(scaled.graph, takes_bytes, dtype))
        self.plain = _Setup(scaled, natural, takes_bytes)
        self.errors: dict[tuple[_Setup, bool, bool], float] = {}

    def best(self) -> Quantized:
        """Start with every remedy and drop those that do not help, since one fault can hide the cure of another."""
        chosen = set(REMEDIES) - ({ROUNDING} if self.dtype == "int8" else set())  # 8-bit activations drown its gain
        for remedy in REMEDIES:
            if self.error(chosen - {remedy}) <= self.error(chosen):
                chosen.discard(remedy)
        setup, graph = self.setup(chosen), self.graph(chosen)
        spans = useful_ranges(setup.scaled.graph, self.dtype, self.classifiers)
        errors = layer_errors(setup.scaled, graph, self.run, spans)
        kept = tuple(remedy for remedy in REMEDIES[::-1] if remedy in chosen)
        if self.centered.spans:
            return Quantized(self.centered.undone(graph), (OUTPUTS, *kept), errors)
        return Quantized(graph, kept, errors)

    def outliers(self) -> Array:
        """A mask of the samples that reach far past the rest in an input, one of its columns, or a layer."""
        graph, seen, parts = self.plain.scaled.graph, self.plain.seen, self.plain.scaled.parts(self.plain.natural)
        names = [*parts, *(node.name for node in graph.nodes if node.op.macs(graph.shapes[node.name]))]
        extremes = [(seen[name].lows, seen[name].highs) for name in names]
        for source in measured_inputs(graph, self.plain.takes_bytes):
            if source.shape[-1] <= MOST_COLUMNS:
                extremes += zip(*channel_ends(parts[source.name]), strict=True)
        return outliers(extremes)

    def setup(self, remedies: set[str]) -> _Setup:
        setup = self.plain.with_columns_scaled if COLUMNS in remedies else self.plain
        return setup.equalized if EQUALIZED in remedies else setup

    def graph(self, remedies: set[str]) -> Graph:
        setup = self.setup(remedies)
        quants = choose_quants(
            setup.scaled.graph, setup.seen, self.dtype, setup.takes_bytes, self.classifiers, self.room
        )
        means = {name: seen.mean for name, seen in setup.seen.items()} if BIASES in remedies else {}
        return convert(
            setup.scaled.graph, quants, setup.scaled.scalings, means, setup.spreads if ROUNDING in remedies else {}
        )

    def error(self, remedies: set[str]) -> float:
        key = self.setup(remedies), BIASES in remedies, ROUNDING in remedies
        if key not in self.errors:
            graph = self.graph(remedies)
            found = self._results(graph, interpreter.quantize_input(graph, self.run))
            self.errors[key] = sum(map(_relative_error, found, self._expected))
        return self.errors[key]

    @functools.cached_property
    def _expected(self) -> list[Array]:
        return self._results(self.plain.scaled.graph, self.plain.scaled.inputs(self.run))

    def _results(self, graph: Graph, inputs: Array) -> list[Array]:
        """For each output, its scores if a layer gives some, or else itself."""
        names = [
            scores
            if each.name in self.classifiers and (scores := graph.scores_of(each.tensor)) in graph.by_name
            else each.tensor
            for each in graph.outputs
        ]
        found = interpreter.tensors(graph, inputs, names)
        return [interpreter.dequantize(graph, n, found[n]).reshape(len(inputs), -1).astype(np.float64) for n in names]
