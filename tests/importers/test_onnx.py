"""What exporters leave in ONNX files, and what is refused."""

import numpy as np
import pytest
from onnx import AttributeProto, TensorProto, helper

from mcugen import McugenError, load_model
from mcugen.ir.passes import simplify
from tests.importers.onnx_files import Net
from tests.importers.oracles import run_model, run_runtime


def assert_agrees(net, folder, batch=1):
    """Gives the model."""
    path = net.save(folder)
    model = load_model(path)
    x = net.random.normal(size=(4, batch, *model.graph.input_shape)).astype(np.float32)
    found = run_model(model, x.reshape(4 * batch, -1))
    np.testing.assert_allclose(found.ravel(), run_runtime(path, x).ravel(), rtol=1e-5, atol=1e-5)
    return model


def refusal(net, folder, *outputs):
    with pytest.raises(McugenError) as caught:
        net.load(folder, *outputs)
    return str(caught.value)


def small_net(batch):
    """As PyTorch writes `x.view(x.size(0), -1)` on a map that is not square."""
    net = Net(batch, 3, 7, 5)
    net.then("Conv", net.weights(4, 3, 3, 2), net.weights(4))
    maps = net.then("Relu")
    net.then("Shape")
    net.then("Gather", np.array(0))
    net.then("Unsqueeze", [0])
    net.node("Reshape", maps, net.then("Concat", [-1], axis=0))
    net.then("Gemm", net.weights(6, 80), transB=1)
    return net


@pytest.mark.parametrize("batch", [1, "batch", 3, 32])
def test_a_channels_first_net_takes_one_sample_in_its_own_layout(batch, tmp_path):
    model = assert_agrees(small_net(batch), tmp_path, 1 if batch == "batch" else batch)
    assert (model.graph.input_shape, model.graph.output_shape, model.channels_first) == ((3, 7, 5), (6,), True)
    assert [node.op.kind for node in simplify(model.graph).nodes[1:]].count("transpose") == 0


@pytest.mark.parametrize(
    ("kind", "inputs", "attributes"),
    [
        ("Softmax", [], {"axis": 0}),
        ("Reshape", [[1, -1]], {}),
        ("Transpose", [], {}),
        ("Add", [np.arange(4, dtype=np.float32)[:, None]], {}),
        ("ReduceMean", [[0]], {}),
    ],
)
def test_a_first_axis_that_is_no_batch_stays(kind, inputs, attributes, tmp_path):
    net = Net(4, 4)
    net.then("MatMul", net.weights(4, 4))
    net.then("MatMul", net.weights(4, 4))
    net.then(kind, *inputs, **attributes)
    path, x = net.save(tmp_path), net.weights(1, 4, 4)
    np.testing.assert_allclose(run_model(load_model(path), x).ravel(), run_runtime(path, x).ravel(), atol=1e-6)


def test_a_net_that_transposes_its_input_is_channels_last(tmp_path):
    net = Net(1, 5, 5, 5)
    net.then("Transpose", perm=[0, 3, 1, 2])
    net.then("Conv", net.weights(2, 5, 3, 3))
    net.then("Transpose", perm=[0, 2, 3, 1])
    model = assert_agrees(net, tmp_path)
    assert (model.channels_first, [node.op.kind for node in model.graph.nodes]) == (False, ["conv"])


def test_scaling_and_padding_do_not_hide_a_channels_first_input(tmp_path):
    net = Net(1, 3, 5, 4)
    net.then("Sub", net.weights(3, 1, 1))
    net.then("Pad", [0, 0, 1, 1] * 2)
    net.then("Conv", net.weights(2, 3, 3, 3))
    assert assert_agrees(net, tmp_path).channels_first


def test_local_functions_are_written_out(tmp_path):
    net, opsets = Net(1, 6), [helper.make_opsetid("", 21), helper.make_opsetid("local", 1)]
    leaky = helper.make_node("LeakyRelu", ["a"], ["x"])
    leaky.attribute.add(name="alpha", type=AttributeProto.FLOAT, ref_attr_name="slope")
    inner = [leaky, helper.make_node("Add", ["x", "b"], ["c"])]
    outer = [
        helper.make_node("Inner", ["a", "a"], ["x"], domain="local", slope=0.5),
        helper.make_node("Inner", ["x", "a"], ["b"], domain="local"),
    ]
    net.functions.append(helper.make_function("local", "Inner", ["a", "b"], ["c"], inner, opsets, ["slope"]))
    net.functions.append(helper.make_function("local", "Outer", ["a"], ["b"], outer, opsets))
    net.then("Outer", domain="local")
    net.then("Outer", domain="local")
    assert_agrees(net, tmp_path)


def test_a_branch_on_a_shape_is_taken(tmp_path):
    def branch(kind):
        return helper.make_graph(
            [helper.make_node(kind, ["x"], [kind])], kind, [], [helper.make_tensor_value_info(kind, 1, [1, 3])]
        )

    net = Net(1, 3)
    net.then("Shape", start=1)
    net.then("Equal", [1])
    net.then("If", then_branch=branch("Relu"), else_branch=branch("Tanh"))
    assert_agrees(net, tmp_path)


def test_an_early_softmax_spans_the_later_axes(tmp_path):
    net = Net(1, 3, 4, 2, opset=11)
    net.then("Softmax", axis=2)
    assert_agrees(net, tmp_path)


def test_a_byte_input_stays_bytes(tmp_path):
    net = Net(1, 4, dtype=TensorProto.UINT8)
    net.then("Cast", to=TensorProto.FLOAT)
    net.then("Div", np.float32(255))
    model = net.load(tmp_path)
    assert model.takes_bytes
    np.testing.assert_allclose(run_model(model, np.array([[0, 51, 102, 255]])), [[0, 0.2, 0.4, 1]], atol=1e-7)


def test_a_logistic_regression_keeps_its_probabilities_and_labels(tmp_path):
    net = Net(None, 2)
    net.then("Scaler", domain="ai.onnx.ml", offset=[1.0, 2.0], scale=[2.0, 0.5])
    attributes = {"coefficients": [-1.0, 2.0, 1.0, -2.0], "intercepts": [-0.5, 0.5], "post_transform": "LOGISTIC"}
    net.then("LinearClassifier", name="label", domain="ai.onnx.ml", classlabels_strings=["no", "sí"], **attributes)
    net.nodes[-1].output.append("scores")
    model = net.load(tmp_path, "label", net.node("Normalizer", "scores", domain="ai.onnx.ml", norm="L1"))
    assert (model.task, model.classes) == ("classification", ("no", "sí"))
    np.testing.assert_allclose(run_model(model, np.array([[2, 4]])), [[0.37754067, 0.62245933]], rtol=1e-6)


def test_every_cause_is_refused_in_one_message_with_its_node(tmp_path):
    net = Net(1, 2, 4, 4, 4)
    net.inputs.append(helper.make_tensor_value_info("mask", TensorProto.FLOAT, [1]))
    net.then("Conv", net.weights(2, 2, 1, 1, 1), name="volume")
    side = net.then("Tan", name="tan 1")
    net.then("Tan", name="tan\n2")
    net.then("Softmax", name="odd", temperature=2.0)
    net.then("Mystery", name="own", domain="local")
    net.then("Atan", name="wave")
    message = refusal(net, tmp_path, net.last, side)
    assert message.isprintable()
    assert message.partition(".onnx: ")[2].split("; ") == [
        "Conv: 3-D windows are not supported (node 'volume')",
        "Tan: this operator is not supported (nodes 'tan 1', 'tan\\n2')",
        "Softmax: its attribute 'temperature' is not supported (node 'odd')",
        "local.Mystery: this operator is not supported (node 'own')",
        "Atan: this operator is not supported (node 'wave')",
    ]


@pytest.mark.parametrize(
    ("kind", "inputs", "attributes", "cause"),
    [
        ("Cast", [], {"to": TensorProto.INT32}, "a cast to int32"),
        ("Einsum", [], {"equation": "ii"}, "a diagonal"),
        ("MatMulInteger", ["x"], {}, "QDQ format"),
        ("Normalizer", [], {"domain": "ai.onnx.ml", "norm": "L1"}, "probabilities only"),
        ("QuantizeLinear", [np.ones(3, np.float32)], {}, "on weights only"),
        ("Dropout", [np.float32(0.5), np.array(True)], {}, "evaluation mode"),
    ],
)
def test_what_cannot_be_done_exactly_is_refused(kind, inputs, attributes, cause, tmp_path):
    net = Net(3, 3)
    net.then(kind, *inputs, **attributes)
    assert cause in refusal(net, tmp_path)


def test_an_attribute_without_a_value_is_refused(tmp_path):
    net = Net(1, 3)
    net.then("LeakyRelu")
    net.nodes[0].attribute.add(name="alpha")
    assert "'alpha' has no value" in refusal(net, tmp_path)


def test_a_dynamic_size_is_refused(tmp_path):
    net = Net("batch", 3, "length")
    net.then("Relu")
    assert "axis 2 of 'x' has no fixed size" in refusal(net, tmp_path)


def test_integer_arithmetic_is_refused(tmp_path):
    net = Net(1, 3, dtype=TensorProto.UINT8)
    net.then("Add", np.uint8(200))
    assert "uint8 tensors are not supported" in refusal(net, tmp_path)
