"""TFLite Micro's activations and softmax of int16."""

from collections.abc import Iterator
from dataclasses import dataclass

from mcugen.backend.epilogue import Rescaler, rescaler_of
from mcugen.backend.step import EACH_ROW, Job, Kernel, Parameters, Step
from mcugen.backend.storage import Storage
from mcugen.ir.ops import ShortActivation, Softmax, logistic, short_softmax
from mcugen.ir.ops.activation import KNOT_BITS
from mcugen.ir.ops.short_activation import STRAIGHT
from mcugen.targets.cost import Cost, Work

INTERPOLATION = Work(load=2, load_run=1, mac=1, alu=8)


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
class Shares(Parameters):
    to_places: Rescaler
    powers: Storage
    reciprocals: Storage
    knot_bits: int = KNOT_BITS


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
    else:
        knots = job.constant("knots", logistic.LOGISTIC_KNOTS)
        parameters = Curved(*op.to_thirds(source.quant), knots, logistic.MIDDLE_KNOT, op.function == "tanh")
        template, work = "short_curve", INTERPOLATION + Work(mac=1, alu=8)
    cost = Cost(result.size * (work + Work(load=1, load_run=1, store=1, branch=1)))
    yield Step(job, template, template, parameters, cost, 120, 40, ("clamp",), reach=EACH_ROW)


def softmax_step(job: Job) -> Step:
    op, source = job.stage.op, job.stage.inputs[0].quant
    assert isinstance(op, Softmax) and source
    to_places = rescaler_of(job, short_softmax.to_places(source.scale * op.beta), short_softmax.LAST_PLACE)
    work = INTERPOLATION + Work(load=3, load_run=3, store=2, wide_multiply=1, mac=1, alu=20, branch=3)
    tables = job.constant("powers", short_softmax.POWERS), job.constant("reciprocals", short_softmax.RECIPROCALS)
    parameters, cost = Shares(to_places, *tables), Cost(job.stage.output.size * work)
    return Step(job, "short_softmax", "softmax", parameters, cost, 200, 64, ("clamp",))


KERNEL = Kernel("short", (ShortActivation,), offer, epilogue=False)
