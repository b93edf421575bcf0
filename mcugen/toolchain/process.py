"""Finding other programs and running them, never through a shell."""

import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

from mcugen.errors import McugenError
from mcugen.files import PathLike
from mcugen.toolchain.tools import TOOLS

Command = Sequence[PathLike]
WINDOWS_ENDINGS = {  # it has these statuses in place of signals
    0xC0000005: "an access violation",
    0xC000001D: "an illegal instruction",
    0xC0000094: "a division by zero",
    0xC00000FD: "a stack overflow",
    0xC0000135: "a DLL is missing: put the compiler's own folder on PATH",
}


class MissingToolError(McugenError):
    """A program that is not installed, or not on PATH."""


class ToolTimeoutError(McugenError):
    """A program that ran out of time; `output` is what it had written."""

    def __init__(self, message: str, output: bytes) -> None:
        super().__init__(message)
        self.output = output


def install_hint(tool: str) -> str:
    return "install it and put it on PATH" + (f" ({TOOLS[tool].install})" if tool in TOOLS else "")


def command_line(command: Command) -> str:
    """The command as a user would type it in this system's shell."""
    arguments = [os.fspath(part) for part in command]
    return subprocess.list2cmdline(arguments) if os.name == "nt" else shlex.join(arguments)


def find_tool(tool: PathLike) -> str:
    """The program's path; or an error that says how to install it."""
    beside_mcugen = Path(sysconfig.get_path("scripts"), f"{os.fspath(tool)}{'.exe' * (os.name == 'nt')}")
    if path := shutil.which(tool) or shutil.which(beside_mcugen):  # an extra's program, in an inactive environment
        return str(Path(path).absolute())
    raise MissingToolError(f"cannot find {os.fspath(tool)}: {install_hint(os.fspath(tool))}")


@contextlib.contextmanager
def start_tool(
    command: Command,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stderr: int | IO[bytes] = subprocess.PIPE,
) -> Iterator["subprocess.Popen[bytes]"]:
    """A running program with unbuffered pipes, which is ended when the block is. `env` adds to the environment."""
    arguments = [find_tool(command[0]), *(os.fspath(part) for part in command[1:])]
    environment, pipe = {**os.environ, **(env or {})}, subprocess.PIPE
    try:
        process = subprocess.Popen(arguments, 0, stdin=pipe, stdout=pipe, stderr=stderr, cwd=cwd, env=environment)
    except OSError as error:
        raise McugenError(f"cannot start {arguments[0]}: {error.strerror}") from error
    with process:
        try:
            yield process
        finally:
            process.kill()


def run_tool(
    command: Command,
    *,
    timeout: float = 300,
    stdin: bytes = b"",
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    check: bool = True,
) -> "subprocess.CompletedProcess[bytes]":
    """Run a program to its end, within `timeout` seconds. With `check`, its failure is a one-line error."""
    name = Path(command[0]).name
    with start_tool(command, cwd=cwd, env=env) as process:
        try:
            output, errors = process.communicate(stdin, timeout)
        except subprocess.TimeoutExpired as error:
            raise ToolTimeoutError(f"{name} did not finish in {timeout:.0f} s", error.output or b"") from error
    result = subprocess.CompletedProcess(process.args, process.returncode, output, errors)
    if check and result.returncode:
        raise McugenError(f"{name} failed: {complaint(result)}")
    return result


def tool_version(command: Command) -> str | None:
    """The first version number that the command prints."""
    result = run_tool(command, timeout=60, check=False)
    text = re.sub(r"\(.*?\)", "", (result.stdout + result.stderr).decode(errors="replace"))
    return version[0] if (version := re.search(r"\d+(\.\d+)+", text)) else None


def complaint(result: "subprocess.CompletedProcess[bytes]") -> str:
    """The line of a failed program's output that is most likely to give the cause."""
    lines = [line.strip() for line in (result.stderr or result.stdout).decode(errors="replace").splitlines()]
    lines = [line for line in lines if line and not line.startswith("collect2")]  # it only says that the linker failed
    causes = (line for line in lines if any(word in line.lower() for word in ("error", "undefined", "overflow")))
    return next(causes, lines[-1] if lines else _ending(result.returncode))


def _ending(status: int) -> str:
    if status < 0:
        return signal.strsignal(-status) or f"signal {-status}"
    return WINDOWS_ENDINGS.get(status, f"exit status {status}")
