"""The public C functions of a model: the one list from which the header, the harnesses and the checks follow.

To add one, give it an entry in `Interface.of` and a template in templates/public/.
"""

import functools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mcugen.backend.manifest import Plan
from mcugen.backend.ports import Port, Value, ports_of
from mcugen.backend.readings import Readings, Result
from mcugen.ir.model import Model
from mcugen.ir.numerics import Array
from mcugen.ir.tensor import join_rows

PUSHING = ("push_block", "push", "reset")  # the functions of a stream


@dataclass(frozen=True, eq=False)
class Function:
    kind: str  # names its template
    prefix: str
    parameters: tuple[Value, ...] = ()
    returns: Value | None = None
    port: Port | None = None  # the one that it converts
    reentrant: bool = True  # it writes no static memory

    @property
    def name(self) -> str:
        return self.kind + (self.port.number if self.port else "")

    @property
    def symbol(self) -> str:
        return f"{self.prefix}_{self.name}"

    @functools.cached_property
    def arguments(self) -> list[Value]:
        """What the caller gives it."""
        return [value for value in self.parameters if value.role in ("read", "number")]

    @functools.cached_property
    def results(self) -> list[Value]:
        """What the caller gets back."""
        written = [value for value in self.parameters if value.role == "written"]
        return [*written, self.returns] if self.returns else written

    @functools.cached_property
    def result_bytes(self) -> int:
        return sum(value.bytes for value in self.results)


@dataclass(frozen=True, eq=False)
class Interface:
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    workspace: Value
    state: Value | None
    functions: dict[str, Function]  # by name, in the header's order
    result: Result
    stream: Readings | None

    @classmethod
    def of(cls, model: Model, prefix: str, plan: Plan) -> Self:
        graph, (sources, results) = model.graph, ports_of(model.graph, prefix)
        inputs, outputs = tuple(p.stored("read") for p in sources), tuple(p.stored("written") for p in results)
        workspace = Value("workspace", "workspace", f"{prefix}_workspace_t", "uint8", plan.workspace_bytes)
        state = (Value("state", "state", f"{prefix}_state_t", "uint8", plan.state_bytes),) if graph.states else ()
        index, real = Value("index", "number", "int", "int32"), Value("value", "number", "float", "float32")
        result = Result.of(model, prefix)
        stream = Readings.of(model, plan.stream.stride if plan.stream else 0)

        def functions() -> Iterator[Function]:
            yield Function("calc", prefix, (*inputs, *outputs), reentrant=False)
            yield Function("calc_r", prefix, (*inputs, *outputs, workspace, *state))
            if stream:
                count = replace(index, name="count")
                reading, block = stream.value("reading", 1, prefix), stream.value("readings", stream.block, prefix)
                yield Function("push", prefix, (reading, result.value), count, reentrant=False)
                yield Function("push_block", prefix, (block, count, result.value), count, reentrant=False)
            if state or stream:
                yield Function("reset", prefix, reentrant=False)
            if state:
                yield Function("reset_r", prefix, state)
            if len(outputs) == 1:
                yield Function("classify", prefix, inputs, replace(index, name="class"), reentrant=False)
            if plan.decides:
                yield Function("decide", prefix, (*inputs, result.value), reentrant=False)
            for port in sources:
                yield Function("quantize_input", prefix, (port.natural("read"), port.stored("written")), port=port)
                yield Function("quantize_value", prefix, (real, index), replace(port.stored("number"), count=1), port)
            for port in results:
                yield Function("dequantize_output", prefix, (port.stored("read"), port.natural("written")), port=port)
            if model.classes:
                room = max(len(name.encode(errors="replace")) for name in model.classes) + 1  # shows one too long
                yield Function("class_name", prefix, (index,), Value("name", "text", "char", "uint8", room))

        by_name = {each.name: each for each in functions()}
        return cls(sources, results, workspace, next(iter(state), None), by_name, result, stream)

    def only(self, names: Collection[str]) -> Self:
        """For C that an earlier mcugen wrote."""
        return replace(self, functions={name: each for name, each in self.functions.items() if name in names})

    @property
    def calc(self) -> Function:
        return self.functions["calc"]

    @property
    def ports(self) -> tuple[Port, ...]:
        return self.inputs + self.outputs

    @property
    def port_bytes(self) -> int:
        """Of the caller's inputs and outputs."""
        return sum(port.tensor.bytes for port in self.ports)

    @property
    def on_a_board(self) -> Self:
        """With the functions that a board's harness serves."""
        whole = ["calc", "classify", *["decide"] * self.result.judges]
        return self.only([*whole * (not self.stream or self.stream.window_travels), "push_block", "reset"])

    @property
    def memories(self) -> tuple[Value, ...]:
        return (self.workspace, self.state) if self.state else (self.workspace,)

    @property
    def stack_users(self) -> list[Function]:
        """The functions whose calls go deepest: the others are called by them, or call nothing.

        `push` is left out, as it goes deep only after many calls.
        """
        single = (function for function in self.functions.values() if not function.kind.startswith("push"))
        return [function for function in single if function.port or not function.reentrant]


def pack(values: Sequence[Value], rows: Array) -> list[bytes]:
    """Each joined row of numbers as the values' bytes, one after the other."""
    ends = np.cumsum([value.count for value in values])
    parts = zip(np.split(rows.reshape(len(rows), ends[-1]), ends[:-1], axis=1), values, strict=True)
    packed = np.hstack([np.ascontiguousarray(part, value.dtype).view(np.uint8) for part, value in parts])
    return [row.tobytes() for row in packed]


def unpack(values: Sequence[Value], packed: Sequence[bytes]) -> Array:
    """The inverse of `pack`, in flat rows."""
    records = np.frombuffer(b"".join(packed), [(str(at), v.dtype, (v.count,)) for at, v in enumerate(values)])
    return join_rows([np.array(records[str(at)]) for at in range(len(values))])
