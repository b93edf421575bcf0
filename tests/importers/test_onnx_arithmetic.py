"""ONNX's arithmetic and attention, as converters spell them: against ONNX Runtime, quantised, and as C."""

import numpy as np
import pytest

import mcugen
from mcugen.ir import interpreter, ops
from mcugen.ir.graph import INPUT, Graph, Node, Output
from mcugen.ir.passes import simplify
from mcugen.quantize.search import quantize
from mcugen.runners.calls import results_of
from mcugen.runners.runner import Build
from tests import needs
from tests.graphs import CURVES, POSITIVE_CURVES
from tests.importers.onnx_files import Net
from tests.importers.oracles import run_model, run_runtime
from tests.support import assert_exact, generate, open_runner

F = np.float32


def checked(net, folder, *shape):
    model, x = net.load(folder), np.random.default_rng(1).normal(0.3, 1, (6, *shape)).astype(F)
    expected = run_runtime(str(folder / "net.onnx"), x).reshape(6, -1)
    found = run_model(model, x.reshape(6, *model.graph.input_shape)).reshape(6, -1)
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=2e-5)
    return model


def kinds(model):
    nodes = simplify(model.graph).nodes
    return [getattr(node.op, "function", node.op.kind) for node in nodes if not node.op.rearranges]


def mean(net, name, axis):
    return net.node("ReduceMean", name, np.array([axis]))


def as_torch(net, axis, gain, offset):
    source = net.last
    centered = net.node("Sub", source, mean(net, source, axis))
    mean(net, net.then("Pow", F(2)), axis)
    net.then("Add", F(1e-5))
    net.node("Div", centered, net.then("Sqrt"))
    net.then("Mul", gain)
    return net.then("Add", offset)


def as_keras(net, axis, gain, offset):
    source = net.last
    middle = mean(net, source, axis)
    net.node("Sub", mean(net, net.node("Mul", source, source), axis), net.node("Mul", middle, middle))
    net.then("Add", F(1e-3))
    net.then("Sqrt")
    scale = net.node("Mul", net.then("Reciprocal"), gain)
    return net.node("Add", net.node("Mul", source, scale), net.node("Sub", offset, net.node("Mul", middle, scale)))


def as_rms(net, axis, gain, offset):
    source = net.last
    net.node("Add", mean(net, net.then("Pow", F(2)), axis), F(1e-6))
    return net.node("Mul", gain, net.node("Mul", source, net.then("Pow", F(-0.5))))


@pytest.mark.parametrize("axis", [1, 2])
@pytest.mark.parametrize("spelling", [as_torch, as_keras, as_rms])
def test_a_spelled_out_norm_becomes_one_layer(spelling, axis, tmp_path):
    net = Net(1, 6, 6)
    spelling(net, axis, *net.weights(2, 6, *[1] * (2 - axis)))
    assert kinds(checked(net, tmp_path, 1, 6, 6)) == ["layer_norm"]


def test_a_formula_that_is_nearly_a_norm_stays_as_it_is(tmp_path):
    net = Net(1, 6, 6)
    centered = net.node("Sub", "x", mean(net, "x", 2))
    net.node("Add", mean(net, net.then("Pow", F(2)), 2), F(1e-5))
    net.node("Div", centered, net.node("Add", net.then("Sqrt"), F(1e-4)))
    assert "layer_norm" not in kinds(checked(net, tmp_path, 1, 6, 6))


def gelu(net, function):
    source = net.last
    if function == "gelu":
        net.node("Erf", net.then("Div", F(2**0.5)))
    else:
        net.node("Add", source, net.node("Mul", net.then("Pow", F(3)), F(0.044715)))
        net.node("Tanh", net.then("Mul", F(0.7978845608)))
    return net.node("Mul", net.node("Mul", source, net.then("Add", F(1))), F(0.5))


@pytest.mark.parametrize("function", ["gelu", "gelu_tanh"])
def test_a_spelled_out_gelu_becomes_one_function(function, tmp_path):
    gelu(net := Net(1, 5, 4), function)
    assert kinds(checked(net, tmp_path, 1, 5, 4)) == [function]


@pytest.mark.parametrize(
    ("equation", "other"),
    [
        ("aecd,abcd->acbe", "x"), ("bqhd, bkhd -> bhqk", "x"), ("...ij,...kj->...ik", "x"), ("abcd,abcd->ab", "x"),
        ("abcd,cde->abe", (3, 4, 2)), ("abcd,de", (4, 6)), ("abcd,cdef->afbe", (3, 4, 2, 2)), ("abcd,ce->e", (3, 2)),
    ],
)  # fmt: skip
def test_einsum(equation, other, tmp_path):
    net = Net(1, 5, 3, 4)
    net.node("Einsum", "x", net.then("Tanh") if other == "x" else net.weights(*other), equation=equation)
    checked(net, tmp_path, 1, 5, 3, 4)


@pytest.mark.parametrize("left", [(2, 3), (5, 2, 3), (3,)])
def test_a_constant_times_a_tensor(left, tmp_path):
    net = Net(1, 5, 3, 4)
    net.node("MatMul", net.weights(*left), "x")
    checked(net, tmp_path, 1, 5, 3, 4)


def block(masked):
    net = Net(1, 8, 12)
    heads = []
    for order in ((0, 2, 1, 3), (0, 2, 3, 1), (0, 2, 1, 3)):
        net.node("Reshape", net.node("MatMul", "x", net.weights(12, 12)), np.array([1, 8, 2, 6]))
        heads.append(net.then("Transpose", perm=order))
    net.node("Div", net.node("MatMul", *heads[:2]), F(6**0.5))
    if masked:
        net.node("Where", np.tri(8, dtype=bool), net.last, F(-np.inf))
    net.node("Transpose", net.node("MatMul", net.then("Softmax"), heads[2]), perm=(0, 2, 1, 3))
    net.node("Add", "x", net.then("Reshape", np.array([1, 8, 12])))
    as_torch(net, 2, 1 + net.weights(1, 12)[0], net.weights(1, 12)[0])
    net.then("MatMul", net.weights(12, 12))
    gelu(net, "gelu")
    return net


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(("precision", "error"), [("int8", 0.06), ("int16", 0.02)])
def test_a_transformer_block_quantises_accurately(precision, error, masked, tmp_path):
    model = checked(block(masked), tmp_path, 1, 8, 12)
    seen, unseen = np.random.default_rng(2).normal(0, 1, (2, 200, 8, 12)).astype(F)
    graph, expected = quantize(model, seen, precision).graph, run_model(model, unseen)
    found = interpreter.dequantize_output(graph, interpreter.run(graph, interpreter.quantize_input(graph, unseen))[0])
    assert np.linalg.norm(found - expected) < error * np.linalg.norm(expected)


@pytest.mark.parametrize("kind", ["Log", "Sqrt"])
def test_a_steep_function_of_a_power_is_accurate_in_int16(kind, tmp_path):
    net = Net(1, 200)
    net.node("Add", net.then("Pow", F(2)), F(0.01))
    net.then(kind)
    model, x = net.load(tmp_path), np.random.default_rng(4).normal(0, 1, (50, 200)).astype(F)
    graph = quantize(model, x, "int16").graph
    stored = interpreter.quantize_input(graph, x)
    found = interpreter.dequantize_output(graph, interpreter.run(graph, stored)[0])
    assert np.abs(found - run_model(model, x)).mean() < 0.02
    assert_exact(graph, on=["host"], inputs=stored[:4])


def test_a_model_that_ends_in_its_class(tmp_path):
    net = Net(1, 6)
    net.then("MatMul", net.weights(6, 5))
    net.then("ArgMax", axis=1, keepdims=0)
    model, x = checked(net, tmp_path, 1, 6), np.random.default_rng(3).normal(0, 1, (50, 6)).astype(F)
    indices, classes = interpreter.run(model.graph, x)
    assert np.array_equal(indices.ravel(), classes)
    assert (model.classifies, model.class_count) == (True, 5)
    assert_exact(model.graph, on=["host"], classes=tuple("abcde"))


def test_inputs_that_have_no_logarithm_do_not_fail_the_check(tmp_path):
    net = Net(1, 6)
    net.node("MatMul", net.then("Log"), net.weights(6, 5))
    net.then("Sigmoid")
    assert_exact(net.load(tmp_path).graph, on=["host"])


@pytest.mark.parametrize("place", ["host", "cortex-m4"])
def test_the_c_of_each_float_function_is_near_its_value_everywhere(place, tmp_path):
    sizes = np.concatenate([np.geomspace(1e-12, 80, 300), [0, 1, 1e-40, 1e12]])
    functions = [ops.Activation(name, 1.0) for name in (*CURVES, *POSITIVE_CURVES)]
    functions += [ops.Activation("power", exponent) for exponent in (3.0, -3.0, 0.3)]
    nodes = [Node.of(f"f{at}", op, [INPUT]) for at, op in enumerate(functions)]
    x = np.concatenate([sizes, -sizes]).astype(F)
    graph = Graph(Graph.chain(x.shape, nodes).inputs, tuple(nodes), tuple(Output(n.name, n.name) for n in nodes))
    for group in np.array_split(np.arange(len(nodes)), 3):
        code = generate(graph.with_nodes(nodes, [graph.outputs[at] for at in group]), "cortex-m4")
        found = results_of(open_runner(code, place, tmp_path / str(group[0]), Build()), code.interface.calc, x[None])
        for op, values in zip((functions[at] for at in group), found.reshape(len(group), -1), strict=True):
            with np.errstate(all="ignore"):
                expected = op.forward([x.astype(np.float64)]).astype(F)
            usual = (np.abs(x) > 1e-30) | (op.function in ("log", "sqrt"))
            atol = 5e-7 if "gelu" in op.function else 1e-30
            np.testing.assert_allclose(values[usual], expected[usual], 2e-5, atol, err_msg=op.function)


@pytest.mark.parametrize("name", ["keras_transformer.tflite", "torch_transformer.onnx"])
def test_converted_transformers_get_their_two_norms_whole(name):
    assert kinds(mcugen.load_model(needs.shared(f"zoo/{name}"))).count("layer_norm") == 2
