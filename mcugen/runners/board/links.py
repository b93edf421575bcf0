"""Byte streams to a board: a serial port, or an emulator's UART."""

import contextlib
import errno
import os
import queue
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from subprocess import CompletedProcess, Popen
from typing import IO, Protocol

import serial

from mcugen.errors import McugenError
from mcugen.toolchain.process import Command, complaint, start_tool

POLL_SECONDS = 0.02


class Link(Protocol):
    name: str  # for messages

    def write(self, data: bytes) -> None: ...

    def read(self) -> bytes:
        """Whatever has arrived, after waiting POLL_SECONDS at most."""


class _SerialLink:
    def __init__(self, port: serial.Serial) -> None:
        self.port, self.name = port, port.name

    @contextlib.contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise McugenError(f"lost the connection on {self.name}: check the cable ({error})") from error

    def write(self, data: bytes) -> None:
        with self._connected():
            self.port.write(data)

    def read(self) -> bytes:
        with self._connected():
            return bytes(self.port.read(self.port.in_waiting or 1))


@contextlib.contextmanager
def serial_link(device: str, baud: int, write_seconds: float) -> Iterator[Link]:
    try:
        port = serial.Serial(device, baud, timeout=POLL_SECONDS, write_timeout=write_seconds, exclusive=True)
    except (OSError, ValueError) as error:
        raise McugenError(f"cannot open {device}: {_why_not_open(error)}") from error
    with port:
        yield _SerialLink(port)


def _why_not_open(error: Exception) -> str:
    code = getattr(error, "errno", None)
    if code == errno.EACCES:
        return "permission denied; on Linux, join the group dialout and log in again"
    if code in (errno.EBUSY, errno.EAGAIN):
        return "another program is using it; close any serial monitor"
    return f"{os.strerror(code) if code else error}; `mcugen doctor` lists the serial ports"


class _ProcessLink:
    """Threads carry the bytes, since a pipe has no time-outs that work on every system."""

    def __init__(self, process: "Popen[bytes]", errors: IO[bytes], name: str) -> None:
        self.process, self.errors, self.name = process, errors, name
        self.incoming: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self.outgoing: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._receive, daemon=True).start()
        threading.Thread(target=self._send, daemon=True).start()

    def _receive(self) -> None:
        with contextlib.suppress(OSError, ValueError):
            while self.process.stdout and (data := self.process.stdout.read(4096)):
                self.incoming.put(data)

    def _send(self) -> None:
        with contextlib.suppress(OSError, ValueError):
            while self.process.stdin and (data := memoryview(self.outgoing.get())):
                while data:
                    data = data[self.process.stdin.write(data) :]

    def write(self, data: bytes) -> None:
        self.outgoing.put(data)

    def read(self) -> bytes:
        with contextlib.suppress(queue.Empty):
            return self.incoming.get(timeout=POLL_SECONDS)
        if (status := self.process.poll()) is None:
            return b""
        self.errors.seek(0)
        raise McugenError(f"{self.name} stopped: {complaint(CompletedProcess([], status, b'', self.errors.read()))}")


@contextlib.contextmanager
def process_link(command: Command, name: str, folder: Path) -> Iterator[Link]:
    """A program's stdin and stdout."""
    with tempfile.TemporaryFile() as errors, start_tool(command, cwd=folder, stderr=errors) as process:
        link = _ProcessLink(process, errors, name)
        try:
            yield link
        finally:
            link.outgoing.put(b"")
