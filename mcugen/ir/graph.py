"""What a model computes: operators, nodes and their checks. Nothing here knows a CPU.

Shapes leave out the batch. Maps are (height, width, channels); a 1-D signal is (1, length, channels).
Operators work on arrays whose LAST axis is the batch, which keeps NumPy's inner loops long.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from mcugen import limits
from mcugen.errors import McugenError
from mcugen.ir.numerics import Array, Quant

Shape = tuple[int, ...]
INPUT = "input"  # the name by which nodes read the graph's input


def shape_text(shape: Shape) -> str:
    return "×".join(map(str, shape))


@dataclass(frozen=True, eq=False)
class Trace:
    """An operator's result in training, and the ways back from that result's gradient. Neither changes it."""

    result: Array
    to_inputs: Callable[[Array], Sequence[Array]]
    to_parameters: Callable[[Array], Sequence[Array]] = lambda _: ()  # in the order of Op.trained


class Op(ABC):
    """An operator: a frozen dataclass of attributes and constants, in a file of its own under ops/."""

    kind: ClassVar[str]  # its name in model files and reports
    arity: ClassVar[int | None] = 1  # None: any number from one up
    keeps_quant: ClassVar[bool] = False  # its integers mean the same going in and coming out
    trained: ClassVar[tuple[str, ...]] = ()  # the fields that training changes

    @abstractmethod
    def shape(self, *inputs: Shape) -> Shape:
        """The result's shape. Raises McugenError where the inputs or attributes do not fit."""

    @abstractmethod
    def forward(self, inputs: Sequence[Array]) -> Array:
        """The float result, in the inputs' own precision."""

    def trace(self, inputs: Sequence[Array], random: np.random.Generator) -> Trace:
        """The forward pass of training."""
        raise McugenError(f"{self.kind} cannot be trained")

    def integer(self, inputs: Sequence[Array], quants: Sequence[Quant], result: Quant) -> Array:
        """The integer reference: the bytes that the C must give."""
        if self.keeps_quant:
            return self.forward(inputs)
        raise McugenError(f"{self.kind} has no integer form")

    def check_numbers(self, quants: Sequence[Quant], result: Quant | None) -> None:
        """Raise McugenError unless the constants suit a float graph (result is None) or these integers."""
        if result and self.keeps_quant and any(quant != result for quant in quants):
            raise McugenError("its input and result must have the same scale and zero point")

    def macs(self, result: Shape) -> int:
        """Multiply-accumulates for one sample, without unconnected maps."""
        return 0

    @property
    def keeps_order(self) -> bool:
        """Whether the largest input of a vector always gives a largest result, in the same place."""
        return False


@dataclass(frozen=True, eq=False)
class Node:
    """One use of an operator. Its result is the tensor that has the node's name."""

    name: str  # unique; any text, as it may come from a user's file
    op: Op
    inputs: tuple[str, ...]
    quant: Quant | None = None  # None in a float graph


@dataclass(frozen=True, eq=False)
class InputScaling:
    """(value - mean) * gain in float32, before an integer graph's input is quantised.

    It gives each column of a table its own range. Both arrays have the input's last axes as their shape.
    """

    mean: Array
    gain: Array


@dataclass(frozen=True, eq=False)
class OutputScaling:
    """real = (integer - zero_point) * scale in float32, in place of the last node's own pair.

    It gives each output of a regression its own range, which need not include 0.
    """

    zero_points: Array
    scales: Array


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes in running order; the last gives the output. All tensors are float, or all are integers."""

    input_shape: Shape
    nodes: tuple[Node, ...]
    input_quant: Quant | None = None
    input_scaling: InputScaling | None = None
    output_scaling: OutputScaling | None = None
    shapes: dict[str, Shape] = field(init=False, repr=False)
    quants: dict[str, Quant] = field(init=False, repr=False)  # empty in a float graph
    by_name: dict[str, Node] = field(init=False, repr=False)
    readers: dict[str, list[Node]] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        limits.check("the graph", len(self.nodes), limits.GRAPH_NODES, "nodes")
        if not self.nodes:
            raise McugenError("the graph has no layers")
        object.__setattr__(self, "shapes", {INPUT: _checked("the input", self.input_shape)})
        object.__setattr__(self, "quants", {INPUT: self.input_quant} if self.input_quant else {})
        object.__setattr__(self, "by_name", {})
        object.__setattr__(self, "readers", {INPUT: []})
        self._check_scaling()
        elements = 0
        for node in self.nodes:
            try:
                self._add(node)
            except McugenError as error:
                raise McugenError(f"layer {node.name!r} ({node.op.kind}): {error}") from error
            elements += self.size(node.name)
            limits.check(f"the graph up to layer {node.name!r}", elements, limits.GRAPH_ELEMENTS, "elements")
        for array in (self.output_scaling.zero_points, self.output_scaling.scales) if self.output_scaling else ():
            fits = array.shape == self.output_shape[-1:] and self.scores == self.output
            if not (self.input_quant and fits and np.all(np.isfinite(array))):
                raise McugenError("the output scaling does not fit the output")

    def _check_scaling(self) -> None:
        for array in (self.input_scaling.mean, self.input_scaling.gain) if self.input_scaling else ():
            fits = array.ndim > 0 and array.shape == self.input_shape[-array.ndim :]
            if not (self.input_quant and fits and np.all(np.isfinite(array))):
                raise McugenError("the input scaling does not fit the input")

    def _add(self, node: Node) -> None:
        if node.name in self.shapes:
            raise McugenError("its name is taken")
        if missing := [name for name in node.inputs if name not in self.shapes]:
            raise McugenError(f"it reads {missing[0]!r}, which no earlier layer gives")
        expected = max(len(node.inputs), 1) if node.op.arity is None else node.op.arity
        if len(node.inputs) != expected:
            raise McugenError(f"it takes {expected} inputs, not {len(node.inputs)}")
        if (node.quant is None) != (self.input_quant is None):
            raise McugenError("float and integer tensors are mixed")
        self.shapes[node.name] = _checked("its result", node.op.shape(*(self.shapes[name] for name in node.inputs)))
        node.op.check_numbers([self.quants[name] for name in node.inputs if node.quant], node.quant)
        if node.quant:
            self.quants[node.name] = node.quant
        self.by_name[node.name], self.readers[node.name] = node, []
        for name in node.inputs:
            self.readers[name].append(node)

    @property
    def output(self) -> str:
        return self.nodes[-1].name

    @property
    def output_shape(self) -> Shape:
        return self.shapes[self.output]

    @property
    def precision(self) -> str:
        """`float32`, `int8` or `int16`."""
        if not self.quants:
            return "float32"
        return "int16" if any(quant.dtype == "int16" for quant in self.quants.values()) else "int8"

    @property
    def scores(self) -> str:
        """The tensor that decides the class: the output before any final tanh, softmax or the like."""
        name = self.output
        while name != INPUT and (node := self.by_name[name]).op.keeps_order and self._is_one_row(node):
            name = node.inputs[0]
        return name

    def _is_one_row(self, node: Node) -> bool:
        return node.op.keeps_quant or self.shapes[node.name][-1] == self.size(node.name)

    def size(self, name: str) -> int:
        return math.prod(self.shapes[name])

    def macs(self) -> int:
        return sum(node.op.macs(self.shapes[node.name]) for node in self.nodes)

    def with_nodes(self, nodes: Iterable[Node]) -> Self:
        """The same input with other nodes, less those that the last one does not need."""
        kept: list[Node] = []
        needed: set[str] = set()
        for node in reversed(list(nodes)):
            if not kept or node.name in needed:
                kept.append(node)
                needed.update(node.inputs)
        return replace(self, nodes=tuple(reversed(kept)))


def _checked(what: str, shape: Shape) -> Shape:
    if not shape or min(shape) < 1:
        raise McugenError(f"{what} would have the empty shape {shape_text(shape) or '()'}")
    limits.check(what, math.prod(shape), limits.TENSOR_ELEMENTS, "elements")
    return tuple(map(int, shape))
