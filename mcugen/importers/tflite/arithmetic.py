"""TFLite's arithmetic beyond sums and products, its further reductions, and the product of two tensors."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from mcugen.errors import McugenError
from mcugen.importers import arithmetic, layers, products
from mcugen.importers.builder import Computed, Fixed, Operand
from mcugen.importers.tflite import micro
from mcugen.importers.tflite.operators import Call
from mcugen.ir.numerics import Array, Quant, Rescale, round_away
from mcugen.ir.ops import Activation, ArgMax, Dense, L2Normalize, Least, ShortActivation, SquaredDifference, Sum
from mcugen.ir.ops.activation import Function, table_inputs
from mcugen.ir.ops.short_activation import reciprocal_roots

FUNCTIONS: dict[str, Function] = {
    "ABS": "abs", "EXP": "exp", "NEG": "negate", "RSQRT": "rsqrt", "SQRT": "sqrt", "SQUARE": "square",
}  # fmt: skip
REAL_OPERANDS: dict[str, int | None] = {"ADD_N": None, "BATCH_MATMUL": 2, "POW": 2, "SQUARED_DIFFERENCE": 2}
GIVE_INDICES = {"ARG_MAX", "ARG_MIN"}
TAKE_INT16 = {*GIVE_INDICES, "ABS", "RSQRT", "BATCH_MATMUL", "GELU", "PRELU", "REDUCE_MIN", "SQUARED_DIFFERENCE", "SUM"}
SHORT_FORMS = {"abs": ShortActivation("leaky_relu", -1.0), "rsqrt": ShortActivation("rsqrt")}


def _steps(op: Activation, source: Quant, result: Quant) -> Array | None:
    """TFLite Micro's results for int8, less their zero point, where it does not round to the nearest."""
    steps = source.center(table_inputs(source))
    if op.function == "abs":
        return np.asarray(Rescale.of(source.scale / result.scale, "twice").apply(np.abs(steps)[None])[0])
    if op.function == "elu":
        real = source.dequantize(table_inputs(source))
        power = np.exp(np.minimum(real, 0), dtype=np.float64).astype(np.float32)
        return round_away(np.where(real < 0, power - 1, real) * (1 / np.float32(result.scale)))
    if op.function == "rsqrt":
        return reciprocal_roots(steps, source, result)
    return None


def _function(op: Activation, call: Call) -> Computed:
    if call.quants and call.quants[0].dtype == "int16" and op.function in SHORT_FORMS:
        op = SHORT_FORMS[op.function]
    elif call.quants:
        source, result = call.quants
        steps = _steps(op, source, result) if source.dtype == "int8" else None
        op = (
            op.tabulated(source, result)
            if steps is None
            else replace(op, table=result.saturate(steps + result.zero_point))
        )
    return call.builder.apply(op, call.value)


def _log(call: Call) -> Computed:
    return _function(Activation("log"), call) if call.quants else arithmetic.logarithm(call.builder, call.value)


def _extremum(largest: bool, call: Call) -> Operand:
    if call.builder.result and len({info.quant for info in (*call.infos, call.output) if info}) > 1:
        raise McugenError("its input and result must have the same scale and zero point")
    return arithmetic.extremum(call.builder, largest, call.tensor(0), call.tensor(1))


def _reduce(op: Sum | Least, call: Call) -> Computed:
    if op.keeps_quant and call.quants and call.quants[0] != call.quants[1]:
        raise McugenError("its input and result must have the same scale and zero point")
    return layers.reduce(call.builder, call.value, call.integers(1), keep=bool(call.option("KeepDims")), op=op)


def _index_of_best(largest: bool, call: Call) -> Computed:
    (axis,) = call.integers(1)
    return arithmetic.arg_max(call.builder, ArgMax(largest), call.value, axis, keep=False)


def _add_all(call: Call) -> Operand:
    if call.builder.result:
        raise McugenError("it is supported in float models only")
    return arithmetic.total(call.builder, call.tensors)


def _batch_matmul(call: Call) -> Computed:
    first, second = (
        products.flipped(call.builder, tensor) if call.option(option) else tensor
        for tensor, option in zip(call.tensors, ("AdjX", "AdjY"), strict=True)
    )
    (source, weights), result = (info and info.quant for info in call.infos), call.builder.result
    if not (source and weights and result):
        return products.matmul(call.builder, first, second)
    is_dense = (
        isinstance(second, Fixed) and len(second.shape) == 2 and (weights.dtype, weights.zero_point) == ("int8", 0)
    )
    rescale = micro.linear_rescale(source, np.array(weights.scale), result, second.shape[-1] if is_dense else 1)
    rescale = micro.for_wide_sums(rescale) if source.dtype == "int16" else rescale
    if not (is_dense and isinstance(first, Computed) and isinstance(second, Fixed)):
        return products.matmul(call.builder, first, second, factor=rescale)
    weight = np.ascontiguousarray(weights.quantize(second.values).T)
    op = Dense(weight=weight, bias=np.zeros(len(weight), np.int64), rescale=rescale)
    return layers.dense(call.builder, op, first)


HANDLERS: dict[str, Callable[[Call], Operand]] = {
    "ADD_N": _add_all,
    "ARG_MAX": partial(_index_of_best, True),
    "ARG_MIN": partial(_index_of_best, False),
    "BATCH_MATMUL": _batch_matmul,
    "DIV": lambda call: call.fused(arithmetic.divide(call.builder, call.tensor(0), call.tensor(1))),
    "ELU": partial(_function, Activation("elu", 1.0)),
    "GELU": lambda call: _function(Activation("gelu_tanh" if call.option("Approximate") else "gelu"), call),
    "L2_NORMALIZATION": lambda call: call.fused(layers.along(call.builder, L2Normalize(), call.value, -1)),
    "LOG": _log,
    "MAXIMUM": partial(_extremum, True),
    "MINIMUM": partial(_extremum, False),
    "POW": lambda call: arithmetic.power(call.builder, call.tensor(0), call.tensor(1)),
    "PRELU": lambda call: arithmetic.prelu(call.builder, call.tensor(0), call.tensor(1)),
    "REDUCE_MIN": partial(_reduce, Least()),
    "SQUARED_DIFFERENCE": lambda call: layers.combined(call.builder, SquaredDifference(), *call.tensors),
    "SUM": partial(_reduce, Sum()),
    **{name: partial(_function, Activation(function)) for name, function in FUNCTIONS.items()},
}
