"""TFLite's fused LSTM. Given a whole sequence it starts afresh on each call; given one step it keeps its state."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mcugen.errors import McugenError
from mcugen.importers.builder import Builder, Computed, Operand
from mcugen.importers.recurrent.layer import recurrent
from mcugen.importers.tflite import micro
from mcugen.importers.tflite.file import Operator, TensorInfo, TfliteFile
from mcugen.importers.tflite.operators import CLIPS, FUSED
from mcugen.ir.numerics import Array, Quant, Rescale
from mcugen.ir.ops import Lstm
from mcugen.ir.ops.gate_curve import TANH, Curve
from mcugen.ir.ops.recurrent import SUMS

KIND = "UNIDIRECTIONAL_SEQUENCE_LSTM"
# Its inputs. Each group of gates is in the operator's own order.
INPUT_WEIGHTS, HIDDEN_WEIGHTS, PEEPHOLES, BIASES = slice(1, 5), slice(5, 9), slice(9, 12), slice(12, 16)
PROJECTION, STATES, LAYER_NORM = slice(16, 18), slice(18, 20), slice(20, None)
ACTIVATIONS = {"NONE": Curve(), "TANH": TANH} | {name: Curve(low=op.low, high=op.high) for name, op in CLIPS.items()}
Infos = Sequence[TensorInfo | None]


def fused_lstm(file: TfliteFile, operator: Operator, builder: Builder, source: Operand) -> Computed:
    infos, options = [None if at < 0 else file.tensors[at] for at in operator.inputs], operator.options
    if any(infos[PROJECTION]) or any(infos[LAYER_NORM]) or options.DiagonalRecurrentTensors():
        raise McugenError("an LSTM with a projection, layer normalisation or diagonal weights is not supported")
    states = [file.tensors[at] for at in operator.inputs[STATES] if at >= 0]
    uses = [at for each in file.operators for at in (*each.inputs, *each.outputs) if at in operator.inputs[STATES]]
    if len(uses) != 2 or not all(state.is_variable for state in states) or not isinstance(source, Computed):
        raise McugenError("its states must be variables of its own, and its input no constant")
    activation = ACTIVATIONS.get(FUSED.get(options.FusedActivationFunction(), ""))
    if not activation:
        raise McugenError("its activation is not supported")
    time_axis, quant, result = (
        int(not options.TimeMajor()),
        builder.quants[source.name],
        file.tensors[operator.outputs[0]],
    )
    result.check()
    if quant is None and {info.dtype for info in (*states, result)} != {"float32"}:
        raise McugenError("its states and result must be float32, as its input is")
    op = Lstm(
        **(_integer_fields(infos, quant, result) if quant else _float_fields(infos)),
        steps=source.shape[time_axis],
        activation=activation,
        cell_activation=activation,
        cell_limit=options.CellClip() if options.CellClip() > 0 else None,
    )
    quants = [result.quant, op.state_quants(quant)[1]] if quant else [None, None]
    kept = [
        builder.state(info.name, np.full((source.shape[1 - time_axis], op.units), _zero(own), info.dtype), own)
        for info, own in zip(states, quants, strict=True)
        if op.steps == 1
    ]
    steps, last = recurrent(builder, op, source, time_axis, kept, quants)
    for state, value in zip(kept, last, strict=False):
        assert isinstance(value, Computed)
        builder.update(state, value)
    return steps


def _zero(quant: Quant | None) -> int:
    return quant.zero_point if quant else 0


def _float_fields(infos: Infos) -> dict[str, Any]:
    def joined(gates: Infos) -> Array:
        """Without an input gate, input = 1 - forget, which is the sigmoid of minus the forget gate's sums."""
        if not all(gates[1:]):
            raise McugenError("some of its weights are missing")
        for info in filter(None, gates):
            info.check_scaled()
        values = [info.fixed().values.astype(np.float32) for info in gates if info]
        return np.concatenate(values if gates[0] else [-values[0], *values])

    return {
        "input_weight": joined(infos[INPUT_WEIGHTS]),
        "hidden_weight": joined(infos[HIDDEN_WEIGHTS]),
        "bias": joined(infos[BIASES]),
        "peepholes": joined(infos[PEEPHOLES]).reshape(3, -1) if any(infos[PEEPHOLES]) else None,
    }


def _integer_fields(infos: Infos, source: Quant, result: TensorInfo) -> dict[str, Any]:
    inputs, hiddens, biases, (hidden, cell) = (
        [info for info in infos[part] if info] for part in (INPUT_WEIGHTS, HIDDEN_WEIGHTS, BIASES, STATES)
    )
    if any(infos[PEEPHOLES]) or len(inputs + hiddens + biases) < 3 * Lstm.gates:
        raise McugenError("an integer LSTM needs all four gates and no peepholes: export the float model")
    if not (hidden.quant and hidden.quant == result.quant and hidden.dtype == source.dtype != "uint8"):
        raise McugenError("its input, hidden state and result must be int8 or int16, and the last two of one scale")
    if cell.dtype != "int16" or not cell.quant:
        raise McugenError("its cell must be an int16 with one scale")
    if any(info.dtype != "int8" or not info.quant or info.quant.zero_point for info in inputs + hiddens):
        raise McugenError("each gate's weights must be int8, with one scale and a zero point of 0")
    if any(info.dtype != (bias_type := "int32" if source.dtype == "int8" else "int64") for info in biases):
        raise McugenError(f"its biases must be {bias_type}")
    return {
        "input_weight": np.concatenate([info.stored() for info in inputs]),
        "hidden_weight": np.concatenate([info.stored() for info in hiddens]),
        "bias": np.concatenate([info.stored() for info in biases]).astype(np.int64),
        "input_rescale": _rescale(source, inputs),
        "hidden_rescale": _rescale(hidden.quant, hiddens),
        "micro_scale": cell.quant.scale,
    }


def _rescale(source: Quant, weights: Sequence[TensorInfo]) -> Rescale:
    scales = np.concatenate([np.repeat(info.scales, info.shape[0]) for info in weights])
    rescale = micro.linear_rescale(source, scales, SUMS, len(scales))
    return micro.for_wide_sums(rescale) if source.dtype == "int16" else rescale
