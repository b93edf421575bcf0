"""Data with an array for each of a model's inputs and outputs: x0, x1, … and y0, y1, …"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from mcugen.data import arrays
from mcugen.data.labels import listing
from mcugen.data.pool import Pool
from mcugen.data.request import Request
from mcugen.errors import McugenError
from mcugen.files import PathLike
from mcugen.ir import interpreter
from mcugen.ir.graph import Graph, Output
from mcugen.ir.model import Samples
from mcugen.ir.numerics import Array
from mcugen.ir.tensor import shape_text, split_rows

Data = PathLike | Samples | Mapping[str, ArrayLike]


@dataclass(frozen=True, eq=False)
class Numbered:
    source: str  # for messages
    x: Sequence[Array]  # for each input
    y: Sequence[Array | None]  # for each output
    classes: Array | None = None  # the first output's names

    def pool(self, input_: int, output: int | None, request: Request, classes: Sequence[str]) -> Pool:
        y = None if output is None else self.y[output]
        if self.source == arrays.IN_MEMORY:
            return arrays.samples_pool(Samples(self.x[input_], y), request, classes)
        pool = arrays.array_pool(f"x{input_} of {self.source}", self.x[input_], y, request)
        return pool if output or self.classes is None else arrays.with_classes(pool, arrays.texts(self.classes))


def numbered_arrays(source: Data, graph: Graph, parts: Sequence[str]) -> Numbered | None:
    """From the first of these parts that the source has. None for the usual data of one input and one output."""
    if isinstance(source, Samples):
        return _of_rows(source, graph) if len(graph.inputs) > 1 or source.further_y else None
    if isinstance(source, Mapping):
        return _of_mapping(arrays.IN_MEMORY, source, graph, parts)
    path = Path(source)
    if path.suffix.lower() == ".npz" and path.is_file():
        held = arrays.Archive(path)
        first = {name.lower().partition("_")[0] for name in held}
        if len(graph.inputs) > 1 or first & {"x0", "y0"} or ("y1" in first and "y" not in first):
            return _of_mapping(str(path), held, graph, parts)
    elif len(graph.inputs) > 1 and path.exists():
        raise McugenError(f"{path} cannot feed this model's {len(graph.inputs)} inputs: {_remedy(graph)}")
    return None


def _of_rows(samples: Samples, graph: Graph) -> Numbered:
    x, y = np.asarray(samples.x), [samples.of_output(at).y for at in range(len(graph.outputs))]
    if len(graph.inputs) == 1:
        return Numbered(arrays.IN_MEMORY, [x], y)
    if x.shape[1:] != graph.input_shape or not len(x):
        raise McugenError(f"one array cannot feed this model's {len(graph.inputs)} inputs: {_remedy(graph)}")
    return Numbered(arrays.IN_MEMORY, split_rows(x, graph.inputs), y)


def _of_mapping(source: str, held: Mapping[str, ArrayLike], graph: Graph, parts: Sequence[str]) -> Numbered:
    keys = {str(key).lower(): key for key in held}

    def key(letter: str, index: int, name: str, suffix: str) -> str | None:
        numbered = [f"{letter}{index}{suffix}", *[letter + suffix] * (index == 0)]
        return next((keys[each] for each in numbered if each in keys), name + suffix if name + suffix in held else None)

    suffixes = [arrays.SUFFIXES[part] for part in parts]
    suffix = next((each for each in suffixes if key("x", 0, graph.inputs[0].name, each)), "")
    if f"x{len(graph.inputs)}{suffix}" in keys:
        raise McugenError(f"{source} has an array x{len(graph.inputs)}, for which there is no input: {_remedy(graph)}")
    x = []
    for index, tensor in enumerate(graph.inputs):
        if (found := key("x", index, tensor.name, suffix)) is None:
            raise McugenError(f"{source} has no array x{index}{suffix}, only {listing(list(held))}: {_remedy(graph)}")
        values = np.asarray(held[found])
        x.append(
            values.reshape(1, *values.shape) if values.size == tensor.size and values.shape[:1] != (1,) else values
        )
    if len({part.shape[:1] for part in x}) > 1:
        counts = ", ".join(f"{math.prod(part.shape[:1]):,}" for part in x)
        raise McugenError(f"the inputs in {source} must have as many samples each, not {counts}")
    found_y = [(key("y", at, output.name, suffix), output) for at, output in enumerate(graph.outputs)]
    y = [None if name is None else _real(np.asarray(held[name]), graph, output) for name, output in found_y]
    return Numbered(source, x, y, np.asarray(held[keys["classes"]]) if "classes" in keys else None)


def _real(y: Array, graph: Graph, output: Output) -> Array:
    """Another runtime's results may be the output's own integers. A column of 0 and 1 is classes, though."""
    tensor = graph.tensors[output.tensor]
    is_stored = y.dtype == tensor.dtype != "int32" and math.prod(y.shape[1:]) == tensor.size
    if not is_stored or np.isin(y, (0, 1)).all():
        return y
    return interpreter.dequantize(graph, tensor.name, y)


def _remedy(graph: Graph) -> str:
    wanted = [f"x{at} for {each.name!r} ({shape_text(each.shape)})" for at, each in enumerate(graph.inputs)]
    return f"give an .npz, or in Python a dict, with {', '.join(wanted)}"
