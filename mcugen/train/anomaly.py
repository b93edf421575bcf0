"""A detector of anomalies, learnt from normal samples alone and in the very integers that the C computes.

Its score joins two distances: to the nearest of some typical samples, along axes in which their clusters are round,
which finds broken relations and gaps; and to the middle of all, which finds what is extreme in many values at once.
"""

import math
from dataclasses import replace

import numpy as np

from mcugen import limits
from mcugen.data import digests
from mcugen.data.pool import Pool
from mcugen.data.split import is_serial
from mcugen.decisions.thresholds import stretches, upper_limit
from mcugen.ir import interpreter, ops
from mcugen.ir.decision import Alarm
from mcugen.ir.graph import INPUT, Graph, Node
from mcugen.ir.model import Head, Model, Samples, Source
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.ops.nearest import MOST_GAP, MOST_SQUARE
from mcugen.quantize.weights import quantize_layer
from mcugen.train.anomaly_front import front_of, squashed_front
from mcugen.train.calibration import HELD_OUT

CLASSES = ("normal", "anomalous")
FOLDS, MOST_FITTED, MOST_STORED = 5, 5000, 100
MOST_CENTERS, CENTER_VALUES, SAMPLES_PER_CENTER = 64, 2048, 4  # so the centers take at most 4 KB, unless they are wide
MOST_CLUSTERS, SAMPLES_PER_CLUSTER, ROUNDS = 8, 20, 12
CAUTION = 1.65  # standard errors, so that the stated rate holds for 19 sets in 20
DRIFTING = 6  # times the squared distance within a stretch; the distance to the middle then counts double
LOG_MARGIN = 1.15  # a log's rows are not independent, and its next stretch may wander further than any so far
SHRINKAGE = 0.1  # of the mean variance, which each axis gains
MIDDLE_WEIGHT = 2.0  # of the distance to the middle against that to the nearest, each as a share of its usual size
USUAL_DISTANCE = 128  # levels, to the nearest center; the score saturates some 150 times as far out
WHITENED = Quant("int16", 1.0, 0)


def train_detector(pool: Pool, false_alarms: float, seed: int) -> Model:
    """`false_alarms` is a share. The threshold comes from each sample's score in a detector that never saw it."""
    front, random = front_of(pool), np.random.default_rng(seed)
    rows, is_log = _rows(front, pool.x), pool.x.ndim == 2 and is_serial(pool)
    if drifts := is_log and _drifts(rows, random):
        rows = _rows(front := squashed_front(pool), pool.x)
    quant, folds, scores = front.quants[front.output], _folds(pool, random), np.zeros(len(rows))
    for held in (folds == fold for fold in np.unique(folds)):
        trial = Graph.chain(rows.shape[1:], _layers(rows[~held], INPUT, quant, drifts, random), quant)
        scores[held] = interpreter.run(trial, rows[held])[0][:, 0]
    limit = upper_limit(scores, false_alarms, CAUTION) * (LOG_MARGIN if is_log else 1)
    threshold = int(np.clip(math.ceil(limit), 1, MOST_GAP - 1))
    *layers, last = _layers(rows, front.output, quant, drifts, random)
    last = Node.of(last.name, last.op, last.inputs, Quant("int16", float(np.float32(1 / threshold)), threshold))
    alarm = Alarm(false_alarms, len(scores), int(np.sum(scores > threshold)), pool.names)
    return Model(
        front.ending_with([*front.nodes, *layers, last]),
        (Source(reading=pool.reading),),
        (Head("classification", CLASSES, alarm),),
        Samples(pool.x if pool.kind == "sound" else pool.x.astype(np.float32, copy=False)).spread(MOST_STORED),
        {"architecture": "anomaly", "seed": seed, "stopped": "finished", HELD_OUT: 0},
    )


def _rows(front: Graph, x: Array) -> Array:
    return interpreter.run(front, interpreter.quantize_input(front, x))[0]


def _drifts(rows: Array, random: np.random.Generator) -> bool:
    """Whether a log's stretches lie far from each other, so that its fine structure says little of the next."""
    values = Samples(rows).spread(MOST_FITTED).x.astype(np.float64)
    count = min(len(values) // SAMPLES_PER_CLUSTER, MOST_CENTERS)
    within, between = (np.square(_residuals(values, count, apart, random)).mean() for apart in (False, True))
    return bool(between > DRIFTING * within)


def _residuals(values: Array, count: int, apart: bool, random: np.random.Generator) -> Array:
    """From each sample to the nearest of so many centers; with `apart`, of those of the other stretches."""
    folds, found = np.arange(len(values)) * FOLDS // len(values) * apart, values.copy()
    for held in (folds == fold for fold in np.unique(folds)):
        others = values[~held] if apart else values
        centers = _means(others, _clusters(others, count, random))
        found[held] -= centers[_nearest(values[held], centers)]
    return found


def _folds(pool: Pool, random: np.random.Generator) -> Array:
    """As new data differs from the old: by recording, by stretches of a log, or else by sample."""
    labels = np.zeros(len(pool.x), np.int64) if pool.y is None else pool.y
    if pool.recordings is not None and len(kinds := np.unique(pool.recordings)) >= FOLDS:
        return np.asarray(random.permutation(len(kinds))[np.searchsorted(kinds, pool.recordings)] % FOLDS)
    if (pool.x.ndim == 4 and pool.x.shape[1] == 1) or is_serial(pool):  # windows overlap, even if given as arrays
        folds = stretches(labels, FOLDS)
        return folds if np.ptp(folds) else stretches(0 * labels, FOLDS)
    kinds, twins = np.unique(digests.identities(pool), return_inverse=True)
    return np.asarray(random.permutation(len(kinds))[twins] % FOLDS)


def _layers(rows: Array, source: str, quant: Quant, drifts: bool, random: np.random.Generator) -> list[Node]:
    """For these rows of the front, which are integers of `quant`."""
    rows, nodes = Samples(rows).spread(MOST_FITTED).x, []
    values, width = rows.astype(np.float64), rows.shape[1]
    middle, axes, lengths = values.mean(axis=0), np.eye(width), np.ones(width)
    values -= middle
    if whitens := width <= limits.WHITENED_VALUES:
        count = min(len(values) // SAMPLES_PER_CLUSTER, MOST_CLUSTERS)
        within = _residuals(values, count, drifts, random)
        variances, axes = np.linalg.eigh(within.T @ within / len(values))
        lengths = np.sqrt(np.maximum(variances, 0) + SHRINKAGE * variances.mean() + 1e-4 * values.var() + 1)
    round_values = values @ axes / lengths if whitens else values
    count = min(len(values) // SAMPLES_PER_CENTER, MOST_CENTERS, max(CENTER_VALUES // width, MOST_CLUSTERS))
    members = _clusters(round_values, count, random)
    left = np.square(round_values - _means(round_values, members)[members]).sum() / max(len(values) - count, 1)
    left = np.square(_residuals(round_values, count, True, random)).sum(axis=1).mean() if drifts else left
    left += 1e-4 * np.square(round_values).sum(axis=1).mean() + 1e-9
    # pull * x² + (x - c)² is (1 + pull) * (x - c / (1 + pull))² and a penalty, so one distance serves for both.
    pulls = MIDDLE_WEIGHT * (1 + drifts) * left * np.square(lengths) / (np.square(values).sum(axis=1).mean() + 1)
    if whitens:
        weight = (axes / lengths * np.sqrt(1 + pulls)).T * USUAL_DISTANCE / math.sqrt(left)
        layer = ops.Dense(weight=(weight / quant.scale).astype(np.float32), bias=(-weight @ middle).astype(np.float32))
        nodes.append(Node.of("whitening", quantize_layer(layer, quant, WHITENED), [source], WHITENED))
        rows = interpreter.run(Graph.chain((width,), [replace(nodes[0], inputs=(INPUT,))], quant), rows)[0]
    means = _means(rows.astype(np.float64), members)
    penalties = np.minimum(np.square(means) @ (pulls / np.square(1 + pulls)), MOST_SQUARE)
    op = ops.Nearest(centers=np.rint(means / (1 + pulls)).astype(np.int16), penalties=penalties.astype(np.int32))
    return [*nodes, Node.of("score", op, [nodes[0].name if nodes else source], WHITENED)]


def _clusters(values: Array, count: int, random: np.random.Generator) -> Array:
    """By k-means: each sample's cluster, of at most so many and at least one."""
    centers = values[random.permutation(len(values))[: max(count, 1)]]
    for _ in range(ROUNDS):
        centers = _means(values, members := np.unique(_nearest(values, centers), return_inverse=True)[1])
    return members


def _nearest(values: Array, centers: Array) -> Array:
    return np.asarray((np.square(centers).sum(axis=1) - 2 * values @ centers.T).argmin(axis=1))


def _means(values: Array, members: Array) -> Array:
    masks = members == np.arange(members.max() + 1)[:, None]
    return np.asarray(masks @ values / masks.sum(axis=1, keepdims=True))
