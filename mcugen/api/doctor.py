"""Which tools and devices this computer has."""

import importlib.metadata
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from mcugen.errors import McugenError, install_command
from mcugen.runners import simavr
from mcugen.runners.board import devices
from mcugen.targets.boards import list_boards
from mcugen.targets.cpus import CPUS
from mcugen.targets.target import Target
from mcugen.toolchain import ziglang
from mcugen.toolchain.compilers import compiler_for, describe, host_compiler
from mcugen.toolchain.process import MissingToolError, find_tool, tool_version
from mcugen.toolchain.tools import TOOLS, Tool

# Python packages, each with its purpose and the extra that brings it.
PACKAGES = {
    "ziglang": ("build for this computer, Cortex-M and RISC-V without GCC", "compiler"),
    "unicorn": ("verify and bench Cortex-M and RISC-V code", "emulate"),
    "capstone": ("count Cortex-M cycles", "emulate"),
    "tflite": ("read .tflite models", "tflite"),
    "onnx": ("read .onnx models", "onnx"),
    "scikit-learn": ("train forests and boosted trees", "trees"),
    "soundfile": ("read WAV and FLAC files", "sound"),
    "soxr": ("resample sound", "sound"),
    "matplotlib": ("draw reports", "report"),
    "libusb-package": ("see probes that have no serial port", "usb"),
}
VERSION_ARGUMENTS = {"avrdude": "-?", "arduino-cli": "version"}


@dataclass(frozen=True)
class ToolStatus:
    name: str
    found: bool
    version: str | None
    tool: Tool


@dataclass(frozen=True)
class Checkup:
    tools: list[ToolStatus]
    ports: list[devices.Device]
    probes: list[devices.Device]
    can_flash: list[str]  # boards whose compiler and programmer are installed
    can_emulate: list[str]
    compilers: dict[str, str | None]  # the one that builds for the host and for each CPU, if any does


def _program(name: str) -> ToolStatus:
    try:
        if name == "libsimavr":
            simavr.host_program("board")
            return ToolStatus(name, True, None, TOOLS[name])
        program = host_compiler()[0] if name == "gcc" and not ziglang.is_it(host_compiler()) else name
        version = tool_version([find_tool(program), VERSION_ARGUMENTS.get(name, "--version")])
    except McugenError:
        return ToolStatus(name, False, None, TOOLS[name])
    return ToolStatus(name, True, version, TOOLS[name])


def _package(name: str) -> ToolStatus:
    purpose, extra = PACKAGES[name]
    tool = Tool(purpose, *[install_command(extra)] * 3)
    try:
        return ToolStatus(name, True, importlib.metadata.version(name), tool)
    except importlib.metadata.PackageNotFoundError:
        return ToolStatus(name, False, None, tool)


def _compiler(cpu: Target) -> str | None:
    try:
        return describe(compiler_for(cpu))
    except MissingToolError:
        return None


def _builds_firmware(cpu: Target, compiler: str | None, found: set[str]) -> bool:
    """The stack of ziglang's build is measured in the CPU's emulator."""
    measures = cpu.emulation.program in found or (not cpu.emulation.program and found >= {"unicorn", "capstone"})
    return compiler is not None and (measures or not compiler.startswith(ziglang.NAME))


def check_tools() -> Checkup:
    with ThreadPoolExecutor() as pool:
        tools = [*pool.map(_program, TOOLS), *map(_package, PACKAGES)]
    found = {tool.name.removeprefix("lib") for tool in tools if tool.found}
    boards = list_boards()
    compilers = {cpu.name if cpu.compiler else "host": _compiler(cpu) for cpu in CPUS.values()}
    built = [board for board in boards if _builds_firmware(board.target, compilers.get(board.cpu), found)]
    usb_ids = [usb_id for board in boards if board.programmer for usb_id in board.programmer.usb_ids]
    return Checkup(
        tools,
        devices.serial_ports(),
        devices.visible_probes(usb_ids)[0],
        [board.name for board in boards if board.programmed_by in found and (board.arduino or board in built)],
        [board.name for board in built if board.emulator and board.emulator.program in found],
        compilers,
    )
