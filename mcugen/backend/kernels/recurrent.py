"""LSTM, GRU and simple recurrent layers: a loop over the steps, and within it one over the units.

All of a unit's gates are summed and finished together, so no more than the states is kept in RAM.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mcugen.backend.epilogue import Epilogue, Rescaler, rescaler_of
from mcugen.backend.floats import float_function
from mcugen.backend.kernels.gate_sums import QUAD, SATURATE, GateSums, gate_sums
from mcugen.backend.kernels.micro_lstm import Micro, micro_of, whole_step
from mcugen.backend.step import Helper, Job, Kernel, Parameters, Routine, Step
from mcugen.backend.storage import Storage, View
from mcugen.ir.numerics import Array, Quant, Rescale
from mcugen.ir.ops import Clip, Gru, Lstm
from mcugen.ir.ops.gate_curve import SIGMOID, TANH, Curve
from mcugen.ir.ops.logistic import LOGISTIC_KNOTS, MIDDLE_KNOT
from mcugen.ir.ops.recurrent import Recurrent, change_of_scale
from mcugen.targets.cost import Cost, Work

FEWEST_TRIMMED = 12  # features
KNOT_REACH = 384  # of three times any int16, in steps of 256
INTEGER_GATE, FLOAT_GATE = Work(load=2, load_run=1, mac=1, alu=16, spill=3), Work(float_mac=10, alu=10, call=0.5)
WIDE_KNOTS = np.pad(LOGISTIC_KNOTS, (KNOT_REACH - MIDDLE_KNOT, KNOT_REACH - MIDDLE_KNOT - 1), "edge")
COPY = Work(load=1, load_run=1, store=1, alu=3, branch=1)


@dataclass(frozen=True)
class Knots(Parameters):
    """A table that layers share."""

    dtype: str
    values: tuple[int, ...]

    def stored(self, name: str) -> Storage:
        return Storage.constant(name, np.array(self.values, self.dtype))


def _table(values: Array, symbol: str) -> Routine:
    return Routine("knots", Knots(values.dtype.name, tuple(values.tolist())), values.nbytes, symbol=symbol)


@dataclass(frozen=True)
class CurveForm(Parameters):
    curve: Curve
    function: Routine | None = None  # of floats
    knots: Routine | None = None  # of integers, unless it only clips


@dataclass(frozen=True)
class Recurrence(Parameters):
    op: Recurrent
    # For each pass over the units. There are two where a reset gate comes before the new values' weights.
    from_input: tuple[GateSums, ...]
    from_hidden: tuple[GateSums, ...]
    curves: tuple[Routine, ...]  # in the order of the operator's
    starts: tuple[Epilogue, ...]  # from each given state
    ends: tuple[Epilogue, ...]  # to each result
    in_output: bool  # a step's results are its next hidden state, and need no other place
    trims: bool  # the zeros at either end of a step's input are left out, and the rest is read in place
    four_bytes: Routine | None
    saturate: Routine | None  # to 16 bits
    gated: Routine | None
    micro: Micro | None
    assembly: Routine | None  # for a whole step
    peepholes: Storage | None
    limit: Routine | None  # these two are for floats
    cell_limit: Routine | None

    @property
    def helpers(self) -> tuple[Helper, ...]:
        return ("clamp", "skip_zeros") if self.trims else ("clamp",) if self.op.input_rescale else ()


def offer(job: Job) -> Iterator[Step]:
    op, (source, *given), results = job.stage.op, job.stage.inputs, job.stage.outputs
    assert isinstance(op, Recurrent)
    result = results[0].quant
    inner: list[Quant | None] = [*op.state_quants(result)] if result else [None] * op.state_count
    parts = [[0, 1], [2]] if isinstance(op, Gru) and not op.reset_after else [list(range(op.gates))]
    first, second = op.layers
    passes = list(zip(("", "new_"), parts, strict=False))
    skips = bool(source.quant and source.centered_range[0] == 0 and not job.options.constant_time)
    trims = skips and job.target.has("words") and source.storage.itemsize == 1
    trims &= source.channels >= FEWEST_TRIMMED and source.channels % QUAD == 0
    from_input = tuple(gate_sums(job, f"{role}input", first, source.quant, gates, trims) for role, gates in passes)
    from_hidden = tuple(gate_sums(job, f"{role}hidden", second, inner[0], gates, False) for role, gates in passes)
    in_output, micro, assembly = op.every_step and inner[0] == result, None, None
    if isinstance(op, Lstm) and op.micro_scale and result:
        micro = micro_of(job, op, result)
        assembly = whole_step(job, op, (from_input[0], from_hidden[0]), micro, in_output)
    peepholes = op.peepholes if isinstance(op, Lstm) else None
    limits = op.limit, op.cell_limit if isinstance(op, Lstm) else None
    parameters = Recurrence(
        op,
        from_input,
        from_hidden,
        tuple(_curve(job, curve, bool(result)) for curve in op.curves[: 1 if op.gates == 1 else None]),
        tuple(_start(job, op, view, own) for view, own in zip(given, inner, strict=False)),
        tuple(_end(job, op, own, view) for view, own in zip(results, inner, strict=False)),
        in_output,
        trims,
        Routine("four_bytes") if trims else None,
        SATURATE if result else None,
        Routine("gated", code_bytes=12) if result and not micro and op.gates > 1 else None,
        micro,
        assembly,
        None if peepholes is None else job.constant("peepholes", peepholes.astype(np.float32)),
        *(float_function(job.target, Clip(-most, most)) if most and not result else None for most in limits),
    )
    yield _step(job, parameters)


def _step(job: Job, parameters: Recurrence) -> Step:
    op, source = parameters.op, job.stage.inputs[0]
    sums, steps = (*parameters.from_input, *parameters.from_hidden), source.size // source.channels
    per_unit = sum((each.work for each in sums), (op.gates + 1) * (INTEGER_GATE if source.quant else FLOAT_GATE))
    work = steps * (op.units * per_unit + (source.channels + 2 * op.units) * COPY)
    loop_bytes = sum(each.code_bytes for each in sums) + 80 * (op.gates + 1)
    loop_bytes += 70 * len(sums) * op.gates * (bool(source.quant) and not job.target.has("wide_multiply"))
    weight_bytes = sum(each.weights.bytes for each in sums)
    dtype = "int16" if source.quant else "float32"
    widens = bool(source.quant and not parameters.trims)
    scratch = [
        ("values", dtype, max(each.length for each in parameters.from_input) * widens),
        ("hidden", dtype, max(each.length for each in parameters.from_hidden)),
        ("next", dtype, op.units * (not parameters.in_output)),
        ("cell", "int32" if source.quant and not parameters.micro else dtype, op.units * isinstance(op, Lstm)),
        ("updates", "int32" if source.quant else dtype, op.units * (len(sums) > 2)),
        ("recalled", dtype, sums[-1].length * (len(sums) > 2)),
    ]
    return Step(
        job,
        "recurrent",
        f"recurrent {sums[0].packing}, {sums[-1].packing}",
        parameters,
        Cost(
            work,
            loop_bytes,
            steps * weight_bytes,
            weight_bytes,
            1 if source.quant and sums[-1].packing == "plain" else 4,
        ),
        code_bytes=loop_bytes + (280 if source.quant else 440) + 90 * (len(parameters.starts) + len(parameters.ends)),
        stack=200,
        scratch=tuple(Storage(*part) for part in scratch if part[2]),
        skips=parameters.trims,
    )


def _curve(job: Job, curve: Curve, is_integer: bool) -> Routine:
    if not is_integer:
        function = None if curve.function == "identity" else float_function(job.target, curve.activation)
        if function and curve == Curve(curve.function, curve.slope):
            return function
        return Routine("gate_curve", CurveForm(curve, function), 40)
    if curve in (SIGMOID, TANH):
        form = CurveForm(curve, knots=_table(WIDE_KNOTS, "logistic_knots"))
        return Routine("fixed_logistic", form, 0, ("assembly",), f"fixed_{curve.function}")
    form = CurveForm(curve, knots=_table(curve.knots, "curve_knots") if curve.has_table else None)
    return Routine("fixed_curve", form, 80 if curve.is_clip else 200 + job.target.code.division_bytes, ("clamp",))


def _rescaler(job: Job, rescale: Rescale, largest: int) -> Rescaler | None:
    return None if rescale.factors[0] == 1 else rescaler_of(job, rescale, largest)


def _start(job: Job, op: Recurrent, given: View, own: Quant | None) -> Epilogue:
    if not (given.quant and own):
        return Epilogue("float32")
    rescaler = _rescaler(job, change_of_scale(given.quant, own), max(map(abs, given.centered_range)))
    return Epilogue("int32" if own.dtype == "int32" else "int16", rescaler, 0, *op.state_bounds(own))


def _end(job: Job, op: Recurrent, own: Quant | None, result: View) -> Epilogue:
    if not (own and result.quant):
        return Epilogue("float32")
    rescaler = _rescaler(job, change_of_scale(own, result.quant), max(map(abs, op.state_bounds(own))))
    low, high = result.centered_range
    return Epilogue(result.dtype, rescaler, result.zero, result.zero + low, result.zero + high)


KERNEL = Kernel("recurrent", (Recurrent,), offer, epilogue=False)
