"""Cycles for each element of int8 operators, on a small and a large shape, beside what their arithmetic needs.

Run from the project's top: python -m benchmarks.operators [WORD...], where words pick rows. All figures are emulated.
What the arithmetic needs is its count of work for one result, without loops or addresses, at the CPU's timings.
"""

import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mcugen.ir import ops
from mcugen.ir.graph import Graph, Node
from mcugen.ir.numerics import Quant
from mcugen.ir.op import Op
from mcugen.ir.ops import Broadcast, Interleave
from mcugen.targets.cost import Cost, Work
from mcugen.targets.cpus import find_cpu
from tests.graphs import Builder
from tests.support import measure

CPUS = ("cortex-m0", "cortex-m4")
MAPS = ((6, 6, 4), (24, 24, 16))
COPY = Work(load=1, store=1)
BILINEAR = Work(load=4, mac=4, alu=3, store=1)


class Row(NamedTuple):
    build: Callable[[Builder], Builder]
    needs: Work
    shapes: tuple[tuple[int, ...], ...] = MAPS
    layer: str | None = None  # the one that is timed, if not all


def _nearest(net: Builder) -> Builder:
    return net.gather(*(np.arange(2 * size) // 2 for size in net.shape()[:2]))


def _bilinear(net: Builder) -> Builder:
    return net.resize(*(2 * size for size in net.shape()[:2]))


def _transposed(net: Builder) -> Builder:
    """As an import with a stride of 2 has it."""
    source, (height, width, channels), parts = net.last, net.shape(), []
    corners = ((0, 0), (0, 1), (1, 0), (1, 1))
    for down, across in corners:
        net.conv(channels, (2 - down, 2 - across), padding=(1 - down, 0, 1 - across, 0), source=source)
        parts.append(net.last)
        net.quants[net.last] = net.quant(parts[0])
        net.nodes[-1] = Node.of(net.last, net.nodes[-1].op, [source], net.quant())
    return net.apply(Interleave((2 * height, 2 * width), (2, 2), corners, ((1, 1),) * 4), *parts)


def _against_constant(op: Op) -> Callable[[Builder], Builder]:
    def build(net: Builder) -> Builder:
        source, shape = net.last, (1, 1, net.shape()[-1])
        values = np.arange(20, 20 + shape[-1], dtype=np.int8).reshape(shape)
        net.add_node(ops.Constant(values), [], net.quant() if op.keeps_quant else Quant("int8", 0.01, 0))
        return net.apply(op, source, net.last)

    return build


def _layer_norm(net: Builder) -> Builder:
    return net.apply(ops.LayerNorm(*net.random.normal(1, 0.3, (2, net.shape()[-1])).astype(np.float32)))


def _attention(net: Builder) -> Builder:
    return net.apply(ops.MatMul(DEPTH), net.last, net.transpose((0, 2, 1)).last)


def _recurrent(kind: str, gates: int) -> Row:
    """For one unit in one step, with as many features as units."""
    needs = gates * (2 * DEPTH * Work(load=0.5, mac=1) + 2 * RESCALE + Work(load=2, mac=1, alu=6))
    steps = ((1, 4, DEPTH), (1, 64, DEPTH))
    if kind == "fused":
        return Row(lambda net: net.micro_lstm(DEPTH, every_step=True), needs, steps)
    return Row(lambda net: net.recurrent(kind, DEPTH, every_step=True), needs, steps)


DEPTH = 16
RESCALE = Work(wide_multiply=1, alu=5)  # with its rounding and clamp
PAIR, ROWS_OF_DEPTH = COPY + Work(load=1, alu=2), ((2, 4, DEPTH), (2, 32, DEPTH))
NORMED = ((1, 8, 16), (1, 32, 128))
ROWS = {
    "GELU, or any function": Row(lambda net: net.activation("gelu"), COPY + Work(load=1)),
    "maximum": Row(_against_constant(ops.Extremum()), PAIR),
    "PReLU": Row(_against_constant(ops.PRelu()), PAIR + RESCALE + Work(alu=2)),
    "squared difference": Row(_against_constant(ops.SquaredDifference()), PAIR + 2 * RESCALE + Work(alu=2)),
    "division": Row(_against_constant(ops.Divide()), PAIR + RESCALE + Work(load=2, wide_multiply=1, alu=4)),
    "sum of 16": Row(lambda net: net.apply(ops.Sum(2)), DEPTH * Work(load=1, alu=1) + RESCALE, ROWS_OF_DEPTH),
    "least of 16": Row(lambda net: net.apply(ops.Least(2)), DEPTH * Work(load=1, alu=2), ROWS_OF_DEPTH),
    "arg max of 16": Row(lambda net: net.arg_max(), DEPTH * Work(load=1, alu=3), ROWS_OF_DEPTH),
    "product, 16 deep": Row(_attention, DEPTH * Work(load=1.25, mac=1) + RESCALE, ROWS_OF_DEPTH),
    "layer norm": Row(_layer_norm, COPY + Work(load=3, mac=3, alu=6), NORMED),
    "L2 normalisation": Row(lambda net: net.apply(ops.L2Normalize()), COPY + Work(load=1, mac=1) + RESCALE, NORMED),
    "LSTM of TFLite, 16 units": _recurrent("fused", 4),
    "LSTM, 16 units": _recurrent("lstm", 4),
    "GRU, 16 units": _recurrent("gru", 3),
    "RNN, 16 units": _recurrent("rnn", 1),
    "softmax": Row(lambda net: net.softmax(), COPY + Work(load=4, alu=6) + RESCALE, NORMED),
    "slice, every other pixel": Row(
        lambda net: net.slice([range(0, size, step) for size, step in zip(net.shape(), (2, 2, 1), strict=True)]), COPY
    ),
    "concatenate": Row(lambda net: net.concat([net.last, net.last]), COPY),
    "pad": Row(lambda net: net.pad([(1, 1), (1, 1), (0, 0)]), COPY),
    "pad, mirrored": Row(lambda net: net.gather(*(np.pad(range(n), 2, "reflect") for n in net.shape()[:2])), COPY),
    "tile": Row(lambda net: net.reshape((*net.shape(), 1)).apply(Broadcast((*net.shape()[:3], 2))), COPY),
    "resize, nearest": Row(_nearest, COPY),
    "resize, bilinear by 2": Row(_bilinear, BILINEAR),
    "resize, bilinear by 1.7": Row(lambda net: net.resize(*(int(1.7 * n) for n in net.shape()[:2])), BILINEAR),
    "interleave": Row(
        lambda net: net.apply(Interleave(tuple(2 * n for n in net.shape()[:2]), (2, 2), ((0, 0),), ((2, 2),))), COPY
    ),
    "pad, between layers": Row(lambda net: net.clip().pad([(1, 1), (1, 1), (0, 0)]).clip(0, 1), COPY, layer="pad1"),
    "resize, nearest, between layers": Row(lambda net: _nearest(net.clip()).clip(0, 1), COPY, layer="gather1"),
    "resize, bilinear, between layers": Row(lambda net: _bilinear(net.clip()).clip(0, 1), BILINEAR, layer="resize1"),
    "transposed convolution 3x3, 16 channels": Row(_transposed, 36 * Work(mac=1, load=0.5), ((3, 3, 16), (16, 16, 16))),
    "transpose": Row(lambda net: net.transpose((2, 0, 1)), COPY),
}


def _cycles(graph: Graph, cpu: str, layer: str | None) -> int:
    found = measure(graph, cpu)
    return found.layers[layer] if layer else found.cycles


def main() -> None:
    print(f"{'':56}" + "".join(f"{cpu:>12}{'needs':>8}" for cpu in CPUS))
    for name, row in ROWS.items():
        for shape in row.shapes if all(word in name for word in sys.argv[1:]) else ():
            graph = row.build(Builder(shape)).graph()
            figures = (
                f"{_cycles(graph, cpu, row.layer) / graph.size(graph.output):12.1f}"
                f"{find_cpu(cpu).cycles(Cost(row.needs)):8.1f}"
                for cpu in CPUS
            )
            print(f"{name + ', ' + 'x'.join(map(str, shape)):56}" + "".join(figures))


if __name__ == "__main__":
    main()
