"""What the public C functions and the header's comment are made of."""

from dataclasses import dataclass
from typing import Self

from mcugen.backend.storage import Storage
from mcugen.emit.environment import c_float
from mcugen.ir.model import Model
from mcugen.ir.numerics import Array, Quant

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
class Port:
    """The model's input or its output."""

    size: int
    quant: Quant | None
    scaling: ColumnScaling | None

    @property
    def dtype(self) -> str:
        return self.quant.dtype if self.quant else "float32"


@dataclass(frozen=True)
class Api:
    input: Port
    output: Port

    @classmethod
    def of(cls, model: Model) -> Self:
        graph = model.graph
        inputs, outputs = graph.input_scaling, graph.output_scaling
        sizes = graph.size(graph.input.name), graph.size(graph.output)
        to_stored = inputs and _scaling(sizes[0], input_means=inputs.mean, input_gains=inputs.gain)
        to_real = outputs and _scaling(sizes[1], output_zero_points=outputs.zero_points, output_scales=outputs.scales)
        return cls(
            Port(sizes[0], graph.quants.get(graph.input.name), to_stored),
            Port(sizes[1], graph.quants.get(graph.output), to_real),
        )

    @property
    def workspace_types(self) -> dict[str, int]:
        """With their bytes."""
        if self.input.quant:
            return {"uint8": 1, "int8": 1, "int16": 2, "int32": 4, "uint32": 4}
        return {"uint8": 1, "float32": 4}


def _scaling(size: int, **arrays: Array) -> ColumnScaling:
    offsets, factors = (Storage.constant(name, values.astype("float32")) for name, values in arrays.items())
    column = "0" if offsets.size == 1 else "index" if offsets.size == size else f"index % {offsets.size}"
    return ColumnScaling(offsets, factors, column)


def header_notes(model: Model, name: str) -> dict[str, list[str]]:
    """The lines under each of the header's headings. They hold users' text as it is."""
    return {"Input": _input_notes(model, name), "Output": _output_notes(model, name)}


def _input_notes(model: Model, name: str) -> list[str]:
    graph, quant = model.graph, model.graph.input.quant
    axes = AXES.get((len(graph.input_shape), model.channels_first))
    shape = " x ".join(map(str, graph.input_shape)) + (f" ({axes})" if axes else "")
    if graph.input_scaling and quant:
        meaning = f"{quant.dtype}_t, made from natural units by {name}_quantize_input"
    elif model.takes_bytes and (not quant or (quant.scale, quant.zero_point) == (1, 0)):
        meaning = f"{name}_input_t: the raw values, 0 to 255"
    else:
        meaning = _meaning(quant)
    return [f"{shape}; the last index changes fastest.", f"{meaning}.", *model.reading.input_lines(model.takes_bytes)]


def _output_notes(model: Model, name: str) -> list[str]:
    graph, quant = model.graph, model.graph.quants.get(model.graph.output)
    meaning = _meaning(quant)
    if graph.output_scaling and quant:
        meaning = f"{quant.dtype}_t, turned into natural units by {name}_dequantize_output"
    names = list(model.reading.label) if model.task == "regression" else list(model.classes)
    are_indices = names == [str(index) for index in range(len(names))]
    numbered = [f"{index}: {name}" for index, name in enumerate(names) if not are_indices]
    return [" x ".join(map(str, graph.output_shape)) + ".", f"{meaning}.", *numbered]


def _meaning(quant: Quant | None) -> str:
    if not quant:
        return "float, in natural units"
    shift = f" {'-' if quant.zero_point > 0 else '+'} {abs(quant.zero_point)}" if quant.zero_point else ""
    return f"{quant.dtype}_t, where real = (integer{shift}) * {c_float(quant.scale).removesuffix('f')}"
