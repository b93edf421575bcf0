"""Quantised recurrent layers stay near the float model over long runs."""

from dataclasses import replace

import numpy as np
import pytest

from mcugen.errors import McugenError
from mcugen.importers.tflite.model import read_tflite
from mcugen.ir.model import Model
from mcugen.ir.ops.gate_curve import RELU, Curve
from mcugen.quantize.search import quantize
from mcugen.store.model_file import read_model, save_model
from tests.graphs import Builder
from tests.importers.oracles import run_model
from tests.importers.tflite_files import tflite_bytes
from tests.recurrent.test_fused_lstm import random_lstm


def error(model, precision, count=24):
    """RMS on new samples, as a share of the float result's."""
    seen, new = np.random.default_rng(0).normal(0.3, 1, (2, count, *model.graph.input_shape)).astype(np.float32)
    expected = run_model(model, new)
    return np.linalg.norm(run_model(quantize(model, seen, precision), new) - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("kind", ["lstm", "gru"])
def test_a_slow_memory_adds_up_changes_far_below_a_byte(kind):
    """Its gates let in under a hundredth of each step."""
    gates = {"lstm": [-5, 5, 1, 2], "gru": [5, 0, 1]}[kind]
    net = Builder((1, 120, 3), "float32").recurrent(kind, 6, bias=np.float32(gates).repeat(6))
    assert error(Model(net.graph()), "int8") < 0.015


@pytest.mark.parametrize("curve", [RELU, Curve("swish"), Curve("elu", 1.0), Curve("softsign")], ids=str)
def test_other_activations(curve):
    net = Builder((1, 6, 3), "float32").recurrent("lstm", 6, activation=curve, cell_activation=curve, every_step=True)
    assert error(Model(net.graph()), "int16", 100) < 0.02


def test_a_stream_keeps_a_16_bit_cell_and_survives_its_file(tmp_path):
    model = read_tflite(tflite_bytes(random_lstm(2, "float32", steps=1)))
    assert error(model, "int8", 200) < 0.03
    rows = np.random.default_rng(1).normal(0, 1, (40, *model.graph.input_shape)).astype(np.float32)
    integer = replace(model, graph=quantize(model, rows, "int8").graph)
    save_model(integer, tmp_path / "model.npz")
    assert [state.dtype for state in integer.graph.states] == ["int8", "int16"]
    assert np.array_equal(run_model(read_model(tmp_path / "model.npz"), rows), run_model(integer, rows))


def test_gates_without_a_bound_are_refused():
    net = Builder((1, 6, 3), "float32").recurrent("gru", 2, gate_activation=RELU)
    with pytest.raises(McugenError, match="gates can pass 1"):
        error(Model(net.graph()), "int8")
