"""Trying one candidate: whether it fits, and how well it scores on samples that it was not trained on."""

import math
import os
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mcugen.api.bench import bench_export
from mcugen.api.export import Exported, export_model
from mcugen.api.train import train_model
from mcugen.data import Dataset
from mcugen.errors import McugenError
from mcugen.files import scratch_folder
from mcugen.ir.model import Model
from mcugen.targets.board import Board
from mcugen.train.choice import Outcome
from mcugen.train.families import Candidate
from mcugen.train.run import Listener

PROBE_SAMPLES = 64  # a network is sized on so few, before time goes on training it
PACE_SECONDS = 1.0  # of training, after which its pace is known


@dataclass(frozen=True)
class Limits:
    """What the winner must fit. Sizes are bytes."""

    board: Board | None = None
    target: str | None = None
    flash: int | None = None
    ram: int | None = None
    milliseconds: float | None = None
    mhz: float | None = None


@dataclass(frozen=True, eq=False)
class Trial:
    candidate: Candidate  # as it was trained, with any cut in its epochs
    outcome: Outcome
    model: Model | None = None  # only of one that fits
    seconds: float = 0  # that its training took
    was_cut: bool = False


class _TooSlowError(Exception):
    def __init__(self, epochs: int) -> None:
        self.epochs = epochs  # that there is time for


@dataclass(frozen=True, eq=False)
class Judge:
    """What all candidates share. `data` has the validation part in the place of the test part, which is never here."""

    data: Dataset
    limits: Limits
    seed: int

    def try_out(self, candidate: Candidate, seconds: float) -> Trial:
        """A network gets fewer epochs if it would otherwise train for more than `seconds`."""
        with scratch_folder() as folder:
            try:
                return self._try_out(candidate, seconds, Path(folder))
            except McugenError as error:
                return Trial(candidate, Outcome(candidate.name, problem=str(error).replace(folder + os.sep, "")))

    def _try_out(self, candidate: Candidate, seconds: float, folder: Path) -> Trial:
        data, asked = self.data, candidate
        if candidate.is_network and not candidate.teacher:
            few = replace(data, train=data.train.spread(PROBE_SAMPLES), validation=data.validation.spread(8), test=None)
            probe = self._train(candidate.trained(epochs=1, min_steps=0, learning_rate=1e-4), few, folder)
            if (sized := self._size(candidate, probe, folder, is_probe=True)).problem:
                return Trial(candidate, sized)
        start = time.monotonic()
        try:
            model = self._train(candidate, data, folder, _pacer(seconds / (1 + len(data.folds))))
        except _TooSlowError as slow:
            candidate, start = candidate.trained(epochs=slow.epochs, min_steps=0), time.monotonic()
            model = self._train(candidate, data, folder)
        spent = time.monotonic() - start
        if (outcome := self._size(candidate, model, folder)).problem:
            return Trial(candidate, outcome)
        tests = [self._train(candidate, fold, folder).training["test"] for fold in data.folds]
        tests = tests or [model.training["test"]]
        counts = [test["samples"] for test in tests]
        if data.classes:
            outcome = replace(outcome, accuracy=float(np.average([test["accuracy"] for test in tests], weights=counts)))
        else:
            square = np.average([test["rmse"] ** 2 for test in tests], weights=counts)
            outcome = replace(outcome, rmse=math.sqrt(square))
        return Trial(candidate, replace(outcome, samples=sum(counts)), model, spent, candidate is not asked)

    def _train(self, candidate: Candidate, data: Dataset, folder: Path, listener: Listener | None = None) -> Model:
        """From its file, just as a user would repeat it."""
        path = folder / f"{candidate.family}.toml"
        path.write_text(candidate.toml, "utf-8")
        return train_model(path, data, seed=self.seed, listener=listener)

    def _size(self, candidate: Candidate, model: Model, folder: Path, is_probe: bool = False) -> Outcome:
        """An untrained probe says nothing about the precision that will be needed, so it gets the smallest."""
        limits, folder = self.limits, folder / "export"
        lenient: dict[str, Any] = {"precision": "int8", "max_loss": math.inf} if is_probe else {}
        within: dict[str, Any] = {"target": limits.target, "flash_limit": limits.flash, "ram_limit": limits.ram}
        try:
            exported, problem = export_model(model, folder, board=limits.board, **within, **lenient), None
        except McugenError as error:
            cpu, problem = limits.board.cpu if limits.board else limits.target, str(error).partition(";")[0]
            exported = export_model(model, folder, target=cpu, optimize="memory", **lenient)
        if exported.no_room_to_stream:
            problem = "it fits only without nerve_push"
        outcome = _outcome(candidate, exported, limits, problem)
        return self._timed(outcome, folder) if limits.milliseconds and not problem else outcome

    def _timed(self, outcome: Outcome, folder: Path) -> Outcome:
        """A limit is held against the emulator's count with nothing skipped, not against an estimate."""
        limits = self.limits
        measured = bench_export(folder, samples=1, mhz=limits.mhz, board=limits.board)
        if (slowest := measured.worst_milliseconds) is None or limits.milliseconds is None:
            raise McugenError("its time cannot be measured here: `mcugen doctor` names the missing tools")
        over = slowest - limits.milliseconds
        problem = f"it takes up to {slowest:.3g} ms, {over:.3g} ms over the limit" if over > 0 else None
        return replace(outcome, cycles=measured.worst_cycles, milliseconds=slowest, measured=True, problem=problem)


def _outcome(candidate: Candidate, exported: Exported, limits: Limits, problem: str | None) -> Outcome:
    cycles = exported.cycles_estimate
    return Outcome(
        candidate.name,
        precision=exported.precision,
        flash=exported.flash,
        ram=exported.ram,
        cycles=cycles,
        milliseconds=cycles / limits.mhz / 1000 if cycles and limits.mhz else None,
        problem=problem,
    )


def _pacer(seconds: float) -> Listener:
    """Stops a run as soon as it is clear that it would take too long."""
    ends = list[float]()  # of the epochs; the first also took the time of setting up

    def on_epoch(figures: dict[str, float], epochs: int) -> None:
        ends.append(time.monotonic())
        if (spent := ends[-1] - ends[0]) > PACE_SECONDS and len(ends) <= epochs / 3:
            affordable = max(int(seconds * (len(ends) - 1) / spent), 1)
            if affordable < 0.7 * epochs:
                raise _TooSlowError(affordable)

    return Listener(on_epoch=on_epoch)
