"""Trees as instructions, which is about five times as fast as a table and takes two thirds more flash."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from mcugen.backend.kernels import trees
from mcugen.backend.kernels.tree_listing import LANES, SPLIT_BYTES, Listing, listing, registers
from mcugen.backend.kernels.tree_table import pack
from mcugen.backend.step import Helper, Job, Kernel, Parameters, Routine, Step
from mcugen.backend.storage import Storage, View, narrowest
from mcugen.ir.ops import Trees
from mcugen.ir.splits import Splits
from mcugen.targets.cost import Cost, Work

MOST_SPLITS = 60_000  # whose instructions a conditional branch still spans
LEAST_SPLIT_BYTES = 4
MOST_BYTES, MOST_TALLIES, MOST_CODE = 256, 16, 0xFFFF
PAGE = 255  # thresholds that one byte tells apart
TWIN_BYTES = 240  # of code, beside its tables
SPLIT, FAR_SPLIT = Work(alu=1.25, branch=0.25, load=0.2, load_run=0.2), Work(alu=0.7)
LEAF, BYTE = Work(alu=2, load=0.5, store=0.5, branch=1.6), Work(load=1, load_run=1, alu=3, store=1)


class Page(NamedTuple):
    """A byte that splits compare: an input's stored value less `start`, saturated."""

    feature: int
    start: int
    missing_low: bool  # the byte is then 0
    saturates: bool


@dataclass(frozen=True, eq=False)
class Twin:
    """The same trees as a table. Only the routine holds it, so that it is left out where the assembly is used."""

    walk: trees.Walk


@dataclass(frozen=True)
class Branches(Parameters):
    listing: Listing
    twin: Twin = field(compare=False)
    tallies: int


@dataclass(frozen=True)
class Coded(Parameters):
    pages: dict[int, Page]  # by their place among the bytes
    missing: int
    branches: Routine
    leaves: trees.Leaves
    scoring: trees.Scoring


def offer(job: Job) -> Iterator[Step]:
    op, source, options = job.stage.op, job.stage.inputs[0], job.options
    assert isinstance(op, Trees)
    count, is_wide = len(op.splits.features), job.target.isa == "thumb2"
    most = min(MOST_SPLITS, (options.flash_limit or 1 << 30) // LEAST_SPLIT_BYTES)
    is_wanted = options.optimize == "speed" and not options.constant_time and 0 < count <= most
    if not (is_wanted and source.quant and job.stage.output.quant and (is_wide or job.target.isa == "thumb1")):
        return
    leaves, codes = trees.leaves_of(job, op, MOST_TALLIES if len(op.targets) < 256 else 0)
    first = -(-leaves.tallies // LANES) * LANES
    splits, pages = _paged(op.splits, source, first, len(registers(is_wide, leaves.tallies)[0]))
    if (size := first + len(pages)) > MOST_BYTES or codes.max() > MOST_CODE:
        return
    code = listing(splits, codes, size, leaves.tallies, is_wide)
    table = pack(splits, splits.thresholds.astype(np.int64) + 1, codes)
    nodes, roots = job.constant("nodes", table.nodes), job.constant("roots", narrowest(table.roots))
    twin = Twin(trees.Walk(table, nodes, roots, None, -1, 0, None))
    exact = max(code.bytes, nodes.bytes + roots.bytes + TWIN_BYTES)
    branches = Branches(code, twin, leaves.tallies)
    routine = Routine("branches", branches, 0, ("assembly", "skip_zeros"), f"{job.symbol}_walk", exact)
    parameters = Coded(pages, source.quant.high + source.offset, routine, leaves, trees.scoring_of(job, op))

    visits = trees.typical_visits(op)
    work = visits * (SPLIT if is_wide else SPLIT + FAR_SPLIT) + len(op.targets) * LEAF + len(pages) * BYTE
    work += (
        trees.adding_work(job, op, leaves) + Work(call=2) + len(op.targets) * trees.TREE * (not leaves.tallies) * 0.6
    )
    scratch = [Storage("sums", "int32", len(op.base)), Storage("bytes", "uint8", size)]
    scratch += [Storage("codes", "int16", len(op.targets))] * (not leaves.tallies)
    own = trees.adding_bytes(op, leaves) + sum(
        6 + 14 * page.saturates + 10 * page.missing_low for page in pages.values()
    )
    cost = Cost(work, round(SPLIT_BYTES * visits))
    helpers: tuple[Helper, ...] = ("clamp",) if any(page.saturates for page in pages.values()) else ()
    yield Step(job, "tree_code", "trees as code", parameters, cost, own, 104, helpers, tuple(scratch), skips=True)


def _paged(splits: Splits, source: View, first: int, held: int) -> tuple[Splits, dict[int, Page]]:
    """The same splits on bytes, which are numbered from `first`: by falling use, but the `held` most used last."""
    assert source.quant
    low, high = source.quant.low + source.offset, source.quant.high + source.offset
    bounds, groups = splits.bounds(source.quant) + source.offset, 2 * splits.features + splits.missing_low
    pages, places = list[Page](), np.zeros(len(bounds), np.int64)
    for group in np.unique(groups)[: MOST_BYTES + 1].tolist():
        left = np.flatnonzero(groups == group)
        while len(left) and len(pages) <= MOST_BYTES:
            start = int(bounds[left].min())
            start = 0 if 0 <= start <= bounds[left].max() < PAGE else start
            places[left] = len(pages)
            pages.append(Page(group // 2, start, bool(group % 2), low < start or high > start + PAGE))
            left = left[bounds[left] >= start + PAGE]
    uses = np.bincount(places, splits.sizes, len(pages))  # a split with more below it is met more often
    ranked = np.argsort(-uses, kind="stable")
    order = np.concatenate([ranked[held:], ranked[:held][::-1]])
    features = (first + np.argsort(order)[places]).astype(np.int32)
    thresholds = (bounds - np.array([page.start for page in pages])[places]).astype(np.float32)
    paged = replace(splits, features=features, thresholds=thresholds, missing_low=np.zeros(len(bounds), bool))
    return paged, {first + at: pages[index] for at, index in enumerate(order)}


KERNEL = Kernel("trees as code", (Trees,), offer, epilogue=False)
