"""mcugen eval"""

from pathlib import Path

import click

from mcugen.api.evaluate import evaluate
from mcugen.cli import common
from mcugen.cli.data_options import model_data_options
from mcugen.data import DataOptions


@click.command("eval", epilog=common.MODEL_HELP)
@click.argument("model", type=common.PATH)
@click.option("--data", required=True, metavar="DATA", help="Labelled data; its test part is used if it has one.")
@click.option("--all", "all_samples", is_flag=True, help="Also score the samples that the model was trained on.")
@model_data_options
@common.json_option
def command(model: Path, data: str, all_samples: bool, data_options: DataOptions, as_json: bool) -> None:
    """Score a model on labelled data."""
    result = evaluate(model, data, data_options, all_samples=all_samples)
    for note in result.notes:
        common.note(note)
    if as_json:
        common.print_json(result)
        return
    if result.confusion is not None:
        common.print_confusion(result.confusion, result.classes)
        common.say()
    if result.score:
        common.print_by_class(result.score, result.classes)
        common.say()
    common.print_facts({"Samples": result.samples, "Precision": result.precision, **common.score_facts(vars(result))})
