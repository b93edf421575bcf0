"""mcugen train"""

import math
from functools import partial
from pathlib import Path
from typing import Any, get_args

import click
import msgspec

import mcugen
from mcugen.api.train import train_model
from mcugen.cli import INTERRUPTED, auto, common
from mcugen.cli.data_options import data_options
from mcugen.data import DataOptions
from mcugen.emit.decision_facts import decision_facts
from mcugen.ir.model import Model
from mcugen.metrics import recorded_score
from mcugen.text import printable
from mcugen.train.architecture import preset_names, read_architecture
from mcugen.train.recipe import Optimizer, Schedule
from mcugen.train.run import Listener
from mcugen.train.saving import architecture_file, latest_file
from mcugen.train.trainer import Figures

EPOCH_LINES = 50  # a longer run prints only some of its epochs
AUGMENT = {"shift": 0.05, "rotate": 8, "zoom": 0.1}


def _sizes(context: click.Context, option: click.Parameter, text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(size) for size in text.split(",")]
    except ValueError as error:
        raise click.BadParameter("write one size for each hidden layer, such as 64 or 128,32") from error


def _class_weights(context: click.Context, option: click.Parameter, text: str | None) -> object:
    if text in (None, "balanced"):
        return text
    pairs = [pair.rpartition("=") for pair in str(text).split(",")]
    try:
        return {name.strip(): float(weight) for name, _, weight in pairs}
    except ValueError as error:
        raise click.BadParameter("write `balanced`, or weights by class, such as fall=5,walk=1") from error


def _augment(context: click.Context, option: click.Parameter, wanted: bool | None) -> object:
    """Images heed only their own keys, and sound likewise."""
    if not wanted:
        return None if wanted is None else {}
    return msgspec.to_builtins(read_architecture("keywords").recipe.augment) | AUGMENT


@click.command("train", epilog=f"ARCH is a TOML file or a preset: {', '.join(preset_names())}; or auto, or anomaly.")
@click.argument("architecture", metavar="ARCH")
@click.option("--data", required=True, metavar="DATA", help="A table, a folder, an .npz, mnist or fashion-mnist.")
@click.option("-o", "--output", required=True, type=common.PATH, metavar="MODEL.npz", help="The model to write.")
@click.option("--recipe", type=click.Choice(["default", "classic"]), help="classic: LeNet-5's own.")
@click.option("--hidden", metavar="N[,N...]", callback=_sizes, help="The hidden layers of mlp; by default 64.")
@click.option("--weight-bits", type=click.Choice([8, 4, 2]), help="Train all weights for this many bits.")
@click.option(
    "--epochs", type=click.IntRange(1), metavar="N", help="By default the architecture's, or more for little data."
)
@click.option("--batch-size", type=click.IntRange(1), metavar="N", help="Samples for each update.")
@click.option("--optimizer", type=click.Choice(get_args(Optimizer)))
@click.option("--learning-rate", "--lr", type=float, help="The rate at its peak.")
@click.option("--momentum", type=float, help="Of SGD, or Adam's first beta.")
@click.option("--schedule", type=click.Choice(get_args(Schedule)))
@click.option("--weight-decay", type=float, help="Weights shrink by this times the rate in each update.")
@click.option("--augment/--no-augment", default=None, callback=_augment, help="Change images or sound at random.")
@click.option("--class-weights", metavar="balanced|NAME=W,...", callback=_class_weights, help="Favour rare classes.")
@click.option("--teacher", metavar="ARCH|MODEL.npz", help="Also learn from a larger model's answers.")
@click.option("--patience", type=click.IntRange(1), metavar="N", help="Stop after N epochs without a better model.")
@click.option("--false-alarms", type=float, metavar="PERCENT", help="For anomaly: of normal inputs; by default 1.")
@click.option("--seed", type=click.IntRange(0), metavar="N", help="The same seed repeats a run; by default 0.")
@click.option("--resume", is_flag=True, default=None, help="Go on from the run that wrote MODEL.npz.")
@auto.search_options
@data_options
@common.json_option
def command(
    architecture: str, data: str, output: Path, data_options: DataOptions, as_json: bool, **choices: Any
) -> None:
    """Train trees or a network, of which the epoch with the lowest validation loss is saved."""
    given = {name: value for name, value in choices.items() if value is not None}
    auto.check_options(architecture, given)
    with common.progress() as bars:
        bar = bars.add_task("Training", total=1)

        def show(line: str) -> None:
            bars.console.print(printable(line), soft_wrap=True)

        def on_epoch(figures: Figures, epochs: int) -> None:
            if (epochs - figures["epoch"]) % math.ceil(epochs / EPOCH_LINES) == 0:
                show(epoch_line(figures, epochs))

        listener = Listener(lambda done: bars.update(bar, completed=done), on_epoch, show)
        train = mcugen.search_model if architecture == auto.NAME else partial(train_model, architecture)
        model = train(data, output, options=data_options, listener=listener, **given)
    saved = latest_file(output)
    if model.alarm:
        _print_detector(model, saved, as_json)
        return
    (_print_json if as_json else _print_result)(model, saved)
    if model.training["stopped"] == "interrupted":
        onward = "; add --resume to the same command to go on" * (architecture != auto.NAME)
        common.note(f"Interrupted. The best model so far is {saved}{onward}.")
        raise click.exceptions.Exit(INTERRUPTED)


def epoch_line(figures: Figures, epochs: int) -> str:
    parts = [f"epoch {figures['epoch']:>{len(str(epochs))}}/{epochs}", f"loss {figures['loss']:.4f}"]
    if "accuracy" in figures:
        parts.append(f"accuracy {figures['accuracy']:7.2%}")
    parts.append(f"validation: loss {figures['validation_loss']:.4f}")
    if "validation_accuracy" in figures:
        parts.append(f"accuracy {figures['validation_accuracy']:7.2%}")
    else:
        parts.append(f"mean error {figures['validation_mae']:.4g}")
    return "  ".join([*parts, f"{figures['seconds']:.1f} s"])


def _print_detector(model: Model, saved: Path, as_json: bool) -> None:
    quant = model.graph.output_tensors[0].quant
    assert quant
    if as_json:
        common.print_json({"model": saved, "threshold": quant.zero_point, **vars(model.alarm)})
    else:
        common.print_facts({"Threshold": quant.zero_point, "Alarms": decision_facts(model)["alarms"], "Saved": saved})


def _print_json(model: Model, saved: Path) -> None:
    record = {name: value for name, value in model.training.items() if name not in ("test", "fingerprint")}
    scores = {"accuracy": None, "score": None} | (model.training["test"] or {})
    common.print_json({"model": saved, **scores, "classes": model.classes, **record})


def _print_result(model: Model, saved: Path) -> None:
    record, test = model.training, model.training["test"] or {}
    if was_searched := "candidates" in record:
        auto.print_candidates(model)
    if "confusion" in test:
        common.print_confusion(test["confusion"], model.classes)
        common.say()
    if score := recorded_score(test):
        common.print_by_class(score, model.classes)
        common.say()
    early = ", then stopped early" if record["stopped"] == "early" else ""
    best = {"Best epoch": f"{record['best_epoch']} of {len(record['history'])}{early}"}
    common.print_facts(
        {
            "Test samples": test.get("samples", "none"),
            **common.score_facts(test | {"score": score}, "Test "),
            **({"Trees": f"{record['trees']:,}, with {record['splits']:,} splits"} if "trees" in record else best),
            **(auto.closing_facts(model, architecture_file(saved)) if was_searched else {}),
            "Saved": saved,
        }
    )
