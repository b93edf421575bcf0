"""What the public C functions and the header's comment are made of."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcugen.backend.interface import Function, Interface
from mcugen.backend.ports import Port, Value, ranks_unrolled
from mcugen.backend.storage import Storage, View, narrowest
from mcugen.emit.decision_facts import decision_facts
from mcugen.emit.driver import Driver
from mcugen.emit.environment import c_call, c_float
from mcugen.emit.stream import NamedSegment
from mcugen.ir.graph import Graph, InputScaling
from mcugen.ir.model import Head, Model, Source
from mcugen.ir.numerics import Quant
from mcugen.ir.ranking import Ranking, ordered

NOTE_WIDTH = 108
AXES = {  # by the rank, and whether channels come first
    (2, False): "length, channels",
    (2, True): "channels, length",
    (3, False): "height, width, channels",
    (3, True): "channels, height, width",
}


@dataclass(frozen=True)
class ColumnScaling:
    """(value - offset) * factor, with a pair of constants for each column."""

    offsets: Storage
    factors: Storage
    column: str  # of the element `index`


@dataclass(frozen=True)
class ColumnCuts:
    """A Ranking, with its cuts as keys."""

    keys: Storage
    starts: Storage
    levels: Storage  # of each column's binary search
    column: str  # of the element `index`
    unrolled: bool


class Api:
    """An Interface as the templates print it."""

    def __init__(self, model: Model, interface: Interface, driver: Driver, scores: View) -> None:
        self.model, self.interface = model, interface
        self.scalings = {port: _scaling(port) for port in interface.ports}
        self.cuts = {port: _cuts(port, port.ranking) for port in interface.inputs if port.ranking}
        self.stops_early = "classify" in interface.functions and scores.storage.home == "workspace"
        state = "&static_state" if driver.starts_as_zeros else "ready_state()"
        self.statics = {"workspace": "&static_workspace", "state": state}  # what `calc` gives `calc_r`
        self.whole = interface.functions["calc_r"].parameters
        self.to_scores = [value for value in self.whole if value.role != "written"]
        read = (value for value in interface.calc.arguments if value.name in driver.decision_parameters)
        self.to_verdict = [*read, interface.result.value]
        self.memory_types = _memory_types(model.graph, bool(interface.state or interface.stream))

    @staticmethod
    def signature(start: str, parameters: Sequence[Value]) -> str:
        return c_call(start, [value.passed_as + value.name for value in parameters] or ["void"])

    def prototype(self, function: Function) -> str:
        returns = function.returns.passed_as if function.returns else "void "
        return self.signature(returns + function.symbol, function.parameters)

    @staticmethod
    def passing(parameters: Sequence[Value], **instead: str) -> str:
        """The arguments of a call that hands these on."""
        return ", ".join(instead.get(value.name, value.name) for value in parameters)

    @staticmethod
    def uses_workspace(segments: Sequence[NamedSegment]) -> bool:
        return any(segment.driver.buffers for segment in segments)

    @property
    def rate_hz(self) -> str | None:
        """As a C literal: an integer where it is near enough to one."""
        if not (rate := self.model.reading.rate_hz):
            return None
        return str(round(rate)) if abs(rate - round(rate)) < 1e-4 * rate else c_float(rate)

    @property
    def notes(self) -> dict[str, list[str]]:
        """The lines under each of the header's headings. They hold users' text as it is."""
        model, interface = self.model, self.interface
        notes = [*map(_input_notes, interface.inputs, model.sources)]
        notes += [_output_notes(*each, model) for each in zip(interface.outputs, model.heads, strict=True)]
        named = len(interface.ports) > 2
        return {
            port.name.capitalize(): [f'"{port.title}" in the model\'s file.'] * named + lines
            for port, lines in zip(interface.ports, notes, strict=True)
        } | {"Result": [line for fact in decision_facts(model).values() for line in _sentence(fact)]}


def _sentence(fact: str) -> list[str]:
    return textwrap.wrap(f"{fact[0].upper()}{fact[1:]}.", NOTE_WIDTH)


def _memory_types(graph: Graph, has_rings: bool) -> dict[str, int]:
    """The element types of the workspace and the state, with their bytes."""
    integers = {"int8": 1, "int16": 2, "int32": 4, "uint32": 4} if graph.quants else {}
    integers |= {"int32": 4} if has_rings else {}  # a ring's position
    return {"uint8": 1} | integers | ({"float32": 4} if len(graph.quants) < len(graph.tensors) else {})


def _scaling(port: Port) -> ColumnScaling | None:
    if not (scaling := port.scaling):
        return None
    if isinstance(scaling, InputScaling):
        arrays = {"means": scaling.mean, "gains": scaling.gain}
    else:
        arrays = {"zero_points": scaling.zero_points, "scales": scaling.scales}
    offsets, factors = (
        Storage.constant(f"{port.name}_{role}", each.astype("float32")) for role, each in arrays.items()
    )
    return ColumnScaling(offsets, factors, _column(port, offsets.size))


def _cuts(port: Port, ranking: Ranking) -> ColumnCuts:
    keys = Storage.constant(f"{port.name}_cuts", np.resize(ordered(ranking.cuts), max(ranking.cuts.size, 1)))
    starts = Storage.constant(f"{port.name}_starts", narrowest(ranking.starts))
    levels = Storage.constant(f"{port.name}_levels", ranking.levels)
    return ColumnCuts(keys, starts, levels, _column(port, starts.size - 1), ranks_unrolled(ranking, port.tensor.size))


def _column(port: Port, columns: int) -> str:
    return "0" if columns == 1 else "index" if columns == port.tensor.size else f"index % {columns}"


def _input_notes(port: Port, source: Source) -> list[str]:
    tensor, quant = port.tensor, port.tensor.quant
    axes = AXES.get((len(tensor.shape), source.channels_first))
    shape = " x ".join(map(str, tensor.shape)) + (f" ({axes})" if axes else "")
    if port.ranking:
        meaning = f"{tensor.dtype}_t ranks among the trees' thresholds, made by {port.prefix}_quantize_{port.name}"
    elif port.scaling and quant:
        meaning = f"{quant.dtype}_t, made from natural units by {port.prefix}_quantize_{port.name}"
    elif source.takes_bytes and (not quant or (quant.scale, quant.zero_point) == (1, 0)):
        meaning = f"{port.c_type}: the raw values, 0 to 255"
    else:
        meaning = _meaning(quant)
    return [f"{shape}; the last index changes fastest.", f"{meaning}.", *source.reading.input_lines(source.takes_bytes)]


def _output_notes(port: Port, head: Head, model: Model) -> list[str]:
    quant = port.tensor.quant
    meaning = _meaning(quant)
    if port.scaling and quant:
        meaning = f"{quant.dtype}_t, turned into natural units by {port.prefix}_dequantize_{port.name}"
    has_labels = head.task == "regression" and port.number in ("", "0")  # labels go with the first output
    names = list(model.reading.label if has_labels else head.classes)
    are_indices = names == [str(index) for index in range(len(names))]
    numbered = [f"{index}: {name}" for index, name in enumerate(names) if not are_indices]
    return [" x ".join(map(str, port.tensor.shape)) + ".", f"{meaning}.", *numbered]


def _meaning(quant: Quant | None) -> str:
    if not quant:
        return "float, in natural units"
    shift = f" {'-' if quant.zero_point > 0 else '+'} {abs(quant.zero_point)}" if quant.zero_point else ""
    return f"{quant.dtype}_t, where real = (integer{shift}) * {c_float(quant.scale).removesuffix('f')}"
