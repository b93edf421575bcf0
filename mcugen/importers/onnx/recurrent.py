"""ONNX's LSTM, GRU and RNN. Each direction is a layer of its own."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mcugen.errors import McugenError
from mcugen.importers import moves
from mcugen.importers.builder import Fixed, Operand
from mcugen.importers.onnx.call import Call, Handler
from mcugen.importers.recurrent.layer import recurrent
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Gru, Lstm, Rnn
from mcugen.ir.ops.gate_curve import RELU, SIGMOID, TANH, Curve
from mcugen.ir.ops.recurrent import Recurrent

DIRECTIONS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}  # whether each runs backwards
# By name: the defaults of the alpha and beta that it takes, and the curve for them.
ACTIVATIONS: dict[str, tuple[tuple[float, ...], Callable[..., Curve]]] = {
    "affine": ((1.0, 0.0), lambda alpha, beta: Curve(gain=alpha, offset=beta)),
    "elu": ((1.0,), partial(Curve, "elu")),
    "hardsigmoid": ((0.2, 0.5), lambda alpha, beta: Curve(gain=alpha, offset=beta, low=0.0, high=1.0)),
    "leakyrelu": ((0.01,), partial(Curve, "leaky_relu")),
    "relu": ((), lambda: RELU),
    "sigmoid": ((), lambda: SIGMOID),
    "softplus": ((), partial(Curve, "softplus")),
    "softsign": ((), partial(Curve, "softsign")),
    "tanh": ((), lambda: TANH),
}
# The operator's fields for a direction's activations, with their defaults; and where each of its gates is in the file.
CURVES: dict[type[Recurrent], dict[str, str]] = {
    Lstm: {"gate_activation": "Sigmoid", "activation": "Tanh", "cell_activation": "Tanh"},
    Gru: {"gate_activation": "Sigmoid", "activation": "Tanh"},
    Rnn: {"activation": "Tanh"},
}
GATE_PLACES: dict[type[Recurrent], list[int]] = {Lstm: [0, 2, 3, 1], Gru: [0, 1, 2], Rnn: [0]}
INPUT_WEIGHT, HIDDEN_WEIGHT, BIASES, LENGTHS, FIRST_STATE, PEEPHOLES = 1, 2, 3, 4, 5, 7


def _curves(call: Call, kind: type[Recurrent], directions: int) -> list[dict[str, Any]]:
    defaults = list(CURVES[kind].values()) * directions
    names = [name.decode(errors="replace") for name in call.get("activations", [])] or defaults
    if len(names) < len(defaults):
        raise McugenError(f"it needs {len(defaults)} activations")
    if unknown := [name for name in names if name.lower() not in ACTIVATIONS]:
        raise McugenError(f"its activation {unknown[0]!r} is not supported")
    numbers = iter(call.get("activation_alpha", [])), iter(call.get("activation_beta", []))
    curves = (make(*map(next, numbers, usual)) for usual, make in (ACTIVATIONS[name.lower()] for name in names))
    return [{field: next(curves) for field in CURVES[kind]} for _ in range(directions)]


def _weights(call: Call, kind: type[Recurrent], direction: int, coupled: bool) -> dict[str, Any]:
    """With `coupled` gates, forget = 1 - input, which is the sigmoid of minus the input gate's sums."""

    def in_order(values: Array, places: list[int] = GATE_PLACES[kind]) -> Array:
        gates = values.astype(np.float32).reshape(len(places), -1, *values.shape[1:])[places]
        if coupled:
            gates[1] = -gates[0]
        return gates.reshape(values.shape)

    input_weight, hidden_weight = (in_order(call.constant(at)[direction]) for at in (INPUT_WEIGHT, HIDDEN_WEIGHT))
    both = call.constant(BIASES)[direction] if call.has(BIASES) else np.zeros(2 * len(input_weight))
    bias, hidden_bias = map(in_order, np.split(both, 2))
    fields = {"input_weight": input_weight, "hidden_weight": hidden_weight}
    if call.has(PEEPHOLES) and (peepholes := call.constant(PEEPHOLES)[direction]).any():
        fields["peepholes"] = in_order(peepholes, [0, 2, 1]).reshape(3, -1)
    return fields | ({"bias": bias, "hidden_bias": hidden_bias} if kind is Gru else {"bias": bias + hidden_bias})


def _layer(kind: type[Recurrent], call: Call) -> list[Operand]:
    builder, source = call.builder, call.value
    directions, time_axis = DIRECTIONS[call.choice("direction", *DIRECTIONS)], call.choice("layout", 0, 1)
    call.ignore("hidden_size", "output_sequence")
    steps, curves = source.shape[time_axis], _curves(call, kind, len(directions))
    lengths = call.tensor(LENGTHS) if call.has(LENGTHS) else Fixed(np.array(steps))
    if not isinstance(lengths, Fixed) or np.any(lengths.values != steps):
        raise McugenError(f"its sequences must all have {steps} steps: export it without sequence_lens or packing")
    if len(call.constant(INPUT_WEIGHT)) != len(directions):
        raise McugenError(f"it needs weights for {len(directions)} directions")
    fields: dict[str, Any] = {"steps": steps, "limit": call.get("clip")}
    if kind is Gru:
        fields["reset_after"] = bool(call.get("linear_before_reset", 0))
    coupled = kind is Lstm and bool(call.get("input_forget", 0))
    if coupled and any(each["gate_activation"] != SIGMOID for each in curves):
        raise McugenError("input_forget is supported with sigmoid gates only")
    results = []
    for direction, backwards in enumerate(directions):
        op = kind(**fields, **curves[direction], **_weights(call, kind, direction, coupled), backwards=backwards)
        zeros = Fixed(np.zeros((source.shape[1 - time_axis], op.units)))
        states = [
            moves.along(builder, call.tensor(at), time_axis, direction) if call.has(at) else zeros
            for at in range(FIRST_STATE, FIRST_STATE + op.state_count)
        ]
        every, last = recurrent(builder, op, source, time_axis, states)
        results.append([every, *last])
    by_result = zip(*results, strict=True)
    return [moves.stack(builder, parts, time_axis + (at == 0)) for at, parts in enumerate(by_result)]


HANDLERS: dict[str, Handler] = {"GRU": partial(_layer, Gru), "LSTM": partial(_layer, Lstm), "RNN": partial(_layer, Rnn)}
