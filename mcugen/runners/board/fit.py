"""Whether an export suits a board, and what to do if it does not."""

from mcugen.backend.manifest import Plan
from mcugen.emit.projects import LAYOUTS
from mcugen.errors import McugenError
from mcugen.ir.signal import default_stride
from mcugen.store.export_folder import MODEL, Export
from mcugen.targets.board import Board
from mcugen.targets.boards import board_argument, list_boards
from mcugen.toolchain.process import command_line


def check_cpu(export: Export, board: Board) -> None:
    if not export.plan.target.suits(board.target):
        has = board.cpu if board.target.is_tuned else "another CPU"
        raise McugenError(
            f"this export is tuned for {export.plan.cpu}, but {board.name} has {has}: "
            f"run {_export_again(export, board, export.options.optimize)}"
        )


def holds(board: Board, ram: int, flash: int) -> bool:
    return ram <= board.memory.ram_bytes and flash <= board.memory.flash_bytes


def check_fit(export: Export, board: Board, flash: int, ram: int, qualifier: str = "") -> None:
    needs = {"flash": (flash, board.memory.flash_bytes), "RAM": (ram, board.memory.ram_bytes)}
    over = [
        f"{qualifier}{need:,} B of {what}, {need - have:,} B over its {have:,} B"
        for what, (need, have) in needs.items()
        if need > have
    ]
    if over:
        raise too_large(export, board, flash, ram, f"with the harness it needs {' and '.join(over)}")


def check_stack(board: Board, need: int) -> None:
    if board.arduino and need > (have := board.arduino.stack_bytes or need):
        raise McugenError(
            f"the model does not fit {board.name}: with the harness it needs {need:,} B of stack, and the core gives "
            f"a sketch {have:,} B. To fit, train with fewer outputs or channels"
        )


def check_running_from_ram(board: Board, plan: Plan, room: int) -> None:
    """Where code and constants are copied to RAM, the two limits are one."""
    if board.arduino and board.arduino.runs_from_ram and plan.ram + plan.flash > room:
        raise McugenError(
            f"the model does not fit {board.name}, which keeps code and weights in RAM too: it needs "
            f"{plan.ram + plan.flash:,} B of the {room:,} B. To fit, try --optimize memory, or use fewer weights"
        )


def too_large(export: Export, board: Board, flash: int, ram: int, cause: str) -> McugenError:
    remedies = "; or ".join(_remedies(export, board, flash, ram))
    return McugenError(f"the model does not fit {board.name}: {cause}. To fit, {remedies}")


def _remedies(export: Export, board: Board, flash: int, ram: int) -> list[str]:
    remedies = ["export with --precision int8"] if export.model.graph.precision != "int8" else []
    if flash > board.memory.flash_bytes:
        remedies.append("train with --weight-bits 4 or 2, or with fewer weights")
    elif export.options.optimize == "speed":
        remedies.append(f"try {_export_again(export, board, 'memory')}")
    else:
        remedies.append("train with a smaller input or fewer channels")
    roomy = [other for other in list_boards() if holds(other, *other.beside_core(ram, flash))]
    if roomy:
        nearest = min(roomy, key=lambda other: (other.cpu != board.cpu, other.memory.ram_bytes))
        remedies.append(f"use a larger board such as {nearest.name}")
    return remedies


def _export_again(export: Export, board: Board, optimize: str) -> str:
    """The command that exports the folder's own copy of the model for this board, with nothing else changed."""
    name, folder = export.name, export.folder
    options = ["--name", name] if name != "nerve" else []
    options += ["--optimize", optimize] if optimize != "speed" else []
    options += ["--constant-time"] if export.options.constant_time else []
    options += ["--stride", str(export.options.stride)] if export.options.stride != default_stride(export.model) else []
    options += ["--precision", "float32"] if export.model.graph.precision == "float32" else []
    for kind, layout in LAYOUTS.items():
        if layout.templates and (folder / next(iter(layout.templates))).is_file() and export.source.parent != folder:
            options += ["--format", kind]
            break
    model = folder / (name + MODEL)
    return command_line(["mcugen", "export", model, "-o", folder, "--board", board_argument(board), *options])
