"""mcugen export"""

from typing import Any, get_args

import click

from mcugen.api.export import Exported, Optimize, export_model
from mcugen.cli import common
from mcugen.cli.data_options import export_data_options
from mcugen.cli.limit_options import byte_count
from mcugen.cli.model_options import model_options
from mcugen.emit.projects import Format
from mcugen.ir.model import Task
from mcugen.quantize.precision import Precision
from mcugen.quantize.quality import Quality
from mcugen.targets.cpus import CPUS


@click.command("export", epilog=common.MODEL_HELP)
@click.argument("model", type=common.PATH)
@click.option("-o", "folder", type=common.PATH, metavar="DIR", help="The folder to write.  [required]")
@click.option("--target", metavar="CPU", help=f"{', '.join(CPUS)}; by default portable.")
@click.option("--board", metavar="BOARD", help="A name, FQBN or TOML file: sets the CPU and the memory limits.")
@click.option(
    "--precision",
    type=click.Choice(get_args(Precision)),
    help="By default int8, or int16 where int8 costs too much; float32 for a float import without --calibrate.",
)
@click.option(
    "--task", type=click.Choice(get_args(Task)), help="Of an imported model: a regression's outputs get a range each."
)
@click.option("--name", default="nerve", show_default=True, help="The prefix of the C files and symbols.")
@click.option("--calibrate", metavar="DATA", help="Typical inputs; a trained model carries its own.")
@click.option("--optimize", type=click.Choice(get_args(Optimize)), default="speed", show_default=True)
@click.option("--format", type=click.Choice(get_args(Format)), default="c", show_default=True)
@click.option(
    "--max-loss",
    type=float,
    metavar="PERCENT",
    help="What quantising may cost, in points of accuracy or percent of the answers or of the output's range.",
)
@click.option("--constant-time", is_flag=True, help="Skip no work, so that the time does not depend on the input.")
@click.option(
    "--stride",
    type=click.IntRange(min=0),
    metavar="STEPS",
    help="Add NAME_push, with a result after every so many readings; 0 leaves it out. By default as in training.",
)
@click.option(
    "--unknown",
    type=float,
    metavar="PERCENT",
    help="The most known inputs that NAME_decide may call unknown; by default 3. More catches more; 0 catches none.",
)
@click.option(
    "--smoothing", type=int, metavar="RESULTS", help="An event of NAME_push needs its class so often in a row."
)
@click.option("--hold-off", type=int, metavar="RESULTS", help="No event follows another within so many results.")
@click.option("--min-confidence", type=int, metavar="0..100", help="Results with less count towards no event.")
@click.option("--ram-limit", metavar="BYTES", callback=byte_count, help="The most RAM to use, such as 6000 or 8K.")
@click.option("--flash-limit", metavar="BYTES", callback=byte_count, help="The most flash to use.")
@model_options
@export_data_options
@common.json_option
def command(as_json: bool, **arguments: Any) -> None:
    """Quantise a model and write it as C."""
    if arguments["folder"] is None:  # then --output is the long form of -o, as it is for the other commands
        if len(arguments["outputs"]) != 1:
            raise click.UsageError("Missing option '-o': the folder to write.")
        arguments["folder"] = arguments.pop("outputs")[0]
    exported = export_model(**arguments)
    if exported.no_room_to_stream:
        common.note(f"left out {exported.name}_push, as the model fits its limits only without it")
    if exported.no_room_to_decide:
        lost = "some of the tests for unknown inputs" if exported.decisions else f"{exported.name}_decide"
        common.note(f"left out {lost}, as the model fits its limits only without that")
    if exported.only_one_fits:
        common.note(f"{exported.name}_push and {exported.name}_calc each fit the limits, but not in one program")
    for path in exported.kept:
        common.note(f"left {path} as it is, since it was changed after it was exported")
    if exported.quality and any(each.coarse_outputs for each in exported.quality.by_output):
        common.note("some outputs vary by only a few steps: that suits scores, but measurements need float32")
    if as_json:
        common.print_json(exported)
    else:
        print_export(exported)


def print_export(exported: Exported) -> None:
    if exported.layer_errors:
        rows = [(row.name, row.kind, f"{row.error:.2%}", f"{row.added:.2%}") for row in exported.layer_errors]
        common.print_table(
            ("layer", "kind", "error", "added"), rows, "Error by layer, against the spread of its values"
        )
        common.say()
    stream = exported.stream
    static = {"of workspace": exported.workspace, "of state": exported.state}
    static["for pushing"] = stream.static_bytes if stream else 0
    memory = ", ".join(f"{size:,} {use}" for use, size in static.items() if size)
    code, stack = exported.flash - exported.constants, exported.ram - sum(static.values())
    common.print_facts(
        {
            "wrote": f"{exported.source}, {exported.header}",
            "target": f"{exported.target} ({exported.board})" if exported.board else exported.target,
            "precision": ", ".join((exported.precision, *exported.remedies)),
            "not int8": exported.precision_reason,
            "flash": f"about {exported.flash:,} B: {exported.constants:,} of constants, an estimated {code:,} of code",
            "RAM": f"about {exported.ram:,} B: {memory}, an estimated {stack:,} of stack",
            "buffers": f"{exported.input_bytes:,} B in and {exported.output_bytes:,} B out, held by the caller",
            "outputs": ", ".join(f"{low:.6g} to {high:.6g}" for low, high in exported.output_ranges) or None,
            "MACs": exported.macs,
            "push": stream and f"{stream.macs:,} MACs for each result, at a stride of {stream.stride:,}",
            "push alone": stream and f"about {stream.flash:,} B of flash and {stream.ram:,} B of RAM",
            **exported.decisions,
            **{
                title if quality.output is None else f"{title} of {quality.output}": text
                for quality in (exported.quality.by_output if exported.quality else ())
                for title, text in _quality_facts(quality, exported).items()
            },
        }
    )


def _quality_facts(quality: Quality, exported: Exported) -> dict[str, str]:
    facts, samples = {}, f"{quality.samples:,} calibration samples"
    if score := quality.score_after:
        scored = f"{score.samples:,} validation samples" if quality.held_out else f"{samples}, not a held-out test"
        figures = f"{quality.accuracy_before:.2%} as float32, {score.accuracy:.2%} as {exported.precision},"
        facts["accuracy"] = f"{figures if exported.layer_errors else f'{score.accuracy:.2%}'} on {scored}"
        facts["accuracy"] += f" ({score.context})"
    if not exported.layer_errors:
        return facts
    if quality.changed is not None:
        facts["answers"] = f"{quality.changed:,} changed, near-ties aside, on {samples}"
    if quality.rms_error is not None:
        aside = f", less {quality.outliers:,} that lie far out" if quality.outliers else ""
        facts["RMS error"] = f"{quality.rms_error:.3%} of the output's range, on {samples}{aside}"
    if quality.mae_before is not None:
        figures = f"{quality.mae_before:.4g} as float32, {quality.mae_after:.4g} as {exported.precision}"
        facts["mean error"] = f"{figures}, on the same samples, not a held-out test"
    return facts
