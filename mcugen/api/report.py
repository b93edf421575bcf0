"""One HTML page about an export."""

from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np

from mcugen import metrics
from mcugen.api.bench import bench_export
from mcugen.api.decision_scores import score_decisions
from mcugen.api.inference import decide
from mcugen.data import DataOptions
from mcugen.data.fitting import class_names, fit_source
from mcugen.data.numbered import Data
from mcugen.emit.report_facts import Cycles, Scored, Training
from mcugen.errors import McugenError, require
from mcugen.files import PathLike, write_whole
from mcugen.ir.model import Model, Samples
from mcugen.store.export_folder import Export, read_export

TIMED_SAMPLES = 4  # emulation is slow, and `mcugen bench` is there for a closer mean


@dataclass(frozen=True)
class Report:
    path: Path
    notes: tuple[str, ...]  # what the page lacks, and how its data was read


def write_report(
    folder: PathLike,
    output: PathLike | None = None,
    *,
    data: Data | None = None,
    options: DataOptions | None = None,
) -> Report:
    """Write a self-contained page, by default as report.html in the export's folder.

    Mistakes and cycles are those on `data`, or else on the few samples that the export keeps.
    """
    require("matplotlib", "report")
    from mcugen.emit.report import GENERATOR, render_report

    export = read_export(folder)
    path = Path(output or export.folder / "report.html")
    if path.is_file():
        with path.open("rb") as earlier:
            if GENERATOR.encode() not in earlier.read(1000):
                raise McugenError(f"{path} exists and is not a report: move it, or name another file with -o")
    scored, notes = _score(export.model, data, options)
    try:
        cycles = _measure(export, scored.samples if scored else None)
    except McugenError as error:
        cycles, notes = None, (*notes, f"cycles were not measured: {error}")
    page = render_report(export, _training(export.model), scored, cycles, notes)
    write_whole({path: page.encode(errors="replace")})
    return Report(path, notes)


def _training(model: Model) -> Training:
    try:
        return msgspec.convert(model.training, Training)
    except msgspec.ValidationError as error:
        raise McugenError(f"the model's record of its training is damaged ({error}): export it again") from error


def _score(model: Model, data: Data | None, options: DataOptions | None) -> tuple[Scored | None, tuple[str, ...]]:
    samples, notes = model.calibration, tuple[str, ...]()
    if data is not None:
        fitted = fit_source(data, model, "test", options, labels="needed")
        samples, notes = fitted.samples, fitted.notes
    if not samples or not samples.is_labelled:
        return None, ("the export keeps no labelled samples: give --data to see its mistakes",)
    first = next(at for at, y in enumerate(samples.labels) if y is not None)
    model, samples = model.by_output()[first], samples.of_output(first)
    assert samples.y is not None
    (found,), decisions = decide(model, samples.x)
    outputs, predicted = found
    reading = model.reading
    scored = Scored(samples, outputs, columns=reading.inputs, origin=None if data is None else fitted.origin)
    if samples.y.ndim > 1:
        return replace(scored, names=tuple(reading.label), errors=metrics.regression_errors(samples.y, outputs)), notes
    names, wrong = class_names(model), np.flatnonzero(samples.y != predicted)
    score = metrics.score(samples.y, predicted, len(names))
    scored = replace(scored, decisions=score_decisions(model, found, decisions, samples.y).facts)
    return replace(scored, names=names, predicted=predicted, wrong=wrong, score=score), notes


def _measure(export: Export, samples: Samples | None) -> Cycles:
    bench = bench_export(export.source, samples and Samples(samples.x), samples=TIMED_SAMPLES)
    if bench.cycles is None:
        raise McugenError("; ".join(bench.notes))
    by_layer = tuple(layer.cycles or 0 for layer in bench.layers)
    return Cycles(bench.cpu, bench.method, bench.cycles, by_layer, bench.flash, bench.ram)
