"""The host against the real harness in simavr, through a line that misbehaves."""

import contextlib
import itertools
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcugen.errors import McugenError
from mcugen.ir import interpreter
from mcugen.runners.board import frames, links, protocol
from mcugen.runners.board.emulators import emulator_link
from mcugen.runners.board.firmware import model_hash
from mcugen.runners.calls import results_of
from mcugen.runners.code import Code
from mcugen.store.export_folder import read_export
from mcugen.targets.boards import find_board
from mcugen.verify.board import self_testing_firmware
from tests import needs

UNO = find_board("uno")
PATIENT, HASTY = protocol.Timing(10, 10, 0.3), protocol.Timing(0, 0.01, 0.01)
AWKWARD = np.resize(np.frombuffer(b"\x7e\x7d\x5e\x7d\x5d\r\n\x00\xff", np.uint8), 24)


class Line:
    """Passes bytes through `sending` and `receiving`."""

    name = "the line"

    def __init__(self, link=None):
        self.link, self.sending, self.receiving = link, bytes, bytes

    def write(self, data):
        data = self.sending(data)
        if self.link and data:
            self.link.write(data)

    def read(self):
        return self.receiving(self.link.read() if self.link else b"")


def once(position, change):
    """Replace the byte at this position of the stream."""
    counter = itertools.count()
    return lambda data: b"".join(change(byte) if next(counter) == position else bytes([byte]) for byte in data)


class Rig:
    def __init__(self, export, folder):
        self.export, self.firmware = export, self_testing_firmware(export, UNO, folder)

    def connect(self, line, timing=PATIENT, model=None):
        interface = Code.of(self.export).interface
        return protocol.Connection(line, model or model_hash(self.export), interface, timing, "mcugen flash")

    def boot(self):
        return emulator_link(UNO, self.firmware)

    @contextlib.contextmanager
    def running(self):
        with self.boot() as link:
            line = Line(link)
            yield line, self.connect(line)

    def is_right(self, connection, sample):
        outputs, classes = interpreter.run(self.export.model.graph, sample[None])
        found = [infer(connection, sample, function).tolist() for function in ("calc", "classify")]
        return found == [outputs[0].tolist(), classes.tolist()]


def infer(connection, sample, function="calc"):
    return results_of(connection, connection.interface.functions[function], sample[None])[0]


@pytest.fixture(scope="module")
def rig(exported_once, tmp_path_factory):
    needs.program("avr-gcc", "simavr")
    return Rig(read_export(exported_once((24, 8, 4), target="avr")), tmp_path_factory.mktemp("firmware"))


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(protocol, "SETTLE_SECONDS", 0.01)
    monkeypatch.setattr(links, "POLL_SECONDS", 0.005)


@given(st.lists(st.binary(min_size=1) | st.just(AWKWARD.tobytes()), max_size=5), st.integers(1, 50))
def test_frames_survive_any_cutting_of_the_stream(bodies, step):
    stream, splitter = b"".join(map(frames.encode, bodies)), frames.Splitter(10_000)
    pieces = [piece for start in range(0, len(stream), step) for piece in splitter.feed(stream[start : start + step])]
    assert list(map(frames.decode, pieces)) == bodies


def test_no_flipped_bit_or_lost_byte_passes_as_another_frame():
    body = AWKWARD.tobytes()
    frame = frames.encode(body)
    for index, byte in enumerate(frame):
        for stand_in in (b"", *(bytes([byte ^ 1 << bit]) for bit in range(8))):
            pieces = frames.Splitter(100).feed(frame[:index] + stand_in + frame[index + 1 :])
            assert set(map(frames.decode, pieces)) <= {None, body}


def test_endless_bytes_take_no_more_memory():
    splitter = frames.Splitter(100)
    assert not list(splitter.feed(bytes(1_000_000))) and len(splitter.rest) == 100


def test_a_clean_line_needs_no_retry(rig):
    with rig.running() as (_, connection):
        assert rig.is_right(connection, AWKWARD) and connection.retries == 0
        assert connection.greeting == protocol.Greeting("uno", 16_000_000, samples=4, passed=4)
        assert connection.banner.startswith(f"mcugen nerve {rig.export.hash[:16]} on uno: self-test passed, 4 of 4, ")


CHANGES = {
    "lost": lambda byte: b"",
    "flipped": lambda byte: bytes([byte ^ 4]),
    "doubled": lambda byte: bytes([byte, byte, 1]),
    "a flag": lambda byte: frames.FLAG,
    "an escape": lambda byte: frames.ESCAPE + frames.ESCAPE,
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("direction", ["sending", "receiving"])
def test_a_damaged_byte_is_retried(rig, direction, change):
    with rig.running() as (line, connection):
        for position in (1, 3, 15, 27):
            setattr(line, direction, once(position, CHANGES[change]))
            assert rig.is_right(connection, np.roll(AWKWARD, position))
        assert connection.retries >= 1


def test_a_lost_request_is_sent_again(rig):
    with rig.running() as (line, connection):
        requests = itertools.count()
        line.sending = lambda data: data if next(requests) else b""
        assert rig.is_right(connection, AWKWARD) and connection.retries >= 1


def test_a_reset_during_a_request_is_retried(rig):
    with rig.running() as (line, connection), rig.boot() as restarted:

        def reset(data):
            line.link, line.sending = restarted, bytes
            return data[20:]

        line.sending = reset
        assert rig.is_right(connection, AWKWARD) and connection.retries >= 1


def test_an_old_reply_never_answers_a_new_request(rig):
    with rig.running() as (line, connection):
        heard = bytearray()
        line.receiving = lambda data: heard.extend(data) or data
        old = infer(connection, AWKWARD)
        line.receiving = once(0, lambda byte: bytes(heard) + bytes([byte]))
        assert rig.is_right(connection, ~AWKWARD)
        assert infer(connection, ~AWKWARD).tolist() != old.tolist()


def test_the_harness_outlasts_noise(rig):
    random = np.random.default_rng(0)
    with rig.running() as (line, connection):
        for size in (1, 4, 5, 29, 33, 34, 3000):
            line.link.write(random.bytes(size).replace(frames.FLAG, b""))
            line.link.write(frames.encode(b"I" + random.bytes(size)) + frames.encode(random.bytes(size)))
            assert rig.is_right(connection, random.integers(0, 256, 24, np.uint8))


def test_constant_damage_ends_in_an_error(rig):
    with rig.running() as (line, connection), pytest.raises(McugenError, match="8 tries in a row"):
        line.sending = lambda data: data[:10] + data[11:]
        infer(connection, AWKWARD)


def test_stale_firmware_is_named(rig):
    with (
        rig.boot() as link,
        pytest.raises(McugenError, match=f"runs model {rig.export.hash[:16]}, not .* mcugen flash"),
    ):
        rig.connect(link, model=bytes(8))


def test_silence_chatter_and_an_echo_end_in_errors(rig):
    silent, chatty, echo, start = Line(), Line(), Line(), time.monotonic()
    chatty.receiving = lambda data: b"Hello from another sketch\r\n"
    sent = []
    echo.sending, echo.receiving = sent.append, lambda data: sent.pop() if sent else b""
    for line, cause in ((silent, "does not answer"), (chatty, "something other"), (echo, "something other")):
        with pytest.raises(McugenError, match=cause):
            rig.connect(line, HASTY)
    assert time.monotonic() - start < 10


@settings(max_examples=60)
@given(st.binary(max_size=60).filter(lambda noise: b"CPU fault" not in noise), st.binary(max_size=40), st.booleans())
def test_no_reply_of_another_shape_is_taken_for_a_result(rig, noise, rest, right_hash):
    """The checksum and the tag are right, and the rest is random."""
    line, replies, preamble = Line(), [], protocol.PREAMBLE.pack(model_hash(rig.export), 1)

    def answer(request):
        start = frames.decode(request[1:-1])[:5]
        body = preamble + bytes(6) if start[:1] == b"H" else preamble * right_hash + rest
        replies.append(noise + frames.encode(start[:1].lower() + start[1:] + body))

    line.sending, line.receiving = answer, lambda data: replies.pop() if replies else b""
    connection = rig.connect(line, HASTY)
    if right_hash and len(rest) == 8:
        assert infer(connection, AWKWARD).tobytes() == rest[4:]
    else:
        with pytest.raises(McugenError):
            infer(connection, AWKWARD)
