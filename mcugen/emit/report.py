"""An export as one HTML page that needs no other file."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from mcugen import metrics
from mcugen.emit import figures
from mcugen.emit.decision_facts import decision_facts
from mcugen.emit.environment import render
from mcugen.emit.report_facts import Cycles, Scored, Training
from mcugen.emit.report_features import feature_pictures
from mcugen.ir.model import Model, Samples
from mcugen.ir.tensor import shape_text
from mcugen.store.export_folder import Export

GENERATOR = "mcugen report"  # marks a page that may be written over
MISTAKES, COLUMNS, TARGETS, POINTS = 18, 200, 24, 2000  # the most that are shown
TABLE_CLASSES, MATRIX_CLASSES = 20, 500  # the most in a confusion matrix with counts, and in one of shades
HEADING_CHARACTERS = 60  # of all class names, past which that matrix's columns are numbered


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
            decisions=decision_facts(export.model),
            curves=() if training.trees else training.history and figures.curves(training),
            candidates=training.candidates and figures.candidates(training.candidates),
            features=feature_pictures(export.model, scored),
            confusion=_confusion(export.model, training, scored),
            mistakes=scored and _mistakes(export.model, scored),
            targets=scored and _targets(scored),
            headline=_headline(export, scored),
            classes=scored.names if scored else export.model.classes,
            errors=_errors(export),
            costs=_costs(export, cycles),
            memory=export.plan.buffers and figures.memory(export.plan),
        )


def _headline(export: Export, scored: Scored | None) -> dict[str, Any] | None:
    """The exported model's score, on the samples that say most about it."""
    quality = export.quality
    if scored and scored.score and scored.origin:
        return {"score": scored.score, "samples": "samples of the given data"}
    if export.model.graph.precision == "float32" and (
        test := metrics.recorded_score(export.model.training.get("test"))
    ):
        return {"score": test, "samples": "test samples"}
    if quality and quality.held_out:
        return {"score": quality.held_out, "samples": "validation samples, which it was not trained on"}
    if score := (quality and quality.score_after) or (scored and scored.score):
        return {"score": score, "samples": "calibration samples, which it may have been trained on"}
    return None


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
    shades = np.sqrt(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))  # so that a few mistakes show
    if len(classes) > TABLE_CLASSES:
        return {"figure": figures.confusion(shades), "exported": exported}
    numbered = sum(len(name) + 2 for name in classes) > HEADING_CHARACTERS
    return {"figure": None, "counts": counts, "shades": shades, "numbered": numbered, "exported": exported}


def _mistakes(model: Model, scored: Scored) -> dict[str, Any] | None:
    """Images and windows are drawn; a table's rows are listed."""
    if scored.predicted is None or scored.samples.y is None or not len(scored.wrong):
        return None
    chosen = Samples(scored.wrong).spread(MISTAKES).x
    x = scored.samples.x[chosen]
    x = np.moveaxis(x, 1, -1) if model.channels_first else x
    x = x[:, None] if x.ndim == 3 else x
    kind = "rows" if x.ndim != 4 else "windows" if x.shape[1] == 1 else "images"
    width = x[0].size if kind == "rows" else x.shape[-1]
    names = scored.columns if len(scored.columns) == width else [f"input {index}" for index in range(width)]
    draw = figures.window if kind == "windows" else figures.image
    rows = [
        {
            "origin": scored.origin(index) if scored.origin else f"sample {index}",
            "true": scored.names[scored.samples.y[index]],
            "predicted": scored.names[scored.predicted[index]],
            "cells": list(zip(names[:COLUMNS], sample.ravel().tolist(), strict=False)) if kind == "rows" else [],
            "figure": None if kind == "rows" else draw(sample[..., :COLUMNS]),
        }
        for index, sample in zip(chosen.tolist(), x, strict=True)
    ]
    legend = list(zip(names[:COLUMNS], itertools.cycle(figures.LINES))) if kind == "windows" else []
    return {"kind": kind, "rows": rows, "legend": legend, "left_out": max(width - COLUMNS, 0)}


def _targets(scored: Scored) -> list[dict[str, Any]]:
    """Each of a regression's first targets, with its errors and its predictions drawn."""
    if scored.predicted is not None or scored.samples.y is None:
        return []
    truth, outputs = (values.reshape(len(values), -1) for values in (scored.samples.y, scored.outputs))
    drawn = Samples(np.arange(len(truth))).spread(POINTS).x
    return [
        {
            "name": scored.names[index] if len(scored.names) == truth.shape[1] else f"output {index}",
            "errors": metrics.regression_errors(truth[:, index], outputs[:, index]),
            "figure": figures.fit(truth[drawn, index], outputs[drawn, index]),
        }
        for index in range(min(truth.shape[1], TARGETS))
    ]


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
