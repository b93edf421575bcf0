"""mcugen predict"""

from pathlib import Path
from typing import Any

import click

from mcugen.api.listen import Recording
from mcugen.api.load import load_model
from mcugen.api.predict import Predicted, Predictions, predict
from mcugen.cli import common
from mcugen.cli.data_options import model_data_options
from mcugen.cli.model_options import model_options
from mcugen.data import DataOptions
from mcugen.text import printable


@click.command("predict", epilog=common.MODEL_HELP)
@click.argument("model", type=common.PATH)
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--outputs", "show_outputs", is_flag=True, help="Print the model's outputs after each class.")
@click.option("--confidence", is_flag=True, help="Add what NAME_decide says: the confidence, or unknown.")
@model_options
@model_data_options
@common.json_option
def command(
    model: Path,
    files: tuple[str, ...],
    show_outputs: bool,
    confidence: bool,
    data_options: DataOptions,
    as_json: bool,
    **edges: Any,
) -> None:
    """Run a model on images, sound, tables, .npy or .npz files, or folders of them."""
    result = predict(load_model(model, **edges), *files, options=data_options)
    for note in result.notes:
        common.note(note)
    if as_json:
        common.print_json(result)
        return
    if result.recordings and result.classes and not show_outputs:
        click.echo("\n".join(printable(line) for recording in result.recordings for line in _heard(recording)))
        return
    lines = []
    for index, source in enumerate(result.sources):
        texts = [_text(each, index, show_outputs, named=bool(result.further)) for each in result.by_output]
        lines.append(printable(f"{source}: {'; '.join(texts)}{_verdict(result, index, confidence)}"))
    click.echo("\n".join(lines))
    if result.unknown is not None and result.unknown.any() and not confidence:
        counted = f"{result.unknown.sum():,} of {len(lines):,} inputs, first {result.sources[result.unknown.argmax()]}"
        common.note(f"unknown, as unlike the training data: {counted}; --confidence marks each")


def _verdict(result: Predictions, index: int, confidence: bool) -> str:
    if result.scores is not None:
        return f" (score {result.scores[index]})"
    if not confidence or result.unknown is None or result.confidences is None:
        return ""
    return " (unknown)" if result.unknown[index] else f" ({result.confidences[index]}%)"


def _heard(recording: Recording) -> list[str]:
    return [
        f"{recording.source}: {heard.name}"
        if heard.seconds is None
        else f"{recording.source}, {heard.seconds:.2f} s: {heard.name}"
        + f" ({heard.confidence}%)" * bool(heard.confidence)
        for heard in recording.heard
    ] or [f"{recording.source}: nothing heard"]


def _text(found: Predicted, index: int, show_outputs: bool, *, named: bool) -> str:
    words = [f"{found.output} ="] * named + ([found.classes[index]] if found.classes else [])
    if show_outputs or not found.classes:
        words += [f"{value:.7g}" for value in found.outputs[index].tolist()]
    return " ".join(words)
