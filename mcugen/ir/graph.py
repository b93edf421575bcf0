"""What a model computes: named inputs, states and outputs, the nodes between them, and their checks.

Nothing here knows a CPU.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from mcugen import limits
from mcugen.errors import McugenError
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.op import Op
from mcugen.ir.ranking import Ranking
from mcugen.ir.tensor import Shape, Tensor, row_shape, shape_text

INPUT, OUTPUT = "input", "output"  # what `Graph.chain` calls its two ends


class Result(NamedTuple):
    """A tensor that a node makes. Its shape follows from the operator."""

    name: str
    quant: Quant | None = None  # None: float32


@dataclass(frozen=True, eq=False)
class Node:
    """One use of an operator. It goes by the name of its first result."""

    op: Op
    inputs: tuple[str, ...]
    outputs: tuple[Result, ...]

    @classmethod
    def of(cls, name: str, op: Op, inputs: Iterable[str], quant: Quant | None = None) -> Self:
        """A node with one result."""
        return cls(op, tuple(inputs), (Result(name, quant),))

    @property
    def name(self) -> str:
        return self.outputs[0].name

    @property
    def quant(self) -> Quant | None:
        return self.outputs[0].quant


@dataclass(frozen=True, eq=False)
class InputScaling:
    """(value - mean) * gain in float32, before an integer input is quantised.

    It gives each column of a table its own range. Both arrays have the input's last axes as their shape.
    """

    mean: Array
    gain: Array


@dataclass(frozen=True, eq=False)
class OutputScaling:
    """real = (integer - zero_point) * scale in float32, in place of the tensor's own pair.

    It gives each output of a regression its own range, which need not include 0.
    """

    zero_points: Array
    scales: Array


@dataclass(frozen=True, eq=False)
class Input(Tensor):
    scaling: InputScaling | None = None
    ranking: Ranking | None = None  # in place of any scaling and rounding

    @property
    def is_converted(self) -> bool:
        """Whether its `quant` alone does not lead from natural units to its integers."""
        return bool(self.scaling or self.ranking)


@dataclass(frozen=True, eq=False, kw_only=True)
class State(Tensor):
    """A tensor that is kept between calls. Nodes read what it held when the call began."""

    initial: Array  # in its own type; after a reset
    update: str  # the tensor that it holds from the end of the call on


@dataclass(frozen=True, eq=False)
class Output:
    name: str  # what users call it; passes may rename the tensor, but never this
    tensor: str
    scaling: OutputScaling | None = None


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes are in running order. Each tensor has its own type."""

    inputs: tuple[Input, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[Output, ...]
    states: tuple[State, ...] = ()
    tensors: dict[str, Tensor] = field(init=False, repr=False)  # in running order
    shapes: dict[str, Shape] = field(init=False, repr=False)
    quants: dict[str, Quant] = field(init=False, repr=False)  # of the integer tensors
    by_name: dict[str, Node] = field(init=False, repr=False)  # by each of its results
    readers: dict[str, list[Node]] = field(init=False, repr=False)

    @classmethod
    def chain(
        cls, shape: Shape, nodes: Iterable[Node], quant: Quant | None = None, scaling: InputScaling | None = None
    ) -> Self:
        """A graph with one input, called INPUT, whose last node gives its one output."""
        nodes = tuple(nodes)
        return cls((Input(INPUT, shape, quant, scaling),), nodes, tuple(Output(OUTPUT, n.name) for n in nodes[-1:]))

    def __post_init__(self) -> None:
        limits.check("the graph", len(self.nodes), limits.GRAPH_NODES, "nodes")
        if not (self.nodes and self.inputs and self.outputs):
            raise McugenError(f"the graph has no {'layers' if not self.nodes else 'input or no output'}")
        for index in ("tensors", "shapes", "quants", "by_name", "readers"):
            object.__setattr__(self, index, {})
        for tensor in (*self.inputs, *self.states):
            self._declare(tensor, "the input" if tensor in self.inputs else f"the state {tensor.name!r}")
        elements = sum(tensor.size for tensor in self.tensors.values())
        for node in self.nodes:
            try:
                self._add(node)
            except McugenError as error:
                raise McugenError(f"layer {node.name!r} ({node.op.kind}): {error}") from error
            elements += sum(self.size(result.name) for result in node.outputs)
            limits.check(f"the graph up to layer {node.name!r}", elements, limits.GRAPH_ELEMENTS, "elements")
        self._check_edges()

    def _declare(self, tensor: Tensor, what: str) -> None:
        if tensor.name in self.tensors:
            raise McugenError("its name is taken")
        if not tensor.shape or min(tensor.shape) < 1:
            raise McugenError(f"{what} would have the empty shape {shape_text(tensor.shape) or '()'}")
        limits.check(what, tensor.size, limits.TENSOR_ELEMENTS, "elements")
        self.tensors[tensor.name], self.shapes[tensor.name], self.readers[tensor.name] = tensor, tensor.shape, []
        if tensor.quant:
            self.quants[tensor.name] = tensor.quant

    def _add(self, node: Node) -> None:
        if missing := [name for name in node.inputs if name not in self.tensors]:
            raise McugenError(f"it reads {missing[0]!r}, which no earlier layer gives")
        expected = max(len(node.inputs), 1) if node.op.arity is None else node.op.arity
        if len(node.inputs) != expected:
            raise McugenError(f"it takes {expected} inputs, not {len(node.inputs)}")
        shapes = node.op.shapes(*(self.shapes[name] for name in node.inputs))
        if len(shapes) != len(node.outputs):
            raise McugenError(f"it gives {len(shapes)} results, not {len(node.outputs)}")
        for (name, quant), shape in zip(node.outputs, shapes, strict=True):
            self._declare(Tensor(name, tuple(map(int, shape)), quant), "its result")
            self.by_name[name] = node
        node.op.check_types([self.quants.get(name) for name in node.inputs], [quant for _, quant in node.outputs])
        for name in node.inputs:
            self.readers[name].append(node)

    def _check_edges(self) -> None:
        if missing := [name for name in self.kept if name not in self.tensors]:
            raise McugenError(f"no layer gives {missing[0]!r}, which is an output or a state")
        if len({output.name for output in self.outputs}) < len(self.outputs):
            raise McugenError("two outputs have the same name")
        for source in self.inputs:
            if source.ranking and (source.scaling or not source.ranking.fits(source)):
                raise McugenError("the input's ranks do not fit it")
            for array in (source.scaling.mean, source.scaling.gain) if source.scaling else ():
                fits = array.ndim > 0 and array.shape == source.shape[-array.ndim :]
                if not (source.quant and fits and np.all(np.isfinite(array))):
                    raise McugenError("the input scaling does not fit the input")
        for output in self.outputs:
            tensor = self.tensors[output.tensor]
            for array in (output.scaling.zero_points, output.scaling.scales) if output.scaling else ():
                fits = array.shape == tensor.shape[-1:] and self.scores_of(tensor.name) == tensor.name
                if not (tensor.quant and fits and np.all(np.isfinite(array))):
                    raise McugenError("the output scaling does not fit the output")
        for state in self.states:
            update, initial = self.tensors[state.update], state.initial
            alike = update.shape == initial.shape == state.shape and update.quant == state.quant
            if not (alike and initial.dtype == state.dtype and np.all(np.isfinite(initial))):
                raise McugenError(f"the state {state.name!r} must keep its shape, type and scale from call to call")

    @property
    def kept(self) -> list[str]:
        """The tensors that outlive a call: the outputs, and then the states' updates."""
        return [output.tensor for output in self.outputs] + [state.update for state in self.states]

    @property
    def output_tensors(self) -> list[Tensor]:
        return [self.tensors[output.tensor] for output in self.outputs]

    @property
    def input_shape(self) -> Shape:
        """Of one call's inputs as a row."""
        return row_shape(self.inputs)

    @property
    def output_shape(self) -> Shape:
        """Of one call's outputs as a row."""
        return row_shape(self.output_tensors)

    @property
    def output(self) -> str:
        """The output's tensor, for work that needs a model with one output, such as training."""
        return _only(self.outputs).tensor

    @property
    def scores(self) -> str:
        """The tensor that decides the first output's class."""
        return self.scores_of(self.outputs[0].tensor)

    @property
    def scores_are_probabilities(self) -> bool:
        return (node := self.by_name.get(self.scores)) is not None and node.op.gives_probabilities

    def scores_of(self, name: str) -> str:
        """The tensor that decides an output's class: the one before any final tanh, softmax or the like."""
        while (node := self.by_name.get(name)) and node.op.keeps_order and self._is_one_row(node):
            name = node.inputs[0]
        return name

    def tail(self, name: str) -> list[Op]:
        """The operators from an output back to its scores."""
        ops, scores = [], self.scores_of(name)
        while name != scores:
            ops.append(self.by_name[name].op)
            name = self.by_name[name].inputs[0]
        return ops

    def _is_one_row(self, node: Node) -> bool:
        return node.op.keeps_quant or self.shapes[node.name][-1] == self.size(node.name)

    @property
    def precision(self) -> str:
        """`float32`, `int8` or `int16`: the type that does most of the work."""
        work = {"int8": (0, 0)}  # where there is nothing but bytes
        for node in self.nodes:
            result = self.tensors[node.name]
            dtype = next(
                (self.tensors[name].dtype for name in (node.name, *node.inputs) if self.tensors[name].dtype != "int32"),
                "uint8",
            )
            if dtype != "uint8":
                macs, elements = work.get(dtype, (0, 0))
                work[dtype] = macs + node.op.macs(result.shape), elements + result.size
        return max(work, key=work.__getitem__)

    def size(self, name: str) -> int:
        return math.prod(self.shapes[name])

    def macs(self) -> int:
        return sum(node.op.macs(self.shapes[node.name]) for node in self.nodes)

    def with_nodes(self, nodes: Iterable[Node], outputs: Iterable[Output] | None = None) -> Self:
        """The same edges, or other outputs, round other nodes; less the nodes and states that no output needs."""
        nodes, outputs = tuple(nodes), self.outputs if outputs is None else tuple(outputs)
        sources = {result.name: node.inputs for node in nodes for result in node.outputs}
        sources |= {state.name: (state.update,) for state in self.states}
        needed, pending = set[str](), [output.tensor for output in outputs]
        while pending:
            if (name := pending.pop()) not in needed:
                needed.add(name)
                pending += sources.get(name, ())
        live = tuple(node for node in nodes if any(result.name in needed for result in node.outputs))
        return replace(self, nodes=live, outputs=outputs, states=tuple(s for s in self.states if s.name in needed))

    def ending_with(self, nodes: Iterable[Node]) -> Self:
        """As `with_nodes`, where the last node gives the one output."""
        nodes = tuple(nodes)
        return self.with_nodes(nodes, [replace(_only(self.outputs), tensor=nodes[-1].name)])


def _only(outputs: Sequence[Output]) -> Output:
    if len(outputs) > 1:
        raise McugenError(f"this needs a model with one output, but this one has {len(outputs)}")
    return outputs[0]
