"""Which candidate is tried when, on every core and within the time."""

import contextlib
import signal
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from dataclasses import replace
from typing import Any

import loky

from mcugen.api.auto.trial import Judge, Trial
from mcugen.errors import McugenError
from mcugen.train.families import Candidate, families, teacher_for

FIRST_ROUND = 0.55  # of the time; the rest is for training the best again, at greater length
LAST_ROUND = 0.75  # of the time then left, as a run's pace varies
POLL_SECONDS = 0.2
_judge: list[Judge] = []  # in a worker


class WorkerLostError(McugenError):
    pass


def _start_worker(judge: Judge) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent
    _judge.append(judge)


def _try_out(candidate: Candidate, seconds: float) -> Trial:
    return _judge[0].try_out(candidate, seconds)


@contextlib.contextmanager
def _workers(judge: Judge, count: int) -> Iterator[Any]:
    """loky's, as multiprocessing's would run a caller's unguarded script again."""
    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    pool = loky.ProcessPoolExecutor(count, initializer=_start_worker, initargs=(judge,), env=one_thread)
    try:
        yield pool
    except BrokenExecutor as error:
        raise WorkerLostError("a training process was killed, most likely for want of memory") from error
    finally:
        pool.shutdown(kill_workers=True)


class Search:
    """Small candidates go first. A family goes on with fewer bits at a size that does not fit, or else ends."""

    def __init__(self, judge: Judge, seconds: float) -> None:
        self.judge, self.seconds, self.trials = judge, seconds, list[Trial]()
        sizes = {each: rung / len(family) for family in families(judge.data) for rung, each in enumerate(family)}
        self._waiting = sorted(sizes, key=sizes.__getitem__)
        self._cores = min(loky.cpu_count(), len(self._waiting))
        self._start = time.monotonic()
        self._running: dict[Future[Trial], Candidate] = {}

    @property
    def unfinished(self) -> int:
        return len(self._waiting) + len(self._running)

    @property
    def _left(self) -> float:
        return self._start + self.seconds - time.monotonic()

    def run(self, on_trial: Callable[[Trial], None], on_progress: Callable[[float], None]) -> None:
        """Until all are tried, or the time is up and one fits."""
        share = FIRST_ROUND * self.seconds * self._cores / len(self._waiting)
        with _workers(self.judge, self._cores) as pool:
            self._drain(pool, share, on_trial, on_progress)
            if not self.unfinished:
                self._waiting = self._second_chances()
                self._drain(pool, LAST_ROUND * self._left, on_trial, on_progress)

    def _drain(
        self, pool: Any, seconds: float, on_trial: Callable[[Trial], None], on_progress: Callable[[float], None]
    ) -> None:
        while self.unfinished and (self._left > 0 or not any(trial.model for trial in self.trials)):
            while self._waiting and len(self._running) < self._cores:
                self._running[pool.submit(_try_out, self._waiting[0], seconds)] = self._waiting[0]
                del self._waiting[0]
            for future in wait(self._running, POLL_SECONDS, FIRST_COMPLETED).done:
                del self._running[future]
                self._record(future.result())
                on_trial(self.trials[-1])
            on_progress(max(1 - self._left / self.seconds, len(self.trials) / (len(self.trials) + self.unfinished)))

    def _record(self, trial: Trial) -> None:
        self.trials.append(trial)
        if trial.model or trial.outcome.flash is None:
            return
        family, fewer = trial.candidate.family, trial.candidate.with_fewer_bits()
        larger = [each for each in self._waiting if each.family == family and not each.bits]
        self._waiting = [*filter(None, [fewer]), *(each for each in self._waiting if each not in larger)]

    def _second_chances(self) -> list[Candidate]:
        """The best networks again: with a teacher if the limits kept them small, for longer if time did."""
        networks = [trial for trial in self.trials if trial.model and trial.candidate.is_network]
        networks.sort(key=lambda trial: -trial.outcome.merit)
        is_cramped = any(trial.outcome.flash and not trial.model for trial in self.trials if trial.candidate.is_network)
        again = []
        if networks and is_cramped and (teacher := teacher_for(self.judge.data)):
            again.append(networks[0].candidate.trained(teacher=teacher))
        for trial in (trial for trial in networks[: self._cores - len(again)] if trial.was_cut):
            epochs = trial.candidate.design["training"]["epochs"]
            affordable = int(epochs * LAST_ROUND * self._left / (1 + len(self.judge.data.folds)) / trial.seconds)
            if affordable > 1.3 * epochs:
                longer = replace(trial.candidate, size=f"{trial.candidate.size} for {affordable:,} epochs")
                again.append(longer.trained(epochs=affordable))
        return again
