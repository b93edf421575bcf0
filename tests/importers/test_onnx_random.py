"""Random ONNX graphs against ONNX Runtime."""

import math
import os

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from mcugen import load_model
from mcugen.ir.graph import Graph
from mcugen.ir.model import Model
from mcugen.ir.passes import simplify
from tests import needs
from tests.importers.onnx_files import Net
from tests.importers.oracles import run_model, run_runtime

EXAMPLES = int(os.environ.get("IMPORT_ROUNDS", 100))


class Grower:
    """Each `add_` method adds a layer to the net, or nothing if the shape does not suit it."""

    def __init__(self, draw):
        self.draw = draw
        shape = [self.number(1, 7) for _ in range(self.number(1, 3))]
        self.net = Net(self.pick(1, "batch"), *shape, opset=self.pick(22, 19))
        self.input_shape = self.shape = (1, *shape)
        self.earlier = [("x", self.shape)]

    def number(self, low, high):
        return self.draw(st.integers(low, high))

    def pick(self, *choices):
        return self.draw(st.sampled_from(choices))

    def grow(self, layers):
        for _ in range(self.number(1, 8)):
            getattr(self, f"add_{self.pick(*layers)}")()
            self.shape = self.net.shape(self.net.last)
            self.earlier.append((self.net.last, self.shape))
        self.net.then("Identity")
        return self

    def window(self):
        sizes = self.shape[2:]
        kernel = [self.number(1, min(size, 3)) for size in sizes]
        window = {"kernel_shape": kernel, "strides": [self.number(1, 3) for _ in sizes]}
        if self.number(0, 3) == 3:
            window["strides"] = np.minimum(window["strides"], kernel).tolist()  # ONNX Runtime would pad by less than 0
            return window | {"auto_pad": self.pick("SAME_UPPER", "SAME_LOWER", "VALID")}
        gaps = [self.number(1, 1 + (2 * taps - 1 <= size)) for taps, size in zip(kernel, sizes, strict=True)]
        return window | {"dilations": gaps, "pads": [self.number(0, taps - 1) for taps in kernel * 2]}

    def add_convolution(self):
        if len(self.shape) in (3, 4):
            groups = self.pick(*(n for n in range(1, self.shape[1] + 1) if self.shape[1] % n == 0))
            window, channels = self.window(), groups * self.number(1, 3)
            weight = self.net.weights(channels, self.shape[1] // groups, *window["kernel_shape"])
            self.net.then("Conv", weight, *[self.net.weights(channels)] * self.number(0, 1), group=groups, **window)

    def add_max_pool(self):
        self._pool("MaxPool")

    def add_average_pool(self):
        self._pool("AveragePool", count_include_pad=self.number(0, 1))

    def _pool(self, kind, **attributes):
        if len(self.shape) in (3, 4):
            window = self.window()
            may_round_up = self.net.opset >= 22 and "pads" in window
            self.net.then(kind, ceil_mode=self.number(0, may_round_up), **window, **attributes)

    def add_dense(self):
        outputs = self.number(1, 5)
        if len(self.shape) == 2:
            weight, bias = self.net.weights(outputs, self.shape[1]), self.net.weights(outputs)
            self.net.then("Gemm", weight, bias, transB=1)
        else:
            self.net.then("MatMul", self.net.weights(outputs, self.shape[-1]).T)

    def add_activation(self):
        self.net.then(self.pick("Relu", "LeakyRelu", "Tanh", "Sigmoid", "HardSwish", "HardSigmoid", "Dropout"))

    def add_clip(self):
        self.net.then("Clip", self.pick("", np.float32(-0.3), np.float32(0)), self.pick(np.float32(0.7), np.float32(6)))

    def add_softmax(self):
        self.net.then(self.pick("Softmax", "LogSoftmax"), axis=self.number(1 - len(self.shape), -1))

    def add_batch_norm(self):
        gain, offset, mean, spread = (self.net.weights(self.shape[1]) for _ in range(4))
        self.net.then("BatchNormalization", gain, offset, mean, spread**2 + np.float32(0.5))

    def add_constant(self):
        shape = [self.pick(size, 1) for size in self.shape][self.number(0, len(self.shape)) :]
        self._arithmetic(self.net.weights(*shape))

    def add_residual(self):
        alike = [(name, shape) for name, shape in self.earlier if len(shape) == len(self.shape)]
        fits = [
            name for name, shape in alike if all(a == b or 1 in (a, b) for a, b in zip(shape, self.shape, strict=True))
        ]
        self._arithmetic(self.pick(*fits))

    def _arithmetic(self, other):
        self.net.node(self.pick("Add", "Sub", "Mul"), *[self.net.last, other][:: self.pick(1, -1)])

    def add_concat(self):
        axis = self.number(1, len(self.shape) - 1)
        others = np.delete(self.shape, axis).tolist()
        fits = [name for name, shape in self.earlier if [*shape[:axis], *shape[axis + 1 :]] == others and shape[axis:]]
        self.net.then("Concat", *(self.pick(*fits) for _ in range(self.number(1, 2))), axis=axis)

    def add_pad(self):
        mode = self.pick("constant", "constant", "edge", "reflect", "wrap")
        lowest = -1 if mode == "constant" else 0
        sides = [[self.number(lowest * (size > 2), min(size - 1, 2)) for size in self.shape] for _ in range(2)]
        self.net.then("Pad", np.ravel(sides), np.float32(self.pick(0, 0.5)), mode=mode)

    def add_slice(self):
        axis = self.number(1, len(self.shape) - 1)
        start = self.number(0, self.shape[axis] - 1)
        if len(self.shape) > 2 and self.number(0, 1):
            self.net.then("Gather", np.array(start), axis=axis)
        else:
            self.net.then("Slice", [start], [start + self.number(1, 20)], [axis], [self.pick(1, 1, 2)])

    def add_reduction(self):
        axes = self.draw(st.lists(st.integers(1, len(self.shape) - 1), min_size=1, unique=True))
        keep = self.number(len(axes) == len(self.shape) - 1, 1)
        self.net.then(self.pick("ReduceMean", "ReduceMax"), axes, keepdims=int(keep))

    def add_global_pool(self):
        if len(self.shape) > 2:
            self.net.then(self.pick("GlobalAveragePool", "GlobalMaxPool"))

    def add_transpose(self):
        self.net.then("Transpose", perm=[0, *self.draw(st.permutations(range(1, len(self.shape))))])

    def add_reshape(self):
        sizes, left = [], math.prod(self.shape)
        for _ in range(self.number(0, 2)):
            sizes.append(self.pick(*(n for n in range(1, min(left, 12) + 1) if left % n == 0)))
            left //= sizes[-1]
        self.net.then("Reshape", [self.pick(0, -1), *sizes, left])

    def add_flatten(self):
        self.net.then("Flatten")


LAYERS = [name.removeprefix("add_") for name in vars(Grower) if name.startswith("add_")]
# With these, no result lies halfway between two integers, where ONNX Runtime's float32 could fall either way.
WITHOUT_TIES = ["convolution", "dense", "max_pool", "clip", "activation", "batch_norm", "transpose", "reshape"]


@settings(max_examples=EXAMPLES)
@given(data=st.data())
def test_float_graphs_agree_with_onnx_runtime(data, tmp_path):
    grown = Grower(data.draw).grow(["convolution", *LAYERS])
    path, x = grown.net.save(tmp_path), grown.net.random.normal(size=(3, *grown.input_shape)).astype(np.float32)
    expected, graph = run_runtime(path, x), load_model(path).graph
    assert (graph.input_shape, graph.output_shape) == (x.shape[2:], expected.shape[2:])
    for each in (graph, simplify(graph)):
        np.testing.assert_allclose(run_model(Model(each), x), expected[:, 0], rtol=1e-4, atol=1e-4)


def quantised(grown, folder, x, **options):
    needs.package("onnxruntime")
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        samples = iter(x)

        def get_next(self):
            return next(({"x": sample} for sample in self.samples), None)

    types = {name: quantization.QuantType[options.pop(name)] for name in ("activation_type", "weight_type")}
    quantization.quantize_static(grown.net.save(folder), folder / "qdq.onnx", Reader(), **types, **options)
    return folder / "qdq.onnx"


@settings(max_examples=EXAMPLES // 2)
@given(data=st.data())
def test_qdq_graphs_stay_within_a_step_of_onnx_runtime(data, tmp_path):
    grown = Grower(data.draw).grow(WITHOUT_TIES)
    getattr(grown, f"add_{grown.pick(*LAYERS)}")()
    x = grown.net.random.normal(size=(8, *grown.input_shape)).astype(np.float32)
    types = {"activation_type": "QInt8", "weight_type": "QInt8"}
    types |= dict.fromkeys(list(types)[: grown.number(0, 2)], "QUInt8")
    path = quantised(grown, tmp_path, x, per_channel=grown.pick(False, True), **types)
    model = load_model(path)
    error = np.abs(run_model(model, x) - run_runtime(path, x)[:, 0]).max()
    assert error <= 1.001 * last_step(model.graph) + 1e-5


def last_step(graph: Graph):
    if graph.quants:
        return graph.quants[graph.output].scale
    return next((node.op.slope for node in graph.nodes[::-1] if getattr(node.op, "function", "") == "round"), 1e-4)
