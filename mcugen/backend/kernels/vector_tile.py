"""The tile of `vector`: up to 8 filters over all of the input. Its forms differ in how weights share products."""

from dataclasses import dataclass

import numpy as np

from mcugen.backend.epilogue import Epilogue
from mcugen.backend.kernels.filters import overlapped, packed, padded, tiled
from mcugen.backend.step import Parameters
from mcugen.ir.numerics import Array
from mcugen.targets.cost import Work
from mcugen.targets.target import Target

QUAD = 4  # bytes in a word


@dataclass(frozen=True)
class VectorTile(Parameters):
    """One product for each weight."""

    filters: int  # in a tile
    count: int  # in the layer
    inputs: int
    dtype: str  # of the inputs
    unroll: int = 1  # steps
    skips: bool = False  # over inputs of 0
    shared: bool = False  # whether all filters have one rescale
    epilogue: Epilogue | None = None  # None: it has only weights, and adds to sums in RAM

    form = "single"
    step_inputs = 1

    @property
    def description(self) -> str:
        return f"{self.filters}" + f", {self.form}" * (self.form != "single") + ", skipping" * self.skips

    @property
    def tiles(self) -> int:
        return -(-self.count // self.filters)

    @property
    def stored(self) -> int:
        return min(self.filters, self.count)

    @property
    def sums(self) -> int:
        """Registers."""
        return self.filters

    @property
    def stride(self) -> int:
        """Bytes of weights for one step. From three filters on, they are read as words."""
        return self.filters if self.filters < 3 else -(-self.filters // QUAD) * QUAD

    @property
    def steps(self) -> int:
        return -(-self.inputs // self.step_inputs)

    @property
    def overlap(self) -> int:
        """Inputs that the last step shares with the one before, so as to stay inside the input."""
        return -self.inputs % self.step_inputs

    @property
    def iterations(self) -> int:
        return (self.steps - bool(self.overlap)) // self.unroll if self.steps >= 2 * self.unroll else 0

    @property
    def rest(self) -> int:
        return self.steps - self.iterations * self.unroll

    @property
    def unpacking(self) -> Work:
        """From its registers to its filters' sums."""
        return Work()

    def products(self, target: Target) -> Work:
        """For one step that is not skipped, after the load of its input."""
        words = self.stride // QUAD
        if target.isa == "thumb1":
            return Work(load=words or self.filters, alu=4 * self.filters - 2 * words if words else 3 * self.filters)
        extensions = 2 * words if target.has("dsp") else self.filters * bool(words)
        runs = max(words - 1, 0) + self.skips
        return Work(load=words or self.filters, load_run=runs, alu=extensions, mac=self.filters)

    def stream(self, weight: Array, records: Array) -> Array:
        """For each tile: what its registers start from, its weights, then each filter's rescale or their only one."""
        in_tiles = tiled(overlapped(weight, self.filters), self.filters).astype(np.int64)
        records = overlapped(records, self.filters).reshape(len(in_tiles), self.filters, -1).astype(np.int64)
        parts = self.starts(records[..., 0]), self.words(in_tiles), records[:, : 1 if self.shared else None, 1:]
        return np.hstack([part.reshape(len(in_tiles), -1).astype(np.int32) for part in parts])

    def starts(self, bias: Array) -> Array:
        """From [tiles, filters]."""
        return bias

    def words(self, weight: Array) -> Array:
        """From [tiles, inputs, filters]."""
        in_order = padded(padded(weight, self.stride, axis=2).reshape(len(weight), -1), QUAD, axis=1)
        return np.ascontiguousarray(in_order, np.int8).view("<i4")


@dataclass(frozen=True)
class PairedTile(VectorTile):
    """For SMLAD. A half-word holds two filters' weights, low + 256 * high. Products of it and of its low byte alone
    give both sums, as long as each fits 24 bits and no weight is -128."""

    form = "paired"
    step_inputs = QUAD

    @property
    def stride(self) -> int:
        return QUAD * self.filters

    @property
    def unpacking(self) -> Work:
        return Work(alu=self.filters)

    def products(self, target: Target) -> Work:
        runs = 2 * -(-self.filters // 4) - 1
        return Work(load=self.filters, load_run=runs, alu=2 + self.filters, mac=2 * self.filters)

    def starts(self, bias: Array) -> Array:
        return np.stack([bias[:, ::2], bias[:, ::2] + (bias[:, 1::2] << 8)], axis=-1)

    def words(self, weight: Array) -> Array:
        """A quad's inputs 0 and 2 are one operand, and 1 and 3 the other."""
        whole = np.insert(weight, [self.inputs - self.inputs % QUAD] * self.overlap, 0, axis=1)
        fields = whole.reshape(len(weight), self.steps, 2, 2, -1, 2).transpose(0, 1, 3, 4, 2, 5)
        return packed(packed(fields, 8, np.uint16), 16, np.uint32)


@dataclass(frozen=True)
class FoursTile(VectorTile):
    """Four filters' weights share a word, each 128 higher. Three products of overlapping parts of it give their four
    sums, as in `sparse`, as long as each fits 24 bits."""

    form = "fours"

    @property
    def sums(self) -> int:
        return self.filters // QUAD * 3

    @property
    def unpacking(self) -> Work:
        return Work(alu=3 + 3 * self.filters)

    def products(self, target: Target) -> Work:
        words = self.filters // QUAD
        return Work(load=words, load_run=self.skips, alu=1 + 2 * words, mac=3 * words)

    def starts(self, bias: Array) -> Array:
        fours = bias.reshape(len(bias), -1, QUAD)
        return np.stack([packed(part, 8, np.uint32) for part in (fours, fours[..., 1:3], fours[..., 2:])], axis=-1)

    def words(self, weight: Array) -> Array:
        return packed(weight.reshape(len(weight), -1, QUAD) + 128, 8, np.uint32)


@dataclass(frozen=True)
class CompiledTile(FoursTile):
    """For a compiler to schedule. With under 8 bits, each byte of a word has its filter's weights for a few inputs."""

    bits: int = 8

    @property
    def description(self) -> str:
        return super().description + f", {self.bits}-bit" * (self.bits < 8)

    @property
    def word_inputs(self) -> int:
        return 8 // self.bits

    def products(self, target: Target) -> Work:
        copies = 3 * (target.isa == "thumb1")
        return Work(load=1 / self.word_inputs, load_run=self.skips, alu=2 + copies + 1.5 * (self.bits < 8), mac=3)

    def words(self, weight: Array) -> Array:
        fields = padded(weight, self.word_inputs, axis=1) + (1 << self.bits - 1)
        by_word = fields.reshape(len(weight), -1, self.word_inputs, QUAD).swapaxes(2, 3)
        return packed(packed(by_word, self.bits, np.uint8), 8, np.uint32)
