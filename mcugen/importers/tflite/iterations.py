"""Runs the part of a WHILE loop that counts and moves, on constants and on labels that stand for computed values."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcugen import limits
from mcugen.errors import McugenError
from mcugen.importers.builder import Builder, Fixed, Operand
from mcugen.importers.tflite import folding, lists
from mcugen.importers.tflite.file import Operator, TfliteFile
from mcugen.importers.tflite.operators import Call
from mcugen.ir.numerics import Array
from mcugen.ir.tensor import Shape, Tensor

MOVES = {
    *("CONCATENATION", "EXPAND_DIMS", "GATHER", "PACK", "RESHAPE", "REVERSE_V2", "SLICE", "SPLIT", "SPLIT_V"),
    *("SQUEEZE", "STRIDED_SLICE", "TRANSPOSE", "UNPACK", *lists.ARITHMETIC),
}
EXACT_LABELS = 1 << 24  # they are moved as float32
FinalValue = Operand | tuple[str, Shape]  # a variable after the loop: as it is, or which of the layer's results


class _Folder:
    """Works out those of a subgraph's operators whose inputs are known."""

    def __init__(self, file: TfliteFile, operators: Sequence[Operator]) -> None:
        self.file, self.operators, self.builder = file, operators, Builder([Tensor("", (1,))], 1)
        read = {at for each in operators for at in each.inputs if at >= 0} | set(file.outputs)
        self.constants = {at: file.tensors[at].fixed() for at in read if file.tensors[at].data is not None}

    def run(self, variables: Sequence[Operand | None], made: dict[int, Fixed] | None = None) -> dict[int, Operand]:
        known: dict[int, Operand] = {**self.constants, **(made or {})}
        known |= {at: value for at, value in zip(self.file.inputs, variables, strict=True) if value}
        for each in self.operators:
            if all(at in known or at < 0 for at in each.inputs):
                infos = [self.file.tensors[at] if at >= 0 else None for at in each.inputs]
                outputs = [self.file.tensors[at] for at in each.outputs]
                call = Call(self.builder, list(map(known.get, each.inputs)), infos, outputs, each.options, None)
                known.update(zip(each.outputs, folding.fold(each.kind, call) or (), strict=False))
        return known


def is_counter(file: TfliteFile, index: int) -> bool:
    return file.tensors[index].dtype in ("bool", "int32", "int64") and not len(file.tensors[index].scales)


def _counting(file: TfliteFile) -> list[Operator]:
    return [each for each in file.operators if all(is_counter(file, at) for at in each.outputs)]


def count_iterations(condition: TfliteFile, body: TfliteFile, starts: Sequence[Operand]) -> int:
    """The counters must not depend on the input, or on any variable that holds values."""
    needed = {at for at in body.outputs if is_counter(body, at)}
    for each in reversed(body.operators):
        needed.update(each.inputs if needed.intersection(each.outputs) else ())
    test = _Folder(condition, _counting(condition))
    advance = _Folder(body, [each for each in _counting(body) if needed.intersection(each.outputs)])
    variables: list[Operand | None] = list(starts)
    for count in itertools.count():
        limits.check("it", count, limits.LOOP_TURNS, "turns or more")
        if not isinstance(goes_on := test.run(variables).get(condition.outputs[0]), Fixed):
            raise McugenError("the number of steps is not fixed: give the layer's input a fixed length, and no mask")
        if not goes_on.values.any():
            break
        variables = list(map(advance.run(variables).get, body.outputs))
    return count


class Traversal(NamedTuple):
    """How the iterations go through a sequence."""

    variable: int  # its place among the loop's
    shape: Shape  # of one step
    backwards: bool
    updates: list[int]  # for each state, the cell's result that it holds in the next iteration


class Iterations:
    def __init__(
        self, body: TfliteFile, starts: list[Operand], count: int, picked: int, states: list[int], results: list[int]
    ) -> None:
        """The cell reads `picked` and `states`, and gives `results`."""
        self.body, self.starts, self.count, self.picked, self.states = body, starts, count, picked, states
        self._next = 1  # zeros may be made by the loop itself
        self.first = [self._start(at, start) for at, start in zip(body.inputs, starts, strict=True)]
        shape = starts[body.inputs.index(states[0])].shape
        self.made = {at: self._labels((count, *shape)) for at in results}
        self.last: list[Operand | None] = []

    def _labels(self, shape: Shape) -> Array:
        self._next += math.prod(shape)
        limits.check("it", self._next, EXACT_LABELS, "elements in all its turns")
        return np.arange(self._next - math.prod(shape), self._next, dtype=np.float32).reshape(shape)

    def _start(self, at: int, start: Operand) -> Fixed:
        is_values = self.body.tensors[at].dtype == "float32" or not isinstance(start, Fixed)
        return start if isinstance(start, Fixed) and not is_values else Fixed(self._labels(start.shape))

    def traversal(self) -> Traversal | None:
        """None unless each iteration takes the next step of one variable, and the states that the one before gave."""
        body, picks, held = self.body, list[Array](), list[list[Array]]()
        moved = sum(math.prod(each.shape) for each in self.first) + sum(each.size for each in self.made.values())
        limits.check("it", self.count * moved, limits.LOOP_ELEMENTS, "elements to move")
        counting = set(_counting(body))
        folder = _Folder(body, [each for each in body.operators if each.kind in MOVES or each in counting])
        self.last = list(self.first)
        for iteration in range(self.count):
            known = folder.run(self.last, {at: Fixed(labels[iteration]) for at, labels in self.made.items()})
            self.last = list(map(known.get, body.outputs))
            found = [known.get(self.picked), *(self.last[body.inputs.index(at)] for at in self.states)]
            pick, *states = arrays = [each.values for each in found if isinstance(each, Fixed)] or [np.zeros(0)]
            if len(arrays) < len(found):
                return None
            picks.append(pick.copy())
            held.append(states)
        updates = [at for each in zip(*held, strict=True) for at, made in self.made.items() if _same(each, made)]
        for (variable, labels), order in itertools.product(enumerate(self.first), (1, -1)):
            if len(updates) == len(self.states) and _same(picks[::order], labels.values):
                return Traversal(variable, picks[0].shape, order < 0, updates)
        return None

    def final_values(self, updates: list[int]) -> list[FinalValue] | None:
        """After `reading`. `updates` are the cell's results, the hidden state first."""
        hidden, final_values = self.made[updates[0]], list[FinalValue]()
        results = {
            "hidden": hidden[-1],
            "cell": self.made[updates[-1]][-1],
            "in turn": hidden,
            "reversed": hidden[::-1],
        }
        for at, start, first, last in zip(self.body.inputs, self.starts, self.first, self.last, strict=True):
            if not isinstance(last, Fixed):
                return None
            if is_counter(self.body, at) and first is start:
                final_values.append(last)
            elif np.array_equal(last.values, first.values):
                final_values.append(start)
            elif name := next((name for name, labels in results.items() if _same(last.values, labels)), None):
                final_values.append((name, last.shape))
            else:
                return None
        return final_values


def _same(found: Sequence[Array] | Array, labels: Array) -> bool:
    return np.array_equal(np.concatenate([np.ravel(each) for each in found]) if len(found) else (), labels.ravel())
