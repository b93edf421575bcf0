"""The keywords preset, and `predict` on sound."""

import json

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

import mcugen
from mcugen import McugenError
from mcugen.cli import main
from mcugen.train.losses import NO_CLASS
from mcugen.train.mixing import Mixer
from mcugen.train.recipe import Augment
from tests import needs

RATE = 4000
WORDS = {"down": (1200, 400), "up": (400, 1200)}  # whistles, from and to so many Hz


def whistle(word, random):
    hertz = np.linspace(*WORDS[word], round(RATE * random.uniform(0.3, 0.5))) * random.uniform(0.9, 1.1)
    return np.sin(2 * np.pi * np.cumsum(hertz) / RATE) * np.hanning(len(hertz)) * random.uniform(0.05, 0.4)


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("words"), np.random.default_rng(0)
    for word in WORDS:
        (folder / word).mkdir()
        for take in range(20):
            soundfile.write(folder / word / f"{take}.wav", whistle(word, random), RATE)
    return folder


@pytest.fixture(scope="module")
def model(words, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "words.npz"
    mcugen.train_model("keywords", words, path, epochs=20)
    return path


def printed(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return result


def test_the_c_knows_the_held_out_words_from_their_samples(words, model, tmp_path):
    needs.program("gcc")
    export = mcugen.export_model(model, tmp_path, calibrate=words)
    checked = mcugen.verify_export(tmp_path, words)
    assert (checked.passed, checked.accuracy, checked.score.samples) == (True, 1, 6)
    assert (export.precision, export.stream.stride) == ("int8", RATE // 10)


def test_silence_and_noise_at_any_level_have_no_score_above_0(model):
    noise = np.random.default_rng(1).normal(size=(60, RATE)) * np.geomspace(0.01, 20000, 60)[:, None]
    assert np.mean(mcugen.predict(model, noise.round().clip(-32768, 32767)).outputs.max(axis=1) < 0) >= 0.95


def test_predict_lists_each_word_of_a_long_recording_once_and_on_time(model, tmp_path):
    random, said = np.random.default_rng(2), {0: "up", 2: "down", 4: "down", 7: "up"}
    sound = random.normal(0, 0.001, round(7.6 * RATE))
    for second, word in said.items():
        clip = whistle(word, random)
        sound[second * RATE :][: len(clip)] += clip
    soundfile.write(tmp_path / "long.flac", np.repeat(sound, 2), 2 * RATE)
    (recording,) = json.loads(printed("predict", model, tmp_path / "long.flac", "--json").stdout)["recordings"]
    assert [(int(heard["seconds"]), heard["name"]) for heard in recording["heard"]] == list(said.items())


def test_predict_names_a_clip_and_a_silent_file(words, model, tmp_path):
    clip, silent = words / "up" / "0.wav", tmp_path / "silent.wav"
    soundfile.write(silent, np.zeros(3 * RATE), RATE)
    result = printed("predict", model, clip, silent)
    assert (result.stdout, result.stderr) == (f"{clip}: up\n{silent}: nothing heard\n", f"{silent} is silent\n")


def test_a_wake_word_is_heard_and_other_words_are_not():
    wake, said, others = (
        needs.shared(f"zoo/{name}") for name in ("okay_nabu.tflite", "okay_nabu.wav", "other_words.wav")
    )
    found = mcugen.predict(mcugen.load_model(wake, features="micro-frontend"), said, others).recordings
    assert [len(recording.heard) for recording in found] == [1, 0] and 2 < found[0].heard[0].seconds < 3
    with pytest.raises(McugenError, match=r"okay_nabu\.wav is sound.*--features"):
        mcugen.predict(wake, said)


def test_a_clip_slides_all_over_its_window_and_keeps_its_sound(words):
    data = mcugen.load_data(words)
    x, y = Mixer(Augment(slide=True, background=0.2), data, 0).batch(
        np.zeros(80, int), np.ones(80, int), np.random.default_rng(0)
    )
    assert y.tolist() == [1] * 80 + [NO_CLASS] * 20
    energy = np.square(x[:80, 0, :, 0], dtype=float)
    middles = energy @ np.arange(RATE) / energy.sum(axis=1) / RATE
    assert middles.min() < 0.25 < 0.75 < middles.max()
    assert np.all(energy.sum(axis=1) == np.square(data.train.x[0], dtype=float).sum())


def test_the_users_own_noise_is_mixed_in(words):
    data = mcugen.load_data(words)
    hum = np.rint(1000 * np.sin(2 * np.pi * 1777 * np.arange(3 * RATE) / RATE)).astype(np.int16)
    mixer = Mixer(Augment(background=0.5), mcugen.Dataset(**vars(data) | {"noise": (hum,)}), 0)
    x, y = mixer.batch(np.zeros(40, int), np.zeros(40, int), np.random.default_rng(0))
    assert np.mean(np.abs(np.fft.rfft(x[y == NO_CLASS, 0, :, 0])).argmax(axis=1) == 1777) > 0.25


def test_the_fewest_and_shortest_clips_train():
    trained = mcugen.train_model("keywords", needs.shared("inputs/tones"), epochs=3, class_weights="balanced")
    assert (trained.classes, trained.training["test"]["accuracy"]) == (("high", "low"), 1)
