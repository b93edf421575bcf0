"""Where a log's recordings begin and end, and the windows that fit inside them."""

from dataclasses import dataclass, replace

import numpy as np
from msgspec.structs import replace as amended

from mcugen import limits
from mcugen.data import clock as clocks
from mcugen.data import edge_impulse, suspects
from mcugen.data.clock import Clock
from mcugen.data.columns import Columns, Roles
from mcugen.data.pool import Pool
from mcugen.data.request import Request
from mcugen.data.table import Table
from mcugen.errors import McugenError
from mcugen.ir.numerics import Array


@dataclass(frozen=True, eq=False)
class Timeline:
    recordings: Array  # for each row: by the recording's column, or else by file
    captures: Array  # for each row: these also end at a blank line, a reset, or a long pause
    order: Array  # the rows, oldest first
    joined: Array  # for each step along `order`, whether a window may span it
    clock: Clock | None  # along `order`
    title: str | None  # of the clock's column, if it is known to tell the time, not to count rows


def timeline(table: Table, columns: Columns, roles: Roles, request: Request) -> Timeline:
    groups = [columns[index].codes[0] for index in roles.recordings]
    spacing = np.diff(table.rows)
    ends = (np.diff(table.files) != 0) | (spacing > (np.median(spacing) if len(spacing) > 4 else 1))
    for group in groups:
        ends |= np.diff(group) != 0
    clock, title = _clock(table, columns, roles, request)
    order = np.arange(len(table.rows))
    if clock and clock.direction < 0:
        order, ends, clock = order[::-1], ends[::-1], clock.take(order[::-1])
    joined = ~(ends | clock.jumps()) if clock else ~ends
    captures = np.concatenate([[0], np.cumsum(ends | clock.jumps(clocks.PAUSE) if clock else ends)])
    return Timeline(groups[0] if groups else table.files, captures[order], order, joined, clock, title)


def _clock(table: Table, columns: Columns, roles: Roles, request: Request) -> tuple[Clock | None, str | None]:
    """The finest witness first: a board's own clock, dates and times, a monitor's stamps, and last a counter."""
    numeric = [columns[index] for index in roles.clocks if columns[index].is_numeric]
    written = [columns[index] for index in roles.clocks if not columns[index].is_numeric]
    unit = edge_impulse.MILLISECOND if request.edge_impulse else None
    found: list[tuple[Clock | None, str | None]] = [
        (clocks.counted_clock(column.title, column.parsed, unit), column.title)
        for column in numeric
        if suspects.is_clock(column) or (len(column.known) > 1 and np.median(np.abs(np.diff(column.known))) != 1)
    ]
    found.append((clocks.written_clock([column.text for column in written]), written[-1].title if written else None))
    found.append((clocks.written_clock([table.stamps] if table.stamps else []), None))
    found += [(Clock(column.parsed.astype(np.float64), False), None) for column in numeric]
    usable = [(clock, title) for clock, title in found if clock and clock.direction]
    return max(usable, key=lambda pair: bool(pair[1] and np.mean(pair[0].steps != 0) > 0.5), default=(None, None))


def cut_windows(pool: Pool, whole: Array, line: Timeline, length: int, request: Request) -> Pool:
    """Windows of whole rows inside each run of one label and recording. A regression's target is the last row's."""
    pool, whole = _with_rate(pool.take(line.order), line, request), whole[line.order]
    changes = ~(line.joined & whole[1:] & whole[:-1])
    if pool.names and pool.y is not None:
        changes |= np.diff(pool.y) != 0
    runs = np.concatenate([[0], np.cumsum(changes)])
    edges = np.concatenate([[0], np.flatnonzero(changes) + 1, [len(runs)]])
    lengths = np.diff(edges)[whole[edges[:-1]]]
    if length > (longest := int(lengths.max())):
        raise McugenError(
            f"{pool.origin(0)} onwards: a window has {length:,} rows, but the longest run of one label and recording "
            f"has {longest:,} (a blank line, a missing value or a gap in the clock ends a run)"
        )
    rows, stride = np.arange(len(runs)), min(request.stride or max(length // 2, 1), longest)
    starts = np.flatnonzero(whole & ((rows - edges[runs]) % stride == 0) & (rows + length <= edges[runs + 1]))
    limits.check(
        "the set of windows (raise --stride)", len(starts) * length * pool.x[0].nbytes, limits.DATA_BYTES, "bytes"
    )
    if pool.names and pool.y is not None and not request.shape:
        for absent in np.setdiff1d(pool.y[whole], pool.y[starts]):
            raise McugenError(f"class {pool.names[absent]!r} never lasts {length:,} rows: use a shorter --window")
    short = int(np.sum(lengths < length))
    notes = (f"{short:,} of {len(lengths):,} runs are shorter than a window and give none",) * (short > 0)
    return replace(
        pool.take(starts + length - 1),
        x=np.lib.stride_tricks.sliding_window_view(pool.x, (length, pool.x.shape[1]))[starts],
        origin=lambda index: f"{pool.origin(starts[index])} onwards",
        starts=starts,
        log=pool.x,
        notes=pool.notes + notes,
    )


def _with_rate(pool: Pool, line: Timeline, request: Request) -> Pool:
    """Record the rate, or check it against the one on record."""
    if not (line.clock and line.title):
        return pool
    remedy = f", or pay no heed to the clock with --ignore {line.title[:40]!r}"
    within = np.diff(line.captures[line.order]) == 0
    step, in_seconds, known = line.clock.step(within, pool.origin, remedy), line.clock.in_seconds, request.reading
    if not step:
        return pool
    if not known.columns:
        step = float(f"{step:.9g}")
        return replace(pool, reading=amended(pool.reading, clock_step=step, rate_hz=1 / step if in_seconds else None))
    comparable = known.clock_step and in_seconds == bool(known.rate_hz)
    if comparable and known.clock_step and not 1 / clocks.OTHER_RATE < step / known.clock_step < clocks.OTHER_RATE:
        raise McugenError(
            f"{pool.origin(0)} onwards is sampled {clocks.pace(step, in_seconds)}, but the training data "
            f"{clocks.pace(known.clock_step, in_seconds)}: record or resample it at that rate{remedy}"
        )
    return pool
