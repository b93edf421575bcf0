"""Calls of the public C functions, in the form that the host, the emulators and the boards all take."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from mcugen.backend.interface import Function, Interface, pack, unpack
from mcugen.errors import McugenError
from mcugen.ir.numerics import Array

STATES = 2  # that a caller keeps for the reentrant functions


class Call(NamedTuple):
    function: Function
    arguments: bytes = b""
    sample: int | None = None  # its number decides where the buffers lie; None: on word boundaries
    state: int = 0  # which of the caller's states it gets. They start as garbage

    @property
    def misalignments(self) -> list[int]:
        """By how many bytes each parameter misses a word boundary. Any 16 samples give every pair of two."""
        if (sample := self.sample) is None:
            return [0] * len(self.function.parameters)
        shifts = {"read": sample + 1, "written": sample + sample // 4}
        return [
            (shifts[value.role] + at) % 4 * value.itemsize if value.role in shifts else 0
            for at, value in enumerate(self.function.parameters)
        ]


class CodeFaultError(McugenError):
    """The C did what it never may: it crashed, hung, wrote its input or left its buffers."""

    def __init__(self, what: str, call: int = 0, layer: int | None = None) -> None:
        super().__init__(what)
        self.call, self.layer = call, layer  # indices into the calls, and into the plan


class Callee(Protocol):
    """Anything that runs the C."""

    @property
    def interface(self) -> Interface:
        """With the functions that it can call."""

    @property
    def has_words(self) -> bool:
        """Whether its `int` has 32 bits, and not 16."""

    def run(self, calls: Sequence[Call]) -> list[bytes]:
        """Each call's results, where the first finds the model as it is at start-up. Raises CodeFaultError."""


def calls_of(function: Function, rows: Array, first: int | None = 0) -> list[Call]:
    """A call for each row of arguments. `first` numbers the first sample."""
    packed = enumerate(pack(function.arguments, rows))
    return [Call(function, arguments, None if first is None else first + row) for row, arguments in packed]


def typical_call(function: Function, sample: Array) -> Call:
    """On one stored input; or, for a function that converts, on real values."""
    if not (count := sum(value.count for value in function.arguments)):
        return Call(function)
    return calls_of(function, np.full((1, count), 1.3) if function.port else sample[None], None)[0]


def results_of(callee: Callee, function: Function, rows: Array) -> Array:
    """A row of results for each row of arguments."""
    return unpack(function.results, callee.run(calls_of(function, rows)))
