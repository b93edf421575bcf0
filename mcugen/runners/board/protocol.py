"""Talking to the harness. A reply counts only if its checksum, tag, length and model hash are all right."""

import re
import secrets
import struct
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mcugen.backend.interface import Interface
from mcugen.emit.firmware import REQUESTS
from mcugen.errors import McugenError
from mcugen.runners.board import frames
from mcugen.runners.board.links import Link
from mcugen.runners.calls import Call

HELLO = b"H"
TAG_BYTES = 4
PREAMBLE = struct.Struct("<8sI")  # model hash, bytes of stack never used
HELLO_REPLY = struct.Struct("<IBB")  # clock in Hz, samples stored, samples passed; the board's name follows
CYCLES = struct.Struct("<I")  # before the outputs of `calc`

ATTEMPTS = 8
SEQUENCE_ATTEMPTS = 3  # a board that restarts loses the model's state, so the calls start over
SILENCES = 3  # each is given twice the time of the one before
SETTLE_SECONDS = 0.1  # after damage, for the board to finish what it is sending
TEXT_BYTES = 400
_BANNER = re.compile(rb"mcugen \w+ [0-9a-f]{16} on [^\r\n]*(?=\r\n)")
_FAULT = b"mcugen: CPU fault\r\n"


@dataclass(frozen=True)
class Timing:
    """Generous estimates, in seconds."""

    boot: float  # until a boot loader has stopped listening
    self_test: float
    inference: float  # a request and its reply, on the wire too


@dataclass(frozen=True)
class Greeting:
    board: str
    clock_hz: int | None  # None where time means nothing, as in QEMU
    samples: int  # stored in the firmware
    passed: int  # at reset


class Connection:
    """A `Callee`: a board that runs the model with this hash."""

    def __init__(self, link: Link, model_hash: bytes, interface: Interface, timing: Timing, reflash: str) -> None:
        self._link, self._hash, self._timing, self._reflash = link, model_hash, timing, reflash
        self.interface = interface.on_a_board
        self.has_words = True  # until a reply to `decide` or `push_block` says otherwise
        self._splitter = frames.Splitter(2 * interface.result.value.bytes + TEXT_BYTES)
        self.cycles: list[
            int
        ] = []  # of each call of `calc`, `decide` or `push_block` so far; none where time means nothing
        self.on_progress: Callable[[int, int], None] = lambda done, total: None
        self._heard = b""  # the last bytes, in which to look for the harness's text
        self.banner: str | None = None  # the line printed at reset, if it was seen
        self._slowest = 0.0  # seconds that the board has needed for a request, by its own timer
        self.retries = 0
        self.unused_stack = 0  # bytes, since the reset
        self.greeting = self._greet()

    @property
    def port(self) -> str:
        return self._link.name

    @property
    def clock_hz(self) -> int | None:
        return self.greeting.clock_hz

    def run(self, calls: Sequence[Call]) -> list[bytes]:
        timed = len(self.cycles)
        for _ in range(SEQUENCE_ATTEMPTS):
            if reset := self.interface.functions.get("reset"):
                self._call(Call(reset))
            results = list[bytes]()
            while len(results) < len(calls) and (result := self._call(calls[len(results)])) is not None:
                results.append(result)
                self.on_progress(len(results), len(calls))
            if len(results) == len(calls):
                return results
            del self.cycles[timed:]
        raise McugenError(f"the board on {self._link.name} keeps restarting: check its power supply")

    def _call(self, call: Call) -> bytes | None:
        """Its results; None if the board has restarted since the model's state was reset."""
        function, is_timed = call.function, call.function.name in ("calc", "decide", "push_block")
        body = self._request(REQUESTS[function.name].encode(), call.arguments, self._timing.inference + self._slowest)
        if "reset" in self.interface.functions and function.results and not body:
            return None
        if function.name in ("decide", "push_block"):
            self.has_words = body[CYCLES.size : CYCLES.size + 1] == b"\4"
            body = body[: CYCLES.size] + body[CYCLES.size + 1 :]
        if len(body) != CYCLES.size * is_timed + function.result_bytes:
            raise self._stale("other firmware")
        if is_timed and self.clock_hz:
            self.cycles += CYCLES.unpack_from(body)
            self._slowest = max(self._slowest, 2 * self.cycles[-1] / self.clock_hz)
        return body[CYCLES.size * is_timed :]

    def _greet(self) -> Greeting:
        # Bytes sent to an Arduino Mega's boot loader would keep it from ever starting the firmware.
        deadline = time.monotonic() + self._timing.boot
        while not self.banner and time.monotonic() < deadline:
            self._listen()
        body = self._request(HELLO, b"", self._timing.self_test)
        if len(body) < HELLO_REPLY.size:
            raise self._stale("other firmware")
        clock_hz, samples, passed = HELLO_REPLY.unpack_from(body)
        self.retries = 0  # a board that is still starting is no fault
        return Greeting(body[HELLO_REPLY.size :].decode(errors="replace"), clock_hz or None, samples, passed)

    def _request(self, kind: bytes, payload: bytes, seconds: float) -> bytes:
        """Every attempt has the same tag, so a late reply to an earlier one is as good as any."""
        tag = secrets.token_bytes(TAG_BYTES)
        request, silences = frames.encode(kind + tag + payload), 0
        for _ in range(ATTEMPTS):
            self._link.write(request)
            try:
                if body := self._await(kind.lower() + tag, seconds * 2**silences):
                    return self._checked(body)
            except TimeoutError:
                if (silences := silences + 1) == SILENCES:
                    raise McugenError(self._silence()) from None
            self.retries += 1
        raise McugenError(
            f"{ATTEMPTS} tries in a row on {self._link.name} were damaged or cut short by a reset: check the cable, "
            "the power supply and that the board runs mcugen's firmware"
        )

    def _await(self, start: bytes, seconds: float) -> bytes | None:
        """The rest of the reply that starts so; None after damage or a reset; TimeoutError after neither."""
        deadline, disturbed = time.monotonic() + seconds, False
        while True:
            late = time.monotonic() > deadline  # taken first, so that a busy host still reads what has come
            bodies, was_reset = self._listen()
            for body in bodies:
                if body and body.startswith(start):
                    return body[len(start) :]
            if not disturbed and (was_reset or any(body is None or body[:1] == b"d" for body in bodies)):
                deadline, disturbed = time.monotonic() + SETTLE_SECONDS, True
            elif late and disturbed:
                return None
            elif late:
                raise TimeoutError

    def _listen(self) -> tuple[list[bytes | None], bool]:
        """The frames that have just ended, and whether the board has just printed its line."""
        received = self._link.read()
        heard = self._heard + received
        if _FAULT in heard:
            raise McugenError(f"the CPU on {self._link.name} faulted: check the export with `mcugen verify`")
        if banner := _BANNER.search(heard):
            self.banner, heard = banner[0].decode(errors="replace"), heard[banner.end() :]
        self._heard = heard[-TEXT_BYTES:]
        pieces = [(piece, frames.decode(piece)) for piece in self._splitter.feed(received)]
        return [body for piece, body in pieces if body or not piece.endswith(b"\r\n")], bool(banner)

    def _checked(self, body: bytes) -> bytes:
        if len(body) < PREAMBLE.size:
            raise self._stale("other firmware")
        model_hash, self.unused_stack = PREAMBLE.unpack_from(body)
        if not self.unused_stack:
            raise McugenError(
                f"the stack overflowed on {self._link.name}: export again with --optimize memory or a lower --ram-limit"
            )
        if model_hash != self._hash:
            raise self._stale(f"model {model_hash.hex()}, not this export's {self._hash.hex()}")
        return body[PREAMBLE.size :]

    def _stale(self, what: str) -> McugenError:
        return McugenError(f"the board on {self._link.name} runs {what}: program it with {self._reflash}")

    def _silence(self) -> str:
        if self.banner:
            return f"the board on {self._link.name} started but does not answer: check the wire to its RX pin"
        cause = "sends something other than mcugen's replies" if self._heard else "does not answer"
        return (
            f"the board on {self._link.name} {cause}: check the port and the wiring, or program it with {self._reflash}"
        )
