"""The weighted sums of one unit's gates, over a step's input or over the hidden state.

The values are floats, or 16-bit integers less their zero point. A unit's weights lie together, packed in one of:

    plain    a number for each value and gate
    halves   with SMLAD: a word for each gate and four values
    pairs    with SMLAD, for four gates whose sums fit 24 bits: two gates share a half-word, as in pairs.py
    thirds   without it, for such gates: they share a word, and three products give their four sums, as in sparse.py
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mcugen.backend.epilogue import INT32_LIMIT, Rescaler, rescaler_of
from mcugen.backend.kernels.filters import packed, padded
from mcugen.backend.step import Job, Parameters, Routine
from mcugen.backend.storage import Storage, narrowest
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.ops import Dense
from mcugen.ir.ops.recurrent import Recurrent
from mcugen.targets.cost import Work

Packing = Literal["plain", "halves", "pairs", "thirds"]
QUAD, SUM_BITS = 4, 24
MOST_UNROLLED_QUADS = 5
LOOP = Work(alu=3, branch=1)


@dataclass(frozen=True)
class Quad(Parameters):
    packing: Packing
    gates: int


@dataclass(frozen=True)
class Gate(Parameters):
    """How one gate's sum gets 12 fraction bits."""

    rescaler: Rescaler | None = None
    bounds: tuple[int, int] | None = None  # None where it cannot pass them


@dataclass(frozen=True)
class GateSums(Parameters):
    packing: Packing
    length: int  # values, with any padding
    stride: int  # values in a turn of the loop
    unrolled: bool
    sum_type: str
    weights: Storage
    bias: Storage | None  # [units, gates]
    gates: tuple[Gate, ...]
    multiply: Routine | None  # four values, with SMLAD

    @property
    def unit_size(self) -> int:
        """Elements of `weights`."""
        return self.length * len(self.gates) // (1 if self.packing == "plain" else QUAD)

    @property
    def work(self) -> Work:
        """For one unit."""
        count, is_float = len(self.gates), self.sum_type == "float32"
        product = Work(float_mac=1) if is_float else Work(mac=3 if self.sum_type == "int64" else 1)
        per_value = {
            "plain": Work(load=1, load_run=1) + count * (product + Work(load=1, load_run=0.5, spill=0.3)),
            "halves": Work(load=0.5, load_run=0.25) + count * Work(load=0.25, alu=0.5, mac=0.5, load_run=0.1),
            "pairs": Work(load=1.5, load_run=0.25, alu=1, mac=2),
            "thirds": Work(load=2, load_run=1, alu=2, mac=3),
        }[self.packing]
        loops = 0 if self.unrolled else self.length // self.stride
        return self.length * per_value + loops * LOOP + count * Work(load=2, alu=6, wide_multiply=not is_float)

    @property
    def code_bytes(self) -> int:
        values = self.length if self.unrolled else self.stride + self.length % self.stride
        each = {"plain": 10, "halves": 6, "pairs": 5, "thirds": 8}[self.packing] * (1 + 2 * (self.sum_type == "int64"))
        return 20 + values * (4 + each * len(self.gates)) + 44 * len(self.gates)


def gate_sums(job: Job, role: str, layer: Dense, source: Quant | None, gates: Sequence[int]) -> GateSums:
    """For these gates of the job's operator."""
    op, target = job.stage.op, job.target
    assert isinstance(op, Recurrent)
    rows = np.arange(op.gates * op.units).reshape(op.gates, op.units)[list(gates)]
    weight, names = layer.weight[rows.T], [f"{role}{gate}_" for gate in gates]  # [units, gates, values]
    if source is None:
        finishes, bias = [Gate()] * len(gates), layer.bias[rows.T].astype(np.float32)
        weight, packing, sum_type = weight.astype(np.float32), _packing(job, False, False), "float32"
    else:
        parts, bias = [layer.for_channels(each) for each in rows], narrowest(layer.bias[rows.T])
        largest = [part.largest_sum(source) + int(np.abs(part.bias).max()) for part in parts]
        finishes = [_gate(job, *each, op.sum_bounds) for each in zip(names, parts, largest, strict=True)]
        narrow = len(gates) == QUAD and layer.largest_sum(source) < 1 << SUM_BITS - 1 and weight.min() > -128
        sum_type = "int32" if max(largest) < INT32_LIMIT else "int64"
        packing = _packing(job, sum_type == "int32", narrow)
    uses_smlad = packing in ("halves", "pairs")
    weight = padded(weight, QUAD if uses_smlad else 1, axis=2)
    length, multiply = weight.shape[2], None
    if uses_smlad:
        symbol = f"multiply_{packing}_{len(gates)}_gates"
        multiply = Routine("multiply_gates", Quad(packing, len(gates)), helpers=("assembly",), symbol=symbol)
    stride = QUAD if target.has("words") and (source or target.has("fpu")) and sum_type != "int64" else 1
    unrolled = length <= (MOST_UNROLLED_QUADS * QUAD if uses_smlad else stride)
    weights = job.constant(f"{role}_weights", _packed(weight, packing))
    biases = job.constant(f"{role}_bias", bias) if bias.any() else None
    return GateSums(packing, length, stride, unrolled, sum_type, weights, biases, tuple(finishes), multiply)


def _packing(job: Job, fits_words: bool, narrow: bool) -> Packing:
    if not (fits_words and job.target.has("words")) or job.target.has("vectors"):
        return "plain"
    if job.target.has("dsp"):
        return "pairs" if narrow else "halves"
    return "thirds" if narrow else "plain"


def _gate(job: Job, name: str, layer: Dense, largest_sum: int, bounds: tuple[int, int]) -> Gate:
    assert layer.rescale
    passes = largest_sum * layer.rescale.factors.max() + 2 > bounds[1]
    rescaler = rescaler_of(job, layer.rescale, largest_sum, role=name)
    return Gate(rescaler, bounds if passes else None)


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
