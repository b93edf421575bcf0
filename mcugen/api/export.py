"""From a model to a folder of C."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from mcugen.api.inference import as_model
from mcugen.backend import Options, compile_graph
from mcugen.data import DataOptions, load_samples
from mcugen.emit.projects import LAYOUTS, Format, render_project
from mcugen.emit.source import check_name, render_source
from mcugen.errors import McugenError, UsageError
from mcugen.files import PathLike
from mcugen.ir.graph import INPUT, Graph
from mcugen.ir.interpreter import dequantize, quantize_input
from mcugen.ir.model import Model, Samples, Task
from mcugen.ir.numerics import Array
from mcugen.ir.passes import simplify
from mcugen.ir.tensor import shape_text
from mcugen.quantize.layer_errors import LayerError
from mcugen.quantize.quality import NAMED_OUTPUTS, Quality, compare
from mcugen.quantize.search import Quantized, quantize
from mcugen.store.export_folder import Export, write_export
from mcugen.store.owned_files import Changes
from mcugen.targets.board import Board
from mcugen.targets.boards import find_board
from mcugen.targets.cpus import DEFAULT_CPU, find_cpu

Precision = Literal["int8", "int16", "float32"]
Optimize = Literal["speed", "memory"]

JUDGED_SAMPLES = 10_000  # enough to tell a point of accuracy from chance
STORED_SAMPLES, STORED_BYTES = 100, 64 << 10  # the most that the folder keeps for `verify`


@dataclass(frozen=True)
class Exported:
    """Sizes are bytes. `flash` and `ram` include estimates of the code and the stack, which `bench` measures."""

    folder: Path
    name: str
    source: Path
    header: Path
    precision: str
    target: str
    board: str | None
    flash: int
    constants: int
    ram: int  # without the caller's two buffers
    workspace: int
    input_bytes: int
    output_bytes: int
    output_ranges: tuple[tuple[float, float], ...]  # of an integer regression; results past them saturate
    macs: int
    constant_time: bool
    quality: Quality | None  # None without samples
    remedies: tuple[str, ...]  # what the quantiser found to help
    layer_errors: tuple[LayerError, ...]
    files: tuple[Path, ...]
    kept: tuple[Path, ...]  # files of an earlier export that the user has edited, and that stay as they are
    removed: tuple[Path, ...]  # files of an earlier export in another format


def export_model(
    model: Model | PathLike,
    folder: PathLike,
    *,
    target: str | None = None,
    board: Board | PathLike | None = None,
    precision: Precision | None = None,
    task: Task | None = None,
    name: str = "nerve",
    calibrate: Samples | Array | PathLike | None = None,
    data_options: DataOptions | None = None,
    optimize: Optimize = "speed",
    format: Format = "c",
    max_loss: float | None = None,
    constant_time: bool = False,
    ram_limit: int | None = None,
    flash_limit: int | None = None,
) -> Exported:
    """Quantise the model if need be, and write its C. On any error, the folder stays as it was.

    `task` is for an imported model. `max_loss` is the limit of a collapse, in percent; the other limits are in bytes.
    """
    check_name(name)
    _check_arguments(precision, task, optimize, format, max_loss)
    if target is not None and board is not None:
        raise UsageError("--board sets the CPU: pass either --target or --board")
    chosen_board = None if board is None else find_board(board)
    cpu = find_cpu(chosen_board.cpu if chosen_board else target or DEFAULT_CPU).name
    model = _with_task(as_model(model), task)
    samples = _samples(model, Samples(calibrate) if isinstance(calibrate, np.ndarray) else calibrate, data_options)
    converted = _converted(model, samples, precision)
    graph = converted.graph
    quality = compare(model, graph, samples) if samples else None
    if quality and converted.layer_errors and (loss := quality.collapse(max_loss)):
        raise McugenError(_collapse_message(loss, converted, _safe_precision(model, samples, graph, max_loss)))

    options = Options(cpu, optimize, constant_time, ram_limit, flash_limit)
    options = _within(chosen_board, options, graph) if chosen_board else options
    kept = _stored(samples) if samples else None
    program = compile_graph(graph, options, quantize_input(graph, kept.x) if kept else None)
    layout, folder = LAYOUTS[format], Path(folder)
    stored = replace(model, graph=graph, calibration=kept, checkpoint={})
    texts = {layout.sources + file: text for file, text in render_source(program, stored, name).items()}
    source, header = (folder / f"{layout.sources}{name}{suffix}" for suffix in (".c", ".h"))
    details = program.plan, options, chosen_board.name if chosen_board else None, converted.layer_errors, quality
    export = Export(folder, name, source, header, stored, *details)
    return _summary(export, converted.remedies, write_export(export, texts | render_project(layout, stored, name)))


def _with_task(model: Model, task: Task | None) -> Model:
    if task and model.task not in (None, task):
        raise UsageError(f"this model's task is {model.task}: leave out --task")
    return replace(model, task=task) if task else model


def _within(board: Board, options: Options, graph: Graph) -> Options:
    ram, flash = board.limits(*_buffer_bytes(graph))
    return replace(
        options, ram_limit=min(options.ram_limit or ram, ram), flash_limit=min(options.flash_limit or flash, flash)
    )


def _summary(export: Export, remedies: tuple[str, ...], changes: Changes) -> Exported:
    plan, graph = export.plan, export.model.graph
    input_bytes, output_bytes = _buffer_bytes(graph)
    return Exported(
        folder=export.folder,
        name=export.name,
        source=export.source,
        header=export.header,
        precision=graph.precision,
        target=plan.cpu,
        board=export.board,
        flash=plan.flash,
        constants=plan.constant_bytes,
        ram=plan.ram,
        workspace=plan.workspace_bytes,
        input_bytes=input_bytes,
        output_bytes=output_bytes,
        output_ranges=_output_ranges(export.model),
        macs=sum(layer.macs for layer in plan.layers),
        constant_time=not plan.skips,
        quality=export.quality,
        remedies=remedies,
        layer_errors=export.layer_errors,
        files=changes.files,
        kept=changes.kept,
        removed=changes.removed,
    )


def _check_arguments(
    precision: str | None, task: str | None, optimize: str, format: str, max_loss: float | None
) -> None:
    choices: list[tuple[str, str, Any]] = [
        ("precision", precision or "int8", Precision),
        ("task", task or "regression", Task),
        ("optimize", optimize, Optimize),
        ("format", format, Format),
    ]
    for option, value, allowed in choices:
        if value not in get_args(allowed):
            raise UsageError(f"{option} must be one of {', '.join(get_args(allowed))}, not {value!r}")
    if max_loss is not None and not max_loss >= 0:
        raise UsageError(f"--max-loss is a percentage from 0 up, not {max_loss}")


def _samples(model: Model, calibrate: Samples | PathLike | None, options: DataOptions | None) -> Samples | None:
    if calibrate is None:
        samples = model.calibration
    else:
        samples = (
            calibrate if isinstance(calibrate, Samples) else load_samples(calibrate, model, "calibration", options)
        )
    if samples is None or (calibrate is None and not len(samples)):
        return None
    shape = model.graph.input_shape
    if not len(samples) or samples.x[0].size != math.prod(shape):
        raise McugenError(f"the calibration data is {shape_text(samples.x.shape)}, but a sample is {shape_text(shape)}")
    if samples.y is not None and len(samples.y) != len(samples):
        raise McugenError(f"the calibration data has {len(samples):,} samples but {len(samples.y):,} labels")
    samples = samples.spread(JUDGED_SAMPLES)
    if not np.isfinite(samples.x).all():
        raise McugenError("the calibration data holds NaN or infinity: remove those samples")
    return Samples(samples.x.reshape(len(samples), *shape), samples.y)


def _converted(model: Model, samples: Samples | None, precision: Precision | None) -> Quantized:
    graph = model.graph
    if graph.quants:
        if precision not in (None, graph.precision):
            raise UsageError(
                f"this model is already {graph.precision} and keeps its scales: "
                f"leave out --precision, or export the float model that it came from as {precision}"
            )
        return Quantized(simplify(graph))
    precision = precision or ("int8" if samples else "float32")
    if precision == "float32":
        return Quantized(simplify(graph))
    if not samples:
        raise UsageError(
            f"{precision} needs real inputs to set its ranges: pass --calibrate DATA "
            "(an .npz with x, an .npy, a table or a folder), or use --precision float32"
        )
    return quantize(model, samples.x, precision)


def _safe_precision(model: Model, samples: Samples | None, collapsed: Graph, max_loss: float | None) -> Precision:
    """The next precision that does not collapse."""
    if samples is None or collapsed.precision != "int8":
        return "float32"
    return (
        "float32" if compare(model, quantize(model, samples.x, "int16").graph, samples).collapse(max_loss) else "int16"
    )


def _collapse_message(loss: str, converted: Quantized, safe: Precision) -> str:
    worst = max(converted.layer_errors, key=lambda layer: layer.added)
    return (
        f"{converted.graph.precision} {loss}; the worst layer is {worst.name!r} ({worst.kind}), which adds "
        f"{worst.added:.1%} of error: pass --precision {safe}, which is within the limit; "
        "or give more typical --calibrate data, or accept the loss with --max-loss"
    )


def _output_ranges(model: Model) -> tuple[tuple[float, float], ...]:
    graph, columns = model.graph, model.graph.output_shape[-1]
    if not (quant := graph.quants.get(graph.output)) or model.task != "regression" or columns > NAMED_OUTPUTS:
        return ()
    ends = np.array([[quant.low] * columns, [quant.high] * columns], quant.dtype)
    return tuple(zip(*dequantize(graph, graph.output, ends).tolist(), strict=True))


def _buffer_bytes(graph: Graph) -> tuple[int, int]:
    input_bytes, output_bytes = (
        graph.size(name) * np.dtype(graph.quants[name].dtype if graph.quants else "float32").itemsize
        for name in (INPUT, graph.output)
    )
    return input_bytes, output_bytes


def _stored(samples: Samples) -> Samples:
    return samples.spread(min(STORED_SAMPLES, max(1, STORED_BYTES // samples.x[0].nbytes)))
