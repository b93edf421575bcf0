"""Compares what the C gives with the Python reference, and finds the first layer that differs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from mcugen.ir import interpreter
from mcugen.ir.numerics import Array
from mcugen.runners import probes
from mcugen.runners.code import Code, Function
from mcugen.runners.reference import Reference
from mcugen.runners.runner import CodeFaultError, Runner, Trace

TRACED_MISMATCHES = 4  # of each batch that is not traced anyway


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

    def fail(self, function: str, what: str, rows: Sequence[int] | Array = (), layer: int | None = None) -> None:
        samples = [self.first + int(row) for row in rows]
        name = None if layer is None else self.code.plan.layers[layer].name
        self.failures.append(Failure(f"{self.code.name}_{function}", what, min(samples, default=None), name, layer))
        self.wrong.update(samples)

    def judge_outputs(self, function: Function, found: Array, reference: Reference) -> None:
        output = self.code.graph.output
        expected = reference.rows(output)
        with np.errstate(invalid="ignore"):
            errors = np.abs(found.astype(np.float64) - expected)
        self.largest_error = max(self.largest_error, float(np.fmax.reduce(errors, axis=None, initial=0)))
        if (differs := reference.differs(output, found, expected)).any():
            self.fail(function, _difference("output", found, expected, differs), np.flatnonzero(differs.any(axis=1)))

    def judge_classes(self, found: Array, reference: Reference) -> None:
        self.classes = found
        if len(rows := np.flatnonzero(reference.wrong_classes(found))):
            expected = interpreter.classes(self.code.graph, reference.rows(self.code.graph.scores))[rows[0]]
            self.fail("classify", f"gives class {found[rows[0]]}, not {expected}", rows)

    def judge_traces(self, traces: Sequence[Trace], reference: Reference) -> None:
        """Note the first layer that differs in any sample."""
        for index, layer in enumerate(self.code.plan.layers):
            name, tensor = layer.nodes[-1], reference.tensors[layer.nodes[-1]]
            kept = tensor if layer.channels is None else tensor[..., list(layer.channels)]
            expected = kept.reshape(len(kept), -1)
            expected = (expected.astype(np.int64) + layer.offset if layer.offset else expected).astype(layer.dtype)
            found = expected.copy()  # samples after a fault have no trace
            for row, trace in enumerate(traces):
                if len(trace[index]) != expected[row].nbytes:
                    count = len(trace[index]) // expected.itemsize
                    return self.fail("calc", f"makes {count} of the layer's {expected.shape[1]} values", [row], index)
                found[row] = np.frombuffer(trace[index], layer.dtype)
            if (differs := reference.differs(name, found, expected)).any():
                what = _difference("the layer's value", found, expected, differs)
                return self.fail("calc", what, np.flatnonzero(differs.any(axis=1)), index)
        return None


def _difference(what: str, found: Array, expected: Array, differs: Array) -> str:
    row, column = np.argwhere(differs)[0]
    return f"gives {found[row, column]!s}, not {expected[row, column]!s}, as {what} {column}"


def _traced_names(code: Code) -> list[str]:
    return [layer.nodes[-1] for layer in code.plan.layers]


def compare_batch(runner: Runner, inputs: Array, first: int, *, thorough: bool, trace: bool) -> Findings:
    """Check `calc` and the classes; if thorough, `calc_r` too; with `trace`, every layer's results."""
    code, findings = runner.code, Findings(runner.code, first)
    reference = Reference(code.graph, inputs, _traced_names(code) if trace else ())
    function: Function = "calc"
    rows = np.arange(len(inputs))
    try:
        outputs = runner.call(function, inputs, first)
        findings.judge_outputs(function, outputs, reference)
        if thorough:
            function = "calc_r"
            findings.judge_outputs(function, runner.call(function, inputs, first), reference)
        function, classes = "classify", outputs.argmax(axis=1)
        if not thorough:  # a single largest output decides the class, which saves running the model again
            tied = np.count_nonzero(outputs == outputs.max(axis=1, keepdims=True), axis=1) != 1
            rows = np.flatnonzero(tied | reference.wrong_classes(classes))
        if len(rows):
            classes[rows] = runner.call(function, inputs[rows], first)[:, 0]
        findings.judge_classes(classes, reference)
    except CodeFaultError as fault:
        row, layer = int(rows[fault.sample]), fault.layer
        if layer is None and function == "calc":
            layer = _stopped_in(code, runner.trace(inputs[row : row + 1], first + row)[0])
        findings.fail(function, str(fault), [row], layer)
        findings.faulted = True
        return findings
    if trace:
        findings.judge_traces(runner.trace(inputs, first), reference)
    else:
        wrong = [sample - first for sample in sorted(findings.wrong)[:TRACED_MISMATCHES]]
        findings.failures += _locate(runner, inputs, first, wrong)
    return findings


def _stopped_in(code: Code, trace: Trace) -> int | None:
    """The layer at which a trace breaks off. It is unknown among layers that take turns, row by row."""
    for index, layer in enumerate(code.plan.layers):
        shape = code.graph.shapes[layer.nodes[-1]]
        count = math.prod(shape[:-1]) * (shape[-1] if layer.channels is None else len(layer.channels))
        if len(trace[index]) < count * np.dtype(layer.dtype).itemsize:
            return None if trace[index] else index
    return None


def _locate(runner: Runner, inputs: Array, first: int, rows: Sequence[int]) -> Iterator[Failure]:
    """Trace some samples one by one, with their buffers where they were."""
    for row in rows:
        findings, sample = Findings(runner.code, first + row), inputs[row : row + 1]
        reference = Reference(runner.code.graph, sample, _traced_names(runner.code))
        findings.judge_traces(runner.trace(sample, first + row), reference)
        yield from findings.failures


def compare_answers(code: Code, inputs: Array, outputs: Array, classes: Array | None = None) -> Findings:
    """Judge what `calc` and `classify` gave somewhere that cannot trace."""
    findings, reference = Findings(code), Reference(code.graph, inputs)
    findings.judge_outputs("calc", outputs, reference)
    if classes is not None:
        findings.judge_classes(classes, reference)
    return findings


def compare_helpers(runner: Runner) -> Findings:
    """Check the two conversions, which are exact in every precision, and the class names."""
    code, graph, findings = runner.code, runner.code.graph, Findings(runner.code)
    values, outputs = probes.natural_values(graph), probes.stored_outputs(graph)
    cases: list[tuple[Function, Array, Array]] = [
        ("quantize_input", values, interpreter.quantize_input(graph, values).reshape(values.shape)),
        ("dequantize_output", outputs, interpreter.dequantize(graph, graph.output, outputs)),
    ]
    for function, arguments, expected in cases:
        try:
            found = runner.call(function, arguments)
        except CodeFaultError as fault:
            findings.fail(function, str(fault))
            continue
        if (differs := (found != expected) & ~(np.isnan(found) & np.isnan(expected))).any():
            findings.fail(function, f"{_difference('value', found, expected, differs)}, for {arguments[differs][0]!s}")
    if code.model.classes and (what := _wrong_names(runner)):
        findings.fail("class_name", what)
    return findings


def _wrong_names(runner: Runner) -> str | None:
    expected = [name.encode(errors="replace").partition(b"\0")[0] for name in runner.code.model.classes]
    try:
        found = runner.class_names()
    except CodeFaultError as fault:
        return str(fault)
    for index, (ours, theirs) in enumerate(zip(expected, found, strict=False)):
        if ours != theirs:
            return f"gives {theirs.decode(errors='replace')!r}, not {ours.decode()!r}, for class {index}"
    return None if len(found) == len(expected) else f"has {len(found)} names, not {len(expected)}"
