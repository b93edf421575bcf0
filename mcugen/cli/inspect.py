"""mcugen inspect"""

from pathlib import Path

import click

from mcugen.api.inspect import Summary, inspect_model
from mcugen.cli import common
from mcugen.ir.graph import INPUT
from mcugen.ir.tensor import shape_text


@click.command("inspect", epilog=common.MODEL_HELP)
@click.argument("model", type=common.PATH)
@common.json_option
def command(model: Path, as_json: bool) -> None:
    """Show what a model takes and gives, and its layers."""
    summary = inspect_model(model)
    if as_json:
        common.print_json(summary)
        return
    _print_layers(summary)
    common.say()
    common.print_facts(
        {
            "Input": _input_text(summary),
            "Columns": ", ".join(summary.columns) or None,
            "Output": shape_text(summary.output_shape),
            "Classes": ", ".join(summary.classes) or None,
            "Predicts": ", ".join(summary.targets) or None,
            "Precision": summary.precision,
            "Parameters": summary.parameters,
            "Multiply-accumulates": summary.macs,
            "Calibration samples": summary.calibration_samples or None,
            **common.score_facts(summary.test, "Test "),
        }
    )


def _input_text(summary: Summary) -> str:
    text = shape_text(summary.input_shape) + ", channels first" * summary.channels_first
    if summary.takes_bytes:
        return f"{text}, bytes from 0 to 255"
    if summary.scales_columns:
        return f"{text}, {summary.precision}, made from natural units by the C's quantize_input"
    if quant := summary.input_quant:
        return f"{text}, {quant.dtype} with scale {quant.scale:.6g} and zero point {quant.zero_point}"
    return f"{text}, float"


def _print_layers(summary: Summary) -> None:
    """Columns that would be empty are left out."""
    rows = []
    for layer, previous in zip(summary.layers, (INPUT, *(layer.name for layer in summary.layers)), strict=False):
        rows.append(
            {
                "layer": layer.name,
                "kind": layer.kind,
                "reads": None if layer.inputs == (previous,) else ", ".join(layer.inputs),
                "result": shape_text(layer.shape),
                "parameters": layer.parameters or None,
                "MACs": layer.macs or None,
                "bits": layer.weight_bits if layer.quant or layer.weight_bits != 8 else None,
                "scale": layer.quant and f"{layer.quant.scale:.4g}",
                "zero": layer.quant and layer.quant.zero_point,
            }
        )
    headers = [header for header in rows[0] if any(row[header] is not None for row in rows)]
    common.print_table(headers, ([row[header] for header in headers] for row in rows))
