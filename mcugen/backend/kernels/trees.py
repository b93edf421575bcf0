"""Trees: walk each to a leaf, add up the leaves, and round the sums."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mcugen.backend.kernels.tree_table import TreeTable, pack
from mcugen.backend.step import Helper, Job, Kernel, Parameters, Routine, Step
from mcugen.backend.storage import Storage, View, narrowest
from mcugen.ir.numerics import Array
from mcugen.ir.ops.trees import FAINTEST, LOG_BITS, LOG_STEPS, Trees
from mcugen.ir.ranking import MISSING_KEY
from mcugen.targets.cost import Cost, Work

SPLIT = Work(load=4, load_run=2, alu=8.5, branch=1.5, spill=1.2)
KEY, TREE = Work(load=1, alu=6, branch=1), Work(load=3, load_run=2, store=1, alu=7, branch=2, spill=4)
TERM, FLOAT_TERM = Work(load=2, load_run=1, store=1, alu=3), Work(load=2, store=1, alu=2, float_mac=1)
RESULT, SHARE = Work(load=1, store=2, alu=9, branch=2), Work(load=27, load_run=27, alu=210, branch=60)
ON_AVR, ON_LARGE_AVR = 1.25, 3.4  # times the work, where offsets take two registers, and where they take four
UNROLLED_TERMS = 8
MOST_TALLIES, MOST_TERMS = 64, 32


@dataclass(frozen=True)
class Leaves(Parameters):
    """What a leaf's code stands for."""

    rows: Storage | None  # None: the code is the value, less `least`
    least: int
    width: int
    targets: Storage | int  # for each tree
    tallies: int  # the rows, where each one's hits are counted and multiplied at the end; else 0
    terms: list[list[tuple[int, int]]] | None = None  # where they are few: for each result, its codes and values


@dataclass(frozen=True)
class Scoring(Parameters):
    """From sums to results."""

    base: Storage | int | float
    log_steps: Storage | None  # of a softmax
    saturates: bool
    keeps_best: bool
    log_bits: int = LOG_BITS
    faintest: int = FAINTEST

    @property
    def helpers(self) -> tuple[Helper, ...]:
        return ("clamp",) if self.saturates else ()


@dataclass(frozen=True)
class Walk(Parameters):
    table: TreeTable
    nodes: Storage
    roots: Storage
    cuts: Storage | None  # for floats, the keys that thresholds index
    least: int  # for integers, the stored value of threshold 0
    missing: int  # the stored value or key that stands for none
    key: Routine | None


@dataclass(frozen=True)
class Packed(Parameters):
    walk: Walk
    leaves: Leaves
    scoring: Scoring


def offer(job: Job) -> Iterator[Step]:
    op, source, result = job.stage.op, job.stage.inputs[0], job.stage.output
    assert isinstance(op, Trees)
    (leaves, codes), scoring = leaves_of(job, op), scoring_of(job, op)
    thresholds, cuts, least = _thresholds(op, source)
    table = pack(op.splits, thresholds, codes)
    missing = source.quant.high + source.offset if source.quant else MISSING_KEY
    nodes, roots = job.constant("nodes", table.nodes), job.constant("roots", narrowest(table.roots))
    keys, key = (None, None) if cuts is None else (job.constant("cuts", cuts), Routine("float_key", code_bytes=40))
    parameters = Packed(Walk(table, nodes, roots, keys, least, missing, key), leaves, scoring)

    trees, skips = len(op.targets), not job.options.constant_time
    visits = typical_visits(op) if skips else 1.2 * trees * table.depth
    work = visits * (SPLIT + KEY if key else SPLIT) + trees * TREE + adding_work(job, op, leaves)
    read = visits * (table.head_bytes + 1) + trees * (3 if leaves.tallies else 2 + 2 * op.width)
    slowdown = 1 if job.target.has("words") else ON_AVR if nodes.size < 1 << 15 else ON_LARGE_AVR
    cost = Cost(work * slowdown, 120, read, load_bytes=1)
    scratch = [Storage("sums", "int32" if result.quant else "float32", result.size)]
    scratch += [Storage("tallies", "uint8" if trees < 256 else "int32", leaves.tallies)] * bool(leaves.tallies)
    code_bytes = 130 + adding_bytes(op, leaves) + 60 * bool(table.missing.bits or key)
    helpers: tuple[Helper, ...] = ("skip_zeros",) if skips else ()
    yield Step(job, "trees", "packed trees", parameters, cost, code_bytes, 72, helpers, tuple(scratch), skips)


def adding_work(job: Job, op: Trees, leaves: Leaves) -> Work:
    """From the leaves' codes to the results."""
    terms, each = (leaves.tallies or len(op.targets)) * op.width, TERM if job.stage.output.quant else FLOAT_TERM
    terms = sum(map(len, leaves.terms)) // 2 if leaves.terms else terms
    return terms * each + len(op.base) * (SHARE if op.softmax else RESULT)


def adding_bytes(op: Trees, leaves: Leaves) -> int:
    terms = sum(len(each) + 1 for each in leaves.terms) if leaves.terms else 2 * min(op.width, UNROLLED_TERMS)
    return 200 + 8 * terms + (200 if op.softmax else 20 * min(len(op.base), UNROLLED_TERMS))


def typical_visits(op: Trees) -> float:
    """Without samples: between a walk that tosses coins, and one that finds each leaf as often."""
    if op.visits is not None:
        return op.visits
    depths, by_tree = op.splits.ends[2], op.splits.by_tree
    chances = (0.5**depths, np.ones(len(depths)))
    return float(sum((by_tree(np.add, each * depths) / by_tree(np.add, each)).sum() for each in chances) / 2)


def _thresholds(op: Trees, source: View) -> tuple[Array, Array | None, int]:
    """As numbers from 0, which all values pass; with the keys that they index, or else the value of 0."""
    bounds = op.splits.bounds(source.quant)
    if not source.quant:
        cuts, places = np.unique(np.append(bounds, np.int32(-MISSING_KEY)), return_inverse=True)
        return places[:-1], cuts, 0
    inner = op.splits.children[op.splits.children >= 0]
    jumps = len(np.unique(np.append(inner, op.splits.roots))) < len(inner) + len(op.targets)
    least = source.quant.low - 1 if jumps else min(int(bounds.min(initial=0)), 0)
    return bounds - least, None, least + source.offset


def leaves_of(job: Job, op: Trees, most_tallies: int = MOST_TALLIES) -> tuple[Leaves, Array]:
    """And each leaf's code."""
    targets = job.constant("targets", narrowest(op.targets)) if np.ptp(op.targets) else int(op.targets[0])
    is_integer = op.leaves.dtype.kind == "i"
    if is_integer and op.width == 1:
        least = int(op.leaves.min())
        return Leaves(None, least, 1, targets, 0), op.leaves[:, 0].astype(np.int64) - least
    whole = np.ascontiguousarray(op.leaves).view(f"V{4 * op.width}").ravel()
    _, firsts, codes = np.unique(whole, return_index=True, return_inverse=True)
    rows = op.leaves[firsts]
    if is_integer:
        rows = rows.astype(np.uint16) if 0 <= rows.min() < 1 << 15 <= rows.max() < 1 << 16 else narrowest(rows)
    counts = is_integer and op.aggregate == "sum" and not np.ptp(op.targets)
    tallies = len(rows) if counts and len(rows) <= min(most_tallies, max(len(op.targets), op.width)) else 0
    if tallies and op.width == len(op.base) and np.count_nonzero(rows) <= MOST_TERMS and op.width <= MOST_TERMS:
        terms = [[(code, value) for code, value in enumerate(column) if value] for column in rows.T.tolist()]
        return Leaves(None, 0, op.width, targets, tallies, terms), codes
    return Leaves(job.constant("leaves", rows), 0, op.width, targets, tallies), codes


def scoring_of(job: Job, op: Trees) -> Scoring:
    quant = job.stage.output.quant
    if not quant:
        return Scoring(job.constant("base", op.base) if op.base.any() else 0, None, False, False)
    half = 0 if op.softmax else 1 << op.shift >> 1
    base = job.constant("base", narrowest(op.base + half)) if np.ptp(op.base) else int(op.base[0]) + half
    ends = ((op.sum_bounds + half) >> op.shift) + quant.zero_point
    saturates = op.softmax or bool(ends.min() < quant.low or ends.max() > quant.high)
    keeps_best = op.keeps_best and len(op.base) > 1 and (saturates or op.shift > 0)
    return Scoring(base, job.constant("log_steps", LOG_STEPS) if op.softmax else None, saturates, keeps_best)


KERNEL = Kernel("trees", (Trees,), offer, epilogue=False)
