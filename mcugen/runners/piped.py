"""Runs the C inside the harness that serves calls over a byte pipe."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from mcugen.ir.numerics import Array
from mcugen.runners.code import Code, Function
from mcugen.runners.runner import Build, CodeFaultError, Runner, Trace, misalignments, once, read_trace

LETTERS: dict[Function, str] = {
    "calc": "c",
    "calc_r": "r",
    "classify": "k",
    "quantize_input": "q",
    "dequantize_output": "d",
}
STATUSES = {1: "writes its input", 2: "writes outside its buffers"}
MARGIN = 16  # painted bytes on both sides of each buffer; keeps malloc's alignment


class PipedRunner(Runner):
    plain: Callable[[], Path]
    traced: Callable[[], Path]

    def __init__(self, code: Code, folder: Path, build: Build, pipe: str, margin: int = MARGIN) -> None:
        super().__init__(code, folder, build)
        harness = self.render("calls.c", pipe=f"harness/{pipe}.j2", margin=margin, letters=LETTERS)
        self.traced = once(lambda: self.link("traced", [harness, self.traced_source()]))
        self.plain = once(lambda: self.link("plain", [harness, self.source]))

    @abstractmethod
    def link(self, name: str, sources: Sequence[Path]) -> Path: ...

    @abstractmethod
    def exchange(self, program: Path, requests: bytes, samples: int) -> tuple[bytes, str | None]:
        """The program's replies, and what went wrong if it ended badly."""

    def call(self, function: Function, arguments: Array, first: int = 0) -> Array:
        gives = self.code.signature(function)[1]
        data, failure = self.exchange(self.plain(), self._requests(function, arguments, first), len(arguments))
        stride = gives.size + 1
        replies = np.frombuffer(data, np.uint8, len(data) // stride * stride).reshape(-1, stride)
        for sample in np.flatnonzero(replies[:, -1]):
            raise CodeFaultError(STATUSES.get(replies[sample, -1], "damages memory"), int(sample))
        if failure or len(replies) != len(arguments):
            raise CodeFaultError(failure or "ends the program", min(len(replies), len(arguments) - 1))
        return gives.unpack(replies[:, :-1].tobytes())

    def class_names(self) -> list[bytes]:
        data, failure = self.exchange(self.plain(), b"n\0\0\0", 1)
        if failure:
            raise CodeFaultError(failure)
        return data.split(b"\0")[:-1]

    def trace(self, inputs: Array, first: int = 0) -> list[Trace]:
        data, _ = self.exchange(self.traced(), self._requests("calc", inputs, first, trace=True), len(inputs))
        traces: list[Trace] = []
        start, reply = 0, self.code.signature("calc")[1].size + 1
        while start <= len(data) and len(traces) < len(inputs):
            trace, end = read_trace(data, start)
            traces.append(trace)
            start = end + reply
        return traces

    def _requests(self, function: Function, arguments: Array, first: int, *, trace: bool = False) -> bytes:
        takes, gives = self.code.signature(function)
        samples = range(first, first + len(arguments))
        heads = np.array([(ord(LETTERS[function]), *misalignments(sample), trace) for sample in samples])
        heads[:, 1:3] *= takes.dtype.itemsize, gives.dtype.itemsize
        return np.hstack([heads.astype(np.uint8), takes.pack(arguments)]).tobytes()
