"""The tile of `triples`: four filters over three pixels, in two products for each filter and input.

The inputs a, b and c of three pixels are laid out as two words, a + 2^11 b and b + 2^11 c. Each word's products add up
modulo 2^32, and the two totals hold all three sums, as long as each fits 21 bits.
"""

from dataclasses import dataclass

import numpy as np

from mcugen.backend.epilogue import Epilogue
from mcugen.backend.kernels.filters import overlapped, padded, tiled
from mcugen.backend.step import Parameters
from mcugen.ir.numerics import Array
from mcugen.targets.cost import Work
from mcugen.targets.target import Target

LANES, SUM_BITS = 3, 21
TILE = 4  # filters: a word of weights
INPUT_BYTES = 54  # of code, for one input

LOOP = Work(load=1, load_run=1, alu=3, branch=1)
START, TILE_ENDS = Work(alu=10, store=1), Work(load=5, load_run=3, store=1, alu=6, branch=1, spill=4)
UNPACKING, POOLING = Work(alu=2, spill=0.7), Work(load=1, load_run=0.4, store=1, alu=1.7, spill=0.3)  # of one sum


@dataclass(frozen=True)
class TriplesTile(Parameters):
    """Distances are triples of the band. It keeps the greatest of the sums at several places, or adds them up."""

    runs: int  # of a window, each unbroken
    run: int
    pitch: int  # from one to the next
    unroll: int
    pool: tuple[int, int]
    pool_steps: tuple[int, int]  # down and across
    adds: bool  # its places are pieces of a window whose sums could pass 21 bits, each with its own weights
    count: int  # filters
    epilogue: Epilogue

    @property
    def iterations(self) -> int:
        return self.run // self.unroll if self.run >= 2 * self.unroll else 0

    @property
    def rest(self) -> int:
        return self.run - self.iterations * self.unroll

    @property
    def unrolled(self) -> int:
        return self.rest + self.unroll * bool(self.iterations)

    @property
    def stored(self) -> int:
        return min(TILE, self.count)

    @property
    def places(self) -> int:
        return self.pool[0] * self.pool[1]

    @property
    def row_ends(self) -> list[int]:
        """The last place in each row of the pool."""
        return [row * self.pool_steps[0] + (self.pool[1] - 1) * self.pool_steps[1] for row in range(self.pool[0])]

    @property
    def code_bytes(self) -> int:
        return 130 + 140 * (self.places > 1) + INPUT_BYTES * self.unrolled + 24 * LANES * self.stored

    def stream(self, weight: Array, records: Array) -> Array:
        """For each tile: a word of weights for each input, then the filters' records."""
        words = np.ascontiguousarray(tiled(overlapped(weight, TILE), TILE), np.int8).view("<i4")[..., 0]
        return np.hstack([words, overlapped(records, TILE).reshape(len(words), -1)])

    def work(self, target: Target) -> Work:
        """Of one tile, without the epilogue. In Thumb-1 a product overwrites an operand."""
        each = Work(load=3, load_run=1, alu=self.stored, mac=2 * self.stored)
        if target.isa == "thumb1":
            each = Work(load=3, alu=7 * self.stored - 4)
        loops = self.runs * (self.iterations + (self.runs > 1)) + 2 * (self.places > 1)
        sums = LANES * self.stored * (UNPACKING + POOLING * (self.places > 1))
        return self.places * (START + self.runs * self.run * each + loops * LOOP + sums) + TILE_ENDS


@dataclass(frozen=True)
class CompiledTriplesTile(TriplesTile):
    """For a CPU without assembly. A word holds four weights of one filter, so that filters can also run one by one."""

    registers: int
    words: int  # for each triple; with 3, each lane has a product of its own

    @property
    def narrow_unroll(self) -> int:
        """The inputs that a short offset reaches."""
        return 32 // self.words // TILE * TILE

    @property
    def at_once(self) -> int:
        """Filters, whose sums and weights must leave registers for the values and two pointers."""
        fitting = range(1, max((self.registers - self.words - 2) // (self.words + 1), 1) + 1)
        return max(count for count in fitting if self.stored % count == 0)

    @property
    def run_words(self) -> int:
        return TILE * -(-self.run // TILE)

    @property
    def code_bytes(self) -> int:
        results = LANES * self.at_once * (30 if self.epilogue.is_line else 50)
        return (
            90
            + 130 * (self.places > 1)
            + (self.words * (4 + 4 * self.at_once) + 4 * self.at_once) * self.unrolled
            + results
        )

    def work(self, target: Target) -> Work:
        passes, each = self.stored // self.at_once, Work(load=self.words + self.at_once)
        each += self.words * self.at_once * (Work(alu=2) if self.at_once == 1 else Work(mac=1))
        loops = self.runs * (self.iterations + (self.runs > 1)) + 2 * (self.places > 1)
        place = Work(alu=4 + 2 * self.at_once) + self.runs * self.run * each + loops * Work(alu=3, branch=1)
        sums = LANES * self.stored * (Work(alu=2.3) + Work(alu=2, spill=0.5) * (self.places > 1))
        return self.places * (passes * place + sums) + TILE_ENDS

    def stream(self, weight: Array, records: Array) -> Array:
        runs = padded(overlapped(weight, TILE).reshape(-1, TILE, weight[0].size // self.run, self.run), TILE, axis=3)
        words = np.ascontiguousarray(runs, np.int8).view("<i4").transpose(0, 2, 3, 1).reshape(len(runs), -1)
        return np.hstack([words, overlapped(records, TILE).reshape(len(words), -1)])


def sums_fit(weight: Array, pieces: int, low: int, high: int) -> bool:
    """Whether each of so many equal pieces of every filter has sums that fit, for inputs from low to high."""
    cut = weight.reshape(len(weight) * pieces, -1).astype(np.int64)
    rising, falling = np.maximum(cut, 0).sum(axis=1), np.minimum(cut, 0).sum(axis=1)
    return bool(np.maximum(rising * high + falling * low, -rising * low - falling * high).max() < 1 << SUM_BITS - 1)
