"""Spectrograms and statistics: against their definitions in float64, in C, and from an architecture to an export."""

from dataclasses import replace

import numpy as np
import pytest

import mcugen
from mcugen.api.inference import infer
from mcugen.errors import McugenError
from mcugen.ir import ops
from mcugen.ir.numerics import Quant
from mcugen.ir.ops.features import SAMPLES
from mcugen.ir.ops.spectrogram import mel_edges
from tests.features.signals import MFCC, alone, extremes, outputs, speech, windows
from tests.support import assert_exact
from tests.toolchains import WARNINGS

BANDS = ops.Spectrogram(frame=61, hop=9, edges=(0.0, 0.1, 0.2, 0.5), centered=True)


def textbook_mfcc(frames, cepstra):
    hann = np.hanning(513)[:-1]
    power = np.abs(np.fft.rfft(frames * hann)) ** 2 / (hann @ hann)
    corners = 700 * (10 ** (np.linspace(*2595 * np.log10(1 + np.array([20, 8000]) / 700), 42) / 2595) - 1)
    bank = [np.interp(np.arange(257) * 31.25, corners[band : band + 3], [0, 1, 0]) for band in range(40)]
    logs = np.log(np.maximum(power @ np.transpose(bank), 0.01))
    dct = np.cos(np.pi * np.outer(np.arange(40) + 0.5, np.arange(cepstra)) / 40)
    return logs @ (dct / np.linalg.norm(dct, axis=0)) if cepstra else logs


@pytest.mark.parametrize("name", ["okay_nabu", "other_words"])
@pytest.mark.parametrize("gain", [1, 0.01])
@pytest.mark.parametrize("cepstra", [0, 10])
def test_speech_is_measured_well_loud_or_quiet(name, gain, cepstra):
    op = replace(MFCC, cepstra=cepstra)
    rows = windows(np.rint(speech(name) * gain).astype(np.int16), alone(op), op.hop)
    truth = textbook_mfcc(rows[:, 0, :, 0].astype(np.float64), cepstra)
    assert np.sqrt(np.mean((outputs(alone(op), rows)[:, 0, 0] - truth) ** 2)) < 0.06
    np.testing.assert_allclose(op.forward([np.moveaxis(rows, 0, -1)])[0, 0].T, truth, atol=0.01)


@pytest.mark.parametrize("frame", [8, 9, 16, 31, 100, 256, 400, 1024, 2047, 4096])
def test_no_signal_overflows_the_transform(frame):
    """Where the power is, it is right. A value that wrapped would move it."""
    rows = extremes(frame)
    for op in ops.Spectrogram(frame=frame, hop=1), replace(BANDS, frame=frame, edges=(0.0, 0.2, 0.5)):
        truth = op.forward([rows.T[None, :, None].astype(np.float64)])[0, 0].T
        strong = truth > np.log(np.mean(np.square(rows, dtype=float), axis=1, keepdims=True) * frame / 1e4 + 1e4)
        assert strong.sum() > 10
        assert np.abs(outputs(alone(op), rows)[:, 0, 0] - truth)[strong].max() < 0.1


def test_statistics_are_what_they_are_called():
    readings = np.array([[3, 100], [-1, 100], [7, 100], [-5, 100]], np.int16)
    op = ops.Statistics(frame=4, hop=1)
    expected = [1, 20**0.5, 21**0.5, -5, 7, 12, 6, 0.75, 100, 0, 100, 100, 100, 0, 0, 0]
    np.testing.assert_allclose(op.forward([readings[None, ..., None]]).ravel(), expected, rtol=1e-6)
    np.testing.assert_allclose(outputs(alone(op, channels=2), readings).ravel(), expected, atol=0.25)


@pytest.mark.parametrize(
    ("op", "channels", "result", "cpu"),
    [
        (MFCC, 1, Quant("int16", 0.01, 0), "cortex-m4"),
        (MFCC, 1, None, "cortex-m0"),
        (replace(MFCC, cepstra=0), 1, Quant("int8", 0.1, -70), "avr"),
        (ops.Spectrogram(frame=1000, hop=7), 1, None, "rv32imc"),
        (BANDS, 2, Quant("int16", 0.001, 0), "avr"),
        (ops.Statistics(frame=4096, hop=1), 1, None, "cortex-m3"),
        (ops.Statistics(frame=300, hop=2, measures=("crossings", "rms", "change")), 2, None, "avr"),
    ],
)
def test_the_c_is_exact_at_the_extremes(op, channels, result, cpu):
    graph = alone(op, op.frame + op.hop, channels, result)
    rows = extremes(graph.inputs[0].size).reshape(-1, *graph.input_shape)
    assert_exact(graph, cpu, inputs=rows, on=["host"], level="-O0", sanitize=True, flags=WARNINGS, trace=False)
    assert_exact(graph, cpu, inputs=rows[3::3], on=["emulator"], flags=WARNINGS, trace=False)


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (replace(MFCC, frame=64), "too few frequencies for 40"),
        (replace(MFCC, frame=700), "longer than its input of 600"),
        (replace(MFCC, frame=5000), "the limit is 4,096"),
        (replace(MFCC, cepstra=41), "cannot give 41"),
        (replace(MFCC, edges=mel_edges(4, 3, 1, 8), cepstra=0), "must rise"),
        (replace(MFCC, spread=np.zeros(10)), "above 0"),
        (ops.Statistics(frame=4, hop=1, measures=("min", "min")), "each named once"),
    ],
)
def test_impossible_features_are_refused(op, message):
    with pytest.raises(McugenError, match=message):
        alone(op, 600)


def trained(tmp_path, layers, x, y):
    (tmp_path / "net.toml").write_text(f"layers = [{layers}, {{type='dense'}}]\n[training]\nmin_steps = 300\n")
    np.savez(tmp_path / "data.npz", x=x, y=y)
    mcugen.train_model(tmp_path / "net.toml", tmp_path / "data.npz", tmp_path / "net.npz")
    return mcugen.load_model(tmp_path / "net.npz")


def waves(count, steps):
    """Three paces, at any phase and in noise."""
    random, y = np.random.default_rng(0), np.arange(count) % 3
    phases = np.outer(0.4 + 0.7 * y, np.arange(steps)) + random.uniform(0, 7, (count, 1))
    return np.sin(phases) * random.uniform(0.5, 1, (count, 1)) + random.normal(0, 0.2, phases.shape), y


def assert_exports_well(tmp_path, x, y, precision):
    mcugen.export_model(tmp_path / "net.npz", tmp_path / precision, precision=precision)
    exported = mcugen.load_model(tmp_path / precision)
    assert exported.graph.precision == precision and exported.graph.inputs[0].dtype == "int16"
    assert np.mean(infer(exported, x)[0][1] == y) > 0.97


def test_sound_trains_and_exports_from_plain_samples(tmp_path):
    x, y = waves(180, 800)
    x = np.rint(3000 * x).astype(np.int16)[:, None, :, None]
    model = trained(tmp_path, "{type='mfcc', rate=8000, bands=20}", x, y)
    assert (model.graph.inputs[0].quant, model.graph.inputs[0].scaling) == (SAMPLES, None)
    assert model.graph.shapes["mfcc1"] == (1, 4, 10)
    for precision in "int8", "int16", "float32":
        assert_exports_well(tmp_path, x, y, precision)


def test_channels_of_unlike_units_each_keep_their_detail(tmp_path):
    """Only the channel with the tiny swing on a large offset tells the classes apart."""
    x, y = waves(180, 40)
    x = np.stack([np.random.default_rng(1).normal(0, 500, x.shape), 9.81 + 0.01 * x], axis=-1)[:, None]
    layers = "{type='bands', name='bands'}, {type='statistics'}, {type='concat', with='bands'}"
    assert trained(tmp_path, layers, x.astype(np.float32), y).graph.shapes["concat1"] == (1, 1, 32)
    assert_exports_well(tmp_path, x, y, "int8")
    page = mcugen.write_report(tmp_path / "int8").path.read_text(encoding="utf-8")
    assert "<h2>Features</h2>" in page and "<strong>statistics1</strong>" in page


def test_a_mel_layer_asks_for_a_rate_that_the_data_lacks(tmp_path):
    x, y = waves(30, 600)
    with pytest.raises(McugenError, match=r"log_mel1.*`rate`"):
        trained(tmp_path, "{type='log_mel'}", x[:, None, :, None], y)
