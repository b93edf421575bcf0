"""Input scaling, which gives each column of a table its own range before it is quantised."""

import functools
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from mcugen.ir import interpreter
from mcugen.ir.graph import Graph, Input, InputScaling, Node
from mcugen.ir.names import Names
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Affine
from mcugen.ir.passes import FOR_QUANTIZING, TIDY, affines, run_passes, simplify
from mcugen.ir.passes.scaling import scaled_again, split_input_scaling
from mcugen.ir.tensor import join_rows, split_rows
from mcugen.quantize.observe import are_unlike, column_ranges
from mcugen.quantize.states import opened


@dataclass(frozen=True, eq=False)
class Scaled:
    """A float graph without an Affine, and the scalings that come before its inputs."""

    graph: Graph
    scalings: dict[str, InputScaling]

    @functools.cached_property
    def opened(self) -> "Scaled":
        return replace(self, graph=opened(self.graph))

    def parts(self, natural: Array) -> dict[str, Array]:
        """What the graph takes for these rows, by input."""
        parts = {}
        for source, part in zip(self.graph.inputs, split_rows(natural, self.graph.inputs), strict=True):
            values, scaling = interpreter.quantize(source, part), self.scalings.get(source.name)
            parts[source.name] = (values - scaling.mean) * scaling.gain if scaling else values
        return parts

    def inputs(self, natural: Array) -> Array:
        return join_rows(list(self.parts(natural).values()))


def measured_inputs(graph: Graph, takes_bytes: Collection[str]) -> list[Input]:
    """Those whose integers are free to choose."""
    return [source for source in graph.inputs if not source.quant and source.name not in takes_bytes]


def split_scaling(graph: Graph, takes_bytes: Collection[str]) -> Scaled:
    """Simplify the graph. A leading Affine folds into the first layer for bytes, and is otherwise set apart."""
    graph, scalings = run_passes(graph, TIDY), {}
    for source in measured_inputs(graph, takes_bytes):
        graph, scaling = split_input_scaling(graph, source)
        if scaling:
            scalings[source.name] = scaling
    return Scaled(simplify(graph, FOR_QUANTIZING), scalings)


def scale_columns(scaled: Scaled, natural: Array, takes_bytes: Collection[str]) -> Scaled:
    """Bring an input's channels of unlike ranges to one range, where the first layers' weights can undo that."""
    parts = scaled.opened.parts(natural)
    for source in measured_inputs(scaled.graph, takes_bytes):
        scaled = _scale_columns(scaled, source.name, parts[source.name])
    return scaled


def _scale_columns(scaled: Scaled, source: str, values: Array) -> Scaled:
    graph, (low, high) = scaled.graph, column_ranges(values)
    if not are_unlike(low, high) or source in graph.kept:
        return scaled
    spans = high - low
    middle, radius = (low + high) / 2, np.where(spans > 0, spans / 2, np.maximum(np.abs(high), spans.max() / 2))
    undo = Node.of(Names(graph.tensors).fresh("columns"), Affine(radius, middle), (source,))
    nodes = [replace(node, inputs=tuple(undo.name if s == source else s for s in node.inputs)) for node in graph.nodes]
    fold = functools.partial(affines.fold_forward, largest_offset=np.inf)
    folded = run_passes(graph.with_nodes([undo, *nodes]), (fold, *TIDY))
    if any(isinstance(node.op, Affine) for node in folded.nodes):
        return scaled
    return Scaled(folded, scaled.scalings | {source: scaled_again(scaled.scalings.get(source), middle, 1 / radius)})
