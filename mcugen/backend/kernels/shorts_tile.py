"""The tile of `shorts`: two filters at up to four places, or up to eight filters at one.

A word holds two filters' weights for two inputs. Its even bytes widen to one filter's pair, and its odd bytes to the
other's, each an operand of SMLAD.
"""

from dataclasses import dataclass

import numpy as np

from mcugen.backend.epilogue import Epilogue
from mcugen.backend.kernels.filters import overlapped, padded
from mcugen.backend.step import Parameters
from mcugen.ir.numerics import Array
from mcugen.targets.cost import Work
from mcugen.targets.target import Target

SUM_REGISTERS, OTHER_REGISTERS = 8, 4  # beside the two pointers
LARGEST_OFFSET = 4095  # bytes, of a load
LOOP, TILE_ENDS = Work(load=1, load_run=1, alu=3, branch=1), Work(load=4, load_run=2, store=1, alu=6, branch=1)
CALL = Work(call=1, alu=6, store=3)


@dataclass(frozen=True)
class ShortsTile(Parameters):
    """Distances are elements of the input."""

    filters: int  # in a tile
    count: int  # in the layer
    lanes: tuple[int, ...]  # where each place's window starts
    pooled: int  # neighbouring lanes of which only the greatest is kept
    apart: int  # from one pixel's results to the next's
    runs: int  # of a window
    run: int  # inputs in each
    pitch: int  # from one run to the next
    spacing: int  # from one input of a run to the next
    own_channels: bool  # each filter reads a channel of its own
    wide: bool  # sums of 64 bits
    merges: bool  # it keeps a result that is already there, if that is greater
    epilogue: Epilogue | None  # None: it gives sums without their biases
    dtype: str = "int16"  # of the values; one lane may also read uint8
    unroll: int = 1  # pairs of inputs
    skips: bool = False  # over zeros

    @property
    def stored(self) -> int:
        return min(self.filters, self.count)

    @property
    def tiles(self) -> int:
        return -(-self.count // self.filters)

    @property
    def pixels(self) -> int:
        return len(self.lanes) // self.pooled

    @property
    def sum_registers(self) -> int:
        return self.filters * len(self.lanes) * (1 + self.wide)

    @property
    def result_bytes(self) -> int:
        return 2 if self.epilogue else 8 if self.wide else 4

    @property
    def pairs(self) -> int:
        """In a run. An odd run's last has one input."""
        return -(-self.run // 2)

    @property
    def iterations(self) -> int:
        return self.run // 2 // self.unroll if self.run // 2 >= 2 * self.unroll else 0

    @property
    def rest(self) -> int:
        """Inputs of a run that follow the loop."""
        return self.run - 2 * self.unroll * self.iterations

    @property
    def written_runs(self) -> int:
        return self.runs if self.runs * self.pairs < 2 * self.unroll else 1

    @property
    def written_inputs(self) -> int:
        return self.written_runs * (self.rest + 2 * self.unroll * bool(self.iterations))

    @property
    def is_in_reach(self) -> bool:
        """Whether offsets and steps fit their instructions."""
        along = max(self.rest, 2 * self.unroll * bool(self.iterations)) * self.spacing
        offsets = (
            max(self.lanes) + (self.written_runs - 1) * self.pitch + along,
            self.pixels * self.apart * self.result_bytes // 2,
        )
        steps = self.pitch, self.run * self.spacing, self.runs * self.pairs * self.filters
        return 2 * max(offsets) <= LARGEST_OFFSET and 2 * max(steps) < 1 << 16

    def stream(self, weight: Array, records: Array | None) -> Array:
        """For each tile: any biases, its weights, then any multipliers and shifts."""
        runs = padded(overlapped(weight, self.filters).reshape(-1, self.runs, self.run), 2, axis=2)
        pairs = runs.reshape(self.tiles, self.filters // 2, 2, -1, 2).transpose(0, 3, 1, 4, 2)
        words = np.ascontiguousarray(pairs, np.int8).reshape(self.tiles, -1).view("<i4")
        if records is None:
            return words
        records = overlapped(records, self.filters).reshape(self.tiles, self.filters, -1)
        return np.hstack([records[..., 0], words, records[..., 1:].reshape(self.tiles, -1)])

    def step(self, target: Target, live: float) -> tuple[Work, int]:
        """The work of one step, and its inputs. `live` is the share of those that are not zero."""
        lanes, products, paired = len(self.lanes), len(self.lanes) * self.filters, target.has("dsp")
        spare = SUM_REGISTERS + OTHER_REGISTERS - self.sum_registers - 2
        weights, inputs = (self.filters // 2, 2) if paired else (self.filters, 1)
        taps = self.run / self.pairs if paired and self.own_channels else 1  # that are multiplied one by one
        values = lanes * taps * (1 + (self.own_channels and not paired))
        batches = -(-weights // (spare + (not paired))) if lanes == 1 else -(-values / taps // spare)
        work = Work(load=weights, load_run=batches * taps - 1, alu=self.filters * paired, mac=products * taps)
        work += Work(alu=2 * (paired and self.dtype == "uint8"))
        is_odd = self.pitch % 2 * (self.runs > 1) or any(lane % 2 for lane in self.lanes)
        reading = Work(load=values, load_run=1, alu=values / 2 * (paired and is_odd))
        if not self.skips:
            return reading + work, inputs
        taken = 1 - (1 - live) ** inputs
        return reading + taken * (work + Work(load_run=1, alu=1)) + Work(branch=1 - taken), inputs

    def ending(self, target: Target) -> Work:
        """Of a tile's sums, and their start."""
        results, sums = self.stored * self.pixels, self.stored * len(self.lanes)
        work = Work(alu=self.sum_registers + 2 * (sums - results), store=results * (1 + self.wide))
        if not self.epilogue:
            return work
        each = self.epilogue.tile_arithmetic(target) + Work(load=1, load_run=1, alu=2) * self.merges
        return work + results * each + self.stored * Work(load=2, load_run=1)

    def work(self, target: Target, live: float) -> Work:
        """Of one call."""
        step, inputs = self.step(target, live)
        loops = self.runs * self.iterations + (self.runs if self.written_runs < self.runs else 0)
        each = self.runs * -(-self.run // inputs) * step + loops * LOOP + self.ending(target) + TILE_ENDS
        return self.tiles * each + CALL

    def code_bytes(self, target: Target) -> int:
        step, inputs = self.step(target, 1)
        steps = self.written_runs * -(-self.written_inputs // self.written_runs // inputs)
        return 130 + round(3.9 * (steps * step + self.ending(target)).instructions)
