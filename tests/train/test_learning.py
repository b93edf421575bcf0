"""What training computes."""

from dataclasses import replace

import numpy as np
import pytest

from mcugen import Listener, McugenError, Samples, export_model, train_model, verify_export
from mcugen.ir import interpreter, ops
from mcugen.store.export_folder import read_export
from mcugen.train import losses
from mcugen.train.architecture import read_architecture
from mcugen.train.augment import Warps
from mcugen.train.build import build_graph
from mcugen.train.network import Network
from mcugen.train.optimizers import Optimizer
from mcugen.train.recipe import CLASSIC, Augment, Recipe
from tests import needs
from tests.train.made_data import dataset, outputs, rows, stripes, toml_file, waves

EVERY_LAYER = (
    'name = "stem", type = "conv", filters = 4, size = 3, padding = "same", activation = "relu6"',
    'type = "depthwise", size = 3, padding = "same", multiplier = 2',
    'type = "batch_norm", activation = "hard_swish"',
    'type = "conv", filters = 4, size = 1, groups = 2',
    'type = "add", with = "stem", activation = "leaky_relu"',
    'type = "dropout", rate = 0.1',
    'type = "conv", filters = 3, size = [2, 3], activation = "tanh"',
    'type = "max_pool", activation = "sigmoid"',
    'type = "average_pool", size = [1, 2], trained = true',
    'type = "dense", units = 6',
    'type = "activation", activation = "tanh"',
    'type = "dense", activation = "softmax"',
)


def in_float64(graph):
    def widened(op):
        return replace(op, **{name: getattr(op, name).astype(float) for name in op.trained}) if op.trained else op

    return graph.with_nodes(replace(node, op=widened(node.op)) for node in graph.nodes)


@pytest.mark.parametrize("source", ["lenet5", "lenet5-avg", "every layer"])
def test_a_whole_network_has_the_gradient_of_its_plain_forward_pass(source, tmp_path):
    shape = (28, 28, 1) if source.startswith("lenet5") else (8, 10, 3)
    design = read_architecture(source if source.startswith("lenet5") else toml_file(tmp_path, *EVERY_LAYER))
    graph = in_float64(build_graph(design, shape, 3, seed=0))
    network, random = Network(graph, graph.scores), np.random.default_rng(1)
    batch, pull = random.normal(size=(*shape, 4)), random.normal(size=(3, 4))
    network.backpropagate(batch, lambda _: pull, np.random.default_rng(0))

    def loss():
        results, draws = {"input": batch}, np.random.default_rng(0)
        for node in network.graph.nodes[:-1]:
            results[node.name] = node.op.trace([results[name] for name in node.inputs], draws).result
        return np.sum(results[graph.scores] * pull)

    trained = np.flatnonzero(network.gradient)
    assert len(trained) > 0.95 * len(network.values)  # all but C3's unconnected pairs
    for index in [
        *random.choice(trained, 25),
        *trained[-60::4],
        *range(network.weight_count, network.weight_count + 8),
    ]:
        network.values[index] += 1e-6
        above = loss()
        network.values[index] -= 2e-6
        assert network.gradient[index] == pytest.approx((above - loss()) / 2e-6, rel=1e-4, abs=1e-7)
        network.values[index] += 1e-6


@pytest.mark.parametrize(
    ("objective", "truth"),
    [
        (losses.CrossEntropy(0.1), np.array([2, 0])),
        (losses.SquaredClasses(0.8), np.array([2, 0])),
        (losses.ClassWeighted(losses.CrossEntropy(0), np.array([3.0, 1, 0.5])), np.array([2, 0])),
        (losses.Squared(), np.arange(6.0).reshape(2, 3)),
    ],
)
def test_loss_gradients(objective, truth):
    results, direction = np.random.default_rng(0).normal(size=(2, 3, 2))
    above, below = (objective.measure(results + step * direction, truth)[0].sum() for step in (1e-6, -1e-6))
    assert np.sum(objective.measure(results, truth)[1] * direction) == pytest.approx((above - below) / 2e-6)


def test_the_classic_recipe_is_the_original():
    assert [CLASSIC.rate(epoch, 0.5) for epoch in (0, 2)] == pytest.approx([0.0316228, 0.0316228 * 0.85**2], 1e-5)
    loss, gradient = losses.choose_objective(CLASSIC, rows()).measure(np.zeros((2, 1)), np.array([1]))
    assert [*loss, *gradient.ravel()] == pytest.approx([0.64, 0.8, -0.8])
    graph = build_graph(replace(read_architecture("lenet5-avg"), recipe=CLASSIC), (28, 28, 1), 10, seed=0)
    assert losses.trained_tensor(graph, CLASSIC) == "output_tanh"
    assert np.abs(graph.by_name["c3"].op.weight).max() == pytest.approx((6 / (25 * (6 + 16))) ** 0.5, 0.01)


@pytest.mark.parametrize(("optimizer", "momentum"), [("sgd", 0), ("sgd", 0.9), ("adam", 0.9), ("adam", 0)])
def test_optimizers_follow_their_formulas(optimizer, momentum, tmp_path):
    graph = build_graph(read_architecture(toml_file(tmp_path, 'type = "dense"')), (25,), 1, seed=0)
    network = Network(graph, graph.output)
    stepper = Optimizer(network, Recipe(optimizer=optimizer, momentum=momentum, weight_decay=0.5))
    expected, is_weight, mean, square = network.values.astype(float), np.arange(26) < 25, 0, 0
    for step, gradient in enumerate(np.random.default_rng(0).normal(size=(5, 26)), 1):
        network.gradient[:] = gradient
        stepper.step(0.1)
        mean, square = momentum * mean + (1 - momentum) * gradient, 0.99 * square + 0.01 * gradient**2
        adam = mean / (1 - momentum**step) / np.sqrt(square / (1 - 0.99**step)) * np.where(is_weight, 2, 1)
        expected -= 0.1 * (0.5 * expected * is_weight + (adam if optimizer == "adam" else mean / (1 - momentum)))
    np.testing.assert_allclose(network.values, expected, atol=1e-5)


@pytest.mark.parametrize("units", [6, 40])
def test_muon_moves_a_hidden_layer_equally_along_each_singular_direction(units, tmp_path):
    layers = toml_file(tmp_path, f'type = "dense", units = {units}', 'type = "dense"')
    graph = build_graph(read_architecture(layers), (25,), 1, seed=0)
    network = Network(graph, graph.output)
    weight, random = network.graph.nodes[0].op.weight, np.random.default_rng(0)
    left, _, right = np.linalg.svd(random.normal(size=weight.shape), full_matrices=False)
    network.gradient[: weight.size] = (left * np.geomspace(1, 0.05, len(right)) @ right).ravel()
    before = weight.copy()
    Optimizer(network, Recipe(optimizer="muon", weight_decay=0)).step(0.1)
    evenly = 0.1 * 0.2 * np.sqrt(max(weight.shape) * 100 / 25) * np.eye(len(right))
    np.testing.assert_allclose(left.T @ (before - weight) @ right.T, evenly, rtol=0.35, atol=1e-4)


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [("cosine", [0.5, 1, 0.853553, 0]), ("linear", [0.5, 1, 0.75, 0]), ("constant", [1] * 4)],
)
def test_schedules(schedule, rates):
    recipe = Recipe(schedule=schedule, learning_rate=1)
    assert [recipe.rate(3, progress) for progress in (0.025, 0.05, 0.2875, 1)] == pytest.approx(rates)


def test_little_data_gets_more_epochs_unless_they_are_given():
    recipe = Recipe(epochs=8, min_steps=2000)
    assert [recipe.for_samples(count).epochs for count in (60_000, 6400, 10)] == [8, 20, 300]
    assert recipe.changed({"epochs": 3}).for_samples(10).epochs == 3


def test_warps_move_whole_pixels_within_their_bounds():
    images, random = np.zeros((200, 20, 10, 2), np.uint8), np.random.default_rng(0)
    images[:, 9, 3] = 7, 9
    moved = Warps(Augment(shift=0.2), images.shape[1:], random).apply(images, random)
    _, down, across = np.nonzero((moved == (7, 9)).all(axis=3))
    assert (len(down), set(down), set(across)) == (200, set(range(5, 14)), set(range(1, 6)))
    flipped = Warps(Augment(flip=True), images.shape[1:], random).apply(images, random)
    assert {place[1:] for place in zip(*np.nonzero(flipped[..., 0]), strict=True)} == {(9, 3), (9, 6)}


def test_lenet5_learns_digits_and_keeps_its_connection_table():
    model = train_model("lenet5", "mnist-sample", epochs=2)
    assert model.training["test"]["accuracy"] > 0.93
    c3 = model.graph.by_name["c3"].op
    np.testing.assert_array_equal(c3.weight.any(axis=(1, 2)), c3.connected)


def test_every_layer_trains_and_becomes_exact_c(tmp_path):
    needs.program("gcc")
    data = stripes()
    model = train_model(toml_file(tmp_path, *EVERY_LAYER), data, epochs=15, batch_size=16, learning_rate=0.01)
    assert model.training["test"]["accuracy"] == 1
    export_model(model, tmp_path / "c")
    checked = verify_export(tmp_path / "c", data.test)
    assert (checked.mismatches, checked.accuracy) == (0, 1)


def test_conv1d_learns_waves():
    assert train_model("conv1d", waves(), epochs=10).training["test"]["accuracy"] == 1


def test_scaling_comes_from_the_training_part_alone():
    data = rows()
    far = Samples(data.test.x * 1000, data.test.y)
    assert train_model("mlp", data, epochs=60).training["test"]["accuracy"] > 0.93
    scaling = train_model("mlp", replace(data, validation=far, test=far), epochs=1).graph.nodes[0].op
    scaled = data.train.x * scaling.gain.astype(float) + scaling.offset
    np.testing.assert_allclose([scaled.mean(axis=0), scaled.std(axis=0)], [[0, 0, 0], [1, 1, 0]], atol=1e-4)


def test_test_data_changes_nothing():
    data = rows()
    with_test, without = (train_model("mlp", each, epochs=5) for each in (data, replace(data, test=None)))
    np.testing.assert_array_equal(outputs(with_test, data.test.x), outputs(without, data.test.x))
    np.testing.assert_array_equal(with_test.calibration.x, np.concatenate([data.validation.x, data.train.x]))
    assert without.training["test"] is None


def test_regression_gives_natural_units_even_after_a_last_tanh(tmp_path):
    x = np.random.default_rng(0).uniform(-1, 1, (600, 2)).astype(np.float32)
    data = dataset(x, np.column_stack([5000 + 300 * x[:, 0] ** 2, 0.01 * x.sum(axis=1)]), classes=())
    path = toml_file(tmp_path, 'type = "dense", units = 32, activation = "relu"', 'type = "dense", activation = "tanh"')
    model = train_model(path, data, epochs=100, batch_size=32)
    assert (np.abs(outputs(model, data.test.x) - data.test.y).mean(axis=0) < (6, 0.0005)).all()
    assert model.training["test"]["r2"] > 0.99


@pytest.mark.parametrize("weights", ["balanced", {"b": 19.0}])
def test_class_weights_rescue_a_rare_class(weights):
    random = np.random.default_rng(0)
    y = (random.random(3000) < 0.05).astype(np.int64)
    data = dataset((y + random.normal(size=3000)).astype(np.float32)[:, None], y)
    plain, weighted = (train_model("mlp", data, epochs=5, class_weights=each) for each in (None, weights))
    found = [model.training["test"]["confusion"][1][1] / data.test.y.sum() for model in (plain, weighted)]
    assert found[0] < 0.1 and found[1] > 0.5
    with pytest.raises(McugenError, match="no class 'c'"):
        train_model("mlp", data, class_weights={"c": 2})


@pytest.mark.parametrize(("bits", "low", "high"), [(8, -127, 127), (4, -8, 7), (2, -2, 1)])
def test_low_bit_weights_reach_the_export_unchanged(bits, low, high, tmp_path):
    data = stripes()
    layers = 'type = "conv", filters = 6, size = 3', 'type = "max_pool"', 'type = "batch_norm", activation = "relu"'
    model = train_model(toml_file(tmp_path, *layers, 'type = "dense"'), data, epochs=10, weight_bits=bits)
    export_model(model, tmp_path / "c")
    exported = read_export(tmp_path / "c").model.graph
    integers = [node.op.weight for node in exported.nodes if isinstance(node.op, ops.Linear)]
    for name, weight in zip(("conv1", "dense1"), integers, strict=True):
        op = model.graph.by_name[name].op
        np.testing.assert_allclose((op.weight.T / op.step).T, weight, atol=1e-4)
        assert low <= weight.min() < 0 < weight.max() <= high
    assert (interpreter.run(exported, data.test.x)[1] == data.test.y).all()


def test_bits_by_layer_and_training_for_them(tmp_path):
    path = toml_file(tmp_path, 'type = "dense", units = 32, activation = "relu", bits = 2', 'type = "dense"')
    model = train_model(path, rows(), epochs=80, batch_size=32)
    first, last = (model.graph.by_name[name].op for name in ("dense1", "dense2"))
    assert (first.bits, last.bits, last.step) == (2, 8, None)
    assert model.training["test"]["accuracy"] > 0.9


def test_the_classic_recipe_trains_on_every_sample():
    data, steps = rows(), []
    listener = Listener(on_batch=steps.append)
    train_model("mlp", data, recipe="classic", epochs=1, batch_size=1, listener=listener)
    assert len(steps) == len(data.train) + len(data.validation)


@pytest.mark.parametrize("layer", ["gru", "lstm"])
def test_a_recurrent_layer_learns_which_of_two_events_came_first(layer, tmp_path):
    random = np.random.default_rng(0)
    x, times = random.normal(0, 0.1, (600, 1, 24, 2)).astype(np.float32), random.random((600, 24)).argsort()[:, :2]
    x[np.arange(600)[:, None], 0, times, [0, 1]] = 2
    data = dataset(x, (times[:, 0] < times[:, 1]).astype(np.int64))
    layers = toml_file(tmp_path, f'type = "{layer}", units = 8', 'type = "dense"')
    export_model(train_model(layers, data, epochs=60, learning_rate=0.01), tmp_path / "export")
    checked = verify_export(tmp_path / "export", data.test, on="host")
    assert checked.passed and checked.accuracy > 0.95
