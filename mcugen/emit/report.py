"""An export as one HTML page that needs no other file."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mcugen import metrics
from mcugen.emit import figures
from mcugen.emit.environment import render
from mcugen.emit.report_facts import Cycles, Scored, Training
from mcugen.ir.model import Model, Samples
from mcugen.ir.tensor import shape_text
from mcugen.store.export_folder import Export

GENERATOR = "mcugen report"  # marks a page that may be written over
MISTAKES, COLUMNS, POINTS = 18, 10, 2000  # the most that are shown
MATRIX_CLASSES = 500


def render_report(
    export: Export, training: Training, scored: Scored | None, cycles: Cycles | None, notes: Sequence[str]
) -> str:
    with figures.style():
        return render(
            "report/page.html",
            generator=GENERATOR,
            export=export,
            graph=export.model.graph,
            shape_text=shape_text,
            training=training,
            scored=scored,
            cycles=cycles,
            notes=notes,
            curves=training.history and figures.curves(training),
            confusion=_confusion(export.model, training, scored),
            mistakes=scored and _mistakes(export.model, scored),
            fit=scored and _fit(scored),
            errors=_errors(export),
            costs=_costs(export, cycles),
            memory=export.plan.buffers and figures.memory(export.plan),
        )


def _confusion(model: Model, training: Training, scored: Scored | None) -> dict[str, Any] | None:
    """Training's whole test set says more than the few samples that an export keeps."""
    recorded = training.test and training.test.confusion
    is_square = recorded and {len(recorded), *map(len, recorded)} == {len(model.classes)}
    classes = scored.names if scored else model.classes
    if len(classes) > MATRIX_CLASSES:
        return None
    if is_square and not (scored and scored.origin):
        counts, exported = np.array(recorded), False
    elif scored and scored.predicted is not None and scored.samples.y is not None:
        counts, exported = metrics.confusion_matrix(scored.samples.y, scored.predicted, len(classes)), True
    else:
        return None
    rows = zip(classes, counts.sum(axis=1).tolist(), np.diag(counts).tolist(), strict=True)
    return {"figure": figures.confusion(counts, classes), "rows": list(rows), "exported": exported}


def _mistakes(model: Model, scored: Scored) -> dict[str, Any] | None:
    """Images and windows are drawn; a table's rows are listed."""
    if scored.predicted is None or scored.samples.y is None or not len(scored.wrong):
        return None
    chosen = Samples(scored.wrong).spread(MISTAKES).x
    x = scored.samples.x[chosen]
    x = np.moveaxis(x, 1, -1) if model.channels_first else x
    x = x[:, None] if x.ndim == 3 else x
    rows = [
        {
            "origin": scored.origin(index) if scored.origin else f"sample {index}",
            "true": scored.names[scored.samples.y[index]],
            "predicted": scored.names[scored.predicted[index]],
            "cells": sample[:COLUMNS].tolist() if sample.ndim == 1 else [],
        }
        for index, sample in zip(chosen.tolist(), x, strict=True)
    ]
    titles = [
        f"true: {figures.short(row['true'], 14)}\npredicted: {figures.short(row['predicted'], 14)}" for row in rows
    ]
    headers = scored.columns or [f"input {index}" for index in range(COLUMNS)]
    figure = figures.samples(x, titles, scored.columns) if x.ndim == 4 else None
    return {"figure": figure, "rows": rows, "headers": headers[: len(rows[0]["cells"])]}


def _fit(scored: Scored) -> str | None:
    if scored.predicted is not None or scored.samples.y is None:
        return None
    pairs = Samples(scored.outputs, scored.samples.y).spread(POINTS)
    assert pairs.y is not None
    return figures.fit(pairs.y, pairs.x, scored.names)


def _errors(export: Export) -> str | None:
    if not export.layer_errors:
        return None
    series = {
        "error of the layer's result": [100 * layer.error for layer in export.layer_errors],
        "added by the layer": [100 * layer.added for layer in export.layer_errors],
    }
    return figures.bars([layer.name for layer in export.layer_errors], series, "{x:g}%")


def _costs(export: Export, cycles: Cycles | None) -> str | None:
    layers = export.plan.layers
    series = {"cycles": cycles.by_layer} if cycles else {"multiply-accumulates": tuple(layer.macs for layer in layers)}
    return figures.bars([layer.name for layer in layers], series, "{x:,.0f}") if layers else None
