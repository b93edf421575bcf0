"""Which tools and devices this computer has."""

import importlib.metadata
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from mcugen.errors import McugenError, install_command
from mcugen.runners import simavr
from mcugen.runners.board import devices
from mcugen.targets.boards import list_boards
from mcugen.toolchain.compilers import host_compiler
from mcugen.toolchain.process import find_tool, run_tool
from mcugen.toolchain.tools import TOOLS, Tool

# Python packages, each with its purpose and the extra that brings it.
PACKAGES = {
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


def _program(name: str) -> ToolStatus:
    try:
        if name == "libsimavr":
            simavr.host_program("board")
            return ToolStatus(name, True, None, TOOLS[name])
        path = find_tool(host_compiler()[0] if name == "gcc" else name)
        result = run_tool([path, VERSION_ARGUMENTS.get(name, "--version")], timeout=30, check=False)
    except McugenError:
        return ToolStatus(name, False, None, TOOLS[name])
    text = re.sub(r"\(.*?\)", "", (result.stdout + result.stderr).decode(errors="replace"))
    version = re.search(r"\d+(\.\d+)+", text)
    return ToolStatus(name, True, version[0] if version else None, TOOLS[name])


def _package(name: str) -> ToolStatus:
    purpose, extra = PACKAGES[name]
    tool = Tool(purpose, *[install_command(extra)] * 3)
    try:
        return ToolStatus(name, True, importlib.metadata.version(name), tool)
    except importlib.metadata.PackageNotFoundError:
        return ToolStatus(name, False, None, tool)


def check_tools() -> Checkup:
    with ThreadPoolExecutor() as pool:
        tools = [*pool.map(_program, TOOLS), *map(_package, PACKAGES)]
    found = {tool.name.removeprefix("lib") for tool in tools if tool.found}
    boards = list_boards()
    built = [board for board in boards if board.target.compiler in found]
    usb_ids = [usb_id for board in boards if board.programmer for usb_id in board.programmer.usb_ids]
    return Checkup(
        tools,
        devices.serial_ports(),
        devices.visible_probes(usb_ids)[0],
        [board.name for board in boards if board.programmed_by in found and (board.arduino or board in built)],
        [board.name for board in built if board.emulator and board.emulator.program in found],
    )
