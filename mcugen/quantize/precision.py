"""Choosing a precision: int8 unless that costs too much, and never one at which the model collapses."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from mcugen.errors import McugenError, UsageError
from mcugen.ir.graph import Graph
from mcugen.ir.model import Head, Model, Samples
from mcugen.ir.numerics import Array
from mcugen.ir.passes import simplify
from mcugen.quantize.float_front import float_front
from mcugen.quantize.layer_errors import LayerError
from mcugen.quantize.quality import Quality, compare
from mcugen.quantize.ranges import Activations
from mcugen.quantize.search import Quantized, quantize
from mcugen.quantize.trees import quantize_trees

Precision = Literal["int8", "int16", "float32"]
Quantizer = Callable[[Model, Array, Activations, Array | None], Quantized]


@dataclass(frozen=True, eq=False)
class Converted:
    graph: Graph
    quality: Quality | None  # None without samples
    remedies: tuple[str, ...] = ()
    layer_errors: tuple[LayerError, ...] = ()  # empty unless mcugen quantised the model
    reason: str | None = None  # why it is not int8, where no precision was asked for


def convert_model(
    model: Model, samples: Samples | None, asked: Precision | None, max_loss: float | None, held_out: int = 0
) -> Converted:
    """The graph to compile. The first `held_out` samples were not trained on. A collapse raises McugenError."""
    graph = model.graph
    is_integer = graph.precision != "float32"
    if model.alarm and asked not in (None, graph.precision):
        raise UsageError("a detector of anomalies is int16, in which its threshold was set: leave out --precision")
    if is_integer and asked not in (None, graph.precision):
        raise UsageError(
            f"this model is already {graph.precision} and keeps its scales: "
            f"leave out --precision, or export the float model that it came from as {asked}"
        )
    if (
        not is_integer
        and asked != "float32"
        and (trees := quantize_trees(model, samples.x if samples else None, asked))
    ):
        return _checked(model, trees, samples, max_loss, held_out)
    if is_integer or asked == "float32" or not (asked or samples):
        graph = simplify(graph)
        return Converted(graph, compare(model, graph, samples, held_out) if samples else None)
    if not samples:
        raise UsageError(
            f"{asked} needs real inputs to set its ranges: pass --calibrate DATA "
            "(an .npz with x, an .npy, a table or a folder), or use --precision float32"
        )
    chosen, quality = _coarsest(quantize, model, samples, asked, max_loss, held_out)
    if quality.collapse(max_loss) and (front := float_front(graph, chosen.layer_errors)):
        mixed, its_quality = _coarsest(front.quantize, model, samples, asked, max_loss, held_out)
        if not its_quality.collapse(max_loss):
            return mixed
    if loss := quality.collapse(max_loss):
        int16_serves = asked == "int8" and not _integers(quantize, model, samples, "int16", 0)[1].collapse(max_loss)
        worst = max(chosen.layer_errors, key=lambda layer: layer.added)
        raise McugenError(
            f"{chosen.graph.precision} {loss}; the worst layer is {worst.name!r} ({worst.kind}), which adds "
            f"{worst.added:.1%} of error: pass --precision {'int16' if int16_serves else 'float32'}, which is within "
            "the limit; or give more typical --calibrate data, or accept the loss with --max-loss"
        )
    return chosen


def _checked(
    model: Model, trees: Quantized, samples: Samples | None, max_loss: float | None, held_out: int
) -> Converted:
    quality = compare(model, trees.graph, samples, held_out) if samples else None
    if quality and (loss := quality.collapse(max_loss)):
        raise McugenError(f"{trees.graph.precision} {loss}: leave out --precision, or pass --precision float32")
    return Converted(trees.graph, quality, trees.remedies, trees.layer_errors)


def _coarsest(
    quantizer: Quantizer,
    model: Model,
    samples: Samples,
    asked: Activations | None,
    max_loss: float | None,
    held_out: int,
) -> tuple[Converted, Quality]:
    chosen, quality = _integers(quantizer, model, samples, asked or "int8", held_out)
    if not asked and (cost := quality.cost(max_loss)):
        chosen, quality = _integers(quantizer, model, samples, "int16", held_out)
        chosen = replace(chosen, reason=f"int8 {cost}")
    return chosen, quality


def _integers(
    quantizer: Quantizer, model: Model, samples: Samples, dtype: Activations, held_out: int
) -> tuple[Converted, Quality]:
    found = quantizer(model, samples.x, dtype, samples.y)
    quality = compare(model, found.graph, samples, held_out)
    if any(coarse := [each.coarse_outputs for each in quality.by_output]):
        # They may be measurements; with a range each, they serve as scores too.
        heads = tuple(Head("regression") if each else head for head, each in zip(model.heads, coarse, strict=True))
        found = quantizer(replace(model, heads=heads), samples.x, dtype, None)
        quality = compare(model, found.graph, samples, held_out)
    return Converted(found.graph, quality, found.remedies, found.layer_errors), quality
