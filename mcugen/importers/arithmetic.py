"""Arithmetic that both file formats have, in its cheapest form: one constant number makes it an activation."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from mcugen.importers import layers
from mcugen.importers.builder import Builder, Computed, Fixed, Operand
from mcugen.ir.ops import Activation, ArgMax, Divide, Extremum, Power, PRelu, Softmax
from mcugen.ir.ops.activation import Function
from mcugen.ir.ops.arg_max import INDEX

NAMED_POWERS: dict[float, Function] = {1: "identity", 2: "square", 0.5: "sqrt", -0.5: "rsqrt", -1: "reciprocal"}


def _with_number(builder: Builder, value: Operand, other: Operand) -> tuple[Computed, float] | None:
    """The value with the result's rank, where `other` is one number throughout and does not widen it."""
    if not (isinstance(value, Computed) and isinstance(other, Fixed) and np.all(other.values == other.values.flat[0])):
        return None
    if math.prod(np.broadcast_shapes(value.shape, other.shape)) != value.size:
        return None
    return builder.with_rank(value, len(other.shape)), float(other.values.flat[0])


def extremum(builder: Builder, largest: bool, first: Operand, second: Operand) -> Operand:
    if found := _with_number(builder, first, second) or _with_number(builder, second, first):
        return (layers.clip if largest else layers.ceiling)(builder, *found)
    if isinstance(first, Fixed) and isinstance(second, Fixed):
        return Fixed(Extremum(largest).forward([first.values, second.values]))
    return layers.combined(builder, Extremum(largest), first, second)


def divide(builder: Builder, first: Operand, second: Operand) -> Computed:
    if isinstance(second, Fixed) and not builder.result and second.values.all():
        return layers.arithmetic(builder, "multiply", first, Fixed(1 / second.values))
    if not builder.result and (found := _with_number(builder, second, first)) and found[1] == 1:
        return builder.apply(Activation("reciprocal"), found[0])
    return layers.combined(builder, Divide(), first, second)


def power(builder: Builder, base: Operand, exponent: Operand) -> Computed:
    if found := _with_number(builder, base, exponent):
        value, number = found
        op = Activation(NAMED_POWERS[number]) if number in NAMED_POWERS else Activation("power", number)
        source, result = builder.quants[value.name], builder.result
        return builder.apply(op.tabulated(source, result) if source and result else op, value)
    if isinstance(base, Fixed) and not builder.result and np.all(base.values > 0):
        scaled = layers.arithmetic(builder, "multiply", exponent, Fixed(np.log(base.values.astype(np.float64))))
        return builder.apply(Activation("exp"), scaled)
    return layers.combined(builder, Power(), base, exponent)


def prelu(builder: Builder, value: Operand, slopes: Operand) -> Computed:
    if not builder.result and (found := _with_number(builder, value, slopes)):
        return builder.apply(Activation("leaky_relu", found[1]), found[0])
    return layers.combined(builder, PRelu(), value, slopes)


def logarithm(builder: Builder, value: Computed) -> Computed:
    """Of floats. A softmax's is worked out from its input, where no share has been rounded to 0."""
    node = builder.nodes.get(value.name)
    if node and isinstance(node.op, Softmax) and not node.op.log:
        return replace(value, name=builder.emit(replace(node.op, log=True), *node.inputs))
    return builder.apply(Activation("log"), value)


def arg_max(builder: Builder, op: ArgMax, value: Computed, axis: int, *, keep: bool) -> Computed:
    result, builder.result = builder.result, INDEX
    indices = layers.along(builder, op, value, axis)
    builder.result = result
    return indices if keep else layers.squeeze(builder, indices, [axis])


def total(builder: Builder, tensors: Iterable[Operand]) -> Operand:
    """The sum of any number of tensors, of which at least one is computed."""
    result, *others = sorted(tensors, key=lambda tensor: isinstance(tensor, Fixed))
    for other in others:
        result = layers.arithmetic(builder, "add", result, other)
    return result
