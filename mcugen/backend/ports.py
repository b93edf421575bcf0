"""A model's inputs and outputs, and other values, as the C functions pass them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mcugen.ir.graph import Graph, InputScaling, OutputScaling
from mcugen.ir.ranking import Ranking
from mcugen.ir.tensor import Tensor

UNROLLED_COLUMNS, UNROLLED_CUTS = 32, 64
Role = Literal[
    "read",  # a pointer to values that the function may not change
    "written",  # a pointer to values that it fills in
    "workspace",  # a pointer to memory that holds nothing between calls
    "state",  # a pointer to memory that it keeps from call to call
    "number",  # passed or returned by value
    "text",  # a returned string
]


@dataclass(frozen=True)
class Value:
    """A parameter, or what a function returns."""

    name: str
    role: Role
    c_type: str  # of an element, or of the whole workspace or state
    dtype: str
    count: int = 1

    @property
    def itemsize(self) -> int:
        return np.dtype(self.dtype).itemsize

    @property
    def bytes(self) -> int:
        return self.count * self.itemsize

    @property
    def passed_as(self) -> str:
        """The C type in a prototype, ready for a name to follow."""
        return f"{'const ' * (self.role in ('read', 'text'))}{self.c_type} {'*' * (self.role != 'number')}"


@dataclass(frozen=True, eq=False)
class Port:
    """One of the model's inputs or outputs."""

    side: Literal["input", "output"]
    number: str  # "" where its side has no other
    title: str  # its name in the model's file
    tensor: Tensor
    scaling: InputScaling | OutputScaling | None
    prefix: str
    ranking: Ranking | None = None

    @property
    def name(self) -> str:
        return self.side + self.number

    @property
    def size_macro(self) -> str:
        return f"{self.prefix}_{self.name}_SIZE".upper()

    @property
    def c_type(self) -> str:
        return f"{self.prefix}_{self.name}_t"

    def stored(self, role: Role) -> Value:
        return Value(self.name, role, self.c_type, self.tensor.dtype, self.tensor.size)

    def natural(self, role: Role) -> Value:
        return Value("values", role, "float", "float32", self.tensor.size)


def ranks_unrolled(ranking: Ranking, size: int) -> bool:
    """Whether each of an input's columns gets a search of its own: where its cuts take far more flash than that."""
    return size == len(ranking.levels) <= UNROLLED_COLUMNS and len(ranking.cuts) >= UNROLLED_CUTS * size


def ports_of(graph: Graph, prefix: str) -> tuple[tuple[Port, ...], tuple[Port, ...]]:
    """The inputs, and the outputs."""
    inputs = zip(_numbers(graph.inputs), graph.inputs, strict=True)
    outputs = zip(_numbers(graph.outputs), graph.outputs, graph.output_tensors, strict=True)
    return (
        tuple(Port("input", number, each.name, each, each.scaling, prefix, each.ranking) for number, each in inputs),
        tuple(Port("output", number, each.name, tensor, each.scaling, prefix) for number, each, tensor in outputs),
    )


def _numbers(side: Sequence[object]) -> list[str]:
    return [str(number) for number in range(len(side))] if len(side) > 1 else [""]
