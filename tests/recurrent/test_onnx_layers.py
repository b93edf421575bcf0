"""ONNX's LSTM, GRU and RNN against ONNX Runtime, with random attributes."""

import os

import numpy as np
import pytest

from mcugen.errors import McugenError
from tests.importers.onnx_files import Net
from tests.importers.oracles import run_model, run_runtime

ROUNDS = int(os.environ.get("IMPORT_ROUNDS", 25))
GATES, ACTIVATIONS = {"LSTM": 4, "GRU": 3, "RNN": 1}, {"LSTM": 3, "GRU": 2, "RNN": 1}


def random_layer(kind, seed):
    """Its results are joined, so that one output shows them all."""
    random = np.random.default_rng(seed)
    steps, batch, features, units = (int(random.integers(1, most)) for most in (6, 3, 6, 7))
    net, direction = Net(steps, batch, features), random.choice(["forward", "reverse", "bidirectional"])
    directions, rows = 1 + (direction == "bidirectional"), GATES[kind] * units
    attributes = {"hidden_size": units, "direction": direction}

    def sometimes(*shape):
        return random.normal(0, 1, (directions, *shape)).astype(np.float32) if random.random() < 0.6 else ""

    def state():
        if random.random() < 0.7:
            return sometimes(batch, units)
        return net.node("MatMul", net.node("Gather", "x", np.zeros(directions, np.int64)), net.weights(features, units))

    weights = (random.normal(0, 0.7, (directions, rows, size)).astype(np.float32) for size in (features, units))
    inputs = ["x", *weights, sometimes(2 * rows), np.full(batch, steps, np.int32) if seed % 4 == 0 else "", state()]
    if kind == "LSTM":
        inputs += [state(), sometimes(3 * units)]
    if kind == "GRU":
        attributes["linear_before_reset"] = int(random.integers(2))
    if random.random() < 0.3:
        attributes["clip"] = 0.8
    if random.random() < 0.5:
        name = random.choice(["Relu", "Softsign", "Elu", "LeakyRelu", "HardSigmoid", "Affine"])
        attributes["activations"] = ["HardSigmoid", name, "Tanh"][kind == "RNN" :][: ACTIVATIONS[kind]] * directions
        attributes |= {"activation_alpha": [0.3] * 6, "activation_beta": [0.4] * 6}
    elif kind == "LSTM":
        attributes["input_forget"] = int(random.integers(2))
    results = [
        f"{net.node(kind, *inputs, **attributes)}{suffix}" for suffix in ("", "_h", "_c")[: 2 + (kind == "LSTM")]
    ]
    net.nodes[-1].output.extend(results[1:])
    wanted = [name for name in results if random.random() < 0.6] or results[:1]
    net.node("Concat", *(net.node("Reshape", name, np.array([1, -1])) for name in wanted), axis=1)
    return net, random.normal(0, 1, (3, steps, batch, features)).astype(np.float32)


@pytest.mark.parametrize("kind", GATES)
def test_it_gives_what_onnx_runtime_gives(kind, tmp_path):
    for seed in range(ROUNDS):
        net, x = random_layer(kind, seed)
        model = net.load(tmp_path)
        found = run_model(model, x.reshape(-1, *model.graph.input_shape))
        expected = run_runtime(net.save(tmp_path), x)
        np.testing.assert_allclose(found.ravel(), expected.ravel(), rtol=1e-4, atol=1e-4, err_msg=f"seed {seed}")


def test_steps_after_one_product_of_all_inputs_become_a_loop(tmp_path):
    net = Net(6, 1, 3)
    net.then("MatMul", net.weights(3, 4))
    weighed, weight = net.then("Add", net.weights(4)), net.weights(4, 4)
    net.node("Tanh", net.node("Gather", weighed, np.array(0)))
    for step in range(1, 6):
        net.node("Tanh", net.node("Add", net.then("MatMul", weight), net.node("Gather", weighed, np.array(step))))
    model, x = net.load(tmp_path), net.weights(2, 6, 1, 3)
    assert [node.op.kind for node in model.graph.nodes if node.op.kind != "reshape"] == ["rnn"]
    np.testing.assert_allclose(run_model(model, x).ravel(), run_runtime(net.save(tmp_path), x).ravel(), atol=1e-6)


def test_only_the_last_step_is_kept_where_no_other_is_read(tmp_path):
    net = Net(9, 1, 3)
    net.node("GRU", "x", net.weights(1, 12, 3), net.weights(1, 12, 4), hidden_size=4)
    net.then("Gather", np.array(-1))
    graph = net.load(tmp_path).graph
    assert [graph.shapes[node.name] for node in graph.nodes if node.op.kind == "gru"] == [(4,)]


@pytest.mark.parametrize(
    ("lengths", "attributes", "cause"),
    [(np.int32([5]), {}, "must all have 9 steps"), ("", {"activations": ["ScaledTanh"]}, "'ScaledTanh'")],
)
def test_refusals_name_the_cause(lengths, attributes, cause, tmp_path):
    net = Net(9, 1, 3)
    net.node("RNN", "x", net.weights(1, 4, 3), net.weights(1, 4, 4), "", lengths, hidden_size=4, **attributes)
    with pytest.raises(McugenError, match=f"RNN: .*{cause}"):
        net.load(tmp_path)
