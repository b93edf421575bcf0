"""The tile of `chains`: two filters over four pixels, in three SMLADs for each filter and pair of inputs.

A half-word holds one pixel's input plus 256 times the next pixel's. With sums a, b, c and d, the three accumulators are
then a + 256 b, b + 256 c and c + 256 d. They give all four, as long as each fits 24 bits.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mcugen.backend.epilogue import Epilogue
from mcugen.backend.kernels.filters import overlapped, packed, padded
from mcugen.backend.kernels.registers import Operand, Product, Run, load_work, schedule
from mcugen.backend.step import Parameters
from mcugen.ir.numerics import Array
from mcugen.targets.cost import Work

LANES, LINKS, SUM_BITS = 4, 3, 24
OPERANDS = ("r3", "r4", "r5", "r6")
SHORT_OFFSET, LARGEST_OFFSET = 124, 4095  # bytes, of a 16-bit load and of any
NOTHING = -1  # the partner of an input that has none

Pair = tuple[int, int]


@dataclass(frozen=True)
class ChainsTile(Parameters):
    """A step is a pair of inputs, with each tap that slides over it. Distances are words of the band."""

    steps: int
    taps: tuple[int, ...]  # from a step's first word to each tap's
    link: int  # from one pixel to the next
    advance: int  # from one step to the next
    unroll: int  # steps in the loop; straight code ahead of it does the rest
    pooled: int  # neighbouring lanes that give one result
    stacked: bool  # the two filters are one, in the two rows of a pool
    skips: bool  # the weights say where each iteration of the loop reads, and leave out iterations that are all zero
    channels: int  # of the result
    looks_up: bool
    epilogue: Epilogue
    bits: int = 8  # of a weight; with fewer, a few taps share a word, and the first has the top of each byte

    def words(self, steps: int) -> int:
        """Of weights, for the straight code or for one iteration."""
        return -(-steps * len(self.taps) * self.bits // 8)

    @property
    def iterations(self) -> int:
        return self.steps // self.unroll if self.skips or self.steps >= 2 * self.unroll else 0

    @property
    def rest(self) -> int:
        return self.steps - self.iterations * self.unroll

    @property
    def filters(self) -> int:
        return 1 if self.stacked else 2

    @property
    def results(self) -> int:
        return self.filters * LANES // self.pooled

    @cached_property
    def runs(self) -> tuple[Run, ...]:
        """Of one step. Taps that share words follow each other."""
        order = sorted(range(len(self.taps)), key=lambda tap: self.taps[tap] % self.link)
        products = [
            Product(LINKS * side + link, Operand("x", self.taps[tap] + link * self.link), Operand("w", tap), form)
            for tap in order
            for side, form in enumerate(("even", "odd"))
            for link in range(LINKS)
        ]
        return schedule(products, OPERANDS)

    @property
    def in_reach(self) -> bool:
        straight = self.rest + self.unroll
        farthest = max(self.taps[-1] + LINKS * self.link + straight * self.advance, straight * len(self.taps) + 8)
        return max(4 * farthest, LINKS * self.channels + 1) <= LARGEST_OFFSET

    def _step_bytes(self, steps: range) -> int:
        loads = [operand for run in self.runs for operand, _ in run.loads]
        words = (
            at + step * (self.advance if array == "x" else len(self.taps)) for step in steps for array, at in loads
        )
        return (32 + 7 * (self.bits < 8)) * len(self.taps) * len(steps) + sum(
            2 if 4 * (word + 2) <= SHORT_OFFSET else 4 for word in words
        )

    @property
    def loop_bytes(self) -> int:
        return self._step_bytes(range(self.rest, self.rest + self.unroll)) + 16 if self.iterations else 0

    @property
    def code_bytes(self) -> int:
        """Of what runs for each pair of filters."""
        return self._step_bytes(range(self.rest)) + self.loop_bytes + round(3.7 * self.ends.instructions)

    @property
    def step_work(self) -> Work:
        return load_work(self.runs) + len(self.taps) * Work(
            mac=2 * LINKS, alu=2 + (self.bits < 8) * (2 - self.bits / 8)
        )

    @property
    def iteration_work(self) -> Work:
        return self.unroll * self.step_work + Work(load=1, alu=3, branch=1)

    @property
    def ends(self) -> Work:
        """All but the steps."""
        assert self.epilogue.rescaler
        is_line, rounding = self.epilogue.rescaler.product == "line", self.epilogue.rescaler.rounding
        result = Work(alu=2 if is_line else 5 + rounding.negatives, store=1) + self.looks_up * Work(load=1, alu=2)
        starts = 4 * (self.iterations > 0 and not self.rest)
        frame = Work(load=3 * self.filters + 2 + self.looks_up, load_run=2, alu=15 + starts, branch=1)
        return frame + self.results * result + Work(alu=3 * (2 * LANES - self.results))


def pairs_of(count: int) -> list[Pair]:
    """How a run of bytes is paired: a word gives its even bytes and then its odd ones."""
    whole = count - count % 4
    pairs = [(at + odd, at + odd + 2) for at in range(0, whole, 4) for odd in (0, 1)]
    return pairs + [(at, at + 1 if at + 1 < count else NOTHING) for at in range(whole, count, 2)]


def paired(weight: Array, pairs: list[Pair]) -> Array:
    """[..., inputs] as [..., pairs, 2]."""
    return np.asarray(np.concatenate([weight, np.zeros_like(weight[..., :1])], axis=-1)[..., np.array(pairs)])


def stream(tile: ChainsTile, weight: Array, records: Array) -> Array:
    """For each tile: its starting values, its weights, each filter's rescale, and how far the next tile's results lie.

    `weight` is [filters, steps, taps, 2], with each filter twice where they are stacked.
    """
    count = len(records)
    sides = (weight if tile.stacked else overlapped(weight, 2)).reshape(-1, 2, *weight.shape[1:])
    words = packed(sides.transpose(0, 2, 3, 4, 1).reshape(len(sides), -1, 4).astype(np.uint8), 8, np.uint32)
    records = overlapped(records, tile.filters).reshape(len(sides), tile.filters, 3).astype(np.int64)
    assert tile.epilogue.rescaler
    records[..., 2] <<= 8 * (tile.epilogue.rescaler.product == "line")  # as the sums are
    # The band's half-words are 32768 too low, which makes them signed.
    starts = 257 * records[..., 0] + 32768 * sides[:, : tile.filters].sum(axis=(2, 3, 4), dtype=np.int64)
    places = np.minimum(np.arange(len(sides)) * tile.filters, count - tile.filters)
    ends = np.column_stack([records[..., 1:].reshape(len(sides), -1), np.diff(places, append=places[-1])])
    words = _sharing_words(tile, words) if tile.bits < 8 else words
    middles = [_without_zeros(tile, each) for each in words] if tile.skips else list(words)
    return np.concatenate([part for parts in zip(starts, middles, ends, strict=True) for part in parts]).astype(
        np.int32
    )


def _sharing_words(tile: ChainsTile, words: Array) -> Array:
    """The straight code and each iteration start a new word."""
    each, ends = 8 // tile.bits, (tile.rest + tile.unroll * np.arange(tile.iterations)) * len(tile.taps)
    filled = np.hstack([padded(part, each, axis=1) for part in np.split(words, ends, axis=1)])
    shifts = np.arange(0, 8, tile.bits, dtype=np.uint32)
    return np.asarray(np.bitwise_or.reduce(filled.reshape(len(words), -1, each) >> shifts, axis=2))


def _without_zeros(tile: ChainsTile, words: Array) -> Array:
    """The bytes to the first iteration's words; then each one's weights, and the bytes on to the next one's, or 0."""
    iterations = words.reshape(tile.iterations, -1)
    kept = np.flatnonzero(iterations.any(axis=1) | (np.arange(tile.iterations) == 0) & ~iterations.any())
    starts = 4 * tile.unroll * tile.advance * kept
    return np.append(starts[0], np.column_stack([iterations[kept], np.diff(starts, append=starts[-1])]))
