"""Seeded float graphs, dense in the patterns that passes look for, and helpers to build graphs by hand."""

import contextlib
import math

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir import interpreter, ops
from mcugen.ir.graph import INPUT, Graph, Node


def chain(shape, **steps):
    """A graph in which each named operator reads the one before."""
    sources = [INPUT, *steps]
    return Graph.chain(shape, tuple(Node.of(name, op, (sources[at],)) for at, (name, op) in enumerate(steps.items())))


def floats(random, *shape, size=1.0):
    return (random.standard_normal(shape) * size).astype(np.float32)


def dense(random, inputs, outputs):
    return ops.Dense(weight=floats(random, outputs, inputs, size=inputs**-0.5), bias=floats(random, outputs, size=0.1))


def conv(random, inputs, outputs, window=(3, 3), groups=1):
    window = window if isinstance(window, ops.Window) else ops.Window(window)
    weight = floats(random, outputs, *window.size, inputs // groups, size=(window.area * inputs / groups) ** -0.5)
    return ops.Conv(weight=weight, bias=floats(random, outputs, size=0.1), window=window, groups=groups)


def real_outputs(graph, natural):
    stored = interpreter.run(graph, interpreter.quantize_input(graph, natural))[0]
    return interpreter.dequantize(graph, graph.output, stored)


def kinds(graph):
    return [node.op.kind for node in graph.nodes]


class _Grower:
    """Each `add_` method appends to the graph, or raises McugenError where the shapes do not suit it."""

    def __init__(self, random):
        self.random = random
        self.graph = chain(self.numbers(1, 5, self.pick(1, 2, 3, 3, 3)), start=ops.Activation("identity"))

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def numbers(self, low, high, count):
        return tuple(self.random.integers(low, high + 1, count).tolist())

    @property
    def shape(self):
        return self.graph.output_shape

    def append(self, op, *inputs):
        node = Node.of(f"n{len(self.graph.nodes)}", op, inputs if op.arity == 0 else inputs or (self.graph.output,))
        self.graph = Graph.chain(self.graph.input_shape, (*self.graph.nodes, node))
        return node.name

    def window(self):
        padding = self.pick((0, 0, 0, 0), self.numbers(0, 1, 4))
        return ops.Window(self.numbers(1, 3, 2), self.numbers(1, 2, 2), padding, self.pick((1, 1), (1, 1), (1, 2)))

    def other(self, fits):
        """An earlier tensor or a constant to combine the last tensor with."""
        last, names = self.graph.output, [name for name, shape in self.graph.shapes.items() if fits(shape)]
        constant_shape = tuple(self.pick(1, size) for size in self.shape)
        if self.pick(True, False, False) and fits(constant_shape):
            return last, self.append(ops.Constant(floats(self.random, *constant_shape)))
        return last, self.pick(*names)

    def add_transpose(self):
        self.append(ops.Transpose(tuple(self.random.permutation(len(self.shape)).tolist())))

    def add_reshape(self):
        sides = [size for size in self.shape if size > 1]
        sides = self.pick(sides, sides, sides[::-1], [math.prod(sides)])
        while len(sides) < self.pick(1, 3, 3):
            sides.insert(self.random.integers(len(sides) + 1), 1)
        self.append(ops.Reshape(tuple(sides)))

    def add_affine(self):
        count = self.pick(1, self.shape[-1])
        gain = self.random.uniform(0.5, 2, count) * self.random.choice(self.pick([1], [1], [1, -1], [1, 1, 0]), count)
        offset = floats(self.random, count) * self.pick(0, 1, 1)
        self.append(ops.Affine(*(np.resize(array, self.shape[-1]).astype(np.float32) for array in (gain, offset))))

    def add_pad(self):
        widths = [self.numbers(0, 1, 2) for _ in self.shape]
        widths[-1] = self.pick((0, 0), (0, 0), widths[-1])
        self.append(ops.Pad(tuple(widths), self.pick(0.0, 0.0, -1.0, 0.5)))

    def add_upsampling(self):
        if len(self.shape) != 3:
            return
        shape, axis, (height, width, channels) = self.shape, self.pick(0, 1, 2), self.shape
        if channels % 2 == 0 and self.pick(True, False):
            groups = self.pick(1, channels // 2)
            self.append(ops.Interleave((height, 2 * width - 1), (1, 2), ((0, -1),), ((1, 2),), groups))
        elif self.pick(True, False, False):
            self.append(ops.Resize(np.arange(height), np.linspace(0, width - 1, 4)))
        else:
            at = axis + self.pick(0, 1)
            self.append(ops.Reshape((*shape[:at], 1, *shape[at:])))
            self.append(ops.Broadcast((*shape[:at], 2, *shape[at:])))
            grown = self.pick(axis, axis, 1)
            self.append(ops.Reshape(tuple(size << (at == grown) for at, size in enumerate(shape))))

    def add_steps(self):
        source, axis = self.graph.output, self.random.integers(len(self.shape))
        ranges, parts = [range(size) for size in self.shape], []
        for start in self.numbers(0, self.shape[axis] - 1, 4):
            ranges[axis] = range(start, start + 1)
            parts.append(self.append(ops.Slice.of(ranges), source))
        self.append(ops.Concat(int(self.pick(axis, axis, 0))), *parts)

    def add_clip(self):
        self.append(ops.Clip(self.pick(0.0, 0.0, None, -0.5, 1.0), self.pick(None, None, 0.7, 6.0)))

    def add_activation(self):
        function = self.pick("identity", "leaky_relu", "tanh", "sigmoid", "hard_swish", "softmax")
        softmax = ops.Softmax(log=self.pick(False, True))
        self.append(softmax if function == "softmax" else ops.Activation(function, self.pick(0.1, -0.2)))

    def add_pool(self):
        window = self.window()
        self.append(self.pick(ops.MaxPool(window), ops.AveragePool(window), ops.AveragePool(window, window.padding)))

    def add_layer(self):
        channels, groups = self.shape[-1], self.pick(1, 1, self.shape[-1])
        if len(self.shape) == 3 and self.pick(True, True, True, False):
            self.append(conv(self.random, channels, groups * self.pick(1, 2, 3), self.window(), groups))
            return
        self.append(ops.Reshape((math.prod(self.shape),)))
        self.append(dense(self.random, self.shape[0], self.pick(2, 4, 6)))
        if self.pick(True, False):
            self.append(ops.Reshape((2, self.shape[0] // 2)))

    def add_binary(self):
        def fits(shape):
            return len(shape) == len(self.shape) and all(a in (1, b) for a, b in zip(shape, self.shape, strict=True))

        op = self.pick(ops.Add(), ops.Add(subtract=True), ops.Multiply())
        self.append(op, *self.other(fits)[:: self.pick(1, -1)])

    def add_attention(self):
        if len(self.shape) < 2 or self.shape[-2] > 8:
            return
        source, (*stack, steps, depth) = self.graph.output, self.shape
        self.append(ops.Affine(np.full(depth, 0.3, np.float32), np.zeros(depth, np.float32)))
        keys = self.append(ops.Transpose((*range(len(stack)), len(stack) + 1, len(stack))))
        self.append(ops.MatMul(depth), self.append(ops.Activation("tanh"), source), keys)
        last = self.pick(0, -2e4) * (np.arange(steps) == steps - 1) * (steps > 1)
        scores = self.append(ops.Affine(np.full(steps, 0.5, np.float32), last.astype(np.float32)))
        if not last.any():
            bias = np.where(np.tri(steps), self.pick(0, 1) * floats(self.random, steps, steps), -2e4)
            mask = self.append(ops.Constant(bias.astype(np.float32).reshape(*[1] * len(stack), steps, steps)))
            self.append(ops.Add(), scores, mask)
        self.append(ops.Softmax())

    def add_concat(self):
        axis, shape = int(self.random.integers(len(self.shape))), self.shape

        def fits(other):
            return len(other) == len(shape) and other[:axis] + other[axis + 1 :] == shape[:axis] + shape[axis + 1 :]

        self.append(ops.Concat(axis), *self.other(fits))


def random_graph(seed):
    """A graph and inputs for it. Each graph draws on its own few kinds of step, so that rare runs come up."""
    random = np.random.default_rng(seed)
    grower = _Grower(random)
    steps = [getattr(grower, name) for name in dir(grower) if name.startswith("add_")]
    chances = random.dirichlet(np.full(len(steps), 0.7))
    for index in random.choice(len(steps), 12, p=chances):
        with contextlib.suppress(McugenError):
            if math.prod(grower.shape) < 500:
                steps[index]()
    return grower.graph, floats(random, 40, *grower.graph.input_shape)
