"""A log's clock: its spellings, its gaps, and its rate."""

import contextlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array

DAY = 86_400  # seconds
GAP, ROUGH_GAP, PAUSE = 2.5, 5, 30  # usual steps: a gap by a steady clock and by a rough one; a new recording
OTHER_RATE = 1.2  # the ratio of steps from which on two rates differ
BLOCK = 9  # steps, whose median is the step at one place
_TIME = re.compile(
    r"(?i)(?:^|[\sT_,]+)(\d{1,3})(?::(\d\d?)(?::(\d\d?))?|\.(\d\d)\.(\d\d)(?!\d))(?:[.,:](\d{1,9}))?"
    r" ?(?:([ap])\.?m\.?)?(?: ?(?:Z|[A-Z]{3,4})?(?:[-+]\d\d:?(?:\d\d)?)?)(?=$| \d{4}$)"
)
_DOTTED_TIME = re.compile(r"\d\d?\.(00|1[3-9]|[2-5]\d)\.\d\d")  # whose middle is no month
_DATES = (
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d", "%Y%m%d", "%Y %b %d"),
    *(
        weekday + order.format(month) + year
        for weekday in ("", "%a ", "%A ")
        for order in ("%d {}", "{} %d")
        for month in ("%b", "%B")
        for year in (" %Y", " %y")
    ),
)
_UNITS = {"ms|msec|milli.*": 1e-3, "[uµμ]s|usec|micro.*": 1e-6, "ns|nano.*": 1e-9, "s|secs?|seconds?": 1, "min.*": 60}


@dataclass(frozen=True, eq=False)
class Clock:
    times: Array  # float64, NaN where unknown
    in_seconds: bool  # else in a unit that is not known

    def take(self, rows: Array) -> "Clock":
        return Clock(self.times[rows], self.in_seconds)

    @cached_property
    def steps(self) -> Array:
        steps = np.diff(self.times)
        return np.where((steps >= -DAY) & (steps < 3600 - DAY), steps + DAY, steps) if self.in_seconds else steps

    @cached_property
    def direction(self) -> int:
        """1, or -1 for the newest row first, or 0 for rows in no order of time."""
        forward, backward = np.sum(self.steps > 0), np.sum(self.steps < 0)
        return 1 if forward > 3 * backward else -1 if backward > 3 * forward else 0

    @cached_property
    def is_steady(self) -> bool:
        """Whether one step is much like the next, as it is not by a coarse clock or a serial monitor's."""
        steps = self.steps
        return len(steps) > 2 and float(np.mean(np.abs(np.diff(steps)) < 0.25 * steps[1:])) > 0.6

    def jumps(self, least: float = 0) -> Array:
        """For each step, whether the clock starts again or leaves a gap of at least so many usual steps."""
        forward = self.steps[self.steps > 0]
        usual, gap = (np.median(forward), GAP) if self.is_steady else (np.percentile(forward, 80), ROUGH_GAP)
        return np.asarray((self.steps < 0) | (self.steps > max(gap, least) * usual))

    def step(self, within: Array, origin: Callable[[int], str], remedy: str) -> float | None:
        """The time from row to row, if the clock shows it. `within` marks the steps inside a recording."""
        if not self.is_steady:
            plain = self.steps[within & ~self.jumps() & ~np.isnan(self.steps)]
            return float(plain.mean()) if np.sum(plain > 0) >= 50 else None
        rows = np.flatnonzero(within & (self.steps > 0))
        blocks = rows[: len(rows) // BLOCK * BLOCK].reshape(-1, BLOCK)
        if len(blocks):
            local = np.median(self.steps[blocks], axis=1)
            order = np.argsort(local, kind="stable")
            fast, slow = order[len(order) // 50], order[-1 - len(order) // 50]
            if local[slow] > OTHER_RATE * local[fast]:
                raise McugenError(
                    f"a window must have one rate, but {origin(blocks[fast, BLOCK // 2])} is sampled "
                    f"{pace(local[fast], self.in_seconds)} and {origin(blocks[slow, BLOCK // 2])} "
                    f"{pace(local[slow], self.in_seconds)}: record or resample them at one rate{remedy}"
                )
        steps = self.steps[rows]
        return float(steps[steps < 1.5 * np.median(steps)].mean()) if len(steps) else None


def pace(step: float, in_seconds: bool) -> str:
    return f"at {1 / step:.4g} Hz" if in_seconds else f"every {step:.4g} by its clock"


def counted_clock(title: str, values: Array, unit: float | None = None) -> Clock:
    """A clock of plain numbers, whose unit its name or its size may show."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title).lower())
    named = (seconds for pattern, seconds in _UNITS.items() if any(re.fullmatch(pattern, word) for word in words))
    since_1970 = (scale for scale in (1, 1e-3, 1e-6, 1e-9) if np.all(~(np.abs(values * scale - 2e9) > 1e9)))
    unit = next(named, None) or next(since_1970, None) or unit
    return Clock(values.astype(np.float64) * (unit or 1), unit is not None)


def written_clock(texts: Sequence[str]) -> Clock | None:
    """A clock from a column of dates, times or both, or from a date's and a time's columns."""
    parts = [seconds for text in texts if (seconds := _seconds(text.split("\n"))) is not None]
    return Clock(np.sum(parts[:2], axis=0), True) if parts else None


def is_written_clock(text: str) -> bool:
    cells = [cell for cell in text.split("\n", 200)[:200] if cell]
    return bool(cells) and _seconds(cells) is not None


def _seconds(cells: list[str]) -> Array | None:
    """None unless nearly every cell is a date, a time of day, or both."""
    times, days, codes = np.zeros(len(cells)), dict[str, int](), np.zeros(len(cells), np.int64)
    dots_are_times = any(map(_DOTTED_TIME.fullmatch, cells))
    for row, cell in enumerate(cells):
        if not cell or len(cell) > 60:
            times[row], cell = np.nan, ""
        elif (time := _TIME.search(cell)) and (":" in time[0] or time.start() or dots_are_times):
            times[row], cell = _time_of_day(time), cell[: time.start()] + cell[time.end() :]
        codes[row] = days.setdefault(cell, len(days))
    readings = [times + dates[codes] for dates in _dates(list(days))]
    readings = [seconds for seconds in readings if np.mean(np.isnan(seconds)) < 0.1]
    # Of day first and month first, the right one moves least.
    return min(readings, key=lambda found: (np.isnan(found).sum(), np.nansum(np.abs(np.diff(found)))), default=None)


def _time_of_day(time: re.Match[str]) -> float:
    first, minutes, seconds = int(time[1]), int(time[2] or time[4]), time[3] or time[5]
    fraction = float("0." + time[6]) if time[6] else 0.0
    if time[6] and not seconds:  # a stopwatch's minutes and seconds
        return 60 * first + minutes + fraction
    hours = first % 12 + 12 * (time[7].lower() == "p") if time[7] else first
    return 3600 * hours + 60 * minutes + int(seconds or 0) + fraction


def _dates(days: list[str]) -> list[Array]:
    """Seconds at the start of each day, by each format that fits the middle one. No date is 0."""
    words = [" ".join(re.findall(r"[^\W_]+", day)) for day in days]
    dated = [text for text in words if text]
    if not dated:
        return [np.where([bool(day) for day in days], np.nan, 0.0)]
    formats = [form for form in _DATES if not np.isnan(_day(dated[len(dated) // 2], form))]
    return [np.array([_day(text, form) if text else 0.0 for text in words]) for form in formats]


def _day(text: str, form: str) -> float:
    with contextlib.suppress(ValueError):
        return float((datetime.strptime(text, form) - datetime(1970, 1, 1)).days * DAY)
    return np.nan
