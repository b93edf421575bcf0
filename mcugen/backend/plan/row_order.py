"""The order in which a pipeline's layers make their rows, and how many rows must be kept meanwhile."""

import functools
import math
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from mcugen.ir.numerics import Array
from mcugen.ir.ops import Window

LONGEST_SEARCH = 2048  # entries of a repeat that is looked for, where no period is known


class Producer(NamedTuple):
    """A layer, as far as its rows go."""

    rows: int
    granule: int  # rows that one call makes
    reach: Window
    sources: tuple[int, ...]  # the earlier producers whose rows it reads
    upsampling: int = 1  # `reach` is into its sources with each of their rows repeated this many times

    def reads(self, row: int) -> range:
        top = row * self.reach.stride[0] - self.reach.padding[0]
        return range(max(top // self.upsampling, 0), max(-(-(top + self.reach.span[0]) // self.upsampling), 0))

    @property
    def border(self) -> float:
        """Its rows at each end that may be made out of step with the rest."""
        reached = self.reach.span[0] + sum(map(abs, self.reach.padding[:2])) + self.upsampling - 1
        return reached / self.reach.stride[0] + self.granule


class ScheduleTable(NamedTuple):
    """Schedule entries, each the number of the layer to call. Those from `start` to `end` run `repeats` times."""

    entries: Array
    start: int = 0
    end: int = 0
    repeats: int = 1


@dataclass(frozen=True)
class RowOrder:
    """The calls for a shorter signal, whose `period` runs `omitted` more times for the real one."""

    entries: bytes
    kept: tuple[int, ...]  # each producer's rows that are alive at once
    period: range = range(0)
    omitted: int = 0

    @property
    def calls(self) -> int:
        return len(self.entries) + self.omitted * len(self.period)

    @functools.cached_property
    def table(self) -> ScheduleTable:
        """The shortest form. Away from the borders, entries repeat."""
        entries, middle = np.frombuffer(self.entries, np.uint8), len(self.entries) // 2
        if self.omitted:
            table = _folded(entries, self.period)
            return table._replace(repeats=table.repeats + self.omitted)
        folds = (
            _folded(entries, range(middle - length, middle))
            for length in range(1, min(middle // 2, LONGEST_SEARCH) + 1)
            if self.entries[middle - length : middle] == self.entries[middle : middle + length]
        )
        return min([ScheduleTable(entries), *folds], key=lambda table: len(table.entries))


def _folded(entries: Array, period: range) -> ScheduleTable:
    """With the repeats of a period, both before and after it, taken out."""
    length = len(period)
    breaks = np.flatnonzero(entries[length:] != entries[:-length])
    start = int(breaks[breaks < period.start].max(initial=-1)) + 1
    repeats = (int(breaks[breaks >= start].min(initial=len(entries) - length)) - start) // length + 1
    return ScheduleTable(
        np.delete(entries, np.s_[start + length : start + repeats * length]), start, start + length, repeats
    )


@functools.lru_cache(4096)
def order_rows(producers: tuple[Producer, ...]) -> RowOrder:
    """Only the borders and a few periods are walked through, so the time does not grow with a signal's length."""
    advances = _rows_per_period(producers)
    if not advances:
        return walk(producers)
    paired = list(zip(producers, advances, strict=True))
    border = 1 + math.ceil(sum(each.border / rows for each, rows in paired))  # periods
    omitted = min(each.rows // rows for each, rows in paired) - 2 * border - 2
    if omitted <= 0:
        return walk(producers)
    short = walk(tuple(each._replace(rows=each.rows - omitted * rows) for each, rows in paired))
    ends = np.flatnonzero(np.frombuffer(short.entries, np.uint8) == len(producers) - 1) + 1
    calls = advances[-1] // producers[-1].granule
    period = range(ends[border * calls - 1], ends[(border + 1) * calls - 1])
    return RowOrder(short.entries, short.kept, period, omitted)


def _rows_per_period(producers: tuple[Producer, ...]) -> list[int] | None:
    """The fewest rows of each that keep all in step. None where two readers of one source go at different rates."""
    rates = {len(producers) - 1: Fraction(1)}
    for at, each in reversed(list(enumerate(producers))):
        for source in each.sources:
            rate = rates[at] * each.reach.stride[0] / each.upsampling
            if rates.setdefault(source, rate) != rate:
                return None
    whole_calls = math.lcm(*((rates[at] / each.granule).denominator for at, each in enumerate(producers)))
    return [int(rates[at] * whole_calls) for at in range(len(producers))]


def walk(producers: tuple[Producer, ...]) -> RowOrder:
    """Each row is made just before it is first read."""
    readers = [[at for at, each in enumerate(producers) if source in each.sources] for source in range(len(producers))]
    done, kept, entries = [0] * len(producers), [1] * len(producers), bytearray()

    def advance(at: int, rows: int) -> None:
        producer = producers[at]
        while done[at] < min(rows, producer.rows):
            stop = min(done[at] + producer.granule, producer.rows)
            for source in producer.sources:
                advance(source, producer.reads(stop - 1).stop)
            oldest = min([done[at], *(producers[reader].reads(done[reader]).start for reader in readers[at])])
            kept[at], done[at] = max(kept[at], stop - oldest), stop
            entries.append(at)

    for at in reversed(range(len(producers))):
        advance(at, producers[at].rows)  # rows that nothing reads are made too, so that `verify` sees whole tensors
    return RowOrder(bytes(entries), tuple(kept))
