"""The weighted sums of one unit's gates, over a step's input or over the hidden state.

The values are floats, or 16-bit integers less their zero point. A unit's weights lie together, packed in one of:

    plain    a number for each value and gate
    halves   with SMLAD: a word for each gate and four values
    pairs    with SMLAD, for four gates whose sums fit 24 bits: two gates share a half-word, as in pairs.py
    thirds   without it, for such gates: they share a word, and three products give their four sums, as in sparse.py
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from mcugen.backend.epilogue import INT32_LIMIT, Rescaler, rescaler_of
from mcugen.backend.kernels.filters import packed, padded
from mcugen.backend.step import Helper, Job, Parameters, Routine
from mcugen.backend.storage import Storage, narrowest
from mcugen.ir.numerics import Array, Quant, Rescale
from mcugen.ir.ops import Dense
from mcugen.ir.ops.recurrent import Recurrent
from mcugen.targets.cost import Work
from mcugen.targets.target import Target

Packing = Literal["plain", "halves", "pairs", "thirds"]
QUAD, SUM_BITS = 4, 24
# With SMLAD: values in straight code, and from where on a loop takes so many. A unit's code then fits a 1 KB cache.
MOST_STRAIGHT, LONG = 16, 48
PIECE_BITS = {3: 11, 4: 8}  # of a multiplier, by the pieces that it is cut into
LOOP = Work(alu=3, branch=1)


SATURATE = Routine("saturate_short", helpers=("assembly",))


@dataclass(frozen=True)
class Products(Parameters):
    packing: Packing
    gates: int
    quads: int
    dtype: str  # of the values; of bytes, the lowest stands for 0


@dataclass(frozen=True)
class FixedRescale(Parameters):
    saturates: bool  # at 16 bits
    pieces: int  # of the multiplier; 0: it is used whole, and 1: it is a power of two


@dataclass(frozen=True)
class GateScaling(Parameters):
    """How one gate's sum gets 12 fraction bits."""

    rescaler: Rescaler | None = None
    bounds: tuple[int, int] | None = None  # None where it cannot pass them


@dataclass(frozen=True)
class StraightRun(Parameters):
    """Values that straight code multiplies."""

    count: int
    multiply: Routine | None  # with SMLAD


@dataclass(frozen=True)
class GateSums(Parameters):
    packing: Packing
    length: int  # values, with any padding
    looped: StraightRun | None  # in each iteration of a loop
    rest: StraightRun | None
    dtype: str  # of the values
    zero: int  # the one that stands for 0
    sum_type: str
    weights: Storage
    bias: Storage | None  # [units, gates]
    gates: tuple[GateScaling, ...]

    @property
    def helpers(self) -> tuple[Helper, ...]:
        return ("settle",) if self.sum_type == "int32" else ()

    @property
    def iterations(self) -> int:
        return self.length // self.looped.count if self.looped else 0

    def elements(self, values: int) -> int:
        """Of `weights`, for so many values."""
        return values * len(self.gates) // (1 if self.packing == "plain" else QUAD)

    @property
    def work(self) -> Work:
        """For one unit."""
        count, is_float = len(self.gates), self.sum_type == "float32"
        product = Work(float_mac=1) if is_float else Work(mac=3 if self.sum_type == "int64" else 1)
        per_value = {
            "plain": Work(load=1, load_run=1) + count * (product + Work(load=1, load_run=0.5, spill=0.3)),
            "halves": Work(load=0.5) + count * Work(load=0.25, load_run=0.25, alu=0.5, mac=0.5),
            "pairs": Work(load=1.5, load_run=0.5, alu=1, mac=2),
            "thirds": Work(load=2, load_run=1, alu=2, mac=3),
        }[self.packing]
        return (
            self.length * per_value + self.iterations * LOOP + count * Work(load=2, alu=6, wide_multiply=not is_float)
        )

    @property
    def code_bytes(self) -> int:
        values = sum(run.count for run in (self.looped, self.rest) if run)
        each = {"plain": 10, "halves": 5, "pairs": 4, "thirds": 7}[self.packing] * (1 + 2 * (self.sum_type == "int64"))
        return 20 + values * (4 + each * len(self.gates)) + 36 * len(self.gates)


def gate_sums(job: Job, role: str, layer: Dense, source: Quant | None, gates: Sequence[int], trims: bool) -> GateSums:
    """For these gates of the job's operator. With `trims`, it reads the input's bytes in place, four at a time."""
    op, target = job.stage.op, job.target
    assert isinstance(op, Recurrent)
    rows = np.arange(op.gates * op.units).reshape(op.gates, op.units)[list(gates)]
    weight, bias = layer.weight[rows.T], layer.bias[rows.T]  # [units, gates, values]
    if source is None:
        finishes, weight, bias = [GateScaling()] * len(gates), weight.astype(np.float32), bias.astype(np.float32)
        packing, sum_type = _packing(target, False, False), "float32"
    else:
        finishes, largest = _finishes(job, role, layer, source, rows, op.sum_bounds)
        bias = narrowest(bias)
        narrow = len(gates) == QUAD and layer.largest_sum(source) < 1 << SUM_BITS - 1 and weight.min() > -128
        sum_type = "int32" if largest < INT32_LIMIT else "int64"
        packing = _packing(target, sum_type == "int32", narrow)
    uses_smlad = packing in ("halves", "pairs")
    weight = padded(weight, QUAD if uses_smlad else 1, axis=2)
    length, view = weight.shape[2], job.stage.inputs[0]
    dtype, zero = (view.dtype, view.zero) if trims else ("int16" if source else "float32", 0)
    if trims and uses_smlad:  # a word of bytes gives values 0 and 2, and then 1 and 3
        weight = weight.reshape(*weight.shape[:2], -1, 2, 2).swapaxes(-1, -2).reshape(weight.shape)

    def run(count: int) -> StraightRun | None:
        products = Products(packing, len(gates), count // QUAD, dtype)
        symbol = f"multiply_{packing}_{len(gates)}x{count}"
        multiply = Routine("multiply_gates", products, 0, ("assembly",), symbol) if uses_smlad else None
        return StraightRun(count, multiply) if count else None

    if trims:
        stride = QUAD
    elif uses_smlad:
        stride = 0 if length <= MOST_STRAIGHT else MOST_STRAIGHT // (2 if length < LONG else 1)
    else:
        stride = QUAD if target.has("words") and (source or target.has("fpu")) and sum_type != "int64" else 1
        stride *= length > stride
    weights = job.constant(f"{role}_weights", _packed(weight, packing))
    biases = job.constant(f"{role}_bias", bias) if bias.any() else None
    rest = length % stride if stride else length
    return GateSums(packing, length, run(stride), run(rest), dtype, zero, sum_type, weights, biases, tuple(finishes))


def _packing(target: Target, fits_words: bool, narrow: bool) -> Packing:
    if not (fits_words and target.has("words")):
        return "plain"
    if target.has("dsp"):
        return "pairs" if narrow else "halves"
    return "thirds" if narrow else "plain"


def fixed_rescaler(job: Job, rescale: Rescale, largest_sum: int, role: str = "", saturates: bool = False) -> Rescaler:
    """As `rescaler_of`, but quicker for one factor that is rounded twice. Such a routine may also saturate."""
    rescaler, target = rescaler_of(job, rescale, largest_sum, role=role), job.target
    multiplier, shift = rescaler.multiplier, rescaler.shift
    if not (isinstance(multiplier, int) and isinstance(shift, int) and shift < 30 and largest_sum < 1 << 30):
        return rescaler
    fitting = (pieces for pieces, bits in PIECE_BITS.items() if largest_sum << bits < INT32_LIMIT - 512)
    pieces = 1 if multiplier == 1 << 30 else 0 if target.has("wide_multiply") else next(fitting, None)
    if pieces is None or rescaler.product != "long" or not rescaler.rounding.twice:
        return rescaler
    form = FixedRescale(saturates, pieces)
    symbol = ("shift_twice" if pieces == 1 else "rescale_twice") + "_short" * saturates
    return replace(rescaler, routine=Routine("rescale_fixed", form, helpers=(SATURATE,), symbol=symbol))


def _finishes(
    job: Job, role: str, layer: Dense, source: Quant, rows: Array, bounds: tuple[int, int]
) -> tuple[list[GateScaling], int]:
    """With the largest sum. Factors that differ from unit to unit share one table, [units, gates]."""
    assert layer.rescale
    by_gate = not np.ptp(layer.rescale.factors[rows], axis=1).any()
    parts = [layer.for_channels(each) for each in (rows if by_gate else [rows.T.ravel()])]
    largest = [part.largest_sum(source) + int(np.abs(part.bias).max()) for part in parts]
    gates = [_gate(job, f"{role}_", part, most, bounds) for part, most in zip(parts, largest, strict=True)]
    return gates if by_gate else gates * len(rows), max(largest)


def _gate(job: Job, name: str, layer: Dense, largest_sum: int, bounds: tuple[int, int]) -> GateScaling:
    assert layer.rescale
    passes = bool(largest_sum * layer.rescale.factors.max() + 2 > bounds[1])
    saturates = passes and bounds[1] == np.iinfo("int16").max
    rescaler = fixed_rescaler(job, layer.rescale, largest_sum, name, saturates)
    is_done = not passes or (saturates and isinstance(rescaler.routine.parameters, FixedRescale))
    return GateScaling(rescaler, None if is_done else bounds)


def _packed(weight: Array, packing: Packing) -> Array:
    """From [units, gates, values]."""
    units, gates, _ = weight.shape
    match packing:
        case "plain":
            return weight.transpose(0, 2, 1)
        case "thirds":  # the lower three are stored 128 higher
            return packed(weight.transpose(0, 2, 1) + np.array([128, 128, 128, 0]), 8, np.uint32)
        case "halves":
            fields = weight.reshape(units, gates, -1, QUAD).swapaxes(1, 2)[..., [0, 2, 1, 3]]
            return packed(fields.astype(np.uint8), 8, np.uint32)
        case "pairs":  # [units, pairs of values, pairs of gates, value, gate]
            fields = weight.reshape(units, 2, 2, -1, 2).transpose(0, 3, 1, 4, 2)
            return packed(packed(fields, 8, np.uint16), 16, np.uint32)
