"""Finding the best model for some data and a board."""

import math
from dataclasses import replace

import msgspec

from mcugen.api.auto.search import Search, WorkerLostError
from mcugen.api.auto.trial import Judge, Limits, Trial
from mcugen.data import DataOptions, Dataset, load_dataset
from mcugen.errors import McugenError, UsageError, install_command
from mcugen.files import PathLike, write_whole
from mcugen.ir.model import Model, Samples
from mcugen.runners.board.fqbn import resolve_board
from mcugen.targets.board import Board
from mcugen.targets.cpus import find_cpu
from mcugen.train.choice import choose
from mcugen.train.families import has_trees, is_table
from mcugen.train.run import Listener, scores_on
from mcugen.train.saving import Destination, architecture_file, latest_file

TABLE_MINUTES, OTHER_MINUTES, MOST_MINUTES = 1.75, 10, 7 * 24 * 60


def search_model(
    data: PathLike | Samples | Dataset,
    output: PathLike | None = None,
    *,
    board: Board | PathLike | None = None,
    target: str | None = None,
    flash_limit: int | None = None,
    ram_limit: int | None = None,
    ms_limit: float | None = None,
    mhz: float | None = None,
    minutes: float | None = None,
    options: DataOptions | None = None,
    seed: int = 0,
    listener: Listener | None = None,
) -> Model:
    """Try the architectures that suit the data, and return the best that fits the board and the limits.

    `training["candidates"]` lists all that were tried, and `training["toml"]` is the winner's architecture. With
    `output`, the model is saved, and its architecture beside it. Ctrl-C returns the best so far.
    """
    limits = _limits(board, target, flash_limit, ram_limit, ms_limit, mhz)
    if seed < 0 or not 0 < (1 if minutes is None else minutes) <= MOST_MINUTES:
        raise UsageError(f"--seed must be 0 or more, and --minutes above 0 and at most {MOST_MINUTES:,}")
    options, listener = options or DataOptions(), listener or Listener()
    sources = [source for source in (data, options.test_data) if source and not isinstance(source, Samples | Dataset)]
    destination = None if output is None else Destination(output, sources)
    dataset = data if isinstance(data, Dataset) else load_dataset(data, options, seed, folds=True)
    for note in (*dataset.notes, *_notes(dataset)):
        listener.on_note(note)
    minutes = minutes or (TABLE_MINUTES if is_table(dataset) else OTHER_MINUTES)
    search = Search(Judge(replace(dataset, test=dataset.validation, notes=()), limits, seed), 60 * minutes)
    stopped = "finished"
    try:
        search.run(lambda trial: listener.on_note(_line(trial)), listener.on_batch)
    except (KeyboardInterrupt, WorkerLostError) as error:
        if not any(trial.model for trial in search.trials):
            raise
        listener.on_note(str(error) or "stopping")
        stopped = "interrupted"
    if search.unfinished and stopped == "finished":
        listener.on_note(f"{search.unfinished} candidates were not finished in time: more --minutes would try them")
    model = _winner(search.trials, dataset, stopped)
    if destination:
        destination.finish(model)
        write_whole({architecture_file(latest_file(destination.path)): model.training["toml"].encode()})
    return model


def _limits(
    board: Board | PathLike | None,
    target: str | None,
    flash: int | None,
    ram: int | None,
    milliseconds: float | None,
    mhz: float | None,
) -> Limits:
    if board is not None and target is not None:
        raise UsageError("--board sets the CPU: pass either --target or --board")
    if not all(each is None or 0 < each < math.inf for each in (flash, ram, milliseconds, mhz)):
        raise UsageError("limits and --mhz must be above 0")
    chosen = None if board is None else resolve_board(board)
    mhz = mhz or (chosen.clock_hz / 1e6 if chosen else None)
    if milliseconds and not (mhz and (chosen or target)):
        raise UsageError("--ms-limit needs --board, or --target and --mhz")
    return Limits(chosen, target and find_cpu(target).name, flash, ram, milliseconds, mhz)


def _notes(data: Dataset) -> list[str]:
    judge = f"{len(data.folds)}-fold cross-validation" if data.folds else f"{len(data.validation):,} validation samples"
    lacks_trees = is_table(data) and not has_trees()
    return [f"choosing by {judge}", *[f"trees are left out, as they need {install_command('trees')}"] * lacks_trees]


def _line(trial: Trial) -> str:
    found = trial.outcome
    score = f"error {found.rmse or 0:.4g}" if found.accuracy is None else f"accuracy {found.accuracy:.2%}"
    return f"{found.name}: {found.problem or score}"


def _winner(trials: list[Trial], data: Dataset, stopped: str) -> Model:
    """Scored on the test part, which nothing has looked at until now."""
    outcomes = [trial.outcome for trial in trials]
    if not (best := choose(outcomes)):
        too_slow = [each for each in outcomes if each.measured]
        nearest = min(too_slow or outcomes, key=lambda each: (each.cycles if too_slow else each.flash) or math.inf)
        raise McugenError(f"no candidate fits; the nearest is {nearest.name}: {nearest.problem}")
    trial = next(trial for trial in trials if trial.outcome is best)
    assert trial.model
    ranked = sorted(outcomes, key=lambda each: (-each.merit, each.flash or math.inf))
    record = {
        "architecture": best.name,
        "candidates": msgspec.to_builtins([replace(each, chosen=each is best) for each in ranked]),
        "toml": f"# {best.name}, as `mcugen train auto` chose it\n{trial.candidate.toml}",
        "test": scores_on(trial.model, data.test) if data.test else None,
        "stopped": stopped,
    }
    return replace(trial.model, training=trial.model.training | record)
