"""The micro front end gives the integers of the original, and imported models TFLite Micro's outputs."""

import numpy as np
import pytest

import mcugen
from mcugen.errors import UsageError
from mcugen.ir import interpreter, ops
from mcugen.ir.graph import INPUT, Graph, Node
from mcugen.ir.model import Model
from mcugen.ir.numerics import Quant
from mcugen.runners.pushes import pushes, read_pushed
from mcugen.store.export_folder import read_export
from mcugen.verify.board import open_board
from tests import needs
from tests.features.signals import extremes, frontend, outputs, speech, windows
from tests.importers.oracles import run_micro
from tests.support import assert_exact
from tests.toolchains import WARNINGS


def original(sound):
    needs.package("pymicro_features")
    from pymicro_features import MicroFrontend

    front, found = MicroFrontend(), []
    for start in range(0, len(sound) - 159, 160):
        found += [front.process_samples(sound[start : start + 160].tobytes()).features]
    return np.rint(25.6 * np.array([frame for frame in found if frame])).astype(int)


def features(sound, hop=160):
    frames = (len(sound) - 480) // hop + 1
    return outputs(frontend(frames, hop), sound[: 480 + (frames - 1) * hop]).reshape(frames, 40).astype(int)


def as_bytes(values):
    return np.minimum((values * 256 + 333) // 666 - 128, 127).astype(np.int8)


def bursts():
    random = np.random.default_rng(0)
    levels = np.repeat(10 ** random.uniform(-0.5, 5, 1000), 800)
    return np.clip(random.normal(0, levels), -32768, 32767).astype(np.int16)


@pytest.mark.parametrize("make", [speech, lambda: speech("other_words"), bursts, lambda: extremes(4000).ravel()])
def test_the_integers_are_the_originals(make):
    sound = make()
    assert np.array_equal(features(sound), original(sound))


def test_the_recorded_features():
    assert np.array_equal(features(speech()), np.load(needs.shared("zoo/okay_nabu.features.npy")))


@pytest.mark.parametrize(
    ("cpu", "result"),
    [("cortex-m4", Quant("int16", 1, 0)), ("cortex-m0", Quant("int8", 0.1, -128)), ("avr", Quant("uint8", 0.1, 0))],
)
def test_the_c_is_exact(cpu, result):
    sound, long, short = (
        np.append(extremes(1280), bursts()[:100_000]),
        frontend(50, 160, result),
        frontend(result=result),
    )
    assert_exact(
        long,
        cpu,
        inputs=windows(sound, long, 8000),
        on=["host"],
        level="-O0",
        sanitize=True,
        flags=WARNINGS,
        trace=False,
    )
    assert_exact(short, cpu, inputs=windows(sound, short, 3000)[:14], on=["emulator"], flags=WARNINGS, trace=False)


@pytest.mark.parametrize(("name", "peak"), [("okay_nabu", 255), ("other_words", 11)])
def test_a_wake_word_from_raw_sound(name, peak):
    path, sound = needs.shared("zoo/okay_nabu.tflite"), speech(name)
    model = mcugen.load_model(path, features="micro-frontend")
    assert (model.reading.window, model.reading.stride, model.reading.rate_hz) == (800, 480, 16000)
    rows = windows(sound, model.graph, 480)
    expected = run_micro(path.read_bytes(), as_bytes(original(sound))[: 3 * len(rows)].reshape(-1, 3, 40))
    assert np.array_equal(outputs(model.graph, rows).ravel(), expected.ravel())
    assert expected.max() == peak


def test_pushed_samples_wake_an_emulated_board(tmp_path):
    needs.program("arm-none-eabi-gcc", "qemu-system-arm")
    path, sound = needs.shared("zoo/okay_nabu.tflite"), speech()[20000:40000]
    mcugen.export_model(path, tmp_path, board="nucleo-f401re", features="micro-frontend")
    with open_board(read_export(tmp_path), emulate=True) as board:
        calls = pushes(board.interface, sound[:, None])
        found = read_pushed(board.interface, calls, board.run(calls), has_words=True).outputs.ravel()
    expected = run_micro(path.read_bytes(), as_bytes(original(sound)).reshape(-1, 3, 40))
    assert found.tolist() == expected.ravel().tolist() and found.max() > 250


def test_a_model_of_a_whole_window_keeps_the_earlier_frames():
    path, sound = needs.shared("models/wide/micro_speech.tflite"), speech()[12000:36000]
    model = mcugen.load_model(path, features="micro-frontend")
    assert (model.reading.window, model.reading.stride) == (480, 320)
    frames = as_bytes(np.vstack([np.zeros((48, 40), int), features(sound, 320)]))
    expected = run_micro(path.read_bytes(), [frames[at : at + 49] for at in range(len(frames) - 48)])
    assert np.array_equal(outputs(model.graph, windows(sound, model.graph, 320)).ravel(), expected.ravel())
    assert len(np.unique(expected)) > 10


@pytest.mark.parametrize("quant", [None, Quant("int8", 0.25, -20), Quant("int16", 0.001, 0)])
def test_a_model_of_another_scale_gets_the_real_features(quant):
    passing = Model(Graph.chain((40,), [Node.of("same", ops.Reshape((1, 40)), [INPUT], quant)], quant))
    graph, sound = mcugen.load_model(passing, features="micro-frontend-10ms").graph, bursts()[:8000]
    found = interpreter.dequantize_output(graph, outputs(graph, windows(sound, graph, 160)))
    np.testing.assert_allclose(found[:, 0], features(sound) / 25.6, atol=0.51 * quant.scale if quant else 1e-5)


def test_what_cannot_take_the_front_end_is_refused():
    with pytest.raises(UsageError, match="frames of 40 values, not 49×10×1"):
        mcugen.load_model(needs.shared("models/kws.tflite"), features="micro-frontend")
    with pytest.raises(UsageError, match="already has"):
        mcugen.load_model(Model(frontend()), features="micro-frontend")
