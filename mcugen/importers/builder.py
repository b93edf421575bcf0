"""Turns tensors as model files see them, with a batch axis and in any layout, into a Graph's tensors.

A file's transposes and reshapes only change how a Computed is looked at. Nodes that move data are made
when an operator needs another layout, so a channels-first net runs channels-last from end to end.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from mcugen import limits
from mcugen.errors import McugenError
from mcugen.ir.graph import INPUT, Graph, Node
from mcugen.ir.names import Names
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.op import Op
from mcugen.ir.ops import Reshape, Transpose
from mcugen.ir.tensor import Shape, shape_text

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

    def __init__(self, input_shape: Shape, quant: Quant | None, batch: int) -> None:
        if min(input_shape, default=1) < 1:
            raise McugenError(f"the input has the empty shape {shape_text(input_shape)}")
        self.batch = batch
        self.input = Computed.of(INPUT, (1, *input_shape[1:]) if batch > 1 else input_shape)
        limits.check("the input", self.input.size, limits.TENSOR_ELEMENTS, "elements")
        self.nodes: dict[str, Node] = {}
        self.shapes = {INPUT: without_batch(self.input.shape)}
        self.quants = {INPUT: quant}
        self.label = ""  # the file's name for the operator at hand
        self.result = quant  # the integers that this operator gives
        self.channels_first: bool | None = None
        self._was_transposed = False
        self._read = 0
        self._names = Names([INPUT])

    def start(self, label: str, inputs: Iterable[object]) -> None:
        """Begin an operator. Counting what it reads bounds the time that a small file can ask for."""
        self.label = label
        self._read += sum(math.prod(tensor.shape) for tensor in inputs if isinstance(tensor, Computed | Fixed))
        check_total("the sum of its operators' inputs", self._read, limits.IMPORT_ELEMENTS, "elements")

    def emit(self, op: Op, *inputs: str) -> str:
        check_total("the graph", len(self.nodes) + 1, limits.GRAPH_NODES, "nodes")
        shape = op.shape(*(self.shapes[name] for name in inputs))
        limits.check("its result", math.prod(shape), limits.TENSOR_ELEMENTS, "elements")
        quant = self.quants[inputs[0]] if op.keeps_quant else self.result
        op.check_numbers([found for name in inputs if (found := self.quants[name])], quant)
        name = self._name(op)
        self.nodes[name], self.shapes[name], self.quants[name] = Node.of(name, op, inputs, quant), shape, quant
        return name

    def _name(self, op: Op) -> str:
        plain = self.label not in self._names and not op.rearranges
        return self._names.fresh(self.label if plain else f"{self.label}/{op.kind}")

    def apply(self, op: Op, value: Computed) -> Computed:
        """An operator that treats every element alike."""
        return replace(value, name=self.emit(op, value.name))

    def placeholder(self, shape: Shape, quant: Quant | None) -> Computed:
        """Stands for a refused operator's result, so that the operators after it can be checked too."""
        value = Computed.of(f"\0{len(self.shapes)}", (1, *shape[1:]) if self.batch > 1 else shape)
        self.shapes[value.name], self.quants[value.name] = without_batch(value.shape), quant
        return value

    def frame(self, value: Computed, including: Iterable[int] = ()) -> Frame:
        """How the value is stored, with places for the given axes even where their size is 1."""
        stored, axes = self.shapes[value.name], iter(value.order)
        frame: list[int | None] = list(value.order)
        if tuple(size for size in stored if size > 1) == framed(value.shape, value.order):
            frame = [next(axes) if size > 1 else None for size in stored]
        for axis in including:
            if axis not in frame:
                spare = [place for place, held in enumerate(frame) if held is None] or [len(frame)]
                frame[spare[-1] : spare[-1] + 1] = [axis]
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

    def note_channels(self, count: int, *, are_first: bool) -> None:
        """The first window tells the input's layout: the same as its own, unless the file transposes before it."""
        if self.channels_first is None:
            fits = len(self.input.shape) > 2 and self.input.shape[1] == count
            self.channels_first = fits and are_first != self._was_transposed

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

    def graph(self, output: Operand) -> Graph:
        if isinstance(output, Fixed):
            raise McugenError("its output does not depend on its input")
        self.label, shape = "output", without_batch(output.shape)
        last = self.stored(output, range(len(output.shape)), shape)
        last = self.emit(Reshape(shape), last) if last == INPUT else last
        nodes = list(self.nodes.values())[: list(self.nodes).index(last) + 1]
        graph = Graph.chain(self.shapes[INPUT], tuple(nodes), self.quants[INPUT])
        return graph.with_nodes(nodes)
