"""TFLite Micro's LSTM: its three products, and a whole step in assembly for CPUs with SMLAD.

A compiler spills so much of a unit's work that its code outgrows a cache of 1 KB.
"""

from dataclasses import dataclass

from mcugen.backend.epilogue import Rescaler
from mcugen.backend.kernels.gate_sums import GateScaling, GateSums, StraightRun, fixed_rescaler
from mcugen.backend.step import Job, Parameters, Routine
from mcugen.ir.numerics import Quant
from mcugen.ir.ops import Lstm
from mcugen.ir.ops.logistic import INPUT_BITS, RESULT_BITS

LARGEST_PRODUCT = 32768 * 32767
LONGEST = 1023  # units, and values: an instruction's constant reaches over so many words
MOST_STRAIGHT, LOOPED = 24, 16  # values
LOADS = {"int8": "ldrsb", "uint8": "ldrb", "int16": "ldrsh", "int32": "ldr"}


@dataclass(frozen=True)
class Micro(Parameters):
    kept: Rescaler  # forget * cell
    added: Rescaler  # input * new
    shown: Rescaler  # output * tanh(cell)
    added_may_saturate: bool
    extra_bits: int  # by which the cell is finer than a tanh's input
    hidden_bounds: tuple[int, int]


@dataclass(frozen=True)
class Sums:
    """A GateSums without its constants."""

    packing: str
    length: int
    looped: StraightRun | None
    iterations: int
    rest: StraightRun | None
    dtype: str
    gates: tuple[GateScaling, ...]
    bias_load: str | None
    bias_bytes: int


@dataclass(frozen=True)
class LstmStep(Parameters):
    units: int
    from_input: Sums
    from_hidden: Sums
    micro: Micro
    cell_bounds: tuple[int, int]
    dtype: str  # of the results; an int16 is less its zero point


def micro_of(job: Job, op: Lstm, result: Quant) -> Micro:
    kept, added, shown = (fixed_rescaler(job, each, LARGEST_PRODUCT) for each in op.micro_rescales(result))
    may_saturate = op.cell_bits >= RESULT_BITS - 1
    return Micro(kept, added, shown, may_saturate, op.cell_bits - INPUT_BITS, op.state_bounds(result))


def whole_step(job: Job, op: Lstm, sums: tuple[GateSums, GateSums], micro: Micro, in_output: bool) -> Routine | None:
    rescalers = [micro.kept, micro.added, micro.shown, *(gate.rescaler for each in sums for gate in each.gates)]
    are_fixed = all(map(_is_fixed, rescalers))
    are_small = all(each.packing == "pairs" and each.length <= LONGEST for each in sums)
    if not (are_fixed and are_small and job.target.has("unaligned") and job.stage.output.storage.itemsize == 1):
        return None
    dtype = job.stage.output.dtype if in_output else "int16"
    step = LstmStep(op.units, _bare(sums[0]), _bare(sums[1]), micro, op.cell_bounds, dtype)
    return Routine("lstm_step", step, helpers=("assembly",))  # its twin's bytes are counted


def _is_fixed(rescaler: Rescaler | None) -> bool:
    """Whether instructions can hold its factor, and adding half of its last step cannot overflow."""
    if not (rescaler and isinstance(rescaler.multiplier, int) and isinstance(rescaler.shift, int)):
        return False
    return rescaler.product == "long" and rescaler.multiplier >= 1 << 30 and rescaler.shift < 30


def _bare(sums: GateSums) -> Sums:
    looped = 4 if sums.dtype != "int16" else LOOPED * (sums.length > MOST_STRAIGHT)
    iterations, rest = divmod(sums.length, looped) if looped else (0, sums.length)
    runs = [StraightRun(count, None) if count else None for count in (looped, rest)]
    load, size = (LOADS[sums.bias.dtype], sums.bias.itemsize) if sums.bias else (None, 0)
    return Sums(sums.packing, sums.length, runs[0], iterations, runs[1], sums.dtype, sums.gates, load, size)
