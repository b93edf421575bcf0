"""What a result's fields mean for one model, in the words that the header, `export` and the report all use."""

from mcugen.ir.decision import Decision, EventRule
from mcugen.ir.model import Model


def decision_facts(model: Model) -> dict[str, str]:
    if alarm := model.alarm:
        share, seen = f"at most about {100 * alarm.false_alarms:g}%", f"{alarm.alarms:,} of {alarm.samples:,}"
        return {"alarms": f"false alarms come for {share} of new normal inputs ({seen} held-out samples)"}
    if not (decision := model.decision):
        return {}
    facts = {"unknown": _unknown(model, decision), "confidence": _confidence(decision)}
    return facts | ({"events": _events(decision.events)} if decision.events else {})


def _unknown(model: Model, decision: Decision) -> str:
    if decision.unknown_share:
        seen = f"{decision.unknown:,} of {decision.samples:,} {'validation' if model.training else 'calibration'}"
        share = f"at most about {100 * decision.unknown_share:g}%"
        return f"unknown is the answer for input unlike the data, and for {share} of known inputs ({seen} samples)"
    if decision.op.floor is not None:
        return "unknown is the answer only where no score is above 0, as for silence and noise"
    if decision.samples:
        return "no input is ever called unknown, as the export has no test for it"
    if model.graph.states:
        return "no input is ever called unknown, as the model keeps state"
    return "no input is ever called unknown, as there were too few samples or none: export with --calibrate DATA"


def _confidence(decision: Decision) -> str:
    if decision.op.no_share is not None:
        return "the confidence is the model's own probability of the class, in percent"
    if decision.labelled:
        return f"the confidence is the chance in percent that the class is right, as {decision.labelled:,} samples show"
    return "the confidence is the model's own softmax, which no labelled data has calibrated"


def _events(rule: EventRule) -> str:
    row = f"{rule.smoothing:,} results in a row" if rule.smoothing > 1 else "one result"
    after = f"; the next {rule.hold_off:,} are passed over" * bool(rule.hold_off)
    return f"an event is a new class in {row}, at a confidence of {rule.confidence} or more{after}"
