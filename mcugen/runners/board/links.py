"""Byte streams to a board: a serial port, or an emulator's UART."""

import contextlib
import errno
import os
import queue
import re
import select
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from subprocess import CompletedProcess, Popen
from typing import IO, Protocol

import serial

from mcugen.errors import McugenError
from mcugen.toolchain.process import Command, complaint, start_tool

POLL_SECONDS, CONNECT_SECONDS = 0.02, 60
PACKET_BYTES = 64  # of USB at full speed
TCP_PORT = "TCP_PORT"


class PortError(McugenError):
    """A serial port that cannot be opened, or has gone."""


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
            raise PortError(f"lost the connection on {self.name}: check the cable ({error})") from error

    def write(self, data: bytes) -> None:
        """No faster than the baud rate: USB ignores it, and an ESP32 drops what its small queue cannot hold."""
        due = time.perf_counter()  # on Windows, monotonic() has steps of 16 ms
        with self._connected():
            for start in range(0, len(data), PACKET_BYTES):
                time.sleep(max(due - time.perf_counter(), 0))
                due = time.perf_counter() + 10 * PACKET_BYTES / self.port.baudrate
                self.port.write(data[start : start + PACKET_BYTES])

    def read(self) -> bytes:
        with self._connected():
            return bytes(self.port.read(self.port.in_waiting or 1))


@contextlib.contextmanager
def serial_link(device: str, baud: int, write_seconds: float) -> Iterator[Link]:
    try:
        port = serial.Serial(device, baud, timeout=POLL_SECONDS, write_timeout=write_seconds, exclusive=True)
    except (OSError, ValueError) as error:
        raise PortError(f"cannot open {device}: {_why_not_open(error)}") from error
    with port:
        yield _SerialLink(port)


def check_free(device: str, baud: int) -> None:
    """Programmers are slow and vague about a port that is absent or busy, and some write to a busy one."""
    with serial_link(device, baud, POLL_SECONDS):
        pass


def _why_not_open(error: Exception) -> str:
    code = getattr(error, "errno", None)
    if quoted := re.search(r"Error\((\d+), .*, None, \d+\)$", str(error)):  # on Windows, pyserial only quotes it
        code = errno.EBUSY if int(quoted[1]) == errno.EACCES else int(quoted[1])
    if code == errno.EACCES:
        return "permission denied; on Linux, join the group dialout and log in again"
    if code in (errno.EBUSY, errno.EAGAIN):
        return "another program is using it; close any serial monitor"
    return f"{os.strerror(code) if code else error}; `mcugen doctor` lists the serial ports"


class _Emulator:
    def __init__(self, process: "Popen[bytes]", errors: IO[bytes], name: str) -> None:
        self.process, self.errors, self.name = process, errors, name

    def check_running(self) -> None:
        if (status := self.process.poll()) is not None:
            self.errors.seek(0)
            cause = complaint(CompletedProcess([], status, b"", self.errors.read()))
            raise McugenError(f"{self.name} stopped: {cause}")


@contextlib.contextmanager
def _started(command: Command, name: str, folder: Path) -> Iterator[_Emulator]:
    with tempfile.TemporaryFile() as errors, start_tool(command, cwd=folder, stderr=errors) as process:
        yield _Emulator(process, errors, name)


class _EmulatorLink:
    """Threads carry the bytes, since a pipe has no time-outs that work on every system."""

    def __init__(self, emulator: _Emulator, receive: Callable[[int], bytes], send: Callable[[memoryview], int]) -> None:
        self.emulator, self.name = emulator, emulator.name
        self.incoming: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self.outgoing: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._receive, args=(receive,), daemon=True).start()
        threading.Thread(target=self._send, args=(send,), daemon=True).start()

    def _receive(self, receive: Callable[[int], bytes]) -> None:
        with contextlib.suppress(OSError, ValueError):
            while data := receive(4096):
                self.incoming.put(data)

    def _send(self, send: Callable[[memoryview], int]) -> None:
        with contextlib.suppress(OSError, ValueError):
            while data := memoryview(self.outgoing.get()):
                while data:
                    data = data[send(data) :]

    def write(self, data: bytes) -> None:
        self.outgoing.put(data)

    def read(self) -> bytes:
        with contextlib.suppress(queue.Empty):
            return self.incoming.get(timeout=POLL_SECONDS)
        self.emulator.check_running()
        return b""

    def close(self) -> None:
        self.outgoing.put(b"")


@contextlib.contextmanager
def process_link(command: Command, name: str, folder: Path) -> Iterator[Link]:
    """A program's stdin and stdout."""
    with _started(command, name, folder) as emulator:
        stdin, stdout = emulator.process.stdin, emulator.process.stdout
        assert stdin and stdout
        with contextlib.closing(_EmulatorLink(emulator, stdout.read, stdin.write)) as link:
            yield link


@contextlib.contextmanager
def socket_link(command: Sequence[str], name: str, folder: Path) -> Iterator[Link]:
    """A program that connects to this computer's own address, at the port that replaces TCP_PORT in its command."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        command = [part.replace(TCP_PORT, str(server.getsockname()[1])) for part in command]
        with _started(command, name, folder) as emulator:
            deadline = time.monotonic() + CONNECT_SECONDS
            while not select.select([server], [], [], POLL_SECONDS)[0]:
                emulator.check_running()
                if time.monotonic() > deadline:
                    raise McugenError(f"{name} did not connect in {CONNECT_SECONDS} s: check the firewall")
            with server.accept()[0] as peer, contextlib.closing(_EmulatorLink(emulator, peer.recv, peer.send)) as link:
                peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                yield link
