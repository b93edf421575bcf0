"""The report's matplotlib figures, each as an SVG data URI."""

import base64
import contextlib
import io
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence

import matplotlib as mpl
import numpy as np
from matplotlib.colors import TABLEAU_COLORS
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogFormatter, MaxNLocator, PercentFormatter, StrMethodFormatter

from mcugen.backend.manifest import Plan
from mcugen.emit.report_facts import CandidateRow, Training
from mcugen.ir.numerics import Array
from mcugen.text import printable

WIDTH = 9.5  # inches
BLUE, ORANGE, GREY = "#2563a8", "#d9762b", "#8a93a0"
NAMED = 40  # past so many layers, an axis has numbers and not names
NAME_WIDTH = 44  # characters to a line of a layer's name
LINES = tuple(TABLEAU_COLORS.values())


@contextlib.contextmanager
def style() -> Iterator[None]:
    """Text stays text: never TeX, and drawn by the browser, which has the glyphs that matplotlib's font lacks."""
    with mpl.rc_context(), warnings.catch_warnings(action="ignore", category=UserWarning):
        mpl.rcdefaults()
        mpl.rc("text", parse_math=False)
        mpl.rc("svg", fonttype="none", hashsalt="mcugen")
        mpl.rc("font", size=9)
        mpl.rc("axes.spines", top=False, right=False)
        mpl.rc("axes", edgecolor=GREY, titlesize=10)
        mpl.rc("legend", frameon=False)
        yield


def _figure(height: float, width: float = WIDTH) -> Figure:
    return Figure((width, height), layout="constrained")


def _uri(figure: Figure) -> str:
    stream = io.BytesIO()
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(stream, format="svg", metadata=no_metadata, bbox_inches="tight")  # grows to hold every label
    return "data:image/svg+xml;base64," + base64.b64encode(stream.getvalue()).decode()


def curves(training: Training) -> str:
    figure, epochs = _figure(3), [epoch.epoch for epoch in training.history]
    keys = ["loss"] + ["accuracy"] * all(epoch.accuracy is not None for epoch in training.history)
    for key, axes in zip(keys, figure.subplots(1, len(keys), squeeze=False)[0], strict=True):
        for label, name, color in ("training", key, BLUE), ("validation", f"validation_{key}", ORANGE):
            values = [getattr(epoch, name) for epoch in training.history]
            axes.plot(epochs, values, marker="." if len(epochs) < 40 else "", color=color, label=label)
        if training.best_epoch:
            axes.axvline(training.best_epoch, color=GREY, linestyle=":", label="the epoch kept")
        axes.set(xlabel="epoch", title=key.capitalize())
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        if key == "accuracy":
            axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.axes[0].legend()
    return _uri(figure)


def candidates(tried: Sequence[CandidateRow]) -> str:
    """The score of each that fits, against each of its costs. Numbers are the rows of the report's table."""
    figure, by_accuracy = _figure(3.2), any(each.accuracy is not None for each in tried)
    costs = {"flash": "flash, bytes", "ram": "RAM, bytes"} | ({"cycles": "cycles"} if tried[0].cycles else {})
    for (cost, label), axes in zip(costs.items(), figure.subplots(1, len(costs), sharey=True), strict=True):
        for number, each in enumerate(tried, 1):
            if (score := each.accuracy if by_accuracy else each.rmse) is not None and (size := getattr(each, cost)):
                axes.plot(size, score, "o", color=ORANGE if each.chosen else BLUE, zorder=2 + each.chosen)
                axes.annotate(str(number), (size, score), (4, 3), textcoords="offset points", size=8)
        axes.set(xscale="log", xlabel=label)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.xaxis.set_minor_formatter(LogFormatter(minor_thresholds=(1, 0)))
    figure.axes[0].set_ylabel("accuracy" if by_accuracy else "root mean square error")
    if by_accuracy:
        figure.axes[0].yaxis.set_major_formatter(PercentFormatter(1))
    return _uri(figure)


def confusion(shades: Array) -> str:
    """Shades are 0 to 1: blue where right, orange where wrong."""
    figure, right = _figure(7, 7), np.eye(len(shades), dtype=bool)
    axes = figure.subplots()
    for hidden, colors in (~right, "Blues"), (right, "Oranges"):
        shown = np.ma.array(shades, mask=hidden | (shades == 0))
        axes.imshow(shown, cmap=colors, vmin=-0.2, vmax=1.2, interpolation="none")
    axes.set(xlabel="number of the predicted class", ylabel="number of the true class")
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_locator(MaxNLocator(integer=True))
    return _uri(figure)


def window(sample: Array) -> str:
    """A line for each channel of (1, steps, channels)."""
    figure = _figure(1.5, 2.9)
    axes = figure.subplots()
    axes.set_prop_cycle(color=LINES)
    axes.plot(sample[0], linewidth=1)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return _uri(figure)


def features(values: Array, across: str, reach: float) -> str:
    """(frames or channels, features), from blue at -reach to red at reach."""
    figure = _figure(1.9, 2.9)
    axes = figure.subplots()
    axes.imshow(values.T, "RdBu_r", vmin=-reach, vmax=reach, aspect="auto", origin="lower", interpolation="none")
    axes.set(xlabel=across, ylabel="feature")
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    return _uri(figure)


def image(sample: Array) -> str:
    """(height, width, channels), in colour if there are three."""
    figure = _figure(1.3, 1.3)
    axes = figure.subplots()
    if sample.dtype != np.uint8:
        sample = (sample - sample.min()) / (np.ptp(sample) or 1)
    axes.imshow(sample if sample.shape[-1] == 3 else sample[..., 0], cmap="gray", interpolation="none")
    axes.set_axis_off()
    return _uri(figure)


def fit(truth: Array, outputs: Array) -> str:
    """One target of a regression against its predictions."""
    figure = _figure(2.9, 2.9)
    axes = figure.subplots()
    axes.plot(truth, outputs, ".", color=BLUE, alpha=0.5, markersize=4)
    axes.axline((float(truth[0]),) * 2, slope=1, color=GREY, linewidth=1)
    axes.set(xlabel="true", ylabel="predicted")
    axes.locator_params(nbins=4)
    return _uri(figure)


def bars(layers: Sequence[str], series: Mapping[str, Sequence[float]], tick: str) -> str:
    """A row for each layer, with each series drawn over the one before. Of very many, the largest are shown."""
    rows = np.sort(np.argsort(next(iter(series.values())), kind="stable")[-NAMED:])
    lines = max(len(textwrap.wrap(printable(layers[row]), NAME_WIDTH)) for row in rows)
    figure = _figure(0.8 + (0.09 + 0.15 * max(lines, 1)) * len(rows))
    axes = figure.subplots()
    for (label, values), color in zip(series.items(), (BLUE, ORANGE), strict=False):
        axes.barh(range(len(rows)), np.take(values, rows), 0.7, color=color, label=label)
    axes.set_yticks(range(len(rows)), [textwrap.fill(printable(layers[row]), NAME_WIDTH) for row in rows])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.xaxis.set_major_formatter(StrMethodFormatter(tick))
    figure.legend(loc="outside upper right", ncols=len(series))
    return _uri(figure)


def memory(plan: Plan) -> str:
    """Each buffer as a box: over the layers during which it is in use, at its place in the workspace."""
    figure = _figure(4.4)
    axes, count = figure.subplots(), len(plan.layers)
    spans = np.array([(each.first, each.last + 1 - each.first, each.offset, each.size) for each in plan.buffers])
    colors = [mpl.colormaps["Set3"](index % 12) for index in range(len(spans))]
    axes.bar(
        spans[:, 0] - 0.48,
        spans[:, 3],
        spans[:, 1] - 0.04,
        spans[:, 2],
        align="edge",
        color=colors,
        edgecolor=GREY,
        alpha=0.8,
    )
    for buffer, (first, length, offset, size) in zip(plan.buffers, spans, strict=True):
        if size > plan.workspace_bytes / 18 and length > count / 14:
            label = f"{printable(buffer.name)} {size:,} B"
            label = label if len(label) <= 110 * length // count else f"{size:,} B"
            axes.text(first + (length - 1) / 2, offset + size / 2, label, ha="center", va="center", size=8)
    names = [printable(layer.name) for layer in plan.layers]
    axes.xaxis.set_major_locator(MaxNLocator(NAMED // 2, integer=True))
    if count <= NAMED and max(map(len, names)) <= 24:
        slanted = count * max(map(len, names)) > 100
        axes.set_xticks(range(count), names, rotation=40 * slanted, ha="right" if slanted else "center")
    axes.set(xlim=(-0.6, count - 0.4), ylim=(0, plan.workspace_bytes * 1.02))
    axes.set(xlabel="layers, in running order", ylabel="bytes into the workspace")
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    return _uri(figure)
