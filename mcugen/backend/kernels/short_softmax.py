"""TFLite Micro's softmax of int16."""

from dataclasses import dataclass

from mcugen.backend.epilogue import Rescaler, rescaler_of
from mcugen.backend.step import Job, Parameters, Step
from mcugen.backend.storage import Storage
from mcugen.ir.ops import Softmax, short_softmax
from mcugen.ir.ops.activation import KNOT_BITS
from mcugen.targets.cost import Cost, Work


@dataclass(frozen=True)
class Shares(Parameters):
    to_places: Rescaler
    powers: Storage
    reciprocals: Storage
    knot_bits: int = KNOT_BITS


def softmax_step(job: Job) -> Step:
    op, source = job.stage.op, job.stage.inputs[0].quant
    assert isinstance(op, Softmax) and source
    to_places = rescaler_of(job, short_softmax.to_places(source.scale * op.beta), short_softmax.LAST_PLACE)
    work = Work(load=5, load_run=4, store=2, wide_multiply=1, mac=2, alu=28, branch=3)
    tables = job.constant("powers", short_softmax.POWERS), job.constant("reciprocals", short_softmax.RECIPROCALS)
    parameters, cost = Shares(to_places, *tables), Cost(job.stage.output.size * work)
    return Step(job, "short_softmax", "softmax", parameters, cost, 200, 64, ("clamp",))
