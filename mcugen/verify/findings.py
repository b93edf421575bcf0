"""Judges what the C gave against the Python reference, and finds the first layer that differs."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mcugen.ir import interpreter
from mcugen.ir.numerics import Array
from mcugen.ir.tensor import split_rows
from mcugen.runners.code import Code
from mcugen.runners.runner import Trace
from mcugen.verify.reference import Reference

Rows = Sequence[int] | Array  # indices into a batch


@dataclass(frozen=True)
class Failure:
    function: str  # as the C names it
    what: str
    sample: int | None = None
    layer: str | None = None  # the first that differs, where that is known
    layer_index: int | None = None

    def __str__(self) -> str:
        where = "" if self.layer is None else f"first at layer '{self.layer}': "
        return f"{where}{self.function} {self.what}" + ("" if self.sample is None else f" (sample {self.sample})")


@dataclass
class Findings:
    """What one batch of samples showed."""

    code: Code
    first: int = 0  # the number of its first sample
    failures: list[Failure] = field(default_factory=list)
    wrong: set[int] = field(default_factory=set)  # sample numbers
    classes: Array | None = None
    largest_error: float = 0.0
    faulted: bool = False

    def fail(self, function: str, what: str, rows: Rows = (), layer: int | None = None) -> None:
        samples = [self.first + int(row) for row in rows]
        name = None if layer is None else self.code.plan.layers[layer].name
        self.failures.append(Failure(f"{self.code.name}_{function}", what, min(samples, default=None), name, layer))
        self.wrong.update(samples)

    def judge_outputs(self, function: str, found: Array, rows: Rows, reference: Reference, lead: str = "") -> None:
        """`found` has the joined outputs for these rows of the reference. `lead` opens the message."""
        ports, rows = self.code.interface.outputs, np.asarray(rows)
        for port, part in zip(ports, split_rows(found, [port.tensor for port in ports]), strict=True):
            name, values = port.tensor.name, part.reshape(len(rows), -1).astype(port.tensor.dtype)
            expected = reference.rows(name)[rows]
            with np.errstate(invalid="ignore"):
                errors = np.abs(values.astype(np.float64) - expected)
            self.largest_error = max(self.largest_error, float(np.fmax.reduce(errors, axis=None, initial=0)))
            if (differs := reference.differs(name, values, expected, rows)).any():
                what = f"{port.name}'s value" if port.number else "output"
                self.fail(function, lead + difference(what, values, expected, differs), rows[differs.any(axis=1)])

    def judge_classes(self, found: Array, reference: Reference) -> None:
        self.classes = found
        if len(rows := np.flatnonzero(reference.wrong_classes(found))):
            expected = interpreter.classes(self.code.graph, reference.rows(self.code.graph.scores))[rows[0]]
            self.fail("classify", f"gives class {found[rows[0]]}, not {expected}", rows)

    def judge_traces(self, traces: Sequence[Trace], reference: Reference) -> None:
        """Note the first layer that differs. A state carries a difference on, so there the earliest call decides."""
        layers = range(len(self.code.plan.layers))
        faults = ((*fault, index) for index in layers if (fault := self._layer_fault(index, traces, reference)))
        first = min(faults, key=lambda each: each[1][0], default=None) if self.code.graph.states else next(faults, None)
        if first:
            self.fail("calc", *first)

    def _layer_fault(self, index: int, traces: Sequence[Trace], reference: Reference) -> tuple[str, Rows] | None:
        layer = self.code.plan.layers[index]
        name, tensor = layer.nodes[-1], reference.tensors[layer.nodes[-1]]
        kept = tensor if layer.channels is None else tensor[..., list(layer.channels)]
        expected = kept.reshape(len(kept), -1)
        expected = (expected.astype(np.int64) + layer.offset if layer.offset else expected).astype(layer.dtype)
        found = expected.copy()  # samples after a fault have no trace
        for row, trace in enumerate(traces):
            if len(trace[index]) != expected[row].nbytes:
                count = len(trace[index]) // expected.itemsize
                return f"makes {count} of the layer's {expected.shape[1]} values", [row]
            found[row] = np.frombuffer(trace[index], layer.dtype)
        if (differs := reference.differs(name, found, expected)).any():
            return difference("the layer's value", found, expected, differs), np.flatnonzero(differs.any(axis=1))
        return None


def difference(what: str, found: Array, expected: Array, differs: Array) -> str:
    row, column = np.argwhere(differs)[0]
    return f"gives {found[row, column]!s}, not {expected[row, column]!s}, as {what} {column}"
