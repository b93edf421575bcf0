"""An input as ranks: how many of its column's cuts lie below each value. Trees can tell no more of it than that."""

from dataclasses import dataclass

import numpy as np

from mcugen.ir.numerics import Array, Quant
from mcugen.ir.tensor import Tensor

MISSING_KEY = (1 << 31) - 1


def ordered(values: Array) -> Array:
    """Floats as int32 keys in the same order. Both zeros are 0, and every NaN is MISSING_KEY."""
    bits = np.ascontiguousarray(values, np.float32).view(np.int32)
    return np.where(np.isnan(values), np.int32(MISSING_KEY), np.where(bits < 0, -(bits & MISSING_KEY), bits))


def from_ordered(keys: Array) -> Array:
    return np.asarray(np.copysign(np.abs(keys).astype(np.int32).view(np.float32), keys), np.float32)


@dataclass(frozen=True, eq=False)
class Ranking:
    """The columns are the input's last axis. NaN takes the type's highest integer, which no number does."""

    cuts: Array  # float32: each column's in rising order, one column after the other
    starts: Array  # where each column's begin, and then their number

    @property
    def by_column(self) -> list[Array]:
        return np.split(self.cuts, self.starts[1:-1])

    @property
    def levels(self) -> Array:
        """Of each column's binary search."""
        return np.asarray(np.frexp(np.diff(self.starts))[1], np.uint8)

    def fits(self, source: Tensor) -> bool:
        quant, starts = source.quant, self.starts
        if not (quant and starts.shape == (source.shape[-1] + 1,) and starts.dtype.kind == "i"):
            return False
        counts = np.diff(starts)
        return bool(
            (self.cuts.dtype.name, self.cuts.shape, starts[0]) == ("float32", (starts[-1],), 0)
            and 0 <= counts.min() <= counts.max() < quant.high
            and not np.isnan(self.cuts).any()
            and all(np.all(cuts[1:] > cuts[:-1]) for cuts in self.by_column)
        )

    def ranks(self, values: Array, quant: Quant) -> Array:
        with np.errstate(over="ignore"):
            rows = values.astype(np.float32).reshape(-1, len(self.starts) - 1)
        found = np.stack(list(map(np.searchsorted, self.by_column, rows.T)), axis=1)
        return np.where(np.isnan(rows), quant.high, found).astype(quant.dtype).reshape(values.shape)

    def values(self, ranks: Array) -> Array:
        """The cut at each rank, which is the greatest value that has it. Ranks outside a column's go round."""
        places = self.starts[:-1] + ranks.astype(np.int64) % np.maximum(np.diff(self.starts), 1)
        return np.asarray(np.append(self.cuts, np.float32(0))[places])
