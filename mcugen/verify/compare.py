"""The calls that try each public function of the C. For a model with state, a batch is a sequence from a reset."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mcugen.backend.interface import Function, Interface, pack, unpack
from mcugen.ir import interpreter
from mcugen.ir.graph import Input
from mcugen.ir.numerics import Array
from mcugen.runners.calls import Call, Callee, CodeFaultError, calls_of, results_of
from mcugen.runners.code import Code
from mcugen.runners.runner import Runner, Trace
from mcugen.verify import probes
from mcugen.verify.decisions import judge_results
from mcugen.verify.findings import Findings, difference
from mcugen.verify.reference import Reference

TRACED_MISMATCHES = 4  # of each batch that is not traced anyway
LONGEST_TRACE = 1000  # calls that are repeated to find a layer in a model with state
CALLS_BEFORE_RESET = 8
LONE_VALUES = 64  # that go through `quantize_value`


class _Step(NamedTuple):
    function: str
    row: int | None = None  # of the batch. A state must have seen just the rows before it
    state: int = 0


def _sequences(interface: Interface, rows: range) -> Iterator[tuple[str, str, list[_Step]]]:
    """Beside plain `calc` and `classify`: the function on trial, how its failure reads, and the calls."""
    functions = interface.functions
    if "reset_r" in functions:
        one_behind = [_Step("calc_r", row - state, state) for row in rows for state in (0, 1) if row >= state]
        yield "calc_r", "", [_Step("reset_r"), _Step("reset_r", state=1), *one_behind]
    elif "calc_r" in functions:
        yield "calc_r", "", [_Step("calc_r", row) for row in rows]
    if "reset" in functions and interface.state:
        few = [_Step("calc", row) for row in rows[:CALLS_BEFORE_RESET]]
        yield "reset", "does not bring back the first state: the model then ", [*few, _Step("reset"), *few]
        if "classify" in functions and len(rows) > 1:
            by_turns = [_Step("calc" if row % 2 else "classify", row) for row in rows]
            yield "classify", "does not advance the state rightly: the model then ", by_turns


class _Batch:
    def __init__(self, code: Code, callee: Callee, reference: Reference, first: int) -> None:
        self.code, self.callee, self.reference, self.findings = code, callee, reference, Findings(code, first)
        self.calls = calls_of(callee.interface.calc, reference.inputs, first)
        self.fault: tuple[_Step, CodeFaultError] | None = None

    def compare(self, thorough: int) -> None:
        try:
            outputs = self._judge("calc", "", [_Step("calc", row) for row in range(len(self.calls))])
            for sequence in _sequences(self.callee.interface, range(thorough)) if thorough else ():
                self._judge(*sequence)
            if "classify" in self.callee.interface.functions:
                self.findings.judge_classes(self._classes(outputs, thorough), self.reference)
            if "decide" in self.callee.interface.functions and thorough:
                replies = self._run([_Step("decide", row) for row in range(thorough)])
                records = self.callee.interface.result.records(replies, self.callee.has_words)
                judge_results(self.findings, "decide", records, self.reference)
        except CodeFaultError:
            self.findings.faulted = True

    def note_fault(self, find_layer: Callable[[int], int | None] = lambda row: None) -> None:
        assert self.fault
        step, fault = self.fault
        layer = find_layer(step.row or 0) if fault.layer is None and step.function == "calc" else fault.layer
        self.findings.fail(step.function, str(fault), [step.row or 0], layer)

    def _run(self, steps: Sequence[_Step]) -> list[bytes]:
        functions = self.callee.interface.functions
        calls = [
            Call(functions[name], state=state)
            if row is None
            else self.calls[row]._replace(function=functions[name], state=state)
            for name, row, state in steps
        ]
        try:
            return self.callee.run(calls)
        except CodeFaultError as fault:
            self.fault = steps[fault.call], fault
            raise

    def _judge(self, function: str, lead: str, steps: Sequence[_Step]) -> Array:
        functions, outputs = self.callee.interface.functions, self.callee.interface.calc.results
        pairs = zip(steps, self._run(steps), strict=True)
        given = [(step.row or 0, result) for step, result in pairs if functions[step.function].results == outputs]
        found = unpack(outputs, [result for _, result in given])
        self.findings.judge_outputs(function, found, [row for row, _ in given], self.reference, lead)
        return found

    def _classes(self, outputs: Array, thorough: int) -> Array:
        """Past the thorough samples a single largest output decides the class, which saves running the model again."""
        classes = outputs.argmax(axis=1)
        unclear = np.count_nonzero(outputs == outputs.max(axis=1, keepdims=True), axis=1) != 1
        unclear[:thorough] = True
        rows = np.flatnonzero(unclear | self.reference.wrong_classes(classes)).tolist()
        if rows:
            rows = list(range(rows[-1] + 1)) if self.code.graph.states else rows
            results = self._run([_Step("classify", row) for row in rows])
            classes[rows] = unpack(self.callee.interface.functions["classify"].results, results)[:, 0]
        return np.asarray(classes)


def compare_untraced(code: Code, callee: Callee, inputs: Array, thorough: int) -> Findings:
    """Check `calc` and the classes, and on the first `thorough` samples every function that runs the model."""
    batch = _Batch(code, callee, Reference(code.graph, inputs, code.decision_tensors), 0)
    batch.compare(min(thorough, len(inputs)))
    if batch.fault:
        batch.note_fault()
    return batch.findings


def compare_batch(runner: Runner, inputs: Array, first: int, thorough: int, *, trace: bool) -> Findings:
    """As `compare_untraced`. Samples that differ are traced layer by layer; with `trace`, all thorough ones are."""
    code, traced = runner.code, thorough if trace else 0
    names = [layer.nodes[-1] for layer in code.plan.layers]
    kept = [*names * (traced == len(inputs)), *code.decision_tensors]
    batch = _Batch(code, runner, Reference(code.graph, inputs, kept), first)
    findings = batch.findings

    def up_to(row: int) -> slice:
        return slice(0 if code.graph.states else row, row + 1)

    def judge_traces(rows: slice) -> None:
        part = Findings(code, first + rows.start)
        reference = batch.reference if traced == len(inputs) else Reference(code.graph, inputs[rows], names)
        part.judge_traces(runner.trace(batch.calls[rows]), reference)
        findings.failures += part.failures
        findings.wrong |= part.wrong

    batch.compare(thorough)
    if batch.fault:
        batch.note_fault(lambda row: _stopped_in(code, runner.trace(batch.calls[up_to(row)])[-1]))
        return findings
    wrong = [sample - first for sample in sorted(findings.wrong)[: 1 if code.graph.states else TRACED_MISMATCHES]]
    if traced:
        judge_traces(slice(0, traced))
    for row in wrong:
        if row >= traced and row - up_to(row).start < LONGEST_TRACE:
            judge_traces(up_to(row))
    return findings


def _stopped_in(code: Code, trace: Trace) -> int | None:
    """The layer at which a trace breaks off. It is unknown among the layers of a pipeline."""
    for index, layer in enumerate(code.plan.layers):
        shape = code.graph.shapes[layer.nodes[-1]]
        count = math.prod(shape[:-1]) * (shape[-1] if layer.channels is None else len(layer.channels))
        if len(trace[index]) < count * np.dtype(layer.dtype).itemsize:
            return None if trace[index] else index
    return None


def compare_outputs(code: Code, inputs: Array, outputs: Array) -> Findings:
    """Judge what `calc` gave in a measurement."""
    findings = Findings(code)
    findings.judge_outputs("calc", outputs, range(len(inputs)), Reference(code.graph, inputs))
    return findings


def compare_helpers(runner: Runner) -> Findings:
    """Check the functions that do not run the model. They are exact in every precision."""
    findings = Findings(runner.code)
    for function in runner.interface.functions.values():
        try:
            for what in _HELPER_CHECKS[function.kind](runner, function) if function.kind in _HELPER_CHECKS else ():
                findings.fail(function.name, what)
        except CodeFaultError as fault:
            findings.fail(function.name, str(fault))
    return findings


def _conversion(runner: Runner, function: Function, arguments: Array, expected: Array) -> Iterator[str]:
    found = results_of(runner, function, arguments)
    if (differs := (found != expected) & ~(np.isnan(found) & np.isnan(expected))).any():
        yield f"{difference('value', found, expected, differs)}, for {arguments[tuple(np.argwhere(differs)[0])]!s}"


def _quantized(function: Function) -> tuple[Array, Array]:
    source = function.port and function.port.tensor
    assert isinstance(source, Input)
    values = probes.natural_values(source)
    return values, interpreter.quantize(source, values.reshape(-1, *source.shape)).reshape(values.shape)


def _quantize_input(runner: Runner, function: Function) -> Iterator[str]:
    return _conversion(runner, function, *_quantized(function))


def _quantize_value(runner: Runner, function: Function) -> Iterator[str]:
    values, expected = _quantized(function)
    rows, columns = (np.random.default_rng(0).integers(values.shape, size=(LONE_VALUES, 2))).T
    arguments = np.column_stack([values[rows, columns], columns])
    return _conversion(runner, function, arguments, expected[rows, columns, None])


def _dequantize_output(runner: Runner, function: Function) -> Iterator[str]:
    assert function.port
    stored, name = probes.stored_values(function.port.tensor), function.port.tensor.name
    return _conversion(runner, function, stored, interpreter.dequantize(runner.code.graph, name, stored))


def _class_name(runner: Runner, function: Function) -> Iterator[str]:
    names = runner.code.model.classes
    calls = [Call(function, index) for index in pack(function.arguments, np.arange(len(names)))]
    for index, (name, result) in enumerate(zip(names, runner.run(calls), strict=True)):
        ours, theirs = (text.partition(b"\0")[0] for text in (name.encode(errors="replace"), result))
        if ours != theirs:
            yield f"gives {theirs.decode(errors='replace')!r}, not {ours.decode()!r}, for class {index}"
            return


_HELPER_CHECKS: dict[str, Callable[[Runner, Function], Iterable[str]]] = {
    "quantize_input": _quantize_input,
    "quantize_value": _quantize_value,
    "dequantize_output": _dequantize_output,
    "class_name": _class_name,
}
