"""Runs the C inside the harness that serves calls over a byte pipe."""

import struct
from abc import abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import get_args

from mcugen.backend.ports import Role
from mcugen.runners.calls import STATES, Call, CodeFaultError
from mcugen.runners.code import Code
from mcugen.runners.runner import Build, Runner, Trace, once, read_trace

REQUEST = struct.Struct("<HHBB")  # the function's index, its buffers, whether to trace, the state's index
BUFFER = struct.Struct("<IBB")  # bytes, role, misalignment
ROLES = get_args(Role)
STATUSES = {1: "writes its input", 2: "writes outside its buffers"}
MARGIN = 16  # painted bytes on both sides of each buffer; keeps malloc's alignment


class PipedRunner(Runner):
    plain: Callable[[], Path]
    traced: Callable[[], Path]

    def __init__(self, code: Code, folder: Path, build: Build, pipe: str, margin: int = MARGIN) -> None:
        super().__init__(code, folder, build)
        self.harness = self.render("calls.c", pipe=f"harness/{pipe}.j2", margin=margin, roles=ROLES, states=STATES)
        self.traced = once(lambda: self.link("traced", [self.harness, self.traced_source()]))
        self.plain = once(lambda: self.link("plain", [self.harness, self.source]))

    @abstractmethod
    def link(self, name: str, sources: Sequence[Path]) -> Path: ...

    @abstractmethod
    def exchange(self, program: Path, requests: bytes, samples: int) -> tuple[bytes, str | None]:
        """The program's replies, and what went wrong if it ended badly."""

    def run(self, calls: Sequence[Call]) -> list[bytes]:
        return self.results(calls, *self.exchange(self.plain(), self.requests(calls), len(calls)))

    def requests(self, calls: Sequence[Call]) -> bytes:
        return b"".join(map(self._request, calls))

    def results(self, calls: Sequence[Call], data: bytes, failure: str | None) -> list[bytes]:
        """From what `exchange` gave. Raises CodeFaultError."""
        results, start = list[bytes](), 0
        for call in calls:
            if (end := start + call.function.result_bytes) >= len(data):
                break
            if data[end]:
                raise CodeFaultError(STATUSES.get(data[end], "damages memory"), len(results))
            results.append(data[start:end])
            start = end + 1
        if failure or len(results) != len(calls):
            raise CodeFaultError(failure or "ends the program", min(len(results), len(calls) - 1))
        return results

    def trace(self, calls: Sequence[Call]) -> list[Trace]:
        requests = b"".join(self._request(call, trace=True) for call in calls)
        data, _ = self.exchange(self.traced(), requests, len(calls))
        traces, start = list[Trace](), 0
        while start <= len(data) and len(traces) < len(calls):
            trace, end = read_trace(data, start)
            start = end + calls[len(traces)].function.result_bytes + 1
            traces.append(trace)
        return traces

    def _request(self, call: Call, *, trace: bool = False) -> bytes:
        function = call.function
        buffers = [
            BUFFER.pack(value.bytes, ROLES.index(value.role), offset)
            for value, offset in zip(function.parameters, call.misalignments, strict=True)
        ]
        if function.returns:
            buffers.append(BUFFER.pack(function.returns.bytes, ROLES.index("written"), 0))
        index = list(self.interface.functions).index(function.name)
        return b"".join([REQUEST.pack(index, len(buffers), trace, call.state), *buffers, call.arguments])
