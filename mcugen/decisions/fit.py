"""A classifier's Decision, from its graph as the C computes it and from samples of what it knows."""

import math
from dataclasses import dataclass, replace

import numpy as np

from mcugen.decisions.probes import FLOAT_LEVELS, Known, fit_probe, inner_tensor, input_tensor
from mcugen.ir import interpreter
from mcugen.ir.decision import Decision
from mcugen.ir.graph import Graph
from mcugen.ir.model import Model
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Decide, Softmax
from mcugen.ir.ops.decide import MOST_CLASSES, UNKNOWN
from mcugen.ir.probe import MOST_LEVEL

UNKNOWN_SHARE = 0.03
LEAST_SAMPLES = 16
DRIFT = 1.5  # a log's later stretches lie further from its earlier ones than those do from each other
PLAIN_STEP = 1 / 256  # of float scores, where there are no samples
SHARPENINGS = np.geomspace(1 / 16, 16, 129)  # that are tried, as inverse temperatures
PRIOR_SPREAD = 0.7  # of their logarithm, which keeps a small set near the model's own softmax
RIVALS = 16  # the classes that count in that search


@dataclass(frozen=True, eq=False)
class Evidence:
    """Inputs in natural units that are like the training data."""

    x: Array
    held_out: int = 0  # so many of the first were not trained on
    labels: Array | None = None  # of the first ones, which set the confidence


def may_decide(model: Model) -> bool:
    """Whether its one output is, or may well be, one row of scores."""
    graph = model.graph
    if len(graph.outputs) > 1 or model.task == "regression" or model.alarm or graph.outputs[0].scaling:
        return False
    scores = graph.tensors[graph.scores]
    is_row = scores.size == max(scores.shape) <= MOST_CLASSES and scores.dtype != "int32"
    return is_row and (model.classifies or scores.size > 1)


def fit_decisions(model: Model, evidence: Evidence | None, share: float, knows_silence: bool) -> list[Decision]:
    """The best first, and then ones that take less memory. `knows_silence`: scores below 0 mean no class."""
    graph = model.graph
    plain = _plain(graph, knows_silence)
    if not evidence or len(evidence.x) < LEAST_SAMPLES or graph.states:
        return [Decision(op=plain, tensors=(graph.scores,))]
    # A forest is sure of what it was trained on, so only other samples show what is usual in its scores.
    trusts_scores = evidence.held_out or not graph.scores_are_probabilities
    probed = [input_tensor(model), inner_tensor(graph) if trusts_scores else None]
    names = [name for name in dict.fromkeys(probed) if name and share]
    names = [name for name in names if graph.tensors[name].dtype != "int32"]
    with np.errstate(all="ignore"):
        found = interpreter.tensors(graph, interpreter.quantize_input(graph, evidence.x), {graph.scores, *names})
    rows = {name: values.reshape(len(values), -1) for name, values in found.items()}
    scores = rows[graph.scores]
    step = min(float(np.abs(scores[np.isfinite(scores)], dtype=float).max(initial=0)) / FLOAT_LEVELS, 1e30)
    if plain.step and step > plain.step:
        plain = replace(plain, step=step, sharpness=plain.sharpness * step / plain.step)
    known, each = Known(plain.best(scores), evidence.held_out, model.class_count), share / (len(names) + 1)
    reading = model.reading
    margin = DRIFT if reading.window or reading.clock or reading.recording else 1
    if share and trusts_scores and plain.floor is None and scores.shape[1] > 1:
        usual = float(np.median(tops := plain.top(scores)))
        floor = usual - margin * known.limit(usual - tops, each)
        plain = replace(plain, floor=math.floor(max(floor, -MOST_LEVEL - 1)))
    probes = [fit_probe(model, name, rows[name], known, each, margin) for name in names]

    labelled = 0 if evidence.labels is None or plain.no_share is not None else len(evidence.labels)

    def decision(count: int) -> Decision:
        op, tensors = replace(plain, probes=tuple(probes[:count])), (graph.scores, *names[:count])
        answers = op.forward([rows[name].T for name in tensors])[0]
        if evidence.labels is not None and op.no_share is None:
            fair = np.flatnonzero(answers[: len(evidence.labels)] != UNKNOWN)
            op = _calibrated(op, scores[fair], answers[fair] == evidence.labels[fair])
        aim = share * bool(count or op.floor is not None)
        judged = answers[: evidence.held_out or None]
        found = Decision(op=op, tensors=tensors, unknown_share=aim, labelled=labelled)
        return replace(found, samples=len(judged), unknown=int(np.sum(judged == UNKNOWN)))

    return [decision(count) for count in range(len(names), -1, -1)]


def _plain(graph: Graph, knows_silence: bool) -> Decide:
    """The model's own softmax, or its own probabilities."""
    quant, is_lone = graph.quants.get(graph.scores), graph.size(graph.scores) == 1
    beta = math.prod(op.beta for op in graph.tail(graph.outputs[0].tensor) if isinstance(op, Softmax))
    zero = quant.zero_point if quant else 0
    return Decide(
        sharpness=beta * (quant.scale if quant else PLAIN_STEP),
        step=None if quant else PLAIN_STEP,
        rival=zero if is_lone or knows_silence else None,
        floor=min(zero + 1, MOST_LEVEL) if knows_silence else None,
        no_share=zero if graph.scores_are_probabilities and not is_lone else None,
    )


def _calibrated(op: Decide, scores: Array, right: Array) -> Decide:
    """With the temperature at which the confidence best predicts whether the answer is right."""
    gaps = np.sort(op.gaps(scores), axis=1)[:, 1:RIVALS] * op.sharpness
    losses = np.square(np.log(SHARPENINGS) / PRIOR_SPREAD) / 2
    for at, sharpening in enumerate(SHARPENINGS):
        against = np.exp(-sharpening * gaps).sum(axis=1) + 1e-3  # a wrong label is not worth more than that
        losses[at] += np.log1p(against).sum() - np.log(against[~right]).sum()
    return replace(op, sharpness=op.sharpness * float(SHARPENINGS[losses.argmin()]))
