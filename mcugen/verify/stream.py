"""Checks `push`: when its results come, and that each is what the model gives for the last window."""

from collections.abc import Iterator, Sequence

import numpy as np

from mcugen.ir import interpreter
from mcugen.ir.graph import Input
from mcugen.ir.numerics import Array
from mcugen.runners.calls import Call, Callee, CodeFaultError, results_of
from mcugen.runners.code import Code
from mcugen.runners.pushes import Pushed, pushes, read_pushed
from mcugen.verify.decisions import judge_results, wrong_event
from mcugen.verify.findings import Findings
from mcugen.verify.reference import Reference, inexact_tensors

LEAST_RESULTS, MOST_RESULTS = 4, 200
RESULTS_AFTER_RESET = 2


def readings_from(code: Code, inputs: Array, results: int) -> Array:
    """Stored inputs, one after the other, as the readings for this many results."""
    stream = code.interface.stream
    assert stream
    count = stream.signal.window + (results - 1) * stream.stride
    rows = _natural(code.graph.inputs[0], inputs[: -(-count // stream.signal.window)])
    return np.resize(stream.signal.as_readings(rows), (count, stream.signal.channels)).astype(stream.dtype)


def _natural(source: Input, stored: Array) -> Array:
    values = stored.reshape(-1, *source.shape)
    if source.ranking:
        return source.ranking.values(values)
    values = source.quant.dequantize(values) if source.quant else values
    with np.errstate(all="ignore"):
        return np.nan_to_num(values / source.scaling.gain + source.scaling.mean) if source.scaling else values


def compare_stream(code: Code, callee: Callee, inputs: Array, results: int) -> Findings:
    """Some results from start-up; then, after a reset in the middle of a stride, a few from other readings."""
    findings = Findings(code)
    if not (stream := callee.interface.stream):
        return findings
    first = readings_from(code, inputs, int(np.clip(results, LEAST_RESULTS, MOST_RESULTS)))
    first = np.concatenate([first, first[: stream.stride // 2]])
    second = readings_from(code, inputs[::-1], RESULTS_AFTER_RESET)
    before, after = (pushes(callee.interface, readings) for readings in (first, second))
    try:
        replies = callee.run([*before, Call(callee.interface.functions["reset"]), *after])
        for lead, readings, calls, given in (
            ("", first, before, replies[: len(before)]),
            ("after a reset, ", second, after, replies[len(before) + 1 :]),
        ):
            if what := first_fault(code, callee, readings, calls, given):
                findings.fail("push", lead + what)
                return findings
    except CodeFaultError as fault:
        findings.fail("push", str(fault))
    return findings


def _faults(code: Code, callee: Callee, readings: Array, pushed: Pushed) -> Iterator[str]:
    stream = code.interface.stream
    assert stream
    signal, source = stream.signal, code.graph.inputs[0]
    due = list(range(signal.window, len(readings) + 1, stream.stride))
    if wrong := set(due).symmetric_difference(pushed.after):
        yield f"gives {'no' if min(wrong) in due else 'a'} result after {min(wrong):,} readings"
    windows = np.array([signal.as_input(readings[:end]) for end in due]).reshape(-1, *source.shape)
    reference = Reference(code.graph, interpreter.quantize(source, windows), code.decision_tensors)
    judge_results(judged := Findings(code), "push", pushed.records, reference)
    if code.interface.result.has_event and (row := wrong_event(code.model, stream.stride, pushed.records)) is not None:
        judged.fail("push", f"gives {pushed.records['event'][row]} as `event`, against its own results", [row])
    for failure in judged.failures:
        yield f"{failure.what}, after {due[failure.sample or 0]:,} readings"
    if inexact_tensors(code.graph) and "calc" in callee.interface.functions:  # the reference lets these move a little
        whole = results_of(callee, code.interface.calc, reference.inputs)
        if not np.array_equal(whole, pushed.outputs.reshape(whole.shape), equal_nan=True):
            yield f"does not round as {code.name}_calc does"


def last_stride(code: Code, inputs: Array) -> tuple[Array, list[Call], int]:
    """To measure: readings for two results, their calls of `push_block`, and how many of those the first takes."""
    readings = readings_from(code, inputs, 2)
    calls = pushes(code.interface.on_a_board, readings)
    return readings, calls, len(pushes(code.interface.on_a_board, readings_from(code, inputs, 1)))


def first_fault(
    code: Code, callee: Callee, readings: Array, calls: Sequence[Call], replies: Sequence[bytes]
) -> str | None:
    """What is wrong with these replies to the calls for these readings."""
    return next(_faults(code, callee, readings, read_pushed(callee.interface, calls, replies, callee.has_words)), None)
