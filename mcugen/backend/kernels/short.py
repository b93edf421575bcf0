"""TFLite Micro's activations of int16."""

from collections.abc import Iterator
from dataclasses import dataclass

from mcugen.backend.epilogue import Rescaler, rescaler_of
from mcugen.backend.kernels.normalize import ROOT, ROW
from mcugen.backend.step import EACH_ROW, Job, Kernel, Parameters, Routine, Step
from mcugen.backend.storage import Storage
from mcugen.ir.ops import ShortActivation, logistic
from mcugen.ir.ops.short_activation import ROOT_BITS, STRAIGHT, root_rescale
from mcugen.targets.cost import Cost, Work


@dataclass(frozen=True)
class Straight(Parameters):
    above: Rescaler
    below: Rescaler | None  # None: as above
    mirrors: bool  # its slope below zero is negative


@dataclass(frozen=True)
class Curved(Parameters):
    factor: int
    shift: int
    knots: Storage
    middle: int  # the knot at 0
    is_tanh: bool


@dataclass(frozen=True)
class Root(Parameters):
    to_result: Rescaler
    root: Routine = ROOT
    root_bits: int = ROOT_BITS


def offer(job: Job) -> Iterator[Step]:
    op, source, result = job.stage.op, job.stage.inputs[0], job.stage.output
    assert isinstance(op, ShortActivation) and source.quant and result.quant
    parameters: Parameters
    if op.function in STRAIGHT:
        largest = max(map(abs, source.centered_range))
        above, below = (rescaler_of(job, rescale, largest) for rescale in op.rescales(source.quant, result.quant))
        is_leaky = op.function == "leaky_relu"
        template, parameters = "requantize", Straight(above, below if is_leaky else None, is_leaky and op.slope < 0)
        work = Work(wide_multiply=1, alu=10)
    elif op.function == "rsqrt":
        to_result = rescaler_of(job, root_rescale(source.quant, result.quant), 1 << ROOT_BITS)
        template, parameters, work = "short_root", Root(to_result), ROW
    else:
        knots = job.constant("knots", logistic.LOGISTIC_KNOTS)
        parameters = Curved(*op.to_thirds(source.quant), knots, logistic.MIDDLE_KNOT, op.function == "tanh")
        template, work = "short_curve", Work(load=2, load_run=1, mac=2, alu=16)
    cost = Cost(result.size * (work + Work(load=1, load_run=1, store=1, branch=1)))
    yield Step(job, template, template, parameters, cost, 120, 40, ("clamp",), reach=EACH_ROW)


KERNEL = Kernel("short", (ShortActivation,), offer, epilogue=False)
