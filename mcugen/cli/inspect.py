"""mcugen inspect"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from mcugen.api.inspect import EdgeSummary, Summary, inspect_model
from mcugen.api.load import load_model
from mcugen.cli import common
from mcugen.cli.model_options import model_options
from mcugen.importers.refusals import Refused
from mcugen.ir.tensor import shape_text


@click.command("inspect", epilog=common.MODEL_HELP)
@click.argument("model", type=common.PATH)
@model_options
@common.json_option
def command(model: Path, as_json: bool, **edges: Any) -> None:
    """Show what a model takes and gives, and its layers. If it cannot be exported, show what blocks it."""
    try:
        summary = inspect_model(load_model(model, **edges))
    except Refused as refusal:
        _print_refusal(refusal, as_json)
        raise
    if as_json:
        common.print_json(summary)
        return
    _print_layers(summary)
    common.say()
    common.print_facts(
        {
            **_edge_facts("Input", summary.inputs),
            "Columns": ", ".join(summary.columns) or None,
            **_edge_facts("Output", summary.outputs),
            **_edge_facts("State", summary.states),
            "Classes": ", ".join(summary.classes) or None,
            "Predicts": ", ".join(summary.targets) or None,
            "Precision": summary.precision,
            "Parameters": summary.parameters,
            "Multiply-accumulates": summary.macs,
            "Calibration samples": summary.calibration_samples or None,
            **common.score_facts(summary.test, "Test "),
        }
    )


def _print_refusal(refusal: Refused, as_json: bool) -> None:
    if as_json:
        common.print_json({"refusal": str(refusal), "layers": refusal.layers})
        return
    layers = (each for each in refusal.layers if each.cause or each.kind != "Constant")
    rows = [(each.name, each.kind, shape_text(each.shape), each.cause) for each in layers]
    common.print_table(("layer", "kind", "result", "blocks the export"), rows)
    common.say()


def _edge_facts(title: str, edges: Sequence[EdgeSummary]) -> dict[str, str]:
    if len(edges) == 1:
        return {title: _edge_text(edges[0], title)}
    return {f"{title} {index}": f"{edge.name}: {_edge_text(edge, title)}" for index, edge in enumerate(edges)}


def _edge_text(edge: EdgeSummary, title: str) -> str:
    text = shape_text(edge.shape) + ", channels first" * edge.channels_first
    if edge.takes_bytes:
        return f"{text}, bytes from 0 to 255"
    if not (quant := edge.quant):
        return f"{text}, float"
    if not edge.scales_columns:
        return f"{text}, {quant.dtype} with scale {quant.scale:.6g} and zero point {quant.zero_point}"
    if title == "Input":
        return f"{text}, {quant.dtype}, made from natural units by the C's quantize_input"
    return f"{text}, {quant.dtype}, made into natural units by the C's dequantize_output"


def _print_layers(summary: Summary) -> None:
    """Columns that would be empty are left out."""
    rows = []
    lone_input = summary.inputs[0].name if len(summary.inputs) == 1 else None
    for layer, previous in zip(summary.layers, (lone_input, *(each.name for each in summary.layers)), strict=False):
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
