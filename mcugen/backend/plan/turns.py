"""Whose turn it is among layers that make a few rows at a time, and how many rows must be kept meanwhile."""

import functools
from typing import NamedTuple

import numpy as np

from mcugen.ir.numerics import Array
from mcugen.ir.ops import Window

LONGEST_LAP = 2048  # turns


class Player(NamedTuple):
    rows: int
    granule: int  # rows in a turn
    reach: Window
    sources: tuple[int, ...]  # the earlier players whose rows it reads

    def reads(self, row: int) -> range:
        top = row * self.reach.stride[0] - self.reach.padding[0]
        return range(max(top, 0), max(top + self.reach.span[0], 0))


class Laps(NamedTuple):
    """An order of turns, in which those from `start` to `end` run several times."""

    order: Array
    start: int = 0
    end: int = 0
    times: int = 1


@functools.lru_cache(4096)
def play(players: tuple[Player, ...]) -> tuple[bytes, tuple[int, ...]]:
    """Each row is made just before it is first read. Gives the turns, and each player's rows that are alive at once."""
    readers = [[at for at, each in enumerate(players) if source in each.sources] for source in range(len(players))]
    done, kept, turns = [0] * len(players), [1] * len(players), bytearray()

    def advance(at: int, rows: int) -> None:
        player = players[at]
        while done[at] < min(rows, player.rows):
            stop = min(done[at] + player.granule, player.rows)
            for source in player.sources:
                advance(source, player.reads(stop - 1).stop)
            oldest = min([done[at], *(players[reader].reads(done[reader]).start for reader in readers[at])])
            kept[at], done[at] = max(kept[at], stop - oldest), stop
            turns.append(at)

    for at in reversed(range(len(players))):
        advance(at, players[at].rows)  # rows that nothing reads are made too, so that `verify` sees whole tensors
    return bytes(turns), tuple(kept)


def in_laps(turns: bytes) -> Laps:
    """The shortest form. Away from the borders, turns repeat."""
    order = np.frombuffer(turns, np.uint8)
    best, middle = Laps(order), len(order) // 2
    for length in range(1, min(middle // 2, LONGEST_LAP) + 1):
        if turns[middle - length : middle] != turns[middle : middle + length]:
            continue
        breaks = np.flatnonzero(order[length:] != order[:-length])
        start = int(breaks[breaks < middle - length].max(initial=-1)) + 1
        count = (int(breaks[breaks >= start].min(initial=len(order) - length)) - start) // length + 1
        if len(order) - (count - 1) * length < len(best.order):
            best = Laps(np.delete(order, np.s_[start + length : start + count * length]), start, start + length, count)
    return best
