"""Checks the C in one or more places at once, in batches that share this computer's cores."""

import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from mcugen import metrics
from mcugen.ir.numerics import Array
from mcugen.runners.runner import Runner
from mcugen.verify.compare import Failure, Findings, compare_batch, compare_helpers

Progress = Callable[[int, int], None]  # samples done, of how many
BATCH_SECONDS = 0.2
BATCH_ELEMENTS = 1 << 22  # of all the tensors of a batch


@dataclass(frozen=True)
class Check:
    """What one place showed."""

    place: str
    samples: int  # through `calc`
    traced: int  # how many of them also went through `calc_r` and `classify`, and were compared layer by layer
    mismatches: int  # samples with any difference, and helper functions that are wrong
    largest_error: float  # of an output, in stored units
    accuracy: float | None
    failure: Failure | None  # the one at the earliest layer
    score: metrics.Score | None = None  # behind the accuracy, where nothing differs


@dataclass(frozen=True, eq=False)
class Job:
    runner: Runner
    inputs: Array
    thorough: int  # so many of the first samples also go through `calc_r` and `classify`
    trace: bool = True  # and are traced even if their outputs are right


def affordable(runner: Runner, seconds: float, least: int, most: int) -> int:
    """About how many inferences fit the time. It follows the model's size, not a clock, so runs repeat."""
    return int(np.clip(seconds * runner.macs_per_second / runner.code.work, least, most))


def summarize(place: str, batches: Sequence[Findings], samples: int, traced: int, labels: Array | None) -> Check:
    failures = [failure for batch in batches for failure in batch.failures]
    mismatches = len(set().union(*(batch.wrong for batch in batches))) + sum(each.sample is None for each in failures)
    classes = [batch.classes for batch in batches if batch.classes is not None]
    accuracy, score = None, None
    if labels is not None and sum(map(len, classes)) == len(labels):
        accuracy = metrics.accuracy(labels, np.concatenate(classes))
        score = (
            None if mismatches else metrics.score(labels, np.concatenate(classes), batches[0].code.model.class_count)
        )
    first = min(failures, key=lambda each: np.inf if each.layer_index is None else each.layer_index, default=None)
    largest_error = max(batch.largest_error for batch in batches)
    return Check(place, samples, traced, mismatches, largest_error, accuracy, first, score)


class _Checker:
    def __init__(self, job: Job, pool: ThreadPoolExecutor) -> None:
        self.job, self.first_fault = job, len(job.inputs)
        graph = job.runner.code.graph
        size = affordable(job.runner, BATCH_SECONDS, 1, max(1, BATCH_ELEMENTS // sum(map(graph.size, graph.shapes))))
        thorough = min(job.thorough, len(job.inputs))
        starts = [*range(0, thorough, size), *range(thorough, len(job.inputs), size)]
        self.spans = list(map(range, starts, [*starts[1:], len(job.inputs)]))
        self.batches = [pool.submit(self._batch, span) for span in self.spans]
        self.helpers = pool.submit(compare_helpers, job.runner)

    def _batch(self, span: range) -> Findings | None:
        if span.start > self.first_fault:  # a hang would take its time limit in every batch
            return None
        job, thorough = self.job, span.start < self.job.thorough
        inputs = job.inputs[span.start : span.stop]
        findings = compare_batch(job.runner, inputs, span.start, thorough=thorough, trace=thorough and job.trace)
        if findings.faulted:
            self.first_fault = min(self.first_fault, span.start)
        return findings

    def finish(self, labels: Array | None, advance: Callable[[int], None]) -> Check:
        batches, samples = [], 0
        for span, future in zip(self.spans, self.batches, strict=True):
            findings = future.result()
            assert findings  # only batches after a fault are left out
            batches.append(findings)
            samples = max(findings.wrong) + 1 if findings.faulted else span.stop
            advance(samples)
            if findings.faulted:
                break
        traced = min(self.job.thorough, samples) if self.job.trace else 0
        return summarize(self.job.runner.place, [*batches, self.helpers.result()], samples, traced, labels)


def run_checks(jobs: Sequence[Job], labels: Array | None = None, progress: Progress | None = None) -> list[Check]:
    """A job ends at its first crash or hang."""
    total, checks = sum(len(job.inputs) for job in jobs), list[Check]()

    def advance(before: int, samples: int) -> None:
        if progress:
            progress(before + samples, total)

    pool = ThreadPoolExecutor(os.cpu_count())
    try:
        with threadpool_limits(1):
            builds = [job.runner.plain for job in jobs] + [job.runner.traced for job in jobs if job.trace]
            for build in dict.fromkeys(builds):
                pool.submit(build)  # a failed build fails again for the batch that needs it
            checkers = [_Checker(job, pool) for job in jobs]
            for checker in checkers:
                checks.append(checker.finish(labels, functools.partial(advance, sum(each.samples for each in checks))))
    finally:
        for job in jobs:
            job.runner.abandoned.set()
        pool.shutdown(cancel_futures=True)
    return checks
