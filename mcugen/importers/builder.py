"""Turns tensors as model files see them, with a batch axis and in any layout, into a Graph's tensors.

A file's transposes and reshapes only change how a Computed is looked at. Nodes that move data are made
when an operator needs another layout, so a channels-first net runs channels-last from end to end.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from mcugen import limits
from mcugen.errors import McugenError
from mcugen.ir.graph import INPUT, OUTPUT, Graph, Input, Node, Output, Result, State
from mcugen.ir.model import Head, Model, Source
from mcugen.ir.names import Names
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.op import Op
from mcugen.ir.ops import Reshape, Softmax, Transpose
from mcugen.ir.tensor import Shape, Tensor, shape_text

MAX_NAME = 200  # characters
Frame = Sequence[int | None]  # for each stored axis, the file's axis that it holds; None for a spare 1


class SamplesMix(Exception):
    """The first axis is no batch: some operator works across it."""


class TooLarge(McugenError):
    """Ends an import at once, where other errors only end one operator's."""


def check_total(what: str, size: int, limit: int, unit: str) -> None:
    try:
        limits.check(what, size, limit, unit)
    except McugenError as error:
        raise TooLarge(error) from None


@dataclass(frozen=True)
class Computed:
    """A tensor that depends on the input."""

    name: str  # the Graph's tensor that holds its elements, in a shape of its own
    shape: Shape  # as the file sees it, for one sample
    order: tuple[int, ...]  # its axes that are longer than 1, from the slowest stored to the fastest

    @staticmethod
    def of(name: str, shape: Iterable[int], frame: Frame | None = None) -> "Computed":
        """A tensor that is stored in `frame`, or in the file's own order."""
        sizes = tuple(map(int, shape))
        axes = range(len(sizes)) if frame is None else frame
        return Computed(name, sizes, tuple(axis for axis in axes if axis is not None and sizes[axis] > 1))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def axis(self, axis: int) -> int:
        """An axis that may count from the end, counted from the start."""
        if not -len(self.shape) <= axis < len(self.shape):
            raise McugenError(f"its {shape_text(self.shape)} input has no axis {axis}")
        return int(axis) % len(self.shape)


@dataclass(frozen=True, eq=False)
class Fixed:
    """A tensor that is known before the model runs."""

    values: Array  # real values, also where the file holds them as integers
    step: Array | None = None  # of the same shape: what each of those integers counts
    quant: Quant | None = None  # where one scale and zero point serve all of them

    @property
    def shape(self) -> Shape:
        return self.values.shape


Operand = Computed | Fixed


def framed(shape: Shape, frame: Frame) -> Shape:
    return tuple(1 if axis is None else shape[axis] for axis in frame)


def without_batch(shape: Shape) -> Shape:
    return shape[1:] if len(shape) > 1 and shape[0] == 1 else shape or (1,)


class Builder:
    """Collects nodes. With `batch` above 1 the file has that fixed batch, and the Graph takes one sample of it."""

    def __init__(self, inputs: Sequence[Tensor], batch: int) -> None:
        """`inputs` have the file's names and shapes. A lone one is called INPUT."""
        self.batch = batch
        self.nodes: dict[str, Node] = {}  # by their first result
        self.shapes: dict[str, Shape] = {}
        self.quants: dict[str, Quant | None] = {}
        self.label = ""  # the file's name for the operator at hand
        self.result: Quant | None = None  # the integers that this operator gives
        self._names = Names()
        self._states: dict[str, State] = {}
        self._origins: dict[str, Computed] = {}  # the first input that each tensor depends on
        self._channels_first: dict[str, bool] = {}  # by input
        self._was_transposed = False
        self._read = 0
        self.inputs = [self._given(each.name if len(inputs) > 1 else INPUT, each.shape, each.quant) for each in inputs]
        self._origins |= {value.name: value for value in self.inputs}

    def _given(self, name: str, shape: Shape, quant: Quant | None) -> Computed:
        if min(shape, default=1) < 1:
            raise McugenError(f"{name!r} has the empty shape {shape_text(shape)}")
        value = Computed.of(self._names.fresh(name), (1, *shape[1:]) if self.batch > 1 else shape)
        limits.check(repr(name), value.size, limits.TENSOR_ELEMENTS, "elements")
        self.shapes[value.name], self.quants[value.name] = without_batch(value.shape), quant
        return value

    def state(self, name: str, initial: Array, quant: Quant | None) -> Computed:
        """What a new state holds when a call begins. `initial` has the file's shape, and the state's own type."""
        self.works_along([0])
        value = self._given(name, initial.shape, quant)
        shape = self.shapes[value.name]
        self._states[value.name] = State(value.name, shape, quant, initial=initial.reshape(shape), update=value.name)
        return value

    def update(self, state: Computed, value: Computed) -> None:
        """The state holds this value from the end of the call on."""
        name = self.stored(value, range(len(value.shape)), self.shapes[state.name])
        self._states[state.name] = replace(self._states[state.name], update=name)

    def start(self, label: str, inputs: Iterable[object]) -> None:
        """Begin an operator. Counting what it reads bounds the time that a small file can ask for."""
        self.label = label
        self._read += sum(math.prod(tensor.shape) for tensor in inputs if isinstance(tensor, Computed | Fixed))
        check_total("the sum of its operators' inputs", self._read, limits.IMPORT_ELEMENTS, "elements")

    def emit(self, op: Op, *inputs: str) -> str:
        return self.emit_several(op, inputs, [self.quants[inputs[0]] if op.keeps_quant else self.result])[0]

    def emit_several(self, op: Op, inputs: Sequence[str], quants: Sequence[Quant | None]) -> list[str]:
        """An operator with a result for each of `quants`."""
        check_total("the graph", len(self.nodes) + 1, limits.GRAPH_NODES, "nodes")
        shapes = op.shapes(*(self.shapes[name] for name in inputs))
        limits.check("its result", max(map(math.prod, shapes)), limits.TENSOR_ELEMENTS, "elements")
        op.check_types([self.quants[name] for name in inputs], quants)
        results = tuple(Result(self._name(op), quant) for quant in quants)
        self.nodes[results[0].name] = Node(op, tuple(inputs), results)
        origin = next((self._origins[name] for name in inputs if name in self._origins), None)
        for (name, quant), shape in zip(results, shapes, strict=True):
            self.shapes[name], self.quants[name] = shape, quant
            self._origins |= {name: origin} if origin else {}
        return [result.name for result in results]

    def _name(self, op: Op) -> str:
        plain = self.label not in self._names and not op.rearranges
        return self._names.fresh(self.label if plain else f"{self.label}/{op.kind}")

    def apply(self, op: Op, value: Computed) -> Computed:
        """An operator that treats every element alike."""
        return replace(value, name=self.emit(op, value.name))

    def placeholder(self, shape: Shape, quant: Quant | None) -> Computed:
        """Stands for a refused operator's result, so that the operators after it can be checked too."""
        return self._given("\0", shape, quant)

    def frame(self, value: Computed, including: Iterable[int] = ()) -> Frame:
        """How the value is stored, with places for the given axes even where their size is 1."""
        stored, axes = self.shapes[value.name], iter(value.order)
        frame: list[int | None] = list(value.order)
        if tuple(size for size in stored if size > 1) == framed(value.shape, value.order):
            frame = [next(axes) if size > 1 else None for size in stored]
        for axis in including:
            if axis not in frame:
                if spare := [place for place, held in enumerate(frame) if held is None]:
                    frame[spare[-1]] = axis
                else:  # in the file's order, if the others are
                    is_plain = list(value.order) == sorted(value.order)
                    frame.insert(sum((held or 0) < axis for held in frame) if is_plain else len(frame), axis)
        return frame

    def stored(self, value: Computed, frame: Frame, shape: Shape | None = None) -> str:
        """A tensor that holds the value in this frame; with `shape`, reshaped to that."""
        name, wanted = value.name, Computed.of("", value.shape, frame).order
        if wanted != value.order:
            held, moved = self.frame(value), iter(wanted)
            axes = tuple(place if axis is None else held.index(next(moved)) for place, axis in enumerate(held))
            name = self.emit(Transpose(axes), self._reshaped(name, framed(value.shape, held)))
        return self._reshaped(name, shape or framed(value.shape, frame) or (1,))

    def _reshaped(self, name: str, shape: Shape) -> str:
        return name if self.shapes[name] == shape else self.emit(Reshape(shape), name)

    def origin(self, value: Computed) -> str:
        """The first input that the value depends on."""
        return self._origins.get(value.name, value).name

    def note_channels(self, value: Computed, frame: Frame) -> None:
        """The first window tells an input's layout: the same as its own, unless the file transposes before it."""
        if source := self._origins.get(value.name):
            fits = len(source.shape) > 2 and source.shape[1] == framed(value.shape, frame)[2]
            self._channels_first.setdefault(source.name, fits and (frame[2] == 1) != self._was_transposed)

    def batch_shape(self, tensor: Operand) -> Shape:
        """The shape with the file's fixed batch."""
        if self.batch == 1 or isinstance(tensor, Fixed):
            return tensor.shape
        return (self.batch, *tensor.shape[1:])

    def works_along(self, axes: Iterable[int]) -> None:
        if self.batch > 1 and 0 in axes:
            raise SamplesMix

    def reshape(self, value: Computed, to: Iterable[int]) -> Computed:
        """`to` has the file's fixed batch, and may hold one -1."""
        sizes, count = [int(size) for size in to], value.size * self.batch
        if sizes.count(-1) == 1 and all(sizes):
            sizes[sizes.index(-1)] = count // -math.prod(sizes)
        if math.prod(sizes) != count or min(sizes, default=1) < 1:
            raise McugenError(f"{shape_text(self.batch_shape(value))} values cannot become {shape_text(tuple(sizes))}")
        if self.batch > 1:
            self.works_along([] if sizes[:1] == [self.batch] else [0])
            sizes[0] = 1
        result, long_axes = Computed.of(value.name, sizes), sorted(value.order)
        if framed(result.shape, result.order) == framed(value.shape, long_axes):
            return replace(result, order=tuple(result.order[long_axes.index(axis)] for axis in value.order))
        if list(value.order) == long_axes:
            return result
        return replace(result, name=self.stored(value, long_axes, framed(result.shape, result.order)))

    def with_rank(self, value: Computed, rank: int) -> Computed:
        """With leading axes of size 1, as broadcasting adds them."""
        return self.reshape(value, (1,) * (rank - len(value.shape)) + self.batch_shape(value))

    def transpose(self, value: Computed, axes: Sequence[int]) -> Computed:
        axes = [value.axis(axis) for axis in axes]
        if sorted(axes) != list(range(len(value.shape))):
            raise McugenError(f"{axes} is no order for the axes of {shape_text(value.shape)}")
        self.works_along(axes[1:])
        self._was_transposed = True
        return Computed(value.name, framed(value.shape, axes), tuple(map(axes.index, value.order)))

    def graph(self, outputs: Sequence[tuple[str, Operand]]) -> Graph:
        """`outputs` have the file's names."""
        self.label, names, edges = OUTPUT, Names(), []
        for name, value in outputs:
            if isinstance(value, Fixed):
                raise McugenError(f"its output {name!r} does not depend on its input")
            shape = without_batch(value.shape)
            tensor = self.stored(value, range(len(value.shape)), shape)
            is_given = tensor in self._states or any(tensor == source.name for source in self.inputs)
            edges.append(Output(names.fresh(name), self.emit(Reshape(shape), tensor) if is_given else tensor))
        inputs = tuple(Input(value.name, self.shapes[value.name], self.quants[value.name]) for value in self.inputs)
        graph = Graph(inputs, tuple(self.nodes.values()), tuple(edges), tuple(self._states.values()))
        return graph.with_nodes(graph.nodes)

    def model(self, graph: Graph, takes_bytes: Sequence[bool]) -> Model:
        """With what the graph says about its use: an output that ends in a softmax is a classifier's."""
        sources = tuple(
            Source(plain, self._channels_first.get(source.name, False), quantized=source.quant is not None)
            for source, plain in zip(graph.inputs, takes_bytes, strict=True)
        )
        softmaxes = (any(isinstance(op, Softmax) for op in graph.tail(output.tensor)) for output in graph.outputs)
        return Model(graph, sources, tuple(Head("classification" if found else None) for found in softmaxes))
