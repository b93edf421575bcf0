"""Layers of arithmetic and attention for random graphs. Each takes a random.Random and a Builder."""

import math

import numpy as np

from mcugen.ir import ops
from tests.graphs import CURVES, POSITIVE_CURVES

MOST_PRODUCT = 1500  # elements


def _positive(builder):
    return builder.activation("sigmoid").clip(0.05).last


def curve(choose, builder):
    if (function := choose.choice(CURVES + POSITIVE_CURVES)) in POSITIVE_CURVES:
        _positive(builder)
    builder.activation(function, choose.choice([1.0, 3.0, -1.5, 0.3]))


def _partner(choose, builder):
    """A tensor that broadcasts against the last one."""
    shape = builder.shape()
    match choose.randrange(3):
        case 0:
            return builder.constant([choose.choice([1, size]) for size in shape]).last
        case 1:
            return builder.apply(ops.Least(choose.randrange(len(shape)))).last
        case _:
            return builder.activation("tanh").last


def pairwise(choose, builder):
    sources = [builder.last, _partner(choose, builder)][:: choose.choice([1, -1])]
    op = choose.choice([ops.Divide(), ops.Extremum(), ops.Extremum(False), ops.PRelu(), ops.SquaredDifference()])
    if isinstance(op, ops.Divide):
        builder.last = sources[1]
        _positive(builder)
        sources[1] = builder.activation(choose.choice(["identity", "negate"])).last
        if builder.quant() and not builder.real().all():
            op = ops.PRelu()
    elif op.keeps_quant:
        sources[1] = builder.activation("identity", source=sources[1], result=builder.quant(sources[0])).last
    builder.apply(op, *sources)


def reduction(choose, builder):
    builder.apply(choose.choice([ops.Sum, ops.Least])(choose.randrange(len(builder.shape()))))


def norm(choose, builder):
    gain, offset = builder.random.normal(0.5, 1, (2, builder.shape()[-1])).astype(np.float32)
    layer = ops.LayerNorm(gain, offset, choose.choice([1e-5, 1e-3]), choose.random() < 0.7)
    builder.apply(choose.choice([layer, layer, ops.L2Normalize()]))


def product(choose, builder):
    if len(builder.shape()) == 1:
        builder.reshape((1, *builder.shape()))
    first, (*stack, rows, depth) = builder.last, builder.shape()
    if choose.random() < 0.6 and math.prod(stack) * rows * rows <= MOST_PRODUCT:
        second = builder.activation("tanh").transpose((*range(len(stack)), len(stack) + 1, len(stack))).last
    else:
        columns = choose.randint(1, max(1, min(9, MOST_PRODUCT // (math.prod(stack) * max(rows, depth)))))
        second = builder.constant((*(choose.choice([1, size]) for size in stack), depth, columns)).last
    builder.apply(ops.MatMul(depth, choose.choice([1.0, 0.35])), first, second)


LAYERS = (curve, pairwise, pairwise, reduction, norm, product)


def arithmetic(choose, builder):
    choose.choice(LAYERS)(choose, builder)
