"""Checks the C on one or more platforms at once, in batches that share this computer's cores."""

import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from mcugen import metrics
from mcugen.ir.numerics import Array
from mcugen.runners.runner import Runner
from mcugen.toolchain.compilers import describe
from mcugen.verify.compare import compare_batch, compare_helpers
from mcugen.verify.findings import Failure, Findings
from mcugen.verify.stream import compare_stream

Progress = Callable[[int, int], None]  # samples done, of how many
BATCH_SECONDS = 0.2
BATCH_ELEMENTS = 1 << 22  # of all the tensors of a batch


@dataclass(frozen=True)
class Check:
    """What one platform showed."""

    place: str  # the platform's name
    samples: int  # through `calc`
    traced: int  # how many of them also went through the other functions, and were compared layer by layer
    mismatches: int  # samples with any difference, and helper functions that are wrong
    largest_error: float  # of an output, in stored units
    accuracy: float | None
    failure: Failure | None  # the one at the earliest layer
    score: metrics.Score | None = None  # behind the accuracy, where nothing differs
    compiler: str | None = None  # its name and version; None for a real board, which was programmed earlier


@dataclass(frozen=True, eq=False)
class Trial:
    """What one platform is to run."""

    runner: Runner
    inputs: Array
    thorough: int  # so many of the first samples also go through the other functions that run the model
    trace: bool = True  # and are traced even if their outputs are right


def affordable(runner: Runner, seconds: float, least: int, most: int) -> int:
    """About how many inferences fit the time. It follows the model's size, not a clock, so runs repeat."""
    return int(np.clip(seconds * runner.macs_per_second / runner.code.work, least, most))


def summarize(platform: str, batches: Sequence[Findings], samples: int, traced: int, labels: Array | None) -> Check:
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
    return Check(platform, samples, traced, mismatches, largest_error, accuracy, first, score)


class _Checker:
    def __init__(self, trial: Trial, pool: ThreadPoolExecutor) -> None:
        self.trial, self.first_fault = trial, len(trial.inputs)
        graph = trial.runner.code.graph
        size = affordable(trial.runner, BATCH_SECONDS, 1, max(1, BATCH_ELEMENTS // sum(map(graph.size, graph.shapes))))
        thorough = min(trial.thorough, len(trial.inputs))
        starts = [*range(0, thorough, size), *range(thorough, len(trial.inputs), size)]
        starts = [0] if graph.states else starts  # one sequence of calls
        self.spans = list(map(range, starts, [*starts[1:], len(trial.inputs)]))
        self.batches = [pool.submit(self._batch, span) for span in self.spans]
        self.helpers = pool.submit(compare_helpers, trial.runner)
        self.stream = pool.submit(compare_stream, trial.runner.code, trial.runner, trial.inputs, thorough)

    def _batch(self, span: range) -> Findings | None:
        if span.start > self.first_fault:  # a hang would take its time limit in every batch
            return None
        trial, thorough = self.trial, len(range(span.start, min(span.stop, self.trial.thorough)))
        inputs = trial.inputs[span.start : span.stop]
        findings = compare_batch(trial.runner, inputs, span.start, thorough, trace=trial.trace)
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
        traced = min(self.trial.thorough, samples) if self.trial.trace else 0
        others = self.helpers.result(), self.stream.result()
        check = summarize(self.trial.runner.platform, [*batches, *others], samples, traced, labels)
        return replace(check, compiler=describe(self.trial.runner.compiler))


def run_checks(trials: Sequence[Trial], labels: Array | None = None, progress: Progress | None = None) -> list[Check]:
    """A trial ends at its first crash or hang."""
    total, checks = sum(len(trial.inputs) for trial in trials), list[Check]()

    def advance(before: int, samples: int) -> None:
        if progress:
            progress(before + samples, total)

    pool = ThreadPoolExecutor(os.cpu_count())
    try:
        with threadpool_limits(1):
            builds = [trial.runner.plain for trial in trials] + [trial.runner.traced for trial in trials if trial.trace]
            for build in dict.fromkeys(builds):
                pool.submit(build)  # a failed build fails again for the batch that needs it
            checkers = [_Checker(trial, pool) for trial in trials]
            for checker in checkers:
                checks.append(checker.finish(labels, functools.partial(advance, sum(each.samples for each in checks))))
    finally:
        for trial in trials:
            trial.runner.abandoned.set()
        pool.shutdown(cancel_futures=True)
    return checks
