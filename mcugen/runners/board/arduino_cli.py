"""The commands of arduino-cli 1.x, and the parts of their JSON that mcugen reads."""

import re
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct, field

from mcugen.errors import McugenError
from mcugen.targets.boards import list_boards
from mcugen.toolchain.compilers import BUILD_SECONDS
from mcugen.toolchain.process import MissingToolError, command_line, complaint, run_tool

TOOL = "arduino-cli"
SKETCH, BUILD = "firmware", "build"  # folders
ENGLISH = {"ARDUINO_LOCALE": "en"}  # its errors are told apart by their words
_NO_CORE = re.compile(r"platform not installed|platform \S+ is not installed|unknown (package|platform)", re.IGNORECASE)


class Streams(Struct):
    stdout: str = ""
    stderr: str = ""


class Reply(Struct):
    """Of any command. A failure before the work has `error` and perhaps `output`, and comes on stderr."""

    error: str = ""
    output: Streams = field(default_factory=Streams)


class Identification(Struct):
    properties: dict[str, str] | None = None

    @property
    def usb_id(self) -> str:
        """As in a board file; empty if it is not on USB."""
        ids = [(self.properties or {}).get(key, "").lower().removeprefix("0x") for key in ("vid", "pid")]
        return ":".join(part.zfill(4) for part in ids) if all(ids) else ""


class Port(Identification):
    address: str = ""
    protocol: str = "serial"


class Match(Struct):
    name: str = ""
    fqbn: str = ""


class Detected(Struct):
    port: Port
    matching_boards: list[Match] = field(default_factory=list)


class PortList(Reply):
    detected_ports: list[Detected] | None = None


class Details(Reply):
    name: str = ""
    identification_properties: list[Identification] = field(default_factory=list)
    build_properties: list[str] = field(default_factory=list)  # as key=value


class Section(Struct):
    size: int = 0


class Built(Struct):
    executable_sections_size: list[Section] = field(default_factory=list)  # flash, then RAM


class Compiled(Reply):
    compiler_out: str = ""
    compiler_err: str = ""
    builder_result: Built | None = None


class Uploaded(Reply):
    updated_upload_port: Port | None = None


Answer = TypeVar("Answer", bound=Reply)


def without_options(fqbn: str) -> str:
    return ":".join(fqbn.split(":")[:3])


def compile_command(fqbn: str) -> tuple[str, ...]:
    return TOOL, "compile", "--fqbn", fqbn, "--build-path", BUILD, "--json", SKETCH


def upload_command(fqbn: str, port: str, build: Path) -> tuple[str, ...]:
    return TOOL, "upload", "--fqbn", fqbn, "--port", port, "--input-dir", str(build), "--json", SKETCH


def run(command: tuple[str, ...], kind: type[Answer], cwd: Path | None = None, timeout: int = BUILD_SECONDS) -> Answer:
    """A failure of the command itself is the answer's `error`."""
    result = run_tool(command, cwd=cwd, env=ENGLISH, timeout=timeout, check=False)
    text = (result.stdout if b"{" in result.stdout else result.stderr).decode(errors="replace")
    try:
        answer = msgspec.json.decode(text[text.find("{") :], type=kind)
    except msgspec.DecodeError as error:
        raise McugenError(f"cannot read {TOOL}'s answer ({complaint(result)}): it must be 1.0 or later") from error
    if result.returncode and not answer.error:
        answer.error = f"exit status {result.returncode}"
    return answer


def check_core(answer: Reply, fqbn: str, index_url: str | None = None) -> None:
    """If the board's core is missing, say how to install it."""
    if not _NO_CORE.search(answer.error):
        return
    core = ":".join(fqbn.split(":")[:2])
    known = (board.arduino for board in list_boards() if board.arduino)
    index_url = index_url or next((each.index_url for each in known if each.fqbn.startswith(f"{core}:")), None)
    if not index_url and not core.startswith("arduino:"):
        index_url = "ITS_MAKERS_INDEX_URL"
    urls = ("--additional-urls", index_url) if index_url else ()
    update, install = (command_line([TOOL, "core", *what, *urls]) for what in (["update-index"], ["install", core]))
    raise MissingToolError(f"the Arduino core {core} is not installed: run `{update}`, then `{install}`")


def details(fqbn: str) -> Details:
    answer = run((TOOL, "board", "details", "--fqbn", fqbn, "--json"), Details)
    check_core(answer, fqbn)
    if answer.error:
        raise McugenError(f"{TOOL} does not know {fqbn} ({one_line(answer.error)}): see `{TOOL} board listall`")
    return answer


def attached() -> list[Detected]:
    """Serial ports, and a core's own kinds of port, such as a Pico's drive."""
    answer = run((TOOL, "board", "list", "--json"), PortList)
    if answer.error:
        raise McugenError(f"{TOOL} cannot list the ports: {one_line(answer.error)}")
    return answer.detected_ports or []


def one_line(text: str) -> str:
    return " ".join(text.split())
