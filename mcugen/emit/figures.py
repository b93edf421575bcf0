"""The report's matplotlib figures, each as an SVG data URI."""

import base64
import contextlib
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter

from mcugen.backend.manifest import Plan
from mcugen.emit.report_facts import Training
from mcugen.ir.numerics import Array
from mcugen.text import printable

WIDTH = 9.5  # inches
BLUE, ORANGE, GREY = "#2563a8", "#d9762b", "#8a93a0"
NAMED = 40  # past so many classes or layers, an axis has numbers and not names
SAMPLES_ACROSS = 6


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
    figure.savefig(stream, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return "data:image/svg+xml;base64," + base64.b64encode(stream.getvalue()).decode()


def short(name: str, length: int = 24) -> str:
    """Both ends of a long name."""
    name = printable(name)
    return name if len(name) <= length else f"{name[: length // 2 - 1]}…{name[-length // 2 :]}"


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


def confusion(counts: Array, classes: Sequence[str]) -> str:
    """Shaded by the share of each true class: blue where right, orange where wrong."""
    side = min(3.2 + 0.28 * len(classes), WIDTH)
    figure, right = _figure(side, side + 0.4), np.eye(len(classes), dtype=bool)
    axes, shades = figure.subplots(), np.sqrt(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))
    for hidden, colors in (~right, "Blues"), (right, "Oranges"):
        axes.imshow(
            np.ma.array(shades, mask=hidden | (counts == 0)), cmap=colors, vmin=0, vmax=1.2, interpolation="none"
        )
    axes.set(xlabel="predicted class", ylabel="true class")
    if len(classes) <= NAMED:
        names = [short(name) for name in classes]
        slanted = max(map(len, names)) > 3
        axes.set_xticks(range(len(names)), names, rotation=40 * slanted, ha="right" if slanted else "center")
        axes.set_yticks(range(len(names)), names)
        for true, found in np.argwhere(counts):
            color = "white" if shades[true, found] > 0.7 else "black"
            axes.text(found, true, str(counts[true, found]), ha="center", va="center", color=color, size=8)
    return _uri(figure)


def samples(x: Array, titles: Sequence[str], channels: Sequence[str]) -> str:
    """Images, or windows as a line for each channel. x is (samples, height, width, channels)."""
    is_window = x.shape[1] == 1
    across = SAMPLES_ACROSS // 2 if is_window else SAMPLES_ACROSS
    rows = -(-len(x) // across)
    figure = _figure(1.7 * rows + 0.3 * is_window)
    for place, (sample, title) in enumerate(zip(x, titles, strict=True)):
        axes = figure.add_subplot(rows, across, place + 1)
        axes.set_title(title, size=8)
        if is_window:
            lines = axes.plot(sample[0, :, :10], linewidth=1)
            if place == 0 and len(channels) == len(lines):
                figure.legend(lines, list(map(short, channels)), loc="outside lower center", ncols=len(lines))
            continue
        if sample.dtype != np.uint8:
            sample = (sample - sample.min()) / (np.ptp(sample) or 1)
        axes.imshow(sample if sample.shape[-1] == 3 else sample[..., 0], cmap="gray", interpolation="none")
        axes.set_axis_off()
    return _uri(figure)


def fit(truth: Array, outputs: Array, names: Sequence[str]) -> str:
    """A regression's first targets against their predictions."""
    shown = min(truth.shape[1], 3)
    figure = _figure(3.4, min(4 * shown, WIDTH))
    for target, axes in enumerate(figure.subplots(1, shown, squeeze=False)[0]):
        axes.plot(truth[:, target], outputs[:, target], ".", color=BLUE, alpha=0.5, markersize=4)
        axes.axline((float(truth[0, target]),) * 2, slope=1, color=GREY, linewidth=1)
        axes.set(
            xlabel="true", ylabel="predicted", title=short(names[target] if target < len(names) else f"output {target}")
        )
    return _uri(figure)


def bars(layers: Sequence[str], series: Mapping[str, Sequence[float]], tick: str) -> str:
    """A row for each layer, with each series drawn over the one before. Of very many, the largest are shown."""
    rows = np.sort(np.argsort(next(iter(series.values())), kind="stable")[-NAMED:])
    figure = _figure(0.8 + 0.24 * len(rows))
    axes = figure.subplots()
    for (label, values), color in zip(series.items(), (BLUE, ORANGE), strict=False):
        axes.barh(range(len(rows)), np.take(values, rows), 0.7, color=color, label=label)
    axes.set_yticks(range(len(rows)), [short(layers[row], 40) for row in rows])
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
            label = f"{short(buffer.name, max(110 * length // count - 10, 6))} {size:,} B"
            axes.text(first + (length - 1) / 2, offset + size / 2, label, ha="center", va="center", size=8)
    if count <= NAMED:
        names = [short(layer.name) for layer in plan.layers]
        slanted = count * max(map(len, names)) > 100
        axes.set_xticks(range(count), names, rotation=40 * slanted, ha="right" if slanted else "center")
    axes.set(xlim=(-0.6, count - 0.4), ylim=(0, plan.workspace_bytes * 1.02))
    axes.set(xlabel="layers, in running order", ylabel="bytes into the workspace")
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    return _uri(figure)
