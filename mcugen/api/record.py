"""Recording labelled readings from a board's serial port."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from mcugen import limits
from mcugen.data import DataOptions
from mcugen.data.capture import Capture, Row
from mcugen.errors import McugenError, UsageError
from mcugen.files import PathLike
from mcugen.runners.board.devices import port_to_read
from mcugen.runners.board.links import Link, serial_link
from mcugen.store.takes import Take, class_folder

BAUD = 115_200
DRAIN_SECONDS = 0.2  # after the end, for what the system has already received
START_SECONDS = 3  # that a board may take to restart when its port is opened
SLOW = 0.9  # of --rate; if fewer samples arrive, the sound has gaps
ENDING_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)
]


@dataclass(frozen=True)
class Recorded:
    path: Path
    readings: int
    seconds: float  # since the first of them
    columns: tuple[str, ...]  # empty if the board names none
    passed_over: int  # lines that are no readings
    message: str  # the last such line
    failure: str | None = None  # why it ended early, such as a pulled cable
    notes: tuple[str, ...] = ()


def record(
    folder: PathLike,
    label: str,
    *,
    port: str | None = None,
    baud: int = BAUD,
    seconds: float | None = None,
    rate: int | None = None,
    watch: Callable[[Recorded, list[Row]], None] | None = None,
) -> Recorded:
    """Save what a board prints as a new file in `folder/label`, until Ctrl-C or for `seconds` from the first reading.

    With a `rate` in Hz the readings are 16-bit sound. `watch` is called with the state so far and the newest rows.
    Once there is a reading, a failure is a result, not an exception.
    """
    DataOptions(rate=rate)  # checks it
    if baud < 1 or not (seconds is None or seconds > 0):
        raise UsageError("--baud and --seconds must be above 0")
    place = class_folder(Path(folder), label)
    with _stopping() as stop, serial_link(port or port_to_read(), baud, write_seconds=1) as link:
        with contextlib.closing(Take(place, rate)) as take:
            session = _Session(link, take, rate)
            session.run(stop, seconds or math.inf, watch)
        if not take.readings:
            raise McugenError(session.failure) if session.failure else session.capture.nothing_read()
        return session.state()


@contextlib.contextmanager
def _stopping() -> Iterator[threading.Event]:
    """Ctrl-C sets the event. As an exception it could strike between a read and its write."""
    stop = threading.Event()
    with contextlib.ExitStack() as stack:
        for number in ENDING_SIGNALS if threading.current_thread() is threading.main_thread() else ():
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: stop.set()))
        yield stop


class _Session:
    def __init__(self, link: Link, take: Take, rate: int | None) -> None:
        self.link, self.take, self.rate, self.capture = link, take, rate, Capture(link.name)
        self.failure: str | None = None
        self._opened = time.monotonic()
        self._first = self._last = 0.0  # the times of readings

    def run(self, stop: threading.Event, seconds: float, watch: Callable[[Recorded, list[Row]], None] | None) -> None:
        most = (limits.SOUND_SECONDS - 60) * self.rate if self.rate else math.inf  # so that `train` can read it
        try:
            while not (stop.is_set() or self.take.readings > most or self._has_lasted(seconds)):
                rows = self._save(self.link.read())
                if watch:
                    watch(self.state(), rows)
            deadline = time.monotonic() + DRAIN_SECONDS
            while stop.is_set() and time.monotonic() < deadline and (data := self.link.read()):
                self._save(data)
        except McugenError as error:
            self.failure = str(error)
        finally:
            self._save(b"", last=True)

    def _has_lasted(self, seconds: float) -> bool:
        return time.monotonic() - (self._first or self._opened + START_SECONDS) >= seconds

    def _save(self, data: bytes, last: bool = False) -> list[Row]:
        if any(rows := self.capture.feed(data, last)):
            self._last = time.monotonic()
            self._first = self._first or self._last
        self.take.write(rows, self.capture.names)
        return rows

    def state(self) -> Recorded:
        take, capture, seconds = self.take, self.capture, self._last - self._first
        notes = []
        if self.rate and seconds > 1 and take.readings < SLOW * self.rate * seconds:
            pace = f"only {take.readings / seconds:,.0f} samples a second arrived"
            notes.append(f"{pace}, so the sound has gaps or is not at --rate {self.rate}: a higher --baud may help")
        names = tuple(capture.names)
        return Recorded(
            take.path, take.readings, seconds, names, capture.passed_over, capture.message, self.failure, tuple(notes)
        )
