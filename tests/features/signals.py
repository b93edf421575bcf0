"""Sounds that strain a front end, and graphs of one layer of features."""

import wave

import numpy as np

from mcugen.ir import interpreter, ops
from mcugen.ir.graph import INPUT, Graph, Input, Node, Output, Result, State
from mcugen.ir.ops.features import SAMPLES
from mcugen.ir.ops.micro_frontend import BANDS, FEATURES, FRAME, NOISE
from mcugen.ir.ops.spectrogram import mel_edges
from tests import needs

MFCC = ops.Spectrogram(frame=512, hop=160, edges=mel_edges(40, 20, 8000, 16000), triangular=True, cepstra=10)


def speech(name="okay_nabu"):
    with wave.open(str(needs.shared(f"zoo/{name}.wav"))) as file:
        return np.frombuffer(file.readframes(file.getnframes()), np.int16)


def extremes(length, seed=0):
    """Rows of int16: silence, both rails, clicks, full-scale square waves and tones, and noise at many levels."""
    random, steps = np.random.default_rng(seed), np.arange(length)
    rows = [np.full(length, level) for level in (0, 1, -1, 32767, -32768)]
    rows += [np.where(steps == length // 2, level, 0) for level in (1, 32767, -32768)]
    rows += [np.where(steps % period < period / 2, 32767, -32768) for period in (2, 3, 4, 8, 16, 37, length)]
    rows += [gain * np.sin(steps * pace + 1) for gain in (32767, 1e5) for pace in (0.07, np.pi / 4, np.pi / 2, 3)]
    rows += [random.normal(0, level, length) for level in (0.5, 10, 300, 1e4, 1e7)]
    return np.clip(np.rint(rows), -32768, 32767).astype(np.int16)


def alone(op, steps=None, channels=1, result=None):
    return Graph.chain((1, steps or op.frame, channels), [Node.of("features", op, [INPUT], result)], SAMPLES)


def frontend(frames=1, hop=160, result=FEATURES):
    node = Node(ops.MicroFrontend(hop), (INPUT, "noise"), (Result("features", result), Result("next", NOISE)))
    noise = State("noise", (BANDS,), NOISE, initial=np.zeros(BANDS, np.int32), update="next")
    sound = Input(INPUT, (1, FRAME + (frames - 1) * hop, 1), SAMPLES)
    return Graph((sound,), (node,), (Output("output", "features"),), (noise,))


def windows(sound, graph, stride):
    return np.lib.stride_tricks.sliding_window_view(sound, graph.inputs[0].size)[::stride, None, :, None].copy()


def outputs(graph, rows):
    return interpreter.run(graph, rows.reshape(-1, *graph.input_shape))[0]
