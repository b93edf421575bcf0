from pathlib import Path
from typing import Any, get_args

import click

from mcugen.api.verify import Platform, Verification, verify_export
from mcugen.cli.common import json_option, note, print_json, print_table, progress, say
from mcugen.cli.run_options import run_options
from mcugen.data import DataOptions


def print_verification(result: Verification) -> None:
    columns: dict[str, list[object]] = {
        "on": [check.place for check in result.checks],
        "compiler": [check.compiler for check in result.checks],
        "samples": [check.samples for check in result.checks],
        "layer by layer": [check.traced for check in result.checks],
        "mismatches": [check.mismatches for check in result.checks],
    }
    if result.tolerance:
        columns["largest error"] = [f"{check.largest_error:.2g}" for check in result.checks]
    if any(check.accuracy is not None for check in result.checks):
        columns["accuracy"] = [None if check.accuracy is None else f"{check.accuracy:.2%}" for check in result.checks]
    print_table(list(columns), zip(*columns.values(), strict=True))
    if result.score:
        say(f"Accuracy: {result.score}.")
    if result.float_score:
        say(f"The float model scores {result.float_score.accuracy:.2%} ({result.float_score.margin}).")
    if result.mae is not None:
        say(f"Mean error: {result.mae:.4g}. The float model's is {result.float_mae:.4g}.")
    for line in result.notes:
        say(f"Note: {line}.")
    for check in result.checks:
        if check.failure:
            say(f"FAILED on the {check.place}, {check.failure}", "bold red")
    if result.collapse:
        say(f"FAILED: {_collapse_text(result.collapse)}.", "bold red")
    if result.passed:
        how = f"within a relative tolerance of {result.tolerance:g}" if result.tolerance else "byte for byte"
        say(f"Passed: the C equals Python {how}.", "bold green")


def _collapse_text(collapse: str) -> str:
    return (
        f"the C equals Python, but against the float model it {collapse}: "
        "export with --calibrate data that covers such inputs, or with a finer --precision"
    )


@click.command("verify")
@click.option(
    "--on",
    type=click.Choice(get_args(Platform)),
    multiple=True,
    help="Where to run; may be repeated. [default: the host, and the emulator for a tuned CPU]",
)
@click.option("--sanitize", is_flag=True, help="Build for the host with AddressSanitizer and UBSan.")
@run_options
@json_option
def command(folder: Path, data_options: DataOptions, as_json: bool, **arguments: Any) -> None:
    """Check that the C in DIR gives the same results as Python. A difference names its layer and exits with 1.

    So does, on labelled data, a collapse against the float model.
    """
    with progress() as bars:
        task = bars.add_task("verifying", total=None)
        result = verify_export(
            folder,
            options=data_options,
            progress=lambda done, total: bars.update(task, completed=done, total=total),
            **arguments,
        )
    if as_json:
        print_json(result)
        for line in (*result.notes, *(f"{check.place}: {check.failure}" for check in result.checks if check.failure)):
            note(line)
        if result.collapse:
            note(_collapse_text(result.collapse))
    else:
        print_verification(result)
    if not result.passed:
        raise SystemExit(1)
