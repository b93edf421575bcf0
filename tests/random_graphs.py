"""Random graphs of every operator. `choose` is a random.Random, so Hypothesis or a seed can drive it."""

import math
import random
from dataclasses import dataclass, replace
from functools import partial
from unittest import mock

import numpy as np

from mcugen.backend.plan.offers import offers
from mcugen.ir import ops
from mcugen.ir.graph import Graph, InputScaling
from mcugen.ir.numerics import Quant
from mcugen.ir.ops import Broadcast
from mcugen.ir.ops.micro_frontend import FEATURES, FRAME
from mcugen.ir.ops.spectrogram import transform_size
from mcugen.ir.ops.statistics import STATISTICS
from mcugen.runners.runner import Build
from mcugen.targets.cpus import CPUS
from mcugen.toolchain.compilers import LEVELS
from tests.graphs import (
    FUNCTIONS,
    GATE_CURVES,
    HARD_SIGMOID,
    PRECISIONS,
    RESCALE_STYLES,
    ROUNDINGS,
    WEIGHT_STYLES,
    Builder,
)
from tests.random_arithmetic import arithmetic
from tests.support import assert_code_exact, generate

MOST_ELEMENTS, MOST_WEIGHTS = 1500, 6000  # so that every graph fits a simulated AVR


def _count(choose, most):
    """Mostly around the small multiples of 4 where tiles end."""
    return choose.randint(1, max(1, min(most, choose.choice([5, 9, 17, 33, most]))))


def _sometimes(choose, share=0.25):
    return choose.randrange(100) >= 100 * (1 - share)


def _numbers(choose):
    return {
        "weights": choose.choice(("random",) * 5 + WEIGHT_STYLES),
        "rescale": choose.choice(("lively",) * 3 + RESCALE_STYLES),
        "rounding": choose.choice(ROUNDINGS),
        "relu": _sometimes(choose, 0.5),
    }


def _window(choose, shape, dilate=True):
    """Size, stride, padding and dilation, of which every placement touches the map."""
    size = [choose.choice([3, 1, 2, 3, 5, 4, 7]) for _ in range(2)]
    size = [1 if shape[0] == 1 else size[0], size[1] if _sometimes(choose) else size[0]]
    stride = [choose.choice([1, 1, 1, 2, 2, 3])] * 2 if _sometimes(choose, 0.8) else [1, 2]
    dilation = [2 if dilate and min(shape[:2]) > 2 and _sometimes(choose, 0.12) else 1] * 2
    spans = [(size[axis] - 1) * dilation[axis] + 1 for axis in (0, 1)]
    if spans[0] > shape[0] or spans[1] > shape[1] or _sometimes(choose, 0.4):
        return size, stride, "same", dilation
    return size, stride, [choose.randrange(size[side // 2]) * _sometimes(choose) for side in range(4)], dilation


def _conv(choose, builder):
    height, width, channels = builder.shape()
    size, *window = _window(choose, builder.shape())
    groups = choose.choice([n for n in range(1, channels + 1) if channels % n == 0]) if _sometimes(choose, 0.15) else 1
    room = min(MOST_ELEMENTS // (height * width), MOST_WEIGHTS // (math.prod(size) * channels), 40)
    connected = 0.6 if groups == 1 and _sometimes(choose, 0.15) else None
    builder.conv(
        groups * _count(choose, room // groups), size, *window, groups, connected=connected, **_numbers(choose)
    )


def _pointwise(choose, builder):
    height, width, channels = builder.shape()
    room = min(MOST_ELEMENTS // (height * width), MOST_WEIGHTS // channels, 70)
    builder.conv(_count(choose, room), (1, 1), choose.choice([(1, 1), (1, 1), (2, 2)]), **_numbers(choose))


def _depthwise(choose, builder):
    multiplier = choose.choice([1, 1, 1, 2, 3])
    builder.depthwise(*_window(choose, builder.shape()), multiplier=multiplier, **_numbers(choose))


def _max_pool(choose, builder):
    halves = min(builder.shape()[:2]) > 1 and _sometimes(choose, 0.5)
    builder.max_pool(*([] if halves else _window(choose, builder.shape(), dilate=False)))


def _conv_and_pool(choose, builder):
    """The pair that kernels fuse, with the activations that may stand between and after."""
    height, width, channels = builder.shape()
    size, stride, padding, _ = _window(choose, builder.shape(), dilate=False)
    room = min(4 * MOST_ELEMENTS // (height * width), MOST_WEIGHTS // (math.prod(size) * channels), 20)
    connected = 0.6 if _sometimes(choose) else None
    stride = stride if _sometimes(choose) else (1, 1)
    builder.conv(_count(choose, room), size, stride, padding, connected=connected, **_numbers(choose))
    if _sometimes(choose, 0.4):
        _elementwise(choose, builder)
    pool = [
        min(*sides)
        for sides in zip(choose.choice([(2, 2)] * 4 + [(1, 2), (2, 1), (1, 4)]), builder.shape()[:2], strict=True)
    ]
    if _sometimes(choose, 0.2):
        builder.average_pool(pool, rounding=choose.choice([None, *ROUNDINGS]))
    else:
        builder.max_pool(pool)
    if _sometimes(choose):
        _elementwise(choose, builder)


def _average_pool(choose, builder):
    window = _window(choose, builder.shape(), dilate=False)[:3] if _sometimes(choose, 0.6) else ()
    builder.average_pool(*window, count_padding=_sometimes(choose), rounding=choose.choice([None, *ROUNDINGS]))


def _dense(choose, builder):
    builder.dense(_count(choose, min(70, MOST_WEIGHTS // math.prod(builder.shape()))), **_numbers(choose))


def _elementwise(choose, builder):
    if _sometimes(choose):
        builder.clip(*choose.choice([(0.0, None), (0.0, 1.0), (-0.5, 0.7), (None, 0.3)]))
    else:
        builder.activation(choose.choice(FUNCTIONS), choose.choice([0.1, 0.01, -0.5, 2.0]))


def _same_shape(choose, builder):
    """A layer that keeps the shape."""
    shape = builder.shape()
    if len(shape) == 1 and shape[0] ** 2 <= MOST_WEIGHTS:
        builder.dense(shape[0], **_numbers(choose))
    elif len(shape) == 3 and 9 * shape[2] ** 2 <= MOST_WEIGHTS and _sometimes(choose, 0.6):
        builder.conv(shape[2], choose.choice([(3, 3), (1, 1)]), padding="same", **_numbers(choose))
    elif len(shape) == 3:
        builder.depthwise((3, 3), padding="same", **_numbers(choose))
    else:
        _elementwise(choose, builder)


def _combine(choose, builder, *sources):
    first, second = reversed(sources) if _sometimes(choose, 0.5) else sources
    if _sometimes(choose):
        builder.multiply(second, source=first)
    else:
        builder.add(second, subtract=_sometimes(choose), source=first)
    if _sometimes(choose):
        builder.clip()


def _residual(choose, builder):
    start = builder.last
    for _ in range(choose.choice([1, 2, 1, 0])):
        _same_shape(choose, builder)
    _combine(choose, builder, builder.last, start)


def _gate(choose, builder):
    start = builder.last
    builder.average_pool(rounding=choose.choice([None, *ROUNDINGS])).activation("sigmoid")
    _combine(choose, builder, builder.last, start)


def _with_constant(choose, builder):
    start, shape = builder.last, [1 if _sometimes(choose, 0.5) else size for size in builder.shape()]
    _combine(choose, builder, builder.constant(shape).last, start)


def _concat(choose, builder):
    start, parts = builder.last, []
    for _ in range(choose.randint(2, 3)):
        builder.last = start
        if _sometimes(choose, 0.8):
            _same_shape(choose, builder)
        parts.append(builder.last)
    builder.concat(parts, choose.randrange(len(builder.shape())) if _sometimes(choose, 0.4) else None)


def _some_of(choose, size):
    if _sometimes(choose, 0.5):
        return range(size)
    start = choose.randrange(size)
    return range(start, choose.randint(start + 1, size))[:: choose.choice([1, 1, 1, 2, 3, -1, -2])]


def _layout(choose, builder):
    shape = builder.shape()
    match choose.randrange(4):
        case 0:
            widths = [[choose.choice([0, 0, 1, 2]) for _ in range(2)] for _ in shape]
            builder.pad(widths, choose.choice([0.0, 0.0, -0.7]))
        case 1:
            builder.transpose(choose.sample(range(len(shape)), len(shape)))
        case 2:
            builder.slice([_some_of(choose, size) for size in shape])
        case _:
            size = math.prod(shape)
            channels = choose.choice([n for n in range(1, min(size, 32) + 1) if size % n == 0])
            builder.reshape(choose.choice([(1, size // channels, channels), (size // channels, channels), (size,)]))


def _indices(choose, size):
    match choose.randrange(5):
        case 0:
            return np.arange(size).repeat(choose.randint(2, 3))
        case 1:
            return np.pad(np.arange(size), choose.randint(1, 3), choose.choice(["edge", "reflect", "symmetric"]))
        case 2:
            return np.arange(count := choose.randint(1, 2 * size)) * size // count
        case 3:
            return choose.choices(range(size), k=choose.randint(1, size + 1))
    return None


def _resample(choose, builder):
    start, shape = builder.last, builder.shape()
    match choose.randrange(4):
        case 0:
            channels = _indices(choose, shape[2]) if _sometimes(choose) else None
            builder.gather(_indices(choose, shape[0]), _indices(choose, shape[1]), channels)
        case 1:
            builder.resize(*(choose.choice([n, 2 * n, 2 * n, choose.randint(1, 2 * n)]) for n in shape[:2]))
        case 2:
            stride, groups = [choose.choice([1, 2, 2, 3]) for _ in range(2)], choose.choice([1, 1, 2])
            longer, crop = ([choose.randrange(step) for step in stride] for _ in range(2))
            builder.interleave(stride, longer, crop, groups * choose.choice([1, 2, 4]), groups)
        case _:
            axis = choose.randrange(3)
            builder.slice([range(1 if at == axis else size) for at, size in enumerate(shape)])
            builder.apply(Broadcast(shape))
    if math.prod(builder.shape()) > MOST_ELEMENTS:
        builder.last = start
        _elementwise(choose, builder)


def _recurrent(choose, builder):
    """Each row of a map is a sequence. Some keep their states between calls."""
    source, (rows, steps, features) = builder.last, builder.shape()
    units = _count(choose, min(30, MOST_ELEMENTS // (rows * steps), MOST_WEIGHTS // (4 * (features + 30))))
    kind, fields = choose.choice(["lstm", "gru", "rnn"]), {"every_step": _sometimes(choose, 0.5)}
    fields["backwards"] = _sometimes(choose)
    if kind == "lstm":
        fields["cell_limit"] = choose.choice([None, 10.0, 0.6])
        if builder.quant() and _sometimes(choose, 0.6):
            cell_bits = choose.choice([12, 11, 9, 13, 15])
            builder.micro_lstm(units, weights=_numbers(choose)["weights"], cell_bits=cell_bits, **fields)
            return
    if _sometimes(choose) and steps < 9:  # in floats, a long run of unbounded activations magnifies rounding
        fields |= {"activation": choose.choice(GATE_CURVES), "gate_activation": HARD_SIGMOID, "limit": 3.0}
    if kind == "gru":
        fields["reset_after"] = _sometimes(choose, 0.6)
    if fields["every_step"] or _sometimes(choose, 0.6):
        builder.recurrent(kind, units, **fields)
        return
    states = [builder.state((rows * units,), zeros=_sometimes(choose, 0.5)).last for _ in range(1 + (kind == "lstm"))]
    name = builder.recurrent(kind, units, states, source, **fields | ({"gives_cell": True} if states[1:] else {})).last
    for state, result in zip(states, (name, f"{name}:1"), strict=False):
        builder.update(state, result)


def _trees(choose, builder):
    results = _count(choose, 12)
    builder.trees(
        trees=choose.randint(results, 40),
        splits=choose.choice([0, 3, 10, 100]),
        results=results,
        width=choose.choice([1, results]),
        aggregate=choose.choice(["sum", "sum", "sum", "min", "max"]),
        shared=choose.choice([0, 0, 0.2]),
        votes=_sometimes(choose, 0.4),
    )


def _softmax(choose, builder):
    builder.softmax(log=_sometimes(choose), micro=_sometimes(choose, 0.5), beta=choose.choice([1.0, 1.0, 0.3, 4.0]))


def _along(shape, axis, taken):
    return [taken if at == axis else range(size) for at, size in enumerate(shape)]


def _history(choose, builder):
    """The last few calls' values, joined as streaming models join them; and often a window over some of them."""
    if _sometimes(choose, 0.6):  # a step or two of a signal, along the rows or the columns
        steps, channels = choose.choice([1, 1, 2, 3]), _count(choose, 24)
        if math.prod(builder.shape()) * steps * channels <= MOST_WEIGHTS:
            builder.dense(steps * channels).reshape(choose.choice([(steps, 1, channels), (1, steps, channels)]))
    new, shape = builder.last, builder.shape()
    axis = int(len(shape) > 1 and shape[0] == 1 and shape[1] > 1) if _sometimes(choose, 0.9) else len(shape) - 1
    step, room = shape[axis], MOST_ELEMENTS * shape[axis] // math.prod(shape)
    old, dropped = _count(choose, min(20, room - step)), step * _sometimes(choose)
    held = [old + dropped if at == axis else size for at, size in enumerate(shape)]
    state = builder.state(held, builder.quant(new), zeros=_sometimes(choose, 0.5)).last
    past = builder.slice(_along(held, axis, range(dropped, old + dropped))).last if dropped else state
    joined = builder.concat([past, new], axis).last
    if not dropped:
        builder.slice(_along(builder.shape(), axis, range(step, old + step)))
    builder.update(state).last = joined
    if _sometimes(choose, 0.4):
        builder.slice([_some_of(choose, size) for size in builder.shape()])
    if len(shape) == 3 and _sometimes(choose, 0.8):
        choose.choice([_conv, _depthwise, _depthwise, _max_pool, _average_pool, _conv_and_pool])(choose, builder)


def _recurrence(choose, builder):
    start = builder.last
    state = builder.state(builder.shape(), zeros=_sometimes(choose, 0.5)).last
    if _sometimes(choose, 0.5):
        _same_shape(choose, builder)
    builder.add(start).activation("tanh").update(state)


def _further_input(choose, builder):
    start, shape = builder.last, [1 if _sometimes(choose) else size for size in builder.shape()]
    builder.input(shape)
    if _sometimes(choose, 0.5):
        _same_shape(choose, builder)
    _combine(choose, builder, builder.last, start)


EDGES = (_history, _history, _history, _recurrence, _further_input, _further_input)
ANY_SHAPE = (arithmetic, arithmetic, _elementwise, _elementwise, _residual, _with_constant, _concat, _layout)
ANY_SHAPE += (_trees,)
FOR_MAPS = (*[_conv, _conv_and_pool] * 5, *[_pointwise, _depthwise] * 3, *[_max_pool, _average_pool] * 2, _gate, _dense)
FOR_MAPS += (_resample, _recurrent) * 3


def _spectrogram(choose, frame, hop):
    op, points = ops.Spectrogram(frame=frame, hop=hop, centered=_sometimes(choose)), transform_size(frame) // 2
    if _sometimes(choose) and points <= 64:
        return op
    triangular = _sometimes(choose, 0.6)
    bins = sorted(choose.sample(range(1, points + 1), choose.randint(2 + triangular, min(points, 14))))
    edges = tuple((each - choose.choice([0, 0.3, 0.7])) / (2 * points) for each in bins)
    op = replace(op, edges=edges, triangular=triangular, floor=choose.choice([1e-8, 1e-12, 1.0]))
    return replace(op, cepstra=choose.randint(1, op.bands) * _sometimes(choose, 0.4))


def features_start(choose, precision):
    """A builder whose last tensor is features of its input."""
    frame, hop = choose.choice([8, 16, 64, 256, choose.randint(8, 300)]), choose.randint(1, 60)
    channels, is_micro = choose.randint(1, 3), _sometimes(choose, 0.2)
    frame, channels = (FRAME, 1) if is_micro else (frame, channels)
    builder = Builder((1, frame + choose.randrange(3 * hop), channels), "int16", choose.randrange(1 << 16))
    builder.precision = precision
    if is_micro:
        builder.micro_frontend(hop, Quant("int8", 0.1, -128) if precision == "int8" else FEATURES)
        return builder.apply(ops.Dequantize()) if precision == "float32" else builder
    if _sometimes(choose, 0.3):
        measures = tuple(choose.sample(STATISTICS, choose.randint(1, len(STATISTICS))))
        op = ops.Statistics(frame=frame, hop=hop, measures=measures)
    else:
        op = _spectrogram(choose, frame, hop)
    if _sometimes(choose, 0.7):
        center, spread = builder.random.uniform(0.1, 3, (2, channels * op.count)).astype(np.float32)
        op = replace(op, center=center, spread=spread)
    return builder.features(op)


def _start(choose, precision):
    if _sometimes(choose, 0.08):
        return features_start(choose, precision)
    shape = choose.choice(
        [
            (choose.randint(1, 13), choose.randint(1, 13), _count(choose, 8)),
            (choose.randint(1, 6), choose.randint(1, 6), _count(choose, 40)),
            (choose.randint(6, 20), choose.randint(6, 20), choose.choice([1, 3])),
            (1, choose.randint(1, 40), _count(choose, 20)),
            (_count(choose, 800),),
        ]
    )
    seed, options = choose.randrange(1 << 16), {}
    if precision != "float32" and _sometimes(choose):
        options["input_type"] = "uint8"
    elif precision == "int8":
        options["zero_point"] = choose.choice([None, -128, 0, 127])
    if precision != "float32" and _sometimes(choose, 0.15):
        mean, gain = np.random.default_rng(seed).normal(0, 10, (2, shape[-1])).astype(np.float32)
        options["scaling"] = InputScaling(mean, gain)
    return Builder(shape, precision, seed, **options)


def random_graph(choose, precision, edges=0.3):
    """A share `edges` of them draw states, and further inputs and outputs, which may be branches of their own."""
    builder, outputs, has_edges = _start(choose, precision), [], _sometimes(choose, edges)
    for _ in range(choose.randint(1, 3 if has_edges else 5)):
        if has_edges and _sometimes(choose, 0.7):
            choose.choice(EDGES)(choose, builder)
        if has_edges and builder.nodes and _sometimes(choose):
            fork = builder.last
            if _sometimes(choose, 0.5):
                _same_shape(choose, builder)
            outputs, builder.last = [*outputs, builder.last], fork
        choose.choice((FOR_MAPS if len(builder.shape()) == 3 else (_dense,) * 6) + ANY_SHAPE)(choose, builder)
        if math.prod(builder.shape()) > MOST_ELEMENTS:
            break
    if _sometimes(choose, 0.15):
        _softmax(choose, builder)
    outputs = list(dict.fromkeys([builder.last, *outputs]))
    return builder.graph(choose.sample(outputs, len(outputs)) if outputs[1:] else None)


def _by_lot(choose, job):
    if not (steps := offers(job)):  # as where a layer cannot read a ring
        return steps
    template = choose.choice(sorted({step.template for step in steps}))
    return [choose.choice([step for step in steps if step.template == template])]


@dataclass(frozen=True)
class Case:
    graph: Graph
    cpu: str
    optimize: str
    constant_time: bool
    roomy: bool  # with memory to spare, a small graph gets the fast kernels that large ones do
    level: str
    stride: int = 0
    lottery: int = 0  # a seed that draws each layer's step by lot, so that those which seldom win are tried too

    def generate(self):
        limits = {"ram_limit": 40_000, "flash_limit": 200_000} if self.roomy else {}
        options = {"constant_time": self.constant_time, "stride": self.stride}
        if self.lottery:
            with mock.patch("mcugen.backend.program.offers", partial(_by_lot, random.Random(self.lottery))):
                return generate(self.graph, self.cpu, self.optimize, **options)
        return generate(self.graph, self.cpu, self.optimize, **options, **limits)

    def __repr__(self):
        graph = self.graph
        layers = "; ".join(f"{node.name}{graph.shapes[node.name]}" for node in graph.nodes)
        mode = f"{self.optimize}{' constant-time' * self.constant_time}{' roomy' * self.roomy}"
        mode += f" lottery {self.lottery}" * bool(self.lottery)
        mode += f" stride {self.stride}" * bool(self.stride)
        return f"{graph.precision} {self.cpu} {mode} {self.level}: input{graph.input_shape}; {layers}"


def random_case(choose, precision=None, cpu=None, optimize=None, edges=0.3):
    precision = precision or choose.choice(("int8",) * 4 + PRECISIONS)
    return Case(
        cpu=cpu or choose.choice(list(CPUS)),
        optimize=optimize or choose.choice(["speed", "memory"]),
        constant_time=_sometimes(choose, 0.15),
        roomy=_sometimes(choose, 0.6),
        level=choose.choice(("-O2", "-Os", *LEVELS)),
        graph=random_graph(choose, precision, edges),
        lottery=choose.randint(1, 999) * _sometimes(choose, 0.4),
    )


def assert_case_exact(case, on_host=True):
    """On the host under ASan and UBSan, layer by layer, and on the case's CPU; portable code on the strictest two.

    Gives the kernels that ran.
    """
    code = case.generate()
    chip = case.cpu if case.cpu != "portable" else ("cortex-m0", "avr")[len(case.graph.nodes) % 2]
    try:
        if on_host:
            assert_code_exact(code, ["host"], Build("-O0", sanitize=True))  # optimising would take most of the time
        assert_code_exact(code, [chip], Build(case.level), trace=False)
    except AssertionError as error:
        raise AssertionError(f"{case}\n{error}") from None
    return {layer.kernel.split()[0].rstrip(",") for layer in code.plan.layers if layer.macs}
