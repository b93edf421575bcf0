"""A dense layer or convolution as kernels see it: filters that slide over a map."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mcugen.backend.epilogue import Epilogue, epilogue_of
from mcugen.backend.lower.fuse import Stage
from mcugen.backend.step import Job
from mcugen.backend.storage import View
from mcugen.ir.numerics import MAX_RIGHT_SHIFT, Array, Rescale
from mcugen.ir.ops import Conv, Linear, Window
from mcugen.targets.cost import Cost, Work

NO_POOL = Window((1, 1))
PAST_ANY_RESULT = 1 << 16


@dataclass(frozen=True, eq=False)
class Filters:
    source: View
    result: View
    weight: Array  # [filters, rows, columns, depth]
    bias: Array
    rescale: Rescale | None  # None for floats
    window: Window
    groups: int
    pool: Window
    spare_bits: int = 0  # the low ones of each weight, which are 0

    @classmethod
    def of(cls, stage: Stage) -> "Filters":
        op, source = stage.op, stage.inputs[0]
        assert isinstance(op, Linear)
        weight, window, groups = op.weight.reshape(len(op.weight), 1, 1, -1), NO_POOL, 1
        if isinstance(op, Conv):
            weight, window, groups = op.weight, _as_placed(op.window, stage), op.groups
        bias, rescale = op.bias, op.rescale
        if rescale:
            weight, bias, rescale = _with_plain_constants(weight, bias, rescale)
        else:
            weight = weight.astype(np.float32)
        return cls(source, stage.output, weight, bias, rescale, window, groups, stage.pool or NO_POOL)

    def epilogue(self, job: Job) -> Epilogue:
        """Filters that share a factor are given one bound, so that they share a line too."""
        if not self.rescale:
            return epilogue_of(job)
        shared = not np.ptp(self.rescale.factors)
        return epilogue_of(job, self.rescale, np.full(self.count, self.largest_sum) if shared else self.largest_sums)

    def raised(self) -> "Filters | None":
        """The same layer with its few bits at the top of each weight's byte, where a mask can take them from a word."""
        spare, rescale = 8 - self.bits, self.rescale
        if not (spare and rescale and rescale.rounding == "once" and rescale.shift.min() - spare >= -MAX_RIGHT_SHIFT):
            return None
        lower = Rescale(rescale.multiplier, rescale.shift - spare)
        return replace(self, weight=self.weight << spare, bias=self.bias << spare, rescale=lower, spare_bits=spare)

    def cost(self, work: Work, loop_bytes: int, weights: Array, passes: float) -> Cost:
        """For a kernel that reads all of these weights in each pass."""
        return Cost(work, loop_bytes, passes * weights.nbytes, weights.nbytes)

    @property
    def count(self) -> int:
        return len(self.weight)

    @property
    def group_size(self) -> int:
        return self.count // self.groups

    @property
    def runs(self) -> int:
        """The unbroken runs of the input that one filter reads."""
        return self.window.size[0] if self.rows_are_runs else self.window.area

    @property
    def borders_cut_runs(self) -> bool:
        return self.rows_are_runs and self.window.size[1] > 1 and any(self.window.padding[2:])

    @property
    def depth(self) -> int:
        """The input channels that one filter reads."""
        return int(self.weight.shape[3])

    @property
    def length(self) -> int:
        """The weights in one filter."""
        return self.window.area * self.depth

    @property
    def pixels(self) -> int:
        """Of the result."""
        return self.result.size // self.count

    @property
    def placements(self) -> int:
        return self.pixels * self.pool.area

    @property
    def reads_whole_input(self) -> bool:
        """Whether it is a dense layer in effect: one placement, on all of the input in order."""
        window = self.window
        return self.length == self.source.size and window.span == window.size and not any(window.padding)

    @property
    def on_bytes(self) -> bool:
        return self.source.storage.itemsize == self.result.storage.itemsize == 1

    @property
    def rows_are_runs(self) -> bool:
        """Whether each row of a filter reads one unbroken run of the input."""
        return (self.groups == 1 and self.window.span[1] == self.window.size[1]) or self.window.size[1] == 1

    @property
    def reach(self) -> Window:
        """The input that one pixel of the result depends on."""
        window, pool = self.window, self.pool
        height, width = ((pool.size[axis] - 1) * window.stride[axis] + window.span[axis] for axis in (0, 1))
        return Window(
            (height, width), (window.stride[0] * pool.stride[0], window.stride[1] * pool.stride[1]), window.padding
        )

    @cached_property
    def share_on_map(self) -> float:
        """Of the taps, over all placements; the others fall on padding."""
        if not any(self.window.padding):
            return 1.0
        return float(self.window.taps_inside(self.source.shape).mean() / self.window.area)

    @cached_property
    def bits(self) -> int:
        """The fewest of 2, 4 and 8 bits that hold the integer weights."""
        return next(bits for bits in (2, 4, 8) if max(int(self.weight.max()), ~int(self.weight.min())) < 1 << bits - 1)

    @cached_property
    def weight_sums(self) -> tuple[Array, Array]:
        """For each filter, the sum of its positive weights and of its negative ones."""
        flat = self.weight.reshape(self.count, -1)
        return np.maximum(flat, 0).sum(axis=1, dtype=np.int64), np.minimum(flat, 0).sum(axis=1, dtype=np.int64)

    def sum_range(self, low: int, high: int) -> tuple[Array, Array]:
        """For each filter, the least and greatest partial sum of inputs from low <= 0 to high >= 0."""
        rising, falling = self.weight_sums
        return rising * low + falling * high, rising * high + falling * low

    def sums_fit(self, bits: int, low: int, high: int) -> bool:
        """Whether every sum of inputs from low to high, without the bias, fits a signed field of this width."""
        least, greatest = self.sum_range(low, high)
        return bool(-least.min() < 1 << bits - 1 and greatest.max() < 1 << bits - 1)

    def bias_for(self, zero: int) -> Array:
        """The bias for sums of values in which `zero` stands for 0."""
        return np.asarray(self.bias - zero * sum(self.weight_sums))

    @property
    def is_wide(self) -> bool:
        """Whether integer sums could pass 32 bits."""
        return self.rescale is not None and self.largest_sum >= 1 << 31

    @cached_property
    def largest_sums(self) -> Array:
        """For each filter, a bound on every partial sum, with or without the bias, for any input."""
        least, greatest = self.sum_range(*self.source.centered_range)
        return np.asarray(np.maximum(-least, greatest) + np.abs(self.bias))

    @cached_property
    def largest_sum(self) -> int:
        return int(self.largest_sums.max())


def _as_placed(window: Window, stage: Stage) -> Window:
    """Without the padding of last rows and columns that a fused pool leaves out."""
    pool, padding = stage.pool or NO_POOL, list(window.padding)
    for axis in (0, 1):
        last = (stage.output.shape[axis] - 1) * pool.stride[axis] + pool.size[axis] - 1
        end = last * window.stride[axis] + window.span[axis] - padding[2 * axis]
        padding[2 * axis + 1] = max(end - stage.inputs[0].shape[axis], 0)
    return replace(window, padding=(padding[0], padding[1], padding[2], padding[3]))


def _with_plain_constants(weight: Array, bias: Array, rescale: Rescale) -> tuple[Array, Array, Rescale]:
    """A filter whose result never changes may have any factor; with 1/4 it keeps no layer from a fast rescale."""
    constant = ~weight.any(axis=(1, 2, 3)) | (rescale.multiplier == 0)
    if not constant.any():
        return weight, bias, rescale
    results = np.clip(rescale.apply(bias[:, None])[:, 0], -PAST_ANY_RESULT, PAST_ANY_RESULT)
    multiplier, shift = np.where(constant, 1 << 30, rescale.multiplier), np.where(constant, -1, rescale.shift)
    weight = weight * ~constant[:, None, None, None]
    return weight, np.where(constant, 4 * results, bias), Rescale(multiplier, shift, rescale.rounding)


def overlapped(values: Array, tile: int, groups: int = 1) -> Array:
    """Each group of the first axis in whole tiles. A last tile moves back to end at the end; an only one is padded."""
    by_group = values.reshape(groups, -1, *values.shape[1:])
    whole = (by_group.shape[1] - 1) // tile * tile
    tiles = padded(np.concatenate([by_group[:, :whole], by_group[:, -tile:]], axis=1), tile, axis=1)
    return tiles.reshape(-1, *values.shape[1:])


def padded(values: Array, multiple: int, axis: int = 0) -> Array:
    """With zeros added along the axis, up to a multiple."""
    widths = [(0, -size % multiple * (at == axis)) for at, size in enumerate(values.shape)]
    return np.pad(values, widths)


def tiled(weight: Array, tile: int) -> Array:
    """[filters, ...] as [tiles, weights of a filter, filters of the tile], the last tile filled with zeros."""
    flat = padded(weight.reshape(len(weight), -1), tile)
    return flat.reshape(-1, tile, flat.shape[1]).transpose(0, 2, 1)


def packed(fields: Array, bits: int, dtype: type[np.unsignedinteger]) -> Array:
    """Joins the last axis into one word, the first field lowest. Negative fields borrow from those above."""
    return np.asarray((fields.astype(np.int64) << bits * np.arange(fields.shape[-1])).sum(axis=-1).astype(dtype, "C"))
