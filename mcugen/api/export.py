"""From a model to a folder of C."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from mcugen.api.calibration import calibration_for
from mcugen.api.decisions import best_that_fits, decisions_for, event_rule
from mcugen.api.load import load_model
from mcugen.backend import Options, compile_model
from mcugen.backend.manifest import StreamPlan, is_within
from mcugen.backend.program import Program
from mcugen.backend.readings import harness_bytes
from mcugen.data import DataOptions
from mcugen.data.numbered import Data
from mcugen.emit.decision_facts import decision_facts
from mcugen.emit.projects import LAYOUTS, Format, Layout, render_project, room_beside_example
from mcugen.emit.source import check_name, render_source
from mcugen.errors import McugenError, UsageError
from mcugen.files import PathLike
from mcugen.importers.frontend import Frontend
from mcugen.ir.graph import Graph
from mcugen.ir.interpreter import dequantize
from mcugen.ir.model import Model, Task
from mcugen.ir.numerics import Array
from mcugen.ir.signal import check_stride, default_stride
from mcugen.ir.tensor import Shape
from mcugen.quantize.layer_errors import LayerError
from mcugen.quantize.precision import Converted, Precision, convert_model
from mcugen.quantize.quality import NAMED_OUTPUTS, Quality
from mcugen.runners.board.fit import check_running_from_ram
from mcugen.runners.board.fqbn import resolve_board
from mcugen.store.export_folder import Export, export_holding, write_export
from mcugen.store.owned_files import Changes
from mcugen.targets.board import Board
from mcugen.targets.cpus import DEFAULT_CPU, find_cpu

Optimize = Literal["speed", "memory"]


@dataclass(frozen=True)
class Exported:
    """Sizes are bytes. `flash` and `ram` include estimates of the code and the stack, which `bench` measures."""

    folder: Path
    name: str
    source: Path
    header: Path
    precision: str
    precision_reason: str | None  # what int8 would have cost, where int16 was taken unasked
    target: str
    board: str | None
    flash: int
    constants: int
    ram: int  # without the caller's inputs and outputs
    workspace: int
    state: int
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
    stream: StreamPlan | None = None  # the facts of `push`
    no_room_to_stream: bool = False  # it would have had `push`, but for the limits
    cycles_estimate: int | None = None  # of `calc` on typical inputs, by the cost model; None for `portable`
    only_one_fits: bool = False  # the limits hold for a program with `push` or with `calc`, but not with both
    decisions: dict[str, str] = field(default_factory=dict)  # what the fields of a result mean, as the header says
    no_room_to_decide: bool = False  # the limits cost `decide` some of its tests, or all of it


def export_model(
    model: Model | PathLike,
    folder: PathLike,
    *,
    target: str | None = None,
    board: Board | PathLike | None = None,
    precision: Precision | None = None,
    task: Task | None = None,
    name: str = "nerve",
    calibrate: Data | Array | None = None,
    data_options: DataOptions | None = None,
    optimize: Optimize = "speed",
    format: Format = "c",
    max_loss: float | None = None,
    constant_time: bool = False,
    ram_limit: int | None = None,
    flash_limit: int | None = None,
    stride: int | None = None,
    unknown: float | None = None,
    smoothing: int | None = None,
    hold_off: int | None = None,
    min_confidence: int | None = None,
    input_shapes: Mapping[str, Shape] | None = None,
    outputs: Sequence[str] = (),
    classes: Sequence[str] = (),
    features: Frontend | None = None,
) -> Exported:
    """Quantise the model if need be, and write its C. On any error, the folder stays as it was.

    `task` is for an imported model. `max_loss` is the limit of a collapse, in percent; the other limits are in bytes.
    `input_shapes`, `outputs`, `classes` and `features` are as for `load_model`.
    `stride` is the readings from one result of `push` to the next: by default as in training; 0 leaves `push` out.
    `unknown` is the percentage of known inputs that `decide` may call unknown. An event of `push` needs `smoothing`
    results in a row with `min_confidence`, and `hold_off` results after it are passed over.
    """
    check_name(name)
    _check_arguments(precision, task, optimize, format, max_loss)
    if target is not None and board is not None:
        raise UsageError("--board sets the CPU: pass either --target or --board")
    chosen_board = None if board is None else resolve_board(board)
    cpu = find_cpu(chosen_board.cpu if chosen_board else target or DEFAULT_CPU).name
    earlier = None if isinstance(model, Model) else export_holding(Path(model))
    model = load_model(
        earlier.model if earlier else model,
        input_shapes=input_shapes,
        outputs=outputs,
        classes=classes,
        features=features,
    )
    model, decided = _with_task(replace(model, decision=None), task), model.decision
    check_stride(model, stride or 0)
    quantizes = model.graph.precision == "float32" and precision != "float32"
    if stride and calibrate is not None and model.reading.window and not (data_options and data_options.stride):
        data_options = replace(data_options or DataOptions(), stride=stride)  # calibrate on the windows to come
    calibration = calibration_for(model, calibrate, data_options, quantizes)
    converted = convert_model(calibration.model, calibration.samples, precision, max_loss, calibration.held_out)
    if keeps := bool(decided) and calibrate is None and unknown is None and not quantizes:
        converted = replace(converted, graph=model.graph)  # its decision has seen more samples than an export keeps
    stored = replace(calibration.stored(), graph=converted.graph)

    options = Options(
        cpu, optimize, constant_time, ram_limit, flash_limit, chosen_board.flash if chosen_board else None
    )
    layout, folder = LAYOUTS[format], Path(folder)
    usual = earlier.options.stride if earlier and earlier.options.stride and not features else default_stride(stored)
    options = replace(options, stride=usual if stride is None else stride)
    exported = replace(calibration.model, graph=converted.graph)
    decisions = decisions_for(exported, None if calibrate is None else calibration.samples, unknown)
    decisions = [decided, *decisions] if keeps and decided and decisions else decisions
    rule = event_rule(stored, options.stride, decided, smoothing, hold_off, min_confidence)
    build = functools.partial(_compile, reason=converted.reason, board=chosen_board, layout=layout)
    try:
        stored, program, rank = best_that_fits(stored, decisions, rule, functools.partial(build, options=options))
    except McugenError:
        if stride is not None or not usual:
            raise
        build = functools.partial(build, options=replace(options, stride=0))
        stored, program, rank = best_that_fits(stored, decisions, None, build)
    options = program.options
    texts = {layout.sources + file: text for file, text in render_source(program, stored, name).items()}
    source, header = (folder / f"{layout.sources}{name}{suffix}" for suffix in (".c", ".h"))
    board_name = chosen_board.name if chosen_board else None
    export = Export(folder, name, source, header, stored, program.plan, options, board_name)
    export = replace(export, layer_errors=converted.layer_errors, quality=converted.quality, max_loss=max_loss)
    if converted.layer_errors:
        export = replace(export, float_model=Model(calibration.model.graph, heads=model.heads))
    elif earlier and earlier.float_model and not (outputs or features):  # it was judged against these very integers
        export = replace(export, float_model=earlier.float_model, quality=earlier.quality, max_loss=earlier.max_loss)
    changes = write_export(export, texts | render_project(layout, stored, name, options.stride))
    return replace(
        _summary(export, converted, changes),
        no_room_to_stream=stride is None and usual > options.stride,
        no_room_to_decide=rank > 0,
        cycles_estimate=round(sum(each.cycles for each in program.schedule)) if options.target.is_tuned else None,
    )


def _compile(model: Model, options: Options, reason: str | None, board: Board | None, layout: Layout) -> Program:
    """What a Decision adds to a board's harness must not cost `calc` any speed."""
    for_calc = model if options.stride else replace(model, decision=None)
    limited, tighter = (_within(board, options, each, layout) if board else options for each in (for_calc, model))
    try:
        program = compile_model(model, limited)
        if tighter != limited and not is_within(program.plan, tighter):
            raise McugenError("the board has no room for decide")
        if board:
            check_running_from_ram(board, program.plan, board.limits(*harness_bytes(model, options.stride))[0])
        return program
    except McugenError as error:
        if reason is None:
            raise
        raise McugenError(f"{error}. It is int16 because {reason}; --precision int8 is smaller") from error


def _with_task(model: Model, task: Task | None) -> Model:
    if task and model.task not in (None, task):
        raise UsageError(f"this model's task is {model.task}: leave out --task")
    return model.with_head(task=task) if task else model


def _within(board: Board, options: Options, model: Model, layout: Layout) -> Options:
    """Leaves room for the test firmware, and for the example."""
    serves = {"streams": bool(options.stride), "decides": bool(model.decision or model.alarm)}
    beside_harness = board.limits(*harness_bytes(model, options.stride), **serves)
    ram, flash = map(min, beside_harness, room_beside_example(layout, model, board, options.stride))
    return replace(
        options, ram_limit=min(options.ram_limit or ram, ram), flash_limit=min(options.flash_limit or flash, flash)
    )


def _summary(export: Export, converted: Converted, changes: Changes) -> Exported:
    plan, graph = export.plan, export.model.graph
    input_bytes, output_bytes = _buffer_bytes(graph)
    return Exported(
        folder=export.folder,
        name=export.name,
        source=export.source,
        header=export.header,
        precision=graph.precision,
        precision_reason=converted.reason,
        target=plan.cpu,
        board=export.board,
        flash=plan.flash,
        constants=plan.constant_bytes,
        ram=plan.ram,
        workspace=plan.workspace_bytes,
        state=plan.state_bytes,
        input_bytes=input_bytes,
        output_bytes=output_bytes,
        output_ranges=_output_ranges(export.model),
        macs=sum(layer.macs for layer in plan.layers),
        constant_time=not plan.skips,
        quality=export.quality,
        remedies=converted.remedies,
        layer_errors=export.layer_errors,
        files=changes.files,
        kept=changes.kept,
        removed=changes.removed,
        stream=plan.stream,
        decisions=decision_facts(export.model),
        only_one_fits=not is_within(plan, export.options),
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


def _output_ranges(model: Model) -> tuple[tuple[float, float], ...]:
    graph, output = model.graph, model.graph.output_tensors[0]
    columns = output.shape[-1]
    if not (quant := output.quant) or model.task != "regression" or columns > NAMED_OUTPUTS:
        return ()
    ends = np.array([[quant.low] * columns, [quant.high] * columns], quant.dtype)
    return tuple(zip(*dequantize(graph, output.name, ends).tolist(), strict=True))


def _buffer_bytes(graph: Graph) -> tuple[int, int]:
    return sum(tensor.bytes for tensor in graph.inputs), sum(tensor.bytes for tensor in graph.output_tensors)
