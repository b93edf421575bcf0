"""A row for each operator: float uses of it on a builder whose last tensor is a map, one row high or several.

The tests beside this file run each row under every goal, precision and CPU, and check what the operator claims.
"""

import numpy as np

from mcugen.ir import ops
from mcugen.ir.numerics import Quant
from mcugen.ir.ops.arg_max import INDEX
from mcugen.ir.ops.gate_curve import RELU
from mcugen.ir.ops.spectrogram import mel_edges
from mcugen.ir.probe import ChannelSummary, Probe
from tests.graphs import HARD_SIGMOID, Builder

MAPS = {"signal": (1, 12, 4), "picture": (5, 4, 4)}


def _with_sibling(combine):
    return lambda b: combine(b, b.last, b.activation("tanh").last)


def _there_and_back(b):
    return b.add_node(ops.Quantize(), [b.last], Quant("int8", 0.02, 5)).apply(ops.Dequantize())


def _on_int16(op, result):
    return lambda b: (
        b.add_node(ops.Quantize(), [b.last], Quant("int16", 0.0003, 0))
        .add_node(op, [b.last], result)
        .apply(ops.Dequantize())
    )


def _pair(op):
    return _with_sibling(lambda b, first, second: b.apply(op, first, second))


def _positive(b):
    return b.activation("sigmoid").clip(0.1).last


def _attention(b):
    return b.apply(ops.MatMul(4, 0.5), b.last, b.transpose((0, 2, 1)).last)


def _norm(centers):
    return lambda b: b.apply(ops.LayerNorm(np.float32([2, -1, 0.5, 1]), np.float32([0, 1, -1, 0.2]), 1e-3, centers))


def _decision(b):
    """Nothing is unknown, and the first score leads, so that rounding changes no answer."""
    wide = Quant("int16", 0.001, 0)
    source = b.add_node(ops.Quantize(), [b.last], wide).last
    b.dense(3, source=b.apply(ops.Dequantize()).last).apply(ops.Affine(np.float32([0.1] * 3), np.float32([2, 0, 1])))
    tables = {"centers": np.zeros((3, 12), "int16"), "gains": np.ones((1, 12), "uint8")}
    probe = Probe(**tables, shift=8, limit=1 << 24, summary=ChannelSummary(4, False, 4))
    op = ops.Decide(sharpness=wide.scale, floor=-9000, probes=(probe,))
    return b.add_node(op, [b.add_node(ops.Quantize(), [b.last], wide).last, source], INDEX)


def _nearest(b):
    centers = np.random.default_rng(0).integers(-3000, 3000, (3, np.prod(b.shape())), "int16")
    return _on_int16(ops.Nearest(centers=centers, penalties=np.int32([0, 9999, 5])), Quant("int16", 0.01, 0))(b)


ONLY_FLOATS = {"power"}


def _of_signal(op):
    return lambda b: b.signal((1, op.frame + 2 * op.hop + 1, 2)).features(op)


EXAMPLES = {
    "arg_max": [lambda b: b.arg_max(), lambda b: b.arg_max(largest=False, last=True)],
    "decide": [_decision],
    "nearest": [_nearest],
    "divide": [lambda b: b.apply(ops.Divide(), b.last, _positive(b))],
    "extremum": [_pair(ops.Extremum()), _pair(ops.Extremum(largest=False))],
    "l2_normalize": [lambda b: b.apply(ops.L2Normalize())],
    "layer_norm": [_norm(True), _norm(False)],
    "least": [lambda b: b.apply(ops.Least(1))],
    "matmul": [_attention],
    "power": [lambda b: b.apply(ops.Power(), *(b.last, _positive(b))[::-1])],
    "prelu": [lambda b: b.apply(ops.PRelu(), b.last, b.constant((1, 1, 4)).last)],
    "squared_difference": [_pair(ops.SquaredDifference())],
    "sum": [lambda b: b.apply(ops.Sum(0)), lambda b: b.apply(ops.Sum(2))],
    "activation": [
        lambda b: b.activation("sigmoid"),
        lambda b: b.activation("leaky_relu"),
        lambda b: b.activation("gelu"),
    ],
    "add": [_with_sibling(lambda b, first, second: b.add(first, subtract=True, source=second))],
    "affine": [lambda b: b.apply(ops.Affine(np.float32([2, -1, 0.5, 1]), np.float32([0, 1, -1, 0.2])))],
    "average_pool": [lambda b: b.average_pool((2, 3), (1, 2), "same", count_padding=True)],
    "broadcast": [lambda b: b.max_pool((1, b.shape()[1])).apply(ops.Broadcast((b.shape()[0], 3, 4)))],
    "clip": [lambda b: b.clip(-0.5, 0.7)],
    "concat": [_with_sibling(lambda b, first, second: b.concat([first, second], axis=1))],
    "constant": [lambda b: b.add(b.last, source=b.constant((1, *b.shape()[1:])).last)],
    "conv": [lambda b: b.conv(3, (2, 3), padding="same"), lambda b: b.depthwise((1, 2))],
    "dense": [lambda b: b.dense(3)],
    "dequantize": [_there_and_back],
    "gather": [
        lambda b: b.gather(np.arange(b.shape()[0]).repeat(2), np.arange(b.shape()[1]).repeat(3)),
        lambda b: b.gather(np.pad(np.arange(b.shape()[0]), 1, "edge"), [3, 0, 2, 2, 1, 3, 0, 1], [1, 0, 3, 2]),
    ],
    "interleave": [lambda b: b.interleave((1, 2)), lambda b: b.interleave((2, 3), longer=(1, 2), crop=(1, 1))],
    "gru": [
        lambda b: b.recurrent("gru", 5, every_step=True),
        lambda b: b.recurrent("gru", 3, reset_after=False, backwards=True, gate_activation=HARD_SIGMOID),
    ],
    "lstm": [lambda b: b.recurrent("lstm", 6, every_step=True, backwards=True)],
    "max_pool": [lambda b: b.max_pool((2, 3), (1, 2), "same")],
    "micro_frontend": [lambda b: b.signal((1, 500, 1)).micro_frontend(hop=20).apply(ops.Dequantize())],
    "multiply": [_with_sibling(lambda b, first, second: b.multiply(first, source=second))],
    "pad": [lambda b: b.pad([(0, 0), (2, 1), (0, 1)], 0.25)],
    "quantize": [_there_and_back],
    "reshape": [lambda b: b.reshape((1, b.shape()[0] * b.shape()[1], 4))],
    "short_activation": [
        _on_int16(ops.ShortActivation("tanh"), Quant("int16", 2**-15, 0)),
        _on_int16(ops.ShortActivation("leaky_relu", -0.3), Quant("int8", 0.02, -100)),
        _on_int16(ops.ShortActivation("rsqrt"), Quant("int16", 0.001, 0)),
    ],
    "resize": [lambda b: b.resize(2 * b.shape()[0], 2 * b.shape()[1]), lambda b: b.resize(b.shape()[0], 7)],
    "rnn": [lambda b: b.recurrent("rnn", 7, activation=RELU)],
    "slice": [
        lambda b: b.slice([range(b.shape()[0]), range(1, 4), range(4)]),
        lambda b: b.slice([range(b.shape()[0] - 1, -1, -2), range(0, 4, 3), range(3, 0, -1)]),
    ],
    "softmax": [lambda b: b.softmax(), lambda b: b.apply(ops.Softmax(mask=np.indices(b.shape()).sum(axis=0) % 3 > 0))],
    "spectrogram": [
        _of_signal(ops.Spectrogram(frame=16, hop=5)),
        _of_signal(ops.Spectrogram(frame=50, hop=20, edges=mel_edges(6, 0, 4, 8), triangular=True, cepstra=4)),
        _of_signal(ops.Spectrogram(frame=32, hop=32, edges=(0.0, 0.1, 0.3, 0.5), centered=True)),
    ],
    "statistics": [_of_signal(ops.Statistics(frame=9, hop=4))],
    "trees": [lambda b: b.trees(), lambda b: b.trees(trees=5, width=1, aggregate="max")],
    "transpose": [lambda b: b.transpose((0, 2, 1))],
}


def start(shape):
    """A layer comes first, so that the operator reads the workspace, and a ring of rows where it can."""
    return Builder(shape, "float32").conv(4, (1, 3), padding="same")
