"""Proving that exported C gives the same results as Python."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, get_args

from threadpoolctl import threadpool_limits

from mcugen.api.inference import infer
from mcugen.data import DataOptions
from mcugen.data.fitting import fit_source
from mcugen.data.numbered import Data
from mcugen.errors import McugenError, UsageError
from mcugen.files import PathLike, scratch_folder
from mcugen.ir import interpreter
from mcugen.ir.model import Model, Samples
from mcugen.ir.numerics import Array
from mcugen.metrics import Score, score
from mcugen.quantize.quality import compare, scores_lower
from mcugen.runners.board import required_board
from mcugen.runners.code import Code
from mcugen.runners.emulators import emulated_cpu, open_emulator
from mcugen.runners.host import HostRunner
from mcugen.runners.runner import Build, Emulator, Runner
from mcugen.store.export_folder import Export, read_export
from mcugen.store.owned_files import digest
from mcugen.targets.board import Board
from mcugen.toolchain.process import MissingToolError
from mcugen.verify.board import compare_board, firmware_compiler, open_board
from mcugen.verify.check import Check, Progress, Trial, affordable, run_checks, summarize
from mcugen.verify.edits import changed_constant, original_source
from mcugen.verify.footprint import notes_on_bounds
from mcugen.verify.probes import probe_inputs
from mcugen.verify.reference import TOLERANCE, inexact_tensors

Platform = Literal["host", "emulator", "board"]

# Seconds of inferences that get every check, and the least and most samples that this may come to.
HOST_SHARE, EMULATOR_SHARE, ASKED_EMULATOR_SHARE = (0.15, 32, 1000), (0.1, 4, 64), (0.5, 4, 256)
BOARD_SAMPLES = 32
LONG_RUN_MACS = 1e9


@dataclass(frozen=True)
class Verification:
    """The totals are those of the platform with the most; `checks` has each platform's own."""

    passed: bool
    samples: int
    mismatches: int
    accuracy: float | None  # of the C's classes on labelled data, 0 to 1
    layer: str | None  # the first that differs
    tolerance: float  # relative; 0 for integers, which must be the same bytes
    checks: tuple[Check, ...]
    notes: tuple[str, ...]
    score: Score | None = None  # the accuracy with its interval, baseline and figures by class
    float_score: Score | None = None  # of the model that mcugen quantised, on the same labelled data
    mae: float | None = None  # of a regression that mcugen quantised: for the output where it grew most
    float_mae: float | None = None
    collapse: str | None = None  # what the integers lose against the float model, if that fails the check


def verify_export(
    folder: PathLike,
    data: Data | None = None,
    *,
    on: Platform | Collection[Platform] = (),
    samples: int | None = None,
    cpu: str | None = None,
    level: str = "-O2",
    sanitize: bool = False,
    board: Board | PathLike | None = None,
    port: str | None = None,
    emulate: bool = False,
    options: DataOptions | None = None,
    progress: Progress | None = None,
) -> Verification:
    """Run every public function of the C on the data, or else on stored samples, noise and extremes.

    By default it runs on the host, and the first samples in the emulator too if the export is tuned for a CPU.
    A platform that is named in `on` gets all the data. On labelled data, integers that collapse against their float
    model fail too. A failure is a result; a missing compiler or emulator is an exception.
    """
    asked = _asked_platforms(on, cpu, sanitize, bool(board or port or emulate))
    export = read_export(folder)
    code, build = Code.of(export), Build(level, sanitize=sanitize)
    scope = _Scope(code, data, samples, options)
    with (
        scratch_folder() as scratch,
        threadpool_limits(1),
        ThreadPoolExecutor(1) as beside,
    ):
        float_score = beside.submit(_score, export.float_model, scope.labelled)
        trials = []
        if "host" in asked or not asked:
            trials.append(scope.trial(HostRunner(code, Path(scratch, "host"), scope.host_build(build)), HOST_SHARE))
        if "emulator" in asked or (not asked and (cpu or code.plan.target.is_tuned)):
            trials += scope.emulator_trials(Path(scratch, "chip"), build, cpu, asked=bool(asked))
        elif code.plan.target.is_tuned and not code.plan.target.emulation.optional and "board" not in asked:
            scope.notes.append(f"the tuned {code.plan.cpu} loops were not run: the host runs their plain C twins")
        elif export.board and not code.plan.target.is_tuned and "board" not in asked:
            scope.notes.append(f"the CPU of {export.board} cannot be emulated: the host ran the same portable C")
        checks = run_checks(trials, scope.labels, progress)
        for trial, check in zip(trials, checks, strict=True):
            if isinstance(trial.runner, Emulator) and not check.mismatches:
                scope.notes += notes_on_bounds(trial.runner)
    if "board" in asked:
        checks.append(_check_board(export, scope, board, port, emulate, progress))
    if digest(source := code.files[f"{code.name}.c"]) != export.source_digest:
        scope.notes.append(f"{export.source.name} was edited after the export")
        if (original := original_source(export)) is None:
            scope.notes.append("its constants were not compared with the model's, as another mcugen version wrote it")
        elif failure := changed_constant(export, original, source):
            checks.append(Check("source file", 0, 0, 1, 0.0, None, failure))
    return _judged(_verification(code, checks, scope.notes), export, scope.labelled, float_score.result())


def _score(model: Model | None, labelled: Samples | None) -> Score | None:
    """Of the first output that has class labels."""
    if model and labelled:
        for alone, y in zip(model.by_output(), labelled.labels, strict=False):
            if y is not None and y.ndim == 1:
                return score(y, infer(alone, labelled.x)[0].indices, alone.class_count)
    return None


def _judged(result: Verification, export: Export, labelled: Samples | None, before: Score | None) -> Verification:
    """Equal bytes are not enough. Where the C equals Python, the interpreter's results stand for the C's."""
    if labelled is None or not result.passed:
        return result
    if after := result.score or _score(export.model, labelled):  # with several outputs, the C does not classify
        result = replace(result, score=after, accuracy=after.accuracy, float_score=before)
    if (original := export.float_model) is None:
        notes = ("this export keeps no float model to compare with: export it again",) * bool(export.layer_errors)
        return replace(result, notes=result.notes + notes)
    if len(original.heads) == 1 and before and after and not scores_lower(after, before, export.max_loss):
        return result  # running the integers again is the slow part, and only a lower score calls for it
    quality = compare(original, export.model.graph, labelled, earlier=export.quality)
    collapse = quality.collapse(export.max_loss)
    scored = next((each for each in quality.by_output if each.mae_after is not None), quality)
    return replace(result, passed=not collapse, mae=scored.mae_after, float_mae=scored.mae_before, collapse=collapse)


def _asked_platforms(
    on: Platform | Collection[Platform], cpu: str | None, sanitize: bool, names_board: bool
) -> set[str]:
    platforms: set[str] = {on} if isinstance(on, str) else set(on)
    if unknown := platforms - set(get_args(Platform)):
        raise UsageError(f"cannot verify on {min(unknown)!r}: choose from {', '.join(get_args(Platform))}")
    platforms = platforms or ({"board"} if names_board else platforms)
    for given, option, platform in (
        (names_board, "--board, --port and --emulate need", "board"),
        (cpu, "--cpu needs", "emulator"),
        (sanitize, "--sanitize needs", "host"),
    ):
        if given and platforms and platform not in platforms:
            raise UsageError(f"{option} --on {platform}")
    return platforms


class _Scope:
    """Which inputs each platform gets, and what the user should know about that."""

    def __init__(self, code: Code, data: Data | None, samples: int | None, options: DataOptions | None) -> None:
        if samples is not None and samples < 1:
            raise UsageError("--samples must be at least 1")
        self.code, self.count, self.notes = code, samples, list[str]()
        self.data: Array | None = None
        self.labelled: Samples | None = None
        self.labels: Array | None = None  # class indices
        if data is not None:
            fitted = fit_source(data, code.model, "test", options)
            given = fitted.samples.take(slice(samples))
            self.data, self.notes = interpreter.quantize_input(code.graph, given.x), list(fitted.notes)
            if given.is_labelled:
                self.labelled, self.labels = given, given.y if given.y is not None and given.y.ndim == 1 else None

    def inputs(self, usual: int) -> Array:
        return probe_inputs(self.code.model, self.count or usual) if self.data is None else self.data

    def host_build(self, build: Build) -> Build:
        """The twins of tuned loops are never flashed, and on much data -O3 more than repays its longer build."""
        long_run = self.data is not None and len(self.data) * self.code.work > LONG_RUN_MACS
        twins = self.code.plan.target.is_tuned
        return replace(build, level="-O3") if twins and long_run and build.level == "-O2" else build

    def trial(self, runner: Runner, share: tuple[float, int, int]) -> Trial:
        thorough = affordable(runner, *share)
        return Trial(runner, self.inputs(thorough), thorough)

    def emulator_trials(self, folder: Path, build: Build, name: str | None, *, asked: bool) -> list[Trial]:
        cpu = emulated_cpu(self.code, name)
        try:
            runner = open_emulator(self.code, folder, build, cpu)
        except McugenError as error:
            if asked or name or isinstance(error, UsageError):
                raise
            if cpu.emulation.optional:
                self.notes.append(f"the host ran the same C as the chip will, but no {cpu.name} core did: {error}")
                return []
            raise MissingToolError(
                f"cannot run the code that a {cpu.name} gets (--on host checks the host alone): {error}"
            ) from error
        if not self.code.plan.target.suits(cpu):
            self.notes.append(f"this export is tuned for {self.code.plan.cpu}, whose loops a {cpu.name} may not run")
        trial = self.trial(runner, ASKED_EMULATOR_SHARE if asked else EMULATOR_SHARE)
        if not asked and len(trial.inputs) > trial.thorough:
            self.notes.append(f"the emulator ran the first {trial.thorough} samples; --on emulator runs them all")
            trial = replace(trial, inputs=trial.inputs[: trial.thorough])
        return [trial]


def _check_board(
    export: Export,
    scope: _Scope,
    board: Board | PathLike | None,
    port: str | None,
    emulate: bool,
    progress: Progress | None,
) -> Check:
    inputs = scope.inputs(BOARD_SAMPLES)
    with open_board(export, board, port, emulate) as connection:
        connection.on_progress = progress or connection.on_progress
        findings, samples = compare_board(scope.code, connection, inputs)
    if "calc" not in connection.interface.functions:
        scope.notes.append("the window is large, so the board was tested only through push, a result for each sample")
    check = summarize(f"{'emulated ' * emulate}{connection.greeting.board}", [findings], samples, 0, scope.labels)
    if emulate:
        check = replace(check, compiler=firmware_compiler(required_board(export, board), emulate))
    wrong = sorted(findings.wrong)[:4]
    suspects = inputs[: max(wrong, default=0) + 1] if scope.code.graph.states else inputs[wrong]
    if wrong and check.failure and (traced := _trace_elsewhere(scope, suspects)):
        return replace(check, failure=replace(check.failure, layer=traced[0], layer_index=traced[1]))
    return check


def _any_runner(code: Code, folder: Path) -> Runner:
    try:
        return open_emulator(code, folder, Build(), emulated_cpu(code, None))
    except McugenError:
        return HostRunner(code, folder, Build())


def _trace_elsewhere(scope: _Scope, inputs: Array) -> tuple[str, int] | None:
    """A board's firmware has no trace hook, so the emulator or the host looks for the layer."""
    code = scope.code
    with scratch_folder() as scratch:
        try:
            runner = _any_runner(code, Path(scratch))
            failure = run_checks([Trial(runner, inputs, len(inputs))])[0].failure
        except MissingToolError as error:
            scope.notes.append(f"cannot look for the layer that differs: {error}")
            return None
    if failure is None or failure.layer is None or failure.layer_index is None:
        scope.notes.append(f"every layer is right on the {runner.platform}, so the cause is in the board or its build")
        return None
    return failure.layer, failure.layer_index


def _verification(code: Code, checks: list[Check], notes: list[str]) -> Verification:
    fullest, mismatches = max(checks, key=lambda check: check.samples), max(check.mismatches for check in checks)
    outputs = code.graph.output_tensors
    all_exact = all(tensor.quant for tensor in outputs) and not inexact_tensors(code.graph)
    located = [check.failure for check in checks if check.failure and check.failure.layer is not None]
    return Verification(
        passed=not mismatches,
        samples=fullest.samples,
        mismatches=mismatches,
        accuracy=fullest.accuracy,
        score=fullest.score,
        layer=min(located, key=lambda failure: failure.layer_index or 0).layer if located else None,
        tolerance=0.0 if all_exact else TOLERANCE,
        checks=tuple(checks),
        notes=tuple(notes),
    )
