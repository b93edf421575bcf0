"""Judges a NAME_result_t past its outputs. After float arithmetic, a decision may move as far as its tensors may."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mcugen.ir.decision import Decision
from mcugen.ir.events import find_events
from mcugen.ir.model import Model
from mcugen.ir.numerics import Array
from mcugen.ir.ops.decide import UNKNOWN
from mcugen.ir.tensor import join_rows
from mcugen.verify.findings import Findings
from mcugen.verify.reference import Reference


def judge_results(findings: Findings, function: str, records: Array, reference: Reference) -> None:
    """`records` are in the result's layout, for the first rows of a reference that has the decision's tensors."""
    code = findings.code
    outputs = join_rows([np.array(records[port.name]) for port in code.interface.outputs])
    findings.judge_outputs(function, outputs, range(len(records)), reference)
    for field, expected in _expected(code.model, records, reference):
        if len(rows := np.flatnonzero(records[field] != expected)):
            findings.fail(function, f"gives {records[field][rows[0]]}, not {expected[rows[0]]}, as `{field}`", rows)
    if code.interface.result.has_index and not code.model.decision:
        classes = np.resize(records["index"], len(reference.inputs))
        if len(rows := np.flatnonzero(reference.wrong_classes(classes)[: len(records)])):
            findings.fail(function, f"gives class {classes[rows[0]]}, which is not the best", rows)


def wrong_event(model: Model, stride: int, records: Array) -> int | None:
    """The first of a stream's results whose event does not follow from its classes and confidences."""
    expected = find_events(model, stride, records["index"], records["confidence"])
    return next(iter(np.flatnonzero(records["event"] != expected).tolist()), None)


def _expected(model: Model, records: Array, reference: Reference) -> Iterator[tuple[str, Array]]:
    if model.alarm and (quant := model.graph.output_tensors[0].quant):
        yield "score", (scores := records["output"][:, 0])
        yield "anomalous", (scores > quant.zero_point).astype(int)
    if decision := model.decision:
        found = np.array([records["index"], records["confidence"]])
        expected = decision.op.forward([reference.rows(name)[: len(records)].T for name in decision.tensors])
        if reference.inexact.intersection(decision.tensors):
            for row in np.flatnonzero((found != expected).any(axis=0)).tolist():
                if _may_be(decision, reference, row, *found[:, row].tolist()):
                    expected[:, row] = found[:, row]
        yield from zip(("index", "confidence"), expected, strict=True)


def _may_be(decision: Decision, reference: Reference, row: int, index: int, confidence: int) -> bool:
    op, (scores, *probed) = decision.op, [reference.rows(name)[row : row + 1] for name in decision.tensors]
    factors = (1 / (op.step or 1), *(1 if each.scaling is None else float(each.scaling[1].max()) for each in op.probes))
    moves = (float(reference.allowance(name)[row, 0]) for name in decision.tensors)
    slack, *slacks = (move * factor + 1 for move, factor in zip(moves, factors, strict=True))  # levels
    if not (math.isfinite(slack + sum(slacks)) and np.isfinite(scores).all()):
        return True
    rivals = np.flatnonzero(op.gaps(scores)[0, : max(scores.size, 2)] <= 2 * slack).tolist()

    def is_known(best: int, leniency: int) -> bool:
        known = op.floor is None or op.top(scores)[0] + leniency * slack >= op.floor
        for probe, rows, off in zip(op.probes, probed, slacks, strict=True):
            gains = probe.gains[best % len(probe.gains)] * off / 2**probe.shift + 1
            root = math.sqrt(probe.limit) + leniency * float(np.linalg.norm(gains))
            known &= root >= 0 and replace(probe, limit=round(root**2)).admits(rows, np.array([best]))[0]
        return bool(known)

    if index == UNKNOWN:
        return confidence == 0 and not all(is_known(best, -1) for best in rivals)
    near = abs(confidence - op.confidence(scores)[0]) <= 1 + 100 * slack * op.sharpness
    return bool(near) and index in rivals and is_known(index, 1)
