"""mcugen eval"""

from pathlib import Path
from typing import Any

import click

from mcugen.api.evaluate import Evaluation, evaluate
from mcugen.api.load import load_model
from mcugen.cli import common
from mcugen.cli.data_options import model_data_options
from mcugen.cli.model_options import model_options
from mcugen.data import DataOptions


@click.command("eval", epilog=common.MODEL_HELP)
@click.argument("model", type=common.PATH)
@click.option("--data", required=True, metavar="DATA", help="Labelled data; its test part is used if it has one.")
@click.option("--all", "all_samples", is_flag=True, help="Also score the samples that the model was trained on.")
@model_options
@model_data_options
@common.json_option
def command(model: Path, data: str, all_samples: bool, data_options: DataOptions, as_json: bool, **edges: Any) -> None:
    """Score a model on labelled data."""
    result = evaluate(load_model(model, **edges), data, data_options, all_samples=all_samples)
    for note in result.notes:
        common.note(note)
    if as_json:
        common.print_json(result)
        return
    _print_scores(result)
    for further in result.further:
        common.say()
        _print_scores(further)


def _print_scores(result: Evaluation) -> None:
    if result.output is not None:
        common.say(f"Output {result.output}", "bold")
    if result.confusion is not None:
        common.print_confusion(result.confusion, result.classes)
        common.say()
    if result.score:
        common.print_by_class(result.score, result.classes)
        common.say()
    basics = {"Samples": result.samples, "Precision": result.precision}
    common.print_facts(basics | common.score_facts(vars(result)) | result.facts)
